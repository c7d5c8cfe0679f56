"""A solver's verdict and accuracy do not depend on units, on penalties or on weights."""

import pickle
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as spla
from sparse_samples import convection, poisson, scattered, stokes, vectors

import plait
from plait.sparse import STATUSES, Matrix, Solver, append_solve, as_operator

pytestmark = pytest.mark.filterwarnings("ignore::plait.ConvergenceWarning")


def by_solver(a, b, **how):
    solution = plait.sparse.solve(a, b, **how)
    return solution.status, solution.x


def appended(form):
    def solve(a, b, **how):
        a = sp.csr_array(a).sorted_indices()
        graph, program = plait.Graph(), plait.Program()
        matrix = as_operator(graph, program, Matrix(a)) if form == "operator" else Matrix(a)
        if form == "values":
            matrix, how = Matrix(0 * a), {"values": graph.constant(a.data), **how}
        solution = append_solve(graph, program, matrix, graph.constant(b), **how)
        graph.output("x", solution.x)
        graph.output("status", solution.status)
        results = plait.Engine(graph, program).evaluate({})
        return STATUSES[results["status"]], results["x"]

    return solve


def scipy_style(form=lambda a: a, **options):
    def solve(a, b, method):
        x, info = getattr(plait.sparse, method)(form(a), b, rtol=1e-9, **options)
        return "converged" if info == 0 else "failed", x

    return solve


def in_halves(a):
    return a, np.arange(a.shape[0]) * 2 // a.shape[0]


SYSTEMS = {"poisson": in_halves(poisson(16)), "convection": in_halves(convection(16)), "stokes": stokes(8)}
UNITS = [
    (name, solve, method)
    for name in SYSTEMS
    for solve, methods in [
        (by_solver, ["auto", "direct", "cg", "minres", "bicgstab", "gmres", "lsqr"]),
        (appended("matrix"), ["auto"]),
        (appended("values"), ["cg"] if name == "stokes" else ["cg", "gmres"]),
        (scipy_style(), ["cg", "bicgstab"] if name != "stokes" else []),
    ]
    for method in methods
    if (method != "cg" or name == "poisson") and (method != "minres" or name != "convection")
]


@pytest.mark.parametrize("by_field", [True, False])
@pytest.mark.parametrize(("name", "solve", "method"), UNITS)
def test_units_change_neither_the_status_nor_any_field(name, solve, method, by_field):
    a, fields = SYSTEMS[name]
    for seed in range(4):
        rng = np.random.default_rng(seed)
        x = 1 + rng.random(len(fields))
        powers = rng.integers(-15, 16, (2, len(fields)))
        rows, columns = 10.0 ** (powers[:, fields] if by_field else powers)
        if method in ("cg", "minres"):
            rows = columns
        status, scaled = solve(
            sp.diags_array(rows) @ a @ sp.diags_array(columns), rows * (a @ x), method=method
        )
        assert status == "converged", seed
        np.testing.assert_allclose(columns * scaled, x, rtol=1e-5)


SIDE = 24
GRID, LOAD = poisson(SIDE), np.full(SIDE**2, SIDE**-2.0)
NODES = sp.eye_array(SIDE**2, format="csr")
EDGE = NODES[:SIDE]
TIES = NODES[6 * SIDE : 7 * SIDE] - NODES[18 * SIDE : 19 * SIDE]
WAYS = [
    *((by_solver, method) for method in ["auto", "direct", "cg", "minres", "bicgstab", "gmres"]),
    *((appended(form), "cg") for form in ["matrix", "values", "operator"]),
    (scipy_style(), "cg"),
    (scipy_style(spla.aslinearoperator), "cg"),
    (scipy_style(callback=lambda x: None), "cg"),
]


def constrained(rows, values):
    """By Lagrange's multipliers."""
    system = sp.block_array([[GRID, rows.T], [rows, None]], format="csc")
    return spla.spsolve(system, np.r_[LOAD, values])[: SIDE**2]


@pytest.mark.parametrize("penalty", [1e10, 1e30])
@pytest.mark.parametrize("beside", [0, 0.25])
@pytest.mark.parametrize(("solve", "method"), WAYS)
def test_a_penalty_on_the_edge_hides_nothing_inside(solve, method, beside, penalty):
    """With entries beside the diagonal it is a boundary's mass matrix, and no row fixes a value alone."""
    weights = penalty * sp.diags_array([beside, 1.0, beside], offsets=[-1, 0, 1], shape=(SIDE, SIDE))
    values = np.linspace(1, 2, SIDE)
    status, x = solve(GRID + EDGE.T @ weights @ EDGE, LOAD + EDGE.T @ weights @ values, method=method)
    assert status == "converged"
    np.testing.assert_allclose(x, constrained(EDGE, values), atol=1e-6)


@pytest.mark.parametrize("offset", [0, 0.5])
@pytest.mark.parametrize(("solve", "method"), WAYS)
def test_a_penalty_that_ties_two_unknowns_hides_nothing(solve, method, offset):
    offsets, ones = np.full(SIDE, offset), np.ones(SIDE)
    a = GRID + 1e8 * TIES.T @ TIES + 1e30 * EDGE.T @ EDGE
    status, x = solve(a, LOAD + 1e8 * TIES.T @ offsets + 1e30 * EDGE.T @ ones, method=method)
    assert status == "converged"
    np.testing.assert_allclose(x, constrained(sp.vstack([TIES, EDGE]), np.r_[offsets, ones]), atol=1e-6)


@pytest.mark.parametrize("penalty", [1e14, 1e16])
@pytest.mark.parametrize(("solve", "method"), [*WAYS[:9], (appended("operator"), "gmres")])
def test_ties_that_rounding_swamps_are_right_or_no_success(solve, method, penalty):
    ones = np.ones(SIDE)
    a = GRID + penalty * TIES.T @ TIES + 1e30 * EDGE.T @ EDGE
    status, x = solve(a, LOAD + 1e30 * EDGE.T @ ones, method=method, max_iter=3000)
    error = abs(x - constrained(sp.vstack([TIES, EDGE]), np.r_[0 * ones, ones])).max()
    assert status != "converged" or error < 1e-4


@pytest.mark.parametrize("coefficient", [1e-12, 1, 1e12])
@pytest.mark.parametrize(("solve", "method"), [*WAYS[:8], (appended("operator"), "gmres")])
def test_identity_rows_leave_a_symmetric_problem(solve, method, coefficient):
    is_free = np.arange(SIDE**2) >= SIDE
    a = coefficient * sp.diags_array(1.0 * is_free) @ GRID + EDGE.T @ EDGE
    status, x = solve(a, np.where(is_free, coefficient * LOAD, 1), method=method)
    assert status == "converged"
    np.testing.assert_allclose(x, constrained(EDGE, np.ones(SIDE)), atol=1e-6)


def test_new_values_bring_their_own_scales():
    penalized, b = sp.csr_array(GRID + 1e30 * EDGE.T @ EDGE), LOAD + 1e30 * EDGE.T @ np.ones(SIDE)
    for method, precond in [("cg", "none"), ("cg", "amg"), ("gmres", "ilu0"), ("direct", "none")]:
        solver = Solver(GRID, method=method, precond=precond)
        solver.update(penalized, "rebuild")
        np.testing.assert_allclose(solver.solve(b).x, constrained(EDGE, np.ones(SIDE)), atol=1e-6)
        solver.update(GRID, "rebuild")
        np.testing.assert_allclose(solver.solve(LOAD).x, spla.spsolve(GRID, LOAD), atol=1e-6)


def test_a_structurally_singular_system_that_has_solutions_gets_one():
    star = np.zeros((9, 9))
    star[0, 1:] = star[1:, 0] = np.arange(1, 9)
    solution = plait.sparse.solve(star, star @ np.ones(9))
    assert solution.status == "converged"
    np.testing.assert_allclose(star @ solution.x, star @ np.ones(9))


def exact_fit(a, b):
    """By the normal equations, in rational arithmetic."""
    a, b = (np.vectorize(Fraction)(each) for each in (a, b))
    is_tall = len(a) > len(a.T)
    rows = np.c_[a.T @ a, a.T @ b] if is_tall else np.c_[a @ a.T, b]
    for k in range(len(rows)):
        pivot = rows[k] / rows[k, k]
        rows = rows - np.outer(rows[:, k], pivot)
        rows[k] = pivot
    return (rows[:, -1] if is_tall else a.T @ rows[:, -1]).astype(float)


FITTERS = [(by_solver, method) for method in ["auto", "direct", "lsqr"]]
FITTERS += [(appended("matrix"), "auto"), (appended("values"), "auto")]


@pytest.mark.parametrize("noise", [0, 1])
@pytest.mark.parametrize(
    ("times", "degree"),
    [(np.arange(2018.0, 2024), 2), (np.arange(1990.0, 2024), 3), (1.7e9 + np.arange(100), 1)],
)
@pytest.mark.parametrize(("solve", "method"), FITTERS)
def test_a_polynomial_in_dates(solve, method, times, degree, noise):
    a, b = np.vander(times, degree + 1), 100 + (times - times[2]) ** degree + noise * vectors(len(times))
    status, x = solve(a, b, method=method)
    assert status == "converged"
    np.testing.assert_allclose(x, exact_fit(a, b), rtol=1e-7)


def test_the_parabola_in_years_is_numpys():
    years = np.arange(2018.0, 2024)
    a, b = np.vander(years, 3), 100 + (years - 2020) ** 2
    np.testing.assert_allclose(plait.sparse.solve(a, b).x, np.linalg.lstsq(a, b)[0], rtol=1e-6)


@pytest.mark.parametrize("shape", [(30, 10), (10, 30)])
@pytest.mark.parametrize(("solve", "method"), FITTERS)
def test_rows_of_very_different_weights(solve, method, shape):
    weights = 10.0 ** np.random.default_rng(0).integers(-5, 6, shape[0])
    a, b = weights[:, None] * scattered(*shape, 5).toarray(), weights * vectors(shape[0])
    status, x = solve(a, b, method=method)
    assert status == "converged"
    np.testing.assert_allclose(x, exact_fit(a, b), rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("is_wide", [False, True])
def test_qr_of_a_matrix_with_many_fronts(is_wide):
    """The gradient of an image, with a pixel pinned so lightly that the normal equations would lose it."""
    side = 14
    slope, same = sp.diags_array([-1.0, 1], offsets=[0, 1], shape=(side - 1, side)), sp.eye_array(side)
    a = sp.vstack([sp.kron(slope, same), sp.kron(same, slope), 1e-5 * sp.eye_array(1, side**2)])
    a = a.T if is_wide else a
    b = a @ vectors(a.shape[1])
    solution = plait.sparse.solve(a, b)
    assert (solution.status, solution.note) == ("converged", "QR")
    np.testing.assert_allclose(solution.x, np.linalg.lstsq(a.toarray(), b)[0], atol=1e-7)


@pytest.mark.parametrize(
    ("a", "how", "message"),
    [
        ([[1.0, 1], [1, 1]], {"method": "gmres"}, "gmres solve ended with breakdown"),
        ([[1.0, 1], [1, 1]], {"method": "lsqr"}, "singular to working precision"),
        (poisson(30_000, 1), {"method": "cg", "precond": "none"}, "10000 iterations were not enough"),
    ],
)
def test_an_appended_failure_raises_unless_its_status_is_read(a, how, message):
    matrix = Matrix(a)
    graph, program = plait.Graph(), plait.Program()
    solution = append_solve(graph, program, matrix, graph.constant(np.eye(1, matrix.m())[0]), **how)
    graph.output("x", solution.x)
    with pytest.raises(plait.InputError, match=message):
        plait.Engine(graph, program).evaluate({})
    graph.output("status", solution.status)
    assert STATUSES[plait.Engine(graph, program).evaluate({})["status"]] != "converged"


def test_a_pickled_matrix_refuses_what_the_original_did():
    by_columns = sp.csc_array([[4.0, 1], [3, 5]])
    copy = pickle.loads(pickle.dumps(Matrix(by_columns)))
    np.testing.assert_array_equal(copy.to_scipy().toarray(), by_columns.toarray())
    with pytest.raises(plait.InputError, match="ambiguous"):
        copy.set_values(by_columns.data)
    pickle.loads(pickle.dumps(Matrix(by_columns.tocsr()))).set_values(by_columns.data)


def test_a_right_hand_side_that_float32_would_lose_is_refused():
    with pytest.raises(plait.InputError, match="too small for float32"):
        plait.sparse.solve(np.eye(2, dtype=np.float32), [1e-60, 2e-60])


@pytest.mark.parametrize(("unit", "back"), [(1e4, 0), (1e15, 0), (1e8, 1)])
@pytest.mark.parametrize(("solve", "method"), [(by_solver, "bicgstab"), (appended("matrix"), "gmres")])
def test_a_field_that_hardly_touches_the_others_has_its_own_tolerance(solve, method, unit, back):
    """The change of units only shrinks the coupling, so all the rows look alike."""
    a = sp.block_array([[GRID + 5 * NODES, back * NODES], [0.1 / unit * NODES, GRID]])
    x = (1 + np.random.default_rng(0).random(2 * SIDE**2)) / np.repeat([1, unit], SIDE**2)
    status, found = solve(a, a @ x, method=method)
    assert status == "converged"
    np.testing.assert_allclose(found, x, rtol=1e-5)


@pytest.mark.parametrize("penalty", [1e6, 1e9])
@pytest.mark.parametrize(("solve", "method"), [(by_solver, "cg"), (appended("matrix"), "auto")])
def test_penalties_that_tie_every_unknown(solve, method, penalty):
    ties, gap = sp.hstack([NODES, -NODES]), np.ones(SIDE**2)
    a = sp.block_diag([GRID, GRID]) + penalty * ties.T @ ties
    status, x = solve(a, np.r_[LOAD, LOAD] + penalty * ties.T @ gap, method=method)
    lower = spla.spsolve(2 * GRID, 2 * LOAD - GRID @ gap)
    assert status == "converged"
    np.testing.assert_allclose(x, np.r_[lower + gap, lower], atol=1e-5)


@pytest.mark.parametrize("form", [sp.csr_array, spla.aslinearoperator])
def test_the_long_rows_of_pagerank_are_no_change_of_units(form):
    pages, rng = 10_000, np.random.default_rng(0)
    popularity = 1 / np.arange(1, pages + 1)
    links = rng.choice(pages, 5 * pages, p=popularity / popularity.sum()), np.repeat(np.arange(pages), 5)
    a = sp.csr_array(sp.eye_array(pages) - sp.coo_array((np.full(5 * pages, 0.17), links), (pages, pages)))
    x, info = plait.sparse.gmres(form(a), np.ones(pages), maxiter=3)
    assert info == 0
    np.testing.assert_allclose(x, spla.gmres(a, np.ones(pages), rtol=1e-12)[0], rtol=1e-3)


def test_atol_beside_a_penalty():
    a, x = GRID + 1e12 * EDGE.T @ EDGE, 1 + np.random.default_rng(0).random(SIDE**2)
    found, info = plait.sparse.cg(a, a @ x, rtol=0, atol=3e-3)
    assert info == 0
    np.testing.assert_allclose(found, x, rtol=1e-6)


def test_fits_in_float32_and_of_low_rank_are_numpys():
    years, data, b = np.arange(2018.0, 2024), vectors(40, 5), vectors(40, seed=2)
    for a, rhs in [
        (np.vander(years, 3).astype("f"), (100 + (years - 2020) ** 2).astype("f")),
        (np.c_[np.ones(40), np.eye(4)[np.arange(40) % 4], data[:, 0]], b),
        (np.r_[data.T, 1e5 * data.T[:1]], b[:6]),
        (data, b - data @ np.linalg.lstsq(data, b)[0]),
    ]:
        solution = plait.sparse.solve(a, rhs)
        assert solution.status == "converged"
        np.testing.assert_allclose(solution.x, np.linalg.lstsq(a, rhs)[0], rtol=1e-6, atol=1e-9)


def test_lsqr_does_not_vouch_for_a_fit_that_rounding_moves():
    a, b = np.r_[1e13 * vectors(2, 6), vectors(40, 6, seed=2)], np.r_[1e13 * vectors(2), vectors(40)]
    assert plait.sparse.solve(a, b, method="lsqr").status == "singular"
    np.testing.assert_allclose(plait.sparse.solve(a, b).x, exact_fit(a, b), rtol=1e-8)
