"""Tables with a row for each case, to and from the integers [rows, variables] that the extension takes."""

import importlib
import math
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


def is_missing(value: object) -> bool:
    """Whether it is None, NaN, or pandas' NA."""
    return (
        value is None
        or type(value).__name__ == "NAType"
        or (isinstance(value, (float, np.floating)) and math.isnan(value))
    )


def row_as_evidence(graph: "FactorGraph", row: Data) -> dict[int, str]:
    """One row of a DataFrame, whose values mean what they do there."""
    values = {graph._variable(name): str(value) for name, value in row.items() if not is_missing(value)}
    core = graph._core
    return {each: core.state_name(each, core.match_state(each, value)) for each, value in values.items()}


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
    factorized = [_factorize(data[name], name) for name in names]
    rows = len(factorized[0][0] if names else data)
    columns = np.full((graph.variable_count, rows), MISSING, np.int32)
    for name, variable, (codes, values) in zip(names, variables, factorized, strict=True):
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


def _factorize(column: Data, name: object) -> tuple[Array, Iterable[object]]:
    """Each row's position among the distinct values, which is -1 if it has none, and those values."""
    if hasattr(column, "factorize"):
        codes, values = column.factorize()
        return codes, values
    if isinstance(column, Mapping):
        raise InputError(f"the column {name!r} must be a list, not a dict")
    positions: dict[object, int] = {}
    found = [
        MISSING if is_missing(value) else positions.setdefault(value, len(positions))
        for value in _checks.items(column, f"the column {name!r}")
    ]
    return np.array(found, np.int64), positions
