"""The three libraries on seeded data: files round-trip, and no byte beside a caller's array is touched."""

import itertools
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from guard_pages import guarded

import plait

SIZES = [1, 2, 3, 7, 8, 9, 17, 63, 130]
either_end = pytest.mark.parametrize("at_end", [False, True])


def any_bits(rng, dtype, count):
    """Finite numbers of every magnitude, denormals among them."""
    values = rng.integers(0, 256, count * np.dtype(dtype).itemsize, np.uint8).view(dtype)
    return np.where(np.isfinite(values), values, np.finfo(dtype).smallest_subnormal)


@pytest.mark.parametrize("name", ["a.mtx", "a.mtx.gz"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex128])
def test_matrix_market_keeps_every_bit(tmp_path, dtype, name):
    rng = np.random.default_rng(0)
    for shape in itertools.product([0, 1, 2, 19], repeat=2):
        written = sp.csr_array(rng.random(shape) < 0.6).astype(dtype)
        written.data = any_bits(rng, dtype, written.nnz).astype(dtype)
        plait.sparse.Matrix(written).write(tmp_path / name)
        read = plait.sparse.Matrix(tmp_path / name, dtype=dtype).to_scipy()
        assert read.shape == shape
        for part in ("data", "indices", "indptr"):
            np.testing.assert_array_equal(getattr(read, part), getattr(written, part))
        if written.nnz > 0:
            np.testing.assert_array_equal(scipy.io.mmread(tmp_path / name).astype(dtype).data, written.data)


@either_end
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_sparse_products_keep_within_their_arrays(dtype, at_end):
    rng = np.random.default_rng(1)
    for rows, cols, block in itertools.product(SIZES, SIZES[::2], [(), (3,)]):
        dense = (rng.integers(-3, 4, (rows, cols)) * (rng.random((rows, cols)) < rng.random())).astype(dtype)
        csr = sp.csr_array(dense)
        parts = [guarded(part, at_end) for part in (csr.data, csr.indices, csr.indptr)]
        matrix = plait.sparse.Matrix.from_csr(*parts, dense.shape, threads=1)
        x, y = (guarded(rng.integers(-3, 4, (size, *block)).astype(dtype), at_end) for size in (cols, rows))
        expected = y + dense @ x
        matrix.vmult_add(y, x)
        np.testing.assert_array_equal(y, expected)
        matrix.Tvmult(x, y)
        np.testing.assert_array_equal(x, dense.T @ y)


@either_end
@pytest.mark.parametrize(
    ("method", "precond"),
    [("cg", "amg"), ("minres", "jacobi"), ("bicgstab", "ilu0"), ("gmres", "none"), ("direct", "auto")],
)
def test_solvers_keep_within_their_arrays(method, precond, at_end):
    for size in SIZES:
        a = 3 * np.eye(size) - np.eye(size, k=1) - np.eye(size, k=-1)
        x = np.cos(np.arange(size))
        solver = plait.sparse.Solver(
            plait.sparse.Matrix(sp.csr_array(a), threads=1), method=method, precond=precond
        )
        np.testing.assert_allclose(solver.solve(guarded(a @ x, at_end), guarded(-x, at_end)).x, x, atol=1e-6)


@either_end
@pytest.mark.parametrize("method", ["bp", "exact"])
def test_inference_keeps_within_its_arrays(method, at_end):
    rng = np.random.default_rng(2)
    for size, states in itertools.product(SIZES, [2, 3]):
        priors, unaries = rng.random((2, size, states))
        factors = plait.bp.FactorGraph()
        factors.add_variables(size, states)
        factors.add_tables(guarded(np.arange(size)[:, None], at_end), guarded(priors, at_end))
        graph, program = plait.Graph(), plait.Program()
        results = plait.bp.append(
            graph, program, factors, graph.input("u", float, unaries.shape), method=method
        )
        graph.output("marginals", results["marginals"])
        engine, marginals = plait.Engine(graph, program, threads=1), guarded(unaries, at_end)
        engine.bind_input("u", guarded(unaries, at_end))
        engine.bind_output("marginals", marginals)
        engine.run()
        weights = priors * np.exp(unaries)
        np.testing.assert_allclose(marginals, weights / weights.sum(1, keepdims=True))


@either_end
def test_a_network_keeps_within_its_input(at_end):
    file = Path(__file__).parents[2] / "examples/digits/digits.onnx"
    for batch in (0, 1, 3):
        images = np.random.default_rng(3).random((batch, 1, 8, 8), np.float32)
        (expected,) = plait.load(file, device="reference").run({"image": images}).values()
        (got,) = plait.load(file).run({"image": guarded(images, at_end)}).values()
        np.testing.assert_allclose(got, expected, atol=1e-5)
