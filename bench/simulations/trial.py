"""Times one solver on one system, in a fresh process that loads no other solver."""

import functools
import importlib
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from bench.fresh import in_fresh_process, peak_resident_bytes, reset_peak, uses_ranks
from bench.harness import Array
from bench.simulations.system import Refactorizing, System, grounded, row_of_each_entry

SOLVE_SECONDS = 0.8
REFACTOR_SECONDS = 0.3


@dataclass(frozen=True)
class Contender:
    name: str
    module: str
    """It has `factorize` if the contender is direct, and otherwise `sparse_solver`."""
    is_direct: bool
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def engine(self) -> ModuleType:
        return importlib.import_module(self.module)

    def set_up(self, system: System, threads: int) -> Any:  # noqa: ANN401
        if self.is_direct:
            return self.engine.factorize(system.matrix, system.kind, threads, **self.options)
        return self.engine.sparse_solver(system, threads, **self.options)


@dataclass(frozen=True)
class Timing:
    seconds: float
    error: float


@dataclass(frozen=True)
class Outcome:
    solve: Timing
    """From SciPy's matrix to x, or through all the time steps."""
    peak_bytes: int
    """How far the peak resident memory of a process grew in the first solve."""
    refactor: Timing | None
    """From new values to x."""


@dataclass(frozen=True)
class Trial:
    contender: Contender
    system: Path
    warm_up: Path
    """A small system of the same kind. Solving it first keeps the loading of code out of the figures."""
    threads: int
    refactors: bool

    def run(self) -> Outcome:
        """Ranks agree on the times, and the largest peak counts."""
        outcomes = in_fresh_process(functools.partial(_measure, self), self.threads, self.contender.engine)
        return max(outcomes, key=lambda outcome: outcome.peak_bytes)


class _Clock:
    """Repeats work. Ranks must stop together, so all go by the time of the slowest."""

    def __init__(self, uses_ranks: bool) -> None:
        self._world = importlib.import_module("mpi4py.MPI").COMM_WORLD if uses_ranks else None

    def _longest(self, seconds: float) -> float:
        return seconds if self._world is None else float(max(self._world.allgather(seconds)))

    def best(self, work: Callable[[], Timing], seconds: float) -> Timing:
        """The least time and the largest error, from as many calls as fill those seconds."""
        times: list[float] = []
        errors = []
        while sum(times) < seconds:
            self._longest(0)
            timing = work()
            times.append(self._longest(timing.seconds))
            errors.append(timing.error)
        return Timing(min(times), max(errors))


class _Session:
    def __init__(self, trial: Trial, file: Path) -> None:
        self._contender, self._threads = trial.contender, trial.threads
        self._system = system = System.read(file)
        if system.floats and self._contender.is_direct:
            self._system = replace(system, matrix=grounded(system.matrix))
        self._rng = np.random.default_rng(0)
        self._solver: Refactorizing | None = None
        self.peak_bytes: int | None = None

    def _solve_once(self) -> tuple[float, Array]:
        start = time.perf_counter()
        self._solver = solver = self._contender.set_up(self._system, self._threads)
        x = solver.solve(self._system.b)
        return time.perf_counter() - start, x

    def _step(self, weights: Array, terms: Array) -> tuple[float, Array]:
        """The assembly of new values is not timed."""
        b = self._system.b
        x = np.empty_like(b)
        start = time.perf_counter()
        solver = self._contender.set_up(self._system, self._threads)
        x[:, 0] = solver.solve(b[:, 0])
        seconds = time.perf_counter() - start
        for i in range(1, len(weights)):
            values = weights[i] @ terms
            start = time.perf_counter()
            solver.update(values)
            x[:, i] = solver.solve(b[:, i])
            seconds += time.perf_counter() - start
        return seconds, x

    def solve(self) -> Timing:
        self._solver = None
        weights, terms = self._system.weights, self._system.terms
        idle = reset_peak() if self.peak_bytes is None else None
        seconds, x = self._solve_once() if weights is None or terms is None else self._step(weights, terms)
        if idle is not None:
            self.peak_bytes = peak_resident_bytes() - idle
        return Timing(seconds, self._system.error(x))

    def refactor(self) -> Timing:
        """DAD, for a random diagonal D, has new values throughout, the kind of A, and a known solution."""
        assert self._solver is not None
        matrix = self._system.matrix
        scales = self._rng.uniform(0.9, 1.1, matrix.shape[0])
        values = matrix.data * (scales[row_of_each_entry(matrix)] * scales[matrix.indices])
        b = (scales * self._system.b.T).T
        start = time.perf_counter()
        self._solver.update(values)
        x = self._solver.solve(b)
        return Timing(time.perf_counter() - start, self._system.error((scales * x.T).T))


def _measure(trial: Trial) -> Outcome:
    clock = _Clock(uses_ranks(trial.contender.engine))
    _Session(trial, trial.warm_up).solve()
    session = _Session(trial, trial.system)
    solve = clock.best(session.solve, SOLVE_SECONDS)
    refactor = clock.best(session.refactor, REFACTOR_SECONDS) if trial.refactors else None
    return Outcome(solve, session.peak_bytes or 0, refactor)
