import dataclasses
import functools
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from plait import _checks
from plait._arrays import Array
from plait._core import Options, cluster
from plait._core import bp as _bp
from plait._errors import ConvergenceWarning, InputError
from plait._graph import Graph
from plait._handle import call
from plait._jit import libraries
from plait._keyword_types import BpSolverKeywords, InferKeywords
from plait._options import BP_SOLVER, INFER, Unpack
from plait._program import Program
from plait._tensor import Tensor
from plait.bp._arguments import Numbers, numbers
from plait.bp._factor_graph import FactorGraph, check
from plait.bp._traced import unaries_of

Evidence = Mapping[Any, int | str | Numbers]

STATUSES = tuple(status.name for status in _bp.Status)
"""The names of the statuses, indexed by the codes that `append` gives."""

_FAILURES = {status.name: text for status in _bp.Status if (text := _bp.describe_failure(status))}


@dataclass(frozen=True, eq=False)
class Result:
    """The answer to a Solver's task; the other answers are None. A batch has an entry for each case.

    After a contradiction, arrays are zero and logarithms are -inf.
    """

    status: Any
    """One of `STATUSES`. From "max_iter" on, the answer is untrustworthy and a warning says so."""
    iterations: Any
    marginals: Any
    """An array [variables, states], or a list of arrays if the variables' numbers of states differ."""
    assignment: Any
    log10_score: Any
    """The product of the factors and unaries at the assignment."""
    log10_z: Any
    """By belief propagation, this is Bethe's estimate."""
    log10_bound: Any = None
    """No assignment scores more. By an exact method, this is the score itself."""


def _warn(statuses: list[str], stacklevel: int = 3) -> None:
    for status, count in Counter(status for status in statuses if status in _FAILURES).items():
        where = f"in {count} of {len(statuses)} cases, " if len(statuses) > 1 else ""
        warnings.warn(where + _FAILURES[status], ConvergenceWarning, stacklevel=stacklevel)


class Inferring:
    """What a solver in one process shares with one across ranks."""

    _solver: _bp.Solver | cluster.Propagation

    def _take(self, graph: FactorGraph) -> None:
        self._graph = graph.copy()
        self._shape = self._graph.shape
        # Where each variable's states lie in a vector of all, if they do not make a matrix.
        self._parts: list[slice] = []
        if len(self._shape) == 1:
            self._parts = [self._states_of(variable) for variable in range(self._graph.variable_count)]

    def run(
        self,
        evidence: Evidence | Sequence[Evidence] | None = None,
        unaries: Numbers | None = None,
        warm: bool = False,
    ) -> Result:
        """Solves one case, or a batch in which each case stops on its own.

        Args:
            evidence: For each observed variable, its state, or a likelihood for each state. A list of such
                dicts is a batch.
            unaries: Natural logarithms [variables, states], which add to the graph's own factors. Where the
                numbers of states differ, give an array for each variable, pad the rows, or use the graph's
                `shape`. One more axis in front makes a batch.
            warm: Starts from the messages that the last run ended with.
        """
        if libraries.is_traced(evidence, unaries):
            return self._append(evidence, unaries, warm)
        logs = None if unaries is None else self._unaries(unaries)
        is_list = evidence is not None and not isinstance(evidence, Mapping)
        is_stack = logs is not None and logs.ndim > len(self._shape)
        cases: list[Any] = _checks.items(evidence, "evidence") if is_list else [evidence or {}]  # type: ignore[arg-type]
        if logs is not None:
            if not is_stack:
                logs = np.ascontiguousarray(np.broadcast_to(logs, (len(cases), *self._shape)))
            elif not is_list:
                cases *= len(logs)
            elif len(cases) != len(logs):
                raise InputError(f"there is evidence for {len(cases)} cases, but unaries for {len(logs)}")
        if not cases:
            raise InputError("a batch needs at least one case")

        answers = self._solver.run([self._split(case) for case in cases], logs, _checks.flag(warm, "warm"))
        _warn([answer[0] for answer in answers])
        return self._result(answers, is_list or is_stack)

    def _append(self, evidence: object, unaries: object, warm: bool) -> Result:
        raise InputError("inference across ranks cannot be a part of a jitted function")

    def _states_of(self, variable: int) -> slice:
        first = self._graph._core.first_state(variable)
        return slice(first, first + self._graph._core.state_count(variable))

    def _unaries(self, unaries: object) -> Array:
        """Converts unaries to the graph's shape, with or without an axis in front."""
        counts = [part.stop - part.start for part in self._parts]
        if counts and isinstance(unaries, (list, tuple)):
            if _is_ragged(unaries, counts):
                return _joined(unaries)
            if unaries and all(_is_ragged(case, counts) for case in unaries):
                return np.stack([_joined(case) for case in unaries])
        logs = numbers(unaries, "unaries")
        if counts and logs.shape[-2:] == (len(counts), max(counts)):
            logs = np.ascontiguousarray(logs[..., np.arange(max(counts)) < np.array(counts)[:, None]])
        if self._shape not in (logs.shape, logs.shape[1:]):
            raise InputError(
                f"unaries must have the shape {self._shape}, or one more axis in front, not {logs.shape}"
            )
        return logs

    def _split(self, evidence: Evidence) -> "_bp._Evidence":
        """Separates the observed states from the likelihoods."""
        observations, likelihoods = [], []
        for variable, value in _checks.mapping(evidence, "evidence").items():
            if isinstance(value, str) or np.isscalar(value):
                observations.append(self._graph._observation(variable, value))
                continue
            weights = numbers(value, f"the evidence on {variable!r}")
            if weights.ndim != 1:
                raise InputError(
                    f"the evidence on {variable!r} must be a state or a vector of likelihoods, not {value!r}"
                )
            likelihoods.append((self._graph._variable(variable), weights.tolist()))
        return observations, likelihoods

    def _result(self, answers: list[Any], is_batch: bool) -> Result:
        fields = [
            (np.array(values) if is_batch and values[0] is not None else values[0])
            for values in zip(*answers, strict=True)
        ]
        if self._parts and (marginals := fields[2]) is not None:
            by_case = [[row[part] for part in self._parts] for row in np.atleast_2d(marginals)]
            fields[2] = by_case if is_batch else by_case[0]
        return Result(*fields)


@BP_SOLVER
class Solver(Inferring):
    """A task on a factor graph, compiled once for any evidence. Later changes to the graph do not affect it.

    A Solver runs one thread's call at a time.
    """

    __module__ = "plait.bp"

    _solver: _bp.Solver

    def __init__(self, graph: FactorGraph, **keywords: Unpack[BpSolverKeywords]) -> None:
        self._take(check(graph, "graph"))
        settings, options = _bp.Settings(), Options()
        BP_SOLVER.assign(keywords, settings, options)
        self._solver = _bp.compile(self._graph._core, settings, options)
        self._settings = settings

    @property
    def method(self) -> str:
        """The method in use: "bp", "trws", "exact" or "brute"."""
        return self._solver.method()

    def _append(self, evidence: object, unaries: object, warm: bool) -> Result:
        if _checks.flag(warm, "warm"):
            raise InputError(
                "a jitted function keeps no messages between runs; for `warm`, use plait.bp.append"
            )
        logs = unaries_of(self._graph, evidence, unaries)
        graph, program = libraries.destination()
        tensors = _append(graph, program, self._graph, self._settings, libraries.to_tensor(logs), None)
        fields = {name: libraries.from_tensor(tensor) for name, tensor in tensors.items()}
        codes = fields["status"]
        fields["status"] = libraries.Status(lambda: codes, STATUSES, functools.partial(_warn, stacklevel=5))
        if self._parts and (marginals := fields.get("marginals")) is not None:
            by_case = [[row[part] for part in self._parts] for row in np.atleast_2d(marginals)]
            fields["marginals"] = by_case if marginals.ndim > 1 else by_case[0]
        return Result(**{field.name: fields.get(field.name) for field in dataclasses.fields(Result)})


def _is_ragged(rows: object, counts: list[int]) -> bool:
    """Whether it is a list with a row of each length."""
    return isinstance(rows, (list, tuple)) and counts == [
        len(row) if isinstance(row, (list, tuple)) or getattr(row, "ndim", 0) == 1 else None for row in rows
    ]


def _joined(rows: Sequence[object]) -> Array:
    parts = [numbers(row, "unaries") for row in rows]
    if any(part.ndim != 1 for part in parts):
        raise InputError("the unaries of each variable must be a vector")
    return np.concatenate(parts)


@INFER
def append(
    graph: Graph,
    program: Program,
    factors: FactorGraph,
    unaries: Tensor | None = None,
    warm: Tensor | None = None,
    **keywords: Unpack[InferKeywords],
) -> dict[str, Tensor]:
    """Appends inference to `program`, and returns its results by name.

    They are "status", an int32 position in `STATUSES`, and "iterations", and by the task "marginals" in the
    shape of `factors`; "assignment", "log10_score" and "log10_bound"; or "log10_z". If nothing reads
    "status", a run raises InputError for an untrustworthy answer. Reaching a `max_iter` that you have set is
    no failure.

    Args:
        unaries: Natural logarithms in the shape of `factors`. One more axis in front makes a batch.
        warm: A bool, or one for each case. Where true, the messages start as they ended the last time.
    """
    Program._check(program, "program")
    settings = _bp.Settings()
    INFER.assign(keywords, settings)
    return _append(graph, program, factors, settings, unaries, warm)


def _append(
    graph: Graph,
    program: Program,
    factors: FactorGraph,
    settings: _bp.Settings,
    unaries: Tensor | None,
    warm: Tensor | None,
) -> dict[str, Tensor]:
    # The extension works without the GIL, so on a Program that no other thread can see.
    inference = Program()
    results, inference._lock = call(
        _bp.append,
        Graph._check(graph, "graph"),
        inference,
        check(factors, "factors")._core,
        settings,
        None if unaries is None else Tensor._check(unaries, "unaries"),
        None if warm is None else Tensor._check(warm, "warm"),
    )
    program.append(inference)
    return {name: Tensor._of(tensor, graph._lock) for name, tensor in results.items()}
