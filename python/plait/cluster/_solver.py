import os
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from plait import _checks
from plait._arrays import Array
from plait._core import Options
from plait._core import cluster as extension
from plait._core.sparse import Refresh as RefreshEnum
from plait._core.sparse import SolverOptions
from plait._errors import InputError
from plait._keyword_types import ClusterMatrixKeywords, ClusterPartition, SolveKeywords
from plait._options import CLUSTER_MATRIX, SOLVE, Unpack
from plait.cluster._communicator import Ranks, communicator
from plait.sparse._numbers import (
    check_dtype,
    complex_dtype,
    from_reals,
    numbers,
    real_dtype,
    storage_dtype,
    to_reals,
)
from plait.sparse._preconditioner import give_objects
from plait.sparse._solver import Refresh, Solution, Solving
from plait.sparse._sources import indices


def _csr_of(source: Any, dtype: DTypeLike | None) -> tuple[int, int, Array, Array, Array]:  # noqa: ANN401
    csr = source.tocsr()
    rows, cols = csr.shape
    values = numbers(csr.data[: csr.indptr[-1]], "values")
    starts, columns = indices(csr.indptr, "rows"), indices(csr.indices[: len(values)], "columns")
    return rows, cols, starts, columns, to_reals(values, storage_dtype(values, dtype), "values")


@CLUSTER_MATRIX
class Matrix:
    """A square matrix of which each rank holds a share.

    By default, the ranks on a machine share out its cores.

    Args:
        source: This rank's consecutive rows, as a SciPy sparse matrix with all the columns. Or the path of a
            Matrix Market file, of which each rank reads a part.
    """

    __module__ = "plait.cluster"

    shape: tuple[int, int]
    nnz: int
    partition: ClusterPartition
    rows: range
    """The rows of every vector that this rank has, wherever the partition has put the work."""

    def __init__(
        self,
        ranks: Ranks,
        source: object,
        *,
        dtype: DTypeLike | None = None,
        **keywords: Unpack[ClusterMatrixKeywords],
    ) -> None:
        self._ranks = communicator(ranks)
        self._core = self._ranks._together(lambda: self._load(source, dtype, keywords))
        size, self.nnz, precision, is_complex, self.partition, first, count = self._core.facts()
        self.shape = (size, size)
        self.dtype = complex_dtype(np.dtype(precision)) if is_complex else np.dtype(precision)
        self.rows = range(first, first + count)

    def _load(
        self,
        source: Any,  # noqa: ANN401
        dtype: DTypeLike | None,
        keywords: ClusterMatrixKeywords,
    ) -> extension.Matrix:
        ranks, sharing, options = self._ranks._core, extension.Sharing(), Options()
        CLUSTER_MATRIX.assign(keywords, sharing, options)
        if isinstance(source, (str, bytes, os.PathLike)):
            precision = real_dtype(check_dtype("float64" if dtype is None else dtype)).name
            return extension.Matrix.read(ranks, _checks.path(source, "Matrix"), precision, sharing, options)
        if not hasattr(source, "tocsr") or len(source.shape) != 2:
            raise InputError(
                "a Matrix is made from a rank's rows as a SciPy sparse matrix, "
                f"or the path of a Matrix Market file, not {type(source).__name__}"
            )
        return extension.Matrix.from_csr(ranks, *_csr_of(source, dtype), sharing, options)

    def __matmul__(self, x: ArrayLike) -> Array:
        """This rank's rows of the product, from its rows of one vector."""
        product = self._ranks._together(
            lambda: self._core.multiply(to_reals(numbers(x, "x"), self.dtype, "x"))
        )
        return from_reals(product, self.dtype)


@SOLVE
class Solver(Solving):
    """Like `plait.sparse.Solver`, without the methods "lsqr" and "direct". Vectors are this rank's rows."""

    __module__ = "plait.cluster"

    _core: extension.Solver

    def __init__(
        self,
        matrix: Matrix,
        *,
        coordinates: ArrayLike | None = None,
        near_null_space: ArrayLike | None = None,
        null_space: ArrayLike | None = None,
        **keywords: Unpack[SolveKeywords],
    ) -> None:
        if not isinstance(matrix, Matrix):
            raise InputError(f"matrix must be a plait.cluster.Matrix, not {type(matrix).__name__}")

        def set_up() -> extension.Solver:
            how = SolverOptions()
            give_objects(how, matrix.dtype, "auto", coordinates, near_null_space, null_space)
            SOLVE.assign(keywords, how)
            return extension.Solver.of(matrix._core, how)

        self._ranks = matrix._ranks
        self._dtype = matrix.dtype
        self._core = self._ranks._together(set_up)

    def solve(
        self,
        b: ArrayLike,
        x0: ArrayLike | None = None,
        *,
        progress: Callable[[int, float], object] | None = None,
    ) -> Solution:
        return self._ranks._together(lambda: Solving.solve(self, b, x0, progress=progress))

    def update(self, values: object, precond: Refresh = "keep") -> None:
        """Takes new values on the same pattern: this rank's rows, their values in CSR order, or a Matrix."""

        def work() -> None:
            refresh = _checks.choice(RefreshEnum, precond, "precond")
            if hasattr(values, "tocsr"):
                self._core.update_rows(*_csr_of(values, self._dtype), refresh)
            elif isinstance(values, Matrix):
                self._core.update(values._core, refresh)
            else:
                self._core.update(to_reals(numbers(values, "values"), self._dtype, "values"), refresh)

        self._ranks._together(work)
