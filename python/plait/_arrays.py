"""From the caller's arrays to those that the extension can read in place."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from plait._device_array import is_on_gpu, take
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


def as_dense(value: object, name: str) -> Array:
    """The elements of `value` as the extension reads them, copied only if they must be."""
    array = as_numpy(value, name)
    return dense(array, native_dtype(array))


def in_place(value: object, name: str) -> Array:
    """The very memory of `value`. A copy would silently part the caller's array from the Engine's."""
    array = as_numpy(value, name)
    flags = array.flags
    if isinstance(value, np.generic) or not (flags.c_contiguous and flags.aligned and array.dtype.isnative):
        raise InputError(
            f"{name} is used in place, so it must be an array that is C-contiguous, aligned and native-endian"
        )
    return array


def anywhere(value: object, name: str, on_host: Callable[[object, str], Array]) -> Any:  # noqa: ANN401
    """`on_host(value, name)`, or else a DeviceArray, for the calls of the extension that take either."""
    return take(value, name) if is_on_gpu(value) else on_host(value, name)


def dtype_name(value: object) -> str:
    """Plait's name for anything that `numpy.dtype` takes, but None."""
    try:
        dtype = None if value is None else np.dtype(value)  # type: ignore[call-overload]
    except (TypeError, ValueError, SyntaxError):
        dtype = None
    if dtype is None or dtype not in _DTYPES:
        raise InputError(f"dtype must be a boolean, integer or float type of up to 64 bits, not {value!r}")
    return str(dtype.name)


def _view(value: object, name: str) -> Array:
    if isinstance(value, (np.ndarray, np.generic)):
        return np.asarray(value)
    if not hasattr(value, "__dlpack__"):
        kind = type(value).__name__
        raise InputError(f"{name} must be a NumPy or DLPack array, not {kind}; convert it with numpy.asarray")
    if is_on_gpu(value):
        raise InputError(f"{name} is on a GPU, but must be on the host here; copy it there")
    try:
        return np.from_dlpack(value)
    except Exception as error:  # each library raises its own kind
        raise InputError(f"{name} cannot be read through DLPack: {error}") from error
