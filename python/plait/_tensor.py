import math
from collections.abc import Callable, Iterator, Sequence
from types import EllipsisType
from typing import Any, NoReturn

import numpy as np

from plait import _checks, _core
from plait._errors import InputError
from plait._handle import Handle, call

Index = int | np.integer | slice | EllipsisType | None


class Tensor(Handle[_core.Tensor]):
    """A view of elements in a Graph. Making a view copies nothing and adds nothing to a Program.

    Index it as a NumPy array, with integers, slices, `...` and None. A negative axis counts from the last.
    """

    __module__ = "plait"

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self._core.dtype())

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._core.shape())

    @property
    def rank(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def T(self) -> "Tensor":
        """The axes in reverse order, as in NumPy."""
        return self.permute(range(self.rank)[::-1])

    def flatten(self) -> "Tensor":
        """The elements in row-major order, as a vector."""
        return self.reshape(self.size)

    def reshape(self, shape: _checks.Integers) -> "Tensor":
        """The elements in row-major order under another shape. One extent may be -1, and is worked out."""
        return self._view(_core.Tensor.reshape, _checks.integers(shape, "shape"))

    def permute(self, order: Sequence[int]) -> "Tensor":
        """Axis i of the result is axis `order[i]` of this tensor."""
        return self._view(_core.Tensor.permute, _checks.integers(order, "order", _checks.INT))

    def transpose(self, first: int = -2, second: int = -1) -> "Tensor":
        """Swaps two axes, by default the last two."""
        return self._view(_core.Tensor.transpose, _checks.axis(first), _checks.axis(second))

    def flip(self, axis: int) -> "Tensor":
        """Reverses `axis`."""
        return self._view(_core.Tensor.flip, _checks.axis(axis))

    def length_of(self, axis: int) -> "Tensor":
        """The extent of `axis` in a run, as an int64 scalar. See `Program.head`."""
        return self._view(_core.length_of, _checks.axis(axis))

    def pad_to_capacity(self, value: float = 0) -> "Tensor":
        """A view with no lengths, and `value` past each."""
        return self._view(_core.pad_to_capacity, _checks.real(value, "value"))

    @property
    def open_axes(self) -> tuple[int, ...]:
        """The axes that have a length."""
        return tuple(_core.open_axes(self._core))

    def broadcast_to(self, shape: _checks.Integers) -> "Tensor":
        """Repeats the tensor to fill `shape`, by NumPy's rules."""
        return self._view(_core.Tensor.broadcast_to, _checks.integers(shape, "shape"))

    def __getitem__(self, key: Index | tuple[Index, ...]) -> "Tensor":
        own_shape = self.shape
        view, axis, shape = self, 0, list[int]()
        for index in _spell_out(key, own_shape):
            if index is None:
                shape.append(1)
                continue
            positions = _positions(index, axis, own_shape)
            view = view._take(axis, positions)
            if isinstance(index, slice):
                shape.append(len(positions))
            axis += 1
        return view if view.shape == tuple(shape) else view._view(_core.Tensor.reshape, tuple(shape))

    def __len__(self) -> int:
        if self.rank == 0:
            raise InputError("a scalar Tensor has no first axis")
        return self.shape[0]

    def __iter__(self) -> Iterator["Tensor"]:
        return (self[index] for index in range(len(self)))

    def __bool__(self) -> NoReturn:
        raise InputError("a Tensor has no value until it is run; branch on it with Program.if_else")

    def __setitem__(self, key: object, value: object) -> NoReturn:
        raise InputError(
            "to assign to a Tensor, write program.copy(value, tensor[key]), or NumPy under plait.jit"
        )

    def __array_ufunc__(self, ufunc: np.ufunc, *arguments: object, **keywords: object) -> NoReturn:
        raise InputError(
            f"np.{ufunc.__name__} takes no plait.Tensor; use a Program's ops, or NumPy under plait.jit"
        )

    def __repr__(self) -> str:
        return f"<plait.Tensor {self.dtype} {list(self.shape)}>"

    def _view(self, method: Callable[..., _core.Tensor], *arguments: object) -> "Tensor":
        return Tensor._of(*call(method, self, *arguments))

    def _take(self, axis: int, positions: range) -> "Tensor":
        if not positions:
            return self._view(_core.Tensor.slice, axis, 0, 0, 1)
        first, last = positions[0], positions[-1]
        if first > last:
            return self._take(axis, positions[::-1]).flip(axis)
        return self._view(_core.Tensor.slice, axis, first, last + 1, positions.step if first < last else 1)


def _refusal(op: str) -> Callable[..., Any]:
    def method(self: Tensor, *others: object) -> Any:  # noqa: ANN401
        if not all(isinstance(other, (Tensor, int, float, np.generic, np.ndarray)) for other in others):
            return NotImplemented  # so that `tensor == None` is still False
        raise InputError(f"a Graph's Tensor has no operators; write program.{op}, or NumPy under plait.jit")

    return method


# Each operator, and what to write for it. A Tensor keeps its hash, and a dict compares by identity first.
_OPERATORS = {
    "add radd": "add(a, b)",
    "sub rsub": "sub(a, b)",
    "mul rmul": "mul(a, b)",
    "truediv rtruediv floordiv rfloordiv": "div(a, b)",
    "mod rmod": "rem(a, b)",
    "pow rpow": "pow(a, b)",
    "matmul rmatmul": "matmul(a, b)",
    "and rand": "logical_and(a, b)",
    "or ror": "logical_or(a, b)",
    "eq ne": "equal(a, b)",
    "lt gt": "less(a, b)",
    "le ge": "less_equal(a, b)",
    "neg": "neg(a)",
    "abs": "abs(a)",
    "invert": "logical_not(a)",
}
for _names, _op in _OPERATORS.items():
    for _name in _names.split():
        setattr(Tensor, f"__{_name}__", _refusal(_op))


def concat(parts: Sequence[Tensor], axis: int = 0) -> Tensor:
    """Joins tensors along `axis`, as a view."""
    return Tensor._of(*call(_core.concat, tensor_list(parts, "parts"), _checks.axis(axis)))


def tensor_list(values: Sequence[Tensor], name: str) -> list[Tensor]:
    return [Tensor._check(value, f"{name}[{i}]") for i, value in enumerate(_checks.items(values, name))]


def _spell_out(key: Index | tuple[Index, ...], shape: tuple[int, ...]) -> list[Index]:
    """The indices, with whole slices in place of the ellipsis and for the axes left over."""
    indices = list(key) if isinstance(key, tuple) else [key]
    ellipses = [i for i, index in enumerate(indices) if index is ...]
    if len(ellipses) > 1:
        raise InputError("an index may have only one ellipsis")
    count = sum(index is not None for index in indices) - len(ellipses)
    if count > len(shape):
        raise InputError(f"{count} indices are too many for the shape {list(shape)}")
    gap = ellipses[0] if ellipses else len(indices)
    indices[gap : gap + 1] = [slice(None)] * (len(shape) - count)
    return indices


def _positions(index: Index, axis: int, shape: tuple[int, ...]) -> range:
    extent = shape[axis]
    if isinstance(index, slice):
        try:
            return range(extent)[index]
        except (TypeError, ValueError) as error:
            raise InputError(f"cannot index with {index}: {error}") from None
    if isinstance(index, bool) or not isinstance(index, (int, np.integer)):
        kind = type(index).__name__
        raise InputError(f"an index must be an integer, a slice, ... or None, not {kind}; see Program.gather")
    if not -extent <= index < extent:
        raise InputError(f"index {index} is out of range for axis {axis} of {list(shape)}")
    position = int(index) % extent
    return range(position, position + 1)
