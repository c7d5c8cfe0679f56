"""Sparse products, CG and multigrid, on matrices far larger than the cache. Each call returns a new array."""

import numpy as np

import plait
from bench import matrices, ours, peers
from bench.harness import Array, Table, heading, race

# All values are distinct, but for those of the Poisson matrix.
PRODUCTS = {
    "product-7-point-160": lambda: matrices.grid_7(160),
    "product-27-point-100": lambda: matrices.grid_27(100),
    "product-poisson-160": lambda: matrices.poisson(160),
    "product-mesh": lambda: matrices.mesh(2_000_000),
    "product-power-law": lambda: matrices.power_law(1_500_000),
}
CG = "cg-iteration-128"
MULTIGRID = "multigrid-80"
SCALING = "multigrid-iterations"
ROWS = [*PRODUCTS, CG, MULTIGRID, SCALING]

CG_ITERATIONS = 50


def random(size: int) -> Array:
    return np.random.default_rng(1).standard_normal(size)


def products(rows: list[str], threads: int) -> bool:
    engines = [ours, *peers.able_to("sparse_product")]
    table = Table("sparse product (ms)", threads, [engine.NAME for engine in engines])
    for name in rows:
        matrix = PRODUCTS[name]()
        x = random(matrix.shape[1])
        times, answers = race([engine.sparse_product(matrix, x, threads) for engine in engines])
        csr_bytes = matrix.data.nbytes + matrix.indices.nbytes + matrix.indptr.nbytes
        note = f"{plait.sparse.Matrix(matrix).nbytes / csr_bytes:.2f} of CSR's {csr_bytes / 2**20:.0f} MiB"
        table.add(name, [1e3 * seconds for seconds in times], answers, 1e-14, note)
    return table.agreed


def cg(threads: int) -> bool:
    """A whole solve, over its iterations."""
    engines = [ours, *peers.able_to("cg")]
    table = Table("Jacobi CG, an iteration (ms)", threads, [engine.NAME for engine in engines])
    matrix = matrices.diffusion(128)
    b = random(matrix.shape[0])
    times, answers = race([engine.cg(matrix, b, CG_ITERATIONS, threads) for engine in engines])
    table.add(CG, [1e3 * seconds / CG_ITERATIONS for seconds in times], answers, 1e-9)
    return table.agreed


def multigrid(threads: int) -> bool:
    """From SciPy's matrix to a residual of 1e-8."""
    engines = [ours, *peers.able_to("multigrid")]
    table = Table("multigrid CG with set-up (s)", threads, [engine.NAME for engine in engines])
    matrix = matrices.poisson(80)
    b = random(matrix.shape[0])
    times, answers = race([engine.multigrid(matrix, b, threads) for engine in engines])
    table.add(MULTIGRID, times, [b, *(matrix @ x for x in answers)], 1e-8)
    return table.agreed


def scaling(threads: int) -> bool:
    print(f"\n{heading('multigrid CG on Poisson', threads)}")
    solutions = {
        side: plait.sparse.Solver(matrices.poisson(side), method="cg", precond="amg", threads=threads).solve(
            random(side**3)
        )
        for side in (40, 80, 160)
    }
    for side, solution in solutions.items():
        print(f"{f'side {side}':<32}{solution.iterations:>10} iterations; {solution.note}")
    return all(solution.status == "converged" for solution in solutions.values())


def run(rows: list[str], threads: int) -> bool:
    chosen = [row for row in rows if row in PRODUCTS]
    verdicts = [products(chosen, threads)] if chosen else []
    verdicts += [
        work(threads) for row, work in [(CG, cg), (MULTIGRID, multigrid), (SCALING, scaling)] if row in rows
    ]
    return all(verdicts)
