"""Reading and assigning by index. Basic indices select a Window, and arrays of them gather and scatter."""

import math
import operator
from typing import Any, NamedTuple

import numpy as np

from plait import _core
from plait._core import jit as extension
from plait._errors import InputError
from plait._jit import dispatch
from plait._jit.dispatch import Value, implements
from plait._jit.scalars import pin
from plait._jit.storage import Derived, Window
from plait._jit.trace import Core, Shape
from plait._jit.traced import (
    BOOL,
    INT64,
    Real,
    Traced,
    axis_of,
    broadcast_shapes,
    emit,
    fresh,
    join,
    lift,
    operand,
    partwise,
    wrap,
)

_COMBINERS = {"add": "sum", "multiply": "product", "maximum": "max", "minimum": "min"}


class _Key(NamedTuple):
    basic: list[Any]
    """None, or an integer or a slice for each axis. An array's place holds a whole slice."""
    arrays: dict[int, Value]
    """By the axis that each indexes, once the basic indices have been applied."""
    place: int
    """Where the arrays' shape goes among the other axes."""
    gives_scalar: bool

    @property
    def is_row_major(self) -> bool:
        return dispatch.are_row_major(self.arrays.values())


@implements("ndarray.__getitem__")
def getitem(array: Traced, key: Value) -> Value:
    parsed = _parse(key, array.shape)
    views = [view(part, parsed.basic) for part in array.parts]
    if parsed.arrays:
        if any(_is_traced_mask(index) for index in parsed.arrays.values()):
            raise dispatch.sized_by_data("x[mask]")
        offsets = _offsets(parsed, views[0].shape)
        views = [_selected(each, parsed, offsets, key) for each in views]
    elif parsed.gives_scalar or array.is_scalar:
        views = [fresh(each) for each in views]
    return join(views)


@implements("ndarray.__setitem__")
def setitem(array: Traced, key: Value, value: Value, reduction: _core.Reduction | None = None) -> None:
    if array.is_scalar:
        raise InputError("a scalar cannot be assigned to; give its name a new value")
    parsed = _parse(key, array.shape)
    views = [view(part, parsed.basic) for part in array.parts]
    values = lift(value, array.dtype).parts
    if reduction is None and all(
        _is_selection(part, target, parsed, key) for part, target in zip(values, views, strict=True)
    ):
        return  # as at the end of x[1:] += y
    for target, part in zip(views, [fresh(each) for each in values], strict=True):
        if not parsed.arrays:
            target.write(_fitted(part, target.shape).core)
        elif any(_is_traced_mask(index) for index in parsed.arrays.values()):
            target.write(_masked(target, parsed, part).core)
        else:
            target.write(_scattered(target, parsed, _offsets(parsed, target.shape), part, reduction).core)


def view(array: Real, basic: list[Any]) -> Real:
    """Takes None, or an integer or a slice for each axis."""
    window = array.window or Window.whole(array.shape)
    box, axes, old = list(window.box), list[int | None](), iter(window.axes)
    for index in basic:
        if index is None:
            axes.append(None)
            continue
        axis = next(old)
        positions = range(1) if axis is None else box[axis]
        if type(index) is slice:
            positions = positions[index]
            axes.append(axis)
        else:
            positions = positions[index : index + 1]
        if axis is not None:
            box[axis] = positions
        elif not positions:  # a Window's new axes cannot be empty
            return view(wrap(array.core), basic)
    return Real(array.storage, Window(tuple(box), tuple(axes)))


class _Selection(Derived):
    """What traced integers select. As with any integers, that is a view."""

    def __init__(self, source: Real, parsed: _Key, offsets: Real, key: Value) -> None:
        def read() -> Value:
            return emit(_core.gather, _merged(source, parsed), offsets, parsed.place).core

        def write(value: Core) -> None:
            source.write(_scattered(source, parsed, offsets, wrap(value), None).core)

        super().__init__(source.storage, read, write)
        self.source, self.key, self.is_row_major = source, key, False


def _selected(source: Value, parsed: _Key, offsets: Value, key: Value) -> Value:
    are_integers = all(isinstance(index, Traced) and index.is_scalar for index in parsed.arrays.values())
    if are_integers and source.ndim > len(parsed.arrays):
        return Real(_Selection(source, parsed, offsets, key))
    result = emit(_core.gather, _merged(source, parsed), offsets, parsed.place)
    result.storage.is_row_major = source._is_row_major and parsed.place == 0 and parsed.is_row_major
    return result


def _is_selection(value: Real, target: Real, parsed: _Key, key: Value) -> bool:
    """Whether `value` is the very view that it is to be assigned to."""
    if parsed.arrays:
        selection = value.storage
        if not isinstance(selection, _Selection) or selection.key is not key or value.window is not None:
            return False
        value = selection.source
    return value.storage is target.storage and value.window == target.window


def _is_traced_mask(index: Value) -> bool:
    return isinstance(index, Traced) and index.dtype == BOOL


def _item(index: Value) -> Value:
    """None, ..., an integer, a slice, or an array of integers or booleans."""
    if index is None or index is ... or type(index) is int:
        return index
    if type(index) is slice:
        try:
            index.indices(0)
        except (TypeError, ValueError) as error:
            raise InputError(f"cannot index with {index}: {error}") from None
        return index
    index = operand(pin(index))
    if isinstance(index, np.integer):
        return operator.index(index)
    array = index if isinstance(index, Traced) else np.asarray(index)
    if array.dtype.kind not in "biu" and array.size > 0:
        raise InputError(
            f"an index must be an integer or a boolean, not {array.dtype}; convert it with .astype"
        )
    return array


def _parse(key: Value, shape: Shape) -> _Key:
    items = [_item(index) for index in (key if isinstance(key, tuple) else [key])]
    is_array = [isinstance(item, (Traced, np.ndarray)) for item in items]
    count = sum(
        item.ndim if flag and item.dtype == BOOL else item is not None and item is not ...
        for item, flag in zip(items, is_array, strict=True)
    )
    ellipses = sum(item is ... for item in items)
    if ellipses > 1:
        raise InputError("an index may have only one ellipsis")
    if count > len(shape):
        raise InputError(f"{count} indices are too many for the shape {shape}")

    basic: list[Any] = []
    arrays: dict[int, Value] = {}
    advanced: list[tuple[int, int]] = []  # the places of arrays and integers, in the key and in the view
    axis = rank = 0
    for i, item in enumerate(items):
        if is_array[i] or type(item) is int:
            advanced.append((i, rank))
        if item is ...:
            added: list[Any] = [slice(None)] * (len(shape) - count)
        elif type(item) is int:
            _check_range(item, item, axis, shape)
            added = [item % shape[axis]]
        elif not is_array[i]:
            added = [item]
        elif item.dtype != BOOL:
            arrays[rank], added = item, [slice(None)]
        else:
            if item.shape != shape[axis : axis + item.ndim]:
                raise InputError(f"a mask of shape {item.shape} does not match axis {axis} on of {shape}")
            indices = [item] if isinstance(item, Traced) else np.atleast_1d(item).nonzero()
            arrays.update(enumerate(indices, rank))
            added = [slice(None)] * item.ndim or [None]
        basic += added
        axis += sum(each is not None for each in added)
        rank += sum(type(each) is not int for each in added)
    basic += [slice(None)] * (len(shape) - axis)
    # NumPy puts the arrays' shape in their place if they stand together, and otherwise first.
    is_together = bool(arrays) and advanced[-1][0] - advanced[0][0] == len(advanced) - 1
    gives_scalar = not ellipses and all(type(each) is int for each in basic)
    return _Key(basic, arrays, advanced[0][1] if is_together else 0, gives_scalar)


def _check_range(low: int, high: int, axis: int, shape: Shape) -> None:
    for index in (low, high):
        if not -shape[axis] <= index < shape[axis]:
            raise InputError(f"index {index} is out of range for axis {axis} of the shape {shape}")


def _order(key: _Key, rank: int) -> list[int]:
    others = [axis for axis in range(rank) if axis not in key.arrays]
    return [*others[: key.place], *key.arrays, *others[key.place :]]


def _merged(array: Real, key: _Key) -> Value:
    """With the axes that the arrays index as one, at their place."""
    order = _order(key, len(array.shape))
    shape = [array.shape[axis] for axis in order]
    end = key.place + len(key.arrays)
    shape[key.place : end] = [math.prod(shape[key.place : end])]
    return wrap(array.core.permute(tuple(order)).reshape(tuple(shape)))


def _offsets(key: _Key, shape: Shape) -> Value:
    """The positions along the axis of `_merged`."""
    broadcast_shapes(*(index.shape for index in key.arrays.values()))
    offsets: Value = None
    for axis, index in key.arrays.items():
        if not isinstance(index, Traced):
            if index.size > 0:
                _check_range(index.min(), index.max(), axis, shape)
            index = index.astype(INT64) % max(shape[axis], 1)
        elif len(key.arrays) > 1:
            index = emit(extension.position, lift(index, INT64), shape[axis])
        offsets = index if offsets is None else offsets * shape[axis] + index
    return lift(offsets, INT64)


def _fitted(value: Value, shape: Shape) -> Value:
    """Broadcasts for an assignment, which also drops leading axes of extent 1."""
    extra = max(value.ndim - len(shape), 0)
    given = value.shape[extra:]
    fits = all(extent in (1, wanted) for extent, wanted in zip(given[::-1], shape[::-1], strict=False))
    if not fits or math.prod(value.shape[:extra]) != 1:
        raise InputError(f"cannot assign a value of shape {value.shape} to a part of shape {shape}")
    return wrap(value.core.reshape(given).broadcast_to(shape))


def _scattered(
    target: Real, key: _Key, offsets: Real, value: Real, reduction: _core.Reduction | None
) -> Value:
    merged = _merged(target, key)
    value = _fitted(value, (*merged.shape[: key.place], *offsets.shape, *merged.shape[key.place + 1 :]))
    result = emit(_core.scatter, merged, offsets, value, key.place, reduction)
    order = _order(key, len(target.shape))
    moved = result.core.reshape(tuple(target.shape[axis] for axis in order))
    return wrap(moved.permute(tuple(order.index(axis) for axis in range(len(order)))))


def _masked(target: Value, key: _Key, value: Value) -> Value:
    """Assigning by a traced mask needs no size, so long as each chosen place gets the same value."""
    (axis, mask), *others = key.arrays.items()
    before, after = target.shape[:axis], target.shape[axis + max(mask.ndim, 1) :]
    shape = (*before, 1, *after) if key.place == axis else (1, *before, *after)
    own = len(shape) - key.place
    if others or (value.ndim >= own and value.shape[-own] != 1):
        raise InputError(
            "how many elements x[mask] = values assigns depends on the data, so it cannot be traced; "
            "write x[...] = np.where(mask, values, x)"
        )
    value = _fitted(value, shape).reshape(*before, *[1] * max(mask.ndim, 1), *after)
    return np.where(mask[(..., *[None] * len(after))], value, target)


@implements("ufunc.at")
def at(ufunc: np.ufunc, a: Value, indices: Value, b: Value = None) -> None:
    if not isinstance(a, Traced):
        np.copyto(a, lift(0))  # which explains
    if ufunc is np.subtract:
        ufunc, b = np.add, -lift(b, a.dtype)
    if ufunc.__name__ not in _COMBINERS or (a.dtype.kind == "c" and ufunc is not np.add):
        raise dispatch.unsupported(f"{ufunc.__name__}.at of {a.dtype}")
    arrays = _parse(indices, a.shape).arrays
    if not arrays or any(map(_is_traced_mask, arrays.values())):
        a[indices] = ufunc(a[indices], b)
    elif not np.can_cast(np.result_type(a, operand(b)), a.dtype, "same_kind"):
        raise InputError(
            f"{ufunc.__name__}.at on {a.dtype} needs values of that kind; convert them with .astype"
        )
    else:
        name = {"add": "max", "multiply": "min"}.get(ufunc.__name__) if a.dtype == BOOL else None
        setitem(a, indices, b, _core.Reduction[name or _COMBINERS[ufunc.__name__]])


def _limited(indices: Value, extent: int, mode: str) -> Value:
    indices = operand(indices)
    indices = lift(indices, INT64) if isinstance(indices, Traced) else np.asarray(indices, INT64)
    if mode not in ("raise", "wrap", "clip"):
        raise InputError(f"mode must be 'raise', 'wrap' or 'clip', not {mode!r}")
    return indices % extent if mode == "wrap" else indices.clip(0, extent - 1) if mode == "clip" else indices


@implements("take")
def take(a: Value, indices: Value, axis: int | None = None, *, mode: str = "raise") -> Value:
    a = a.ravel() if axis is None else a
    axis = axis_of(axis or 0, a.ndim)
    return fresh(a[(*[slice(None)] * axis, _limited(indices, a.shape[axis], mode))])


@implements("put")
def put(a: Value, ind: Value, v: Value, mode: str = "raise") -> None:
    flat, indices = a.flatten(), _limited(ind, a.size, mode).ravel()
    flat[indices] = np.resize(lift(v, a.dtype), indices.size)
    a[...] = flat.reshape(a.shape)


@implements("take_along_axis")
@partwise
def take_along_axis(arr: Value, indices: Value, axis: int | None = -1) -> Value:
    return emit(_core.take_along_axis, arr.ravel() if axis is None else arr, lift(indices), axis or 0)


@implements("put_along_axis")
def put_along_axis(arr: Value, indices: Value, values: Value, axis: int | None) -> None:
    source = lift(arr).flatten() if axis is None else lift(arr)
    pairs = zip(source.parts, lift(values, arr.dtype).parts, strict=True)
    parts = [emit(_core.put_along_axis, old, lift(indices), new, axis or 0, None) for old, new in pairs]
    np.copyto(arr, join(parts).reshape(arr.shape))


@implements("fill_diagonal")
def fill_diagonal(a: Value, val: Value) -> None:
    if a.ndim == 2 and np.ndim(val) == 0:
        rows, columns = (lift(np.arange(extent, dtype=np.int32)) for extent in a.shape)
        a[rows[:, None] == columns] = val
    else:
        a[(np.arange(min(a.shape)),) * a.ndim] = np.resize(lift(val, a.dtype), min(a.shape))


@implements("unravel_index")
def unravel_index(indices: Value, shape: Shape) -> tuple[Value, ...]:
    flat = nonnegative(indices, math.prod(shape))
    return tuple(flat // math.prod(shape[axis + 1 :]) % extent for axis, extent in enumerate(shape))


def nonnegative(indices: Value, extent: int) -> Value:
    """The indices as int64. One outside [0, extent) ends the run with an error."""
    if (indices := lift(indices)).dtype.kind not in "biu":
        raise InputError(f"indices must be integers, not {indices.dtype}; convert them with .astype")
    indices = lift(indices, INT64)
    return emit(extension.position, np.where(indices < 0, indices - extent, indices), extent)
