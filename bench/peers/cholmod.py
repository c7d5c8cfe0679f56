"""SuiteSparse's Cholesky factorisation, which chooses its own ordering and whether to use supernodes."""

import ctypes
import weakref
from ctypes import byref, c_int, c_size_t, c_void_p

import numpy as np

from bench.harness import Array
from bench.matrices import Csr
from bench.simulations import debian
from bench.simulations.system import Kind

NAME = "CHOLMOD"
ENVIRONMENT = {"OMP_THREAD_LIMIT": "1"}
"""Its own loops would take four threads however many cores there are, and crowd out those of the BLAS."""

_COMMON_BYTES = 1 << 14  # more than any version needs
_UPPER, _REAL, _A_X_EQUALS_B = 1, 1, 0


class _Sparse(ctypes.Structure):
    _fields_ = (
        *((name, c_size_t) for name in ("nrow", "ncol", "nzmax")),
        *((name, c_void_p) for name in ("p", "i", "nz", "x", "z")),
        *((name, c_int) for name in ("stype", "itype", "xtype", "dtype", "sorted", "packed")),
    )


class _Dense(ctypes.Structure):
    _fields_ = (
        *((name, c_size_t) for name in ("nrow", "ncol", "nzmax", "d")),
        *((name, c_void_p) for name in ("x", "z")),
        *((name, c_int) for name in ("xtype", "dtype")),
    )


def version() -> str:
    return f"{debian.suitesparse_version('cholmod')} on {debian.blas('cholmod')}"


def _free(factor: c_void_p, common: object) -> None:
    debian.library("cholmod").cholmod_free_factor(byref(factor), common)
    debian.library("cholmod").cholmod_finish(common)


class Factors:
    def __init__(self, matrix: Csr) -> None:
        self._library, self._matrix = debian.library("cholmod"), matrix
        self._library.cholmod_analyze.restype = c_void_p
        self._library.cholmod_solve.restype = ctypes.POINTER(_Dense)
        self._common = ctypes.create_string_buffer(_COMMON_BYTES)
        self._library.cholmod_start(self._common)
        self._factor = c_void_p(self._library.cholmod_analyze(self._view(matrix.data), self._common))
        weakref.finalize(self, _free, self._factor, self._common)
        self.update(matrix.data)

    def _view(self, values: Array) -> object:
        """The rows of a symmetric matrix are its columns. CHOLMOD ignores the other triangle."""
        starts, indices, entries = (
            a.ctypes.data for a in (self._matrix.indptr, self._matrix.indices, values)
        )
        sizes = *self._matrix.shape, len(values)
        return byref(
            _Sparse(*sizes, p=starts, i=indices, x=entries, stype=_UPPER, xtype=_REAL, sorted=1, packed=1)
        )

    def update(self, values: Array) -> None:
        if not self._library.cholmod_factorize(self._view(values), self._factor, self._common):
            raise RuntimeError("cholmod_factorize failed")

    def solve(self, b: Array) -> Array:
        b = np.asfortranarray(b)
        given = _Dense(len(b), b.size // len(b), b.size, len(b), x=b.ctypes.data, xtype=_REAL)
        result = self._library.cholmod_solve(_A_X_EQUALS_B, self._factor, byref(given), self._common)
        x = np.empty_like(b)
        ctypes.memmove(x.ctypes.data, result.contents.x, x.nbytes)
        self._library.cholmod_free_dense(byref(result), self._common)
        return x


def factorize(matrix: Csr, kind: Kind, threads: int) -> Factors:
    debian.library("cholmod").openblas_set_num_threads(threads)
    return Factors(matrix)
