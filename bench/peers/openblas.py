"""The OpenBLAS inside NumPy."""

import numpy as np
from threadpoolctl import ThreadpoolController

from bench.harness import Array, Work

NAME = "OpenBLAS"

_OPENBLAS = ThreadpoolController().select(
    prefix="libscipy_openblas"
)  # not the system's, which other peers load


def version() -> str:
    found = [f"{library['version']} ({library['architecture']} kernels)" for library in _OPENBLAS.info()]
    return f"{', '.join(found) or 'was not found'} in NumPy {np.__version__}"


def matmul(a: Array, b: Array, math: str, threads: int) -> Work:
    _OPENBLAS.limit(limits=threads)
    return lambda: a @ b


def constant_matmul(a: Array, b: Array, threads: int) -> Work:
    """BLAS has no way to keep a packed operand."""
    return matmul(a, b, "strict", threads)
