"""The ops of a Program."""

import enum
from collections.abc import Callable, Sequence
from typing import Literal, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from plait import _checks, _core
from plait._arrays import dtype_name
from plait._errors import InputError
from plait._handle import Handle, call
from plait._tensor import Tensor

Operand = Tensor | float | np.integer | np.floating | np.bool_
"""A tensor, or a number that takes the type of the tensor beside it."""
Reduction = Literal["sum", "mean", "product", "min", "max"]
PadMode = Literal["constant", "edge", "reflect", "wrap", "symmetric"]

_Result = TypeVar("_Result")
_Enum = TypeVar("_Enum", bound=enum.Enum)


class Ops(Handle[_core.Program]):
    """Each op checks its operands, appends work to the Program, and returns the result."""

    def _append(self, statement: Callable[..., _Result], *arguments: object) -> _Result:
        result, lock = call(statement, self, *arguments)
        self._lock = self._lock or lock
        return result

    def _op(self, op: Callable[..., _core.Tensor], *arguments: object) -> Tensor:
        return Tensor._of(self._append(op, *arguments), self._lock)

    # Element-wise. Operands have one type and broadcast by NumPy's rules. Integers wrap round; NaN spreads.

    def neg(self, x: Tensor) -> Tensor:
        """-x."""
        return self._op(_core.neg, Tensor._check(x, "x"))

    def abs(self, x: Tensor) -> Tensor:
        """The absolute value."""
        return self._op(_core.abs, Tensor._check(x, "x"))

    def sqrt(self, x: Tensor) -> Tensor:
        """The square root."""
        return self._op(_core.sqrt, Tensor._check(x, "x"))

    def exp(self, x: Tensor) -> Tensor:
        """The exponential."""
        return self._op(_core.exp, Tensor._check(x, "x"))

    def expm1(self, x: Tensor) -> Tensor:
        """exp(x) - 1, which is accurate near 0."""
        return self._op(_core.expm1, Tensor._check(x, "x"))

    def log(self, x: Tensor) -> Tensor:
        """The natural logarithm."""
        return self._op(_core.log, Tensor._check(x, "x"))

    def log1p(self, x: Tensor) -> Tensor:
        """log(1 + x), which is accurate near 0."""
        return self._op(_core.log1p, Tensor._check(x, "x"))

    def sin(self, x: Tensor) -> Tensor:
        """The sine."""
        return self._op(_core.sin, Tensor._check(x, "x"))

    def cos(self, x: Tensor) -> Tensor:
        """The cosine."""
        return self._op(_core.cos, Tensor._check(x, "x"))

    def tan(self, x: Tensor) -> Tensor:
        """The tangent."""
        return self._op(_core.tan, Tensor._check(x, "x"))

    def asin(self, x: Tensor) -> Tensor:
        """The inverse sine."""
        return self._op(_core.asin, Tensor._check(x, "x"))

    def acos(self, x: Tensor) -> Tensor:
        """The inverse cosine."""
        return self._op(_core.acos, Tensor._check(x, "x"))

    def atan(self, x: Tensor) -> Tensor:
        """The inverse tangent."""
        return self._op(_core.atan, Tensor._check(x, "x"))

    def sinh(self, x: Tensor) -> Tensor:
        """The hyperbolic sine."""
        return self._op(_core.sinh, Tensor._check(x, "x"))

    def cosh(self, x: Tensor) -> Tensor:
        """The hyperbolic cosine."""
        return self._op(_core.cosh, Tensor._check(x, "x"))

    def tanh(self, x: Tensor) -> Tensor:
        """The hyperbolic tangent."""
        return self._op(_core.tanh, Tensor._check(x, "x"))

    def asinh(self, x: Tensor) -> Tensor:
        """The inverse hyperbolic sine."""
        return self._op(_core.asinh, Tensor._check(x, "x"))

    def acosh(self, x: Tensor) -> Tensor:
        """The inverse hyperbolic cosine."""
        return self._op(_core.acosh, Tensor._check(x, "x"))

    def atanh(self, x: Tensor) -> Tensor:
        """The inverse hyperbolic tangent."""
        return self._op(_core.atanh, Tensor._check(x, "x"))

    def erf(self, x: Tensor) -> Tensor:
        """The error function."""
        return self._op(_core.erf, Tensor._check(x, "x"))

    def erfc(self, x: Tensor) -> Tensor:
        """1 - erf(x), which is accurate for large x."""
        return self._op(_core.erfc, Tensor._check(x, "x"))

    def sigmoid(self, x: Tensor) -> Tensor:
        """1 / (1 + exp(-x))."""
        return self._op(_core.sigmoid, Tensor._check(x, "x"))

    def relu(self, x: Tensor) -> Tensor:
        """max(x, 0)."""
        return self._op(_core.relu, Tensor._check(x, "x"))

    def floor(self, x: Tensor) -> Tensor:
        """Rounds down."""
        return self._op(_core.floor, Tensor._check(x, "x"))

    def ceil(self, x: Tensor) -> Tensor:
        """Rounds up."""
        return self._op(_core.ceil, Tensor._check(x, "x"))

    def round(self, x: Tensor) -> Tensor:
        """Rounds to the nearest integer; halves go to the even neighbour."""
        return self._op(_core.round, Tensor._check(x, "x"))

    def logical_not(self, x: Tensor) -> Tensor:
        """Negates booleans."""
        return self._op(_core.logical_not, Tensor._check(x, "x"))

    def add(self, a: Operand, b: Operand) -> Tensor:
        """a + b."""
        return self._op(_core.add, _operand(a, "a"), _operand(b, "b"))

    def sub(self, a: Operand, b: Operand) -> Tensor:
        """a - b."""
        return self._op(_core.sub, _operand(a, "a"), _operand(b, "b"))

    def mul(self, a: Operand, b: Operand) -> Tensor:
        """a * b."""
        return self._op(_core.mul, _operand(a, "a"), _operand(b, "b"))

    def div(self, a: Operand, b: Operand) -> Tensor:
        """a / b. Integer division truncates towards zero, and by zero is an error at run time."""
        return self._op(_core.div, _operand(a, "a"), _operand(b, "b"))

    def rem(self, a: Operand, b: Operand) -> Tensor:
        """The remainder of truncating division, with the sign of `a`."""
        return self._op(_core.rem, _operand(a, "a"), _operand(b, "b"))

    def pow(self, a: Operand, b: Operand) -> Tensor:
        """a ** b."""
        return self._op(_core.pow, _operand(a, "a"), _operand(b, "b"))

    def atan2(self, a: Operand, b: Operand) -> Tensor:
        """The angle of the point (b, a)."""
        return self._op(_core.atan2, _operand(a, "a"), _operand(b, "b"))

    def bitwise_and(self, a: Operand, b: Operand) -> Tensor:
        """a & b, of integers."""
        return self._op(_core.bitwise_and, _operand(a, "a"), _operand(b, "b"))

    def bitwise_or(self, a: Operand, b: Operand) -> Tensor:
        """a | b, of integers."""
        return self._op(_core.bitwise_or, _operand(a, "a"), _operand(b, "b"))

    def bitwise_xor(self, a: Operand, b: Operand) -> Tensor:
        """a ^ b, of integers."""
        return self._op(_core.bitwise_xor, _operand(a, "a"), _operand(b, "b"))

    def shift_left(self, a: Operand, b: Operand) -> Tensor:
        """a << b, of unsigned integers. Shifting by the width or more gives 0."""
        return self._op(_core.shift_left, _operand(a, "a"), _operand(b, "b"))

    def shift_right(self, a: Operand, b: Operand) -> Tensor:
        """a >> b, likewise."""
        return self._op(_core.shift_right, _operand(a, "a"), _operand(b, "b"))

    def minimum(self, a: Operand, b: Operand) -> Tensor:
        """The smaller of each pair."""
        return self._op(_core.minimum, _operand(a, "a"), _operand(b, "b"))

    def maximum(self, a: Operand, b: Operand) -> Tensor:
        """The larger of each pair."""
        return self._op(_core.maximum, _operand(a, "a"), _operand(b, "b"))

    def equal(self, a: Operand, b: Operand) -> Tensor:
        """a == b, as booleans."""
        return self._op(_core.equal, _operand(a, "a"), _operand(b, "b"))

    def less(self, a: Operand, b: Operand) -> Tensor:
        """a < b, as booleans."""
        return self._op(_core.less, _operand(a, "a"), _operand(b, "b"))

    def less_equal(self, a: Operand, b: Operand) -> Tensor:
        """a <= b, as booleans."""
        return self._op(_core.less_equal, _operand(a, "a"), _operand(b, "b"))

    def logical_and(self, a: Tensor, b: Tensor) -> Tensor:
        """a & b, of booleans."""
        return self._op(_core.logical_and, Tensor._check(a, "a"), Tensor._check(b, "b"))

    def logical_or(self, a: Tensor, b: Tensor) -> Tensor:
        """a | b, of booleans."""
        return self._op(_core.logical_or, Tensor._check(a, "a"), Tensor._check(b, "b"))

    def clamp(self, x: Tensor, low: Operand, high: Operand) -> Tensor:
        """Limits `x` to [low, high]."""
        return self._op(_core.clamp, Tensor._check(x, "x"), _operand(low, "low"), _operand(high, "high"))

    def where(self, condition: Tensor, a: Operand, b: Operand) -> Tensor:
        """`a` where `condition` is true, and `b` elsewhere."""
        Tensor._check(condition, "condition")
        return self._op(_core.where, condition, _operand(a, "a"), _operand(b, "b"))

    def cast(self, x: Tensor, dtype: DTypeLike) -> Tensor:
        """Floats become integers by truncation, saturating at the type's range; NaN becomes 0."""
        return self._op(_core.cast, Tensor._check(x, "x"), dtype_name(dtype))

    # Along axes.

    def reduce(
        self,
        reduction: Reduction,
        x: Tensor,
        axes: _checks.Integers | None = None,
        *,
        keep_dims: bool = False,
    ) -> Tensor:
        """Reduces over `axes`, by default all. They are dropped, or with `keep_dims` left with extent 1."""
        kind = _member(_core.Reduction, reduction, "reduction")
        Tensor._check(x, "x")
        axes = _checks.integers(range(x.rank) if axes is None else axes, "axes", _checks.INT)
        return self._op(_core.reduce, kind, x, axes, _checks.flag(keep_dims, "keep_dims"))

    def argmax(self, x: Tensor, axis: int, *, keep_dims: bool = False) -> Tensor:
        """The first position of the largest value along `axis`, as int64. NaN counts as the largest."""
        keep_dims = _checks.flag(keep_dims, "keep_dims")
        return self._op(_core.argmax, Tensor._check(x, "x"), _checks.axis(axis), keep_dims)

    def argmin(self, x: Tensor, axis: int, *, keep_dims: bool = False) -> Tensor:
        """The first position of the smallest value along `axis`, as int64. NaN counts as the smallest."""
        keep_dims = _checks.flag(keep_dims, "keep_dims")
        return self._op(_core.argmin, Tensor._check(x, "x"), _checks.axis(axis), keep_dims)

    def softmax(self, x: Tensor, axis: int = -1) -> Tensor:
        """exp(x), scaled to sum to 1 along `axis`."""
        return self._op(_core.softmax, Tensor._check(x, "x"), _checks.axis(axis))

    def cumsum(self, x: Tensor, axis: int) -> Tensor:
        """The running sum along `axis`, in the type of `x`."""
        return self._op(_core.cumsum, Tensor._check(x, "x"), _checks.axis(axis))

    def cumprod(self, x: Tensor, axis: int) -> Tensor:
        """The running product along `axis`, in the type of `x`."""
        return self._op(_core.cumprod, Tensor._check(x, "x"), _checks.axis(axis))

    def sort(self, x: Tensor, axis: int = -1, *, descending: bool = False) -> Tensor:
        """Sorts along `axis`. NaN is larger than any number."""
        descending = _checks.flag(descending, "descending")
        return self._op(_core.sort, Tensor._check(x, "x"), _checks.axis(axis), descending)

    def argsort(self, x: Tensor, axis: int = -1, *, descending: bool = False) -> Tensor:
        """The int64 positions along `axis` that would sort `x`. Equal elements keep their order."""
        descending = _checks.flag(descending, "descending")
        return self._op(_core.argsort, Tensor._check(x, "x"), _checks.axis(axis), descending)

    def top_k(self, x: Tensor, k: int, axis: int = -1, *, largest: bool = True) -> tuple[Tensor, Tensor]:
        """The `k` largest or smallest values along `axis`, the most extreme first, and their positions."""
        arguments = _checks.integer(k, "k"), _checks.axis(axis), _checks.flag(largest, "largest")
        values, indices = self._append(_core.top_k, Tensor._check(x, "x"), *arguments)
        return Tensor._of(values, self._lock), Tensor._of(indices, self._lock)

    def head(self, x: Tensor, axis: int, length: Tensor) -> Tensor:
        """The first `length` positions of `axis`, where `length` is one integer known only at run time.

        The shape of the result stays that of `x`, and is its capacity. More than there are is an error at
        run time. Tensors can be combined along such an axis if one is cut to the `length_of` the other.
        """
        return self._op(
            _core.head, Tensor._check(x, "x"), _checks.axis(axis), Tensor._check(length, "length")
        )

    # Fourier transforms. A complex tensor is a real one with a last axis of 2, which `axis` does not count.

    def fft(self, x: Tensor, axis: int = -1) -> Tensor:
        """NumPy's `fft`, of a tensor whose last axis is its real and imaginary parts."""
        return self._op(_core.fft, Tensor._check(x, "x"), _checks.axis(axis))

    def ifft(self, x: Tensor, axis: int = -1) -> Tensor:
        """The inverse of `fft`."""
        return self._op(_core.ifft, Tensor._check(x, "x"), _checks.axis(axis))

    def rfft(self, x: Tensor, axis: int = -1) -> Tensor:
        """The first n // 2 + 1 terms of the transform of a real tensor. The result gains a last axis of 2."""
        return self._op(_core.rfft, Tensor._check(x, "x"), _checks.axis(axis))

    def irfft(self, x: Tensor, length: int, axis: int = -1) -> Tensor:
        """The real tensor of that `length` whose `rfft` is `x`."""
        arguments = _checks.integer(length, "length"), _checks.axis(axis)
        return self._op(_core.irfft, Tensor._check(x, "x"), *arguments)

    # Indexing.

    def gather(self, x: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
        """NumPy's `take`. Negative indices count from the end; one out of range is an error at run time."""
        Tensor._check(indices, "indices")
        return self._op(_core.gather, Tensor._check(x, "x"), indices, _checks.axis(axis))

    def scatter(
        self,
        x: Tensor,
        indices: Tensor,
        updates: Operand,
        axis: int = 0,
        *,
        reduction: Reduction | None = None,
    ) -> Tensor:
        """A copy of `x` with `updates` put where `gather` would read, as by NumPy's `x[indices] = updates`.

        Where an index repeats, the last update wins. With a `reduction`, each element is instead reduced
        together with all its updates, as by `np.add.at`. The mean of integers is rounded down.
        """
        return self._put(_core.scatter, x, indices, updates, axis, reduction)

    def take_along_axis(self, x: Tensor, indices: Tensor, axis: int) -> Tensor:
        """NumPy's `take_along_axis`, and PyTorch's `gather`: an element of `x` for each of `indices`."""
        Tensor._check(indices, "indices")
        return self._op(_core.take_along_axis, Tensor._check(x, "x"), indices, _checks.axis(axis))

    def put_along_axis(
        self, x: Tensor, indices: Tensor, updates: Operand, axis: int, *, reduction: Reduction | None = None
    ) -> Tensor:
        """Like `scatter`, but puts `updates` where `take_along_axis` would read. It returns a copy of `x`."""
        return self._put(_core.put_along_axis, x, indices, updates, axis, reduction)

    def _put(
        self,
        op: Callable[..., _core.Tensor],
        x: Tensor,
        indices: Tensor,
        updates: Operand,
        axis: int,
        reduction: Reduction | None,
    ) -> Tensor:
        operands = Tensor._check(x, "x"), Tensor._check(indices, "indices"), _operand(updates, "updates")
        kind = None if reduction is None else _member(_core.Reduction, reduction, "reduction")
        return self._op(op, *operands, _checks.axis(axis), kind)

    def pad(
        self,
        x: Tensor,
        pad_width: _checks.Integers | Sequence[Sequence[int]],
        mode: PadMode = "constant",
        *,
        constant_values: Operand = 0,
    ) -> Tensor:
        """NumPy's `pad`.

        Args:
            pad_width: One width, one pair (before, after), or such a pair for each axis.
            constant_values: The one number or scalar tensor that the mode "constant" fills with.
        """
        before, after = _pad_widths(pad_width, Tensor._check(x, "x").rank)
        fill = _operand(constant_values, "constant_values")
        return self._op(_core.pad, x, before, after, _member(_core.PadMode, mode, "mode"), fill)

    # Products and windows.

    def matmul(self, a: Tensor, b: Tensor) -> Tensor:
        """NumPy's `matmul`: vectors, matrices and broadcast batches of them."""
        return self._op(_core.matmul, Tensor._check(a, "a"), Tensor._check(b, "b"))

    def conv(
        self,
        x: Tensor,
        weights: Tensor,
        *,
        strides: Sequence[int] = (),
        dilations: Sequence[int] = (),
        pad_before: Sequence[int] = (),
        pad_after: Sequence[int] = (),
        groups: int = 1,
    ) -> Tensor:
        """Cross-correlates x [batch, channels, space...] with [features, channels / groups, kernel...].

        There are one to three spatial axes, and each list has an entry for each. Strides and dilations are 1
        by default, and padding 0. An `add` of a bias that follows is fused into it.
        """
        window = _window(strides=strides, dilations=dilations, pad_before=pad_before, pad_after=pad_after)
        Tensor._check(weights, "weights")
        return self._op(_core.conv, Tensor._check(x, "x"), weights, window, _checks.integer(groups, "groups"))

    def conv_transpose(
        self,
        x: Tensor,
        weights: Tensor,
        *,
        strides: Sequence[int] = (),
        dilations: Sequence[int] = (),
        pad_before: Sequence[int] = (),
        pad_after: Sequence[int] = (),
        output_padding: Sequence[int] = (),
        groups: int = 1,
    ) -> Tensor:
        """The transpose of `conv` with the same weights, here [channels, features / groups, kernel...].

        The padding is cropped from the result, and `output_padding` lengthens each spatial axis at its end.
        """
        window = _window(strides=strides, dilations=dilations, pad_before=pad_before, pad_after=pad_after)
        operands = Tensor._check(x, "x"), Tensor._check(weights, "weights")
        extra = _checks.integers(output_padding, "output_padding")
        return self._op(_core.conv_transpose, *operands, window, _checks.integer(groups, "groups"), extra)

    def max_pool(
        self,
        x: Tensor,
        kernel: Sequence[int],
        *,
        strides: Sequence[int] = (),
        dilations: Sequence[int] = (),
        pad_before: Sequence[int] = (),
        pad_after: Sequence[int] = (),
    ) -> Tensor:
        """The maximum of each window, which slides as in `conv`. Padding takes no part."""
        window = _window(strides=strides, dilations=dilations, pad_before=pad_before, pad_after=pad_after)
        return self._op(_core.max_pool, Tensor._check(x, "x"), _checks.integers(kernel, "kernel"), window)

    def average_pool(
        self,
        x: Tensor,
        kernel: Sequence[int],
        *,
        strides: Sequence[int] = (),
        dilations: Sequence[int] = (),
        pad_before: Sequence[int] = (),
        pad_after: Sequence[int] = (),
    ) -> Tensor:
        """The mean of each window, which slides as in `conv`. Padding takes no part."""
        window = _window(strides=strides, dilations=dilations, pad_before=pad_before, pad_after=pad_after)
        return self._op(_core.average_pool, Tensor._check(x, "x"), _checks.integers(kernel, "kernel"), window)


def _operand(value: object, name: str) -> Tensor | int | float:
    if isinstance(value, Tensor):
        return value
    if isinstance(value, (float, np.floating)):
        return float(value)
    if isinstance(value, (int, np.integer, np.bool_)):
        return _checks.integer(int(value), name)
    kind = type(value).__name__
    raise InputError(f"{name} must be a Tensor or a number, not {kind}; Graph.constant makes one of an array")


def _member(members: type[_Enum], value: object, name: str) -> _Enum:
    if not isinstance(value, str) or value not in members.__members__:
        raise InputError(f"{name} must be one of {tuple(members.__members__)}, not {value!r}")
    return members[value]


def _pad_widths(pad_width: object, rank: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The widths before and after each axis."""
    try:
        pairs = np.broadcast_to(np.array(pad_width, object), (rank, 2))
    except ValueError:
        raise InputError(
            f"pad_width must be a number, a pair, or a pair for each of the {rank} axes, not {pad_width!r}"
        ) from None
    widths = tuple(_checks.integer(width, "each of pad_width") for width in pairs.flat)
    return widths[::2], widths[1::2]


def _window(**lists: Sequence[int]) -> _core.Window:
    return _core.Window(*(_checks.integers(values, name) for name, values in lists.items()))
