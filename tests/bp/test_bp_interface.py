"""Building graphs, and running a Solver again: evidence, batches, warm starts and mixing."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy

import numpy as np
import pytest
from bp_models import flat, grid_pairs, nand_lattice

import plait
from plait.bp import FactorGraph, Solver

METHODS = ["bp", "exact", "brute"]


@pytest.fixture
def lawn():
    graph = FactorGraph()
    graph.add_variable("rain", ["no", "yes"])
    graph.add_variable("grass", ["dry", "damp", "wet"])
    graph.add_tables(["rain"], [0.8, 0.2])
    graph.add_tables(["rain", "grass"], [[0.7, 0.3, 0.0], [0.1, 0.3, 0.6]])
    return graph


@pytest.fixture
def ising():
    graph = FactorGraph()
    graph.add_variables(36, 2)
    graph.add_potts(grid_pairs(6), 0.6)
    return graph


@pytest.mark.parametrize("method", METHODS)
def test_hard_and_soft_evidence(lawn, method):
    solver = Solver(lawn, method=method)
    np.testing.assert_allclose(solver.run({"grass": "dry"}).marginals[0], [56 / 58, 2 / 58])
    np.testing.assert_array_equal(solver.run({1: 2}).marginals[0], [0, 1])
    soft = [24 / 54, 30 / 54]
    np.testing.assert_allclose(solver.run({"grass": [0, 1, 2]}).marginals[0], soft)
    for unaries in (
        [[0, 0], [-np.inf, 0, np.log(2)]],
        [[0, 0, 99], [-np.inf, 0, np.log(2)]],
        [0, 0, -np.inf, 0, np.log(2)],
    ):
        np.testing.assert_allclose(solver.run(unaries=unaries).marginals[0], soft)
    with pytest.warns(plait.ConvergenceWarning, match="no assignment is possible"):
        assert solver.run({"rain": "no", "grass": "wet"}).status == "contradiction"
    # Not even a warm start remembers what earlier evidence ruled out.
    np.testing.assert_allclose(flat(solver.run(warm=True).marginals), [0.8, 0.2, 0.58, 0.3, 0.12])


@pytest.mark.parametrize("states", [["1", "2"], ["1.0", "2.0"], ["1", "many"], ["3", "2"]])
def test_an_integer_selects_no_state_that_goes_by_another_number(states):
    graph = FactorGraph()
    graph.add_variable("allele", states)
    graph.add_variable("count", ["0", "1", "more"])
    for observe in (graph.observe, Solver(graph).run):
        with pytest.raises(plait.InputError, match="the integer 1 is ambiguous"):
            observe({"allele": np.int64(1)})
    np.testing.assert_array_equal(flat(Solver(graph).run({0: states[0], 1: 1}).marginals), [1, 0, 0, 1, 0])


def test_names_and_copies(lawn):
    solver, copy = Solver(lawn, task="pr"), lawn.copy()
    lawn.observe({"grass": "wet"})
    lawn.add_variables(1, 2)
    assert (lawn.variables, lawn.states[1:]) == (["rain", "grass", "2"], [["dry", "damp", "wet"], ["0", "1"]])
    assert (copy.variable_count, copy.factor_count, copy.edge_count, copy.shape) == (2, 2, 3, (5,))
    assert solver.run().log10_z == pytest.approx(0, abs=1e-15)
    assert 10 ** Solver(lawn, task="pr").run().log10_z == pytest.approx(2 * 0.12)


@pytest.mark.parametrize(
    ("scale", "table"), [("potentials", [0, 1, np.e]), ("logs", [-np.inf, 0, 1]), ("costs", [np.inf, 0, -1])]
)
def test_scales(scale, table):
    graph = FactorGraph()
    graph.add_tables(graph.add_variables(1, 3), table, scale)
    np.testing.assert_allclose(Solver(graph).run().marginals, [[0, 1 / (1 + np.e), np.e / (1 + np.e)]])


@pytest.mark.parametrize("method", ["bp", "exact"])
@pytest.mark.parametrize("task", ["mar", "map", "pr"])
@pytest.mark.filterwarnings("ignore::plait.ConvergenceWarning")
def test_each_case_of_a_batch_gets_what_it_would_alone(ising, method, task):
    rng = np.random.default_rng(0)
    unaries = rng.standard_normal((150, 36, 2)) * rng.choice([0.1, 1, 500], (150, 1, 1))
    unaries[7, 3] = -np.inf
    solver = Solver(ising, task=task, method=method, max_iter=30)
    batch = solver.run(unaries=unaries)
    assert batch.status[7] == "contradiction"
    for index, case in enumerate(unaries):
        for name, value in vars(solver.run(unaries=case)).items():
            np.testing.assert_array_equal(None if value is None else getattr(batch, name)[index], value)


def test_a_list_of_evidence_is_a_batch(lawn):
    with pytest.warns(plait.ConvergenceWarning, match="in 1 of 3 cases"):
        result = Solver(lawn).run([{}, {"grass": "wet"}, {"grass": "wet", "rain": [1, 0]}])
    assert list(result.status) == ["exact", "exact", "contradiction"]
    np.testing.assert_allclose([case[0] for case in result.marginals], [[0.8, 0.2], [0, 1], [0, 0]])


def test_a_batch_of_unaries_may_have_an_array_for_each_variable(lawn):
    cases = [[[0, 0], [0, 0, 0]], [np.zeros(2), np.array([0, -np.inf, -np.inf])]]
    result = Solver(lawn).run(unaries=cases)
    np.testing.assert_allclose([case[0] for case in result.marginals], [[0.8, 0.2], [56 / 58, 2 / 58]])


@pytest.mark.parametrize("method", ["bp", "exact"])
def test_a_batch_narrows_to_fit_in_max_memory(ising, method):
    unaries = np.random.default_rng(4).standard_normal((70, 36, 2))
    tight, free = (Solver(ising, method=method, threads=1, max_memory=most) for most in (250_000, None))
    np.testing.assert_array_equal(tight.run(unaries=unaries).marginals, free.run(unaries=unaries).marginals)


def test_each_lot_of_a_narrowed_batch_keeps_its_messages(ising):
    unaries = np.random.default_rng(4).standard_normal((70, 36, 2))
    solver = Solver(ising, method="bp", threads=1, max_memory=4 << 20)
    cold = solver.run(unaries=unaries).iterations
    assert np.max(solver.run(unaries=unaries, warm=True).iterations) <= 2 < np.min(cold)


def test_a_deep_copy_takes_scopes_from_an_array_of_names(lawn):
    other = deepcopy(lawn)
    other.add_tables(np.array([["rain"]]), [1, 4])
    np.testing.assert_allclose(Solver(other).run().marginals[0], [0.5, 0.5])
    assert lawn.factor_count == 2


@pytest.mark.parametrize("shape", [(36, 2), (150, 36, 2)])
def test_a_warm_start_goes_on_from_the_last_run(ising, shape):
    unaries = np.random.default_rng(1).standard_normal(shape)
    solver = Solver(ising, iterations=2)
    cold = solver.run(unaries=unaries).marginals
    longer = Solver(ising, iterations=4).run(unaries=unaries).marginals
    assert np.abs(cold - longer).max() > 1e-4
    np.testing.assert_allclose(solver.run(unaries=unaries, warm=True).marginals, longer, atol=1e-13)
    np.testing.assert_array_equal(solver.run(unaries=unaries).marginals, cold)


def test_the_iteration_limit_warns():
    with pytest.warns(plait.ConvergenceWarning, match="has not converged"):
        result = Solver(nand_lattice(8), method="bp", max_iter=3).run()
    assert (result.status, result.iterations) == ("max_iter", 3)


def test_threads_share_a_solver(ising):
    cases = np.random.default_rng(2).standard_normal((40, 36, 2))
    solver = Solver(ising, method="bp")
    with ThreadPoolExecutor(4) as pool:
        marginals = list(pool.map(lambda case: solver.run(unaries=case).marginals, cases))
    np.testing.assert_array_equal(marginals, solver.run(unaries=cases).marginals)


def test_ctrl_c_stops_a_run():
    solver = Solver(nand_lattice(8), iterations=10**15)
    threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        solver.run()


@pytest.mark.parametrize("method", ["bp", "exact"])
@pytest.mark.parametrize("task", ["mar", "map", "pr"])
def test_appended_inference_gives_no_answer_to_a_case_with_a_nan(ising, method, task):
    graph, program = plait.Graph(), plait.Program()
    unaries = np.zeros((2, 36, 2))
    unaries[1, 20, 0] = np.nan
    tensor = graph.input("unaries", "float64", unaries.shape)
    graph.output("status", plait.bp.append(graph, program, ising, tensor, method=method, task=task)["status"])
    codes = plait.Engine(graph, program).evaluate({"unaries": unaries})["status"]
    assert [plait.bp.STATUSES[code] == "contradiction" for code in codes] == [False, True]


@pytest.mark.parametrize("method", ["bp", "exact"])
@pytest.mark.parametrize("device", ["cpu", "reference", "model"])
def test_appended_inference_takes_unaries_from_the_graph_inside_a_loop(ising, method, device):
    start = np.random.default_rng(3).standard_normal((3, 36, 2))
    graph, program, body = plait.Graph(), plait.Program(), plait.Program()
    values = graph.variable("float64", start.shape)
    graph.map_linearly(values)
    program.copy(graph.input("start", "float64", start.shape), values)
    results = plait.bp.append(graph, body, ising, body.mul(values, 2.0), method=method)
    body.copy(results["marginals"], values)
    program.repeat(3, body)
    graph.output("values", values)
    graph.output("status", results["status"])
    outputs = plait.Engine(graph, program, device=device).evaluate({"start": start})

    solver = Solver(ising, method=method)
    for _ in range(3):
        expected = solver.run(unaries=2 * start)
        start = expected.marginals
    np.testing.assert_allclose(outputs["values"], start, atol=1e-9)
    assert [plait.bp.STATUSES[code] for code in outputs["status"]] == list(expected.status)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda g: g.add_variables(1, 0), "from 1 to 1048576 states, not 0"),
        (lambda g: g.add_variables(10**12, 2), "past the limit"),
        (lambda g: g.add_variable("rain", 2), 'named "rain" already'),
        (lambda g: g.add_variable("x", ["a", "a"]), 'two states named "a"'),
        (lambda g: g.add_tables([0, 7], np.ones((2, 2))), "scope 0: variable 7 is out of range"),
        (
            lambda g: g.add_tables([[0, 1], [0, 0]], np.ones((2, 3))),
            "scope 1: variable 0 is in one factor's scope twice",
        ),
        (lambda g: g.add_tables([[0], [1]], np.ones(2)), "add tables of each shape apart"),
        (lambda g: g.add_tables([0, 1], np.ones((3, 2))), r"\[2, 3\] to be shared, not \[3, 2\]"),
        (lambda g: g.add_tables([0], [1, -1]), "zero or more, but element 1 is -1"),
        (lambda g: g.add_tables([0], [0, np.nan], "logs"), "element 1 is nan"),
        (lambda g: g.add_tables([0.5], [1, 1]), "scopes must be integers"),
        (lambda g: g.add_tables([[0], [0, 1]], [1, 1]), "must be of one length"),
        (lambda g: g.add_tables(["snow"], [1, 1]), 'no variable "snow"; the variables are rain, grass'),
        (lambda g: g.add_nands([0, 1]), "need two states, but variable 1 has 3"),
        (lambda g: g.add_nands([]), "an empty list of scopes is ambiguous"),
        (lambda g: g.add_potts([0, 1], 1), "as many states as each other"),
        (lambda g: g.add_potts([0], 1), "join 2 variables, not 1"),
        (lambda g: Solver(g, method="gibbs"), "method must be one of 'auto'"),
        (lambda g: Solver(g, damping=1), "damping must be from 0 to less than 1"),
        (lambda g: Solver(g, dtype="int8"), "float64 or float32"),
        (lambda g: Solver(g, device="abacus"), "abacus"),
        (lambda g: Solver(g).run({"grass": "green"}), 'no state "green"; its states are dry, damp, wet'),
        (lambda g: Solver(g).run({"grass": 3}), "state 3 is out of range for variable grass"),
        (lambda g: Solver(g).run({"grass": [1, 2]}), "3 likelihoods"),
        (lambda g: Solver(g).run([{}, {"rain": [1, -1]}]), r"case 1: .* variable rain .* not \[1, -1\]"),
        (lambda g: Solver(g).run({"rain": [1, np.nan]}), "finite and zero or more"),
        (lambda g: Solver(g).run({"rain": [[1, 1]]}), "a state or a vector of likelihoods"),
        (lambda g: Solver(g).run({7: [1, 1]}), "variable 7 is out of range"),
        (lambda g: Solver(g).run(unaries=np.zeros(4)), r"the shape \(5,\)"),
        (lambda g: Solver(g).run(unaries=np.full((2, 5), np.nan)), "case 0: .* element 0 is nan"),
        (lambda g: Solver(g).run([{}], np.zeros((2, 5))), "evidence for 1 cases, but unaries for 2"),
        (lambda g: plait.bp.append(plait.Graph(), plait.Program(), g, method="brute"), "needs a Solver"),
    ],
)
def test_mistakes_are_refused_and_change_nothing(lawn, mistake, message):
    with pytest.raises(plait.InputError, match=message):
        mistake(lawn)
    assert (lawn.variable_count, lawn.factor_count) == (2, 2)
