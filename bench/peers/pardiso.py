"""MKL's Pardiso, told the type of the matrix."""

import ctypes
import weakref

import numpy as np
import scipy.sparse

from bench.harness import Array
from bench.matrices import Csr
from bench.peers import mkl
from bench.simulations.system import Kind, row_of_each_entry

NAME = "Pardiso"

_REAL_TYPES = {"definite": 2, "symmetric": -2, "general": 11}
_COMPLEX_TYPES = {"definite": 4, "symmetric": 6, "general": 13}
_ANALYSE_AND_FACTORIZE, _FACTORIZE, _SOLVE, _RELEASE = 12, 22, 33, -1
# Places in iparm.
_ORDERING, _REFINEMENTS, _ZERO_BASED = 1, 7, 34
_MINIMUM_DEGREE, _METIS, _THREADED_METIS = 0, 2, 3


def version() -> str:
    return f"of MKL {mkl.version()}"


def _upper_triangle(matrix: Csr) -> tuple[Csr, Array]:
    """With the whole diagonal, which Pardiso needs. An entry's value is its place in the matrix, or -1."""
    size = matrix.shape[0]
    places = np.flatnonzero(matrix.indices >= row_of_each_entry(matrix))
    starts = np.searchsorted(places, matrix.indptr).astype(np.int32)
    upper = scipy.sparse.csr_array((2 * places + 2, matrix.indices[places], starts), matrix.shape)
    upper += scipy.sparse.eye_array(size, dtype=places.dtype, format="csr")
    return upper, upper.data // 2 - 1


def _call(handle: Array, matrix_type: int, phase: int, settings: Array, pattern: Csr, *arrays: Array) -> None:
    values, b, x = (array.ctypes for array in arrays)
    size, error = pattern.shape[0], ctypes.c_int()
    one, zero, kind, stage, rows, columns = (
        ctypes.byref(ctypes.c_int(number))
        for number in (1, 0, matrix_type, phase, size, arrays[1].size // size)
    )
    matrix = rows, values, pattern.indptr.ctypes, pattern.indices.ctypes
    mkl.library().pardiso(
        handle.ctypes,
        one,
        one,
        kind,
        stage,
        *matrix,
        None,
        columns,
        settings.ctypes,
        zero,
        b,
        x,
        ctypes.byref(error),
    )
    if error.value:
        raise RuntimeError(f"Pardiso's phase {phase} returned {error.value}")


class Factors:
    def __init__(self, matrix: Csr, kind: Kind, ordering: int) -> None:
        matrix_type = (_COMPLEX_TYPES if np.iscomplexobj(matrix.data) else _REAL_TYPES)[kind]
        self._places: Array | None
        self._pattern, self._places = (matrix, None) if kind == "general" else _upper_triangle(matrix)
        handle, self._settings = np.zeros(64, np.intp), np.zeros(64, np.int32)
        mkl.library().pardisoinit(
            handle.ctypes, ctypes.byref(ctypes.c_int(matrix_type)), self._settings.ctypes
        )
        # With no count of refinements, it refines only if it has perturbed a pivot.
        self._settings[[_ORDERING, _REFINEMENTS, _ZERO_BASED]] = ordering, 0, 1
        self._state = handle, matrix_type
        self._factorize(_ANALYSE_AND_FACTORIZE, matrix.data)
        weakref.finalize(
            self, _call, *self._state, _RELEASE, self._settings, self._pattern, *[np.empty(0)] * 3
        )

    def _run(self, phase: int, b: Array, x: Array) -> None:
        _call(*self._state, phase, self._settings, self._pattern, self._values, b, x)

    def _factorize(self, phase: int, values: Array) -> None:
        self._values = values if self._places is None else np.where(self._places < 0, 0, values[self._places])
        unused = np.empty(self._pattern.shape[0], values.dtype)
        self._run(phase, unused, unused)

    def update(self, values: Array) -> None:
        self._factorize(_FACTORIZE, values)

    def solve(self, b: Array) -> Array:
        x = np.empty_like(b, order="F")
        self._run(_SOLVE, np.asfortranarray(b), x)
        return x


def factorize(matrix: Csr, kind: Kind, threads: int, *, dissects: bool = True) -> Factors:
    mkl.library().MKL_Set_Num_Threads(threads)
    dissection = _METIS if threads == 1 else _THREADED_METIS
    return Factors(matrix, kind, dissection if dissects else _MINIMUM_DEGREE)
