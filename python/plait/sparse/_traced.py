"""Products and solves inside a jitted function."""

import functools
import warnings
from typing import Any

import numpy as np

from plait._arrays import Array
from plait._core import sparse as extension
from plait._errors import ConvergenceWarning, InputError
from plait._handle import call
from plait._jit.dispatch import Value
from plait._jit.libraries import Status, destination, from_tensor, is_traced, to_tensor, watch
from plait._jit.trace import current
from plait._jit.traced import join, lift
from plait._tensor import Tensor
from plait.sparse._numbers import DType, numbers

STATUSES = tuple(status.name for status in extension.Status)
"""The names of the statuses, indexed by the number that `SolutionTensors.status` holds."""


def vectors(x: Value, name: str) -> Array:
    """Like `numbers`, but a traced array stays one."""
    array: Array = lift(x) if is_traced(x) else numbers(x, name)
    return array


def _parts(x: Value, dtype: DType, name: str) -> list[Value]:
    """What a matrix of `dtype` takes one at a time."""
    x = lift(x)
    if x.ndim not in (1, 2):
        raise InputError(f"{name} must be a vector or a block of them, not of the shape {x.shape}")
    return [x] if dtype.kind == "c" else list(x.parts)


def product(matrix: Value, x: Value, is_transposed: bool) -> Value:
    watch(matrix)
    graph, program = destination()
    memo, key = current().memo, (id(matrix), matrix._revision, is_transposed)
    if key not in memo:
        memo[key] = extension.as_operator(graph._core, program._core, matrix._core, None, is_transposed)
    products = [
        program._op(memo[key].apply, to_tensor(part, matrix.dtype)) for part in _parts(x, matrix.dtype, "x")
    ]
    return join([from_tensor(each, matrix.dtype.kind == "c") for each in products])


def solve(
    matrix: extension.Matrix, dtype: DType, how: extension.SolverOptions, b: Value, x0: Value
) -> dict[str, Any]:
    """The fields of a Solution. Each right-hand side is a solve of its own."""
    b, x0 = lift(b), None if x0 is None else lift(x0)
    if x0 is not None:
        if x0.shape[1:] != b.shape[1:]:
            raise InputError(f"x0 of the shape {x0.shape} does not suit b of the shape {b.shape}")
        b, x0 = (lift(each, np.result_type(b.dtype, x0.dtype)) for each in (b, x0))
    outcomes: list[list[Value]] = []

    def solve_block(b: Value, x0: Value) -> Value:
        if b.ndim == 2:
            return np.stack(
                [solve_block(b[:, k], None if x0 is None else x0[:, k]) for k in range(b.shape[1])], 1
            )
        graph, program = destination()
        rhs, guess = to_tensor(b, dtype), None if x0 is None else to_tensor(x0, dtype)
        tensors, lock = call(
            extension.append_solve, graph, program, matrix, rhs, how, guess, None, None, None, "", False
        )
        x, *outcome = (Tensor._of(tensor, lock) for tensor in tensors)
        outcomes.append([from_tensor(tensor) for tensor in outcome])
        return from_tensor(x, dtype.kind == "c")

    parts = _parts(b, dtype, "b")
    guesses = [None] * len(parts) if x0 is None else _parts(x0, dtype, "x0")
    x = join([solve_block(*pair) for pair in zip(parts, guesses, strict=True)])
    statuses, iterations, residuals = zip(*outcomes, strict=True)
    worst = functools.partial(functools.reduce, np.maximum)
    return {
        "x": x,
        "status": Status(lambda: worst(statuses), STATUSES, _warn),
        "iterations": worst(iterations),
        "residual": worst(residuals),
        **{name: getattr(how, name).name for name in ("method", "precond")},
        "history": None,
        "note": "",
        "attempts": [],
    }


def _warn(statuses: list[str]) -> None:
    if statuses != ["converged"]:
        warnings.warn(f"a solve ended with {statuses[0]}", ConvergenceWarning, stacklevel=5)
