"""SuiteSparse's multifrontal LU, for real matrices. It reads CSR as the columns of the transpose."""

import weakref
from ctypes import byref, c_double, c_void_p

import numpy as np

from bench.harness import Array
from bench.matrices import Csr
from bench.simulations import debian
from bench.simulations.system import Kind

NAME = "UMFPACK"

_CONTROLS, _REFINEMENTS = 20, 7
_TRANSPOSED = 2


def version() -> str:
    return f"{debian.suitesparse_version('umfpack')} on {debian.blas('umfpack')}"


def _call(function: str, *arguments: object) -> None:
    if status := getattr(debian.library("umfpack"), f"umfpack_di_{function}")(*arguments):
        raise RuntimeError(f"umfpack_di_{function} returned {status}")


class Factors:
    def __init__(self, matrix: Csr) -> None:
        self._library = debian.library("umfpack")
        self._pattern = matrix.indptr.ctypes, matrix.indices.ctypes
        self._control = (c_double * _CONTROLS)()
        self._library.umfpack_di_defaults(self._control)
        self._control[_REFINEMENTS] = 0
        self._symbolic, self._numeric = c_void_p(), c_void_p()
        weakref.finalize(self, self._library.umfpack_di_free_symbolic, byref(self._symbolic))
        weakref.finalize(self, self._library.umfpack_di_free_numeric, byref(self._numeric))
        arrays = *self._pattern, matrix.data.ctypes
        _call("symbolic", *matrix.shape, *arrays, byref(self._symbolic), self._control, None)
        self.update(matrix.data)

    def update(self, values: Array) -> None:
        self._library.umfpack_di_free_numeric(byref(self._numeric))
        arrays = *self._pattern, values.ctypes
        _call("numeric", *arrays, self._symbolic, byref(self._numeric), self._control, None)

    def solve(self, b: Array) -> Array:
        x = np.empty_like(b, order="F")
        columns = (np.asfortranarray(array).reshape(len(b), -1).T for array in (x, b))
        for result, given in zip(*columns, strict=True):
            arrays = None, None, None, result.ctypes, given.ctypes
            _call("solve", _TRANSPOSED, *arrays, self._numeric, self._control, None)
        return x


def factorize(matrix: Csr, kind: Kind, threads: int) -> Factors:
    debian.library("umfpack").openblas_set_num_threads(threads)
    return Factors(matrix)
