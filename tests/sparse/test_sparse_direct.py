"""The direct method, against NumPy's dense solver and against solutions that are known."""

import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from sparse_samples import convection, poisson, residual, scattered, stokes, triangles, vectors

import plait
from plait.sparse import STATUSES, Matrix, Solver, append_solve

pytestmark = pytest.mark.filterwarnings("error::plait.ConvergenceWarning")


def random(size, per_row, dtype, seed=0):
    matrix = scattered(size, size, per_row, seed).astype(dtype)
    if matrix.dtype.kind == "c":
        matrix.data += 1j * vectors(matrix.nnz, seed=seed + 1)
    return matrix


def shuffle(size, seed=0):
    return sp.eye_array(size, format="csr")[np.random.default_rng(seed).permutation(size)]


def with_zeroed_rows(matrix, step=7):
    """The zeros stay stored, as a finite-element code leaves them."""
    matrix = sp.csr_array(matrix, copy=True)
    for row in range(0, matrix.shape[0], step):
        own = slice(*matrix.indptr[row : row + 2])
        matrix.data[own] = matrix.indices[own] == row
    return matrix


def definite(a):
    return a @ a.conj().T + sp.eye_array(a.shape[0])


def no_diagonal(a):
    """Every pivot must be 2x2 or wait for another."""
    size = a.shape[0]
    pairs = sp.kron(sp.eye_array(size // 2), [[0, 3], [3, 0]])
    return sp.triu(a, 1) + sp.triu(a, 1).T + shuffle(size) @ pairs @ shuffle(size).T


def saddle_point(a):
    rows = a[: a.shape[0] // 3] + sp.eye_array(a.shape[0] // 3, a.shape[0])
    return sp.block_array([[definite(a), rows.conj().T], [rows, None]])


def block_triangular(a):
    size = a.shape[0]
    return shuffle(size) @ (0.2 * sp.tril(a, 4) + sp.eye_array(size)) @ shuffle(size, 1)


KINDS = {
    "definite": (definite, "Cholesky"),
    "negative": (lambda a: -definite(a), "Cholesky"),
    "symmetric": (lambda a: a + a.T + 0.01 * sp.eye_array(a.shape[0]), "LDL'"),
    "hermitian": (lambda a: a + a.conj().T + 0.01 * sp.eye_array(a.shape[0]), "LDL'"),
    "no diagonal": (no_diagonal, "LDL'"),
    "saddle point": (saddle_point, "LDL'"),
    "zeroed rows": (lambda a: with_zeroed_rows(definite(a)), "Cholesky"),
    "general": (lambda a: a + 0.1 * sp.eye_array(a.shape[0]), "LU"),
    "symmetric pattern": (lambda a: a + 0.3 * a.T, "LU"),
    "shuffled": (lambda a: shuffle(a.shape[0]) @ (a + sp.eye_array(a.shape[0])), "LU"),
    "block triangular": (block_triangular, None),
}


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize(("size", "per_row"), [(12, 6), (150, 4), (700, 5)])
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_matrix_and_its_transpose(kind, size, per_row, dtype):
    make, note = KINDS[kind]
    source = sp.csr_array(make(random(size, per_row, dtype)))
    dense, solver = source.toarray(), Solver(source, method="direct")
    tolerance = 1e-14 * np.linalg.cond(dense)
    for shape in [(), (2,), (37,)]:
        b = vectors(len(dense), *shape, dtype=dtype)
        for transpose, matrix in [(False, dense), (True, dense.T)]:
            solution, expected = solver.solve(b, transpose=transpose), np.linalg.solve(matrix, b)
            assert np.linalg.norm(solution.x - expected) <= tolerance * np.linalg.norm(expected)
            assert note is None or solution.note.startswith(note)


@pytest.mark.parametrize("make", [lambda a: a, lambda a: a + a.T, lambda a: np.triu(a, 1) + np.triu(a, 1).T])
def test_a_dense_matrix_pivots_across_many_windows(make):
    dense, x = make(vectors(450, 450)), vectors(450)
    np.testing.assert_allclose(Solver(dense, method="direct").solve(dense @ x).x, x, atol=1e-9)


def test_pivots_may_all_wait_for_rows_far_ahead():
    block, x = vectors(500, 500), vectors(1000)
    dense = np.block([[np.full((500, 500), 1e-9), block], [block.T, np.full((500, 500), 1e-9)]])
    np.testing.assert_allclose(Solver(dense, method="direct").solve(dense @ x).x, x, atol=1e-8)


def ring(size, stencil):
    return sp.csr_array(
        sp.diags_array(
            [stencil[2], *stencil, stencil[0]], offsets=[1 - size, -1, 0, 1, size - 1], shape=(size, size)
        )
    )


def queue(size):
    """The balance equations of an M/M/1 queue, with the first replaced by the sum of all."""
    rates = sp.diags_array([2.0, 1.0], offsets=[1, -1], shape=(size, size))
    return sp.vstack(
        [np.ones((1, size)), sp.csr_array(rates - sp.diags_array(rates.sum(axis=0)))[1:]], format="csr"
    )


@pytest.mark.parametrize("size", [200, 20_000])
@pytest.mark.parametrize("make", [lambda n: ring(n, [1.0, 1, 3]), lambda n: ring(n, [-3, 3.5, -1]), queue])
def test_growth_along_a_chain_brings_stricter_pivots(make, size):
    source, x = make(size), vectors(size)
    for matrix in (source, source.T):
        np.testing.assert_allclose(Solver(matrix, method="direct").solve(matrix @ x).x, x, atol=1e-7)


def circuit(cells):
    """Chains of resistors between supply nets, which sources hold, with a controlled source in each cell."""
    nodes = 4 * cells
    chains = sp.kron(sp.eye_array(cells), poisson(4, 1))
    gains = sp.csr_array(
        (np.full(cells - 1, 0.4), (np.arange(4, nodes, 4), np.arange(3, nodes - 1, 4))), chains.shape
    )
    taps = sp.csr_array((np.ones(2 * cells), (np.r_[0:nodes:4, 3:nodes:4], np.repeat([0, 1], cells))))
    one = sp.eye_array(2)
    return sp.csr_array(
        sp.block_array([[chains + gains, -taps, None], [-taps.T, cells * one, one], [None, one, None]])
    )


def logic(gates, step=200):
    """Gates that sense two others, mostly near ones, and draw on one supply. Sources hold some of them."""
    rng, own = np.random.default_rng(0), np.arange(gates)

    def wires(weight):
        others = (own + rng.choice([-1, 1], gates) * np.ceil(rng.pareto(1, gates)).astype(int)) % gates
        return sp.csr_array((weight * rng.random(gates), (own, others)), (gates, gates))

    resistors = wires(1) + sp.eye_array(gates, k=1)
    resistors += resistors.T
    nodes = sp.diags_array(resistors.sum(axis=0) + 1) - resistors + wires(0.4) - wires(0.4)
    taps, held = sp.csr_array(np.full((gates, 1), -0.1)), sp.eye_array(gates, format="csr")[::step]
    return sp.block_array([[nodes, taps, held.T], [taps.T, np.array([[gates]]), None], [held, None, None]])


def with_hubs(matrix, count):
    """Each further unknown is coupled to one in ten of the others, and to the one before it."""
    taps = sp.random_array((count, matrix.shape[0]), density=0.1, random_state=np.random.default_rng(0))
    inner = matrix + sp.diags_array(taps.sum(axis=0))
    return sp.block_array([[inner, -taps.T], [-taps, poisson(count, 1) + sp.diags_array(taps.sum(axis=1))]])


LARGE = {
    "plane": lambda: poisson(150),
    "logic": lambda: logic(20_000),
    "mesh": lambda: triangles(150),
    "pieces": lambda: sp.block_diag([poisson(90), sp.eye_array(3000), poisson(110)]),
    "few hubs": lambda: with_hubs(sp.block_diag([poisson(70), poisson(80)]), 3),
    "many hubs": lambda: with_hubs(poisson(90), 40),
    "solid": lambda: poisson(24, 3),
    "convection": lambda: convection(130),
    "stokes": lambda: stokes(70)[0],
    "helmholtz": lambda: poisson(110) - (0.3 + 0.01j) * sp.eye_array(110**2),
    "zeroed rows": lambda: with_zeroed_rows(poisson(140), 11),
    "circuit": lambda: circuit(5000),
    "band": lambda: poisson(30_000, 1) + sp.eye_array(30_000),
}


@pytest.mark.parametrize("name", LARGE)
def test_large_systems_have_the_same_bits_on_any_threads(name):
    source = sp.csr_array(LARGE[name]())
    for shape in [(), (70,)]:
        x = vectors(source.shape[0], *shape, dtype=source.dtype)
        first, *others = (Solver(source, method="direct", threads=n).solve(source @ x).x for n in (1, 2, 5))
        np.testing.assert_allclose(first, x, atol=1e-8)
        assert all(np.array_equal(first, other) for other in others)


@pytest.mark.parametrize("decades", [0, 3, 12])
def test_a_circuit_is_as_accurate_in_any_units(decades):
    source, rng = logic(20_000), np.random.default_rng(1)
    x = vectors(source.shape[0])
    rows, columns = 10 ** rng.uniform(-decades, decades, (2, len(x)))
    solver = Solver(sp.diags_array(rows) @ source @ sp.diags_array(columns), method="direct")
    np.testing.assert_allclose(solver.solve(rows * (source @ x)).x * columns, x, atol=1e-9)


def test_the_sources_of_a_circuit_make_no_saddle_point():
    source = logic(20_000, step=20)
    assert Solver(source, method="bicgstab", max_iter=0).solve(np.zeros(source.shape[0])).precond == "ilu0"


def test_a_solid_is_factorised_in_float32_and_is_as_accurate():
    source = poisson(34, 3)
    x = vectors(source.shape[0])
    solver = Solver(source, method="direct")
    for scale in (1, 1e-60, 1e60):
        solution = solver.solve(scale * (source @ x))
        assert solution.note == "Cholesky in float32"
        assert np.linalg.norm(solution.x / scale - x) <= 1e-14 * np.linalg.norm(x)
    # Refining so many would cost more than float64's factors do.
    assert solver.solve(vectors(source.shape[0], 200)).note == "Cholesky"


def test_float32_gives_way_where_the_matrix_is_ill_conditioned():
    side = 34
    lowest = 12 * np.sin(np.pi / (2 * side + 2)) ** 2
    source = sp.csr_array(poisson(side, 3) - (lowest - 1e-9) * sp.eye_array(side**3))
    x = vectors(side**3)
    solution = Solver(source, method="direct").solve(source @ x)
    assert solution.note == "Cholesky"
    np.testing.assert_allclose(solution.x, x, atol=1e-5)


@pytest.mark.parametrize("threads", [1, 2])
def test_new_values_may_change_the_symmetry_the_zeros_and_the_pivots(threads):
    first = poisson(60)
    size = first.shape[0]
    solver, x = Solver(first, method="direct", threads=threads), vectors(size)
    skewed = first + 0.5 * (sp.triu(first, 1) - sp.tril(first, -1))
    indefinite = first - 3.999 * sp.eye_array(size)
    for source in [
        2 * first,
        indefinite,
        first,
        with_zeroed_rows(first),
        skewed,
        with_zeroed_rows(skewed, 5),
        first,
    ]:
        solver.update(sp.csr_array(source).sorted_indices().data)
        np.testing.assert_allclose(solver.solve(source @ x).x, x, atol=1e-9)
        np.testing.assert_allclose(solver.solve(source.T @ x, transpose=True).x, x, atol=1e-9)


def test_values_that_were_all_zero_may_be_filled_in():
    source = sp.csr_array(shuffle(400) @ convection(20)).sorted_indices()
    solver = Solver(0 * source, method="direct")
    solver.update(source.data)
    np.testing.assert_allclose(solver.solve(source @ vectors(400)).x, vectors(400), atol=1e-10)


def neumann(side):
    return sp.csr_array(poisson(side) - sp.diags_array(poisson(side).sum(axis=1)))


SINGULAR = {
    "neumann": lambda: neumann(30),
    "unsymmetric": lambda: sp.diags_array(1 + np.arange(900.0)) @ neumann(30),
    "empty row": lambda: sp.block_diag([poisson(5), sp.csr_array((1, 1))]),
    "twin rows": lambda: convection(9)[[0, *range(80)]],
    "arrow": lambda: sp.block_array([[None, np.ones((3000, 1))], [np.ones((1, 3000)), np.ones((1, 1))]]),
}


@pytest.mark.parametrize("method", ["direct", "auto"])
@pytest.mark.parametrize("name", SINGULAR)
def test_a_singular_matrix_gets_a_true_solution_or_none(name, method):
    source = sp.csr_array(SINGULAR[name]())
    solver, consistent = Solver(source, method=method, max_iter=300), source @ vectors(source.shape[0])
    with pytest.warns(plait.ConvergenceWarning):
        assert solver.solve(vectors(source.shape[0], seed=2) + 1).status == "singular"
    if method == "auto" or name not in ("twin rows", "arrow"):
        assert residual(source, solver.solve(consistent).x, consistent) <= 1e-8


@pytest.mark.parametrize("method", ["direct", "auto"])
def test_no_units_give_a_solution_to_a_system_that_has_none(method):
    warnings.simplefilter("ignore", plait.ConvergenceWarning)
    rng = np.random.default_rng(0)
    for _ in range(60):
        rows = rng.integers(-3, 4, (7, 8)) * (rng.random((7, 8)) < 0.5)
        weights, b = rng.integers(1, 3, 7), rng.integers(1, 5, 7)
        left, right = 2.0 ** rng.integers(-30, 30, (2, 8))
        dense = left[:, None] * np.vstack([rows, weights @ rows]) * right
        solution = Solver(dense, method=method, max_iter=30).solve(left * np.append(b, weights @ b + 1))
        assert solution.status != "converged" or solution.residual <= 1e-8


def test_factors_that_would_not_fit_are_refused_with_their_size():
    with pytest.raises(
        plait.InputError, match=r"direct method needs about \d+\.\d MiB of memory, past the limit of 40"
    ):
        Solver(poisson(36, 3), method="direct", max_memory=40 * 2**20)
    assert Solver(poisson(36, 3), max_memory=40 * 2**20).solve(vectors(36**3, 40)).method == "cg"


@pytest.mark.parametrize("method", ["auto", "direct", "cg", "gmres"])
def test_a_float32_solve_that_stalls_at_rounding_level_has_converged(method):
    source, b = poisson(300, 1), np.ones(300) / 3
    solution = Solver(source.astype(np.float32), method=method, rtol=1e-6).solve(b)
    np.testing.assert_allclose(solution.x, np.linalg.solve(source.toarray(), b), rtol=1e-5)
    assert solution.residual == pytest.approx(residual(source, solution.x.astype(float), b), rel=0.01)
    assert solution.residual > 1e-4


@pytest.mark.parametrize("method", ["auto", "gmres", "lsqr"])
def test_any_method_solves_with_the_transpose(method):
    source = scattered(90, 40, 5) if method == "lsqr" else convection(9) * (1 + 0.2j)
    b = vectors(source.shape[1], dtype=source.dtype)
    x = Solver(source, method=method).solve(b, transpose=True).x
    np.testing.assert_allclose(x, np.linalg.lstsq(source.toarray().T, b)[0], atol=1e-6)


def appended(source, b, **options):
    graph, program = plait.Graph(), plait.Program()
    pairs = np.stack([b.real, b.imag], -1) if b.dtype.kind == "c" else b
    solution = append_solve(
        graph, program, Matrix(source), graph.input("b", pairs.dtype, pairs.shape), method="direct"
    )
    for name in ("x", "status", "iterations"):
        graph.output(name, getattr(solution, name))
    results = plait.Engine(graph, program, **options).evaluate({"b": pairs})
    return results["x"].reshape(-1).view(b.dtype), STATUSES[results["status"]], results["iterations"]


@pytest.mark.parametrize("device", ["cpu", "reference"])
@pytest.mark.parametrize("name", [name for name in LARGE if name != "solid"])
def test_factors_may_be_appended_to_a_program(name, device):
    source = sp.csr_array(LARGE[name]())
    expected = vectors(source.shape[0], dtype=source.dtype)
    x, status, iterations = appended(source, source @ expected, device=device, threads=1)
    assert (status, iterations) == ("converged", 1)
    np.testing.assert_allclose(x, expected, atol=1e-7)
    np.testing.assert_array_equal(x, appended(source, source @ expected, device=device, threads=3)[0])


def test_appended_factors_in_float32_and_of_a_singular_matrix():
    source, expected = convection(20).astype(np.float32), vectors(400, dtype=np.float32)
    np.testing.assert_allclose(appended(source, source @ expected)[0], expected, atol=1e-4)
    assert appended(neumann(8), np.ones(64))[1] != "converged"


@pytest.mark.parametrize("precond", ["ic0", "ilu0"])
@pytest.mark.parametrize("is_shuffled", [False, True])
def test_incomplete_factors_are_solved_level_by_level_with_the_same_bits(precond, is_shuffled):
    source = poisson(64, 3)
    source = sp.csr_array(shuffle(64**3) @ source @ shuffle(64**3).T) if is_shuffled else source
    with pytest.warns(plait.ConvergenceWarning):
        first, second = (
            Solver(source, method="cg", precond=precond, max_iter=3, threads=n).solve(vectors(64**3)).x
            for n in (1, 3)
        )
    np.testing.assert_array_equal(first, second)
