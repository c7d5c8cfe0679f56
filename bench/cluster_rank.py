"""One rank of a timed job. Rank 0 saves the best time and the whole answer.

usage: python -m mpi4py -m bench.cluster_rank plait|petsc FILE
"""

import ctypes
import sys
import time
import warnings

import numpy as np

import plait
from bench import matrices
from bench.harness import Array, Work
from bench.peers.petsc import LIBRARY as PETSC_LIBRARY

SIDE = 128
ITERATIONS = 50
SOLVES = 3


def system() -> tuple[matrices.Csr, Array]:
    return matrices.diffusion(SIDE), np.random.default_rng(1).standard_normal(SIDE**3)


def with_plait(rows: matrices.Csr, b: Array) -> Work:
    warnings.simplefilter("ignore", plait.ConvergenceWarning)
    matrix = plait.cluster.Matrix(plait.cluster.Communicator(), rows, partition="blocks", threads=1)
    solver = plait.cluster.Solver(matrix, method="cg", precond="jacobi", rtol=0, max_iter=ITERATIONS)
    return lambda: solver.solve(b).x


def with_petsc(rows: matrices.Csr, b: Array) -> Work:
    petsc = ctypes.CDLL(str(PETSC_LIBRARY))
    arrays = [rows.indptr.astype(np.int32), rows.indices.astype(np.int32), rows.data]
    if petsc.set_up(len(b), *(array.ctypes for array in arrays), ITERATIONS) != 0:
        raise RuntimeError("PETSc's set-up failed")

    def work() -> Array:
        x = np.empty_like(b)
        if petsc.solve(b.ctypes, x.ctypes) != 0:
            raise RuntimeError("PETSc's solve failed")
        return x

    return work


def main() -> None:
    from mpi4py import MPI  # which starts MPI

    world = MPI.COMM_WORLD
    matrix, b = system()
    own = slice(len(b) * world.rank // world.size, len(b) * (world.rank + 1) // world.size)
    work = {"plait": with_plait, "petsc": with_petsc}[sys.argv[1]](matrix[own], b[own])
    times = []
    for _ in range(SOLVES):
        world.barrier()
        start = time.perf_counter()
        x = work()
        times.append(world.allreduce(time.perf_counter() - start, MPI.MAX))
    if parts := world.gather(x):
        np.savez(sys.argv[2], seconds=min(times), x=np.concatenate(parts))


if __name__ == "__main__":
    main()
