import numpy as np
import pytest
import scipy.sparse as sp
from sparse_samples import convection, poisson, scattered, vectors

import plait
from plait.sparse import STATUSES, Matrix, append_solve, as_operator


def pairs(array):
    return np.stack([array.real, array.imag], -1) if array.dtype.kind == "c" else array


def test_implicit_time_steps_stay_in_one_program():
    source = sp.csr_array(sp.eye_array(100) + poisson(10))
    graph, program, step = plait.Graph(), plait.Program(), plait.Program()
    u = graph.variable("float64", 100)
    program.copy(graph.input("u", "float64", 100), u)
    step.copy(append_solve(graph, step, Matrix(source), u, x0=u, rtol=1e-12).x, u)
    program.repeat(5, step)
    graph.output("later", u)
    expected = np.linalg.matrix_power(np.linalg.inv(source.toarray()), 5) @ vectors(100)
    np.testing.assert_allclose(
        plait.Engine(graph, program).evaluate({"u": vectors(100)})["later"], expected, atol=1e-11
    )


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("method", ["auto", "bicgstab", "lsqr"])
def test_values_may_be_computed_in_the_graph(method, dtype):
    source = convection(6).astype(dtype)
    source.data += vectors(source.nnz, dtype=dtype) / 10
    b = vectors(36, dtype=dtype)
    graph, program = plait.Graph(), plait.Program()
    values = program.mul(graph.input("values", "float64", pairs(source.data).shape), 2)
    pattern, rhs = Matrix(0 * source), graph.constant(pairs(b))
    solution = append_solve(graph, program, pattern, rhs, values=values, method=method)
    graph.output("x", solution.x)
    graph.output("status", solution.status)
    graph.output("back", as_operator(graph, program, pattern, values, transposed=True)(program, rhs))
    engine = plait.Engine(graph, program)
    for scale in (1, -3):
        results = engine.evaluate({"values": scale * pairs(source.data)})
        assert STATUSES[results["status"]] == "converged"
        np.testing.assert_allclose(
            results["x"], pairs(np.linalg.solve(2 * scale * source.toarray(), b)), atol=1e-6
        )
        np.testing.assert_allclose(results["back"], pairs(2 * scale * source.T @ b))


def test_an_operator_and_a_preconditioner_may_be_programs():
    """Tikhonov's normal equations, which are never formed."""
    source, b = scattered(50, 30, 4), vectors(5, 6)
    graph, program, history = plait.Graph(), plait.Program(), []
    forward, back = (as_operator(graph, program, Matrix(source), transposed=flag) for flag in (False, True))
    solution = append_solve(
        graph,
        program,
        lambda into, x: into.add(back(into, forward(into, x.flatten())).reshape((5, 6)), x),
        graph.constant(b),
        method="cg",
        precond=lambda into, r: into.mul(r, 0.25),
        history_stream="history",
    )
    graph.output("x", solution.x)
    graph.output("iterations", solution.iterations)
    engine = plait.Engine(graph, program)
    engine.connect("history", lambda entry: history.append(entry.tolist()))
    results = engine.evaluate({})
    expected = np.linalg.solve((source.T @ source).toarray() + np.eye(30), b.ravel())
    np.testing.assert_allclose(results["x"].ravel(), expected, atol=1e-6)
    assert history[0] == [0, 1]
    assert history[-1][0] == results["iterations"]


def test_a_rectangular_operator_is_solved_by_least_squares():
    dense, b = vectors(20, 7), vectors(20)
    graph, program = plait.Graph(), plait.Program()
    matrix = graph.constant(dense)
    solution = append_solve(
        graph,
        program,
        lambda into, x: into.matmul(matrix, x),
        graph.constant(b),
        transposed=lambda into, y: into.matmul(y, matrix),
    )
    graph.output("x", solution.x)
    np.testing.assert_allclose(
        plait.Engine(graph, program).evaluate({})["x"], np.linalg.lstsq(dense, b)[0], atol=1e-7
    )


def test_a_cg_iteration_is_three_passes_over_its_vectors():
    graph, program = plait.Graph(), plait.Program()
    graph.output(
        "x",
        append_solve(
            graph,
            program,
            Matrix(poisson(100)),
            graph.constant(vectors(10_000)),
            method="cg",
            precond="jacobi",
        ).x,
    )
    engine = plait.Engine(graph, program, threads=1)
    engine.bind_output("x", np.empty(10_000))
    passes = [step.kernel for step in engine.profile() if step.runs > 50 and step.bytes > 8000 * step.runs]
    assert passes == ["sparse product sweep", "map-reduce", "elementwise"]


@pytest.mark.parametrize(
    ("matrix", "options", "message"),
    [
        (lambda into, x: x, {"method": "direct"}, "direct method needs the entries"),
        (Matrix(np.eye(3, 2)), {"method": "direct"}, "needs a square matrix"),
        (lambda into, x: x, {"is_complex": True}, "last axis of 2"),
        (lambda into, x: x, {"precond": "amg"}, "needs the entries"),
        (lambda into, x: x, {"method": "lsqr"}, "transposed"),
        (lambda into, x: x[:2], {}, r"the operator must give float64 \[3\], not float64 \[2\]"),
        (lambda into, x: None, {}, "must be a plait.Tensor"),
    ],
)
def test_refusals(matrix, options, message):
    graph = plait.Graph()
    with pytest.raises(plait.InputError, match=message):
        append_solve(graph, plait.Program(), matrix, graph.input("b", "float64", 3), **options)
