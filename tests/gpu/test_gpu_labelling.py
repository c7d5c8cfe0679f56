"""TRW-S on a GPU, against `reference` and NumPy's joint table."""

import numpy as np
import pytest
from bp_models import grid_pairs
from test_bp_labelling import check_answer, least_energy, noisy_patches, potts_grid, random_pairs

from plait.bp import FactorGraph, Solver

pytestmark = pytest.mark.filterwarnings("error:.*runs on the host", "ignore::plait.ConvergenceWarning")


def assert_like_reference(gpu, graph, unaries, **settings):
    solver, definition = (
        Solver(graph, task="map", method="trws", device=device, **settings) for device in (gpu, "reference")
    )
    got, again, want = (
        solver.run(unaries=unaries),
        solver.run(unaries=unaries),
        definition.run(unaries=unaries),
    )
    np.testing.assert_array_equal(got.status, want.status)
    np.testing.assert_array_equal(got.assignment, want.assignment)
    np.testing.assert_allclose(got.log10_score, want.log10_score, rtol=1e-12)
    np.testing.assert_allclose(got.log10_bound, want.log10_bound, rtol=1e-5)
    np.testing.assert_array_equal(got.log10_bound, again.log10_bound)


@pytest.mark.small
def test_a_few_variables(gpu):
    rng = np.random.default_rng(0)
    model = random_pairs(rng, [3, 3, 1, 3, 2], 8)
    assert_like_reference(gpu, model.graph, model.unaries(rng), iterations=1)


@pytest.mark.parametrize(("side", "states"), [(150, 6), (4, 300)])
def test_grids_of_many_tiles_or_many_states(gpu, side, states):
    graph = FactorGraph()
    graph.add_variables(side * side, states)
    graph.add_truncated_linear(grid_pairs(side), 0.25, 1)
    unaries = np.random.default_rng(0).standard_normal((3, side * side, states))
    unaries[1, 5] = -np.inf
    assert_like_reference(gpu, graph, unaries, iterations=2)


def test_a_spin_glass_is_annealed(gpu):
    rng, graph = np.random.default_rng(0), FactorGraph()
    graph.add_variables(100, 2)
    graph.add_tables(grid_pairs(10), np.exp(rng.standard_normal((180, 1, 1)) * (1 - 2 * np.eye(2))))
    plain, annealed, expected = (
        Solver(graph, task="map", method="trws", **settings).run().log10_score
        for settings in [{"iterations": 16}, {"max_iter": 16, "device": gpu}, {"max_iter": 16}]
    )
    # The noise follows the last bits of the bound, so each device finds other labels.
    assert annealed - plain > 0.7 * (expected - plain) > 0


@pytest.mark.parametrize(("strength", "zeros"), [(1, 0.3), (1e-9, 0), (1e7, 0.1)])
def test_the_bound_is_never_below_the_best(gpu, strength, zeros):
    rng = np.random.default_rng(1)
    for states in [[2, 2, 2, 2, 2, 3, 1], [3, 3, 1, 4, 4, 2, 2]] * 2:
        model = random_pairs(rng, states, 2 * len(states), strength, zeros)
        solver = Solver(model.graph, task="map", method="trws", device=gpu)
        for _ in range(4):
            unaries = model.unaries(rng, strength)
            check_answer(solver.run(unaries=unaries), model.joint(unaries), 1e-5 * strength)


def test_a_minimum_cut_is_left_to_the_host(gpu):
    costs = noisy_patches(np.random.default_rng(0), 40, 2)
    with pytest.warns(RuntimeWarning, match="runs on the host: .*minimum-cut"):
        solver = Solver(potts_grid(40, 2, 5), task="map", method="exact", device=gpu)
    assert Solver(potts_grid(40, 2, 5), task="map", device=gpu).method == "trws"
    energy = -np.log(10) * solver.run(unaries=-costs).log10_score
    assert energy == pytest.approx(least_energy(costs, grid_pairs(40), 5), rel=1e-12)
