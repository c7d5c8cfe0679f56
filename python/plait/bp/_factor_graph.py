import secrets
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from plait import _checks
from plait._arrays import Array
from plait._core import Options
from plait._core import bp as _bp
from plait._errors import ConvergenceWarning, InputError
from plait._keyword_types import BpScale, BpTask, CompileKeywords, FitKeywords
from plait._options import COMPILE, FIT, INFER, Unpack, compile_options
from plait.bp._arguments import Numbers, numbers
from plait.bp._data import Data, frame_of, states_in

Scopes = Numbers | Sequence[int | str] | Sequence[Sequence[int | str]]


@dataclass(frozen=True)
class ExactCost:
    """What exact inference would take, by the best order of elimination that a short search finds."""

    width: int
    """One less than the most variables in one table."""
    entries: float
    """The number of entries in all the tables that are summed over."""
    bytes: float
    is_complete: bool
    """False if the search gave up. The figures are then those that it had reached."""


class FactorGraph:
    """Discrete variables, and factors whose product weighs each assignment.

    A variable or a state is given by its name, or by its position from 0. Where states are named by other
    numbers, such as "1" and "2", evidence must use the names, since an integer could mean either.

    Each method that adds factors adds one for each row of `scopes`, [factors, arity], or for `scopes` itself
    if that is a vector. Its other arrays have a leading axis with an entry for each factor, or else lack it
    and are shared by all.
    """

    __module__ = "plait.bp"

    def __init__(self) -> None:
        self._core = _bp.FactorGraph()

    def copy(self) -> "FactorGraph":
        """An independent graph. Nothing is copied until one of the two is changed."""
        return _wrap(self._core.copy())

    __copy__ = copy

    def __deepcopy__(self, memo: object) -> "FactorGraph":
        return self.copy()

    def __getstate__(self) -> dict[str, Any]:
        return {
            "version": 1,
            "state_counts": np.diff(self._core.first_states()),
            "names": self._core.names(),
            "factors": self._core.batches(),
        }

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        if state["version"] != 1:
            raise InputError("this graph was pickled by a later release of Plait")
        variables, states, first_number = state["names"]
        self._core = _bp.FactorGraph.restore(
            state["state_counts"], variables, states, first_number, state["factors"]
        )

    def _without_factors(self) -> "FactorGraph":
        return _wrap(_bp.FactorGraph.restore(np.diff(self._core.first_states()), *self._core.names(), []))

    def add_variables(self, count: int, states: int) -> Array:
        """Adds variables with equally many states, and returns their positions."""
        first = self._core.add_variables(_checks.integer(count, "count"), _checks.integer(states, "states"))
        return np.arange(first, first + count)

    def add_variable(self, name: str, states: int | Sequence[str]) -> int:
        """Adds a variable with a number of states, or states of these names. Returns its position."""
        name = _checks.text(name, "name")
        if isinstance(states, (int, np.integer)):
            return self._core.add_variable(name, _checks.integer(states, "states"))
        return self._core.add_variable(
            name, [_checks.text(s, "a state") for s in _checks.items(states, "states")]
        )

    def add_tables(self, scopes: Scopes, tables: Numbers, scale: BpScale = "potentials") -> None:
        """A table has an axis for each variable. It holds weights, their "logs", or "costs": -logs."""
        self._core.add_tables(
            self._scopes(scopes), numbers(tables, "tables"), _checks.choice(_bp.Scale, scale, "scale")
        )

    def add_clauses(self, scopes: Scopes, negated: Numbers | None = None) -> None:
        """Some variable must be in state 1, or in state 0 where `negated`, which has an entry for each."""
        array = self._scopes(scopes)
        signs = np.zeros(array.shape[-1:], bool) if negated is None else numbers(negated, "negated")
        self._core.add_clauses(array, signs)

    def add_nands(self, scopes: Scopes) -> None:
        """Not all the variables may be in state 1."""
        self._core.add_nands(self._scopes(scopes))

    def add_parity_checks(self, scopes: Scopes, odd: Numbers = False) -> None:
        """The states must add up to an even number, or an odd one where `odd`."""
        self._core.add_parity_checks(self._scopes(scopes), numbers(odd, "odd"))

    def add_potts(self, scopes: Scopes, cost: Numbers) -> None:
        """Two variables in different states cost `cost`, which may be negative."""
        self._core.add_potts(self._scopes(scopes), numbers(cost, "cost"))

    def add_truncated_linear(self, scopes: Scopes, slope: Numbers, cap: Numbers) -> None:
        """Two variables in states `a` and `b` cost `min(slope * abs(a - b), cap)`."""
        self._core.add_truncated_linear(self._scopes(scopes), numbers(slope, "slope"), numbers(cap, "cap"))

    def observe(self, evidence: Mapping[Any, int | str]) -> None:
        """Makes evidence part of the graph, where exact inference can profit from it."""
        self._core.observe(
            [self._observation(*item) for item in _checks.mapping(evidence, "evidence").items()]
        )

    def scope(self, factor: int) -> list[int]:
        """The positions of a factor's variables. Factors are numbered in the order in which they came."""
        return self._core.scope(_checks.integer(factor, "factor"))

    def table(self, factor: int | str, scale: BpScale = "potentials") -> Array:
        """A factor of any kind, with an axis for each variable. A variable's name gives its own table."""
        return self._core.table(self._factor(factor), _checks.choice(_bp.Scale, scale, "scale"))

    def set_table(self, factor: int | str, table: Numbers, scale: BpScale = "potentials") -> None:
        """Replaces one factor, as `table` gives it. `Solver.update` takes the change without compiling."""
        self._core.set_table(
            self._factor(factor), numbers(table, "table"), _checks.choice(_bp.Scale, scale, "scale")
        )

    @FIT
    def fit(self, data: Data, **keywords: Unpack[FitKeywords]) -> "FactorGraph":
        """Gives a Bayesian network the tables that make `data` likeliest, and returns the graph.

        It counts, and uses EM where values are missing. Each variable must be the last of one factor's scope.

        Args:
            data: A DataFrame or a dict of columns, in which NaN and None are missing; the path of a CSV file;
                or integers [rows, variables], in which -1 is missing. A variable with no column is hidden.
        """
        settings, options = _bp.FitSettings(), Options()
        FIT.assign(keywords, settings, options)
        self._core, status, iterations = self._core.fit(states_in(self, data), settings, options)
        if status == "max_iter":
            message = f"EM has not converged after {iterations} iterations; raise max_iter"
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    @COMPILE
    def sample(self, count: int, seed: int | None = None, **keywords: Unpack[CompileKeywords]) -> Data:
        """A pandas DataFrame of independent, exact samples. With no `seed`, each call gives others."""
        seed = secrets.randbits(64) if seed is None else _checks.integer(seed, "seed", _checks.SIZE)
        return frame_of(
            self, self._core.sample(_checks.integer(count, "count"), seed, compile_options(keywords))
        )

    def read_evidence(self, path: _checks.Path) -> dict[int, int | str]:
        """Reads evidence in one of UAI's layouts. It gives names where positions would be ambiguous."""
        evidence: dict[int, int] = {}
        for variable, state in self._core.read_evidence(_checks.path(path, "read_evidence")):
            if evidence.setdefault(variable, state) != state:
                raise InputError(f"{path!s}: variable {variable} is observed in two states")
        return {variable: self._state_key(variable, state) for variable, state in evidence.items()}

    def exact_cost(self, task: BpTask = INFER.defaults["task"]) -> ExactCost:
        """Searches for an order of elimination, for a few seconds at most."""
        return ExactCost(*self._core.exact_cost(_checks.choice(_bp.Task, task, "task")))

    @property
    def variables(self) -> list[str]:
        """The variables' names. A variable that has no name is called by its number."""
        return [self._core.variable_name(variable) for variable in range(self.variable_count)]

    @property
    def states(self) -> list[list[str]]:
        """The names of each variable's states."""
        return [self._state_names(variable) for variable in range(self.variable_count)]

    @property
    def variable_count(self) -> int:
        return self._core.variable_count()

    @property
    def factor_count(self) -> int:
        return self._core.factor_count()

    @property
    def edge_count(self) -> int:
        """The sum of the factors' arities."""
        return self._core.edge_count()

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of unaries: (variables, states) if all have equally many states, or else one axis."""
        return tuple(self._core.shape())

    def __repr__(self) -> str:
        return f"<plait.bp.FactorGraph of {self.variable_count} variables and {self.factor_count} factors>"

    def _variable(self, variable: object) -> int:
        if isinstance(variable, str):
            return self._core.find_variable(_checks.text(variable, "a variable"))
        return _checks.integer(variable, "a variable that is not a name")

    def _variables(self, variables: int | str | Sequence[int | str]) -> list[int]:
        if isinstance(variables, (str, int, np.integer)):
            return [self._variable(variables)]
        return [self._variable(variable) for variable in _checks.items(variables, "targets")]

    def _factor(self, factor: int | str) -> int:
        if not isinstance(factor, str):
            return _checks.integer(factor, "factor")
        last = [self._variable(factor)]
        own = [number for number in range(self.factor_count) if self._core.scope(number)[-1:] == last]
        if len(own) != 1:
            raise InputError(f"{factor!r} is the last variable of {len(own)} factors; give a factor's number")
        return own[0]

    def _state_names(self, variable: int) -> list[str]:
        return [self._core.state_name(variable, state) for state in range(self._core.state_count(variable))]

    def _state_key(self, variable: int, state: int) -> int | str:
        """The position, unless as a name that number would mean something else."""
        name = self._core.state_name(variable, state)
        try:
            return state if self._core.find_state(variable, str(state)) == state else name
        except InputError:  # what is there goes by another number
            return name

    def _observation(self, variable: object, state: object) -> tuple[int, int]:
        position = self._variable(variable)
        if isinstance(state, str):
            return position, self._core.find_state(position, _checks.text(state, "a state"))
        index = _checks.integer(state, "a state that is not a name")
        if (name := self._state_key(position, index)) != index:
            raise InputError(
                f"the states are named by numbers, so the integer {index} is ambiguous: "
                f'that position is named "{name}"; give the name as a string'
            )
        return position, index

    def _scopes(self, scopes: object) -> Array:
        return numbers(self._positions(scopes), "scopes")

    def _positions(self, item: object) -> object:
        """Replaces the names of variables, at any depth."""
        if isinstance(item, np.ndarray) and item.dtype.kind == "U":
            item = item.tolist()
        if isinstance(item, (list, tuple)):
            return [self._positions(part) for part in item]
        return self._variable(item) if isinstance(item, str) else item


def read(path: _checks.Path) -> FactorGraph:
    """Reads UAI, BIF, libDAI's .fg, DIMACS CNF, alist or a list of NAND factors, gzipped or not."""
    return _wrap(_bp.read(_checks.path(path, "read")))


def write_bif(path: _checks.Path, graph: FactorGraph) -> None:
    """Writes a Bayesian network: each variable is the last of one table, whose rows add up to 1."""
    _bp.write_bif(_checks.path(path, "write_bif"), check(graph, "graph")._core)


def check(graph: object, name: str) -> FactorGraph:
    if not isinstance(graph, FactorGraph):
        raise InputError(f"{name} must be a plait.bp.FactorGraph, not {type(graph).__name__}")
    return graph


def _wrap(core: _bp.FactorGraph) -> FactorGraph:
    graph = FactorGraph()
    graph._core = core
    return graph
