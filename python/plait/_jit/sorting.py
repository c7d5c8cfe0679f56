"""Sorting, order statistics, searching and counting."""

import functools
import math

import numpy as np

from plait import _core
from plait._errors import InputError
from plait._jit import dispatch
from plait._jit.dispatch import Axes, Value, implements
from plait._jit.indexing import nonnegative
from plait._jit.scalars import pin
from plait._jit.traced import FLOAT64, INT64, axes_of, axis_of, emit, is_traced, lift, result_type

# Up to this many values, comparing with each is quicker than a binary search.
_MOST_COMPARED = 32


def _sorter(op: Value) -> Value:
    def ordered(
        a: Value, axis: int | None = -1, kind: Value = None, order: None = None, *, stable: Value = None
    ) -> Value:
        if a.dtype.kind == "c":
            raise dispatch.unsupported("ordering complex numbers")
        return (
            emit(op, a.ravel(), 0, False)
            if axis is None or not a.ndim
            else emit(op, a, axis_of(axis, a.ndim), False)
        )

    return ordered


sort, argsort = _sorter(_core.sort), _sorter(_core.argsort)
implements("sort")(sort)
implements("argsort")(argsort)
# What is sorted is partitioned about every position.
implements("partition")(lambda a, kth, axis=-1: sort(a, axis))
implements("argpartition")(lambda a, kth, axis=-1: argsort(a, axis))


def _sorted_first(a: Value, axis: Axes, keepdims: bool) -> Value:
    """With the axes merged into a first one, which is sorted. A NaN there spreads over it."""
    a = a if a.dtype.kind in "fc" else lift(a, FLOAT64)
    axes = axes_of(axis, a.ndim)
    rest = [1 if i in axes else extent for i, extent in enumerate(a.shape) if keepdims or i not in axes]
    merged = np.moveaxis(a, axes, range(-len(axes), 0)).reshape(*rest, math.prod(a.shape[i] for i in axes))
    ordered = np.moveaxis(sort(merged), -1, 0)
    return np.where(np.isnan(ordered[-1]), np.nan, ordered)


@implements("median")
def median(a: Value, axis: Axes = None, *, keepdims: bool = False) -> Value:
    ordered = _sorted_first(a, axis, keepdims)
    return ordered[(len(ordered) - 1) // 2 : len(ordered) // 2 + 1].mean(0)


@implements("quantile")
def quantile(
    a: Value, q: Value, axis: Axes = None, *, method: str = "linear", keepdims: bool = False
) -> Value:
    if method != "linear":
        raise dispatch.unsupported(f"a quantile by the method {method!r}")
    ordered, q = _sorted_first(lift(a), axis, keepdims), pin(q)
    dtype, q = result_type(ordered, q), np.asarray(q, FLOAT64)
    if not ((q >= 0) & (q <= 1)).all():
        raise InputError("a quantile must be from 0 to 1, and a percentile from 0 to 100")
    place = q * (len(ordered) - 1)
    low, high = (ordered[rounded(place).astype(INT64)] for rounded in (np.floor, np.ceil))
    share = (place % 1).astype(dtype).reshape(q.shape + (1,) * (ordered.ndim - 1))
    return low + (high - low) * share


@implements("percentile")
def percentile(a: Value, q: Value, *arguments: Value, **keywords: Value) -> Value:
    q = pin(q)
    return quantile(a, q / 100 if isinstance(q, (int, float)) else np.divide(q, 100), *arguments, **keywords)


@implements("searchsorted")
def searchsorted(a: Value, v: Value, side: str = "left") -> Value:
    """A binary search whose steps are the same for every value."""
    a, v = lift(a), lift(v)
    if a.ndim != 1 or side not in ("left", "right"):
        raise InputError(
            f"searchsorted needs a vector and the side 'left' or 'right', not {a.shape} and {side!r}"
        )

    def is_before(x: Value, y: Value) -> Value:
        return (x < y) | (np.isnan(y) & ~np.isnan(x))

    start, count = np.zeros_like(v, INT64), len(a)
    while count > 0:
        probe = a[start + max(count // 2 - 1, 0)]
        passes = is_before(probe, v) if side == "left" else ~is_before(v, probe)
        step = max(count // 2, 1)
        start, count = np.where(passes, start + step, start), count - step
    return start


@implements("digitize")
def digitize(x: Value, bins: Value, right: bool = False) -> Value:
    side = "left" if right else "right"
    if is_traced(bins):
        return np.where(
            bins[0] > bins[-1], len(bins) - searchsorted(bins[::-1], x, side), searchsorted(bins, x, side)
        )
    return (
        len(bins) - searchsorted(bins[::-1], x, side) if bins[0] > bins[-1] else searchsorted(bins, x, side)
    )


@implements("isin")
def isin(element: Value, test_elements: Value, assume_unique: bool = False, invert: bool = False) -> Value:
    element, known = lift(element), lift(test_elements).ravel()
    if len(known) <= _MOST_COMPARED:
        found = functools.reduce(
            np.logical_or, (element == each for each in known), np.zeros_like(element, bool)
        )
    elif "c" in (element.dtype.kind, known.dtype.kind):
        found = (element[..., None] == known).any(-1)
    else:
        known = sort(known)
        found = known[searchsorted(known[:-1], element)] == element
    return found ^ bool(invert)


@implements("bincount")
def bincount(x: Value, weights: Value = None, minlength: int = 0) -> Value:
    if not is_traced(x):
        minlength = max(minlength, int(np.max(x, initial=-1)) + 1)
    elif minlength < 1:
        raise InputError("the size of np.bincount depends on the data; give a minlength above every value")
    counts = lift(np.zeros(minlength, INT64 if weights is None else FLOAT64))
    np.add.at(counts, nonnegative(x, minlength), 1 if weights is None else weights)
    return counts


def _among_even_edges(edges: Value, a: Value) -> Value:
    """How many edges each value has reached. Arithmetic finds its bin, or by rounding one beside it."""
    bins = len(edges) - 1
    low, high = (lift(edges[end], FLOAT64) for end in (0, -1))
    near = np.clip((a - low) / (high - low) * bins, 0, bins - 1).astype(INT64)
    return near + (a >= edges[near]) + (a >= edges[1:][near])


@implements("histogram")
def histogram(
    a: Value, bins: Value = 10, range: Value = None, density: bool | None = None, weights: Value = None
) -> tuple[Value, Value]:
    a = lift(a).ravel()
    if np.ndim(bins) > 0:
        edges = lift(bins)
    elif isinstance(bins, str):
        raise dispatch.sized_by_data(f"a histogram with bins={bins!r}")
    elif range is not None and not is_traced(range := pin(range)):
        edges = lift(np.histogram_bin_edges(np.zeros(0, a.dtype), bins, range))
    else:
        low, high = (a.min(), a.max()) if range is None else range
        margin = np.where(low == high, np.array(0.5, result_type(low, high, 1.0)), 0)
        edges = np.linspace(low - margin, high + margin, bins + 1)
    places = searchsorted(edges, a, "right") if np.ndim(bins) > 0 else _among_even_edges(edges, a)
    places = np.where(a == edges[-1], len(edges) - 1, places)
    counts = lift(np.zeros(len(edges) + 1, INT64 if weights is None else result_type(weights)))
    np.add.at(counts, places, 1 if weights is None else lift(weights).ravel())
    counts = counts[1:-1]
    return counts / np.diff(edges).astype(FLOAT64) / counts.sum() if density else counts, edges
