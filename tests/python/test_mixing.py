"""A network, a solver, belief propagation and a codelet in one program."""

import gc
import itertools

import numpy as np
import onnx
import onnx.parser
import pytest
import scipy.sparse as sp
from onnx import helper, numpy_helper
from scipy.special import softmax

import plait

N, TURNS = 6, 3
DEVICES = ["cpu", "reference", "model"]  # the receiver's tests mix the four on a GPU
CHAIN = np.stack([np.arange(N - 1), np.arange(1, N)], 1)
TRIDIAGONAL = sp.diags_array([-1.0, 3, -1], offsets=[-1, 0, 1], shape=(N, N), format="csr")
WEIGHTS = np.array([[1.5, -0.5]])
CENTRE = """
#include <plait/vertex.hpp>
struct Centre : plait::Vertex {
  plait::Input<plait::Vector<double>> marginals;
  plait::Output<plait::Vector<double>> state;
  void compute() {
    for (unsigned i = 0; i < state.size(); ++i) state[i] = marginals[2 * i] - marginals[2 * i + 1] + i;
  }
};
"""


@pytest.fixture
def network(tmp_path):
    ports = [helper.make_tensor_value_info(name, onnx.TensorProto.DOUBLE, ["n", None]) for name in "xy"]
    nodes = [helper.make_node("MatMul", ["x", "w"], ["h"]), helper.make_node("Tanh", ["h"], ["y"])]
    graph = helper.make_graph(nodes, "test", ports[:1], ports[1:], [numpy_helper.from_array(WEIGHTS, "w")])
    onnx.save(helper.make_model(graph), tmp_path / "net.onnx")
    return tmp_path / "net.onnx"


def chain():
    factors = plait.bp.FactorGraph()
    factors.add_variables(N, 2)
    factors.add_potts(CHAIN, 0.7)
    return factors


def by_numpy(state):
    assignments = np.array(list(itertools.product([0, 1], repeat=N)))
    for _ in range(TURNS):
        x = np.linalg.solve(TRIDIAGONAL.toarray() * (1 + state[0] ** 2), state)
        unaries = np.tanh(x[:, None] @ WEIGHTS)
        weights = softmax(unaries[range(N), assignments].sum(1) - 0.7 * abs(np.diff(assignments)).sum(1))
        state = 1 - 2 * weights @ assignments + np.arange(N)
    return state


def mixed(network, solver, inference):
    graph, program, turn = plait.Graph(), plait.Program(), plait.Program()
    graph.add_codelet_source(CENTRE)
    state = graph.variable(np.float64, N, "state")
    graph.map_linearly(state)
    program.copy(graph.input("start", np.float64, N), state)

    values = turn.mul(graph.constant(TRIDIAGONAL.data), turn.add(turn.mul(state[0], state[0]), 1))
    matrix = plait.sparse.Matrix(TRIDIAGONAL)
    x = plait.sparse.append_solve(graph, turn, matrix, state, values=values, rtol=1e-13, **solver).x
    unaries = plait.load(network).append(graph, turn, {"x": x[:, None]})["y"]
    marginals = plait.bp.append(graph, turn, chain(), unaries, **inference)["marginals"]
    vertices = graph.compute_set()
    vertices.add("Centre", marginals=marginals.flatten(), state=state).set_tile(0)
    turn.execute(vertices)

    program.repeat(TURNS, turn)
    graph.output("end", state)
    return graph, program


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("solver", "inference"),
    [
        ({"method": "cg"}, {"method": "bp", "tol": 1e-13}),
        ({"method": "gmres", "precond": "ilu0"}, {"method": "exact"}),
    ],
)
def test_all_four_share_one_loop_on_every_device(network, solver, inference, device):
    graph, program = mixed(network, solver, inference)
    gc.collect()  # the model, the matrix and the factor graph are gone
    engine = plait.Engine(graph, program, device=device)
    for start in (np.linspace(-1, 2, N), np.ones(N)):
        np.testing.assert_allclose(engine.evaluate({"start": start})["end"], by_numpy(start), atol=1e-10)
    np.testing.assert_allclose(engine.clone().evaluate({"start": start})["end"], by_numpy(start), atol=1e-10)


@pytest.mark.parametrize("method", ["cg", "minres", "bicgstab", "gmres", "lsqr"])
@pytest.mark.parametrize("dtype", [float, complex])
def test_a_solve_forgets_a_run_whose_values_were_not_numbers(method, dtype):
    matrix = plait.sparse.Matrix(TRIDIAGONAL.astype(dtype))
    values, b = (
        array.astype(dtype)[:, None].view(float).squeeze() for array in (TRIDIAGONAL.data, np.ones(N))
    )
    graph, program = plait.Graph(), plait.Program()
    tensor = graph.input("values", float, values.shape)
    solution = plait.sparse.append_solve(
        graph, program, matrix, graph.constant(b), values=tensor, method=method
    )
    graph.output("x", solution.x)
    graph.output("status", solution.status)
    engine = plait.Engine(graph, program)
    first = engine.evaluate({"values": values})
    for fault in (np.nan, np.inf, 1e300, 0):
        spoilt = np.where(np.arange(values.size).reshape(values.shape) < 3, values, fault)
        assert engine.evaluate({"values": spoilt})["status"] != 0
        np.testing.assert_array_equal(engine.evaluate({"values": values})["x"], first["x"])


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("dtype", [float, complex])
def test_an_infinite_value_reaches_only_its_own_row(dtype, transposed):
    values = TRIDIAGONAL.data.astype(dtype)[:, None].view(float).squeeze()
    values.flat[0] = np.inf
    graph, program = plait.Graph(), plait.Program()
    matrix, tensor = (
        plait.sparse.Matrix(TRIDIAGONAL.astype(dtype)),
        graph.input("values", float, values.shape),
    )
    times = plait.sparse.as_operator(graph, program, matrix, tensor, transposed=transposed)
    graph.output("y", times(program, graph.constant(np.ones((N, *values.shape[1:])))))
    y = plait.Engine(graph, program).evaluate({"values": values})["y"].reshape(N, -1)
    np.testing.assert_array_equal(y[:, 0], [np.inf, 1, 1, 1, 1, 2])


@pytest.mark.parametrize("device", DEVICES)
def test_a_networks_own_loops_and_branches_run_on_every_device(tmp_path, device):
    text = """<ir_version: 8, opset_import: ["": 17]>
    test (float[4, 2] x, bool negates) => (float[4, 2] y) <float[2] zero = {0, 0}> {
      total, sums = Scan <num_scan_inputs = 1,
                          body = step (float[2] a, float[2] b) => (float[2] c, float[2] d) {
        c = Add(a, b)
        d = Identity(c)
      }> (zero, x)
      y = If <then_branch = yes () => (float[4, 2] n) { n = Neg(sums) },
              else_branch = no () => (float[4, 2] p) { p = Identity(sums) }> (negates)
    }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "net.onnx")
    graph, program, x = plait.Graph(), plait.Program(), np.arange(8, dtype=np.float32).reshape(4, 2)
    inputs = {"x": graph.input("x", np.float32, (4, 2)), "negates": graph.input("negates", bool, ())}
    graph.output("y", plait.load(tmp_path / "net.onnx").append(graph, program, inputs)["y"])
    y = plait.Engine(graph, program, device=device).evaluate({"x": x, "negates": np.array(True)})["y"]
    np.testing.assert_array_equal(y, -x.cumsum(axis=0))


def test_one_model_appends_many_times_and_to_several_programs(network):
    model, graph, first, second = plait.load(network), plait.Graph(), plait.Program(), plait.Program()
    x, y = graph.variable(float, (N, 1)), graph.variable(float, (N, 2))
    graph.host_write("x", x)
    graph.host_read("y", y)
    first.copy(model.append(graph, first, {"x": x})["y"], y)
    second.copy(model.append(graph, second, {"x": y[::-1, 1:]})["y"], y)
    engine = plait.Engine(graph, [first, second])
    engine.write("x", np.arange(N, dtype=float))
    engine.run(0)
    engine.run(1)
    once = np.tanh(np.arange(N)[:, None] @ WEIGHTS)
    np.testing.assert_allclose(engine.read("y"), np.tanh(once[::-1, 1:] @ WEIGHTS))


def test_each_library_refuses_a_tensor_of_another_graph(network):
    graph, stray = plait.Graph(), plait.Graph().variable(float, (N, 2))
    for append in (
        lambda program: plait.load(network).append(graph, program, {"x": stray[:, :1]}),
        lambda program: plait.bp.append(graph, program, chain(), stray),
        lambda program: plait.sparse.append_solve(
            graph, program, plait.sparse.Matrix(TRIDIAGONAL), stray[:, 0]
        ),
    ):
        with pytest.raises(plait.InputError, match="different Graphs"):
            append(plait.Program())


@pytest.mark.parametrize("device", DEVICES)
def test_a_networks_outputs_outlast_changes_to_its_inputs(tmp_path, device):
    text = """<ir_version: 8, opset_import: ["" : 17]>
    fibonacci (float[1] a, float[1] b) => (float[1] next_a, float[1] next_b, float[2] both) {
      next_a = Identity(b)  next_b = Add(a, b)  both = Concat<axis = 0>(a, b)
    }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "net.onnx")
    graph, program, turn = plait.Graph(), plait.Program(), plait.Program()
    a, b, both = (graph.variable(np.float32, size) for size in (1, 1, 2))
    for variable in (a, b, both):
        graph.map_linearly(variable)
    program.copy(graph.constant(np.ones(1, np.float32)), b)
    outputs = plait.load(tmp_path / "net.onnx").append(graph, turn, {"a": a, "b": b})
    for name, variable in {"next_b": b, "next_a": a, "both": both}.items():
        turn.copy(outputs[name], variable)
    program.repeat(10, turn)
    graph.output("last", plait.concat([both, b], 0))
    assert plait.Engine(graph, program, device=device).evaluate()["last"].tolist() == [34, 55, 89]


def test_an_operator_may_reuse_its_result():
    graph, program = plait.Graph(), plait.Program()
    product = plait.sparse.as_operator(graph, program, plait.sparse.Matrix(TRIDIAGONAL))
    buffer = graph.variable(np.float64, N)

    def precondition(into, r):
        into.copy(into.div(r, 3), buffer)
        return buffer

    b = graph.constant(TRIDIAGONAL @ np.arange(N))
    solution = plait.sparse.append_solve(graph, program, product, b, method="bicgstab", precond=precondition)
    graph.output("x", solution.x)
    graph.output("iterations", solution.iterations)
    results = plait.Engine(graph, program).evaluate()
    np.testing.assert_allclose(results["x"], np.arange(N), atol=1e-6)
    assert results["iterations"] <= N


def test_appended_exact_inference_says_when_rounding_has_swamped_it():
    graph, program, factors = plait.Graph(), plait.Program(), plait.bp.FactorGraph()
    factors.add_variables(2, 2)
    factors.add_potts([[0, 1]], 1e30)
    unaries = graph.input("unaries", np.float64, (2, 2))
    graph.output("status", plait.bp.append(graph, program, factors, unaries, method="exact")["status"])
    engine = plait.Engine(graph, program)
    for logs, status in [([0, 0], "exact"), ([0, -np.inf], "imprecise"), ([-np.inf] * 2, "contradiction")]:
        outputs = engine.evaluate({"unaries": np.array([logs, logs[::-1]], float)})
        assert plait.bp.STATUSES[outputs["status"]] == status


def test_the_scale_of_appended_unaries_changes_no_answer():
    graph, program, factors = plait.Graph(), plait.Program(), plait.bp.FactorGraph()
    factors.add_variables(1, 2)
    factors.add_variables(1, 3)
    table = np.array([[0.1, 0.2, 0.3], [0.7, 0.5, 0.4]])
    factors.add_tables([0, 1], table)
    unaries = graph.input("unaries", np.float64, 5)
    for task, name in [("mar", "marginals"), ("pr", "log10_z")]:
        graph.output(name, plait.bp.append(graph, program, factors, unaries, task=task)[name])
    logs = np.array([0, 1, 2, 0, 1.0])
    outputs = plait.Engine(graph, program).evaluate(
        {"unaries": logs + 2.0**50 * np.array([2, 2, -1, -1, -1])}
    )
    joint = softmax(np.log(table) + logs[:2, None] + logs[2:])
    np.testing.assert_allclose(outputs["marginals"], [*joint.sum(1), *joint.sum(0)])
    assert outputs["log10_z"] * np.log(10) == pytest.approx(2.0**50, rel=1e-14)
