"""Eigen, built for this processor from bench/eigen."""

import ctypes
import functools
from pathlib import Path

import numpy as np

from bench.harness import Array, Work
from bench.matrices import Csr

NAME = "Eigen"


@functools.cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL(str(Path(__file__).parents[2] / "build" / "release" / "lib" / "libeigen_bench.so"))


def version() -> str:
    number = _library().version()
    return f"{number // 10000}.{number // 100 % 100}.{number % 100}"


def _work(function: str, matrix: Csr, vector: Array, threads: int, *more: int) -> Work:
    inputs = [matrix.indptr.astype(np.int32), matrix.indices.astype(np.int32), matrix.data, vector]

    def work() -> Array:
        result = np.empty_like(vector)
        _library()[function](threads, len(vector), *(array.ctypes for array in [*inputs, result]), *more)
        return result

    return work


def sparse_product(matrix: Csr, x: Array, threads: int) -> Work:
    return _work("multiply", matrix, x, threads)


def cg(matrix: Csr, b: Array, iterations: int, threads: int) -> Work:
    return _work("cg", matrix, b, threads, iterations)
