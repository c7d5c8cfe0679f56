"""Matrix products, contractions and convolutions."""

import functools
import itertools
import math
import string
from collections import Counter
from typing import NamedTuple

import numpy as np

from plait import _core
from plait._errors import InputError
from plait._jit import dispatch
from plait._jit.complex_ufuncs import bilinear
from plait._jit.dispatch import Axes, Value, implements
from plait._jit.trace import current
from plait._jit.traced import FLOAT32, axes_of, emit, fresh, lift, result_type
from plait._jit.ufuncs import define

# A filter of up to this many taps is a sum of shifted slices, which fuses with the work round it.
_MOST_TAPS = 16
# A product with a vector this short, such as the weights of a pixel's colours, is likewise a sum of slices.
_MOST_MIXED = 4
# Products of up to this many terms cost less than a call of the kernel, so a stack of them goes side by side.
_MOST_TERMS, _LEAST_STACK = 256, 32


def _matmul(a: Value, b: Value) -> Value:
    a, b = lift(a), lift(b)
    if b.ndim == 1 and a.shape[-1:] == b.shape and 0 < len(b) <= _MOST_MIXED and a.dtype.char in "fd":
        return sum(a[..., k] * b[k] for k in range(len(b)))  # from zero, so that none is -0.0
    stack = a.shape[:-2]
    is_stack = math.prod(stack) >= _LEAST_STACK and b.shape[:-1] == (*stack, a.shape[-1])
    if not (is_stack and a.dtype.char in "fd" and 0 < math.prod(a.shape[-2:]) * b.shape[-1] <= _MOST_TERMS):
        return emit(_core.matmul, a, b)
    a, b = (np.moveaxis(each.reshape(-1, *each.shape[-2:]), 0, -1).copy() for each in (a, b))
    product = np.moveaxis((a[:, :, None] * b).sum(1), -1, 0).copy()
    return product.reshape(*stack, *product.shape[1:])


define("iuf", {"matmul": _matmul})
define("b", {"matmul": lambda a, b: lift(a, FLOAT32) @ lift(b, FLOAT32) > 0})
define("c", {"matmul": lambda a, b: bilinear(np.matmul, a, b)})
define(
    "biufc",
    {
        "vecdot": lambda a, b: np.einsum("...i,...i", _conjugate(a), b),
        "matvec": lambda a, b: np.einsum("...ij,...j", a, b),
        "vecmat": lambda a, b: np.einsum("...i,...ij", _conjugate(a), b),
    },
)


def _conjugate(a: Value) -> Value:
    return a.conj() if a.dtype.kind == "c" else a


class _Term(NamedTuple):
    array: Value
    labels: list[object]

    def arranged(self, *groups: list[object]) -> Value:
        """With an axis for each group of labels. A label that it lacks counts as an extent of 1."""
        order = [self.labels.index(label) for group in groups for label in group if label in self.labels]
        extents = dict(zip(self.labels, self.array.shape, strict=True))
        shape = [math.prod(extents.get(label, 1) for label in group) for group in groups]
        return fresh(self.array.transpose(order)).reshape(shape)

    def summed(self, kept: set[object]) -> "_Term":
        axes = tuple(axis for axis, label in enumerate(self.labels) if label not in kept)
        array = self.array.sum(axes, self.array.dtype) if axes else self.array
        return _Term(array, [label for label in self.labels if label in kept])


@implements("einsum")
def einsum(*operands: Value, dtype: Value = None, optimize: Value = False) -> Value:
    """Contracts pairs in turn, the one with the smallest result first."""
    inputs, output, arrays = _parse(operands)
    dtype = result_type(*map(lift, arrays)) if dtype is None else np.dtype(dtype)
    terms = [_diagonals(_Term(lift(a, dtype), labels)) for a, labels in zip(arrays, inputs, strict=True)]
    extents: dict[object, int] = {}
    for term in terms:
        for label, extent in zip(term.labels, term.array.shape, strict=True):
            if extents.get(label, 1) == 1:
                extents[label] = extent
            elif extent not in (1, extents[label]):
                raise InputError(
                    f"einsum: the subscript {label!r} has the extents {extents[label]} and {extent}"
                )
    if len(set(output)) < len(output) or not extents.keys() >= set(output):
        raise InputError("einsum: each subscript of the output must appear there once, and in an operand")
    for i, (array, labels) in enumerate(terms):  # an axis that broadcasts is left out
        kept = [label for label, extent in zip(labels, array.shape, strict=True) if extent == extents[label]]
        terms[i] = _Term(array.reshape([extents[label] for label in kept]), kept)

    def needed(*without: int) -> set[object]:
        return set(output).union(*(term.labels for i, term in enumerate(terms) if i not in without))

    def size(pair: tuple[int, int]) -> int:
        labels = {label for i in pair for label in terms[i].labels} & needed(*pair)
        return math.prod(extents[label] for label in labels)

    terms = [term.summed(needed(i)) for i, term in enumerate(terms)]
    while len(terms) > 1:
        i, j = min(itertools.combinations(range(len(terms)), 2), key=size)
        terms[i] = _contract(terms[i], terms[j], needed(i, j), extents)
        del terms[j]
    current().is_row_major = False  # NumPy's layout follows its order of work
    result = fresh(terms[0].array.transpose([terms[0].labels.index(label) for label in output]))
    if len(arrays) == 1 and len(output) == len(extents):
        for part, source in zip(result.parts, lift(arrays[0]).parts, strict=False):
            part.storage.may_alias(
                source.storage, "this einsum is a view in NumPy; assign to a .copy() of it"
            )
    return result


def _contract(a: _Term, b: _Term, kept: set[object], extents: dict[object, int]) -> _Term:
    shared = [label for label in a.labels if label in b.labels]
    batch = [label for label in shared if label in kept]
    inner = [label for label in shared if label not in kept]
    rows, columns = ([label for label in term.labels if label not in shared] for term in (a, b))
    if inner and ((rows and columns) or (not batch and (rows or columns))):
        product = a.arranged(batch, rows, inner) @ b.arranged(batch, inner, columns)
        labels = batch + rows + columns
        return _Term(product.reshape([extents[label] for label in labels]), labels)
    # Many dot products are better as a sum of products, which fuses with the work round it.
    larger, smaller = sorted((a, b), key=lambda term: -term.array.size)
    labels = larger.labels + [label for label in smaller.labels if label not in shared]
    groups = [[label] for label in labels]
    return _Term(a.arranged(*groups) * b.arranged(*groups), labels).summed(kept)


def _diagonals(term: _Term) -> _Term:
    array, labels = term
    while repeated := [label for label, count in Counter(labels).items() if count > 1]:
        first, second = [axis for axis, label in enumerate(labels) if label == repeated[0]][:2]
        if array.shape[first] != array.shape[second]:
            raise InputError(f"einsum: the subscript {repeated[0]!r} has two extents in {array.shape}")
        array = np.diagonal(array, 0, first, second)
        labels = [label for axis, label in enumerate(labels) if axis not in (first, second)] + repeated[:1]
    return _Term(array, labels)


def _parse(operands: tuple[Value, ...]) -> tuple[list[list[object]], list[object], tuple[Value, ...]]:
    """The labels of each operand and of the result. The axes under an ellipsis count back from -1."""
    if isinstance(operands[0], str):
        text, arrays = operands[0].replace(" ", "").replace("...", "*"), operands[1:]
    else:
        letters = string.ascii_uppercase + string.ascii_lowercase
        end = len(operands) // 2 * 2
        lists = [
            "".join("*" if i is ... else letters[i] for i in each)
            for each in operands[1:end:2] + operands[end:]
        ]
        arrays = operands[:end:2]
        text = "->".join([",".join(lists[: len(arrays)]), *lists[len(arrays) :]])
    left, arrow, right = text.partition("->")
    words = left.split(",")
    if len(words) != len(arrays) or set(left + right) - {*string.ascii_letters, ",", "*"}:
        raise InputError(f"einsum: the subscripts {operands[0]!r} do not suit {len(arrays)} operands")

    def spelt(word: str, rank: int) -> list[object]:
        before, star, after = word.partition("*")
        rest = rank - len(before + after)
        if rest < 0 or (rest > 0 and not star) or "*" in after:
            raise InputError(f"einsum: the subscripts {word.replace('*', '...')!r} do not suit {rank} axes")
        return [*before, *range(-rest, 0), *after]

    inputs = [spelt(word, np.ndim(a)) for word, a in zip(words, arrays, strict=True)]
    if not arrow:
        right = "*" + "".join(sorted(letter for letter in set(left) - {",", "*"} if left.count(letter) == 1))
    broadcast = {label for labels in inputs for label in labels if isinstance(label, int)}
    return inputs, spelt(right, len(right.replace("*", "")) + len(broadcast)), arrays


@implements("tensordot", "linalg.tensordot")
def tensordot(a: Value, b: Value, axes: Axes = 2) -> Value:
    a, b = lift(a), lift(b)
    left, right = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    left, right = axes_of(left, a.ndim), axes_of(right, b.ndim)
    if [a.shape[axis] for axis in left] != [b.shape[axis] for axis in right]:
        raise InputError(f"axes {left} of the shape {a.shape} do not match axes {right} of {b.shape}")
    labels = [left[right.index(axis)] if axis in right else a.ndim + axis for axis in range(b.ndim)]
    free = [label for label in [*range(a.ndim), *labels] if label not in left]
    return einsum(a, range(a.ndim), b, labels, free).copy()


@implements("dot")
def dot(a: Value, b: Value) -> Value:
    a, b = lift(a), lift(b)
    if a.ndim == 0 or b.ndim == 0:
        return fresh(a) * fresh(b)
    return a @ b if b.ndim <= 2 else tensordot(a, b, (-1, -2))


@implements("inner")
def inner(a: Value, b: Value) -> Value:
    return tensordot(a, b, (-1, -1)) if np.ndim(a) and np.ndim(b) else dot(a, b)


@implements("kron")
def kron(a: Value, b: Value) -> Value:
    a, b = lift(a), lift(b)
    rank = max(a.ndim, b.ndim)
    left, right = ((1,) * (rank - each.ndim) + each.shape for each in (a, b))
    product = a.reshape([n for m in left for n in (m, 1)]) * b.reshape([n for m in right for n in (1, m)])
    return product.reshape([m * n for m, n in zip(left, right, strict=True)])


@implements("cross", "linalg.cross")
def cross(a: Value, b: Value, *, axis: int = -1) -> Value:
    a, b = (np.moveaxis(lift(each), axis, 0) for each in (a, b))
    if (len(a), len(b)) == (2, 2):
        return a[0] * b[1] - a[1] * b[0]
    if (len(a), len(b)) != (3, 3):
        raise InputError(f"a cross product needs vectors of 3 elements, not {len(a)} and {len(b)}")
    return np.stack([a[i - 2] * b[i - 1] - a[i - 1] * b[i - 2] for i in range(3)], axis)


@implements("linalg.matrix_power")
def matrix_power(a: Value, n: int) -> Value:
    if n < 0:
        raise dispatch.unsupported("a negative power of a matrix")
    if n < 2:
        return fresh(a) if n else np.full_like(a, np.eye(a.shape[-1]))
    half = matrix_power(a, n // 2)
    return half @ half @ a if n % 2 else half @ half


@implements("correlate")
def correlate(a: Value, v: Value, mode: str = "valid") -> Value:
    a, v = np.atleast_1d(lift(a), _conjugate(lift(v)))
    return _slide(v[::-1], a[::-1], mode, flips=True) if len(v) > len(a) else _slide(a, v, mode)


@implements("convolve")
def convolve(a: Value, v: Value, mode: str = "full") -> Value:
    a, v = np.atleast_1d(lift(a), lift(v))
    return _slide(v, a[::-1], mode) if len(v) > len(a) else _slide(a, v[::-1], mode)


def _slide(signal: Value, taps: Value, mode: str, flips: bool = False) -> Value:
    """With `flips` the operands have been swapped, and NumPy centres the mode "same" from the other end."""
    if signal.ndim != 1 or taps.ndim != 1 or taps.size == 0:
        raise InputError(f"a convolution needs two vectors, not the shapes {signal.shape} and {taps.shape}")
    reach = len(taps) - 1
    same = (reach // 2, reach - reach // 2)
    widths = {"valid": (0, 0), "full": (reach, reach), "same": same if flips else same[::-1]}
    if mode not in widths:
        raise InputError(f"mode must be 'full', 'same' or 'valid', not {mode!r}")
    dtype = np.result_type(signal.dtype, taps.dtype)
    if dtype.kind == "c":
        return bilinear(functools.partial(_slide, mode=mode, flips=flips), signal, taps)
    signal, taps = lift(signal, dtype), lift(taps, dtype)
    if dtype.kind == "f" and len(taps) > _MOST_TAPS:
        window = _core.Window((), (), widths[mode][:1], widths[mode][1:])
        return emit(_core.conv, signal[None, None], taps[None, None], window, 1)[0, 0]
    signal = signal if mode == "valid" else np.pad(signal, widths[mode])
    if len(taps) > _MOST_TAPS:
        return np.lib.stride_tricks.sliding_window_view(signal, len(taps)) @ taps
    count = len(signal) - reach
    return functools.reduce(np.add, (signal[i : i + count] * tap for i, tap in enumerate(taps)))


implements("vdot")(lambda a, b: _conjugate(lift(a)).ravel() @ lift(b).ravel())
implements("outer", "linalg.outer")(lambda a, b: lift(a).ravel()[:, None] * lift(b).ravel())
implements("linalg.matmul")(lambda a, b: lift(a) @ b)
implements("linalg.multi_dot")(lambda arrays: functools.reduce(dot, arrays))
