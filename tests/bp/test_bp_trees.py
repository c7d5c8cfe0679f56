"""Trees that are too large for a junction tree, against NumPy."""

import numpy as np
import pytest
from bp_models import flat, marginals_of, random_tree
from scipy.special import expit, logsumexp, softmax

import plait
from plait.bp import FactorGraph, Solver

LN10 = np.log(10)
TASKS = ("mar", "pr", "map")
pytestmark = pytest.mark.filterwarnings("ignore::plait.ConvergenceWarning")


def enlarged(graph):
    """With so many more variables, of one state each, that no junction tree is made."""
    graph.add_variables(90_000, 1)
    return graph


def check_random_trees(device, count, strength, zeros):
    rng = np.random.default_rng(strength)
    for _ in range(count):
        model = random_tree(rng, strength, zeros)
        unaries = model.unaries(rng, strength)
        joint, size = model.joint(unaries), len(unaries)
        graph = enlarged(model.graph)
        logs = np.r_[flat(unaries), np.zeros(graph.variable_count - size)]
        mar, pr, best = (Solver(graph, task=task, device=device).run(unaries=logs) for task in TASKS)
        assert {mar.status, pr.status, best.status} == {"exact" if joint.max() > -np.inf else "contradiction"}
        assert pr.log10_z * LN10 == pytest.approx(logsumexp(joint), abs=strength * 1e-11)
        assert best.log10_score * LN10 == pytest.approx(joint.max(), abs=strength * 1e-11)
        if mar.status == "exact":
            np.testing.assert_allclose(flat(mar.marginals[:size]), marginals_of(joint), atol=strength * 1e-12)
            assert joint[tuple(best.assignment[:size])] == pytest.approx(joint.max())


@pytest.mark.parametrize("device", ["cpu", "reference"])
@pytest.mark.parametrize(("strength", "zeros"), [(1, 0.3), (2000, 0.1)])
def test_every_kind_of_factor(device, strength, zeros):
    check_random_trees(device, 3, strength, zeros)


@pytest.mark.filterwarnings("error:.*runs on the host")
def test_on_a_gpu(gpu):
    check_random_trees(gpu, 1, 1, 0)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_weak_field_adds_up_along_a_long_chain(dtype):
    length, field = 300_000, np.array([5e-7, 0])
    graph = FactorGraph()
    cells = np.random.default_rng(0).permutation(graph.add_variables(length, 2))
    graph.add_potts(np.c_[cells[:-1], cells[1:]], 15.0)
    step = np.exp(field[:, None] - 15 * (1 - np.eye(2)))
    weights = np.linalg.matrix_power(step, length - 1) @ np.exp(field)
    unaries = np.tile(field, (length, 1))
    mar, pr, best = (Solver(graph, task=task, dtype=dtype).run(unaries=[unaries, -unaries]) for task in TASKS)
    assert {*mar.status, *pr.status, *best.status} == {"exact"}
    np.testing.assert_allclose(mar.marginals[:, cells[0], 0], weights / weights.sum(), atol=1e-7)
    assert pr.log10_z[0] == pytest.approx(np.log10(weights.sum()), abs=1e-7)
    np.testing.assert_array_equal(best.assignment, np.repeat([[0], [1]], length, 1))


def test_factors_of_one_scope_leave_a_long_chain_a_tree():
    length, table = 300_000, np.array([[1.0, 2], [0.5, 3]])
    graph = FactorGraph()
    cells = graph.add_variables(length, 2)
    graph.add_potts(np.c_[cells[:-1], cells[1:]], 0.7)
    graph.add_tables(np.c_[cells[1:], cells[:-1]], table)
    values, vectors = np.linalg.eig(np.exp(-0.7 * (1 - np.eye(2))) * table.T)
    left, right = np.linalg.inv(vectors)[values.argmax()], vectors[:, values.argmax()]
    # A junction tree would not fit in this.
    mar, pr, best = (Solver(graph, task=task, max_memory=400 << 20).run() for task in TASKS)
    assert {mar.status, pr.status, best.status} == {"exact"}
    np.testing.assert_allclose(mar.marginals[[0, length // 2]], [right / right.sum(), left * right])
    assert pr.log10_z == pytest.approx(
        (length - 1) * np.log10(values.max()) + np.log10(left.sum() * right.sum())
    )
    assert best.assignment.all()


def test_merged_factors_may_differ_in_kind_order_and_variables_of_one_state():
    first, second = np.random.default_rng(3).random((2, 2, 2, 2))
    graph = FactorGraph()
    graph.add_variables(3, 2)
    graph.add_variables(1, 1)
    graph.add_tables([0, 3, 1, 2], first[:, None])
    graph.add_tables([2, 0, 1], second)
    graph.add_clauses([1, 2, 0])
    joint = first * second.transpose(1, 2, 0)
    joint[0, 0, 0] = 0
    solver = Solver(enlarged(graph), max_memory=40 << 20)
    np.testing.assert_allclose(solver.run().marginals[2], joint.sum((0, 1)) / joint.sum())
    assert solver.run().status == "exact"


def test_huge_costs_that_oppose_each_other_on_one_edge_are_refused():
    graph = FactorGraph()
    graph.add_variables(2, 2)
    graph.add_tables([[0, 1], [0, 1]], [[[0, 1e30], [1e30, 1]], [[1e30, 2], [3, 1e30]]], scale="costs")
    with pytest.raises(plait.InputError, match="leaves no digits"):
        Solver(enlarged(graph)).run()


def test_a_distance_is_never_tabulated():
    states = 100_000
    graph = FactorGraph()
    graph.add_potts(graph.add_variables(2, states), 12.0)
    unaries = np.random.default_rng(1).standard_normal((2, states))
    first, second = softmax(unaries, 1)
    weights = first * (second + np.exp(-12) * (1 - second))
    result = Solver(graph).run(unaries=unaries)
    assert result.status == "exact"
    assert graph.exact_cost().bytes < 1e9
    np.testing.assert_allclose(result.marginals[0], weights / weights.sum(), rtol=1e-9)


def test_the_best_way_to_satisfy_a_very_long_clause():
    graph = FactorGraph()
    graph.add_clauses(graph.add_variables(100_000, 2))
    costs = 1 + np.random.default_rng(2).random(100_000)
    result = Solver(graph, task="map").run(unaries=np.c_[0 * costs, -costs])
    assert (result.status, list(np.flatnonzero(result.assignment))) == ("exact", [costs.argmin()])


def test_only_huge_costs_that_oppose_each_other_are_refused():
    graph = FactorGraph()
    graph.add_variables(4, 2)
    graph.add_potts([[0, 1], [1, 2], [2, 3]], [1e30, 1e30, 1])
    solver = Solver(enlarged(graph))
    assert solver.run({0: 1}).marginals[3][1] == pytest.approx(expit(1))
    with pytest.raises(plait.InputError, match="leaves no digits"):
        solver.run({0: 0, 2: 1})
