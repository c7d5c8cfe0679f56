"""Measuring fairly on a noisy machine, and printing the result."""

import importlib
import math
import pkgutil
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Work = Callable[[], Array]
Model = Callable[[dict[str, Array]], Array]
"""From named inputs to the first output."""

ROUNDS = 5
BURST_SECONDS = 0.2


def modules_in(package: ModuleType) -> dict[str, ModuleType]:
    names = [module.name for module in pkgutil.iter_modules(package.__path__)]
    return {name: importlib.import_module(f"{package.__name__}.{name}") for name in names}


def race(contenders: Sequence[Work]) -> tuple[list[float], list[Array]]:
    """The best time and the answer of each. They take turns, so that a noisy spell hits all alike."""
    answers = [work() for work in contenders]
    rounds = [[_burst(work) for work in contenders] for _ in range(ROUNDS)]
    return [min(times) for times in zip(*rounds, strict=True)], answers


def _burst(work: Work) -> float:
    _wait_until_idle()
    best = math.inf
    end = time.perf_counter() + BURST_SECONDS
    while (start := time.perf_counter()) < end:
        work()
        best = min(best, time.perf_counter() - start)
    return best


def _wait_until_idle() -> None:
    """Waits, for a second at most, until the last contender's threads have stopped spinning."""
    pause = 0.02
    for _ in range(50):
        before = time.process_time()
        time.sleep(pause)
        if time.process_time() - before < pause / 10:
            return


def difference(answers: Sequence[Array]) -> float:
    """How far the first answer is from the furthest of the others, in the relative 2-norm. NaN spreads."""
    first, *others = (np.asarray(answer, np.float64) for answer in answers)
    if any(other.shape != first.shape for other in others):
        return math.inf
    return float(np.max([np.linalg.norm(first - other) / np.linalg.norm(other) for other in others]))


def heading(title: str, threads: int) -> str:
    return f"{title}, {threads} thread{'s' * (threads != 1)}"


class Table:
    """Prints rows of costs as they come. The first engine is Plait; a ratio is a peer's cost over Plait's."""

    def __init__(self, title: str, threads: int, engines: Sequence[str]) -> None:
        self.agreed = True
        self._ratios: list[list[float]] = []
        print()
        peers = [(peer, "ratio") for peer in engines[1:]]
        self._print(heading(title, threads), engines[0], peers, "difference")

    def add(
        self, label: str, costs: Sequence[float], answers: Sequence[Array], tolerance: float, note: str = ""
    ) -> None:
        ours, *theirs = costs
        self._ratios.append([cost / ours for cost in theirs])
        error = difference(answers)
        if not error <= tolerance:
            self.agreed = False
            note = f"MISMATCH: the tolerance is {tolerance:.0e}"
        peers = [(f"{cost:.3f}", f"{cost / ours:.2f}x") for cost in theirs]
        self._print(label, f"{ours:.3f}", peers, f"{error:10.1e}  {note}")

    def summarize(self) -> None:
        if not self._ratios:
            return
        summaries: Mapping[str, Callable[[Sequence[float]], float]] = {
            "geometric mean": statistics.geometric_mean,
            "worst": min,
        }
        for label, summary in summaries.items():
            self._print(
                label, "", [("", f"{summary(peer):.2f}x") for peer in zip(*self._ratios, strict=True)]
            )

    @staticmethod
    def _print(label: str, ours: str, peers: Sequence[tuple[str, str]], tail: str = "") -> None:
        columns = "".join(f"{cost:>14}{ratio:>8}" for cost, ratio in peers)
        print(f"{label:<32}{ours:>10}{columns}  {tail}".rstrip(), flush=True)
