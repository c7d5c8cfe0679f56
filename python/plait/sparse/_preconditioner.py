import numpy as np
from numpy.typing import ArrayLike

from plait._arrays import Array
from plait._core import sparse as extension
from plait._errors import InputError
from plait._keyword_types import CompileKeywords, SparsePrecond
from plait._options import COMPILE, SOLVE, Unpack
from plait.sparse._matrix import Matrix
from plait.sparse._numbers import DType, complex_dtype, numbers, to_columns, to_reals, work_dtype


@COMPILE
class Preconditioner:
    """An approximate inverse of a square matrix: a LinearOperator for SciPy, and a Solver's `precond`.

    Args:
        matrix: A Matrix, or whatever one is made from.
        coordinates: As in Solver, and so is `near_null_space`.
    """

    __module__ = "plait.sparse"
    __array_ufunc__ = None

    def __init__(
        self,
        matrix: object,
        kind: SparsePrecond = "auto",
        *,
        coordinates: ArrayLike | None = None,
        near_null_space: ArrayLike | None = None,
        **keywords: Unpack[CompileKeywords],
    ) -> None:
        if not isinstance(matrix, Matrix) or keywords:
            matrix = Matrix(matrix, **keywords)
        how = extension.SolverOptions()
        give_objects(how, matrix.dtype, kind, coordinates, near_null_space)
        self._core = extension.Preconditioner.of(matrix._core, how)
        self.shape, self.dtype = matrix.shape, matrix.dtype
        self.kind, self._is_symmetric, self.note = self._core.facts()

    def matvec(self, x: ArrayLike) -> Array:
        """About the inverse of the matrix times a vector or a block."""
        given = numbers(x, "x")
        y = np.empty(given.shape, work_dtype(self.dtype, given))
        self._core.vmult(*(to_columns(array, y.dtype, self.dtype, "x") for array in (y, given)))
        return y

    def rmatvec(self, x: ArrayLike) -> Array:
        """The conjugate transpose times x, if that is the same."""
        if not self._is_symmetric:
            raise NotImplementedError(
                "this preconditioner is not symmetric; make one of the transposed matrix"
            )
        return self.matvec(x)

    __matmul__ = dot = matmat = matvec
    rmatmat = rmatvec

    def __repr__(self) -> str:
        return f"<plait.sparse.Preconditioner {self.kind} {self.dtype} {self.shape}>"


def give_objects(
    how: extension.SolverOptions,
    dtype: DType,
    precond: SparsePrecond | Preconditioner | None,
    coordinates: ArrayLike | None = None,
    near_null_space: ArrayLike | None = None,
    null_space: ArrayLike | None = None,
) -> None:
    """Sets the options that may be more than a name or a number, for a matrix of `dtype`."""

    def reals(value: ArrayLike | None, name: str, is_complex: bool) -> Array | None:
        if value is None:
            return None
        array = numbers(value, name)
        if array.ndim == 0:
            raise InputError(f"{name} must be an array, not one number")
        precision = np.dtype(np.float32 if array.dtype.char in "fF" else np.float64)
        return to_reals(array, complex_dtype(precision) if is_complex else precision, name)

    if not isinstance(precond, Preconditioner):
        SOLVE.assign({"precond": precond}, how)
        if coordinates is None and near_null_space is None and null_space is None:
            return
    extension.give_objects(
        how,
        precond._core if isinstance(precond, Preconditioner) else None,
        reals(coordinates, "coordinates", False),
        reals(near_null_space, "near_null_space", dtype.kind == "c"),
        reals(null_space, "null_space", dtype.kind == "c"),
    )
