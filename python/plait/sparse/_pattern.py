import numpy as np
from numpy.typing import ArrayLike

from plait import _checks
from plait._arrays import Array
from plait._errors import InputError

_EXTENT = range(2**31)


class SparsityPattern:
    """Where a matrix of `rows` and `cols` will have entries."""

    __module__ = "plait.sparse"

    def __init__(self, rows: int, cols: int) -> None:
        self.shape = (_checks.integer(rows, "rows", _EXTENT), _checks.integer(cols, "cols", _EXTENT))
        self._keys: list[Array] = []

    def add(self, row: ArrayLike, column: ArrayLike) -> None:
        """Adds one position, or arrays of them that broadcast together."""
        try:
            key = np.ravel_multi_index((row, column), self.shape)  # type: ignore[arg-type]
        except (TypeError, ValueError) as error:
            raise InputError(f"({row!r}, {column!r}) is no position in shape {self.shape}: {error}") from None
        self._keys.append(np.ravel(key))

    def compress(self) -> None:
        """Drops repeats, to save memory. More may be added afterwards."""
        count = len(self._keys)  # another thread may be adding
        self._keys[:count] = [np.unique(self._joined(count))]

    def _joined(self, count: int | None = None) -> Array:
        return np.concatenate([np.empty(0, np.int64), *self._keys[:count]])

    def _positions(self) -> tuple[Array, Array]:
        return np.divmod(self._joined(), max(self.shape[1], 1))
