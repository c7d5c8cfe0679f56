"""Real and complex arrays. The extension takes a complex one as pairs of reals, along a last axis."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from plait._arrays import Array, as_numpy, dense
from plait._device_array import DeviceArray, is_on_gpu, take
from plait._errors import InputError
from plait._jit.traced import Traced

DType = np.dtype[Any]

_DTYPES = tuple(map(np.dtype, ["float32", "float64", "complex64", "complex128"]))


def check_dtype(value: DTypeLike) -> DType:
    try:
        if np.dtype(value) in _DTYPES:
            return np.dtype(value)
    except (TypeError, ValueError, SyntaxError):
        pass
    raise InputError(f"dtype must be float32, float64, complex64 or complex128, not {value!r}")


def real_dtype(dtype: DType) -> DType:
    return np.finfo(dtype).dtype


def complex_dtype(dtype: DType) -> DType:
    return np.result_type(dtype, np.complex64)


def numbers(value: object, name: str) -> Array:
    """A view of an array of real or complex numbers, or a list of them as an array."""
    if type(value) is np.ndarray and value.dtype.kind in "biufc":
        return value
    if hasattr(value, "toarray"):
        raise InputError(f"{name} must be dense; convert it with .toarray()")
    if isinstance(value, Traced):
        raise InputError(
            f"{name} cannot be traced here; a jitted function may use A @ x, and a Solver's solve"
        )
    if is_on_gpu(value) or not (isinstance(value, (list, tuple, range)) or hasattr(value, "__array__")):
        return as_numpy(value, name)
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{name} is not an array: {error}") from None
    if array.dtype.kind not in "biufc":
        raise InputError(f"{name} must hold numbers, not {array.dtype}")
    return array


def on_gpu(value: object, dtype: DType, name: str) -> DeviceArray:
    """Vectors that are on a GPU. They are used as they are, so they must have the matrix's type."""
    array = take(value, name)
    if array.dtype != dtype:
        raise InputError(f"{name} is on a GPU, where it must be {dtype} like the matrix, not {array.dtype}")
    return array


def storage_dtype(values: Array, asked: DTypeLike | None) -> DType:
    """The precision that was asked for, or else the values' own. Complex values stay complex."""
    single = values.dtype.char in "fF"
    dtype = np.dtype(np.float32 if single else np.float64) if asked is None else check_dtype(asked)
    return complex_dtype(dtype) if values.dtype.kind == "c" else dtype


def to_reals(array: Array, dtype: DType, name: str) -> Array:
    """`array` as the extension takes one of `dtype`, copied only if it must be."""
    array = dense(array, dtype) if array.dtype == dtype else _converted(array, dtype, name)
    return array[..., None].view(real_dtype(dtype)) if dtype.kind == "c" else array


def _converted(array: Array, dtype: DType, name: str) -> Array:
    if array.dtype.kind == "c" and dtype.kind != "c":
        raise InputError(f"{name} is complex, but must be real")
    is_narrowed = array.dtype.char in "dD" and dtype.char in "fF"
    if is_narrowed and 0 < np.max(abs(array), initial=0) < np.finfo(dtype).tiny:
        raise InputError(f"{name} has only numbers that are too small for {dtype}")
    try:
        with np.errstate(over="raise"):
            return dense(array, dtype)
    except FloatingPointError:
        raise InputError(f"{name} has numbers that are too large for {dtype}") from None


def from_reals(array: Array, dtype: DType) -> Array:
    return array.reshape(-1).view(dtype).reshape(array.shape[:-1]) if dtype.kind == "c" else array


def to_columns(array: Array, work: DType, matrix: DType, name: str) -> Array:
    """Vectors of `work` for a matrix. To a real one, real and imaginary parts are columns of their own."""
    reals = to_reals(array, work, name)
    if work == matrix or array.ndim not in (1, 2):
        return reals
    return reals.reshape(len(array), 2 * (array.shape[1] if array.ndim == 2 else 1))


def work_dtype(matrix: DType, *vectors: Array | None) -> DType:
    """The matrix's type, or the complex one of its precision if any vector is complex."""
    for vector in vectors:
        if vector is not None and vector.dtype.kind == "c":
            return complex_dtype(matrix)
    return matrix
