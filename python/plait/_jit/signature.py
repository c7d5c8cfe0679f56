"""The arguments of a call, sorted into what a plan is compiled for and what it is given."""

import enum
from typing import Any

import numpy as np

from plait._arrays import Array, dense
from plait._device_array import DeviceArray, as_reals, is_on_gpu, take_as_stored, view
from plait._errors import InputError
from plait._jit import trees
from plait._jit.traced import checked_dtype, real_dtype


class Layout(enum.IntEnum):
    row_major = enum.auto()
    transposed = enum.auto()
    """Its transpose is row-major, and is read in place."""
    other = enum.auto()


_ROW_MAJOR = Layout.row_major


class Call:
    __slots__ = ("arrays", "floats", "key", "leaves", "structure")

    def __init__(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        self.leaves: list[Any] = []
        self.structure = trees.flatten((arguments, keywords), self.leaves)
        self.arrays: list[Any] = []
        """As the plan takes them."""
        self.floats: list[Any] = []
        key: list[Any] = [self.structure]
        for place, leaf in enumerate(self.leaves):
            kind = type(leaf)
            if (
                kind is np.ndarray
                and leaf.dtype in _PLAIN
                and (flags := leaf.flags).c_contiguous
                and flags.aligned
            ):
                self.arrays.append(leaf)
                key.append((_ROW_MAJOR, leaf.dtype, leaf.shape))
            elif kind is float or kind is complex:
                self.floats.append(leaf)
                key.append(kind)
            elif is_on_gpu(leaf):
                resident, is_transposed = take_as_stored(leaf, "an argument", None)
                shape = resident.shape[:: -1 if is_transposed else 1]
                self.leaves[place] = view(resident, shape, resident.dtype)
                self.arrays.append(as_reals(resident))
                key.append((Layout.transposed if is_transposed else _ROW_MAJOR, resident.dtype, shape))
            elif (array := _as_array(leaf)) is not None:
                self.leaves[place] = array
                layout, stored = _stored(array)
                self.arrays.append(stored)
                key.append((layout, array.dtype, array.shape))
            else:
                key.append((kind, _hashable(leaf)))
        self.key = tuple(key)

    def layouts(self) -> list[tuple[int, Layout]]:
        """For each array, its place among the leaves, and its Layout."""
        return [
            (place, self.key[place + 1][0]) for place, leaf in enumerate(self.leaves) if type(leaf) in _ARRAYS
        ]

    def originals(self) -> list[Any]:
        """A DeviceArray has the argument's shape, even if its Layout is transposed."""
        return [leaf for leaf in self.leaves if type(leaf) in _ARRAYS]


_ARRAYS = (np.ndarray, DeviceArray)
_PLAIN = frozenset(map(np.dtype, "?bhilqBHILQefd"))


def _as_array(value: Any) -> Array | None:  # noqa: ANN401
    if isinstance(value, (np.ndarray, np.number, np.bool_)):
        if type(value).__name__ in ("MaskedArray", "matrix"):
            raise InputError(f"a {type(value).__name__} has its own arithmetic; convert it with np.asarray")
        return np.asarray(value)
    if isinstance(value, type) or not hasattr(value, "__dlpack__"):
        return None
    try:
        return np.from_dlpack(value)
    except Exception as error:  # each library raises its own kind
        raise InputError(f"an argument cannot be read through DLPack: {error}") from error


def _stored(array: Array) -> tuple[Layout, Array]:
    flags, dtype = array.flags, checked_dtype(array.dtype)
    layout = _ROW_MAJOR if flags.c_contiguous else Layout.transposed if flags.f_contiguous else Layout.other
    stored = dense(array.T if layout is Layout.transposed else array, dtype)
    if dtype.kind == "c":
        stored = stored.reshape(-1).view(real_dtype(dtype)).reshape(*stored.shape, 2)
    return layout, stored


def _hashable(value: object) -> object:
    try:
        hash(value)
    except TypeError:
        advice = "plait.sparse.Matrix" if hasattr(value, "tocsr") else "np.asarray"
        raise InputError(
            f"an argument of a jitted function must be an array or a value that can be hashed, "
            f"not {type(value).__name__}; convert it with {advice}"
        ) from None
    return value
