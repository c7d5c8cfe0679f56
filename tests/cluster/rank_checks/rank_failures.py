"""Ranks fail together."""

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from rank_job import LAST, RANK, RANKS, SIZE, own_rows, shared
from sparse_samples import (
    poisson,
)

import plait
from plait import cluster


def check_a_failure_on_one_rank_is_raised_on_all():
    matrix = poisson(6).tolil()
    own = shared(matrix.tocsr())
    solver, b = cluster.Solver(own, method="cg"), np.ones(len(own.rows))
    blame = f"^rank {LAST}: " if SIZE > 1 else "^"
    matrix[35, 0] = np.nan
    with pytest.raises(plait.InputError, match=blame + "the matrix has nan in row 35 and column 0"):
        shared(matrix.tocsr())
    with pytest.raises(plait.InputError, match=blame + "a Matrix is made from"):
        cluster.Matrix(RANKS, None if RANK == LAST else poisson(6)[own_rows(36)])
    with pytest.raises(plait.InputError, match="only a square matrix"):
        shared(poisson(6)[:30])
    with pytest.raises(plait.InputError, match=blame + "the right-hand side must be float64"):
        solver.solve(b[1:] if RANK == LAST else b)
    with pytest.raises(plait.InputError, match=blame + "the right-hand side has inf in row 35"):
        solver.solve(np.append(b[1:], np.inf) if RANK == LAST else b)
    with pytest.raises(plait.InputError, match="direct does not run across ranks"):
        cluster.Solver(own, method="direct")
    if SIZE > 1:
        with pytest.raises(plait.InputError, match="all ranks need the same settings"):
            cluster.Solver(own, max_iter=10 + RANK)

    def stop(iteration, residual):
        if RANK == LAST and iteration == 1:
            raise ZeroDivisionError("enough")

    with pytest.raises(ZeroDivisionError if RANK == LAST else plait.MachineError, match="enough"):
        solver.solve(b, progress=stop)
    with pytest.raises(plait.Error, match="a callback cannot use the communicator"):
        solver.solve(b, progress=lambda *_: own @ b)
    assert solver.solve(b).status == "converged"


def check_ranks_that_differ_are_refused():
    if SIZE == 1:
        return
    odd = RANK == LAST
    scipy.io.mmwrite(f"own{RANK}.mtx", sp.diags_array([1.0 + odd, *[1] * 29]))
    with pytest.raises(plait.InputError, match=f"rank {LAST}: all ranks need the same contents of own{LAST}"):
        cluster.Matrix(RANKS, f"own{RANK}.mtx")

    matrices = [shared(scale * poisson(6)) for scale in (1, 2)]
    solvers, b = [cluster.Solver(matrix) for matrix in matrices], np.ones(len(matrices[0].rows))
    graph = plait.bp.FactorGraph()
    graph.add_variables(1, 2)
    propagations = [cluster.Propagation(RANKS, graph, [0], task=task) for task in ("mar", "map")]
    for call in [
        lambda: matrices[odd] @ b,
        lambda: cluster.Solver(matrices[odd]),
        lambda: solvers[odd].solve(b),
        lambda: solvers[0].solve(b, b if odd else None),
        lambda: propagations[odd].run(),
        lambda: propagations[0].run(warm=odd),
    ]:
        with pytest.raises(plait.InputError, match=f"rank {LAST}: all ranks need the same call"):
            call()
    assert solvers[0].solve(b).status == "converged"
