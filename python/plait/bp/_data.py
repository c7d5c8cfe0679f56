"""Tables with a row for each case, to and from the integers [rows, variables] that the extension takes."""

import importlib
import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from plait import _checks
from plait._arrays import Array
from plait._errors import InputError
from plait.bp._arguments import numbers

if TYPE_CHECKING:
    from plait.bp._factor_graph import FactorGraph

Data: TypeAlias = Any
MISSING = -1


def is_frame(value: object) -> bool:
    """Whether it is a DataFrame, of pandas or of a library like it."""
    return hasattr(value, "columns")


def states_in(graph: "FactorGraph", data: Data) -> Array:
    if isinstance(data, (str, bytes, os.PathLike)):
        return graph._core.read_data(_checks.path(data, "fit"))
    if not is_frame(data) and not isinstance(data, Mapping):
        return numbers(data, "data")
    names = list(data.columns if is_frame(data) else data)
    variables = [_variable_of(graph, name) for name in names]
    if len(set(variables)) < len(variables):
        twice = next(variable for variable in variables if variables.count(variable) > 1)
        raise InputError(f"there are two columns for the variable {graph._core.variable_name(twice)}")
    rows = len(data[names[0]] if names else data)
    columns = np.full((graph.variable_count, rows), MISSING, np.int32)
    for name, variable in zip(names, variables, strict=True):
        codes, values = _factorize(data[name])
        if len(codes) != rows:
            raise InputError(f"the column {name!r} has {len(codes)} rows, but {names[0]!r} has {rows}")
        states = [graph._core.match_state(variable, str(value)) for value in values]
        columns[variable] = np.array([*states, MISSING])[codes]
    return np.ascontiguousarray(columns.T)


def frame_of(graph: "FactorGraph", states: Array) -> Data:
    """A column is categorical, unless its states have no names."""
    pandas = importlib.import_module("pandas")
    names = graph._core.names()[1]
    columns = np.ascontiguousarray(states.T)
    return pandas.DataFrame(
        {
            name: pandas.Categorical.from_codes(column, names[i]) if i < len(names) and names[i] else column
            for i, (name, column) in enumerate(zip(graph.variables, columns, strict=True))
        }
    )


def _variable_of(graph: "FactorGraph", column: object) -> int:
    variable = graph._variable(column)
    graph._core.first_state(variable)  # refuses one that is out of range
    return variable


def _factorize(column: Data) -> tuple[Array, Iterable[object]]:
    """Each row's position among the distinct values, which is -1 if it has none, and those values."""
    if hasattr(column, "factorize"):
        codes, values = column.factorize()
        return codes, values
    positions: dict[object, int] = {}
    found = [
        MISSING if value is None or value != value else positions.setdefault(value, len(positions))
        for value in _checks.items(column, "a column")
    ]
    return np.array(found, np.int64), positions
