"""Intel's MKL: its sparse product after the optimise step, and CG written with that and its BLAS."""

import ctypes
import functools
import importlib.metadata
import weakref

import numpy as np

from bench.harness import Array, Work
from bench.matrices import Csr

NAME = "MKL"

_NOT_TRANSPOSED = 10
_EXPECTED_CALLS = 100_000


class _Description(ctypes.Structure):
    _fields_ = (("type", ctypes.c_int), ("mode", ctypes.c_int), ("diagonal", ctypes.c_int))


_GENERAL = _Description(20)
"""Even for a symmetric matrix, which MKL multiplies more slowly from one triangle."""


@functools.cache
def library() -> ctypes.CDLL:
    files = importlib.metadata.files("mkl") or []
    loaded = ctypes.CDLL(str(next(file for file in files if file.name.startswith("libmkl_rt.so")).locate()))
    loaded.cblas_ddot.restype = ctypes.c_double
    return loaded


def version() -> str:
    return importlib.metadata.version("mkl")


def _call(function: str, *arguments: object) -> None:
    if status := getattr(library(), function)(*arguments):
        raise RuntimeError(f"{function} returned {status}")


class _Matrix:
    def __init__(self, matrix: Csr, threads: int) -> None:
        library().MKL_Set_Num_Threads(threads)
        starts = matrix.indptr.astype(np.int32)
        self._arrays = [starts, starts[1:], matrix.indices.astype(np.int32), matrix.data]
        self._handle = ctypes.c_void_p()
        arrays = (array.ctypes for array in self._arrays)
        _call("mkl_sparse_d_create_csr", ctypes.byref(self._handle), 0, *matrix.shape, *arrays)
        weakref.finalize(self, library().mkl_sparse_destroy, self._handle)
        _call("mkl_sparse_set_mv_hint", self._handle, _NOT_TRANSPOSED, _GENERAL, _EXPECTED_CALLS)
        _call("mkl_sparse_optimize", self._handle)

    def multiply(self, x: Array, y: Array) -> Array:
        one, zero = ctypes.c_double(1), ctypes.c_double(0)
        _call("mkl_sparse_d_mv", _NOT_TRANSPOSED, one, self._handle, _GENERAL, x.ctypes, zero, y.ctypes)
        return y


def sparse_product(matrix: Csr, x: Array, threads: int) -> Work:
    optimized = _Matrix(matrix, threads)
    return lambda: optimized.multiply(x, np.empty(matrix.shape[0]))


def cg(matrix: Csr, b: Array, iterations: int, threads: int) -> Work:
    """With Jacobi, and with the norm that a test for convergence needs."""
    blas, optimized = library(), _Matrix(matrix, threads)
    n, scaling = len(b), 1 / matrix.diagonal()
    r, z, p, q = (np.empty(n) for _ in range(4))

    def dot(u: Array, v: Array) -> float:
        return float(blas.cblas_ddot(n, u.ctypes, 1, v.ctypes, 1))

    def add(factor: float, u: Array, into: Array) -> None:
        blas.cblas_daxpy(n, ctypes.c_double(factor), u.ctypes, 1, into.ctypes, 1)

    def work() -> Array:
        x, r[:] = np.zeros(n), b
        blas.vdMul(n, scaling.ctypes, r.ctypes, p.ctypes)
        rho = dot(r, p)
        for _ in range(iterations):
            alpha = rho / dot(p, optimized.multiply(p, q))
            add(alpha, p, x)
            add(-alpha, q, r)
            if dot(r, r) == 0:
                break
            blas.vdMul(n, scaling.ctypes, r.ctypes, z.ctypes)
            rho, old = dot(r, z), rho
            blas.cblas_daxpby(n, ctypes.c_double(1), z.ctypes, 1, ctypes.c_double(rho / old), p.ctypes, 1)
        return x

    return work
