"""From what a Matrix can be made of to the extension's."""

import os
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from plait import _checks
from plait._arrays import Array, dense, native_dtype
from plait._core import Options
from plait._core.sparse import Matrix as Core
from plait._errors import InputError
from plait.sparse._numbers import check_dtype, from_reals, numbers, real_dtype, storage_dtype, to_reals
from plait.sparse._pattern import SparsityPattern


def from_arrays(
    is_csr: bool,
    shape: tuple[int, ...],
    first: object,
    columns: object,
    values: object,
    dtype: DTypeLike | None,
    options: Options,
) -> Core:
    """`first` holds the row starts of CSR, or else a row for each entry."""
    extents = _checks.integers(shape, "shape")
    entries = numbers(values, "values")
    if len(extents) != 2 or entries.ndim != 1:
        raise InputError(
            f"a matrix needs two extents and a vector of values, not {extents} and shape {entries.shape}"
        )
    build = Core.from_csr if is_csr else Core.from_triplets
    reals = to_reals(entries, storage_dtype(entries, dtype), "values")
    return build(extents[0], extents[1], indices(first, "rows"), indices(columns, "columns"), reals, options)


def from_source(source: Any, dtype: DTypeLike | None, options: Options) -> Core:  # noqa: ANN401
    if isinstance(source, (str, bytes, os.PathLike)):
        wanted = check_dtype("float64" if dtype is None else dtype)
        core = Core.read(_checks.path(source, "Matrix"), real_dtype(wanted).name, options)
        return from_source(core, wanted, options) if wanted.kind == "c" and not core.facts()[-1] else core
    if isinstance(source, Core):
        rows, cols, _, _, is_complex = source.facts()
        values, columns, starts = source.to_csr()
        values = from_reals(values, np.result_type(values, np.complex64)) if is_complex else values
        return from_arrays(True, (rows, cols), starts, columns, values, dtype, options)
    if isinstance(source, SparsityPattern):
        rows_of, columns = source._positions()
        return from_arrays(False, source.shape, rows_of, columns, np.zeros(len(columns)), dtype, options)
    # These go in the order of their own `.data`, which the extension then knows not to be CSR's.
    form = getattr(source, "format", None)
    if form == "csc":  # whose `tocoo` takes longer than a small solve
        starts = source.indptr
        columns = np.arange(len(starts) - 1, dtype=starts.dtype).repeat(starts[1:] - starts[:-1])
        rows_of, values = source.indices[: len(columns)], source.data[: len(columns)]
        return from_arrays(False, source.shape, rows_of, columns, values, dtype, options)
    if form in ("coo", "bsr"):
        coo = source.tocoo()
        return from_arrays(False, coo.shape, coo.row, coo.col, coo.data, dtype, options)
    if hasattr(source, "tocsr"):
        csr = source.tocsr()
        count = csr.indptr[-1]
        return from_arrays(True, csr.shape, csr.indptr, csr.indices[:count], csr.data[:count], dtype, options)
    if isinstance(source, (np.ndarray, list)) and (array := numbers(source, "the matrix")).ndim == 2:
        rows_of, columns = np.nonzero(array)
        return from_arrays(False, array.shape, rows_of, columns, array[rows_of, columns], dtype, options)
    raise InputError(
        "a Matrix is made from a SciPy sparse matrix, the path of a Matrix Market file, "
        f"a SparsityPattern or a two-dimensional array, not {type(source).__name__}"
    )


def indices(value: object, name: str) -> Array:
    array = numbers(value, name)
    if array.dtype.kind not in "iu" and array.size > 0:
        raise InputError(f"{name} must be integers, not {array.dtype}")
    return dense(array, native_dtype(array) if array.size > 0 else np.dtype(np.int64))
