"""Matrices and solvers across ranks."""

import warnings
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from mpi4py import MPI
from rank_job import COMM, LAST, RANK, RANKS, SIZE, own_rows, shared, shuffled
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


def solve(matrix, b, partition="blocks", **how):
    """The solution, whose true residual is checked here, and the whole x."""
    own = shared(matrix, partition)
    solution = cluster.Solver(own, **how).solve(b[own.rows])
    x = np.concatenate(COMM.allgather(solution.x))
    assert solution.status == "converged", (how, solution)
    assert residual(matrix, x, b) <= how.get("rtol", 1e-8), how
    assert len(set(COMM.allgather((solution.method, solution.iterations, solution.residual)))) == 1
    return solution, x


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


def check_a_communicator_of_some_ranks():
    half = COMM.Split(RANK % 2)
    matrix = (1 + RANK % 2) * poisson(5)
    own = cluster.Matrix(half, matrix[25 * half.rank // half.size : 25 * (half.rank + 1) // half.size])
    x = np.concatenate(half.allgather(cluster.Solver(own).solve(np.ones(len(own.rows))).x))
    assert residual(matrix, x, np.ones(25)) <= 1e-8
    with pytest.raises(plait.InputError, match="null"):
        cluster.Communicator(MPI.COMM_NULL)
