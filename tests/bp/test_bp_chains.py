"""Chains and forests of pairs, against NumPy."""

import numpy as np
import pytest
from bp_models import Model, flat, log, marginals_of
from scipy.special import logsumexp, softmax

import plait
from plait.bp import FactorGraph, Solver

LN10 = np.log(10)
TASKS = ("mar", "pr", "map")
pytestmark = pytest.mark.filterwarnings("ignore::plait.ConvergenceWarning")


def random_forest(rng, most_states, strength, zeros):
    model = Model()
    while np.prod(model.states) * most_states < 20_000 and len(model.states) < 10:
        model.variable(rng.integers(1, most_states + 1))
    order = rng.permutation(len(model.states)).tolist()
    for place, variable in enumerate(order):
        if place > 0 and rng.random() < 0.9:
            other = order[rng.integers(place)]
            kinds = ["table"] * 3 + ["potts", "linear"] * (model.states[other] == model.states[variable])
            model.add(rng.choice(kinds), rng.permutation([other, variable]), rng, strength, zeros)
        if rng.random() < 0.4:
            model.add("table", [variable], rng, strength, zeros)
    return model


def check_random_forests(device, count, strength, zeros):
    rng = np.random.default_rng(strength)
    for most_states in [2, 4, 9, 20] * count:
        model = random_forest(rng, most_states, strength, zeros)
        cases = [model.unaries(rng, strength) for _ in range(2)]
        logs = np.reshape([flat(case) for case in cases], (2, *model.graph.shape))
        mar, pr, best = (Solver(model.graph, task=task, device=device).run(unaries=logs) for task in TASKS)
        for i, joint in enumerate(map(model.joint, cases)):
            assert {mar.status[i], pr.status[i], best.status[i]} == {
                "exact" if joint.max() > -np.inf else "contradiction"
            }
            assert pr.log10_z[i] * LN10 == pytest.approx(logsumexp(joint), abs=strength * 1e-12)
            assert best.log10_score[i] * LN10 == pytest.approx(joint.max(), abs=strength * 1e-12)
            if mar.status[i] == "exact":
                np.testing.assert_allclose(flat(mar.marginals[i]), marginals_of(joint), atol=strength * 1e-13)
                assert joint[tuple(best.assignment[i])] == pytest.approx(joint.max())
            else:
                assert not flat(mar.marginals[i]).any()
                assert not best.assignment[i].any()


@pytest.mark.parametrize("device", ["cpu", "reference"])
@pytest.mark.parametrize(("strength", "zeros"), [(1, 0), (2, 0.3), (150, 0), (2000, 0.1)])
def test_random_forests(device, strength, zeros):
    check_random_forests(device, 6, strength, zeros)


@pytest.mark.filterwarnings("error:.*runs on the host")
def test_on_a_gpu(gpu):
    check_random_forests(gpu, 2, 2, 0.2)


def forward_backward(start, moves, logs):
    forward, backward = np.empty_like(logs), np.zeros_like(logs)
    forward[0] = log(start) + logs[0]
    for step in range(1, len(logs)):
        forward[step] = logsumexp(forward[step - 1][:, None] + log(moves), 0) + logs[step]
        backward[-1 - step] = logsumexp(log(moves) + logs[-step] + backward[-step], 1)
    return softmax(forward + backward, 1)


def chain(start, moves, length):
    graph = FactorGraph()
    steps = graph.add_variables(length, len(start))
    graph.add_tables([0], start)
    graph.add_tables(np.c_[steps[:-1], steps[1:]], moves)
    return graph


@pytest.mark.parametrize(("states", "strength", "band"), [(3, 1, 3), (33, 500, 33), (7, 20, 1)])
def test_hidden_markov_models(states, strength, band):
    rng = np.random.default_rng(states)
    start, moves = rng.dirichlet(np.ones(states)), rng.dirichlet(np.ones(states), states)
    moves = np.triu(np.tril(moves, band), 0 if band == 1 else -states)
    logs = strength * rng.standard_normal((300, states))
    found = Solver(chain(start, moves, 300)).run(unaries=logs).marginals
    np.testing.assert_allclose(found, forward_backward(start, moves, logs), atol=1e-9)


def test_a_state_that_underflows_can_still_win():
    logs = np.r_[np.tile([0, -50.0], (100, 1)), np.tile([-50.0, 0], (101, 1))]
    marginals = Solver(chain([0.5, 0.5], np.eye(2), len(logs))).run(unaries=logs).marginals
    np.testing.assert_allclose(marginals[0], softmax([-50, 0]), rtol=1e-9)


def test_the_leaves_of_a_star_may_cancel():
    graph = FactorGraph()
    leaves = graph.add_variables(2002, 2)[1:]
    graph.add_tables(np.c_[0 * leaves, leaves], [[0.9, 0.1], [0.1, 0.9]])
    evidence = {int(leaf): int(leaf > 1000) for leaf in leaves}
    np.testing.assert_allclose(Solver(graph).run(evidence).marginals[0], [0.1, 0.9])


def test_the_plan_of_a_chain_does_not_grow_with_it():
    def steps_in_plan(length):
        graph, program = plait.Graph(), plait.Program()
        unaries = graph.input("unaries", "float64", [length, 2])
        graph.output(
            "y", plait.bp.append(graph, program, chain([1, 1], np.ones((2, 2)), length), unaries)["marginals"]
        )
        return [
            line.split()[1]
            for line in plait.Engine(graph, program).describe().splitlines()
            if line.split()[0].isdigit()
        ]

    assert "forward-backward" in steps_in_plan(100)
    assert steps_in_plan(100_000) == steps_in_plan(100)


@pytest.mark.parametrize("task", TASKS)
def test_a_nan_in_a_program_is_a_contradiction(task):
    graph, program = plait.Graph(), plait.Program()
    unaries = graph.input("unaries", "float64", [5, 3])
    graph.output(
        "y",
        plait.bp.append(graph, program, chain([1, 1, 1], np.ones((3, 3)), 5), unaries, task=task)["status"],
    )
    logs = np.zeros((5, 3))
    logs[2, 0] = np.nan
    assert plait.bp.STATUSES[plait.Engine(graph, program).evaluate({"unaries": logs})["y"]] == "contradiction"
