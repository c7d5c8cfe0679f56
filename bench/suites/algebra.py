"""What a finite-element code does between solves: block and matrix products, small calls, assembly."""

import functools
import operator
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse.linalg

import plait
from bench import matrices, ours
from bench.harness import Array, Table, race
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
KRYLOV = {
    f"small-{method}-{side**3}": (method, side) for method in ("cg", "bicgstab", "gmres") for side in (5, 16)
}
IMPORTS = ["import-sorted", "import-shuffled", "import-repeated", "import-file"]
ROWS = [*BLOCKS, *SQUARES, *SMALL, *SOLVES, *KRYLOV, *IMPORTS, *ASSEMBLIES]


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


def iterations(rows: list[str], threads: int) -> bool:
    """Whole calls, after the first on the same pattern. They choose their own threads."""
    table = Table("a small iterative solve (us)", threads, [ours.NAME, "SciPy"])
    for row in rows:
        method, side = KRYLOV[row]
        matrix = matrices.diffusion(side)
        functions = [getattr(module, method) for module in (plait.sparse, scipy.sparse.linalg)]
        b = np.random.default_rng(1).standard_normal(side**3)
        times, answers = race([functools.partial(each, matrix, b) for each in functions], 0.3)
        table.add(row, [1e6 * each for each in times], [x for x, _ in answers], 1e-3)
    table.summarize()
    return table.agreed


def imports(rows: list[str], threads: int) -> bool:
    """SciPy stops at CSR, and reads on every core."""
    table = Table("a matrix from triplets or Matrix Market (ms)", threads, [ours.NAME, "SciPy"])
    coo = MATRICES["triangles"]().tocoo()
    x = np.random.default_rng(1).standard_normal(coo.shape[1])

    def picked(places: Array) -> Any:  # noqa: ANN401
        return scipy.sparse.coo_array((coo.data[places], (coo.row[places], coo.col[places])), coo.shape)

    def by_scipy(source: Any) -> Any:  # noqa: ANN401
        return (scipy.io.mmread(source, spmatrix=False) if isinstance(source, Path) else source).tocsr()

    with tempfile.TemporaryDirectory() as folder:
        scipy.io.mmwrite(file := Path(folder, "a.mtx"), coo, symmetry="general")
        sources = [
            coo,
            picked(np.random.default_rng(1).permutation(coo.nnz)),
            picked(np.tile(np.arange(coo.nnz), 3)),
            file,
        ]
        for row in rows:
            source = sources[IMPORTS.index(row)]
            ways = [
                functools.partial(plait.sparse.Matrix, source, threads=threads),
                functools.partial(by_scipy, source),
            ]
            times, answers = race(ways, 0.3)
            table.add(row, [1e3 * each for each in times], [each @ x for each in answers], 1e-13)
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
    for group, work in [(list(SOLVES), solves), (list(KRYLOV), iterations), (IMPORTS, imports)]:
        if chosen := [row for row in rows if row in group]:
            verdicts.append(work(chosen, threads))
    chosen = [row for row in rows if row in ASSEMBLIES]
    return (not chosen or assembly(chosen)) and all(verdicts)
