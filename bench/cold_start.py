"""The process that the memory suite measures. It imports NumPy, one engine, and little else."""

import importlib
import pickle
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from bench.harness import Array


@dataclass(frozen=True)
class ColdStart:
    seconds: float
    peak_bytes: int
    answer: Array


def peak_resident_bytes() -> int:
    # Not getrusage, whose figure starts from that of the parent process.
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return 1024 * int(status["VmHWM"].split()[0])


def main() -> None:
    module, path, image, threads = pickle.load(sys.stdin.buffer)
    engine = importlib.import_module(module)
    start = time.perf_counter()
    work = engine.network(path, image, threads)
    answer = work()
    seconds = time.perf_counter() - start
    work()  # some engines settle their memory only on the second run
    Path(sys.argv[1]).write_bytes(pickle.dumps(ColdStart(seconds, peak_resident_bytes(), answer)))
