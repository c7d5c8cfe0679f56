"""The messages that ranks send."""

import warnings

import numpy as np
from bp_models import grid_pairs
from rank_job import COMM, LAST, RANK, RANKS, SIZE, shared, shuffled
from sparse_samples import (
    poisson,
    vectors,
)

import plait
from plait import cluster


def traffic_of(work, *arguments):
    before = np.array(RANKS.traffic)
    work(*arguments)
    return np.array(RANKS.traffic) - before


def check_metis_is_chosen_where_it_cuts_far_less():
    assert shared(poisson(100), "auto").partition == "blocks"
    bytes_sent = {}
    for partition in ("auto", "blocks"):
        own = shared(shuffled(poisson(40)), partition)
        solver = cluster.Solver(own, method="cg", precond="none", rtol=1e-2)
        bytes_sent[own.partition] = COMM.allreduce(traffic_of(solver.solve, np.ones(len(own.rows)))[2])
    assert SIZE == 1 or bytes_sent["metis"] < bytes_sent["blocks"] / 5
    assert shared(shuffled(poisson(40)), "auto", max_memory=1_000_000).partition == "blocks"


def check_the_cost_model():
    """As docs/cluster.md has it: reductions and exchanges in an iteration. Each moves a plane each way."""
    side = 16
    rows = slice(side**3 * RANK // SIZE, side**3 * (RANK + 1) // SIZE)
    own, b = cluster.Matrix(RANKS, poisson(side, 3)[rows], partition="blocks"), vectors(side**3)[rows]
    neighbours = (RANK > 0) + (RANK < LAST)
    costs = {
        ("cg", "jacobi"): (2, 1),
        ("minres", "jacobi"): (2, 1),
        ("bicgstab", "jacobi"): (3, 2),
        ("bicgstab", "ilu0"): (3, 2),
        ("gmres", "jacobi"): (4, 1),
        ("gmres", "ilu0"): (4, 1),
    }
    for (method, precond), (reductions, exchanges) in costs.items() if SIZE > 1 else []:
        solvers = [
            cluster.Solver(own, method=method, precond=precond, rtol=0, max_iter=count, restart=3)
            for count in (2, 3)
        ]
        with warnings.catch_warnings(action="ignore"):
            shorter, longer = (traffic_of(solver.solve, b) for solver in solvers)
        expected = [reductions, exchanges * neighbours, exchanges * neighbours * 8 * side**2]
        assert list(longer - shorter) == expected, (method, precond, longer - shorter)

    # Multigrid adds four exchanges on the finest level, and no reduction. The next is on rank 0, which each
    # other rank sends one message and gets one from.
    solvers = [cluster.Solver(own, method="cg", precond="amg", rtol=0, max_iter=count) for count in (2, 3)]
    with warnings.catch_warnings(action="ignore"):
        shorter, longer = (traffic_of(solver.solve, b) for solver in solvers)
    assert list(longer - shorter)[:2] == [2, 5 * neighbours + (LAST if RANK == 0 else 1)], longer - shorter

    for states, numbers in [(2, 1), (5, 5)]:
        graph = plait.bp.FactorGraph()
        graph.add_variables(120**2, states)
        graph.add_potts(grid_pairs(120), 0.1)
        part = cluster.deal(RANKS, graph, "blocks")
        shorter, longer = (
            traffic_of(cluster.Propagation(RANKS, *part, iterations=count).run) for count in (1, 2)
        )
        assert list(longer - shorter) == [1, neighbours, neighbours * 8 * numbers * 120], longer - shorter
