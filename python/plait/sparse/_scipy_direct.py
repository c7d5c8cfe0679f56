"""`spsolve`, `splu` and `factorized`, as `scipy.sparse.linalg` has them."""

import warnings
from collections.abc import Callable
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import ArrayLike

from plait._arrays import Array
from plait._errors import ConvergenceWarning, InputError
from plait.sparse._matrix import Matrix
from plait.sparse._numbers import numbers
from plait.sparse._scipy_style import BadValue
from plait.sparse._solver import Solution, Solver, describe_failure, solution_of, with_warning
from plait.sparse._traced import vectors

_ORDERS = ("NATURAL", "MMD_ATA", "MMD_AT_PLUS_A", "COLAMD")


class _Singular(InputError, RuntimeError):
    """SciPy's callers catch a RuntimeError."""


class Factors:
    """A factorised matrix, in the place of SciPy's SuperLU. It does not show L, U or the permutations."""

    __module__ = "plait.sparse"

    def __init__(self, matrix: Matrix) -> None:
        self.shape = matrix.shape
        self._solver = Solver(matrix, method="direct")
        self._real_dtype = None if matrix.dtype.kind == "c" else matrix.dtype

    def solve(self, rhs: ArrayLike, trans: str = "N") -> Array:
        """Solves with the matrix ("N"), its transpose ("T") or its conjugate transpose ("H")."""
        if trans == "N" and self._takes_as_it_is(rhs):
            best, x, attempts = self._solver._core.solve(rhs, None, None)
            return x if best[2] == "converged" else with_warning(solution_of(best, x, attempts)).x
        trans = str(trans).upper()
        if trans not in ("N", "T", "H"):
            raise BadValue(f"trans must be 'N', 'T' or 'H', not {trans!r}")
        b = vectors(rhs, "rhs")
        solution = self._solve(b.conj() if trans == "H" else b, transpose=trans != "N")
        x = with_warning(solution).x
        return x.conj() if trans == "H" else x

    def _takes_as_it_is(self, b: object) -> TypeGuard[Array]:
        """A small solve takes less time than the checks and conversions that such a vector does not need."""
        return (
            type(b) is np.ndarray
            and b.shape == self.shape[:1]
            and b.dtype is self._real_dtype
            and b.flags.carray
        )

    def _solve(self, b: Array, transpose: bool = False) -> Solution:
        if b.ndim not in (1, 2) or len(b) != self.shape[0]:
            raise BadValue(f"the right-hand side must have {self.shape[0]} rows, not the shape {b.shape}")
        return self._solver._solve_quietly(b, transpose=transpose)


def splu(
    A: object,
    permc_spec: str | None = None,
    diag_pivot_thresh: float | None = None,
    relax: int | None = None,
    panel_size: int | None = None,
    options: dict[str, object] | None = None,
) -> Factors:
    """Factorises a square matrix. Raises a RuntimeError if it is exactly singular.

    The other arguments tune SuperLU, and are passed over: Plait chooses its own order and pivots.
    """
    factors = Factors(_square(A, permc_spec))
    if factors._solver._core.has_zero_pivot():
        raise _Singular("Factor is exactly singular")
    return factors


def factorized(A: object) -> Callable[[ArrayLike], Array]:
    """Factorises a square matrix, and returns a function that solves with it."""
    return splu(A).solve


def spsolve(A: object, b: Any, permc_spec: str | None = None, use_umfpack: bool = True) -> Any:  # noqa: ANN401
    """Solves Ax = b by the direct method. A single column gives a vector, and a sparse block a sparse one.

    If A is exactly singular and no solution is found, x is all NaN, with SciPy's MatrixRankWarning.
    `permc_spec` and `use_umfpack` are passed over: Plait chooses its own order.
    """
    is_sparse = hasattr(b, "toarray")
    rhs = numbers(b.toarray() if is_sparse else b, "b")
    is_vector = rhs.shape[1:] in ((), (1,))
    # As in SciPy, the precision is the greater of the two.
    is_double = np.promote_types(rhs.dtype, np.float32).char not in "fF"
    factors = Factors(_square(A, permc_spec, is_double))
    solution = factors._solve(rhs.reshape(-1) if is_vector else rhs)
    x = solution.x
    if solution.status == "singular" and factors._solver._core.has_zero_pivot():
        from scipy.sparse.linalg import MatrixRankWarning

        warnings.warn("Matrix is exactly singular", MatrixRankWarning, stacklevel=2)
        x = np.full_like(x, np.nan)
    elif solution.status != "converged":
        warnings.warn(describe_failure(solution), ConvergenceWarning, stacklevel=2)
    if is_sparse and not is_vector:
        return type(A if getattr(A, "format", None) in ("csr", "csc") else b.tocsc())(x)  # type: ignore[call-arg]
    return x


def _square(source: object, order: str | None, is_double: bool = False) -> Matrix:
    if order is not None and str(order).upper() not in _ORDERS:
        raise BadValue(f"permc_spec must be one of {_ORDERS}, not {order!r}")
    matrix = source if isinstance(source, Matrix) else Matrix(source)
    if matrix.shape[0] != matrix.shape[1]:
        raise BadValue(f"the matrix must be square, not of shape {matrix.shape}")
    if is_double and matrix.dtype.char in "fF":
        return Matrix(matrix, dtype=np.float64, **matrix._keywords())
    return matrix
