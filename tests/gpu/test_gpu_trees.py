"""Long chains, large trees and the marginals of factors on a GPU, against `reference`."""

import numpy as np
import pytest
from bp_models import flat, random_loopy
from test_gpu_inference import TASKS, assert_like_reference

from plait.bp import FactorGraph, Solver

small = pytest.mark.small
pytestmark = pytest.mark.filterwarnings("error:.*runs on the host", "ignore::plait.ConvergenceWarning")


def chain(rng, length, states, zeros=0.0):
    graph = FactorGraph()
    steps = graph.add_variables(length, states)
    tables = rng.random((length - 1, states, states))
    graph.add_tables(np.c_[steps[:-1], steps[1:]], np.where(tables < zeros, np.eye(states), tables))
    return graph


@pytest.mark.parametrize(
    ("length", "states", "strength", "tasks"),
    [pytest.param(262, 2, 1, ["mar"], marks=small), (40_000, 3, 1, TASKS), (700, 9, 500, TASKS)],
)
def test_a_long_chain_is_cut_into_segments(gpu, length, states, strength, tasks):
    rng = np.random.default_rng(0)
    graph, unaries = chain(rng, length, states, 0.3), strength * rng.standard_normal((length, states))
    for task in tasks:
        assert_like_reference(gpu, graph, unaries, 1e-12 * strength, task=task)


def test_a_batch_of_long_chains_with_a_contradiction(gpu):
    rng = np.random.default_rng(0)
    unaries = rng.standard_normal((3, 500, 3))
    unaries[1, 250] = -np.inf
    for task in TASKS:
        result = assert_like_reference(gpu, chain(rng, 500, 3), unaries, 1e-12, task=task)
        assert list(result.status) == ["exact", "contradiction", "exact"]


def test_tied_paths_through_segments_are_not_mixed(gpu):
    graph = FactorGraph()
    steps = graph.add_variables(1000, 3)
    graph.add_tables(np.c_[steps[:-1], steps[1:]], 1 - np.eye(3))
    assert np.diff(Solver(graph, task="map", device=gpu).run().assignment).all()


def test_a_chain_with_a_leaf_and_a_prior_on_each_link(gpu):
    rng, length = np.random.default_rng(0), 40_000
    graph = chain(rng, length, 2)
    graph.add_tables(np.c_[np.arange(length), graph.add_variables(length, 3)], rng.random((2, 3)))
    graph.add_tables(np.arange(length)[:, None], rng.random((length, 2)))
    for task in TASKS:
        assert_like_reference(gpu, graph, None, 1e-11, task=task)  # `reference` adds 160,000 terms in turn


@pytest.mark.parametrize("states", [2, 3])
def test_a_large_tree_of_triples(gpu, states):
    rng, graph, count = np.random.default_rng(0), FactorGraph(), 45_000
    graph.add_variables(2 * count + 1, states)
    scopes = np.arange(count)[:, None] * [1, 2, 2] + [0, 1, 2]
    graph.add_tables(scopes, rng.random((count, states, states, states)))
    for task in TASKS:
        assert_like_reference(gpu, graph, rng.standard_normal((2, 2 * count + 1, states)), 1e-11, task=task)


@small
def test_the_sweeps_of_a_tree(gpu):
    graph = FactorGraph()
    graph.add_variables(40, 2)
    graph.add_clauses([np.arange(38)], [np.arange(38) % 2])
    graph.add_tables([[37, 38, 39]], np.arange(8).reshape(2, 2, 2))
    graph.add_tables(np.zeros((80_000, 1), int), [1, 1])  # so many factors that no junction tree is made
    assert_like_reference(gpu, graph, np.random.default_rng(0).standard_normal((40, 2)), 1e-12)


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [pytest.param("float64", 1e-12, marks=small), ("float32", 1e-5)]
)
def test_factor_marginals(gpu, dtype, tolerance):
    rng = np.random.default_rng(0)
    model = random_loopy(rng, [2, 2, 3, 1, 4], 8)
    for scope in [3], [2, 3]:
        model.add("table", scope, rng)
    unaries = np.array([flat(model.unaries(rng)), np.full(12, -np.inf)])
    settings = {"method": "bp", "iterations": 2, "factor_marginals": True, "dtype": dtype}
    got, want = (
        Solver(model.graph, device=device, **settings).run(unaries=unaries) for device in (gpu, "reference")
    )
    for tables, expected in zip(got.factor_marginals, want.factor_marginals, strict=True):
        for table, other in zip(tables, expected, strict=True):
            np.testing.assert_allclose(table, other, rtol=0, atol=tolerance)
