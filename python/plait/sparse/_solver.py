import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from numpy.typing import ArrayLike

from plait import _checks
from plait._arrays import Array
from plait._core import cluster
from plait._core import sparse as extension
from plait._errors import ConvergenceWarning, InputError
from plait._options import check_options
from plait.sparse._matrix import Matrix
from plait.sparse._numbers import DType, numbers, real, to_columns, to_reals, work_dtype

Method = Literal["auto", "cg", "minres", "bicgstab", "gmres", "lsqr", "direct"]
Precond = Literal["auto", "none", "jacobi", "ic0", "ilu0", "amg"]


@dataclass(frozen=True, eq=False)
class Attempt:
    """What one method made of a right-hand side."""

    method: str
    precond: str
    status: str
    """One of `STATUSES`."""
    iterations: int
    residual: float
    """|b - Ax| / |b|, recomputed from x."""
    history: Array = field(repr=False)
    """What is held against the tolerance, before the first iteration and after each."""
    note: str


@dataclass(frozen=True, eq=False)
class Solution(Attempt):
    """The attempt that gave x. With several right-hand sides, that of the one that fared worst."""

    x: Array = field(repr=False)
    attempts: list[Attempt] = field(repr=False)


def check_how(
    method: object, precond: object, rtol: object, max_iter: object, restart: object
) -> tuple[str, str, float | None, int | None, int]:
    return (
        _checks.text(method, "method"),
        "none" if precond is None else _checks.text(precond, "precond"),
        None if rtol is None else real(rtol, "rtol"),
        None if max_iter is None else _checks.integer(max_iter, "max_iter"),
        _checks.integer(restart, "restart", _checks.INT),
    )


class Solving:
    """What a solver in one process shares with one across ranks."""

    _dtype: DType
    _core: extension.Solver | cluster.Solver

    def solve(
        self,
        b: ArrayLike,
        x0: ArrayLike | None = None,
        *,
        progress: Callable[[int, float], object] | None = None,
    ) -> Solution:
        """Solves for `b`, of shape (m,), or (m, k) for k systems. Warns unless the status is "converged".

        Args:
            x0: A first guess; by default zero.
            progress: Is told each iteration's number and residual. An exception from it ends the solve.
        """
        if progress is not None and not callable(progress):
            raise InputError(f"progress must be a function, not {type(progress).__name__}")
        solution = self._solve(numbers(b, "b"), None if x0 is None else numbers(x0, "x0"), progress)
        if solution.status != "converged":
            message = (
                f"{solution.method} ended with {solution.status} and a residual of {solution.residual:.1e}"
            )
            warnings.warn(
                f"{message}; {solution.note}" if solution.note else message, ConvergenceWarning, stacklevel=2
            )
        return solution

    def _solve(
        self, rhs: Array, guess: Array | None, progress: Callable[[int, float], object] | None
    ) -> Solution:
        work = work_dtype(self._dtype, rhs, guess)
        best, x, attempts = self._core.solve(
            to_columns(rhs, work, self._dtype, "b"),
            None if guess is None else to_columns(guess, work, self._dtype, "x0"),
            progress,
        )
        x = x.reshape(-1).view(work).reshape(len(x), *rhs.shape[1:])
        return Solution(*best, x, [Attempt(*attempt) for attempt in attempts])


class Solver(Solving):
    """Solves systems with one matrix, as it was when the Solver was made. Set-up and compilation happen once.

    Args:
        matrix: A Matrix, or whatever one is made from.
        rtol: The goal is |b - Ax| <= rtol |b|, also once the system is equilibrated; or
            |A'(b - Ax)| <= rtol |A'b| if A is rectangular. By default 1e-8, and 1e-4 in single precision.
        max_iter: For each attempt. By default 10,000.
        restart: Iterations between restarts of GMRES.
        device: This, `threads` and `max_memory` are by default the matrix's.
    """

    __module__ = "plait.sparse"

    _core: extension.Solver

    def __init__(
        self,
        matrix: object,
        *,
        method: Method = "auto",
        precond: Precond | None = "auto",
        rtol: float | None = None,
        max_iter: int | None = None,
        restart: int = 30,
        device: str | None = None,
        threads: int | None = None,
        max_memory: int | None = None,
    ) -> None:
        how = check_how(method, precond, rtol, max_iter, restart)
        own = matrix if isinstance(matrix, Matrix) else Matrix(matrix, threads=threads, max_memory=max_memory)
        own_device, own_threads, _, own_memory = own._options
        options = check_options(
            own_device if device is None else device,
            own_threads if threads is None else threads,
            "strict",
            own_memory if max_memory is None else max_memory,
        )
        self._dtype = own.dtype
        self._core = extension.Solver.of(own._core, how, options)

    def update(self, values: object, precond: Literal["keep", "rebuild"] = "keep") -> None:
        """Takes new values on the same pattern: a vector of them in CSR order, a Matrix or a SciPy matrix."""
        if precond not in ("keep", "rebuild"):
            raise InputError(f"precond must be 'keep' or 'rebuild', not {precond!r}")
        if hasattr(values, "tocsr"):
            values = Matrix(values, dtype=self._dtype, threads=1)
        source = (
            values._core
            if isinstance(values, Matrix)
            else to_reals(numbers(values, "values"), self._dtype, "values")
        )
        self._core.update(source, precond == "rebuild")


def solve(
    matrix: object,
    b: ArrayLike,
    x0: ArrayLike | None = None,
    *,
    method: Method = "auto",
    precond: Precond | None = "auto",
    rtol: float | None = None,
    max_iter: int | None = None,
    restart: int = 30,
    device: str | None = None,
    threads: int | None = None,
    max_memory: int | None = None,
) -> Solution:
    """Makes a Solver, and uses it once."""
    solver = Solver(
        matrix,
        method=method,
        precond=precond,
        rtol=rtol,
        max_iter=max_iter,
        restart=restart,
        device=device,
        threads=threads,
        max_memory=max_memory,
    )
    return solver.solve(b, x0)
