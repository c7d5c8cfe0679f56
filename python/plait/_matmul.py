import functools
import os
from typing import Any

import numpy as np

from plait import _core
from plait._arrays import Array, ArrayLike, as_numpy, dense
from plait._options import Math, check_options

# Each set of options has its own plans and arenas, so only the last few are kept.
_multiplier = functools.lru_cache(4)(_core.Multiplier)
# Another thread may have been compiling, and the child would inherit its lock.
os.register_at_fork(after_in_child=_multiplier.cache_clear)


def matmul(
    a: ArrayLike, b: ArrayLike, *, math: Math = "strict", threads: int | None = None, device: str = "cpu"
) -> Array:
    """The matrix product, with the rules of `numpy.matmul` for shapes and types.

    A transposed operand, such as `a.T`, is not copied. The product of two vectors has the shape ().

    Args:
        math: "fast" allows Strassen's algorithm, which is quicker on large matrices and less accurate.
        threads: By default, as many as the process has cores.
        device: A name from `devices()`.
    """
    a, b = as_numpy(a, "a"), as_numpy(b, "b")
    dtype = np.promote_types(a.dtype, b.dtype)
    multiplier = _multiplier(check_options(device, threads, math))
    return multiplier.multiply(*_as_stored(a, dtype), *_as_stored(b, dtype))


def _as_stored(array: Array, dtype: np.dtype[Any]) -> tuple[Array, bool]:
    """A dense array, and whether `array` is its transpose."""
    if array.ndim >= 2 and array.strides[-2] == array.itemsize != array.strides[-1]:
        return dense(array.swapaxes(-1, -2), dtype), True
    return dense(array, dtype), False
