"""SuiteSparse's LU for circuits, which has one thread."""

import ctypes
import weakref
from ctypes import byref, c_void_p

import numpy as np

from bench.harness import Array
from bench.matrices import Csr
from bench.simulations import debian
from bench.simulations.system import Kind, with_values

NAME = "KLU"

_COMMON_BYTES = 1 << 10  # more than any version needs


def version() -> str:
    return debian.suitesparse_version("klu")


class Factors:
    def __init__(self, matrix: Csr) -> None:
        self._library = klu = debian.library("klu")
        klu.klu_analyze.restype = klu.klu_factor.restype = c_void_p
        self._common = common = ctypes.create_string_buffer(_COMMON_BYTES)
        klu.klu_defaults(common)
        # Given CSR as the columns of the transpose, it would choose far worse pivots in a circuit.
        columns = with_values(matrix, np.arange(matrix.nnz)).tocsc()
        self._pattern, self._places = (columns.indptr.ctypes, columns.indices.ctypes), columns.data
        symbolic = c_void_p(klu.klu_analyze(matrix.shape[0], *self._pattern, common))
        numeric = c_void_p(klu.klu_factor(*self._pattern, matrix.data[self._places].ctypes, symbolic, common))
        weakref.finalize(self, klu.klu_free_symbolic, byref(symbolic), common)
        weakref.finalize(self, klu.klu_free_numeric, byref(numeric), common)
        self._factors = symbolic, numeric

    def update(self, values: Array) -> None:
        """With the pivots that it has."""
        values = values[self._places]
        if not self._library.klu_refactor(*self._pattern, values.ctypes, *self._factors, self._common):
            raise RuntimeError("klu_refactor failed")

    def solve(self, b: Array) -> Array:
        x = np.array(b, order="F")
        if not self._library.klu_solve(*self._factors, len(x), x.size // len(x), x.ctypes, self._common):
            raise RuntimeError("klu_solve failed")
        return x


def factorize(matrix: Csr, kind: Kind, threads: int) -> Factors:
    return Factors(matrix)
