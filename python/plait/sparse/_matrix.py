import abc
import functools
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from plait import _checks
from plait._arrays import Array
from plait._core import Options
from plait._core.sparse import Matrix as Core
from plait._errors import InputError
from plait._keyword_types import CompileKeywords
from plait._options import COMPILE, Unpack, compile_options
from plait.sparse._numbers import (
    DType,
    complex_dtype,
    from_reals,
    numbers,
    to_columns,
    to_reals,
    work_dtype,
)
from plait.sparse._sources import from_arrays, from_source
from plait.sparse._vector import Vector

Source = ArrayLike | Vector
Target = Array | Vector

_Result = TypeVar("_Result")


class _LinearOperator(abc.ABC):
    """What SciPy looks for in a LinearOperator. Its solvers, `eigsh` and `svds` take one as it is."""

    __array_ufunc__ = None  # so that NumPy leaves `x @ A` to __rmatmul__

    @property
    @abc.abstractmethod
    def T(self) -> "_LinearOperator": ...

    @abc.abstractmethod
    def __matmul__(self, x: ArrayLike) -> Array: ...

    def __rmatmul__(self, x: ArrayLike) -> Array:
        return (self.T @ numbers(x, "x").T).T

    def matvec(self, x: ArrayLike) -> Array:
        """A x, for a vector or a block."""
        return self @ x

    def rmatvec(self, x: ArrayLike) -> Array:
        """The conjugate transpose times x."""
        return (self.T @ numbers(x, "x").conj()).conj()

    dot = matmat = matvec
    rmatmat = rmatvec


@COMPILE
class Matrix(_LinearOperator):
    """A sparse matrix, compiled for a device. Its pattern is fixed and its values may change.

    Vectors have the shape (n,), or (n, k) for a block, and are converted to the matrix's precision.

    Args:
        source: A SciPy sparse matrix, the path of a Matrix Market file, a SparsityPattern (for zeros), a
            dense array or another Matrix. It is copied. Repeats are summed, and stored zeros kept.
        dtype: By default float32 or complex64 if the source is, and otherwise float64 or complex128.
    """

    __module__ = "plait.sparse"

    def __init__(
        self,
        source: object,
        *,
        dtype: DTypeLike | None = None,
        **keywords: Unpack[CompileKeywords],
    ) -> None:
        options = compile_options(keywords)
        core = from_source(source._core if isinstance(source, Matrix) else source, dtype, options)
        self._adopt(core, options)

    @classmethod
    @COMPILE
    def from_triplets(
        cls,
        rows: ArrayLike,
        columns: ArrayLike,
        values: ArrayLike,
        shape: tuple[int, int],
        *,
        dtype: DTypeLike | None = None,
        **keywords: Unpack[CompileKeywords],
    ) -> "Matrix":
        """From a row, a column and a value for each entry, in any order."""
        options = compile_options(keywords)
        return cls.__new__(cls)._adopt(
            from_arrays(False, shape, rows, columns, values, dtype, options), options
        )

    @classmethod
    @COMPILE
    def from_csr(
        cls,
        values: ArrayLike,
        columns: ArrayLike,
        row_starts: ArrayLike,
        shape: tuple[int, int],
        *,
        dtype: DTypeLike | None = None,
        **keywords: Unpack[CompileKeywords],
    ) -> "Matrix":
        """From SciPy's `data`, `indices` and `indptr`."""
        options = compile_options(keywords)
        return cls.__new__(cls)._adopt(
            from_arrays(True, shape, row_starts, columns, values, dtype, options), options
        )

    def _adopt(self, core: Core, options: Options) -> "Matrix":
        self._core, self._options = core, options
        rows, cols, self._nnz, precision, is_complex = core.facts()
        self._shape = (rows, cols)
        self._dtype = complex_dtype(np.dtype(precision)) if is_complex else np.dtype(precision)
        return self

    @property
    def shape(self) -> tuple[int, int]:
        return self._shape

    @property
    def dtype(self) -> DType:
        return self._dtype

    @property
    def nnz(self) -> int:
        return self._nnz

    @property
    def nbytes(self) -> int:
        """The memory that it holds, but for the transpose, which is made when it is first needed."""
        return self._core.size_bytes()

    def m(self) -> int:
        return self._shape[0]

    def n(self) -> int:
        return self._shape[1]

    def n_nonzero_elements(self) -> int:
        return self._nnz

    def describe(self) -> str:
        """The format that was chosen. A diagnostic: the form may change."""
        return self._core.describe()

    def to_csr(self) -> tuple[Array, Array, Array]:
        """The values, columns and row starts, as `scipy.sparse.csr_array` takes them. This is *CSR order*."""
        values, columns, starts = self._core.to_csr()
        return from_reals(values, self._dtype), columns, starts

    def to_scipy(self) -> Any:  # noqa: ANN401
        """A `scipy.sparse.csr_array`."""
        import scipy.sparse

        return scipy.sparse.csr_array(self.to_csr(), shape=self._shape)

    def write(self, path: _checks.Path) -> None:
        """Writes Matrix Market, gzipped if the name ends in ".gz"."""
        self._core.write(_checks.path(path, "write"))

    def get(self, row: int, column: int) -> float:
        """One entry of a real matrix; zero outside the pattern."""
        return self._core.get(*_position(row, column))

    def set(self, row: int, column: int, value: float) -> None:
        """Changes an entry that is in the pattern."""
        self._core.set(*_position(row, column), _checks.real(value, "value"))

    def add(self, row: int, column: int, value: float) -> None:
        """Adds to an entry that is in the pattern."""
        self._core.add(*_position(row, column), _checks.real(value, "value"))

    def set_values(self, values: ArrayLike) -> None:
        """Changes every entry. The values are in CSR order."""
        self._core.set_values(to_reals(numbers(values, "values"), self._dtype, "values"))

    def __imul__(self, factor: float) -> "Matrix":
        self._core.multiply(_checks.real(factor, "the factor"))
        return self

    def __itruediv__(self, divisor: float) -> "Matrix":
        self._core.divide(_checks.real(divisor, "the divisor"))
        return self

    def __copy__(self) -> "Matrix":
        return Matrix.__new__(Matrix)._adopt(self._core.copy(), self._options)

    def __reduce__(self) -> tuple[Callable[[], "Matrix"], tuple[()]]:
        values, columns, starts = self.to_csr()
        if self._core.takes_bare_values():
            return functools.partial(
                Matrix.from_csr, values, columns, starts, self._shape, **self._keywords()
            ), ()
        # Given backwards, its entries are not in CSR order either, so the copy too refuses bare values.
        rows = np.repeat(np.arange(self.m(), dtype=np.int32), np.diff(starts))
        backwards = rows[::-1], columns[::-1], values[::-1]
        return functools.partial(Matrix.from_triplets, *backwards, self._shape, **self._keywords()), ()

    def _keywords(self) -> dict[str, Any]:
        return {name: option.value_in(self._options) for name, option in COMPILE.options.items()}

    @property
    def T(self) -> "Transposed":
        """The transpose, as a view."""
        return Transposed(self)

    def __matmul__(self, x: ArrayLike) -> Array:
        return self._product(self._core.vmult, self.m(), numbers(x, "x"))

    def vmult(self, dst: Target, src: Source) -> None:
        """dst = A src. In all of these, `dst` may overlap the others."""
        self._fill(self._core.vmult, dst, src=src)

    def vmult_add(self, dst: Target, src: Source) -> None:
        """dst += A src."""
        self._fill(self._core.vmult_add, dst, src=src)

    def Tvmult(self, dst: Target, src: Source) -> None:
        """dst = A' src. The transpose is not conjugated."""
        self._fill(self._core.Tvmult, dst, src=src)

    def Tvmult_add(self, dst: Target, src: Source) -> None:
        """dst += A' src."""
        self._fill(self._core.Tvmult_add, dst, src=src)

    def residual(self, dst: Target, x: Source, b: Source) -> float:
        """dst = b - Ax. Returns its 2-norm."""
        return self._fill(self._core.residual, dst, x=x, b=b)

    def matrix_norm_square(self, v: Source) -> float:
        """v'Av, for a real matrix."""
        return self.matrix_scalar_product(v, v)

    def matrix_scalar_product(self, u: Source, v: Source) -> float:
        """u'Av, for a real matrix."""
        return self._core.matrix_scalar_product(
            self._operand(u, self._dtype, "u"), self._operand(v, self._dtype, "v")
        )

    def l1_norm(self) -> float:
        """The largest sum of magnitudes in a column."""
        return self._core.l1_norm()

    def linfty_norm(self) -> float:
        """The largest sum of magnitudes in a row."""
        return self._core.linfty_norm()

    def frobenius_norm(self) -> float:
        return self._core.frobenius_norm()

    def __repr__(self) -> str:
        return f"<plait.sparse.Matrix {self._dtype} {self._shape} with {self._nnz} entries>"

    def _operand(self, vector: Source, work: DType, name: str) -> Any:  # noqa: ANN401
        if not isinstance(vector, Vector):
            return to_columns(numbers(vector, name), work, self._dtype, name)
        if vector.dtype != self._dtype:
            raise InputError(f"{name} must be a Vector of {self._dtype}, not {vector.dtype}")
        return vector._core

    def _product(self, method: Callable[..., None], length: int, x: Array) -> Array:
        y = np.empty((length, *x.shape[1:]), work_dtype(self._dtype, x))
        self._fill(method, y, x=x)
        return y

    def _fill(self, method: Callable[..., _Result], dst: Target, **sources: Source) -> _Result:
        if not isinstance(dst, Vector) and not (isinstance(dst, np.ndarray) and dst.flags.writeable):
            raise InputError("dst must be a Vector or a writable NumPy array")
        if dst.dtype not in (self._dtype, complex_dtype(self._dtype)):
            raise InputError(f"dst must be {self._dtype}, not {dst.dtype}")
        if isinstance(dst, np.ndarray) and not (dst.flags.c_contiguous and dst.flags.aligned):
            aside = np.array(dst, order="C")
            result = self._fill(method, aside, **sources)
            dst[...] = aside
            return result
        return method(
            *(self._operand(vector, dst.dtype, name) for name, vector in {"dst": dst, **sources}.items())
        )


class Transposed(_LinearOperator):
    """A view of a Matrix."""

    def __init__(self, matrix: Matrix) -> None:
        self._matrix = matrix
        self.shape = (matrix.n(), matrix.m())
        self.dtype = matrix.dtype

    @property
    def T(self) -> Matrix:
        return self._matrix

    def __matmul__(self, x: ArrayLike) -> Array:
        return self._matrix._product(self._matrix._core.Tvmult, self._matrix.n(), numbers(x, "x"))


def _position(row: object, column: object) -> tuple[int, int]:
    return _checks.integer(row, "row"), _checks.integer(column, "column")
