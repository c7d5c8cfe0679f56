"""Multigrid for systems, null spaces, saddle points, and preconditioners as objects."""

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp
import scipy.sparse.linalg as sla
from sparse_samples import (
    beam,
    convection,
    insulated,
    lattice,
    poisson,
    residual,
    rigid_body_modes,
    stokes,
    triangles,
    vectors,
)

import plait
from plait.sparse import Matrix, Preconditioner, Solver, append_solve, solve


def error(x, matrix, b):
    exact = sla.spsolve(sp.csc_array(matrix), b)
    return np.linalg.norm(x - exact) / np.linalg.norm(exact)


def by_multigrid(matrix, b=None, **how):
    b = vectors(matrix.shape[0], dtype=matrix.dtype) if b is None else b
    solution = solve(matrix, b, **{"method": "cg", "precond": "amg", **how})
    assert solution.status == "converged"
    return solution


@pytest.mark.parametrize("sides", [(60, 12), (24, 4, 4)])
def test_a_solid_needs_few_iterations_once_it_has_its_rotations(sides):
    matrix, points = beam(*sides)
    b = vectors(matrix.shape[0])
    placed = by_multigrid(matrix, coordinates=points + 1e6)
    assert error(placed.x, matrix, b) < 1e-7
    assert f"by nodes of {len(sides)}" in placed.note
    assert placed.iterations <= 22
    assert (
        abs(by_multigrid(matrix, near_null_space=rigid_body_modes(points)).iterations - placed.iterations)
        <= 2
    )
    blind = by_multigrid(matrix)
    assert f"by nodes of {len(sides)}" in blind.note
    assert blind.iterations > placed.iterations


def test_iterations_at_most_double_over_ten_times_the_unknowns():
    small, large = (
        by_multigrid(matrix, coordinates=points) for matrix, points in [beam(24, 6, 6), beam(52, 13, 13)]
    )
    assert large.iterations <= 2 * small.iterations


def test_the_bits_do_not_depend_on_the_threads():
    matrix, points = beam(40, 8, 8)
    for system, how in [
        (matrix, {"coordinates": points}),
        (triangles(90), {}),
        (stokes(40)[0], {"method": "auto", "precond": "schur"}),
    ]:
        one, *others = (by_multigrid(system, threads=threads, **how).x for threads in (1, 2, 5))
        assert all(np.array_equal(one, other) for other in others)


@pytest.mark.parametrize("diagonal", [1.0, 1e30])
def test_supports_that_hold_one_direction(diagonal):
    matrix, points = lattice(24, 5, 5)
    is_held = np.column_stack([points[:, 0] < 0.5, points[:, 1] < 0.5, points[:, 2] < 0.5]).ravel()
    free, b = sp.diags_array(1.0 * ~is_held), vectors(len(is_held)) * ~is_held
    held = sp.csr_array(
        (1e11 * free @ matrix if diagonal == 1 else matrix) + sp.diags_array(diagonal * is_held)
    )
    solution = by_multigrid(held, b, coordinates=points)
    removed = matrix[~is_held][:, ~is_held]
    assert error(solution.x[~is_held] * (1e11 if diagonal == 1 else 1), removed, b[~is_held]) < 1e-7
    assert solution.iterations <= 30
    # Without those unknowns, the nodes differ in size.
    solution = by_multigrid(removed, b[~is_held], near_null_space=rigid_body_modes(points)[~is_held])
    assert error(solution.x, removed, b[~is_held]) < 1e-7
    assert solution.iterations <= 40


def test_solids_in_other_types_and_units():
    matrix, points = beam(20, 4, 4)
    b = vectors(matrix.shape[0])
    assert error(by_multigrid(matrix.astype(np.float32), coordinates=points, rtol=1e-3).x, matrix, b) < 0.02
    damped = matrix * (1 + 0.05j)
    solution = by_multigrid(damped, b, method="bicgstab", coordinates=points)
    assert error(solution.x, damped, b) < 1e-6
    assert solution.iterations <= 40
    units = np.tile([1, 1e4, 1e-3], len(points))
    scaled = sp.diags_array(units) @ matrix @ sp.diags_array(units)
    solution = by_multigrid(scaled, units * b, near_null_space=rigid_body_modes(points) / units[:, None])
    assert error(units * solution.x, matrix, b) < 1e-6
    assert solution.iterations <= 40


def test_stretched_cells_are_aggregated_across():
    assert by_multigrid(triangles(100, stretch=100)).iterations <= 45


def test_auto_takes_multigrid_for_a_solid_and_blocks_for_a_saddle_point():
    assert solve(beam(20, 4, 4)[0], np.ones(19 * 48), method="cg").precond == "amg"
    assert Preconditioner(stokes(20)[0]).kind == "schur"
    assert Preconditioner(poisson(20)).kind == "amg"


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        (
            {"coordinates": np.ones((11, 3))},
            r"coordinates must be floats of the shape \[nodes, 2\].* 36 unknowns",
        ),
        ({"coordinates": np.ones((9, 4))}, "coordinates must be"),
        ({"coordinates": np.ones(36)}, "coordinates must be"),
        ({"coordinates": np.full((12, 3), np.inf)}, "coordinates has inf in row 0"),
        ({"coordinates": np.full((12, 3), 1j)}, "coordinates is complex"),
        (
            {"near_null_space": np.ones((6, 36))},
            r"near_null_space must be floats of the shape \[36\] or \[36, k\]",
        ),
        ({"near_null_space": np.ones((36, 0))}, "near_null_space must be"),
        ({"near_null_space": np.ones((36, 33))}, "33 vectors, past the limit of 32"),
        ({"near_null_space": [1] * 35 + [np.nan]}, "near_null_space has nan in row 35"),
        ({"near_null_space": np.zeros(36)}, "near_null_space is all zeros"),
        ({"near_null_space": np.ones(36), "coordinates": np.ones((12, 3))}, "not both"),
        ({"null_space": np.ones(35)}, "null_space must be"),
        ({"null_space": np.ones(36)}, "null_space is not a null space"),
        ({"atol": -1}, "atol must be zero or more"),
        ({"precond": "schur"}, "schur needs a saddle point"),
    ],
)
def test_bad_vectors_and_options_are_refused(keywords, message):
    with pytest.raises(plait.InputError, match=message):
        Solver(poisson(6), **keywords)


@pytest.mark.parametrize(
    "how",
    [
        {},
        {"method": "direct"},
        {"method": "cg", "precond": "amg"},
        {"method": "minres"},
        {"method": "gmres", "precond": "jacobi"},
    ],
)
def test_a_null_space_is_projected_out_of_b_and_x(how):
    matrix, b = insulated(18), vectors(18**2, 2) + 0.1
    solver = Solver(matrix, null_space=np.ones((18**2, 2)), **how)
    solution = solver.solve(b, np.full(b.shape, 7.0))
    assert solution.status == "converged"
    np.testing.assert_allclose(solution.x, np.linalg.pinv(matrix.toarray()) @ b, atol=1e-5)
    trivial = solver.solve(np.ones(18**2))
    assert (trivial.status, trivial.x.any()) == ("converged", False)
    with pytest.raises(plait.InputError, match="not a null space"):
        solver.update(poisson(18))


def test_an_inconsistent_load_costs_no_more_iterations():
    matrix, b = insulated(100), vectors(100**2)
    exact, off = (
        by_multigrid(matrix, b - b.mean() + shift, null_space=np.ones(len(b))) for shift in (0, 1e-6)
    )
    assert off.iterations <= exact.iterations + 1 <= 20


def test_a_floating_solid():
    matrix, points = lattice(16, 4, 4)
    b = vectors(matrix.shape[0])
    solution = by_multigrid(matrix, null_space=rigid_body_modes(points))
    np.testing.assert_allclose(solution.x, np.linalg.pinv(matrix.toarray(), 1e-12) @ b, atol=1e-5)
    assert solution.iterations <= 22


def test_a_null_space_on_one_side_leaves_b_alone():
    rows = sp.diags_array(np.linspace(1, 3, 100))
    matrix, x = rows @ insulated(10), vectors(100)
    solver = Solver(matrix, null_space=np.ones(100))
    np.testing.assert_allclose(solver.solve(matrix @ x).x, x - x.mean(), atol=1e-6)
    assert residual(matrix.T, solver.solve(x, transpose=True).x, x - x.mean()) < 1e-7


def test_a_complex_null_space():
    phases = np.exp(1j * vectors(64))
    matrix, b = (
        sp.diags_array(phases) @ insulated(8) @ sp.diags_array(phases.conj()),
        vectors(64, dtype=complex),
    )
    solver, inverse = Solver(matrix, null_space=phases), np.linalg.pinv(matrix.toarray(), 1e-12)
    np.testing.assert_allclose(solver.solve(b).x, inverse @ b, atol=1e-6)
    np.testing.assert_allclose(solver.solve(b, transpose=True).x, inverse.T @ b, atol=1e-6)


def test_a_complex_symmetric_null_space():
    phases = np.exp(1j * vectors(64))
    matrix, b = sp.diags_array(phases) @ insulated(8) @ sp.diags_array(phases), vectors(64, dtype=complex)
    solver, inverse = Solver(matrix, null_space=phases.conj()), np.linalg.pinv(matrix.toarray(), 1e-12)
    for transpose in (False, True):
        np.testing.assert_allclose(solver.solve(b, transpose=transpose).x, inverse @ b, atol=1e-6)


@pytest.mark.parametrize("viscosity", [1, 1e6, 1e21])
def test_a_wrong_null_space_is_refused_in_any_units(viscosity):
    matrix, fields = stokes(8)
    units = sp.diags_array(viscosity ** np.where(fields < 2, 0.5, -0.5))
    with pytest.raises(plait.InputError, match="not a null space"):
        Solver(units @ matrix @ units, null_space=fields == 2)


def test_smooth_vectors_of_a_regular_matrix_are_no_null_space():
    for matrix, vector in [
        (poisson(1000, 1), np.sin(np.pi * np.arange(1, 1001) / 1001)),
        (insulated(10) + 2.5e-5 * sp.eye_array(100), np.ones(100)),
    ]:
        with pytest.raises(plait.InputError, match="not a null space"):
            Solver(matrix, null_space=vector)


@pytest.mark.parametrize("method", ["cg", "direct"])
def test_the_verdict_is_on_the_projected_x(method):
    matrix, points = lattice(8, 4, 4)
    matrix.data *= 1 + 1e-8 * np.cos(matrix.data)
    modes, b = rigid_body_modes(points), vectors(points.size)
    with pytest.raises(plait.InputError, match="more digits, or raise rtol"):
        Solver(matrix, null_space=modes)
    solution = solve(matrix, b, 1e9 * modes[:, 3], null_space=modes, method=method, rtol=1e-5)
    assert solution.status == "converged"
    projected = b - modes @ np.linalg.lstsq(modes, b)[0]
    assert solution.residual == pytest.approx(residual(matrix, solution.x, projected), rel=1e-3)


def test_null_spaces_with_a_slight_drift_in_float32_and_from_an_svd():
    drift = convection(12) - poisson(12)
    matrix, x = insulated(12) + 3e-5 * (drift - sp.diags_array(drift.sum(axis=1))), vectors(144)
    solution = solve(matrix, matrix @ x, null_space=np.ones(144), method="gmres")
    np.testing.assert_allclose(solution.x, x - x.mean(), atol=1e-5)
    solution = solve(insulated(12).astype(np.float32), x, null_space=np.ones(144), method="direct")
    np.testing.assert_allclose(solution.x, np.linalg.pinv(insulated(12).toarray()) @ x, atol=1e-4)
    dense = lattice(4, 3, 3)[0].toarray()
    solution = solve(dense, x[:108], null_space=scipy.linalg.null_space(dense))
    np.testing.assert_allclose(solution.x, np.linalg.pinv(dense, 1e-12) @ x[:108], atol=1e-6)


def test_modes_far_from_the_origin_and_too_many_for_the_memory():
    matrix, points = beam(24, 4, 4)
    assert by_multigrid(matrix, near_null_space=rigid_body_modes(points + 1e6)).iterations <= 22
    with pytest.raises(plait.InputError, match="multigrid with 32 near-null vectors"):
        by_multigrid(poisson(100), near_null_space=vectors(100**2, 32), max_memory=20 << 20)


def test_a_rounded_cycle_recovers_from_a_huge_first_guess():
    assert by_multigrid(poisson(30), x0=1e45 * vectors(900)).iterations < 100


def test_new_values_that_make_no_saddle_point():
    matrix, fields = stokes(10)
    first, second = (
        (matrix + sp.diags_array(each * (fields == 2))).sorted_indices() for each in (-1e-9, 50.0)
    )
    solver, b = Solver(first, method="gmres"), vectors(len(fields))
    assert solver.solve(b).precond == "schur"
    solver.update(second, "refresh")
    assert error(solver.solve(b).x, second, b) < 1e-6


def test_a_transposed_solve_transposes_a_preconditioner():
    matrix, b = convection(30), vectors(900)
    given, named = (
        Solver(matrix, method="gmres", precond=each).solve(b, transpose=True)
        for each in (Preconditioner(matrix, "ilu0"), "ilu0")
    )
    assert given.iterations == named.iterations
    assert error(given.x, matrix.T, b) < 1e-6


def appended(matrix, b, **how):
    graph, program = plait.Graph(), plait.Program()
    solution = append_solve(graph, program, matrix, graph.constant(b), **how)
    graph.output("x", solution.x)
    graph.output("iterations", solution.iterations)
    results = plait.Engine(graph, program).evaluate({})
    return results["x"], int(results["iterations"])


def test_appended_solves_take_all_of_it():
    matrix, points = lattice(12, 4, 4)
    b = vectors(matrix.shape[0])
    x, _ = appended(Matrix(matrix), b, coordinates=points, null_space=rigid_body_modes(points))
    np.testing.assert_allclose(x, np.linalg.pinv(matrix.toarray(), 1e-12) @ b, atol=1e-5)
    b, inverse = vectors(900), Preconditioner(poisson(30), "amg")
    x, iterations = appended(lambda program, v: program.mul(v, 2), b, precond=inverse, method="cg")
    np.testing.assert_allclose(x, b / 2, atol=1e-6)
    x, fewer = appended(Matrix(poisson(30)), b, precond=inverse, atol=0.01)
    assert 1e-4 < np.linalg.norm(b - poisson(30) @ x) <= 0.01
    assert fewer < 8 < iterations


@pytest.mark.parametrize(
    "how", [{"method": "cg", "precond": "jacobi"}, {"method": "gmres", "precond": "ilu0"}]
)
def test_atol_is_enough(how):
    matrix, b = poisson(30), vectors(900, 2) * [1, 1000]
    solution = solve(matrix, b, rtol=0, atol=1e-3, **how)
    assert solution.status == "converged"
    assert all(1e-4 < norm <= 1e-3 for norm in np.linalg.norm(b - matrix @ solution.x, axis=0))
    assert solve(matrix, b, rtol=0, atol=1e-3, method="direct").status == "converged"
    assert solve(matrix, 1e-9 * b, atol=1e-3, **how).iterations == 0


def test_a_refresh_follows_the_values():
    matrix, points = beam(30, 5, 5)
    weights = sp.diags_array(np.repeat(1 + 30.0 * (points[:, 0] > 15), 3))
    changed, b = sp.csr_array(matrix + 0.1 * weights), vectors(matrix.shape[0])
    for first, second, how in [
        (matrix, changed, {"coordinates": points}),
        (triangles(60), triangles(60, 100), {}),
    ]:
        b, counts = vectors(first.shape[0]), {}
        for precond in ("keep", "refresh", "rebuild"):
            solver = Solver(first, method="cg", precond="amg", **how)
            solver.update(second, precond)
            solution = solver.solve(b)
            assert error(solution.x, second, b) < 1e-6
            counts[precond] = solution.iterations
        assert counts["refresh"] <= 1.5 * counts["rebuild"] < counts["keep"] / 2


def darcy(side):
    matrix, fields = stokes(side)
    divergence = matrix[fields == 2][:, fields < 2]
    return sp.csr_array(
        sp.block_array([[sp.eye_array(divergence.shape[1]), divergence.T], [divergence, None]])
    )


def stepped(side):
    matrix, fields = stokes(side)
    return sp.csr_array(matrix + sp.diags_array(0.5 * (fields < 2)))


def drifting(side):
    matrix, fields = stokes(side)
    drift = sp.diags_array([-0.2, 0.2], offsets=[-1, 0], shape=(np.sum(fields < 2),) * 2)
    return sp.csr_array(
        sp.diags_array(np.where(fields < 2, 1.0, -1)) @ matrix
        + sp.block_diag([drift, sp.csr_array((np.sum(fields == 2),) * 2)])
    )


def stabilised(side):
    matrix, fields = stokes(side)
    return sp.csr_array(
        matrix - sp.block_diag([sp.csr_array((np.sum(fields < 2),) * 2), 0.1 * insulated(side)[1:][:, 1:]])
    )


@pytest.mark.parametrize("make", [lambda side: stokes(side)[0], darcy, stepped, stabilised, drifting])
def test_saddle_points_take_about_as_many_iterations_on_a_finer_mesh(make):
    for method in ["bicgstab", "gmres" if make is drifting else "minres"]:
        counts = []
        for side in (16, 48):
            matrix = make(side)
            # Rounding alone moves one count of BiCGSTAB's by a fifth.
            sides = [vectors(matrix.shape[0], seed=seed) for seed in range(1, 6)]
            solutions = [by_multigrid(matrix, b, method=method, precond="schur", restart=60) for b in sides]
            assert error(solutions[0].x, matrix, sides[0]) < 1e-5
            counts.append(np.median([solution.iterations for solution in solutions]))
        assert counts[1] <= min(2 * counts[0], 150), counts


def check_blocks_on(device):
    for matrix, points in [beam(60, 12), beam(24, 4, 4)]:
        for how in [
            {"coordinates": points},
            {"near_null_space": np.c_[rigid_body_modes(points), vectors(points.size, 5)]},
        ]:
            solution = by_multigrid(matrix, device=device, **how)
            assert error(solution.x, matrix, vectors(points.size)) < 1e-7
            assert solution.iterations <= 22
    matrix, _ = stokes(14)
    order = np.random.default_rng(0).permutation(matrix.shape[0])
    matrix, b = -matrix[order][:, order], vectors(len(order))
    assert error(by_multigrid(matrix, method="auto", precond="schur", device=device).x, matrix, b) < 1e-6


@pytest.mark.parametrize("device", ["reference", "cpu"])
def test_blocks_of_any_size_and_a_saddle_point_in_any_order(device):
    check_blocks_on(device)


def test_the_same_on_a_gpu(gpu):
    check_blocks_on(gpu)


@pytest.mark.parametrize("kind", ["jacobi", "ic0", "ilu0", "amg", "none"])
def test_a_preconditioner_is_a_linear_operator_and_serves_a_solver(kind):
    matrix, b = poisson(30), vectors(900)
    inverse = Preconditioner(matrix, kind)
    block = vectors(900, 3)
    np.testing.assert_allclose(inverse @ (block @ [1, 2j, 3]), (inverse @ block) @ [1, 2j, 3], atol=1e-11)
    assert block[:, 0] @ inverse.matvec(b) == pytest.approx(b @ inverse.rmatvec(block[:, 0]))
    steps = []
    x, info = sla.cg(matrix, b, rtol=1e-8, M=inverse, callback=steps.append)
    assert info == 0
    assert error(x, matrix, b) < 1e-6
    solution = solve(2 * matrix, b, precond=inverse)
    assert (solution.method, solution.precond) == ("cg", kind)
    assert abs(solution.iterations - len(steps)) <= 2
    assert error(plait.sparse.cg(matrix, b, rtol=1e-8, M=inverse)[0], matrix, b) < 1e-6


def test_what_a_preconditioner_computes():
    line = convection(5)[:5][:, :5]
    np.testing.assert_allclose(Preconditioner(line, "ilu0") @ np.eye(5), scipy.linalg.inv(line.toarray()))
    np.testing.assert_allclose(Preconditioner(-1j * line, "jacobi") @ np.ones(5), 1j / line.diagonal())
    with pytest.raises(NotImplementedError, match="not symmetric"):
        Preconditioner(line, "ilu0").rmatvec(np.ones(5))
    with pytest.raises(plait.InputError, match="is for 5 float64 unknowns, but the system has 9 float64"):
        Solver(poisson(3), precond=Preconditioner(line))
    with pytest.raises(plait.InputError, match="needs a square matrix"):
        Preconditioner(line[:3])
    with pytest.raises(plait.InputError, match="needs the method cg"):
        Solver(line, precond=Preconditioner(line), method="direct")
