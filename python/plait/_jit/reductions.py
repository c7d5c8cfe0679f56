"""Sums, extremes and statistics along axes, and their running forms."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from plait import _core
from plait._errors import InputError
from plait._jit import dispatch
from plait._jit.dispatch import Axes, Value, implements
from plait._jit.shapes import along
from plait._jit.trace import DType, Shape
from plait._jit.traced import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT64,
    axes_of,
    axis_of,
    emit,
    fresh,
    join,
    lift,
    real_dtype,
)

_REDUCTIONS = {
    np.add: _core.Reduction.sum,
    np.multiply: _core.Reduction.product,
    np.maximum: _core.Reduction.max,
    np.minimum: _core.Reduction.min,
    np.logical_or: _core.Reduction.max,
    np.logical_and: _core.Reduction.min,
}
_SCANS = {np.add: _core.cumsum, np.multiply: _core.cumprod}
# These have no op, and are reduced by halves and scanned by doubling.
_ASSOCIATIVE = {
    *_REDUCTIONS,
    *(np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.logical_xor),
    *(np.fmax, np.fmin, np.hypot, np.logaddexp, np.logaddexp2),
}


def _working(ufunc: Value, a: Value, dtype: Value) -> tuple[Value, Value]:
    """The array in the type that NumPy reduces it in, and the ufunc that does the same for that type."""
    if ufunc not in _ASSOCIATIVE:
        raise dispatch.unsupported(f"a reduction by {ufunc.__name__}")
    a = lift(a)
    a = lift(a, ufunc.reduce(np.zeros(1, a.dtype), dtype=dtype).dtype)
    if a.dtype == BOOL:
        ufunc = {np.add: np.logical_or, np.multiply: np.logical_and}.get(ufunc, ufunc)
    return ufunc, a


def _has_op(ufunc: np.ufunc, a: Value) -> bool:
    return a.dtype.kind != "c" or ufunc is np.add


@implements("ufunc.reduce")
def reduce(
    ufunc: Value,
    a: Value,
    axis: Axes = 0,
    dtype: Value = None,
    keepdims: bool = False,
    initial: Value = None,
    where: Value = True,
) -> Value:
    ufunc, a = _working(ufunc, a, dtype)
    axes = axes_of(axis, a.ndim) if a.ndim else ()
    shape = tuple(1 if i in axes else n for i, n in enumerate(a.shape) if keepdims or i not in axes)
    is_empty = any(a.shape[i] == 0 for i in axes)
    if where is not True or is_empty:
        if ufunc.identity is None and initial is None:
            raise InputError(f"{ufunc.__name__} of no elements, or with `where`, needs `initial`")
        neutral = lift(initial if ufunc.identity is None else np.array(ufunc.identity), a.dtype)
        a = np.full_like(a, neutral, shape=shape) if is_empty else np.where(where, a, neutral)
    if is_empty or not axes:
        result = a
    elif ufunc in _REDUCTIONS and _has_op(ufunc, a):
        result = join(
            [emit(_core.reduce, _REDUCTIONS[ufunc], part, axes, bool(keepdims)) for part in a.parts]
        )
    else:
        result = functools.reduce(functools.partial(_by_halves, ufunc), axes, a).reshape(shape)
    return fresh(result) if initial is None else ufunc(lift(initial, a.dtype), result)


def _by_halves(ufunc: np.ufunc, a: Value, axis: int) -> Value:
    while (half := a.shape[axis] // 2) > 0:
        low, high, odd = np.split(a, [half, 2 * half], axis)
        a = np.concatenate([ufunc(low, high), odd], axis) if odd.shape[axis] else ufunc(low, high)
    return a


@implements("ufunc.accumulate")
def accumulate(ufunc: Value, a: Value, axis: int = 0, dtype: Value = None) -> Value:
    ufunc, a = _working(ufunc, a, dtype)
    axis = axis_of(axis, a.ndim)
    if ufunc in _SCANS and _has_op(ufunc, a):
        return join([emit(_SCANS[ufunc], part, axis) for part in a.parts])
    for reach in (2**k for k in range(max(a.shape[axis] - 1, 0).bit_length())):
        later = ufunc(along(a, axis, slice(-reach)), along(a, axis, slice(reach, None)))
        a = np.concatenate([along(a, axis, slice(reach)), later], axis)
    return fresh(a)


def _total(ufunc: np.ufunc) -> Callable[..., Any]:
    def total(
        a: Value, axis: Axes = None, dtype: Value = None, *, keepdims: bool = False, **keywords: Value
    ) -> Value:
        return reduce(ufunc, a, axis, dtype, keepdims, **keywords)

    return total


def _running(ufunc: np.ufunc) -> Callable[..., Any]:
    def running(
        a: Value, axis: int | None = None, dtype: Value = None, *, include_initial: bool = False
    ) -> Value:
        result = accumulate(ufunc, np.ravel(a) if axis is None or not np.ndim(a) else a, axis or 0, dtype)
        if not include_initial:
            return result
        widths = [(int(i == axis_of(axis or 0, result.ndim)), 0) for i in range(result.ndim)]
        return np.pad(result, widths, constant_values=ufunc.identity)

    return running


def _position(op: Callable[..., Any]) -> Callable[..., Any]:
    def position(a: Value, axis: int | None = None, *, keepdims: bool = False) -> Value:
        if a.dtype.kind == "c":
            raise dispatch.unsupported("ordering complex numbers")
        if axis is not None and a.ndim:
            return emit(op, a, axis_of(axis, a.ndim), bool(keepdims))
        result = emit(op, a.ravel(), 0, False)
        return result.reshape((1,) * a.ndim) if keepdims else result

    return position


def _count(a: Value, axes: Shape, keepdims: bool, where: Value) -> Value:
    if where is True:
        return math.prod(a.shape[axis] for axis in axes)
    return np.sum(np.broadcast_to(lift(where, BOOL), a.shape), axes, keepdims=keepdims)


def _mean_types(a: Value, dtype: Value) -> tuple[DType, DType]:
    """Those of the sums, and of the result."""
    result = np.dtype(dtype) if dtype is not None else a.dtype if a.dtype.kind in "fc" else FLOAT64
    return FLOAT32 if result == np.float16 else result, result


def _divided(total: Value, count: Value, dtype: DType) -> Value:
    return lift(
        total / (count if isinstance(count, (int, float)) else lift(count, real_dtype(total.dtype))), dtype
    )


@implements("mean")
def mean(
    a: Value, axis: Axes = None, dtype: Value = None, *, keepdims: bool = False, where: Value = True
) -> Value:
    a = lift(a)
    axes, (work, dtype) = axes_of(axis, a.ndim), _mean_types(a, dtype)
    return _divided(
        reduce(np.add, a, axes, work, keepdims, where=where), _count(a, axes, keepdims, where), dtype
    )


def squared_magnitude(a: Value) -> Value:
    return functools.reduce(np.add, (part * part for part in a.parts))


@implements("var")
def var(
    a: Value,
    axis: Axes = None,
    dtype: Value = None,
    *,
    ddof: Value = 0,
    keepdims: bool = False,
    where: Value = True,
    correction: Value = None,
) -> Value:
    a = lift(a)
    axes, (work, dtype) = axes_of(axis, a.ndim), _mean_types(a, dtype)
    squares = squared_magnitude(a - mean(a, axes, work, keepdims=True, where=where))
    freedom = _count(a, axes, keepdims, where) - (ddof if correction is None else correction)
    freedom = max(freedom, 0) if isinstance(freedom, (int, float)) else np.maximum(freedom, 0)
    return _divided(reduce(np.add, squares, axes, None, keepdims, where=where), freedom, real_dtype(dtype))


@implements("std")
def std(*arguments: Value, **keywords: Value) -> Value:
    return np.sqrt(var(*arguments, **keywords))


@implements("average")
def average(
    a: Value, axis: Axes = None, weights: Value = None, returned: bool = False, *, keepdims: bool = False
) -> Value:
    a = lift(a)
    axes = axes_of(axis, a.ndim)
    weights = np.ones_like(a, _mean_types(a, None)[1]) if weights is None else lift(weights)
    if weights.shape != a.shape:
        if axis is None or weights.shape != tuple(a.shape[i] for i in axes):
            raise InputError(f"weights of shape {weights.shape} do not match axis {axis} of {a.shape}")
        weights = np.moveaxis(weights[(..., *[None] * (a.ndim - len(axes)))], range(len(axes)), axes)
    weights = lift(weights, np.result_type(_mean_types(a, None)[1], weights.dtype))
    total = np.sum(weights, axes, keepdims=keepdims)
    result = np.sum(a * weights, axes, keepdims=keepdims) / total
    return (result, np.broadcast_to(total, result.shape).copy()) if returned else result


@implements("linalg.vector_norm")
def vector_norm(x: Value, *, axis: Axes = None, keepdims: bool = False, ord: Value = 2) -> Value:
    x = x if x.dtype.kind in "fc" else lift(x, FLOAT64)
    how = {"axis": axis, "keepdims": keepdims}
    if ord == 2:
        return np.sqrt(np.sum(squared_magnitude(x), **how))
    if ord in (np.inf, -np.inf):
        return abs(x).max(**how) if ord > 0 else abs(x).min(**how)
    if ord == 0:
        return (x != 0).sum(dtype=real_dtype(x.dtype), **how)
    return (abs(x) ** ord).sum(**how) ** (1 / ord)


@implements("linalg.norm")
def norm(x: Value, ord: Value = None, axis: Axes = None, keepdims: bool = False) -> Value:
    axes = axes_of(axis, x.ndim)
    if ord is None or (ord == "fro" and len(axes) == 2) or (len(axes) == 1 and not isinstance(ord, str)):
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=2 if ord in (None, "fro") else ord)
    if len(axes) != 2 or ord not in (1, -1, np.inf, -np.inf):
        raise dispatch.unsupported(f"the norm of order {ord!r} over {len(axes)} axes")
    sums = vector_norm(x, axis=axes[abs(ord) != 1], keepdims=True, ord=1)
    return (np.max if ord > 0 else np.min)(sums, axes, keepdims=keepdims)


def _replacing_nan(function: Callable[..., Any], value: float) -> Callable[..., Any]:
    def skipping(a: Value, *arguments: Value, **keywords: Value) -> Value:
        return function(
            np.where(np.isnan(a), value, a) if a.dtype.kind in "fc" else a, *arguments, **keywords
        )

    return skipping


def _leaving_out_nan(function: Callable[..., Any]) -> Callable[..., Any]:
    def skipping(a: Value, *arguments: Value, where: Value = True, **keywords: Value) -> Value:
        return function(a, *arguments, where=~np.isnan(a) & where, **keywords)

    return skipping


def _extreme_but_nan(function: Callable[..., Any], neutral: float) -> Callable[..., Any]:
    def skipping(a: Value, axis: Axes = None, *, keepdims: bool = False) -> Value:
        result = _replacing_nan(function, neutral)(a, axis, keepdims=keepdims)
        return (
            np.where(np.isnan(a).all(axis, keepdims=keepdims), np.nan, result)
            if a.dtype.kind == "f"
            else result
        )

    return skipping


@implements("ptp")
def ptp(a: Value, axis: Axes = None, *, keepdims: bool = False) -> Value:
    return a.max(axis, keepdims=keepdims) - a.min(axis, keepdims=keepdims)


@implements("count_nonzero")
def count_nonzero(a: Value, axis: Axes = None, *, keepdims: bool = False) -> Value:
    return reduce(np.add, lift(a, BOOL), axis, INT64, keepdims)


@implements("trace")
def trace(a: Value, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Value = None) -> Value:
    return np.diagonal(a, offset, axis1, axis2).sum(-1, dtype)


for _name, _ufunc in {"sum": np.add, "prod": np.multiply}.items():
    implements(_name)(_total(_ufunc))
    implements(f"cum{_name}", f"cumulative_{_name}")(_running(_ufunc))
    implements(f"nan{_name}")(_replacing_nan(_total(_ufunc), _ufunc.identity))
    implements(f"nancum{_name}")(_replacing_nan(_running(_ufunc), _ufunc.identity))
for _name, _extreme, _neutral in [("max", np.maximum, -np.inf), ("min", np.minimum, np.inf)]:
    implements(_name, f"a{_name}")(_total(_extreme))
    implements(f"arg{_name}")(_position(getattr(_core, f"arg{_name}")))
    implements(f"nan{_name}")(_extreme_but_nan(_total(_extreme), _neutral))
    implements(f"nanarg{_name}")(_replacing_nan(dispatch.FUNCTIONS[f"arg{_name}"], _neutral))
for _name in ["mean", "var", "std"]:
    implements(f"nan{_name}")(_leaving_out_nan(dispatch.FUNCTIONS[_name]))
implements("any")(_total(np.logical_or))
implements("all")(_total(np.logical_and))
