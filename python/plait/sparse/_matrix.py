import abc
import copy
import functools
from collections.abc import Callable
from typing import Any, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from plait import _checks
from plait._arrays import Array, SupportsDLPack
from plait._core import Options
from plait._core.sparse import Matrix as Core
from plait._device_array import as_reals, empty, is_on_gpu
from plait._errors import InputError
from plait._jit.libraries import is_traced
from plait._keyword_types import CompileKeywords
from plait._options import COMPILE, Unpack, compile_options
from plait.sparse import _traced
from plait.sparse._numbers import (
    DType,
    complex_dtype,
    from_reals,
    numbers,
    on_gpu,
    to_columns,
    to_reals,
    work_dtype,
)
from plait.sparse._sources import from_arrays, from_source, indices
from plait.sparse._vector import Vector

Source = ArrayLike | Vector | SupportsDLPack
Target = Array | Vector | SupportsDLPack

_Result = TypeVar("_Result")


class _LinearOperator(abc.ABC):
    """What SciPy looks for in a LinearOperator. Its solvers, `eigsh` and `svds` take one as it is."""

    __array_ufunc__ = None  # so that NumPy leaves `x @ A` to __rmatmul__

    @property
    @abc.abstractmethod
    def T(self) -> "_LinearOperator": ...

    @abc.abstractmethod
    def _as_matrix(self) -> "Matrix": ...

    @abc.abstractmethod
    def _times(self, x: ArrayLike) -> Array: ...

    @overload
    def __matmul__(self, x: "_LinearOperator") -> "Matrix": ...
    @overload
    def __matmul__(self, x: ArrayLike) -> Array: ...
    def __matmul__(self, x: Any) -> "Array | Matrix":
        return _combine(Core.times, self, x) if _is_sparse(x) else self._times(x)

    def __rmatmul__(self, x: Any) -> Any:  # noqa: ANN401
        return _combine(Core.times, x, self) if _is_sparse(x) else (self.T @ _traced.vectors(x, "x").T).T

    def __add__(self, other: object) -> "Matrix":
        return _combine(Core.plus, self, other)

    def __radd__(self, other: object) -> "Matrix":
        """`sum` begins with a 0."""
        return self * 1 if isinstance(other, int) and other == 0 else _combine(Core.plus, other, self)

    def __sub__(self, other: object) -> "Matrix":
        return _combine(Core.minus, self, other)

    def __rsub__(self, other: object) -> "Matrix":
        return _combine(Core.minus, other, self)

    def __mul__(self, factor: complex) -> "Matrix":
        if _is_sparse(factor) or np.ndim(factor) > 0:
            raise InputError("* multiplies a matrix by one number; use @ for a product")
        return self._for_scaling_by(factor).__imul__(factor)

    __rmul__ = __mul__

    def __truediv__(self, divisor: complex) -> "Matrix":
        return self._for_scaling_by(divisor).__itruediv__(divisor)

    def _for_scaling_by(self, number: complex) -> "Matrix":
        matrix = self._as_matrix()
        if not np.iscomplexobj(number) or matrix.dtype.kind == "c":
            return copy.copy(matrix)
        return Matrix(matrix, dtype=complex_dtype(matrix.dtype), **matrix._keywords())

    def __neg__(self) -> "Matrix":
        return self * -1

    def matvec(self, x: ArrayLike) -> Array:
        """A x, for a vector or a block."""
        return self._times(x)

    def rmatvec(self, x: ArrayLike) -> Array:
        """The conjugate transpose times x."""
        return (self.T @ _traced.vectors(x, "x").conj()).conj()

    dot = __matmul__
    matmat = matvec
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
        self._options = options
        if isinstance(source, Transposed) and dtype is None and source.T._keywords() == self._keywords():
            core = source._as_matrix()._core
        else:
            given = source._as_matrix()._core if isinstance(source, _LinearOperator) else source
            core = from_source(given, dtype, options)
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
        self._revision = 0  # a jitted function holds the values that it was traced with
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

    def diagonal(self) -> Array:
        """It is zero where the pattern has no entry."""
        return from_reals(self._core.diagonal(), self._dtype)

    def write(self, path: _checks.Path) -> None:
        """Writes Matrix Market, gzipped if the name ends in ".gz"."""
        self._core.write(_checks.path(path, "write"))

    def get(self, row: int, column: int) -> float:
        """One entry of a real matrix; zero outside the pattern."""
        return self._core.get(*_position(row, column))

    def set(self, row: int, column: int, value: float) -> None:
        """Changes an entry that is in the pattern."""
        self._to_change().set(*_position(row, column), _checks.real(value, "value"))

    def add(self, row: ArrayLike, column: ArrayLike, value: ArrayLike) -> None:
        """Adds to an entry of the pattern; or, given lists of rows and columns, adds a dense block."""
        if not hasattr(row, "__len__"):
            self._to_change().add(*_position(row, column), _checks.real(value, "value"))
            return
        rows, columns = (
            indices(*named).astype(np.int64, copy=False) for named in [(row, "rows"), (column, "columns")]
        )
        block = to_reals(numbers(value, "the block"), np.dtype(np.float64), "the block")
        if block.ndim != 2 or block.shape != rows.shape + columns.shape:
            raise InputError(
                f"a block for {rows.shape} rows and {columns.shape} columns "
                f"cannot have the shape {block.shape}"
            )
        self._to_change().add_block(rows, columns, block)

    def set_values(self, values: ArrayLike) -> None:
        """Changes every entry. The values are in CSR order."""
        self._to_change().set_values(to_reals(numbers(values, "values"), self._dtype, "values"))

    def __imul__(self, factor: complex) -> "Matrix":
        if self._dtype.kind == "c" and np.iscomplexobj(factor):
            self._core = self._with_values(self.to_csr()[0] * complex(factor))
            self._revision += 1
        else:
            self._to_change().multiply(_checks.real(_number(factor), "the factor"))
        return self

    def __itruediv__(self, divisor: complex) -> "Matrix":
        if self._dtype.kind == "c" and np.iscomplexobj(divisor) and divisor.imag != 0:
            return self.__imul__(1 / divisor)
        real = np.real(divisor) if self._dtype.kind == "c" else divisor
        self._to_change().divide(_checks.real(_number(real), "the divisor"))
        return self

    def _with_values(self, values: Array) -> Core:
        if self._core.takes_bare_values():
            core = self._core.copy()
            core.set_values(to_reals(values, self._dtype, "values"))
            return core
        return self._maker(values, *self.to_csr()[1:])()._core

    def __copy__(self) -> "Matrix":
        return Matrix.__new__(Matrix)._adopt(self._core.copy(), self._options)

    def __reduce__(self) -> tuple[Callable[[], "Matrix"], tuple[()]]:
        return self._maker(*self.to_csr()), ()

    def _maker(self, values: Array, columns: Array, starts: Array) -> Callable[[], "Matrix"]:
        if self._core.takes_bare_values():
            return functools.partial(
                Matrix.from_csr, values, columns, starts, self._shape, **self._keywords()
            )
        # Given backwards, its entries are not in CSR order either, so the copy too refuses bare values.
        rows = np.repeat(np.arange(self.m(), dtype=np.int32), np.diff(starts))
        backwards = rows[::-1], columns[::-1], values[::-1]
        return functools.partial(Matrix.from_triplets, *backwards, self._shape, **self._keywords())

    def _to_change(self) -> Core:
        self._revision += 1
        return self._core

    def _keywords(self) -> dict[str, Any]:
        return {name: option.value_in(self._options) for name, option in COMPILE.options.items()}

    @property
    def T(self) -> "Transposed":
        """The transpose, as a view."""
        return Transposed(self)

    def _as_matrix(self) -> "Matrix":
        return self

    def _times(self, x: ArrayLike) -> Array:
        y = self._core.product(x, False) if type(x) is np.ndarray else None
        if y is None and is_traced(x):
            y = _traced.product(self, x, False)
        return self._product(self._core.vmult, self.m(), x) if y is None else y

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
        if is_on_gpu(vector):
            return as_reals(on_gpu(vector, self._dtype, name))
        if not isinstance(vector, Vector):
            return to_columns(numbers(vector, name), work, self._dtype, name)
        if vector.dtype != self._dtype:
            raise InputError(f"{name} must be a Vector of {self._dtype}, not {vector.dtype}")
        return vector._core

    def _product(self, method: Callable[..., None], length: int, x: Any) -> Any:  # noqa: ANN401
        y: Target
        if is_on_gpu(x):
            x = on_gpu(x, self._dtype, "x")
            y = empty((length, *x.shape[1:]), x.dtype, x.device)
        else:
            x = numbers(x, "x")
            y = np.empty((length, *x.shape[1:]), work_dtype(self._dtype, x))
        self._fill(method, y, x=x)
        return y

    def _fill(self, method: Callable[..., _Result], dst: Any, **sources: Source) -> _Result:  # noqa: ANN401
        if is_on_gpu(dst):
            dst = on_gpu(dst, self._dtype, "dst")
        elif not isinstance(dst, Vector) and not (isinstance(dst, np.ndarray) and dst.flags.writeable):
            raise InputError("dst must be a Vector or a writable NumPy array, or be on a GPU")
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

    def diagonal(self) -> Array:
        return self._matrix.diagonal()

    def _as_matrix(self) -> Matrix:
        return Matrix.__new__(Matrix)._adopt(self._matrix._core.transposed(), self._matrix._options)

    def _times(self, x: ArrayLike) -> Array:
        matrix = self._matrix
        y = matrix._core.product(x, True) if type(x) is np.ndarray else None
        if y is None and is_traced(x):
            y = _traced.product(matrix, x, True)
        return matrix._product(matrix._core.Tvmult, matrix.n(), x) if y is None else y


def _is_sparse(operand: object) -> bool:
    return type(operand) is not np.ndarray and (
        isinstance(operand, _LinearOperator) or hasattr(operand, "tocsr")
    )


def _combine(operation: Callable[[Core, Core], Core], *operands: Any) -> Matrix:  # noqa: ANN401
    """The result has the type that NumPy would give it, and the options of the first Matrix."""
    if strangers := [type(each).__name__ for each in operands if not _is_sparse(each)]:
        raise InputError(f"a sparse matrix adds only to another, not to {strangers[0]}")
    operands = tuple(each._as_matrix() if isinstance(each, _LinearOperator) else each for each in operands)
    model = next(each for each in operands if isinstance(each, Matrix))
    dtype = np.result_type(*(each.dtype for each in operands))
    left, right = (
        each._core
        if isinstance(each, Matrix) and each.dtype == dtype
        else Matrix(each, dtype=dtype, **model._keywords())._core
        for each in operands
    )
    return Matrix.__new__(Matrix)._adopt(operation(left, right), model._options)


def _number(value: object) -> object:
    return value[()] if isinstance(value, np.ndarray) and value.ndim == 0 else value


def _position(row: object, column: object) -> tuple[int, int]:
    return _checks.integer(row, "row"), _checks.integer(column, "column")
