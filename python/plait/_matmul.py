import functools
from typing import Any

import numpy as np

from plait import _core
from plait._arrays import Array, ArrayLike, as_numpy, dense
from plait._options import Math, Options, check_options

# The shape in memory, and whether the operand is its transpose.
_Operand = tuple[tuple[int, ...], bool]

# Each kept product holds scratch memory, so keep only as many as a loop is likely to use.
_KEPT_PRODUCTS = 16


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
    a, a_is_transposed = _as_stored(a, dtype)
    b, b_is_transposed = _as_stored(b, dtype)
    options = check_options(device, threads, math)
    return _compile(dtype, (a.shape, a_is_transposed), (b.shape, b_is_transposed), options).multiply(a, b)


def _as_stored(array: Array, dtype: np.dtype[Any]) -> tuple[Array, bool]:
    """A dense array, and whether `array` is its transpose."""
    if array.ndim >= 2 and array.strides[-2] == array.itemsize != array.strides[-1]:
        return dense(array.swapaxes(-1, -2), dtype), True
    return dense(array, dtype), False


class _Product:
    """One compiled product, with an engine for each caller that uses it at once."""

    def __init__(self, engine: _core.Engine) -> None:
        self._original = engine
        self._idle = [engine]

    def multiply(self, a: Array, b: Array) -> Array:
        try:
            engine = self._idle.pop()
        except IndexError:
            engine = self._original.clone()
        try:
            return engine.evaluate({b"a": a, b"b": b}, 0)[b"product"]
        finally:
            self._idle.append(engine)


@functools.lru_cache(_KEPT_PRODUCTS)
def _compile(dtype: np.dtype[Any], a: _Operand, b: _Operand, options: Options) -> _Product:
    return _Product(_core.compile_matmul(dtype.name, a, b, options))
