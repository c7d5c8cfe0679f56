"""Networks, matrices, solvers and inference inside a jitted function."""

from pathlib import Path

import numpy as np
import pytest
from jit_checks import assert_same, check, sample

import plait

DIGITS = Path(__file__).parents[2] / "examples/digits/digits.onnx"
X = sample((4, 5))


def tridiagonal(n, dtype=np.float64):
    return (
        4 * np.eye(n) - np.eye(n, k=1) - 0.5 * np.eye(n, k=-1) + (np.eye(n) * 1j if dtype is complex else 0)
    ).astype(dtype)


@pytest.mark.parametrize("matrix_type", [np.float32, complex])
@pytest.mark.parametrize("vector_type", [int, np.float64, complex])
def test_sparse_products(matrix_type, vector_type):
    A = plait.sparse.Matrix(tridiagonal(5, matrix_type)[:4])
    check(
        lambda x: (A @ x[0], A @ x.T, A.T @ x, x[:, 0] @ A, A.rmatvec(x[:, 1])), sample((4, 5), vector_type)
    )


@pytest.mark.parametrize("method", ["auto", "gmres", "direct"])
@pytest.mark.parametrize(("matrix_type", "vector_type"), [(float, float), (float, complex), (complex, float)])
def test_solves(method, matrix_type, vector_type):
    dense, b = tridiagonal(6, matrix_type), sample((6, 2), vector_type)
    solver = plait.sparse.Solver(dense, method=method, rtol=1e-13)
    whole, transposed = plait.jit(
        lambda b: (solver.solve(b), solver.solve(b[:, 0], b[:, 1], transpose=True).x)
    )(b)
    assert whole.status == "converged"
    np.testing.assert_allclose(whole.x, np.linalg.solve(dense, b), atol=1e-10)
    np.testing.assert_allclose(transposed, np.linalg.solve(dense.T, b[:, 0]), atol=1e-10)


def test_factors_serve_an_implicit_loop():
    dense = tridiagonal(6)
    factors = plait.sparse.splu(dense)
    got = plait.jit(lambda u: plait.iterate(factors.solve, u, 3))(u := sample(6))
    assert_same(got, np.linalg.solve(dense @ dense @ dense, u))


def test_new_values_of_a_matrix_or_a_solver_are_seen():
    dense, x = tridiagonal(5), X[0]
    A = plait.sparse.Matrix(dense)
    solver = plait.sparse.Solver(A, method="direct")
    f = plait.jit(lambda x: (A @ x, solver.solve(x).x))
    assert_same(f(x), (dense @ x, np.linalg.solve(dense, x)))
    A *= 2
    assert_same(f(x), (2 * dense @ x, np.linalg.solve(dense, x)))
    for factor, values in [(2, A), (6, 3 * A.to_csr()[0])]:
        solver.update(values)
        assert_same(f(x)[1], np.linalg.solve(factor * dense, x))


def test_a_failed_solve_raises_unless_its_status_is_read():
    solver, b = plait.sparse.Solver(tridiagonal(5), method="gmres"), np.full((5, 2), np.nan)
    with pytest.raises(plait.InputError, match="breakdown"):
        plait.jit(lambda b: solver.solve(b).x)(b)
    assert not plait.jit(lambda b: solver.solve(b).status == "converged")(b)
    with pytest.warns(plait.ConvergenceWarning):
        assert plait.jit(solver.solve)(b).status == "breakdown"


@pytest.mark.parametrize("task", ["mar", "map", "pr"])
@pytest.mark.parametrize("states", [(3, 3, 3), (2, 3, 4)])
def test_inference(task, states):
    graph = plait.bp.FactorGraph()
    for name, count in zip("abc", states, strict=True):
        graph.add_variable(name, count)
    for i in range(2):
        graph.add_tables([i, i + 1], np.exp(sample(states[i : i + 2], seed=i)))
    solver = plait.bp.Solver(graph, task=task)

    def infer(logs, weights, state):
        rows = [logs[0, i, :count] for i, count in enumerate(states)]
        results = [
            solver.run(unaries=logs),
            solver.run({"a": 1, "b": weights}, rows),
            solver.run([{"c": state}, {"b": weights}]),
        ]
        return [[field for field in vars(result).values() if field is not None] for result in results]

    check(infer, sample((2, 3, max(states)), np.float32), np.array([0.2, 0, 0.5]), np.int64(2))


def test_all_of_them_at_once():
    blur = plait.sparse.Matrix(tridiagonal(64, np.float32))
    deblur, network = plait.sparse.Solver(blur, rtol=1e-6), plait.load(DIGITS)
    digit = plait.bp.FactorGraph()
    digit.add_variables(1, 10)
    digit.add_tables([0], np.arange(10) % 2)
    odd = plait.bp.Solver(digit)

    def read(picture):
        image = deblur.solve(blur @ picture).x.reshape(1, 1, 8, 8)
        return odd.run(unaries=np.log(network.run({"image": image})["probabilities"])).marginals

    picture = abs(sample(64, np.float32)) / 3
    np.testing.assert_allclose(plait.jit(read)(picture), read(picture), atol=1e-4)
