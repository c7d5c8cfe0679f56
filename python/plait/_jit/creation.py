"""Functions that make arrays, convert them, or ask about them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from plait import _core
from plait._jit.dispatch import Value, implements
from plait._jit.scalars import pin
from plait._jit.traced import (
    BOOL,
    Traced,
    checked_dtype,
    emit,
    fresh,
    is_traced,
    join,
    lift,
    operand,
    result_type,
    shape_of,
)


def _ordered(array: Value, order: str | None) -> Value:
    """Notes the layout of a new array."""
    for part in array.parts:
        part.storage.is_row_major = order == "C" or (order != "F" and part.storage.is_row_major)
    return array


def _mutable(array: Value) -> Value:
    for part in (array, *array.parts):
        part.is_scalar = False
    return array


@implements("copy")
def copy(a: Value, order: str = "K", subok: bool = False) -> Value:
    return _ordered(fresh(lift(a)), order)


@implements("astype")
def astype(x: Value, dtype: Value, copy: bool = True) -> Value:
    converted = lift(x, checked_dtype(dtype))
    return fresh(converted) if copy or converted.is_weak else converted


@implements("array")
def array(
    a: Value, dtype: Value = None, *, copy: bool | None = True, order: str = "K", ndmin: int = 0
) -> Value:
    result = lift(a, None if dtype is None else checked_dtype(dtype))
    if copy or result.is_scalar or (order in "CF" and not result._is_row_major):
        result = _mutable(_ordered(fresh(result), order))
    return result[(None,) * (ndmin - result.ndim)] if ndmin > result.ndim else result


@implements("asarray", "asanyarray", "ascontiguousarray")
def asarray(a: Value, dtype: Value = None, *, copy: bool | None = None) -> Value:
    return array(a, dtype, copy=copy)


@implements("full")
def full(
    shape: Value, fill_value: Value, dtype: Value = None, order: str = "C", device: None = None
) -> Value:
    value = lift(fill_value, None if dtype is None else checked_dtype(dtype))
    return _mutable(_ordered(fresh(np.broadcast_to(value, shape_of(shape))), order))


@implements("full_like")
def full_like(
    a: Value,
    fill_value: Value,
    dtype: Value = None,
    order: str = "K",
    subok: bool = True,
    shape: Value = None,
) -> Value:
    a = lift(a)
    return full(a.shape if shape is None else shape, fill_value, a.dtype if dtype is None else dtype, order)


def _filled(value: int) -> Callable[..., Any]:
    return lambda shape, dtype=None, order="C", device=None: full(shape, value, np.dtype(dtype), order)


def _filled_like(value: int) -> Callable[..., Any]:
    return lambda a, *arguments, **keywords: full_like(a, value, *arguments, **keywords)


def _constant(function: Callable[..., Any]) -> Callable[..., Any]:
    """NumPy makes it, and `like=` has asked for a traced one."""
    return lambda *arguments, **keywords: lift(function(*pin(arguments), **keywords))


for _name, _value in {"zeros": 0, "ones": 1, "empty": 0}.items():
    implements(_name)(_filled(_value))
    implements(f"{_name}_like")(_filled_like(_value))
for _name in ["arange", "eye", "identity", "tri"]:
    implements(_name)(_constant(getattr(np, _name)))


@implements("linspace")
def linspace(
    start: Value, stop: Value, num: int = 50, endpoint: bool = True, *, dtype: Value = None
) -> Value:
    work = result_type(start, stop, 1.0)
    start, stop = np.broadcast_arrays(lift(start, work), lift(stop, work))
    counts = np.arange(num, dtype=work).reshape(-1, *[1] * start.ndim)
    points = counts * ((stop - start) / max(num - endpoint, 1)) + start
    if endpoint and num > 1:
        points[-1] = stop
    if dtype is not None and np.dtype(dtype).kind in "iu":
        points = np.floor(points)
    return points if dtype is None else points.astype(dtype)


@implements("where")
def where(condition: Value, *choices: Value) -> Value:
    if len(choices) != 2:
        return np.nonzero(lift(condition))  # which explains
    dtype, condition = result_type(*choices), lift(condition, BOOL)
    pairs = zip(*(lift(choice, dtype).parts for choice in choices), strict=True)
    return join([emit(_core.where, condition, a, b) for a, b in pairs])


@implements("select")
def select(condlist: Value, choicelist: Value, default: Value = 0) -> Value:
    dtype = result_type(*choicelist, default)
    result = lift(default, dtype)
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        result = where(condition, lift(choice, dtype), result)
    return result


@implements("choose")
def choose(a: Value, choices: Value) -> Value:
    a, *choices = np.broadcast_arrays(lift(a), *choices)
    positions: Value = np.unravel_index(a, (len(choices),))[0]
    return np.take_along_axis(np.stack(choices), positions[None], 0)[0]


@implements("meshgrid")
def meshgrid(*xi: Value, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> tuple[Value, ...]:
    axes = list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    grids = [
        lift(x).reshape([-1 if each == axis else 1 for each in range(len(xi))])
        for x, axis in zip(xi, axes, strict=True)
    ]
    grids = grids if sparse else list(np.broadcast_arrays(*grids))
    return tuple(grid.copy() if copy else grid for grid in grids)


def _dtype_or_number(value: Value) -> Value:
    if not is_traced(value):
        return value
    value = operand(value)
    is_strong = isinstance(value, Traced) and not value.is_weak
    return value.dtype if is_strong else result_type(value).type(0).item()


implements("result_type")(lambda *values: np.result_type(*map(_dtype_or_number, values)))
implements("can_cast")(lambda from_, to, casting="safe": np.can_cast(result_type(from_), to, casting))
implements("shape")(lambda a: lift(a).shape)
implements("ndim")(lambda a: lift(a).ndim)
implements("size")(lambda a, axis=None: lift(a).size if axis is None else lift(a).shape[axis])
