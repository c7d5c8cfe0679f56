"""From the caller's arrays to those that the extension can read in place."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from plait._errors import InputError, MachineError


class SupportsDLPack(Protocol):
    def __dlpack__(self) -> Any: ...  # noqa: ANN401


Array = NDArray[Any]
ArrayLike = Array | np.generic | SupportsDLPack

_DTYPES = frozenset(map(np.dtype, ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]))


def as_numpy(value: object, name: str) -> Array:
    """A NumPy view of `value`, whose elements are of a type that Plait has, in either byte order."""
    array = value if type(value) is np.ndarray else _view(value, name)
    if array.dtype not in _DTYPES and (array.dtype.isnative or native_dtype(array) not in _DTYPES):
        raise InputError(
            f"{name} holds {array.dtype}; Plait takes booleans, integers and floats up to 64 bits"
        )
    return array


def native_dtype(array: Array) -> np.dtype[Any]:
    return array.dtype if array.dtype.isnative else array.dtype.newbyteorder()


def dense(array: Array, dtype: np.dtype[Any]) -> Array:
    """The array as aligned, row-major `dtype`: itself if it is so already, else a copy."""
    flags = array.flags
    if flags.c_contiguous and flags.aligned and array.dtype == dtype:
        return array
    try:
        return np.array(array, dtype, order="C")
    except (MemoryError, ValueError) as error:
        raise MachineError(f"out of memory for a dense copy of an array of shape {array.shape}") from error


def _view(value: object, name: str) -> Array:
    if isinstance(value, (np.ndarray, np.generic)):
        return np.asarray(value)
    if not hasattr(value, "__dlpack__"):
        kind = type(value).__name__
        raise InputError(f"{name} must be a NumPy or DLPack array, not {kind}; convert it with numpy.asarray")
    try:
        return np.from_dlpack(value)
    except Exception as error:  # each library raises its own kind
        raise InputError(f"{name} cannot be read through DLPack: {error}") from error
