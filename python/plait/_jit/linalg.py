"""Dense solves, for stacks of small matrices. Each is a compiled loop over the columns."""

import math

import numpy as np

from plait._errors import InputError
from plait._jit.dispatch import Value, implements
from plait._jit.loop import iterate
from plait._jit.traced import FLOAT64, broadcast_shapes, lift

_LEAST_WIDTH = 32


def _square(a: Value, *others: Value) -> list[Value]:
    """The operands in the type that NumPy solves in."""
    arrays = [lift(each) for each in (a, *others)]
    if arrays[0].ndim < 2 or arrays[0].shape[-1] != arrays[0].shape[-2]:
        raise InputError(f"the last two axes must make a square matrix, not those of {arrays[0].shape}")
    dtype = np.result_type(*(each.dtype if each.dtype.kind in "fc" else FLOAT64 for each in arrays))
    return [lift(each, dtype) for each in arrays]


def _eliminate(table: Value) -> tuple[Value, Value]:
    """Gauss-Jordan elimination with partial pivoting. Gives the columns past the square, and the pivots.

    A pivot is negated where it took a swap of rows, so their product is the determinant.
    """
    *batch, count, width = table.shape
    # Work is quickest along the last axis, so that takes the stack if its matrices are narrow.
    stack = math.prod(batch)
    lanes = stack if width < min(stack, _LEAST_WIDTH) else 1
    table = table.reshape(1 if lanes > 1 else stack, lanes, count, width).transpose(0, 2, 3, 1).copy()
    rows = np.arange(count)[:, None]

    def step(table: Value, pivots: Value, k: Value) -> tuple[Value, ...]:
        best = np.where(rows >= k, abs(table[:, :, k]), -1).argmax(1, keepdims=True)
        chosen = np.take_along_axis(table, best[:, None], 1)
        table = np.where((rows == best)[:, :, None], table[:, k, None], table)
        pivot = chosen[:, :, k]
        scaled = chosen / pivot[:, None]
        table = np.where((rows == k)[:, None], scaled, table - table[:, :, k, None] * scaled)
        return table, np.where(rows == k, np.where(best == k, pivot, -pivot), pivots), k + 1

    table, pivots, _ = iterate(step, (table, np.ones_like(table, shape=(len(table), count, lanes)), 0), count)
    rest = table[:, :, count:].transpose(0, 3, 1, 2).copy().reshape(*batch, count, width - count)
    pivots = pivots.transpose(0, 2, 1).reshape(*batch, count)
    # What follows a pivot of zero is NaN.
    return rest, np.where(np.logical_or.accumulate(pivots == 0, -1), 0, pivots)


@implements("linalg.solve")
def solve(a: Value, b: Value) -> Value:
    a, b = _square(a, b)
    if b.ndim == 1:
        return solve(a, b[:, None])[..., 0]
    if b.shape[-2:-1] != a.shape[-1:]:
        raise InputError(f"a right-hand side of the shape {b.shape} does not suit a matrix of {a.shape}")
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return _eliminate(
        np.concatenate([np.broadcast_to(each, batch + each.shape[-2:]) for each in (a, b)], -1)
    )[0]


@implements("linalg.inv")
def inv(a: Value) -> Value:
    (a,) = _square(a)
    return solve(a, np.eye(a.shape[-1], dtype=a.dtype))


@implements("linalg.det")
def det(a: Value) -> Value:
    return _eliminate(*_square(a))[1].prod(-1)


@implements("linalg.cholesky")
def cholesky(a: Value, *, upper: bool = False) -> Value:
    if upper:
        return cholesky(a.mT).mT
    (a,) = _square(a)
    rows = np.arange(a.shape[-1])

    def step(rest: Value, factor: Value, k: Value) -> tuple[Value, ...]:
        column = np.where(rows >= k, rest[..., k] / np.sqrt(rest[..., k, k, None].real), 0)[..., None]
        return rest - column * column.mT.conj(), np.where(rows == k, column, factor), k + 1

    return iterate(step, (a, np.zeros_like(a), 0), len(rows))[1]
