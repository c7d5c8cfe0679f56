"""PyAMG's smoothed aggregation with its defaults, which has one thread."""

import numpy as np
import pyamg

from bench.harness import Array, Work
from bench.matrices import Csr

NAME = "PyAMG"


def version() -> str:
    return str(pyamg.__version__)


def multigrid(matrix: Csr, b: Array, threads: int) -> Work:
    return lambda: np.asarray(pyamg.smoothed_aggregation_solver(matrix).solve(b, tol=1e-8, accel="cg"))
