import re
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse as sp
from gpu_support import PLAIT, SHARED, Sample, noise

import plait
from plait.sparse import Matrix, Preconditioner, Solver, Vector, append_solve, as_operator

pytestmark = pytest.mark.filterwarnings("error:.*runs on the host")


def grid(side, dimensions=2):
    matrix = line = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    for _ in range(dimensions - 1):
        matrix = sp.kronsum(matrix, line)
    return sp.csr_array(matrix)


def scattered(cols, lengths):
    rows = np.repeat(np.arange(len(lengths)), lengths)
    columns = np.random.default_rng(0).integers(0, cols, len(rows))
    return sp.csr_array((noise(len(rows), dtype=float), (rows, columns)), (len(lengths), cols))


def mixed():
    """Slices of each kind, repeats, sorted rows, empty rows, and a row of two pieces."""
    lengths = np.arange(270) % 6
    lengths[[3, 200]] = 2500, 90
    parts = [grid(16), scattered(300, lengths), scattered(70_000, [3] * 21)]
    for part in parts:
        part.resize(part.shape[0], 70_000)
    return sp.csr_array(sp.vstack(parts)) + scattered(70_000, [0] * 300 + [2500] + [0] * 246)


def product(sample, source):
    times = as_operator(sample.graph, sample.program, Matrix(source))
    return lambda x: times(sample.program, x)


@pytest.mark.small
def test_a_product_is_swept_with_what_follows(gpu):
    sample, source = Sample(), mixed()
    y = product(sample, source)(sample.input(noise(70_000, dtype=float)))
    r = sample.sub(sample.input(noise(547, dtype=float)), y)
    a, b = (sample.input(noise(size, dtype=float)[:700]) for size in (700, 701))
    c = sample.sub(sample.mul(a, 3), sample.sqrt(sample.abs(b)))
    sums = [sample.reduce("sum", sample.mul(u, v), [0]) for u, v in [(r, r), (r, y), (c, a), (c, c)]]
    plan = sample.check(gpu, r, c, *sums, tolerance=1e-13)
    assert all(step in plan for step in ["sparse product sweep", "sparse long rows", "map-reduce"])


@pytest.mark.small
def test_a_cycle_by_nodes(gpu):
    source, r = sp.kron(grid(11), [[2.0, 1], [1, 3]]), noise(242, dtype=float)
    ours, theirs = (Preconditioner(source, "amg", device=each) for each in (gpu, "reference"))
    assert "by nodes of 2" in ours.note
    np.testing.assert_allclose(ours @ r, theirs @ r, atol=1e-12)


@pytest.mark.small
def test_blocks_and_rows_that_have_teams(gpu):
    sample = Sample()
    block = product(sample, scattered(3000, [4, 0, 2900, 7] + [5] * 9))(
        sample.input(noise(3, 3000, dtype=float)).T
    )
    x = sample.input(noise(900, dtype=float))
    sample.check(
        gpu, block, *(product(sample, scattered(900, [n] * 70))(x) for n in (40, 200)), tolerance=1e-13
    )


def tasks_of(plan, kernel):
    return [int(tasks) for tasks in re.findall(rf"^ *\d+  {kernel} +(\d+)", plan, re.M)]


@pytest.mark.parametrize("rows", [pytest.param(300, marks=pytest.mark.small), 20_000])
def test_each_row_of_a_power_law_has_a_team_for_its_length(gpu, rows):
    lengths = np.random.default_rng(0).permutation(np.minimum(rows // (1 + np.arange(rows)), 1000) + 1)
    lengths[:8], lengths[8:24] = 200, 40
    sample, source, x = Sample(), scattered(5000, lengths), noise(5000, dtype=float)
    engine = sample.engine(gpu, product(sample, source)(sample.input(x)))
    y = engine.evaluate(sample.inputs)["y0"]
    np.testing.assert_allclose(y, source @ x, atol=1e-12)
    np.testing.assert_array_equal(engine.evaluate(sample.inputs)["y0"], y)
    # A group takes 256 short rows, or 8 of the longest.
    (groups,) = tasks_of(engine.describe(), "sparse product")
    assert -(-rows // 256) < groups <= 2 * rows // 256 + 3


@pytest.mark.small
def test_a_run_of_scalars_is_few_kernels(gpu):
    sample, body = Sample(), plait.Program()
    pair, count = sample.graph.variable("float64", 2), sample.graph.variable("int64", ())
    sample.copy(sample.input([0.5, 3.0]), pair)
    sample.copy(sample.input(np.int64(0)), count)
    for _ in range(12):
        is_small = body.less(pair[0], 10)
        total = body.where(is_small, body.add(pair[0], pair[1]), body.sqrt(pair[1]))
        body.copy(pair[1], pair[0])
        body.copy(total, pair[1])
        body.copy(body.add(count, body.cast(is_small, "int64")), count)
    sample.repeat(3, body)
    plan = sample.check(gpu, pair, count, tolerance=1e-15)
    assert 1 <= plan.count("elementwise") < 5


def triangular_solves(gpu, source):
    """One step of CG goes along the factors' solution."""
    b = noise(source.shape[0], dtype=float)
    sample = Sample()
    solution = append_solve(
        sample.graph, sample.program, Matrix(source), sample.input(b), method="cg", precond="ilu0", max_iter=1
    )
    return sample.check(gpu, solution.x, tolerance=1e-12)


@pytest.mark.small
def test_triangular_solves_of_narrow_levels(gpu):
    assert triangular_solves(gpu, grid(5)).count("triangular solve") == 4


def test_triangular_solves_of_wide_levels_and_long_rows(gpu):
    arrow = sp.lil_array(3000 * sp.eye_array(2000))
    arrow[-1, :-1] = arrow[:-1, -1] = 1
    for source in (grid(30, 3), arrow):
        assert triangular_solves(gpu, sp.csr_array(source)).count("triangular solve") > 4


@pytest.mark.parametrize("shift", [0, -3.1])
@pytest.mark.parametrize("drift", [0, 0.05])
def test_appended_factors(gpu, drift, shift):
    source = sp.csr_array(grid(70) + drift * sp.eye_array(4900, k=1) + shift * sp.eye_array(4900))
    graph, program, x = plait.Graph(), plait.Program(), noise(4900, dtype=float)
    b = graph.input("b", "float64", 4900)
    graph.output("x", append_solve(graph, program, Matrix(source), b, method="direct").x)
    np.testing.assert_allclose(
        plait.Engine(graph, program, device=gpu).evaluate({"b": source @ x})["x"], x, atol=1e-7
    )


def test_auto_avoids_triangular_solves(gpu):
    source = sp.csr_array(grid(24, 3) + 0.9 * (sp.triu(grid(24, 3), 1) - sp.tril(grid(24, 3), -1)))
    solution = Solver(source, method="bicgstab", device=gpu).solve(noise(24**3, dtype=float))
    assert (solution.precond, solution.status) == ("jacobi", "converged")


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_nan_and_infinity_reach_only_the_rows_that_have_their_columns(gpu, dtype):
    source, x = mixed().astype(dtype), noise(70_000, dtype=dtype)
    x[::17], x[5::50] = np.inf, np.nan
    np.testing.assert_allclose(Matrix(source, device=gpu) @ x, source @ x, atol=100 * np.finfo(dtype).eps)


@pytest.mark.parametrize("shape", [(0, 4), (4, 0), (5, 9)])
def test_a_matrix_with_no_entries(gpu, shape):
    assert (Matrix(sp.csr_array(shape), device=gpu) @ np.ones(shape[1])).tolist() == [0] * shape[0]


def test_transposed_complex_and_computed_values(gpu):
    source, y = mixed(), noise(547, dtype=float)
    np.testing.assert_allclose(y @ Matrix(source, device=gpu), y @ source, atol=1e-13)
    twisted, z = grid(9) * (1 + 2j), noise(81, dtype=float) * (2 - 1j)
    np.testing.assert_allclose(Matrix(twisted, device=gpu) @ z, twisted @ z, atol=1e-13)

    sample, x = Sample(), noise(70_000, dtype=float)
    times = as_operator(sample.graph, sample.program, Matrix(0 * source), sample.input(source.data))
    engine = sample.engine(gpu, times(sample.program, sample.input(x)))
    np.testing.assert_allclose(engine.evaluate(sample.inputs)["y0"], source @ x, atol=1e-12)
    assert "host " not in engine.describe()


def test_the_five_point_figures_with_vectors_on_the_device(gpu):
    line = sp.diags_array([-1.0, -1.0], offsets=[-1, 1], shape=(9, 9))
    source = sp.csr_array(5 * sp.eye_array(81) + sp.kronsum(line - sp.eye_array(9, k=1), line))
    matrix, x = Matrix(source, device=gpu), np.arange(81.0)
    src, dst = Vector(x, device=gpu), Vector(0 * x, device=gpu)
    matrix *= 2
    matrix.vmult(dst, src)
    np.testing.assert_array_equal(dst.read(), 2 * source @ x)
    matrix /= 2
    matrix.Tvmult(dst, src)
    matrix.vmult_add(dst, src)
    matrix.Tvmult_add(dst, src)
    assert matrix.matrix_norm_square(src) == 116400
    assert matrix.matrix_scalar_product(dst, src) == 574704
    assert matrix.residual(dst, src, src) == np.sqrt(151386)

    # Each side sees what the other has written.
    Matrix(source).vmult_add(dst, src)
    matrix.set(0, 0, 6)
    src.write(np.ones(81))
    matrix.vmult_add(dst, src)
    np.testing.assert_array_equal(dst.read(), x + source @ np.ones(81) + np.eye(81)[0])
    src.write(1e200 * np.eye(81)[40])
    assert matrix.residual(dst, src, src) == pytest.approx(1e200 * np.sqrt(16 + 4 + 3))


@pytest.mark.parametrize(
    ("method", "precond"),
    [("cg", "amg"), ("bicgstab", "ilu0"), ("gmres", "none"), ("lsqr", "none")],
)
def test_solvers_stop_where_the_cpu_does(gpu, method, precond):
    source, b = sp.csr_array(grid(50) + 0.5 * sp.eye_array(2500)), noise(2500, dtype=float)
    ours, theirs = (
        Solver(source, method=method, precond=precond, restart=3, device=each) for each in (gpu, "cpu")
    )
    seen = {}
    solution, expected = ours.solve(b, progress=seen.__setitem__), theirs.solve(b)
    assert (solution.status, solution.iterations) == ("converged", expected.iterations)
    assert list(seen.values()) == solution.history.tolist()
    np.testing.assert_allclose(solution.history[:10], expected.history[:10], rtol=1e-3)
    assert np.linalg.norm(b - source @ solution.x) <= 1e-8 * np.linalg.norm(b)
    np.testing.assert_array_equal(ours.solve(b).x, solution.x)
    ours.update(2 * source.data)
    np.testing.assert_allclose(2 * ours.solve(b).x, solution.x, atol=1e-6)


@pytest.mark.skipif(not (SHARED / "cases").is_dir(), reason=f"there is no {SHARED}; set PLAIT_SHARED")
def test_the_awkward_sparse_cases(gpu):
    subprocess.run(
        [sys.executable, SHARED / "check_cases.py", PLAIT, SHARED / "cases/sparse", "--", "--device", gpu],
        check=True,
    )
