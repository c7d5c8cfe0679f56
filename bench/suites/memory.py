"""A fresh process loads ResNet-50 and runs it: its peak memory, and the wait for the first result."""

import pickle
import subprocess
import sys
import tempfile
from pathlib import Path
from types import ModuleType

from bench import ours, peers
from bench.cold_start import ColdStart
from bench.harness import Table
from bench.networks import network_path
from bench.suites.networks import IMAGE, TOLERANCE

ROWS = ["cold-start"]
ROUNDS = 3


def start(engine: ModuleType, path: Path, threads: int) -> ColdStart:
    command = [sys.executable, "-c", "from bench.cold_start import main; main()"]
    request = pickle.dumps((engine.__name__, path, IMAGE, threads))
    # Not through its standard output, where some engines write.
    with tempfile.NamedTemporaryFile() as reply:
        subprocess.run([*command, reply.name], input=request, check=True, stdout=subprocess.DEVNULL)
        result: ColdStart = pickle.load(reply)
    return result


def run(rows: list[str], threads: int) -> bool:
    engines = [ours, *peers.able_to("network")]
    path = network_path("resnet50")
    for engine in engines:
        engine.network(path, IMAGE, threads)  # whatever it must convert or read from disk, it does now
    rounds = [[start(engine, path, threads) for engine in engines] for _ in range(ROUNDS)]
    by_engine = list(zip(*rounds, strict=True))
    answers = [result.answer for result in rounds[0]]
    peaks = [min(result.peak_bytes for result in results) / 2**20 for results in by_engine]
    waits = [min(result.seconds for result in results) * 1e3 for results in by_engine]

    table = Table("resnet50 cold start", threads, [engine.NAME for engine in engines])
    table.add("peak resident memory (MiB)", peaks, answers, TOLERANCE)
    table.add("load to first result (ms)", waits, answers, TOLERANCE)
    return table.agreed
