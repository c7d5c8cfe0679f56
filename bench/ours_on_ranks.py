"""Plait's multigrid CG across MPI ranks, in the form of a peer. Each rank has one thread."""

import numpy as np
import scipy.sparse

import plait
from bench.harness import Array
from bench.simulations.system import System

USES_RANKS = True


class Multigrid:
    """Each rank takes a block of rows, and ends with all of x, as PETSc's do."""

    def __init__(self, system: System) -> None:
        self._system = system

    def solve(self, b: Array) -> Array:
        from mpi4py.MPI import COMM_WORLD, IN_PLACE  # which starts MPI

        bounds = np.linspace(0, len(b), COMM_WORLD.size + 1).astype(int)
        own = slice(*bounds[COMM_WORLD.rank :][:2])
        whole = self._system.matrix
        starts = whole.indptr[own.start : own.stop + 1]
        entries = slice(starts[0], starts[-1])
        rows = whole.data[entries], whole.indices[entries], starts - starts[0]
        matrix = plait.cluster.Matrix(
            COMM_WORLD, scipy.sparse.csr_array(rows, (len(starts) - 1, len(b))), threads=1
        )
        x = np.empty_like(b)
        x[own] = plait.cluster.Solver(matrix, method="cg", precond="amg").solve(b[own]).x
        COMM_WORLD.Allgatherv(IN_PLACE, [x, np.diff(bounds).tolist()])
        return x


def sparse_solver(system: System, threads: int) -> Multigrid:
    return Multigrid(system)
