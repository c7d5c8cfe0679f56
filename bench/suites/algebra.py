"""What a finite-element code does between solves: block and matrix products, small calls, assembly."""

import functools
import operator
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse.linalg

import plait
from bench import matrices, ours
from bench.harness import Table, race
from bench.simulations import cache
from bench.simulations.system import System

ASSEMBLER = Path(__file__).parents[2] / "build" / "release" / "bin" / "assembly_bench"


def simulated(name: str) -> matrices.Csr:
    return System.read(cache.file_of(name, 1)).matrix


MATRICES: dict[str, Callable[[], matrices.Csr]] = {
    "triangles": lambda: simulated("p1-2d"),
    "tetrahedra": lambda: simulated("p2-3d"),
    "solid": lambda: simulated("cantilever"),
    "grid": lambda: matrices.diffusion(64),
}
BLOCKS = {f"block-{name}-{width}": (name, width) for name in MATRICES for width in (2, 3, 4, 8, 16)}
SQUARES = {f"square-{name}": name for name in MATRICES}
SMALL = {f"small-product-{side**3}": side for side in (3, 6, 10)}
SOLVES = {f"small-solve-{side**3}": side for side in (3, 6, 10)}
ASSEMBLIES = {"assembly-scalar": (40, 1), "assembly-solid": (20, 3)}
ROWS = [*BLOCKS, *SQUARES, *SMALL, *SOLVES, *ASSEMBLIES]


def compare(
    table: Table, row: str, matrix: matrices.Csr, width: int | None, threads: int, unit: float
) -> None:
    """Times the product with a block of that width, a vector for 1, or the matrix itself."""
    compiled = plait.sparse.Matrix(matrix, threads=threads)
    x = np.random.default_rng(1).standard_normal((matrix.shape[1], width or 1)).squeeze()
    pairs: list[tuple[Any, Any]] = [(each, x if width else each) for each in (compiled, matrix)]
    times, answers = race([functools.partial(operator.matmul, *pair) for pair in pairs], 0.3)
    table.add(
        row, [unit * each for each in times], answers if width else [each @ x for each in answers], 1e-13
    )


def products(title: str, rows: dict[str, tuple[matrices.Csr, int | None]], threads: int, unit: float) -> bool:
    if not rows:
        return True
    table = Table(title, threads, [ours.NAME, "SciPy"])
    for row, (matrix, width) in rows.items():
        compare(table, row, matrix, width, threads, unit)
    table.summarize()
    return table.agreed


def solves(rows: list[str], threads: int) -> bool:
    """`spsolve` chooses its own threads."""
    table = Table("a small spsolve (us)", threads, [ours.NAME, "SciPy"])
    for row in rows:
        matrix = matrices.diffusion(SOLVES[row]).tocsc()
        b = np.ones(matrix.shape[0])
        functions: list[Any] = [plait.sparse.spsolve, scipy.sparse.linalg.spsolve]
        times, answers = race([functools.partial(each, matrix, b) for each in functions], 0.3)
        table.add(row, [1e6 * each for each in times], answers, 1e-10)
    table.summarize()
    return table.agreed


def assembly(rows: list[str]) -> bool:
    table = Table("assembly in C++ (ms)", 1, [ours.NAME, "Eigen"])
    for row in rows:
        lines = subprocess.check_output([ASSEMBLER, *map(str, ASSEMBLIES[row])], text=True).splitlines()
        *own, eigen = np.loadtxt(lines)
        for way, (seconds, norm) in zip(["entries", "blocks"], own, strict=True):
            table.add(f"{row}-by-{way}", [1e3 * seconds, 1e3 * eigen[0]], [norm, eigen[1]], 1e-12)
    return table.agreed


def run(rows: list[str], threads: int) -> bool:
    load = functools.cache(lambda name: MATRICES[name]())
    verdicts = [
        products(
            "a block of vectors (ms)",
            {row: (load(name), width) for row, (name, width) in BLOCKS.items() if row in rows},
            threads,
            1e3,
        ),
        products(
            "A @ A (ms)",
            {row: (load(name), None) for row, name in SQUARES.items() if row in rows},
            threads,
            1e3,
        ),
        products(
            "a small A @ x (us)",
            {row: (matrices.diffusion(side), 1) for row, side in SMALL.items() if row in rows},
            threads,
            1e6,
        ),
    ]
    if small := [row for row in rows if row in SOLVES]:
        verdicts.append(solves(small, threads))
    chosen = [row for row in rows if row in ASSEMBLIES]
    return (not chosen or assembly(chosen)) and all(verdicts)
