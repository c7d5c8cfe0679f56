import math
import warnings
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from plait._arrays import Array
from plait._core import bp as _bp
from plait._errors import ConvergenceWarning, InputError
from plait.bp._factor_graph import FactorGraph

STATUSES = tuple(status.name for status in _bp.Status)
"""The names of the statuses, indexed by the codes that `append` gives."""

_FAILURES = {status.name: text for status in _bp.Status if (text := _bp.describe_failure(status))}


class _OfGraph:
    """Keeps the graph that gives a Result its names apart from the fields."""

    __slots__ = ("_graph",)
    _graph: FactorGraph

    def __getstate__(self) -> tuple[dict[str, Any], FactorGraph | None]:
        return vars(self), self._graph._without_factors() if hasattr(self, "_graph") else None

    def __setstate__(self, state: tuple[dict[str, Any], FactorGraph | None]) -> None:
        vars(self).update(state[0])
        if state[1] is not None:
            object.__setattr__(self, "_graph", state[1])


@dataclass(frozen=True, eq=False)
class Result(_OfGraph):
    """The answer to a Solver's task; the other answers are None. A batch has an entry for each case.

    After a contradiction, arrays are zero and logarithms are -inf.

    `result[variable]` is a dict from the name of each state to its probability, or else the name of the state
    that is assigned. For a batch, those are arrays.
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
    factor_marginals: Any = None
    """For each factor, an array in the shape of its table."""

    __iter__ = None

    def __getitem__(self, variable: int | str) -> Any:  # noqa: ANN401
        if not hasattr(self, "_graph") or (self.marginals is None and self.assignment is None):
            raise InputError("this result has no answer for each variable")
        position = self._graph._variable(variable)
        names = self._graph._state_names(position)
        if self.assignment is not None:
            states = self.assignment[..., position]
            return np.array(names)[states] if states.ndim else names[states]
        if not isinstance(self.marginals, list):
            own = self.marginals[..., position, :]
        elif isinstance(self.marginals[0], list):
            own = np.array([case[position] for case in self.marginals])
        else:
            own = self.marginals[position]
        return dict(zip(names, own.T if own.ndim > 1 else own.tolist(), strict=True))

    def _about(self, graph: FactorGraph) -> "Result":
        object.__setattr__(self, "_graph", graph)
        return self


class Parts:
    """Cuts the last axis of an array into tables that lie end to end."""

    def __init__(self, shapes: Iterable[tuple[int, ...]]) -> None:
        end = 0
        self.places = [(slice(end, end := end + math.prod(shape)), shape) for shape in shapes]

    def of(self, values: Array) -> list[Any]:
        """A list of tables, or for a batch such a list for each case."""
        batch = values.shape[:-1]
        tables = [
            values[..., part] if len(shape) == 1 else values[..., part].reshape((*batch, *shape))
            for part, shape in self.places
        ]
        if not batch:
            return tables
        return [list(case) for case in zip(*tables, strict=True)] if tables else [[] for _ in values]


def warn_of_failures(statuses: Iterable[str], stacklevel: int = 3) -> None:
    statuses = list(statuses)
    if _FAILURES.keys().isdisjoint(statuses):
        return
    counts = Counter(statuses)
    for status, count in counts.items():
        if status in _FAILURES:
            where = f"in {count} of {counts.total()} cases, " if counts.total() > 1 else ""
            warnings.warn(where + _FAILURES[status], ConvergenceWarning, stacklevel=stacklevel)
