import _thread
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as spla
from sparse_samples import convection, poisson, residual, scattered, vectors

import plait
from plait.sparse import Matrix, Solver

SQUARE = ["cg", "minres", "bicgstab", "gmres"]
PRECONDS = ["none", "jacobi", "ic0", "ilu0", "amg"]
PAIRS = [(method, precond) for method in SQUARE for precond in PRECONDS]
PAIRS += [("lsqr", "none"), ("lsqr", "jacobi"), ("direct", "none")]


@pytest.fixture(autouse=True)
def _warnings_are_errors():
    with warnings.catch_warnings():
        warnings.simplefilter("error", plait.ConvergenceWarning)
        yield


def failed(solver, b):
    with pytest.warns(plait.ConvergenceWarning):
        return solver.solve(b)


@pytest.mark.parametrize(("device", "dtype"), [("cpu", "f8"), ("cpu", "f4"), ("reference", "f8")])
@pytest.mark.parametrize(("method", "precond"), PAIRS)
def test_every_pair_meets_the_tolerance(method, precond, device, dtype):
    source = (poisson(18) if method in ("cg", "minres") else convection(18)).astype(dtype)
    b = vectors(324, dtype=dtype)
    solution = Solver(Matrix(source, device=device), method=method, precond=precond).solve(b)
    true = residual(source.astype(float), solution.x, b)
    assert (solution.status, solution.method, solution.precond) == ("converged", method, precond)
    assert true <= (1e-8 if dtype == "f8" else 1e-4)
    assert solution.residual == pytest.approx(true, rel=0.05, abs=10 * float(np.finfo(dtype).eps))
    assert len(solution.history) == solution.iterations + 1
    assert solution.history[[0, -1]].tolist() == [1, solution.residual]


@pytest.mark.parametrize(
    ("method", "peer"),
    [
        ("cg", lambda a, b: spla.cg(a, b, rtol=0, maxiter=12)[0]),
        ("minres", lambda a, b: spla.minres(a, b, rtol=0, maxiter=12)[0]),
        ("bicgstab", lambda a, b: spla.bicgstab(a, b, rtol=0, maxiter=12)[0]),
        ("gmres", lambda a, b: spla.gmres(a, b, rtol=0, restart=4, maxiter=3)[0]),
        ("lsqr", lambda a, b: spla.lsqr(a, b, atol=0, btol=0, iter_lim=12)[0]),
    ],
)
def test_iterates_are_scipys(method, peer):
    source, b = poisson(30) if method in ("cg", "minres") else convection(30), vectors(900)
    solution = failed(Solver(source, method=method, precond="none", max_iter=12, restart=4), b)
    assert (solution.status, solution.iterations) == ("max_iter", 12)
    np.testing.assert_allclose(solution.x, peer(source, b), atol=1e-9)


@pytest.mark.parametrize("method", ["bicgstab", "gmres"])
def test_complex_iterates_are_scipys(method):
    """The real equivalent's spectrum would surround the origin."""
    source, b = sp.csr_array(1j * convection(30) + 0.1 * sp.eye_array(900)), vectors(900, dtype=complex)
    limit = {"restart": 4, "maxiter": 3} if method == "gmres" else {"maxiter": 12}
    solution = failed(Solver(source, method=method, precond="none", max_iter=12, restart=4), b)
    np.testing.assert_allclose(solution.x, getattr(spla, method)(source, b, rtol=0, **limit)[0], atol=1e-9)


@pytest.mark.parametrize("precond", ["none", "jacobi", "ilu0"])
@pytest.mark.parametrize("method", ["bicgstab", "gmres"])
def test_a_complex_system_whose_rows_are_in_other_units_and_phases(method, precond):
    factors = 10.0 ** (6 * (np.arange(144) // 48)) * (
        1j if precond == "none" else np.exp(1j * np.arange(144))
    )
    source, x = sp.csr_array(sp.diags_array(factors) @ convection(12)), vectors(144, dtype=complex)
    np.testing.assert_allclose(
        Solver(source, method=method, precond=precond).solve(source @ x).x, x, atol=1e-5
    )


@pytest.mark.parametrize("precond", ["ic0", "ilu0"])
def test_incomplete_factors_are_exact_where_there_is_no_fill(precond):
    assert Solver(poisson(500, 1), method="cg", precond=precond).solve(vectors(500)).iterations == 1


def test_a_dense_row_is_factored_by_the_same_rule():
    # With the pattern of an arrow and a band, ILU(0) is checked against the definition, in dense arithmetic.
    dense = convection(10).toarray() + 4 * np.eye(100)
    dense[0, 1:], dense[1:, 0] = 0.01, 0.02
    factors = dense.copy()
    for k in range(99):
        factors[k + 1 :, k] /= factors[k, k]
        factors[k + 1 :, k + 1 :] -= np.outer(factors[k + 1 :, k], factors[k, k + 1 :]) * (
            dense[k + 1 :, k + 1 :] != 0
        )
    b = vectors(100)
    direction = np.linalg.solve((np.tril(factors, -1) + np.eye(100)) @ np.triu(factors), b)
    x = failed(Solver(dense, method="gmres", precond="ilu0", max_iter=1), b).x
    np.testing.assert_allclose(x / x[0], direction / direction[0], rtol=1e-10)


def test_a_bad_pivot_brings_a_shift():
    kershaw = np.array([[3.0, -2, 0, 2], [-2, 3, -2, 0], [0, -2, 3, -2], [2, 0, -2, 3]])
    assert "shifted" in Solver(kershaw, method="cg", precond="ic0").solve([1, 2, 3, 4]).note
    swap = Solver([[0, 1], [1, 0]], method="gmres", precond="ilu0").solve([1, 2])
    assert "shifted" in swap.note
    np.testing.assert_allclose(swap.x, [2, 1])


def anisotropic(side):
    return sp.csr_array(sp.kronsum(poisson(side, 1), 1e-3 * poisson(side, 1)))


def neumann(side):
    matrix = poisson(side)
    return sp.csr_array(matrix - sp.diags_array(matrix.sum(axis=1)))


@pytest.mark.parametrize("make", [poisson, anisotropic, neumann, lambda side: -poisson(side)])
def test_multigrid_iterations_hardly_grow(make):
    def iterations(side):
        source = make(side)
        return Solver(source, method="cg", precond="amg").solve(source @ vectors(side * side)).iterations

    assert iterations(256) <= 2 * iterations(32) <= 30


def islands(side, contrast):
    """Diffusion on a square, in which patches that touch no edge conduct far better."""
    patch = np.arange(side + 1) % 16 >= 8
    patch[-8:] = False
    difference = sp.diags_array([1.0, -1.0], offsets=[0, -1], shape=(side + 1, side))
    inside = np.where(np.outer(patch, patch), contrast, 1.0)
    slopes = sp.vstack([sp.kron(difference, sp.eye_array(side)), sp.kron(sp.eye_array(side), difference)])
    conductances = np.concatenate([inside[:, :-1].ravel(), inside[:-1].ravel()])
    return sp.csr_array(slopes.T @ sp.diags_array(conductances) @ slopes)


@pytest.mark.parametrize(
    ("make", "is_rounded"),
    [
        (lambda: poisson(100), True),
        (lambda: 1e12 * poisson(100), True),
        (lambda: 1e40 * poisson(100), False),
        (lambda: 1e-40 * poisson(100), False),
        (lambda: poisson(20_000, 1), True),
        (lambda: poisson(200_000, 1), False),
        (lambda: islands(100, 1e5), True),
        (lambda: islands(100, 1e11), False),
        (lambda: neumann(100) + 1e-7 * sp.eye_array(10_000), True),
        (lambda: neumann(100) + 1e-9 * sp.eye_array(10_000), False),
    ],
)
def test_a_cycle_is_rounded_only_where_that_costs_no_iterations(make, is_rounded):
    source = make()
    b = source @ vectors(source.shape[0])
    cg, minres = (Solver(source, method=name, precond="amg", rtol=1e-12).solve(b) for name in SQUARE[:2])
    assert ("in float32" in cg.note, "in float32" in minres.note) == (is_rounded, False)
    assert residual(source, cg.x, b) <= 1e-12
    unrounded = Solver(source, method="cg", precond=plait.sparse.Preconditioner(source, "amg"), rtol=1e-12)
    assert cg.iterations <= unrounded.solve(b).iterations + 2


def test_minres_solves_an_indefinite_system():
    source, b = sp.csr_array(poisson(15) - 1.3 * sp.eye_array(225)), vectors(225)
    for precond in ("none", "jacobi", "ic0"):
        assert residual(source, Solver(source, method="minres", precond=precond).solve(b).x, b) <= 1e-8


@pytest.mark.parametrize("method", ["auto", "lsqr", "direct"])
@pytest.mark.parametrize("shape", [(120, 40), (40, 120)])
def test_least_squares_are_numpys(shape, method):
    source, b = scattered(*shape, 8), vectors(shape[0])
    solution = Solver(source, method=method, rtol=1e-11).solve(b)
    np.testing.assert_allclose(solution.x, np.linalg.lstsq(source.toarray(), b)[0], atol=1e-8)
    assert solution.residual == pytest.approx(residual(source, solution.x, b), abs=1e-14)


@pytest.mark.parametrize("method", ["auto", *SQUARE, "lsqr"])
def test_complex_systems(method):
    twist = sp.diags_array([0.3j, -0.3j], offsets=[-1, 1], shape=(100, 100))
    hermitian = sp.csr_array(poisson(10) + sp.eye_array(100) + twist)
    source = hermitian if method in ("cg", "minres") else sp.csr_array(hermitian + 0.5j * sp.eye_array(100))
    for matrix, b in [
        (source, vectors(100, 2, dtype=complex)),
        (source, vectors(100)),
        (source.real, vectors(100, dtype=complex)),
    ]:
        np.testing.assert_allclose(
            Solver(matrix, method=method).solve(b).x, np.linalg.solve(matrix.toarray(), b), atol=1e-6
        )


@pytest.mark.parametrize("method", [*SQUARE, "lsqr", "direct"])
def test_guesses_zeros_scales_and_several_right_hand_sides(method):
    source, b = poisson(12), vectors(144, 3)
    solver = Solver(source, method=method)
    b[:, 1] = 0
    x = solver.solve(b, np.ones((144, 3))).x
    np.testing.assert_allclose(x, np.linalg.solve(source.toarray(), b), atol=1e-5)
    assert not x[:, 1].any()
    assert solver.solve(b[:, 0], x[:, 0]).iterations == (method == "direct")
    for scale in (1e250, 1e-250):
        np.testing.assert_allclose(solver.solve(scale * b[:, 0]).x / scale, x[:, 0], atol=1e-5)
    assert Solver(np.zeros((0, 0)), method=method).solve([]).x.shape == (0,)
    assert Solver([[4]], method=method).solve([2]).x == pytest.approx([0.5])


@pytest.mark.parametrize(("dtype", "exponent"), [("f4", -140), ("f8", -1060)])
@pytest.mark.parametrize("method", [*SQUARE, "direct"])
def test_a_solution_that_underflows_has_not_converged(method, dtype, exponent):
    """Its few bits cannot meet the tolerance, though a residual in the same precision may be zero."""
    source, b = (poisson(6) / 16).astype(dtype), np.ldexp(np.ones(36, dtype), exponent)
    solution = failed(Solver(source, method=method), b)
    assert solution.status != "converged"
    assert residual(source.astype(float), np.ldexp(solution.x.astype(float), -exponent), np.ones(36)) > 1e-8


@pytest.mark.parametrize("precond", ["jacobi", "ic0", "amg"])
def test_new_values_compile_nothing_and_rebuild_only_when_asked(precond):
    first, b = poisson(30), vectors(900)
    scale = sp.diags_array(np.exp(vectors(900) / 2))
    second = sp.csr_array(scale @ first @ scale).sorted_indices()
    matrix = Matrix(first)
    solver = Solver(matrix, method="cg", precond=precond)
    matrix *= 7
    assert residual(first, solver.solve(b).x, b) <= 1e-8
    solver.update(second.data)
    kept = solver.solve(b)
    solver.update(second.tocsc(), precond="rebuild")
    rebuilt = solver.solve(b)
    assert residual(second, kept.x, b) <= 1e-8
    assert rebuilt.iterations < kept.iterations
    np.testing.assert_array_equal(rebuilt.x, Solver(second, method="cg", precond=precond).solve(b).x)


def test_auto_stops_at_the_rounding_floor():
    (attempt,) = failed(Solver(poisson(2000, 1), rtol=1e-15), vectors(2000)).attempts
    assert attempt.note == "rounding x to float64 allows no better"


def test_a_long_thin_fit_needs_little_memory():
    design = np.vander(np.linspace(0, 1, 50_000), 3)
    solution = Solver(design, method="direct", max_memory=2**25).solve(design @ [1, 2, 3])
    np.testing.assert_allclose(solution.x, [1, 2, 3], rtol=1e-6)


def test_a_wide_system_of_low_rank_gets_its_smallest_solution():
    for seed in range(10):
        dense = vectors(5, 3, seed=seed) @ vectors(3, 8, seed=seed + 10)
        b = dense @ np.ones(8)
        np.testing.assert_allclose(
            plait.sparse.solve(dense, b).x, np.linalg.pinv(dense, 1e-10) @ b, atol=1e-6
        )


@pytest.mark.parametrize("graph", ["hub", "small world"])
def test_multigrid_stays_sparse(graph):
    size = 8000
    if graph == "hub":
        edges = sp.block_array(
            [[abs(sp.triu(poisson(20, 3), 1)), np.ones((size, 1))], [None, np.zeros((1, 1))]]
        )
    else:
        edges = abs(scattered(size, size, 3))
    edges = edges + edges.T
    source = sp.diags_array(edges.sum(axis=1) + 1e-3) - edges
    solution = Solver(source, method="cg", precond="amg").solve(vectors(source.shape[0]))
    assert float(solution.note.split()[3]) < 4
    assert solution.iterations < 50


def test_direct_follows_new_values():
    solver = Solver([[2, 1], [1, 2]])
    solver.update([0, 1, 3, 0])
    np.testing.assert_allclose(solver.solve([1, 6]).x, [2, 1])


@pytest.mark.parametrize("method", ["auto", *SQUARE, "lsqr", "direct"])
def test_no_solution_is_never_a_success(method):
    for source in (neumann(8), sp.csr_array((64, 64))):
        solution = failed(Solver(source, method=method, max_iter=500), np.ones(64) + vectors(64))
        assert np.isfinite(solution.x).all()
        assert solution.status == "singular" or method in SQUARE


@pytest.mark.parametrize("method", [*SQUARE, "direct"])
def test_success_holds_in_exact_arithmetic(method):
    warnings.simplefilter("ignore", plait.ConvergenceWarning)
    exact = np.vectorize(Fraction)
    for size in range(2, 13):
        hilbert, b = 1 / (1 + np.add.outer(np.arange(size), np.arange(size))), vectors(size)
        solution = Solver(hilbert, method=method, rtol=1e-12).solve(b)
        squares = sum((exact(b) - exact(hilbert) @ exact(solution.x)) ** 2)
        assert solution.status == "converged" or size > 3
        assert solution.status != "converged" or squares <= 1.01e-24 * (b @ b)


@pytest.mark.parametrize(("method", "precond"), [("cg", "amg"), ("bicgstab", "jacobi"), ("gmres", "ilu0")])
def test_threads_and_callers_change_no_bit(method, precond):
    source, b = poisson(120), vectors(14400)
    alone = Solver(source, method=method, precond=precond, rtol=1e-4, threads=1).solve(b).x
    solver = Solver(source, method=method, precond=precond, rtol=1e-4, threads=3)
    with ThreadPoolExecutor(3) as pool:
        assert all(np.array_equal(each.x, alone) for each in pool.map(solver.solve, [b] * 4))


def test_progress_is_told_and_may_end_a_solve():
    solver, b, seen = Solver(poisson(20), method="cg"), vectors(400), {}
    solution = solver.solve(b, progress=seen.__setitem__)
    assert list(seen.values()) == solution.history.tolist()
    with pytest.raises(ZeroDivisionError):
        solver.solve(b, progress=lambda iteration, _: 1 / (iteration - 2))
    np.testing.assert_array_equal(solver.solve(b).x, solution.x)


def test_ctrl_c_ends_a_solve():
    solver = Solver(poisson(10**6, 1), method="cg", precond="none", max_iter=10**9)
    threading.Timer(0.2, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        solver.solve(np.ones(10**6))


@pytest.mark.parametrize(
    ("work", "message"),
    [
        (lambda: Solver(np.eye(2), method="sor"), "method must be one of 'auto', 'cg', .* not 'sor'"),
        (lambda: Solver(np.ones((3, 2)), method="cg"), "cg needs a square matrix"),
        (lambda: Solver(np.eye(2), method="lsqr", precond="amg"), "lsqr takes"),
        (lambda: Solver(np.eye(2), rtol=float("nan")), "rtol"),
        (lambda: Solver([[1, 0], [np.inf, 1]]), "inf in row 1 and column 0"),
        (lambda: Solver(np.eye(2)).solve([1, np.nan]), "right-hand side has nan in row 1"),
        (lambda: Solver(np.eye(2)).solve([1, 2, 3]), r"2x2 matrix, not float64 \[3\]"),
        (lambda: Solver(np.eye(2)).solve([1, 2], [1]), "first guess"),
        (lambda: Solver(np.eye(2)).update(sp.csr_array(np.eye(2)[::-1])), "another pattern"),
        (lambda: Solver(poisson(12, 3), method="direct", max_memory=2**19), "direct method needs about"),
    ],
)
def test_refusals(work, message):
    with pytest.raises(plait.InputError, match=message):
        work()
