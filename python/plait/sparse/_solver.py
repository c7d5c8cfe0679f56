import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from plait import _checks
from plait._arrays import Array
from plait._core import Options, cluster
from plait._core import sparse as extension
from plait._device_array import as_reals, is_on_gpu, view
from plait._errors import ConvergenceWarning, InputError
from plait._jit.libraries import is_traced, watch
from plait._keyword_types import SparsePrecond, SparseSolverKeywords
from plait._options import SOLVE, SPARSE_SOLVER, Unpack
from plait.sparse import _traced
from plait.sparse._matrix import Matrix
from plait.sparse._numbers import DType, numbers, on_gpu, to_columns, to_reals, work_dtype
from plait.sparse._preconditioner import Preconditioner, give_objects

Refresh = Literal["keep", "refresh", "rebuild"]
_Progress = Callable[[int, float], object] | None
_Record = TypeVar("_Record", bound="Attempt")


@dataclass(frozen=True, eq=False)
class Attempt:
    """The outcome of one method on one right-hand side."""

    method: str
    precond: str
    status: str
    """One of `STATUSES`."""
    iterations: int
    residual: float
    """|b - Ax| / |b|, recomputed from x."""
    history: Array = field(repr=False)
    """The residual that is compared with the tolerance, before the first iteration and after each."""
    note: str


@dataclass(frozen=True, eq=False)
class Solution(Attempt):
    """The attempt that gave x. With several right-hand sides, it is the worst of their final attempts."""

    x: Array = field(repr=False)
    attempts: list[Attempt] = field(repr=False)


def describe_failure(solution: Solution) -> str:
    message = f"{solution.method} ended with {solution.status} and a residual of {solution.residual:.1e}"
    return f"{message}; {solution.note}" if solution.note else message


def with_warning(solution: Solution) -> Solution:
    if isinstance(solution.status, str) and solution.status != "converged":
        warnings.warn(describe_failure(solution), ConvergenceWarning, stacklevel=3)
    return solution


def _check_progress(progress: object) -> None:
    if progress is not None and not callable(progress):
        raise InputError(f"progress must be a function, not {type(progress).__name__}")


def _made(kind: type[_Record], values: tuple[Any, ...]) -> _Record:
    """A frozen class sets each field by a call, which takes as long as a small solve."""
    record = object.__new__(kind)
    vars(record).update(zip(kind.__match_args__, values, strict=True))
    return record


def solution_of(best: tuple[Any, ...], x: Any, attempts: list[tuple[Any, ...]]) -> Solution:  # noqa: ANN401
    return _made(Solution, (*best, x, [_made(Attempt, attempt) for attempt in attempts]))


class Solving:
    """What a solver in one process shares with one across ranks."""

    _dtype: DType
    _core: extension.Solver | cluster.Solver

    def solve(
        self,
        b: ArrayLike,
        x0: ArrayLike | None = None,
        *,
        progress: _Progress = None,
    ) -> Solution:
        """Solves for `b`, of shape (m,), or (m, k) for k systems. Warns unless the status is "converged".

        Args:
            x0: A first guess; by default zero.
            progress: Receives each iteration's number and residual. An exception from it ends the solve.
        """
        return with_warning(self._solve(b, x0, progress, self._core.solve))

    def _solve(
        self, b: ArrayLike, x0: ArrayLike | None, progress: _Progress, function: Callable[..., Any]
    ) -> Solution:
        _check_progress(progress)
        rhs, guess = numbers(b, "b"), None if x0 is None else numbers(x0, "x0")
        work = work_dtype(self._dtype, rhs, guess)
        best, x, attempts = function(
            to_columns(rhs, work, self._dtype, "b"),
            None if guess is None else to_columns(guess, work, self._dtype, "x0"),
            progress,
        )
        if work.kind == "c":
            x = x.reshape(-1).view(work).reshape(len(x), *rhs.shape[1:])
        return solution_of(best, x, attempts)


@SPARSE_SOLVER
class Solver(Solving):
    """Solves systems with one matrix, as it was when the Solver was made. Set-up and compilation happen once.

    If A is rectangular, `rtol` bounds |A'(b - Ax)| / |A'b|. The options that a Matrix also takes are by
    default the matrix's own.

    Args:
        matrix: A Matrix, or whatever one is made from.
        precond: The name of a preconditioner, or a Preconditioner.
        coordinates: For a solid, [nodes, 2 or 3]. Each node's displacements are consecutive unknowns.
        near_null_space: Or else the vectors that the matrix nearly annihilates, as columns.
        null_space: Those that a singular matrix annihilates. They are projected out of b and x.
    """

    __module__ = "plait.sparse"

    _core: extension.Solver

    def __init__(
        self,
        matrix: object,
        *,
        precond: SparsePrecond | Preconditioner | None = SOLVE.defaults["precond"],
        coordinates: ArrayLike | None = None,
        near_null_space: ArrayLike | None = None,
        null_space: ArrayLike | None = None,
        **keywords: Unpack[SparseSolverKeywords],
    ) -> None:
        how = extension.SolverOptions()
        options = matrix._options.copy() if isinstance(matrix, Matrix) else Options()
        SPARSE_SOLVER.assign(keywords, how, options)
        if not isinstance(matrix, Matrix):
            matrix = Matrix(matrix, threads=keywords.get("threads"), max_memory=keywords.get("max_memory"))
        self._dtype = matrix.dtype
        give_objects(how, matrix.dtype, precond, coordinates, near_null_space, null_space)
        self._core = extension.Solver.of(matrix._core, how, options)
        # What a jitted function needs to append the same solve. The copy shares the matrix's memory.
        self._matrix, self._how, self._has_null_space = matrix._core.copy(), how, null_space is not None
        self._new_values: Array | None = None
        self._revision = 0

    def solve(
        self,
        b: ArrayLike,
        x0: ArrayLike | None = None,
        *,
        progress: _Progress = None,
        transpose: bool = False,
    ) -> Solution:
        """Solves for `b`, of shape (m,), or (m, k) for k systems. Warns unless the status is "converged".

        Args:
            x0: A first guess; by default zero.
            progress: Receives each iteration's number and residual. An exception from it ends the solve.
            transpose: Solves with the transpose, which is not conjugated. `direct` uses the same factors.
        """
        return with_warning(self._solve_quietly(b, x0, progress, _checks.flag(transpose, "transpose")))

    def _solve_quietly(
        self, b: ArrayLike, x0: ArrayLike | None = None, progress: _Progress = None, transpose: bool = False
    ) -> Solution:
        if (type(b) is not np.ndarray or x0 is not None) and is_traced(b, x0):
            return self._append(b, x0, progress, transpose)
        solve = self._solve_on_gpu if is_on_gpu(b) else self._solve
        return solve(b, x0, progress, self._core.solve_transposed if transpose else self._core.solve)

    def _solve_on_gpu(
        self, b: ArrayLike, x0: ArrayLike | None, progress: _Progress, function: Callable[..., Any]
    ) -> Solution:
        _check_progress(progress)
        rhs = on_gpu(b, self._dtype, "b")
        if x0 is not None and not is_on_gpu(x0):
            raise InputError("b is on a GPU, so x0 must be there too")
        guess = None if x0 is None else as_reals(on_gpu(x0, self._dtype, "x0"))
        best, x, attempts = function(as_reals(rhs), guess, progress)
        return solution_of(best, view(x, (x.shape[0], *rhs.shape[1:]), self._dtype), attempts)

    def _append(self, b: ArrayLike, x0: ArrayLike | None, progress: _Progress, transpose: bool) -> Solution:
        if progress is not None:
            raise InputError("a solve in a jitted function cannot call `progress`; return its .iterations")
        if transpose and self._has_null_space:
            raise InputError("in a jitted function, solve with a Solver of A.T, and that one's null space")
        watch(self)
        matrix = self._matrix.copy()
        if self._new_values is not None:
            matrix.set_values(self._new_values)
        return Solution(
            **_traced.solve(matrix.transposed() if transpose else matrix, self._dtype, self._how, b, x0)
        )

    def update(self, values: object, precond: Refresh = "keep") -> None:
        """Takes new values on the same pattern: a vector of them in CSR order, a Matrix or a SciPy matrix.

        Args:
            precond: "refresh" is like "rebuild", but multigrid keeps its aggregates and its compiled program.
        """
        refresh = _checks.choice(extension.Refresh, precond, "precond")
        if hasattr(values, "tocsr"):
            values = Matrix(values, dtype=self._dtype, threads=1)
        source = (
            values._core
            if isinstance(values, Matrix)
            else to_reals(numbers(values, "values"), self._dtype, "values")
        )
        self._core.update(source, refresh)
        if isinstance(source, np.ndarray):
            self._new_values = source.copy()
        else:
            self._matrix, self._new_values = source.copy(), None
        self._revision += 1


@SPARSE_SOLVER
def solve(
    matrix: object,
    b: ArrayLike,
    x0: ArrayLike | None = None,
    *,
    precond: SparsePrecond | Preconditioner | None = SOLVE.defaults["precond"],
    coordinates: ArrayLike | None = None,
    near_null_space: ArrayLike | None = None,
    null_space: ArrayLike | None = None,
    **keywords: Unpack[SparseSolverKeywords],
) -> Solution:
    """Makes a Solver, and uses it once.

    Args:
        precond: As in Solver, and so are `coordinates`, `near_null_space` and `null_space`.
    """
    solver = Solver(
        matrix,
        precond=precond,
        coordinates=coordinates,
        near_null_space=near_null_space,
        null_space=null_space,
        **keywords,
    )
    return with_warning(solver._solve_quietly(b, x0))
