"""PETSc's Krylov methods, through bench/petsc. It has no threads, so it gets an MPI rank in place of each."""

import subprocess
from pathlib import Path

import numpy as np

from bench.harness import Array
from bench.simulations import debian
from bench.simulations.system import System

NAME = "PETSc"
LIBRARY = Path(__file__).parents[2] / "build" / "release" / "lib" / "libpetsc_bench.so"
USES_RANKS = True


def version() -> str:
    if not LIBRARY.exists():
        raise OSError("it was not found when the benchmark was built")
    number = subprocess.check_output(["pkg-config", "--modversion", "PETSc"], text=True).strip()
    return f"{number} on {debian.blas('blas')}"


class Krylov:
    """Each rank takes a block of rows, and ends with all of x."""

    def __init__(self, system: System, options: str) -> None:
        self._system, self._options = system, options

    def solve(self, b: Array) -> Array:
        from mpi4py.MPI import COMM_WORLD, IN_PLACE  # which starts MPI

        system, matrix = self._system, self._system.matrix
        block = 1 if system.points is None else 3
        bounds = block * np.linspace(0, len(b) // block, COMM_WORLD.size + 1).astype(int)
        first, end = map(int, bounds[COMM_WORLD.rank :][:2])
        offset = matrix.indptr[first]
        rows = matrix.indptr[first : end + 1] - offset, matrix.indices[offset:], matrix.data[offset:]
        points = None if system.points is None else system.points.ravel()[first:].ctypes
        x = np.empty_like(b)
        status = debian.library(str(LIBRARY)).solve_system(
            self._options.encode(),
            end - first,
            *(array.ctypes for array in rows),
            points,
            system.kind == "definite",
            system.floats,
            b[first:].ctypes,
            x[first:].ctypes,
        )
        if status:
            raise RuntimeError(f"PETSc returned {status}")
        COMM_WORLD.Allgatherv(IN_PLACE, [x, np.diff(bounds).tolist()])
        return x


def sparse_solver(system: System, threads: int, options: str) -> Krylov:
    method = "cg" if system.kind == "definite" else "gmres"
    return Krylov(system, f"-ksp_type {method} -ksp_rtol 1e-8 {options}")
