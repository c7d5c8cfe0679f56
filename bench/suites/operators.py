"""ONNX operators one at a time, to find any that would hold a model back."""

import tempfile
from functools import partial
from pathlib import Path

import onnx

from bench import ours, peers
from bench.harness import Table, race
from bench.operator_cases import CASES

ROWS = list(CASES)
PEER = "ONNX Runtime"
TOLERANCE = 1e-3
"""The peer's transforms of awkward lengths, and float16, are off by some 1e-4."""
BURST_SECONDS = 0.015
"""Most cases take under a millisecond, and there are over a hundred."""


def run(rows: list[str], threads: int) -> bool:
    engines = [ours, *(peer for peer in peers.able_to("model") if peer.NAME == PEER)]
    table = Table("operators (ms)", threads, [engine.NAME for engine in engines])
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "case.onnx"
        for name in rows:
            model, inputs = CASES[name].build()
            onnx.save(model, path)
            work = [partial(engine.model(path, threads), inputs) for engine in engines]
            times, answers = race(work, 0, BURST_SECONDS)
            table.add(name, [1e3 * seconds for seconds in times], answers, TOLERANCE)
    table.summarize()
    return table.agreed
