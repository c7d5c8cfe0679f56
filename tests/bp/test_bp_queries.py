"""Joint marginals, factor marginals, DataFrames and new tables, against NumPy."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from bp_models import (
    Model,
    flat,
    grid_pairs,
    marginals_of,
    random_loopy,
    random_network,
    random_tree,
    sprinkler,
)

import plait
from plait.bp import FactorGraph, Solver

pytestmark = pytest.mark.filterwarnings("ignore::plait.ConvergenceWarning")


def joint_of(logs, targets):
    if logs.max() == -np.inf:
        return np.zeros([logs.shape[target] for target in targets])
    weights = np.einsum(np.exp(logs - logs.max()), range(logs.ndim), list(targets))
    return weights / weights.sum()


def random_evidence(model, rng):
    """Some states and some likelihoods, and the same as unaries."""
    evidence, unaries = {}, [np.zeros(count) for count in model.states]
    for variable in rng.choice(len(model.states), rng.integers(4), replace=False).tolist():
        count = model.states[variable]
        state = int(rng.integers(count))
        weights = np.eye(count)[state] if rng.random() < 0.7 else rng.random(count)
        evidence[variable] = state if weights.max() == 1 else weights
        with np.errstate(divide="ignore"):
            unaries[variable] = np.log(weights)
    return evidence, unaries


def random_models(rng, count):
    for _ in range(count):
        yield random_network(rng, 8, zeros=rng.choice([0, 0.3]))
        yield random_loopy(rng, [2, 2, 2, 2, 3, 3, 1, 2], 6, zeros=0.1)
        yield random_tree(rng, zeros=0.1)


def check_random_queries(rng, count, **keywords):
    for model in random_models(rng, count):
        solver = Solver(model.graph, **keywords)
        for _ in range(6):
            targets = rng.choice(len(model.states), rng.integers(1, 4), replace=False).tolist()
            evidence, unaries = random_evidence(model, rng)
            np.testing.assert_allclose(
                solver.query(targets, evidence), joint_of(model.joint(unaries), targets), atol=1e-12
            )


@pytest.mark.parametrize("keywords", [{}, {"device": "reference"}, {"method": "brute"}])
def test_random_queries(keywords):
    check_random_queries(np.random.default_rng(0), 3 if keywords else 30, **keywords)


@pytest.mark.filterwarnings("error:.*runs on the host")
def test_queries_on_a_gpu(gpu):
    check_random_queries(np.random.default_rng(1), 1, device=gpu)


@pytest.mark.parametrize("size", [1, 3, 8, 70])
def test_a_batch_of_queries_gets_what_each_would_alone(size):
    rng = np.random.default_rng(size)
    for model in random_models(rng, 2):
        cases = [random_evidence(model, rng) for _ in range(size)]
        for evidence, unaries in cases:  # one variable is observed in all
            evidence[2] = state = int(rng.integers(model.states[2]))
            unaries[2] = np.where(np.arange(model.states[2]) == state, 0, -np.inf)
        tables = Solver(model.graph).query([1, 0], [evidence for evidence, _ in cases])
        np.testing.assert_allclose(
            tables, [joint_of(model.joint(unaries), [1, 0]) for _, unaries in cases], atol=1e-12
        )


def test_a_query_is_exact_where_the_whole_graph_is_too_wide():
    graph, side = FactorGraph(), 40
    rng = np.random.default_rng(0)
    roots = graph.add_variables(side * side, 2)
    priors, table = rng.dirichlet([1, 1], len(roots)), rng.dirichlet([1, 1], (2, 2))
    graph.add_tables(roots[:, None], priors)
    pairs = grid_pairs(side)
    children = graph.add_variables(len(pairs), 2)
    graph.add_tables(np.c_[pairs, children], table)
    with pytest.warns(RuntimeWarning, match="approximates"):
        solver = Solver(graph)
    joint = priors[0][:, None] * priors[1] * table[..., 1]
    np.testing.assert_allclose(solver.query([0, 1], {int(children[0]): 1}), joint / joint.sum(), rtol=1e-13)


def test_what_the_evidence_separates_is_dropped():
    graph, side = FactorGraph(), 30
    graph.add_variables(side * side, 2)
    graph.add_potts(grid_pairs(side), 0.3)
    graph.observe({1: 1, side: 1})
    with pytest.warns(RuntimeWarning, match="approximates"):
        solver = Solver(graph, max_memory=1 << 24)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert solver.query(0)[1] == pytest.approx(1 / (1 + np.exp(-0.6)), rel=1e-14)


def test_a_child_whose_rows_do_not_sum_alike_is_not_barren():
    graph = FactorGraph()
    graph.add_variables(2, 2)
    graph.add_tables([0, 1], [[0.5, 0.5], [0.5, 0.5 - 1e-9]])
    assert Solver(graph).query(0)[0] == pytest.approx(1 / (2 - 1e-9), abs=1e-14)


def test_impossible_evidence_is_noticed_far_from_the_targets():
    graph = FactorGraph()
    graph.add_variables(4, 2)
    graph.add_tables([[1, 2], [2, 3]], np.eye(2))
    with pytest.warns(plait.ConvergenceWarning, match="no assignment is possible"):
        assert not Solver(graph).query(0, {1: 0, 3: 1}).any()


def test_a_query_on_a_long_chain():
    graph, table = FactorGraph(), np.array([[0.99999, 0.00001], [0.00002, 0.99998]])
    steps = graph.add_variables(50_000, 2)
    graph.add_tables([0], [0.5, 0.5])
    graph.add_tables(np.c_[steps[:-1], steps[1:]], table)
    wanted = np.linalg.matrix_power(table, 40_000)[1][:, None] * table
    np.testing.assert_allclose(Solver(graph).query([40_000, 40_001], {0: 1}), wanted, rtol=1e-9)


def test_belief_propagation_answers_queries_too():
    model = random_tree(np.random.default_rng(2))
    np.testing.assert_allclose(
        Solver(model.graph, method="bp").query([2, 0]), joint_of(model.joint(), [2, 0]), atol=1e-6
    )


@pytest.mark.parametrize(
    ("targets", "evidence", "message"),
    [
        ("snow", None, 'no variable "snow"'),
        (["rain", "rain"], None, "a target twice"),
        ([], None, "at least one target"),
        (7, None, "variable 7 is out of range"),
        ("rain", {"grass": "damp"}, 'no state "damp"'),
        ("rain", {"grass": [1, 2, 3]}, "must be 2 likelihoods"),
        ("rain", pd.DataFrame({"gras": ["wet"]}), 'no variable "gras"'),
        ("rain", pd.DataFrame({"grass": ["damp"]}), 'variable grass has no state "damp"'),
        ("rain", pd.DataFrame({"grass": [0.5]}), 'no state "0.5"'),
        (
            "rain",
            pd.DataFrame([["wet", "dry"]], columns=["grass", "grass"]),
            "two columns for the variable grass",
        ),
        ("rain", pd.DataFrame({"grass": []}), "at least one case"),
    ],
)
def test_bad_queries(targets, evidence, message):
    with pytest.raises(plait.InputError, match=message):
        Solver(sprinkler()).query(targets, evidence)


def test_a_query_needs_the_task_mar():
    with pytest.raises(plait.InputError, match="task is mar"):
        Solver(sprinkler(), task="map").query("rain")


def test_results_by_name():
    result = Solver(sprinkler()).run({"grass": "wet"})
    assert result["rain"] == pytest.approx({"no": 1 / 3, "yes": 2 / 3})
    assert pickle.loads(pickle.dumps(result))["rain"] == result["rain"]
    assert Solver(sprinkler(), task="map").run({"grass": "wet"})["rain"] == "yes"
    frame = pd.DataFrame({"grass": ["wet", None, "dry"]})
    np.testing.assert_allclose(Solver(sprinkler()).run(frame)["rain"]["yes"], [2 / 3, 0.2, 0.04 / 0.76])
    assert list(Solver(sprinkler(), task="map").run(frame)["rain"]) == ["yes", "no", "no"]


@pytest.mark.parametrize(
    ("states", "column"),
    [
        (["TRUE", "FALSE"], [False, np.nan, True]),
        (["TRUE", "FALSE"], [1, np.nan, 0]),
        (["1", "2"], [2.0, np.nan, 1.0]),
        (["1.0", "2.0"], pd.array([2, None, 1], "Int64")),
        (["no", "yes"], pd.Categorical(["yes", None, "no"], ["unused", "yes", "no"])),
        (["no", "yes"], [1, None, 0]),
        (2, pd.array([True, None, False], "boolean")),
    ],
)
def test_a_frame_may_hold_states_as_pandas_reads_them(states, column):
    graph = FactorGraph()
    graph.add_variable("x", states)
    np.testing.assert_array_equal(
        Solver(graph).run(pd.DataFrame({"x": column})).marginals[:, 0, 1], [1, 0.5, 0]
    )


@pytest.mark.parametrize("task", ["mar", "map", "pr"])
def test_the_rows_of_a_frame_get_the_bits_that_they_would_alone(task):
    rng = np.random.default_rng(3)
    model = random_network(rng, 10, zeros=0.2)
    frame = model.graph.sample(75, seed=0).mask(rng.random((75, 10)) < 0.6)
    solver = Solver(model.graph, task=task)
    batch = solver.run(frame)
    for index, row in enumerate(frame.to_numpy()):
        alone = solver.run({variable: int(state) for variable, state in enumerate(row) if state == state})
        if task == "mar":
            np.testing.assert_array_equal(flat(batch.marginals[index]), flat(alone.marginals))
        elif task == "map":
            np.testing.assert_array_equal(batch.assignment[index], alone.assignment)
        else:
            assert batch.log10_z[index] == alone.log10_z


@pytest.mark.parametrize("keywords", [{}, {"device": "reference"}, {"method": "bp", "tol": 1e-13}])
def test_factor_marginals(keywords):
    rng = np.random.default_rng(4)
    for model in (
        [random_tree(rng, zeros=0.1) for _ in range(5)] if "method" in keywords else random_models(rng, 4)
    ):
        evidence, unaries = random_evidence(model, rng)
        result = Solver(model.graph, factor_marginals=True, **keywords).run([evidence, {}])
        for found, logs in zip(result.factor_marginals, [model.joint(unaries), model.joint()], strict=True):
            for table, (scope, _) in zip(found, model.tables, strict=True):
                np.testing.assert_allclose(table, joint_of(logs, scope), atol=1e-11)


def test_factor_marginals_of_a_long_chain():
    graph, table = FactorGraph(), np.array([[0.9, 0.1], [0.3, 0.7]])
    steps = graph.add_variables(40_000, 2)
    graph.add_tables(np.c_[steps[:-1], steps[1:]], table)
    np.testing.assert_allclose(
        Solver(graph, factor_marginals=True).run().factor_marginals[-1], [[0.75], [0.25]] * table
    )


def with_new_tables(model, rng, zeros):
    other = Model()
    for count in model.states:
        other.variable(count)
    for scope, _ in model.tables:
        other.add("table", scope, rng, zeros=zeros)
    return other


@pytest.mark.parametrize("keywords", [{}, {"method": "brute"}])
def test_a_solver_takes_new_tables(keywords):
    rng = np.random.default_rng(5)
    for model in [*random_models(rng, 4), random_loopy(rng, [3] * 6, 3, kinds=["potts"])]:
        solver = Solver(model.graph, **keywords)
        solver.query(0)
        for zeros in (0.2, 0, 0.2):
            other = with_new_tables(model, rng, zeros)
            solver.update(other.graph)
            joint = other.joint()
            np.testing.assert_allclose(
                flat(solver.run().marginals), marginals_of(joint) if joint.max() > -np.inf else 0, atol=1e-12
            )
            np.testing.assert_allclose(solver.query(0), joint_of(joint, [0]), atol=1e-12)


def test_a_jitted_function_sees_new_tables():
    graph = sprinkler()
    solver = Solver(graph)
    infer = plait.jit(lambda logs: solver.run(unaries=logs).marginals[0, 1])
    assert infer(np.zeros((2, 2))) == pytest.approx(0.2)
    graph.set_table("rain", [0.3, 0.7])
    solver.update(graph)
    assert infer(np.zeros((2, 2))) == pytest.approx(0.7)


def test_merged_factors_may_be_a_contradiction():
    graph = FactorGraph()
    graph.add_variables(3, 2)
    graph.add_clauses([[0, 1, 2], [0, 1, 2]], [[False] * 3, [True] * 3])
    graph.add_nands([[0], [1], [2]])
    assert Solver(graph, task="pr").run().status == "contradiction"


def test_one_row_of_a_frame_is_evidence():
    frame = pd.DataFrame({"grass": ["wet"], "rain": [np.nan]})
    for evidence in (frame.iloc[0], frame.to_dict("records")[0], {"grass": "wet", "rain": None}):
        assert Solver(sprinkler()).query("rain", evidence)[1] == pytest.approx(2 / 3)


def test_a_solver_refuses_another_structure_and_keeps_its_own():
    solver, other = Solver(sprinkler()), sprinkler()
    other.add_tables(["grass"], [1, 2])
    with pytest.raises(plait.InputError, match="other variables or scopes"):
        solver.update(other)
    assert solver.run()["rain"]["yes"] == pytest.approx(0.2)


def test_one_of_the_factors_that_share_a_table_is_replaced():
    graph, old, new = FactorGraph(), [[1, 2], [3, 4]], [[5, 6], [7, 0]]
    graph.add_variables(5, 2)
    graph.add_tables([[0, 1], [1, 2], [2, 3]], old)
    graph.add_potts([3, 4], np.log(2))
    before = graph.copy()
    graph.set_table(1, new)
    np.testing.assert_allclose(
        [graph.table(factor) for factor in range(4)], [old, new, old, [[1, 0.5], [0.5, 1]]]
    )
    np.testing.assert_allclose(before.table(1), old)
    assert graph.scope(2) == [2, 3]
    with pytest.raises(plait.InputError, match=r"must have the shape"):
        graph.set_table(0, [1, 2])
    with pytest.raises(plait.InputError, match="factor 4 is out of range"):
        graph.table(4)


def test_graphs_can_be_pickled():
    for model in random_models(np.random.default_rng(6), 3):
        model.graph.add_variable("named", ["a", "b"])
        copy = pickle.loads(pickle.dumps(model.graph))
        assert (copy.variables, copy.states) == (model.graph.variables, model.graph.states)
        copy.observe({"named": "b"})
        for factor, (scope, logs) in enumerate(model.tables):
            assert copy.scope(factor) == scope
            np.testing.assert_array_equal(copy.table(factor, "logs"), logs)


def test_the_first_form_of_a_pickle_still_opens():
    graph = FactorGraph.__new__(FactorGraph)
    graph.__setstate__(
        {
            "version": 1,
            "state_counts": np.array([2, 2]),
            "names": (["", "b"], [[], ["x", "y"]], 1),
            "factors": [
                (0, np.array([[0], [1]], np.int32), np.log([[1.0, 2], [3, 4]])),
                (1, np.array([[0, 1]], np.int32), np.array([1.0, 0])),
                (2, np.array([[0, 1]], np.int32), np.array([1.0])),
                (3, np.array([[0, 1]], np.int32), np.array([np.inf, np.log(2)])),
            ],
        }
    )
    assert (graph.variables, graph.states) == (["1", "b"], [["0", "1"], ["x", "y"]])
    assert Solver(graph, task="pr").run().log10_z == pytest.approx(np.log10(2 * 3 / 2))
