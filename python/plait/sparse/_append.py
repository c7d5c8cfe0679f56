"""Products and solves as parts of the caller's program."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from plait import _checks, _core
from plait._core import sparse as extension
from plait._errors import InputError
from plait._graph import Graph
from plait._handle import call
from plait._keyword_types import AppendSolveKeywords, SparsePrecond
from plait._options import APPEND_SOLVE, SOLVE, Unpack
from plait._program import Program
from plait._tensor import Tensor
from plait.sparse._matrix import Matrix
from plait.sparse._preconditioner import Preconditioner, give_objects

Operator = Callable[[Program, Tensor], Tensor]
"""Appends the product of some linear map and a tensor to a Program, and returns it."""


@dataclass(frozen=True)
class SolutionTensors:
    x: Tensor
    status: Tensor
    iterations: Tensor
    residual: Tensor


def as_operator(
    graph: Graph, program: Program, matrix: Matrix, values: Tensor | None = None, *, transposed: bool = False
) -> Operator:
    """A function that appends products with `matrix`. Complex tensors have a last axis of 2.

    `values`, in CSR order, stand in for the matrix's own, as they are at this point of `program`.
    """
    if not isinstance(matrix, Matrix):
        raise InputError(f"matrix must be a plait.sparse.Matrix, not {type(matrix).__name__}")
    core = Program._check(program, "program")._append(
        lambda into, owner, *rest: extension.as_operator(owner, into, *rest),
        Graph._check(graph, "graph"),
        matrix._core,
        _tensor(values, "values"),
        _checks.flag(transposed, "transposed"),
    )
    return lambda into, x: Program._check(into, "program")._op(core.apply, Tensor._check(x, "x"))


@APPEND_SOLVE
def append_solve(
    graph: Graph,
    program: Program,
    matrix: Matrix | Operator,
    b: Tensor,
    *,
    precond: SparsePrecond | Preconditioner | Operator | None = SOLVE.defaults["precond"],
    x0: Tensor | None = None,
    values: Tensor | None = None,
    transposed: Operator | None = None,
    history_stream: str = "",
    is_complex: bool = False,
    coordinates: ArrayLike | None = None,
    near_null_space: ArrayLike | None = None,
    null_space: ArrayLike | None = None,
    **keywords: Unpack[AppendSolveKeywords],
) -> SolutionTensors:
    """Appends one method for one right-hand side, with no fallback.

    A failure raises from `Engine.run`, unless the program reads `status`. Your own `max_iter` is no failure.

    Args:
        precond: A name, a Preconditioner, or an operator that approximates the inverse of the matrix.
        values: As in `as_operator`. Jacobi follows them; other preconditioners use the Matrix's own.
        transposed: For LSQR on an operator.
        history_stream: If named, a stream that is sent each iteration's number and residual, as two float64.
        is_complex: Whether the operators are complex, which lets BiCGSTAB and GMRES work in complex numbers.
        coordinates: As in Solver, and so are `near_null_space` and `null_space`.
    """
    Graph._check(graph, "graph")
    Program._check(program, "program")
    how = extension.SolverOptions()
    SOLVE.assign(keywords, how)
    dtype = matrix.dtype if isinstance(matrix, Matrix) else np.dtype(float)
    give_objects(
        how, dtype, "auto" if callable(precond) else precond, coordinates, near_null_space, null_space
    )

    def adapted(operator: object, name: str) -> Callable[[_core.Tensor], tuple[_core.Program, _core.Tensor]]:
        if not callable(operator):
            raise InputError(
                f"{name} must be a function of a Program and a Tensor, not {type(operator).__name__}"
            )

        def apply(x: _core.Tensor) -> tuple[_core.Program, _core.Tensor]:
            work = Program()
            y = Tensor._check(operator(work, Tensor._of(x, graph._lock)), f"the result of {name}")
            return work._core, y._core

        return apply

    work = Program()
    tensors, work._lock = call(
        extension.append_solve,
        graph,
        work,
        matrix._core if isinstance(matrix, Matrix) else adapted(matrix, "matrix, unless it is a Matrix,"),
        Tensor._check(b, "b"),
        how,
        _tensor(x0, "x0"),
        _tensor(values, "values"),
        adapted(precond, "precond") if callable(precond) else None,
        None if transposed is None else adapted(transposed, "transposed"),
        _checks.text(history_stream, "history_stream"),
        _checks.flag(is_complex, "is_complex"),
    )
    program.append(work)
    return SolutionTensors(*(Tensor._of(tensor, graph._lock) for tensor in tensors))


def _tensor(value: object, name: str) -> Tensor | None:
    return None if value is None else Tensor._check(value, name)
