"""Vision networks at batch 1."""

from collections.abc import Sequence
from types import ModuleType

import numpy as np

from bench import networks, ours, peers
from bench.harness import Array, Table, difference, race

ROWS = networks.NAMES
TOLERANCE = 1e-4
SECONDS = 1.5
JUDGE = "ONNX Runtime"
IMAGE = np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)


def trusted(engines: Sequence[ModuleType], answers: Sequence[Array]) -> tuple[list[Array], str]:
    """Our answer, those of the peers that agree with the judge, and a note about the others.

    MNN, for one, takes an old Softmax along the wrong axis. Its time still counts.
    """
    theirs = {engine.NAME: answer for engine, answer in zip(engines[1:], answers[1:], strict=True)}
    errors = {name: difference([answer, theirs.get(JUDGE, answer)]) for name, answer in theirs.items()}
    wrong = [name for name, error in errors.items() if not error <= TOLERANCE / 10]
    kept = [answer for name, answer in theirs.items() if name not in wrong]
    return [answers[0], *kept], "; ".join(f"{name} is off by {errors[name]:.0e}" for name in wrong)


def run(rows: list[str], threads: int) -> bool:
    engines = [ours, *peers.able_to("network")]
    table = Table("networks (ms)", threads, [engine.NAME for engine in engines])
    for name in rows:
        path = networks.network_path(name)
        times, answers = race([engine.network(path, IMAGE, threads) for engine in engines], SECONDS)
        answers, note = trusted(engines, answers)
        table.add(name, [1e3 * seconds for seconds in times], answers, TOLERANCE, note)
    table.summarize()
    return table.agreed
