"""The arguments of a call, sorted into what a plan is compiled for and what it is given."""

import enum
from typing import Any

import numpy as np

from plait._arrays import Array, dense
from plait._device_array import as_reals, is_on_gpu, take_as_stored, view
from plait._errors import InputError
from plait._jit import trees
from plait._jit.traced import checked_dtype, real_dtype


class Layout(enum.IntEnum):
    row_major = enum.auto()
    transposed = enum.auto()
    """Its transpose is row-major, and is read in place."""
    other = enum.auto()


class Call:
    """The arguments of a call that is to be traced."""

    def __init__(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        self.structure, self.leaves = trees.flatten((arguments, keywords))
        self.layouts: dict[int, Layout] = {}
        """For each array, by its place among the leaves."""
        self.inputs: list[Any] = []
        """The arrays as the plan takes them."""
        for place, leaf in enumerate(self.leaves):
            if (array := _take_array(leaf)) is not None:
                self.leaves[place], self.layouts[place], stored = array
                self.inputs.append(stored)
        self.floats = [place for place, leaf in enumerate(self.leaves) if type(leaf) in (float, complex)]
        """Their places among the leaves."""


def describe(leaf: object) -> tuple[object, Any, Any]:
    """For a leaf that the extension does not know: its part of the signature, itself, and its input or None.

    The extension adds the input's type and shape to the signature. For a real, row-major array that is all.
    """
    if (array := _take_array(leaf)) is None:
        return (type(leaf), _hashable(leaf)), leaf, None
    original, layout, stored = array
    is_complex = original.dtype.kind == "c"
    return (layout, is_complex) if is_complex or layout is not Layout.row_major else None, original, stored


def _take_array(leaf: object) -> tuple[Any, Layout, Any] | None:
    """A view of it that has its shape, its Layout, and the input for it."""
    if is_on_gpu(leaf):
        resident, is_transposed = take_as_stored(leaf, "an argument", None)
        shape = resident.shape[:: -1 if is_transposed else 1]
        layout = Layout.transposed if is_transposed else Layout.row_major
        return view(resident, shape, resident.dtype), layout, as_reals(resident)
    return None if (array := _as_array(leaf)) is None else (array, *_stored(array))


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
    layout = (
        Layout.row_major if flags.c_contiguous else Layout.transposed if flags.f_contiguous else Layout.other
    )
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
