"""Measuring fairly on a noisy machine, and printing the result."""

import importlib
import math
import pkgutil
import statistics
import time
from collections.abc import Callable, Collection, Sequence
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bench import results

Array = NDArray[Any]
Work = Callable[[], Array]
Model = Callable[[dict[str, Array]], Array]
"""From named inputs to the first output."""
Ask = Callable[[str, dict[str, str]], Array]
"""From a target and the observed states to its probabilities."""


class Session(NamedTuple):
    """A model with all its outputs."""

    run: Callable[[dict[str, Array]], dict[str, Array]]
    inputs: dict[str, Any]
    """The declared shape of each."""


ROUNDS = 5
BURST_SECONDS = 0.1
FEWEST_ROUNDS = 3
"""Of a race, however long they take. More follow until it has had RACE_SECONDS for each contender."""
RACE_SECONDS = 0.8


def modules_in(package: ModuleType) -> dict[str, ModuleType]:
    names = [module.name for module in pkgutil.iter_modules(package.__path__)]
    return {name: importlib.import_module(f"{package.__name__}.{name}") for name in names}


def race(
    contenders: Sequence[Work], seconds: float = RACE_SECONDS, burst_seconds: float = BURST_SECONDS
) -> tuple[list[float], list[Array]]:
    """The best time and the answer of each. They take turns, so that a noisy spell hits all alike."""
    end = time.perf_counter() + seconds * len(contenders)
    answers: list[Array] = []
    best: list[float] = []
    for work in contenders:
        wait_until_idle()
        start = time.perf_counter()
        answers.append(work())
        best.append(time.perf_counter() - start)
    # A call that long has warmed up within itself.
    rounds = 1 if min(best) > 1 else 0
    while rounds < FEWEST_ROUNDS or time.perf_counter() < end:
        best = [
            min(before, _burst(work, burst_seconds)) for before, work in zip(best, contenders, strict=True)
        ]
        rounds += 1
    return best, answers


def _burst(work: Work, seconds: float) -> float:
    wait_until_idle()
    best = math.inf
    end = time.perf_counter() + seconds
    while (start := time.perf_counter()) < end:
        work()
        best = min(best, time.perf_counter() - start)
    return best


def wait_until_idle() -> None:
    """Waits, for a second at most, until the last contender's threads have stopped spinning."""
    pause = 0.01
    for _ in range(100):
        before = time.process_time()
        time.sleep(pause)
        if time.process_time() - before < pause / 10:
            return


def difference(answers: Sequence[Array]) -> float:
    """How far the first answer is from the furthest of the others, in the relative 2-norm. NaN spreads."""
    first, *others = (np.asarray(answer, np.float64) for answer in answers)
    if any(other.shape != first.shape for other in others):
        return math.inf
    errors = [np.linalg.norm(first - other) / np.linalg.norm(other) for other in others]
    return float(np.max(errors, initial=0))


def heading(title: str, threads: int) -> str:
    return f"{title}, {threads} thread{'s' * (threads != 1)}"


class Table:
    """Prints and records rows of costs. The first engine is Plait; a ratio is a peer's cost over Plait's."""

    def __init__(self, title: str, threads: int, engines: Sequence[str]) -> None:
        self.agreed = True
        self._title, self._threads, self._peers = title, threads, engines[1:]
        # None stands for the best peer of each row.
        self._rivals: list[str | None] = [*self._peers, None] if len(self._peers) > 1 else [*self._peers]
        self._rows: list[results.Row] = []
        print()
        columns = [(peer or "", "ratio" if peer else "to best") for peer in self._rivals]
        self._print(heading(title, threads), engines[0], columns, "difference")

    def add(
        self, label: str, costs: Sequence[float], answers: Sequence[Array], tolerance: float, note: str = ""
    ) -> None:
        self.record(label, costs, difference(answers), tolerance, note)

    def record(
        self,
        label: str,
        costs: Sequence[float],
        error: float,
        tolerance: float,
        note: str = "",
        peaks: Sequence[float] = (),
    ) -> None:
        """As `add`, for an answer that the suite has judged itself."""
        if not error <= tolerance:
            self.agreed = False
            note = f"MISMATCH: the tolerance is {tolerance:.0e}"
        peers = dict(zip(self._peers, costs[1:], strict=True))
        row = results.Row(self._title, label, self._threads, costs[0], peers, error, note.strip(), [*peaks])
        self._rows.append(row)
        results.CURRENT.add(row)
        columns = [(f"{peers[peer]:.3f}" if peer else "", f"{row.ratio(peer):.2f}x") for peer in self._rivals]
        memory = f"{' and '.join(f'{peak:.0f}' for peak in peaks)} MiB; " if peaks else ""
        self._print(label, f"{row.cost:.3f}", columns, f"{error:10.1e}  {memory}{note}")

    def summarize(self) -> None:
        self.summarize_by("geometric mean", statistics.geometric_mean)
        self.summarize_by("worst", min)

    def summarize_by(
        self, label: str, summary: Callable[[Sequence[float]], float], without: Collection[str] = ()
    ) -> None:
        if rows := [row for row in self._rows if row.label not in without]:
            ratios = [summary([row.ratio(peer) for row in rows]) for peer in self._rivals]
            self._print(label, "", [("", f"{ratio:.2f}x") for ratio in ratios])

    def _print(self, label: str, ours: str, columns: Sequence[tuple[str, str]], tail: str = "") -> None:
        widths = [14 if peer else 1 for peer in self._rivals]
        cells = [f"{cost:>{width}}{ratio:>8}" for width, (cost, ratio) in zip(widths, columns, strict=True)]
        print(f"{label:<36}{ours:>10}{''.join(cells)}  {tail}".rstrip(), flush=True)
