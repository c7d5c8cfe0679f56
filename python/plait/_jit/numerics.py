"""Rounding, comparing, differences, interpolation and polynomials."""

import functools
import math

import numpy as np

from plait._errors import InputError
from plait._jit import dispatch
from plait._jit.dispatch import Axes, Value, implements
from plait._jit.shapes import along
from plait._jit.storage import replaced
from plait._jit.traced import BOOL, FLOAT64, axes_of, axis_of, fresh, lift, operand, partwise, result_type


def _inexact(a: Value) -> Value:
    return lift(a, result_type(lift(a), 1.0))


@implements("clip")
def clip(
    a: Value, a_min: Value = None, a_max: Value = None, *, min: Value = None, max: Value = None
) -> Value:
    a, low, high = lift(a), min if a_min is None else a_min, max if a_max is None else a_max
    if a.dtype.kind in "iu":  # a bound beyond the type's range is no bound
        limits = np.iinfo(a.dtype)
        low = None if type(low) is int and low <= limits.min else low
        high = None if type(high) is int and high >= limits.max else high
    a = a if low is None else np.maximum(a, low)
    return fresh(a) if high is None else np.minimum(a, high)


@implements("round", "around")
@partwise
def round_(a: Value, decimals: int = 0) -> Value:
    if a.dtype.kind != "f" and decimals >= 0:
        return fresh(a)
    scale = 10.0 ** abs(decimals)
    rounded = (
        np.rint(a * scale) / scale if decimals > 0 else np.rint(a / scale) * scale if decimals else np.rint(a)
    )
    return lift(rounded, a.dtype)


@implements("nan_to_num")
@partwise
def nan_to_num(
    x: Value, copy: bool = True, nan: Value = 0.0, posinf: Value = None, neginf: Value = None
) -> Value:
    result = fresh(x) if copy or x.is_scalar else x
    if x.dtype.kind == "f":
        limits = np.finfo(x.dtype)
        high, low = limits.max if posinf is None else posinf, limits.min if neginf is None else neginf
        cleaned = lift(np.select([np.isnan(x), x == np.inf, x == -np.inf], [nan, high, low], x), x.dtype)
        if result is not x:
            return cleaned
        x[...] = cleaned
    return result


@implements("isclose")
def isclose(a: Value, b: Value, rtol: Value = 1e-5, atol: Value = 1e-8, equal_nan: bool = False) -> Value:
    a, b = (lift(each, result_type(a, b, 1.0)) for each in (a, b))
    is_close = ((abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b)) | (a == b)
    return is_close | (np.isnan(a) & np.isnan(b)) if equal_nan else is_close


@implements("array_equal")
def array_equal(a1: Value, a2: Value) -> Value:
    return np.shape(a1) == np.shape(a2) and (lift(a1) == a2).all()


@implements("sinc")
def sinc(x: Value) -> Value:
    angle = math.pi * _inexact(x)
    return np.where(angle == 0, 1, np.sin(angle) / angle)


@implements("diff")
def diff(a: Value, n: int = 1, axis: int = -1, prepend: Value = None, append: Value = None) -> Value:
    a = lift(a)
    axis = axis_of(axis, a.ndim)
    if n > 0 and (prepend is not None or append is not None):
        parts = [lift(part) for part in (prepend, a, append) if part is not None]
        edge = replaced(a.shape, axis, 1)
        a = np.concatenate([part if part.ndim else np.broadcast_to(part, edge) for part in parts], axis)
    for _ in range(n):
        later, earlier = along(a, axis, slice(1, None)), along(a, axis, slice(-1))
        a = later != earlier if a.dtype == BOOL else later - earlier
    return a


@implements("gradient")
def gradient(f: Value, *varargs: Value, axis: Axes = None, edge_order: int = 1) -> Value:
    f = _inexact(f)
    axes = axes_of(axis, f.ndim)
    spacings = varargs * len(axes) if len(varargs) == 1 else varargs or [1] * len(axes)
    if (
        len(spacings) != len(axes)
        or any(f.shape[each] <= edge_order for each in axes)
        or edge_order not in (1, 2)
    ):
        raise InputError("np.gradient needs a spacing for each axis, and more points than edge_order, 1 or 2")
    slopes = [
        lift(_slope(f, each, operand(spacing), edge_order), f.dtype)
        for each, spacing in zip(axes, spacings, strict=True)
    ]
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


def _slope(f: Value, axis: int, spacing: Value, edge_order: int) -> Value:
    """From the parabola through each point and its neighbours."""

    def part(a: Value, start: int | None, stop: int | None) -> Value:
        return along(a, axis, slice(start, stop))

    if np.ndim(spacing) == 0:
        middle = (part(f, 2, None) - part(f, None, -2)) / (2 * spacing)
        head = diff(part(f, None, 2), axis=axis) / spacing
        tail = diff(part(f, -2, None), axis=axis) / spacing
    else:
        steps = np.diff(_inexact(spacing)).reshape(replaced((1,) * f.ndim, axis, -1))
        before, after, chords = part(steps, None, -1), part(steps, 1, None), diff(f, axis=axis) / steps
        middle = (after * part(chords, None, -1) + before * part(chords, 1, None)) / (before + after)
        head, tail = part(chords, None, 1), part(chords, -1, None)
    if edge_order == 2:  # a chord's slope is the mean of those at its ends
        head, tail = 2 * head - part(middle, None, 1), 2 * tail - part(middle, -1, None)
    return np.concatenate([head, middle, tail], axis)


@implements("trapezoid", "trapz")
def trapezoid(y: Value, x: Value = None, dx: Value = 1.0, axis: int = -1) -> Value:
    y = np.moveaxis(lift(y), axis, -1)
    if x is not None:
        dx = np.diff(lift(x) if np.ndim(x) == 1 else np.moveaxis(lift(x), axis, -1))
    return (dx * (y[..., 1:] + y[..., :-1]) / 2.0).sum(-1)


@implements("unwrap")
def unwrap(p: Value, discont: Value = None, axis: int = -1, *, period: Value = 2 * math.pi) -> Value:
    if p.dtype.kind != "f":
        raise dispatch.unsupported(f"np.unwrap of {p.dtype}")
    axis, half = axis_of(axis, p.ndim), period / 2
    jumps = diff(p, axis=axis)
    wrapped = (jumps + half) % period - half
    wrapped = np.where((wrapped == -half) & (jumps > 0), half, wrapped)
    corrections = np.where(abs(jumps) < (half if discont is None else discont), 0, wrapped - jumps)
    return np.concatenate(
        [along(p, axis, slice(1)), along(p, axis, slice(1, None)) + corrections.cumsum(axis)], axis
    )


@implements("interp")
def interp(x: Value, xp: Value, fp: Value, left: Value = None, right: Value = None) -> Value:
    x, xp, fp = lift(x, FLOAT64), lift(xp, FLOAT64), lift(fp, np.result_type(result_type(fp), FLOAT64))
    if xp.ndim != 1 or xp.shape != fp.shape or xp.size == 0:
        raise InputError(
            f"np.interp needs two vectors of one length, not the shapes {xp.shape} and {fp.shape}"
        )
    below = np.searchsorted(xp[1:], x, "right")
    slopes = np.append(np.diff(fp) / np.diff(xp), 0)
    between = np.where(x == xp[below], fp[below], fp[below] + slopes[below] * (x - xp[below]))
    ends = [fp[0] if left is None else left, fp[-1] if right is None else right]
    return np.select([x < xp[0], x > xp[-1]], ends, between)


@implements("polyval")
def polyval(p: Value, x: Value) -> Value:
    x = lift(x)
    return functools.reduce(lambda y, coefficient: y * x + coefficient, operand(p), np.zeros_like(x))


@implements("cov")
def cov(m: Value, y: Value = None, rowvar: bool = True, bias: bool = False, ddof: int | None = None) -> Value:
    tables = [lift(each) for each in (m, y) if each is not None]
    rows = np.vstack([each if rowvar else each.T for each in tables])
    rows = lift(rows, np.result_type(rows.dtype, FLOAT64))
    rows = rows - rows.mean(1, keepdims=True)
    freedom = max(rows.shape[1] - (int(not bias) if ddof is None else ddof), 0)
    return (rows @ rows.T.conj() / freedom).squeeze()


@implements("corrcoef")
def corrcoef(x: Value, y: Value = None, rowvar: bool = True) -> Value:
    covariance = cov(x, y, rowvar)
    deviations = np.sqrt(np.diag(np.atleast_2d(covariance)).real)
    return partwise(clip)((covariance / deviations[:, None] / deviations).reshape(covariance.shape), -1, 1)


@implements("apply_along_axis")
def apply_along_axis(func1d: Value, axis: int, arr: Value, *arguments: Value, **keywords: Value) -> Value:
    axis = axis_of(axis, arr.ndim)
    rows = np.moveaxis(arr, axis, -1)
    results = np.stack(
        [lift(func1d(rows[index], *arguments, **keywords)) for index in np.ndindex(rows.shape[:-1])]
    )
    rank = results.ndim - 1
    results = results.reshape(*rows.shape[:-1], *results.shape[1:])
    return np.moveaxis(results, range(-rank, 0), range(axis, axis + rank))


implements("allclose")(lambda *arguments, **keywords: isclose(*arguments, **keywords).all())
implements("fix")(lambda x: np.trunc(x))
implements("isposinf")(lambda x: x == np.inf)
implements("isneginf")(lambda x: x == -np.inf)
