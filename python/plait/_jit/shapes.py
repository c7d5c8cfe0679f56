"""Functions that rearrange elements. Those that give a view in NumPy give one here."""

import functools
import itertools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from plait import _core
from plait._errors import InputError
from plait._jit import dispatch
from plait._jit.dispatch import Axes, Value, implements
from plait._jit.indexing import view
from plait._jit.storage import Derived, Window, replaced
from plait._jit.trace import Core, Shape, current
from plait._jit.traced import (
    Real,
    Traced,
    axes_of,
    axis_of,
    broadcast_shapes,
    emit,
    fresh,
    join,
    lift,
    operand,
    partwise,
    result_type,
    shape_of,
    wrap,
)

_MAYBE_VIEW = (
    "an array and its reshape are both in use after an assignment to one of them, and whether NumPy would "
    "share their memory depends on its layout; reshape a .copy(), which is row-major"
)

# A longer window is gathered, since it would take an op for each of its positions.
_LONGEST_STACKED = 64


def along(a: Value, axis: int, index: Value) -> Value:
    return a[(*[slice(None)] * axis, index)]


def _read_only(a: Real, compute: Callable[[], Core]) -> Real:
    return Real(Derived(a.storage, compute, None))


# ---- Views


@implements("transpose")
@partwise
def transpose(a: Value, axes: Axes = None) -> Value:
    order = range(a.ndim)[::-1] if axes is None else axes_of(axes, a.ndim)
    if len(order) != a.ndim:
        raise InputError(f"{axes} is not an order of the axes of the shape {a.shape}")
    window = a.window or Window.whole(a.shape)
    return Real(a.storage, Window(window.box, tuple(window.axes[axis] for axis in order))) if a.shape else a


@implements("swapaxes")
def swapaxes(a: Value, axis1: int, axis2: int) -> Value:
    first, second = axis_of(axis1, a.ndim), axis_of(axis2, a.ndim)
    return transpose(a, replaced(replaced(range(a.ndim), first, second), second, first))


@implements("moveaxis")
def moveaxis(a: Value, source: Axes, destination: Axes) -> Value:
    source, destination = axes_of(source, a.ndim), axes_of(destination, a.ndim)
    order = [axis for axis in range(a.ndim) if axis not in source]
    for place, axis in sorted(zip(destination, source, strict=True)):
        order.insert(place, axis)
    return transpose(a, order)


@implements("reshape")
@partwise
def reshape(a: Value, shape: Value, order: str = "C", *, copy: bool | None = None) -> Value:
    if order != "C":
        if order != "F":
            raise dispatch.unsupported(f"a reshape in the order {order!r}")
        return reshape(a.T, shape_of(shape)[::-1], copy=copy).T
    core = a.core.reshape(shape_of(shape))
    shape = tuple(core.shape())
    if copy or a.is_scalar or a.size == 0:
        return wrap(core)
    if [extent for extent in shape if extent != 1] == [extent for extent in a.shape if extent != 1]:
        squeezed = view(a, [0 if extent == 1 else slice(None) for extent in a.shape])
        return view(squeezed, [None if extent == 1 else slice(None) for extent in shape])
    is_view = _is_view(a, shape)
    if is_view:
        read, write = lambda: a.core.reshape(shape), lambda value: a.write(value.reshape(a.shape))
        result = Real(Derived(a.storage, read, write))
        result.storage.is_row_major = _is_contiguous(a)
        return result
    result = wrap(core)
    if is_view is None:
        result.storage.may_alias(a.storage, _MAYBE_VIEW)
    return result


def _has_known_layout(a: Real) -> bool:
    storage = a.storage
    return storage.is_row_major or (storage.root is storage and len(storage.shape) < 2)


def _is_contiguous(a: Real) -> bool:
    return _has_known_layout(a) and (a.window is None or a.window.is_contiguous(a.storage.shape))


def _is_view(a: Real, shape: Shape) -> bool | None:
    """Whether NumPy reshapes `a` without a copy, or None if that cannot be known."""
    if _is_contiguous(a):
        return True
    if a.window is None or not _has_known_layout(a):
        return None
    box, whole = a.window.box, a.storage.shape
    strides = [0 if axis is None else box[axis].step * math.prod(whole[axis + 1 :]) for axis in a.window.axes]
    try:
        np.lib.stride_tricks.as_strided(np.empty(1, np.uint8), a.shape, strides).reshape(shape, copy=False)
    except (ValueError, TypeError) as error:  # before NumPy 2.1 it cannot be asked
        return False if isinstance(error, ValueError) else None
    return True


@implements("ravel")
def ravel(a: Value, order: str = "C") -> Value:
    a = lift(a)
    if order == "F":
        return ravel(a.T)
    if order != "C" and not a._is_row_major:
        raise dispatch.unsupported(f"ravel in the order {order!r}")
    has_gaps = isinstance(a, Real) and a.storage.root.has_gaps and a.size > 1
    return join([_raveled(part, has_gaps) for part in a.parts])


def _raveled(a: Value, has_gaps: bool) -> Value:
    """Unlike a reshape, it is a view only of consecutive elements."""
    if _is_contiguous(a) and not has_gaps:
        return reshape(a, a.size)
    result = wrap(a.core.reshape((a.size,)))
    if not _has_known_layout(a):
        result.storage.may_alias(a.storage, _MAYBE_VIEW)
    return result


@implements("squeeze")
def squeeze(a: Value, axis: Axes = None) -> Value:
    axes = [i for i, extent in enumerate(a.shape) if extent == 1] if axis is None else axes_of(axis, a.ndim)
    if any(a.shape[i] != 1 for i in axes):
        raise InputError(f"cannot squeeze axis {axis} of the shape {a.shape}")
    return a[(*(0 if i in axes else slice(None) for i in range(a.ndim)), ...)]


@implements("expand_dims")
def expand_dims(a: Value, axis: Axes) -> Value:
    a = lift(a)
    rank = a.ndim + len(shape_of(axis))
    axes = axes_of(axis, rank)
    return a[tuple(None if i in axes else slice(None) for i in range(rank))]


def _at_least(rank: int, *arrays: Value) -> Value:
    results = [a[(None,) * (min(rank, 2) - a.ndim)] if a.ndim < 2 else a for a in map(lift, arrays)]
    results = [a[..., None] if a.ndim < rank else a for a in results]
    return results[0] if len(results) == 1 else tuple(results)


@implements("flip")
def flip(m: Value, axis: Axes = None) -> Value:
    axes = axes_of(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if i in axes else 1) for i in range(m.ndim))]


@implements("rot90")
def rot90(m: Value, k: int = 1, axes: Axes = (0, 1)) -> Value:
    for _ in range(k % 4):
        m = swapaxes(flip(m, axes[1]), *axes)
    return m[...]


@implements("broadcast_to")
@partwise
def broadcast_to(array: Value, shape: Value, subok: bool = False) -> Value:
    shape = shape_of(shape)
    return _read_only(array, lambda: array.core.broadcast_to(shape))


@implements("broadcast_arrays")
def broadcast_arrays(*arrays: Value, subok: bool = False) -> tuple[Value, ...]:
    arrays = tuple(map(lift, arrays))
    shape = broadcast_shapes(*(a.shape for a in arrays))
    return tuple(a if a.shape == shape else broadcast_to(a, shape) for a in arrays)


@implements("diagonal")
@partwise
def diagonal(a: Value, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Value:
    square = moveaxis(a, (axis1, axis2), (-2, -1))[..., max(-offset, 0) :, max(offset, 0) :]
    *batch, rows, columns = square.shape
    end = min(rows * columns, min(rows, columns) * (columns + 1))
    return _read_only(a, lambda: square.core.reshape((*batch, rows * columns)).slice(-1, 0, end, columns + 1))


@implements("lib.stride_tricks.sliding_window_view")
@partwise
def sliding_window_view(x: Value, window_shape: Value, axis: Axes = None, *, subok: bool = False) -> Value:
    axes = range(x.ndim) if axis is None else [axis_of(each, x.ndim) for each in shape_of(axis)]

    def compute() -> Core:
        result = x
        for each, width in zip(axes, shape_of(window_shape), strict=True):
            if (count := result.shape[each] - width + 1) < 1:
                raise InputError(f"a window of {window_shape} does not fit the shape {x.shape}")
            if 0 < width <= _LONGEST_STACKED:
                shifted = [along(result, each, slice(i, i + count)) for i in range(width)]
                result = moveaxis(stack(shifted), 0, -1)
            else:
                positions = lift(np.arange(count))[:, None] + np.arange(width)
                result = moveaxis(along(result, each, positions), each + 1, -1)
        core: Core = result.core
        return core

    return _read_only(x, compute)


@implements("array_split")
def array_split(ary: Value, indices_or_sections: Value, axis: int = 0) -> list[Value]:
    axis, cuts = axis_of(axis, ary.ndim), indices_or_sections
    if not np.iterable(cuts):
        length, longer = divmod(ary.shape[axis], cuts)
        cuts = [i * length + min(i, longer) for i in range(1, cuts)]
    return [along(ary, axis, slice(*bounds)) for bounds in itertools.pairwise([None, *cuts, None])]


@implements("split")
def split(ary: Value, indices_or_sections: Value, axis: int = 0) -> list[Value]:
    if not np.iterable(indices_or_sections) and ary.shape[axis] % indices_or_sections:
        raise InputError(
            f"an extent of {ary.shape[axis]} does not split into {indices_or_sections} equal parts"
        )
    return array_split(ary, indices_or_sections, axis)


# ---- Copies


@implements("concatenate")
def concatenate(arrays: Value, axis: int | None = 0, *, dtype: Value = None) -> Value:
    dtype = result_type(*arrays) if dtype is None else np.dtype(dtype)
    arrays = [lift(a, dtype).ravel() if axis is None else lift(a, dtype) for a in arrays]
    groups = zip(*(a.parts for a in arrays), strict=True)
    return join([wrap(current().concat([part.core for part in group], axis or 0)) for group in groups])


@implements("stack")
def stack(arrays: Value, axis: int = 0, *, dtype: Value = None) -> Value:
    arrays = [lift(a) for a in arrays]
    if len(shapes := {a.shape for a in arrays}) > 1:
        raise InputError(f"arrays to stack must have one shape, not {sorted(shapes)}")
    return concatenate([expand_dims(a, axis) for a in arrays], axis, dtype=dtype)


def _stacker(rank: int, axis: int) -> Callable[..., Any]:
    def join_along(tup: Value, *, dtype: Value = None) -> Value:
        arrays = [_at_least(rank, a) for a in tup]
        return concatenate(arrays, min(axis, arrays[0].ndim - 1), dtype=dtype)

    return join_along


@implements("block")
def block(arrays: Value) -> Value:
    def depth(nest: Value) -> int:
        return 1 + depth(nest[0]) if isinstance(nest, list) else 0

    def rank(nest: Value) -> int:
        return max(map(rank, nest)) if isinstance(nest, list) else int(np.ndim(nest))

    def joined(nest: Value) -> Value:
        if isinstance(nest, list):
            return concatenate([joined(each) for each in nest], -depth(nest))
        return lift(nest)[(None,) * (full_rank - np.ndim(nest))]

    full_rank = max(depth(arrays), rank(arrays))
    return fresh(joined(arrays))


@implements("append")
def append(arr: Value, values: Value, axis: int | None = None) -> Value:
    return concatenate([lift(arr), lift(values)], axis)


@implements("delete")
def delete(arr: Value, obj: Value, axis: int | None = None) -> Value:
    if isinstance(obj, Traced):
        raise dispatch.sized_by_data("np.delete at traced positions")
    return np.take(arr, np.delete(np.arange(np.size(arr, axis)), obj), axis)


@implements("insert")
def insert(arr: Value, obj: Value, values: Value, axis: int | None = None) -> Value:
    arr = lift(arr).ravel() if axis is None else lift(arr)
    axis, place = axis_of(axis or 0, arr.ndim), operator.index(obj)
    values = moveaxis(np.array(values, arr.dtype, ndmin=arr.ndim, like=arr), 0, axis)
    middle = broadcast_to(values, replaced(arr.shape, axis, values.shape[axis]))
    return concatenate([along(arr, axis, slice(place)), middle, along(arr, axis, slice(place, None))], axis)


@implements("roll")
def roll(a: Value, shift: Value, axis: Axes = None) -> Value:
    if axis is None:
        return roll(a.flatten(), shift, 0).reshape(a.shape)
    shift = operand(shift)
    shifts, axes = (list(each) if np.ndim(each) else [each] for each in (shift, np.asarray(axis)))
    count = max(len(shifts), len(axes))
    for step, each in zip(shifts * (count // len(shifts)), axes * (count // len(axes)), strict=True):
        each = axis_of(each, a.ndim)
        extent = max(a.shape[each], 1)
        if isinstance(step, Traced):
            a = along(a, each, (np.arange(a.shape[each]) - step) % extent)
        elif cut := -int(step) % extent:
            a = concatenate([along(a, each, slice(cut, None)), along(a, each, slice(cut))], each)
    return fresh(a)


@implements("tile")
@partwise
def tile(a: Value, reps: Value) -> Value:
    reps = shape_of(reps)
    rank = max(a.ndim, len(reps))
    pairs = list(zip((1,) * (rank - len(reps)) + reps, (1,) * (rank - a.ndim) + a.shape, strict=True))
    spread = a.core.reshape(tuple(n for _, extent in pairs for n in (1, extent)))
    return wrap(spread.broadcast_to(tuple(itertools.chain(*pairs))).reshape(tuple(map(math.prod, pairs))))


@implements("repeat")
@partwise
def repeat(a: Value, repeats: Value, axis: int | None = None) -> Value:
    a = a.ravel() if axis is None or not a.ndim else a
    axis = axis_of(axis or 0, a.ndim)
    if isinstance(repeats, Traced):
        raise dispatch.sized_by_data("np.repeat with traced counts")
    if np.ndim(repeats) > 0:
        return np.take(a, np.repeat(np.arange(a.shape[axis]), repeats), axis)
    spread, count = expand_dims(a, axis + 1), operator.index(repeats)
    repeated = spread.core.broadcast_to(replaced(spread.shape, axis + 1, count))
    return wrap(repeated.reshape(replaced(a.shape, axis, a.shape[axis] * count)))


@implements("resize")
def resize(a: Value, new_shape: Value) -> Value:
    size = math.prod(shape_of(new_shape))
    return tile(a.ravel(), -(-size // a.size))[:size].reshape(new_shape)


@implements("pad")
def pad(
    array: Value,
    pad_width: Value,
    mode: str = "constant",
    *,
    constant_values: Value = 0,
    reflect_type: str = "even",
) -> Value:
    if reflect_type != "even":
        raise dispatch.unsupported(f"np.pad with the reflect_type {reflect_type!r}")
    if mode not in _core.PadMode.__members__:
        raise dispatch.unsupported(f"np.pad in the mode {mode!r}")
    try:
        widths = np.broadcast_to(pad_width, (array.ndim, 2))
    except ValueError:
        raise InputError(
            f"pad_width must be a number, a pair, or a pair for each axis, not {pad_width}"
        ) from None

    def padded(a: Value, widths: Value, value: Value) -> Value:
        before, after = map(shape_of, widths.T)
        pairs = zip(a.parts, lift(value, a.dtype).parts, strict=True)
        return join([emit(_core.pad, part, before, after, _core.PadMode[mode], fill) for part, fill in pairs])

    values = operand(constant_values)
    if np.ndim(values) == 0:
        return padded(array, widths, values)
    for axis, end in np.ndindex(widths.shape):
        one = np.zeros_like(widths)
        one[axis, end] = widths[axis, end]
        array = padded(array, one, np.broadcast_to(values, widths.shape)[axis, end])
    return array


def _offsets_from_diagonal(rows: int, columns: int) -> Value:
    return lift(np.arange(columns, dtype=np.int32)) - np.arange(rows, dtype=np.int32)[:, None]


def _triangle(keeps: Callable[[Value, int], Value], m: Value, k: int = 0) -> Value:
    return np.where(keeps(_offsets_from_diagonal(*(m.shape * 2)[-2:]), k), m, np.zeros((), m.dtype))


@implements("diag")
def diag(v: Value, k: int = 0) -> Value:
    if v.ndim != 1:
        return diagonal(v, k)
    return _triangle(operator.eq, pad(v, (max(k, 0), max(-k, 0))), k)


implements("tril")(functools.partial(_triangle, operator.le))
implements("triu")(functools.partial(_triangle, operator.ge))
implements("diagflat")(lambda v, k=0: diag(v.ravel(), k))
implements("matrix_transpose", "linalg.matrix_transpose")(lambda x: swapaxes(x, -1, -2))
implements("flipud")(lambda m: flip(m, 0))
implements("fliplr")(lambda m: flip(m, 1))
implements("unstack")(lambda x, axis=0: tuple(moveaxis(x, axis, 0)))
implements("column_stack")(
    lambda tup: concatenate([a if np.ndim(a) > 1 else _at_least(2, a).T for a in tup], 1)
)
for _rank, (_letter, _axis) in enumerate({"h": 1, "v": 0, "d": 2}.items(), 1):
    implements(f"atleast_{_rank}d")(functools.partial(_at_least, _rank))
    implements(f"{_letter}stack")(_stacker(_rank, _axis))
    implements(f"{_letter}split")(lambda ary, cuts, axis=_axis: split(ary, cuts, min(axis, ary.ndim - 1)))
