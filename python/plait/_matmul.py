import functools
import os
from typing import Any, cast

import numpy as np

from plait import _core
from plait._arrays import Array, ArrayLike, as_numpy, dense
from plait._device_array import is_on_gpu, take_as_stored
from plait._errors import InputError
from plait._keyword_types import CompileKeywords
from plait._options import COMPILE, Unpack, compile_options


# Each set of options has its own plans and arenas, so only the last few are kept.
@functools.lru_cache(4, typed=True)
def _multiplier(**keywords: object) -> _core.Multiplier:
    return _core.Multiplier(compile_options(keywords))


# Another thread may have been compiling, and the child would inherit its lock.
os.register_at_fork(after_in_child=_multiplier.cache_clear)


@COMPILE
def matmul(a: ArrayLike, b: ArrayLike, **keywords: Unpack[CompileKeywords]) -> Array:
    """The matrix product, with the rules of `numpy.matmul` for shapes and types.

    A transposed operand, such as `a.T`, is not copied. The product of two vectors has the shape ().
    Operands that are on a GPU are multiplied there.
    """
    if type(a) is type(b) is np.ndarray:
        product = _multiplier_for(keywords).multiply(a, b, False, False)
        if product is not None:
            return product
    factors: list[tuple[Any, bool]]
    if is_on_gpu(a) and is_on_gpu(b):
        factors = [take_as_stored(a, "a", 2), take_as_stored(b, "b", 2)]
        left, right = (array for array, _ in factors)
        if left.dtype != right.dtype:
            raise InputError(f"on a GPU, a and b must have one type, not {left.dtype} and {right.dtype}")
        keywords.setdefault("device", left.device)
    elif is_on_gpu(a) or is_on_gpu(b):
        raise InputError("a and b must both be on a GPU, or both on the host")
    else:
        a, b = as_numpy(a, "a"), as_numpy(b, "b")
        dtype = np.promote_types(a.dtype, b.dtype)
        factors = [_as_stored(a, dtype), _as_stored(b, dtype)]
    stored, is_transposed = zip(*factors, strict=True)
    return cast(Array, _multiplier_for(keywords).multiply(*stored, *is_transposed))


def _multiplier_for(keywords: CompileKeywords) -> _core.Multiplier:
    try:
        return _multiplier(**keywords)
    except TypeError:
        compile_options(keywords)  # names the option whose value cannot be hashed
        raise


def _as_stored(array: Array, dtype: np.dtype[Any]) -> tuple[Array, bool]:
    """A dense array, and whether `array` is its transpose."""
    if array.ndim >= 2 and array.strides[-2] == array.itemsize != array.strides[-1]:
        return dense(array.swapaxes(-1, -2), dtype), True
    return dense(array, dtype), False
