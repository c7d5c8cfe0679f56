from numpy.typing import ArrayLike, DTypeLike

from plait import _checks
from plait._arrays import Array
from plait._core import sparse as extension
from plait.sparse._numbers import from_reals, numbers, storage_dtype, to_reals


class Vector:
    """A copy of `values`, a vector or a block of them, that stays on a device between products."""

    __module__ = "plait.sparse"

    def __init__(self, values: ArrayLike, *, dtype: DTypeLike | None = None, device: str = "cpu") -> None:
        array = numbers(values, "values")
        self.dtype = storage_dtype(array, dtype)
        self.shape: tuple[int, ...] = array.shape
        self._core = extension.Vector.of(
            to_reals(array, self.dtype, "values"), _checks.text(device, "device")
        )

    def read(self) -> Array:
        """Copies the elements from the device."""
        return from_reals(self._core.read(), self.dtype)

    def write(self, values: ArrayLike) -> None:
        """Copies elements of the same shape to the device."""
        self._core.write(to_reals(numbers(values, "values"), self.dtype, "values"))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a Vector reaches the host only as a copy")
        return self.read().astype(dtype or self.dtype, copy=False)

    def __repr__(self) -> str:
        return f"<plait.sparse.Vector {self.dtype} {self.shape}>"
