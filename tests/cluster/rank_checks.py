"""What each rank of a job checks of `plait.cluster`. They share one job, since starting it takes longest."""

import dataclasses
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from bp_models import KINDS, Model, flat, grid_pairs, marginals_of, random_loopy, random_tree
from mpi4py import MPI
from sparse_samples import (
    beam,
    convection,
    insulated,
    poisson,
    residual,
    rigid_body_modes,
    stokes,
    triangles,
    vectors,
)

import plait
from plait import cluster

COMM = MPI.COMM_WORLD
RANK, SIZE = COMM.rank, COMM.size
RANKS = cluster.Communicator(COMM)
LAST = SIZE - 1


def own_rows(count):
    """Unequal blocks. Of three or more ranks, rank 1 gets none."""
    shares = np.array([0 if rank == 1 and SIZE > 2 else 2 + rank for rank in range(SIZE)])
    ends = np.append(0, shares.cumsum() * count // shares.sum())
    return slice(ends[RANK], ends[RANK + 1])


def shared(matrix, partition="blocks", **options):
    return cluster.Matrix(RANKS, matrix[own_rows(matrix.shape[0])], partition=partition, **options)


def solve(matrix, b, partition="blocks", **how):
    """The solution, whose true residual is checked here, and the whole x."""
    own = shared(matrix, partition)
    solution = cluster.Solver(own, **how).solve(b[own.rows])
    x = np.concatenate(COMM.allgather(solution.x))
    assert solution.status == "converged", (how, solution)
    assert residual(matrix, x, b) <= how.get("rtol", 1e-8), how
    assert len(set(COMM.allgather((solution.method, solution.iterations, solution.residual)))) == 1
    return solution, x


def shuffled(matrix):
    order = np.random.default_rng(0).permutation(matrix.shape[0])
    return sp.csr_array(matrix[order][:, order])


def traffic_of(work, *arguments):
    before = np.array(RANKS.traffic)
    work(*arguments)
    return np.array(RANKS.traffic) - before


def check_each_method_and_preconditioner():
    b = vectors(24**2)
    for method, preconds in {
        "cg": ["none", "ic0", "amg"],
        "minres": ["jacobi"],
        "bicgstab": ["jacobi", "ilu0", "amg"],
        "gmres": ["jacobi", "ilu0", "amg"],
    }.items():
        for precond in preconds:
            matrix = poisson(24) if method in ("cg", "minres") else convection(24)
            solution, _ = solve(matrix, b, method=method, precond=precond, restart=8)
            assert (solution.method, solution.precond) == (method, precond)


def check_jacobi_cg_takes_as_many_iterations_as_in_one_process():
    scales = sp.diags_array(np.exp(vectors(30**2)))
    matrix, b = shuffled(scales @ poisson(30) @ scales), vectors(30**2)
    alone = plait.sparse.Solver(matrix, method="cg", precond="jacobi", threads=1).solve(b)
    for partition in ("blocks", "metis"):
        assert (
            abs(solve(matrix, b, partition, method="cg", precond="jacobi")[0].iterations - alone.iterations)
            <= 2
        )


def alone(matrix, b, **how):
    return plait.sparse.Solver(matrix, threads=1, **how).solve(b)


def check_multigrid_takes_about_as_many_iterations_as_in_one_process():
    for matrix, partition in [
        (poisson(24, 3), "blocks"),
        (triangles(150), "blocks"),
        (triangles(150, contrast=1e6), "blocks"),
        (shuffled(triangles(100, contrast=1e4)), "metis"),
    ]:
        b, how = matrix @ vectors(matrix.shape[0]), {"method": "cg", "precond": "amg"}
        assert solve(matrix, b, partition, **how)[0].iterations <= 1.3 * alone(matrix, b, **how).iterations


def check_solids_whose_nodes_the_rows_split():
    matrix, points = beam(30, 6, 6)
    b = vectors(matrix.shape[0])
    expected = alone(matrix, b, method="cg", coordinates=points)
    for partition in ("blocks", "metis"):
        own = shared(matrix, partition)
        for how in [
            {"coordinates": points[own_rows(len(points))]},
            {"near_null_space": rigid_body_modes(points)[own.rows]},
        ]:
            solution = cluster.Solver(own, **how).solve(b[own.rows])
            assert "by nodes of 3" in solution.note
            assert solution.iterations <= 1.3 * expected.iterations
            assert np.allclose(solution.x, expected.x[own.rows], rtol=0, atol=1e-7 * abs(expected.x).max())
    with pytest.raises(plait.InputError, match="near_null_space has nan"):
        cluster.Solver(own, near_null_space=np.full(len(own.rows), np.nan if RANK == LAST else 1))
    with pytest.raises(plait.InputError, match="coordinates must be"):
        cluster.Solver(own, coordinates=points[:2])


def check_null_spaces_and_saddle_points():
    matrix, b = shuffled(insulated(20)), vectors(400) + 1
    own = shared(matrix, "metis")
    solution = cluster.Solver(own, null_space=np.ones(len(own.rows))).solve(b[own.rows])
    assert np.allclose(solution.x, np.linalg.lstsq(matrix.toarray(), b)[0][own.rows], atol=1e-6)
    matrix, fields = stokes(30)
    for partition, shift in [("blocks", 0.0), ("metis", 0.5)]:
        system, b = sp.csr_array(matrix + sp.diags_array(shift * (fields < 2))), vectors(len(fields))
        solution, _ = solve(system, b, partition)
        assert solution.precond == "schur"
        assert solution.iterations <= 1.5 * alone(system, b, precond="schur").iterations


def check_new_values():
    first, second = (shuffled(triangles(40, contrast)).sorted_indices() for contrast in (1, 100))
    b = vectors(first.shape[0])
    for partition, factor in [("blocks", 1), ("metis", 1 + 0j)]:
        own, rows = shared(factor * first, partition), factor * second[own_rows(len(b))]
        for precond, values in [
            ("keep", rows),
            ("refresh", rows.data),
            ("rebuild", shared(factor * second, partition)),
        ]:
            solver = cluster.Solver(own, method="cg", precond="amg")
            solver.update(values, precond)
            solution = solver.solve(b[own.rows])
            assert residual(second, np.concatenate(COMM.allgather(solution.x)), b) <= 1e-8
            assert (solution.iterations < 30) == (precond != "keep")
    with pytest.raises(plait.InputError, match="another pattern"):
        solver.update((second + sp.eye_array(len(b), k=len(b) - 1))[own_rows(len(b))])
    with pytest.raises(plait.InputError, match="one for each entry of this rank's rows"):
        solver.update(rows.data[RANK == LAST :])
    assert solver.solve(b[own.rows]).status == "converged"


def check_auto_sees_the_whole_matrix():
    matrix, b = poisson(12).tolil(), vectors(144)
    assert solve(matrix.tocsr(), b)[0].method == "cg"
    matrix[0, 143] = -0.5  # in no rank's own columns
    assert solve(matrix.tocsr(), b)[0].method == "bicgstab"


def check_types_blocks_and_guesses():
    matrix = shuffled(convection(12))
    complex_matrix = matrix + 0.3j * poisson(12)
    solve(complex_matrix, vectors(144, dtype=np.complex128), "metis", method="bicgstab")
    solve(matrix.astype(np.float32), vectors(144, dtype=np.float32), "metis", method="bicgstab", rtol=1e-4)
    b = vectors(144, 3)
    _, x = solve(matrix, b, "metis", method="bicgstab", rtol=1e-12)
    own = shared(matrix, "metis")
    solver = cluster.Solver(own, method="bicgstab")
    assert solver.solve(b[own.rows], x[own.rows]).iterations == 0
    assert not solver.solve(0 * b[own.rows, 0]).x.any()
    for whole in (matrix, complex_matrix):
        own = shared(whole, "metis")
        assert (own.shape, own.nnz, own.dtype) == (whole.shape, whole.nnz, whole.dtype)
        assert np.allclose(own @ b[own.rows, 0], (whole @ b[:, 0])[own.rows], rtol=0, atol=1e-13)


def check_huge_numbers_and_singular_matrices():
    _, x = solve(poisson(8), vectors(64), method="cg", precond="jacobi")
    own = shared(poisson(8))
    huge = cluster.Solver(own, method="cg", precond="jacobi").solve(1e300 * vectors(64)[own.rows])
    assert np.allclose(huge.x / 1e300, x[own.rows])
    own = shared(sp.csr_array(sp.diags_array([1.0] * 9 + [0.0])))
    with warnings.catch_warnings(action="ignore"):
        assert cluster.Solver(own, max_iter=20, restart=3).solve(np.ones(len(own.rows))).status != "converged"


def check_units_and_penalties_hide_nothing():
    grid, rng = poisson(16), np.random.default_rng(0)
    x, nodes = 1 + rng.random(256), sp.eye_array(256, format="csr")
    edge, ties = nodes[:16], nodes[32:48] - nodes[208:224]
    rows, columns = (sp.diags_array(10.0 ** rng.integers(-15, 16, 256)) for _ in range(2))
    halves = sp.diags_array(np.repeat([1, 1e10], 128))
    held = sp.diags_array(1.0 * (np.arange(256) >= 16)) @ grid * 1e-12 + edge.T @ edge
    for matrix, units, methods in [
        (grid + 1e30 * edge.T @ edge + 1e8 * ties.T @ ties, nodes, ["auto", "minres"]),
        (grid + 1e30 * edge.T @ edge, nodes, ["bicgstab"]),
        (held, nodes, ["cg", "gmres"]),
        (columns @ grid @ columns, columns, ["auto"]),
        (rows @ convection(16) @ columns, columns, ["auto"]),
        (sp.block_diag([poisson(128, 1) + 5 * sp.eye_array(128), poisson(128, 1)]), halves, ["cg"]),
    ]:
        own, b = shared(sp.csr_array(matrix)), matrix @ (x / units.diagonal())
        for method in methods:
            solution = cluster.Solver(own, method=method).solve(b[own.rows])
            assert solution.status == "converged", solution
            assert np.allclose(units @ np.concatenate(COMM.allgather(solution.x)), x, rtol=1e-5, atol=0)


def check_files_as_people_save_them():
    lower = sp.coo_array(sp.tril(shuffled(poisson(9))))
    entries = [
        f"{i + 1} {j + 1} {value}" for i, j, value in zip(lower.row, lower.col, lower.data, strict=True)
    ]
    mixed = [line if i % 3 else "{1} {0} {2}".format(*line.split()) for i, line in enumerate(entries)]
    commented = [f"  {line}\n% 1 1 1\n" for line in entries]
    head = ["%%MatrixMarket matrix coordinate real symmetric", f"81 81 {len(entries)}"]
    whole, x = lower + sp.tril(lower, -1).T, vectors(81)
    if RANK == 0:
        for name, (lines, end) in enumerate([(entries, "\r\n"), (mixed, "\r"), (commented, "\n")]):
            Path(f"{name}.mtx").write_bytes(end.join([*head, *lines]).encode())
        scipy.io.mmwrite("3.mtx", whole.toarray())
    COMM.barrier()
    for name in range(4):
        own = cluster.Matrix(RANKS, f"{name}.mtx")
        assert own.rows == range(81 * RANK // SIZE, 81 * (RANK + 1) // SIZE)
        assert np.allclose(own @ x[own.rows], (whole @ x)[own.rows], rtol=0, atol=1e-13)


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


def check_a_communicator_of_some_ranks():
    half = COMM.Split(RANK % 2)
    matrix = (1 + RANK % 2) * poisson(5)
    own = cluster.Matrix(half, matrix[25 * half.rank // half.size : 25 * (half.rank + 1) // half.size])
    x = np.concatenate(half.allgather(cluster.Solver(own).solve(np.ones(len(own.rows))).x))
    assert residual(matrix, x, np.ones(25)) <= 1e-8
    with pytest.raises(plait.InputError, match="null"):
        cluster.Communicator(MPI.COMM_NULL)


# ---- Belief propagation


def scattered_part(model):
    """Factors go to ranks in turn, so most variables are shared. Of three or more ranks, rank 1 gets none."""
    takers = [rank for rank in range(SIZE) if rank != 1 or SIZE < 3]
    tables = [
        *model.tables,
        *(([variable], np.zeros(states)) for variable, states in enumerate(model.states)),
    ]
    tables = [table for i, table in enumerate(tables) if takers[i % len(takers)] == RANK]
    variables = sorted({variable for scope, _ in tables for variable in scope}, reverse=True)
    graph = plait.bp.FactorGraph()
    for variable in variables:
        graph.add_variables(1, model.states[variable])
    for scope, logs in tables:
        graph.add_tables([variables.index(variable) for variable in scope], logs, "logs")
    return graph, np.array(variables, np.int64)


def distance(result, variables, marginals):
    return max(
        (
            abs(row - marginals[variable]).max()
            for variable, row in zip(variables, result.marginals, strict=True)
        ),
        default=0,
    )


def assignment_of(result, variables, count):
    whole = np.full(count, -1)
    for numbers, states in COMM.allgather((variables, result.assignment)):
        assert np.all((whole[numbers] == -1) | (whole[numbers] == states))
        whole[numbers] = states
    return whole


def check_trees_against_brute_force():
    for seed in range(4):
        model = random_tree(np.random.default_rng(seed), zeros=0.1 * (seed % 2))
        joint = model.joint()
        marginals = np.split(marginals_of(joint), np.cumsum(model.states)[:-1])
        part = scattered_part(model) if seed < 2 else cluster.deal(RANKS, model.graph if RANK == 0 else None)
        mar, pr, best = (
            cluster.Propagation(RANKS, *part, task=task, tol=1e-13).run() for task in ("mar", "pr", "map")
        )
        assert {mar.status, pr.status, best.status} == {"converged"}
        assert distance(mar, part[1], marginals) < 1e-9
        assert abs(pr.log10_z - np.log10(np.exp(joint).sum())) < 1e-9
        assert (
            abs(best.log10_score * np.log(10) - joint[tuple(assignment_of(best, part[1], joint.ndim))]) < 1e-9
        )
        assert seed < 2 or abs(best.log10_score * np.log(10) - joint.max()) < 1e-9


def check_gathering_the_answer():
    rng = np.random.default_rng(1)
    for states in ([2, 3, 1, 4, 2], [3] * 5):
        model = Model()
        for variable, count in enumerate(states):
            model.variable(count)
            if variable > 0:
                model.tables.append(
                    ([variable - 1, variable], rng.normal(size=(states[variable - 1], count)))
                )
        joint = model.joint()
        factors, variables = scattered_part(model)
        mar, best = (
            cluster.Propagation(RANKS, factors, 10 * variables + 3, task=task, tol=1e-13)
            for task in ("mar", "map")
        )
        marginals, assignment = mar.gather(mar.run()).marginals, best.gather(best.run()).assignment
        if RANK == 0:
            assert [len(row) for row in marginals] == states
            assert isinstance(marginals, np.ndarray) == (len(set(states)) == 1)
            assert abs(np.concatenate(marginals) - marginals_of(joint)).max() < 1e-9
            assert tuple(assignment) == np.unravel_index(joint.argmax(), joint.shape)
        else:
            assert len(marginals) == len(assignment) == 0
    with pytest.raises(plait.InputError, match="not about the"):
        best.gather(dataclasses.replace(best.run(), assignment=np.zeros(6, np.int64)))


def check_loopy_graphs_against_one_process():
    rng = np.random.default_rng(0)
    mixed = random_loopy(
        rng, rng.choice([2, 2, 3, 5], 200), 300, 0.5, kinds=[kind for kind in KINDS if kind != "parity"]
    ).graph
    gentle, strong = plait.bp.FactorGraph(), plait.bp.FactorGraph()
    for graph, strength in [(gentle, 0.3), (strong, 30)]:  # as odds throughout, and leaving their range
        graph.add_variables(400, 2)
        graph.add_tables(
            rng.permutation(400)[grid_pairs(20)], strength * rng.standard_normal((760, 2, 2)), "logs"
        )
    for graph, partition, how in [
        (mixed, "metis", {"damping": 0.3}),
        (mixed, "blocks", {"iterations": 7}),
        (gentle, "auto", {}),
        (strong, "blocks", {"iterations": 5}),
    ]:
        part = cluster.deal(RANKS, graph, partition)
        for task in ("mar", "pr"):
            alone = plait.bp.Solver(
                graph, task=task, method="bp", schedule="parallel", threads=1, **how
            ).run()
            result = cluster.Propagation(RANKS, *part, task=task, **how).run()
            assert (result.status, result.iterations) == (alone.status, alone.iterations)
            error = (
                distance(result, part[1], alone.marginals)
                if task == "mar"
                else abs(result.log10_z - alone.log10_z)
            )
            assert error < 1e-9, (how, task, error)


def check_ties_are_broken_consistently():
    chain = plait.bp.FactorGraph()
    chain.add_variables(23, 2)
    chain.add_potts([[i, i + 1] for i in range(22)], -1.0)
    part = cluster.deal(RANKS, chain, "blocks")
    result = cluster.Propagation(RANKS, *part, task="map").run()
    assert np.all(np.diff(assignment_of(result, part[1], 23)) != 0)
    assert abs(result.log10_score * np.log(10) - 22) < 1e-9

    for seed, states in enumerate([2, 2, 3]):  # colourings of trees that are numbered at random
        rng = np.random.default_rng(seed)
        names = rng.permutation(60)
        edges = names[[[child, rng.integers(child)] for child in range(1, 60)]]
        tree = plait.bp.FactorGraph()
        tree.add_variables(60, states)
        tree.add_tables(edges, 1 - np.eye(states) * (1 if seed else 0.5))
        part = cluster.deal(RANKS, tree, "blocks")
        result = cluster.Propagation(RANKS, *part, task="map").run()
        assert np.all(np.diff(assignment_of(result, part[1], 60)[edges]) != 0)
        assert (result.status, result.log10_score) == ("converged", 0)

    ring = Model()  # which has no solution, though no message shows it
    for variable in range(5):
        ring.variable(2)
        ring.tables.append(([variable, (variable + 1) % 5], np.array([[-np.inf, 0], [0, -np.inf]])))
    with warnings.catch_warnings(action="ignore"):
        assert cluster.Propagation(RANKS, *scattered_part(ring), task="map").run().status == "infeasible"


def check_evidence_unaries_and_warm_starts():
    rng = np.random.default_rng(3)
    model = random_loopy(rng, [3] * 8, 14, 0.3, kinds=["table", "potts"])
    graph, variables = scattered_part(model)
    unaries = rng.standard_normal((8, 3)) + 500
    own = unaries[variables] / np.bincount(np.concatenate(COMM.allgather(variables)))[variables, None]
    seen = int(COMM.bcast(variables[0] if RANK == LAST else None, LAST))
    for task in ("pr", "mar"):
        alone = plait.bp.Solver(
            model.graph, task=task, method="bp", schedule="parallel", tol=1e-12, threads=1
        )
        expected = alone.run({seen: 1}, unaries)
        propagation = cluster.Propagation(RANKS, graph, variables, task=task, tol=1e-12)
        query = ({0: 1} if RANK == LAST else None, own if len(own) else None)
        result = propagation.run(*query)
        assert task == "mar" or abs(result.log10_z - expected.log10_z) < 1e-9
    assert distance(result, variables, expected.marginals) < 1e-9
    assert propagation.run(*query, warm=True).iterations <= 3 < result.iterations

    impossible = np.full(own.shape, -np.inf) if RANK == LAST else None
    with warnings.catch_warnings(action="ignore"):
        result = propagation.run(unaries=impossible)
    assert result.status == "contradiction"
    assert not flat(result.marginals).any()


def check_parts_that_do_not_fit_together():
    graph = plait.bp.FactorGraph()
    graph.add_variables(2, 2 + (RANK == LAST))
    with pytest.raises(plait.InputError, match="two variables of rank 0 have the number 7"):
        cluster.Propagation(RANKS, graph, [7, 7])
    with pytest.raises(plait.InputError, match="must be 2 integers"):
        cluster.Propagation(RANKS, graph, [0.5, 1] if RANK == LAST else [0, 1])
    if SIZE > 1:
        with pytest.raises(
            plait.InputError, match=f"variable 0 has 2 states on rank 0, but 3 on rank {LAST}"
        ):
            cluster.Propagation(RANKS, graph, [0, 1])


if __name__ == "__main__":
    warnings.simplefilter("error")
    chosen = [
        name
        for name in list(globals())
        if name.startswith("check_") and any(part in name for part in sys.argv[1:] or [""])
    ]
    for name in chosen:
        globals()[name]()
    if RANK == 0:
        print(f"{len(chosen)} checks passed")
