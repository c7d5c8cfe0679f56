"""SciPy's CSR product, which has one thread."""

import scipy

from bench.harness import Array, Work
from bench.matrices import Csr

NAME = "SciPy"


def version() -> str:
    return str(scipy.__version__)


def sparse_product(matrix: Csr, x: Array, threads: int) -> Work:
    return lambda: matrix @ x
