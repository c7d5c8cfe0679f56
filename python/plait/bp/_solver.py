import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from plait import _checks
from plait._arrays import Array
from plait._core import Options, cluster
from plait._core import bp as _bp
from plait._errors import InputError
from plait._graph import Graph
from plait._handle import call
from plait._jit import libraries
from plait._keyword_types import BpSolverKeywords, InferKeywords
from plait._options import BP_SOLVER, INFER, Unpack
from plait._program import Program
from plait._tensor import Tensor
from plait.bp._arguments import Numbers, numbers
from plait.bp._data import Data, is_frame, is_missing, row_as_evidence, states_in
from plait.bp._factor_graph import FactorGraph, check
from plait.bp._result import STATUSES, Parts, Result, warn_of_failures
from plait.bp._traced import unaries_of

Evidence = Mapping[Any, int | str | Numbers]


class Inferring:
    """What a solver in one process shares with one across ranks."""

    _solver: _bp.Solver | cluster.Propagation

    def _take(self, graph: FactorGraph) -> None:
        self._graph = graph.copy()
        self._shape = self._graph.shape

    @functools.cached_property
    def _counts(self) -> Array:
        """Each variable's number of states."""
        return np.diff(self._graph._core.first_states())

    @functools.cached_property
    def _of_variables(self) -> Parts:
        return Parts((count,) for count in self._counts.tolist())

    @functools.cached_property
    def _of_factors(self) -> Parts:
        counts, graph = self._counts.tolist(), self._graph
        return Parts(tuple(counts[v] for v in graph.scope(factor)) for factor in range(graph.factor_count))

    def run(
        self,
        evidence: Evidence | Sequence[Evidence] | None = None,
        unaries: Numbers | None = None,
        warm: bool = False,
    ) -> Result:
        """Solves one case, or a batch in which each case stops on its own.

        Args:
            evidence: For each observed variable, its state, or a likelihood for each state. A list of such
                dicts is a batch, and so is a DataFrame, in which NaN is unobserved.
            unaries: Natural logarithms [variables, states], which add to the graph's own factors. Where the
                numbers of states differ, give an array for each variable, pad the rows, or use the graph's
                `shape`. One more axis in front makes a batch.
            warm: Starts from the messages that the last run ended with.
        """
        if libraries.is_traced(evidence, unaries):
            return self._append(evidence, unaries, warm)
        cases, logs, is_batch = self._cases(evidence, unaries)
        codes, *fields = self._solver.run(cases, logs, _checks.flag(warm, "warm"))
        statuses = [STATUSES[code] for code in codes.tolist()]
        warn_of_failures(statuses)
        if is_batch:
            return self._result(np.array(statuses), *fields)
        return self._result(
            statuses[0], *(None if x is None else x[0] if x.ndim > 1 else x.item() for x in fields)
        )

    def _cases(
        self, evidence: Data, unaries: object
    ) -> "tuple[list[_bp._Evidence] | Array, Array | None, bool]":
        """The evidence and the unaries of each case, and whether they are a batch."""
        if hasattr(evidence, "factorize"):  # a Series
            evidence = row_as_evidence(self._graph, evidence)
        is_list = evidence is not None and not isinstance(evidence, Mapping)
        cases: list[_bp._Evidence] | Array
        if not is_list:
            cases = [self._split(evidence or {})]
        elif is_frame(evidence):
            cases = states_in(self._graph, evidence)
        else:
            cases = [self._split(case) for case in _checks.items(evidence, "evidence")]
        logs = None if unaries is None else self._unaries(unaries)
        is_stack = logs is not None and logs.ndim > len(self._shape)
        if logs is not None:
            if not is_stack:
                logs = logs[None].repeat(len(cases), 0) if is_list else logs[None]
            elif not is_list:
                cases *= len(logs)
            elif len(cases) != len(logs):
                raise InputError(f"there is evidence for {len(cases)} cases, but unaries for {len(logs)}")
        if len(cases) == 0:
            raise InputError("a batch needs at least one case")
        return cases, logs, is_list or is_stack

    def _append(self, evidence: object, unaries: object, warm: bool) -> Result:
        raise InputError("inference across ranks cannot be a part of a jitted function")

    def _unaries(self, unaries: object) -> Array:
        """Converts unaries to the graph's shape, with or without an axis in front."""
        is_ragged = len(self._shape) == 1
        if is_ragged and isinstance(unaries, (list, tuple)):
            counts = self._counts.tolist()
            if _is_ragged(unaries, counts):
                return _joined(unaries)
            if unaries and all(_is_ragged(case, counts) for case in unaries):
                return np.stack([_joined(case) for case in unaries])
        logs = numbers(unaries, "unaries")
        if is_ragged and logs.shape[-2:] == (len(self._counts), self._counts.max()):
            logs = np.ascontiguousarray(logs[..., np.arange(logs.shape[-1]) < self._counts[:, None]])
        if self._shape not in (logs.shape, logs.shape[1:]):
            raise InputError(
                f"unaries must have the shape {self._shape}, or one more axis in front, not {logs.shape}"
            )
        return logs

    def _split(self, evidence: Evidence) -> "_bp._Evidence":
        """Separates the observed states from the likelihoods."""
        observations, likelihoods = [], []
        for variable, value in _checks.mapping(evidence, "evidence").items():
            if not isinstance(value, str) and is_missing(value):
                continue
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

    def _result(self, *fields: Any) -> Result:  # noqa: ANN401
        """Takes the fields of a Result, with the marginals of each case in one array."""
        status, iterations, marginals, assignment, score, z, bound, of_factors = fields
        if marginals is not None and len(self._shape) == 1:
            marginals = self._of_variables.of(marginals)
        if of_factors is not None:
            of_factors = self._of_factors.of(of_factors)
        return Result(status, iterations, marginals, assignment, score, z, bound, of_factors)._about(
            self._graph
        )


@BP_SOLVER
class Solver(Inferring):
    """A task on a factor graph, compiled once for any evidence. Changes to the graph need an `update`.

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
        self._revision = 0  # a jitted function holds the tables that it was traced with

    @property
    def method(self) -> str:
        """The method in use: "bp", "trws", "exact" or "brute"."""
        return self._solver.method()

    def query(
        self,
        targets: int | str | Sequence[int | str],
        evidence: Evidence | Sequence[Evidence] | None = None,
        unaries: Numbers | None = None,
    ) -> Array:
        """The joint probabilities of `targets`, with an axis for each, and one in front for a batch.

        It works on only the part of the graph that they depend on, and so is often exact where `run` is not.
        The other arguments are as in `run`. Impossible evidence gives zeros, and a warning.
        """
        if libraries.is_traced(evidence, unaries):
            raise InputError("a query cannot be a part of a jitted function; use run there")
        cases, logs, is_batch = self._cases(evidence, unaries)
        codes, tables = self._solver.query(self._graph._variables(targets), cases, logs)
        if any(codes):
            warn_of_failures(STATUSES[code] for code in codes)
        return tables if is_batch else tables[0]

    def update(self, graph: FactorGraph) -> None:
        """Takes the tables of a graph with the same variables and scopes, without compiling if it can."""
        own = check(graph, "graph").copy()
        self._solver.update(own._core)
        self._graph = own
        self._revision += 1

    def _append(self, evidence: object, unaries: object, warm: bool) -> Result:
        if _checks.flag(warm, "warm"):
            raise InputError(
                "a jitted function keeps no messages between runs; for `warm`, use plait.bp.append"
            )
        libraries.watch(self)
        logs = unaries_of(self._graph, evidence, unaries)
        graph, program = libraries.destination()
        tensors = _append(graph, program, self._graph, self._settings, libraries.to_tensor(logs), None)
        fields = {name: libraries.from_tensor(tensor) for name, tensor in tensors.items()}
        codes = fields["status"]
        fields["status"] = libraries.Status(
            lambda: codes, STATUSES, functools.partial(warn_of_failures, stacklevel=5)
        )
        return self._result(*(fields.get(field.name) for field in dataclasses.fields(Result)))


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
    shape of `factors`, with any "factor_marginals" end to end; "assignment", "log10_score" and "log10_bound";
    or "log10_z". If nothing reads "status", a run raises InputError for an untrustworthy answer. Reaching a
    `max_iter` that you have set is no failure.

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
