"""Solutions to judge by. Refinement in extended precision leaves no trace of the solver that found them."""

import numpy as np

from bench import peers
from bench.harness import Array
from bench.matrices import Csr, canonical
from bench.simulations.system import Kind, Refactorizing, Solver, System

ACCURACY = 1e-9
MOST_STEPS = 10


def factorize(matrix: Csr, kind: Kind) -> Refactorizing:
    present = {peer.NAME: peer for peer in peers.able_to("factorize")}
    for name in ("Pardiso", "UMFPACK"):
        if name in present:
            factors: Refactorizing = present[name].factorize(matrix, kind, 1)
            return factors
    raise RuntimeError("a reference solution needs Pardiso or UMFPACK")


def refined(solver: Solver, matrix: Csr, b: Array) -> Array:
    extended = matrix.astype(np.result_type(matrix.dtype, np.longdouble))
    x = solver.solve(b)
    for _ in range(MOST_STEPS):
        step = solver.solve((b - extended @ x).astype(b.dtype))
        x = x + step
        if np.linalg.norm(step) <= ACCURACY * np.linalg.norm(x):
            return x
    raise RuntimeError("the refinement of a reference solution did not converge")


def solved(matrix: Csr, kind: Kind, b: Array, field: Array | None = None) -> System:
    matrix = canonical(matrix)
    x = refined(factorize(matrix, kind), matrix, b)
    return System(matrix, kind, b, x, np.zeros(len(b), int) if field is None else field)
