"""The likeliest assignment and its bound, against NumPy's dense joint table and a minimum cut."""

import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from bp_models import Model, grid_pairs, random_loopy
from scipy.sparse.csgraph import maximum_flow

import plait
from plait.bp import FactorGraph, Solver

LN10 = np.log(10)
quietly = pytest.mark.filterwarnings("ignore::plait.ConvergenceWarning")


def random_pairs(rng, states, factors, strength=1.0, zeros=0.0):
    model = Model()
    for count in states:
        model.variable(count)
    for _ in range(factors):
        scope = rng.choice(len(states), rng.choice([1, 2, 2, 2, 2]), replace=False)
        kinds = ["table"]
        if len(scope) == 2 and states[scope[0]] == states[scope[1]]:
            kinds += ["potts", "linear"] + (["clause", "parity"] if zeros and states[scope[0]] == 2 else [])
        model.add(rng.choice(kinds), scope, rng, strength, zeros)
    return model


def check_answer(result, joint, tolerance):
    """The score is the assignment's, no single move raises it, and the bound holds with no allowance."""
    assert result.log10_bound >= result.log10_score
    assert result.log10_bound >= joint.max() / LN10
    if result.status == "contradiction":
        assert joint.max() == result.log10_bound == -np.inf
        return
    states = tuple(result.assignment)
    assert (result.status == "infeasible") == (joint[states] == -np.inf)
    assert result.log10_score * LN10 == pytest.approx(joint[states], abs=tolerance)
    for axis in range(joint.ndim if result.status != "infeasible" else 0):
        assert joint[(*states[:axis], slice(None), *states[axis + 1 :])].max() <= joint[states] + tolerance


STATES = [
    [2] * 9,
    [3, 3, 1, 4, 4, 2, 2],
    [7, 7, 7, 5, 2],
    [13, 13, 13, 3],
    [37, 37, 37],
    [20, 2, 20, 9],
    [5, 20, 20, 50],
]


@quietly
@pytest.mark.parametrize("device", ["cpu", "reference"])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(("strength", "zeros"), [(1, 0), (1, 0.3), (1e-9, 0), (1e7, 0.1)])
def test_the_bound_of_trws_is_never_below_the_best(device, dtype, strength, zeros):
    rng = np.random.default_rng(int(100 * zeros))
    optimal = 0
    for states in STATES * 2:
        model = random_pairs(rng, states, 2 * len(states), strength, zeros)
        solver = Solver(model.graph, task="map", method="trws", device=device, dtype=dtype)
        for _ in range(3):
            unaries = model.unaries(rng, strength)
            joint, result = model.joint(unaries), solver.run(unaries=unaries)
            check_answer(result, joint, 1e-5 * strength)
            optimal += joint[tuple(result.assignment)] == joint.max()
    assert optimal >= 36


@pytest.mark.parametrize("device", ["cpu", "reference"])
@pytest.mark.parametrize("states", [2, 3, 8, 11, 16, 17, 70])
@pytest.mark.parametrize("kind", ["table", "potts", "linear"])
def test_trws_closes_its_gap_on_a_chain(device, states, kind):
    rng = np.random.default_rng(states)
    model = Model()
    for variable in range(12):
        model.variable(states)
        if variable > 0:
            model.add(kind, rng.permutation([variable - 1, variable]), rng, 1 if kind != "linear" else 0.3)
    unaries = np.array(model.unaries(rng))
    viterbi = unaries[0]
    for (scope, logs), unary in zip(model.tables, unaries[1:], strict=True):
        viterbi = unary + (viterbi[:, None] + (logs if scope[0] < scope[1] else logs.T)).max(0)
    result = Solver(model.graph, task="map", method="trws", device=device).run(unaries=unaries)
    assert (result.status, result.iterations) == ("converged", 1)
    assert result.log10_score * LN10 == pytest.approx(viterbi.max(), abs=1e-9)
    assert viterbi.max() <= result.log10_bound * LN10 <= viterbi.max() + 1e-4


def noisy_patches(rng, side, states):
    """Integer costs [side * side, states] for a picture of square patches."""
    truth = np.kron(rng.integers(states, size=(side // 10, side // 10)), np.ones((10, 10), int)).ravel()
    return rng.integers(0, 24, (side * side, states)) + 7 * (np.arange(states) != truth[:, None])


def potts_grid(side, states, cost):
    graph = FactorGraph()
    graph.add_variables(side * side, states)
    graph.add_potts(grid_pairs(side), cost)
    return graph


def least_energy(costs, pairs, cost):
    """Of two labels under Potts's model, by SciPy's maximum flow."""
    count = len(costs)
    pixels, source, sink = np.arange(count), np.full(count, count), np.full(count, count + 1)
    capacities = sp.csr_matrix(
        (
            np.r_[np.full(2 * len(pairs), cost), costs[:, 1], costs[:, 0]].astype(np.int32),
            (np.r_[pairs[:, 0], pairs[:, 1], source, pixels], np.r_[pairs[:, 1], pairs[:, 0], pixels, sink]),
        ),
        shape=(count + 2, count + 2),
    )
    return maximum_flow(capacities, count, count + 1).flow_value


def test_a_segmentation_is_within_its_gap_of_the_minimum_cut():
    side = 120
    costs = noisy_patches(np.random.default_rng(0), side, 2)
    least = least_energy(costs, grid_pairs(side), 5)
    for settings, share in [({}, 0.01), ({"gap": 0}, 1e-4)]:
        with warnings.catch_warnings(action="error"):
            solver = Solver(potts_grid(side, 2, 5), task="map", method="trws", **settings)
            result = solver.run(unaries=-costs)
        assert (solver.method, result.status) == ("trws", "converged")
        assert least * (1 - share) <= -result.log10_bound * LN10 <= least
        assert least - 1e-6 <= -result.log10_score * LN10 <= least * (1 + share)


@pytest.mark.parametrize("cost", [0, 2, 5, 40])
def test_a_segmentation_is_exact_at_any_width(cost):
    rng, side = np.random.default_rng(cost), 60
    pairs = grid_pairs(side)
    solver = Solver(potts_grid(side, 2, cost), task="map")
    batch = np.stack([noisy_patches(rng, side, 2) for _ in range(3)])
    result = solver.run(unaries=-batch)
    assert (solver.method, set(result.status)) == ("exact", {"exact"})
    for costs, labels, score in zip(batch, result.assignment, result.log10_score, strict=True):
        energy = costs[np.arange(len(costs)), labels].sum() + cost * np.diff(labels[pairs]).astype(bool).sum()
        assert energy == least_energy(costs, pairs, cost) == pytest.approx(-score * LN10, rel=1e-12)


def submodular_model(rng, scopes, strength, hard):
    """Tables over 10 variables. In the share `hard` of them, one way of differing is impossible or nearly."""
    model = Model()
    for _ in range(10):
        model.variable(2)
    for scope in scopes:
        logs = strength * rng.standard_normal((2, 2))
        logs = logs if np.trace(logs) > np.trace(logs[::-1]) else logs[::-1]
        logs[0, 1] -= rng.choice([np.inf, 1e30]) if rng.random() < hard else 0
        model.graph.add_tables(scope, logs, "logs")
        model.tables.append((list(scope), logs))
    model.add("table", [3], rng, strength)
    model.add("table", [], rng, strength)
    return model


@quietly
@pytest.mark.parametrize("device", ["cpu", "reference"])
@pytest.mark.parametrize(("strength", "hard"), [(1, 0), (1, 0.2), (1e-9, 0), (1e7, 0.2)])
def test_a_minimum_cut_is_the_best_assignment(device, strength, hard):
    rng = np.random.default_rng(0)
    statuses = set()
    for _ in range(10):
        scopes = [rng.choice(10, 2, replace=False) for _ in range(25)]
        solver = Solver(submodular_model(rng, scopes, strength, hard).graph, task="map", device=device)
        for zeros in (0, 0, 0.1, 0.3):
            model = submodular_model(rng, scopes, strength, hard)
            solver.update(model.graph)
            unaries = np.where(rng.random((10, 2)) < zeros, -np.inf, model.unaries(rng, 3 * strength))
            joint, result = model.joint(unaries), solver.run(unaries=unaries)
            best = pytest.approx(joint.max(), rel=1e-12, abs=1e-12 * strength)
            assert result.status == ("exact" if joint.max() > -np.inf else "contradiction")
            assert result.log10_score * LN10 == best
            assert joint[tuple(result.assignment)] == best
            statuses.add(result.status)
    assert statuses == {"exact", "contradiction"}


def test_one_pair_that_pays_to_differ_rules_out_a_cut():
    graph = potts_grid(40, 2, 1)
    solver = Solver(graph, task="map")
    assert solver.method == "exact"
    graph.set_table(7, [[1, 0], [0, 1]], "costs")
    solver.update(graph)
    assert solver.method == "trws"


@pytest.mark.parametrize(
    "costs",
    [
        [[0.1, 0.3], [0.2, 0.4]],
        [[0.1, 0.2], [0.7, 0.8]],
        [[0.5, 0.2], [np.inf, np.inf]],
        [[np.inf, np.inf], [0.2, 0.5]],
        [[0.7, np.inf], [0.2, np.inf]],
        [[np.inf, 0.2], [np.inf, 0.7]],
    ],
)
def test_a_pair_that_couples_nothing_allows_a_cut(costs):
    graph = potts_grid(40, 2, 0)
    graph.set_table(7, costs, "costs")
    result = Solver(graph, task="map").run()
    assert result.status == "exact"
    assert -result.log10_score * LN10 == pytest.approx(np.min(costs), rel=1e-12)


def takes_a_cut(factors):
    graph, program = plait.Graph(), plait.Program()
    graph.output("best", plait.bp.append(graph, program, factors, task="map")["assignment"])
    return "minimum-cut" in plait.Engine(graph, program).describe()


def test_a_long_ladder_is_left_to_the_junction_tree():
    cells = np.arange(1000).reshape(500, 2)
    graph = FactorGraph()
    graph.add_variables(cells.size, 2)
    graph.add_potts(np.r_[cells, np.c_[cells[:-1].ravel(), cells[1:].ravel()]], 1e4)
    assert not takes_a_cut(graph)
    assert takes_a_cut(potts_grid(40, 2, 1))


@pytest.mark.parametrize(("rows", "columns"), [(3, 200), (200, 3)])
def test_auto_is_exact_on_a_long_strip(rows, columns):
    cells = np.arange(rows * columns).reshape(rows, columns)
    graph = FactorGraph()
    graph.add_variables(cells.size, 16)
    for first, second in [(cells[:, :-1], cells[:, 1:]), (cells[:-1], cells[1:])]:
        graph.add_potts(np.c_[first.ravel(), second.ravel()], 1)
    assert Solver(graph, task="map").method == "exact"


@pytest.mark.parametrize("states", [4, 16, 24])
def test_threads_and_batches_change_no_bit(states):
    rng = np.random.default_rng(states)
    graph, unaries = potts_grid(200, states, 6.1), [-1.1 * noisy_patches(rng, 200, states) for _ in range(2)]
    alone = Solver(graph, task="map", threads=1).run(unaries=unaries[1])
    for threads in (2, 3):
        batch = Solver(graph, task="map", threads=threads).run(unaries=unaries)
        np.testing.assert_array_equal(batch.assignment[1], alone.assignment)
        assert (batch.log10_bound[1], batch.iterations[1]) == (alone.log10_bound, alone.iterations)


def test_tiles_give_what_the_variables_own_order_does():
    """The reference sweep is written out here, in the order of the variables' numbers."""
    rng = np.random.default_rng(0)
    count, states = 3000, 64
    pairs = np.sort([rng.choice(count, 2, replace=False) for _ in range(2 * count)])
    unaries = rng.standard_normal((count, states))
    graph = FactorGraph()
    graph.add_variables(count, states)
    graph.add_potts(pairs, 1)
    links = [[np.flatnonzero(pairs[:, end] == variable) for end in (0, 1)] for variable in range(count)]
    messages = np.zeros((len(pairs), states))
    for end, order in [(0, range(count)), (1, reversed(range(count)))]:
        bound = 0
        for variable in order:
            belief = unaries[variable] + messages[np.concatenate(links[variable])].sum(0)
            targets, share = links[variable][end], 1 / max(1, *map(len, links[variable]))
            cavities = share * belief - messages[targets]
            peaks = cavities.max(1, keepdims=True)
            messages[targets] = np.maximum(cavities - peaks, -1)
            bound += peaks.sum() + (1 - share * len(targets)) * belief.max()
    result = Solver(graph, task="map", method="trws", iterations=1).run(unaries=unaries)
    assert result.log10_bound * LN10 == pytest.approx(bound, rel=1e-5)


@quietly
def test_each_case_of_an_appended_batch_stops_on_its_own():
    rng = np.random.default_rng(0)
    factors = potts_grid(20, 6, 6)
    unaries = np.stack([-noisy_patches(rng, 20, 6) * scale for scale in (1.0, 3, 0.3, 1, 1)])
    unaries[3, 7], unaries[4, 7, 0] = -np.inf, np.nan
    graph, program = plait.Graph(), plait.Program()
    logs = graph.input("logs", np.float64, unaries.shape)
    for name, tensor in plait.bp.append(graph, program, factors, logs, task="map").items():
        graph.output(name, tensor)
    batch = plait.Engine(graph, program).evaluate({"logs": unaries})
    assert [plait.bp.STATUSES[code] for code in batch["status"]] == 3 * ["converged"] + 2 * ["contradiction"]
    assert len(set(batch["iterations"][:3])) > 1
    solver = Solver(factors, task="map")
    for case in range(4):
        alone = solver.run(unaries=unaries[case])
        for name in ("assignment", "iterations", "log10_score", "log10_bound"):
            np.testing.assert_array_equal(batch[name][case], getattr(alone, name))


def test_a_warm_start_forgets_what_was_ruled_out():
    costs = noisy_patches(np.random.default_rng(0), 60, 6)
    graph = potts_grid(60, 6, 8)
    graph.add_potts([0, 1], np.inf)
    solver = Solver(graph, task="map", method="trws", iterations=3)
    cold = solver.run({1: 2}, -costs)
    warm = solver.run({1: 4}, -costs, warm=True)
    assert [*cold.assignment[:2], *warm.assignment[:2]] == [2, 2, 4, 4]
    assert warm.log10_bound < solver.run({1: 4}, -costs).log10_bound


@pytest.mark.parametrize("limit", [{"iterations": 0}, {"iterations": 1}, {"max_iter": 1}])
def test_a_short_run_still_has_an_answer_and_a_bound(limit):
    rng = np.random.default_rng(1)
    model = random_pairs(rng, [3] * 8, 40)
    unaries = model.unaries(rng)
    with warnings.catch_warnings(record=True, action="always") as caught:
        result = Solver(model.graph, task="map", method="trws", **limit).run(unaries=unaries)
    assert (result.status, len(caught)) == (("max_iter", 1) if "max_iter" in limit else ("done", 0))
    assert result.iterations == max(limit.values())
    check_answer(result, model.joint(unaries), 1e-9)


def test_auto_is_exact_where_evidence_makes_a_wide_grid_narrow():
    graph = potts_grid(30, 8, 1)
    assert Solver(graph, task="map").method == "trws"
    graph.observe({variable: 0 for variable in range(900) if variable // 30 % 3 == 0})
    assert Solver(graph, task="map").method == "exact"


def test_trws_refuses_what_it_cannot_do():
    graph = potts_grid(3, 2, 1)
    with pytest.raises(plait.InputError, match="use the task map"):
        Solver(graph, method="trws")
    with pytest.raises(plait.InputError, match="gap must be"):
        Solver(graph, task="map", gap=-1)
    graph.add_nands([0, 1, 2])
    with pytest.raises(plait.InputError, match="one or two variables"):
        Solver(graph, task="map", method="trws")


@pytest.mark.parametrize("variables", [0, 3])
def test_trws_with_no_pairs(variables):
    graph = FactorGraph()
    graph.add_variables(variables, 3)
    result = Solver(graph, task="map", method="trws").run(
        unaries=np.eye(3)[:variables] if variables else None
    )
    assert (result.status, list(result.assignment)) == ("converged", list(range(variables)))
    assert result.log10_bound == pytest.approx(variables / LN10)


@pytest.mark.parametrize("method", ["exact", "brute"])
def test_an_exact_bound_is_the_score(method):
    rng = np.random.default_rng(0)
    model = random_loopy(rng, [2, 2, 2, 3, 3, 2], 9, kinds=["table"])
    result = Solver(model.graph, task="map", method=method).run(unaries=model.unaries(rng, 1e4))
    assert result.log10_bound == result.log10_score


@quietly
@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(("strength", "zeros"), [(1, 0), (3, 0.2), (1e4, 0)])
def test_max_product_gives_a_local_optimum_and_a_bound(dtype, strength, zeros):
    rng = np.random.default_rng(int(strength))
    for states in 10 * [[2] * 9, [2, 2, 2, 2, 3, 3, 1, 4, 4]]:
        model = random_loopy(rng, states, 12, strength, zeros)
        unaries = model.unaries(rng, strength)
        solver = Solver(model.graph, task="map", dtype=dtype, iterations=int(rng.integers(5)))
        result = solver.run(unaries=unaries)
        check_answer(result, model.joint(unaries), 1e-5 * strength)
        peaks = sum(np.max(logs) for logs in [*unaries, *(logs for _, logs in model.tables)])
        assert result.log10_bound * LN10 <= peaks + 1e-5 * strength


@pytest.mark.parametrize("method", ["bp", "trws"])
def test_more_sweeps_of_a_frustrated_graph_lose_nothing(method):
    rng = np.random.default_rng(0)
    graph = FactorGraph()
    graph.add_variables(64, 2)
    graph.add_potts(grid_pairs(8), rng.standard_normal(112))
    unaries = 0.05 * rng.standard_normal((20, 64, 2))
    scores = [
        Solver(graph, task="map", method=method, iterations=sweeps).run(unaries=unaries).log10_score
        for sweeps in (1, 2, 3, 5, 9, 30)
    ]
    assert np.all(np.diff(scores, axis=0) >= -1e-6)
    assert np.any(scores[-1] > scores[0])


def test_a_very_long_parity_check_and_clause_are_decoded():
    """Time that was quadratic in their length would be hours."""
    count = 200_000
    costs = 1 + np.random.default_rng(0).random(2 * count)
    graph = FactorGraph()
    graph.add_variables(2 * count, 2)
    graph.add_parity_checks(np.arange(count), True)
    graph.add_clauses(np.arange(count, 2 * count), np.zeros(count, bool))
    result = Solver(graph, task="map", iterations=1).run(unaries=np.c_[0 * costs, -costs])
    assert list(np.flatnonzero(result.assignment)) == [costs[:count].argmin(), count + costs[count:].argmin()]


@pytest.mark.parametrize("device", ["cpu", "reference"])
def test_annealing_brings_a_spin_glass_nearer_its_ground_state(device):
    rng = np.random.default_rng(0)
    graph = FactorGraph()
    graph.add_variables(144, 2)
    graph.add_tables(grid_pairs(12), rng.uniform(-1, 1, (264, 1, 1)) * [[1, -1], [-1, 1]], "logs")
    unaries = rng.uniform(-0.1, 0.1, (4, 144, 2))
    best = Solver(graph, task="map", method="exact").run(unaries=unaries).log10_score
    found = Solver(graph, task="map", method="trws", device=device).run(unaries=unaries)
    assert np.all(found.log10_bound > 1.1 * best)
    unannealed = Solver(graph, task="map", method="trws", iterations=128).run(unaries=unaries).log10_score
    assert np.sum(best - found.log10_score) < np.sum(best - unannealed) / 3


def test_annealing_colours_a_graph():
    """Every colour is as good as any other, so the messages are of no help."""
    rng = np.random.default_rng(0)
    pairs = rng.integers(300, size=(1000, 2))
    pairs = pairs[pairs[:, 0] % 4 != pairs[:, 1] % 4]
    graph = FactorGraph()
    graph.add_variables(300, 4)
    graph.add_tables(pairs, 1 - np.eye(4))
    result = Solver(graph, task="map").run()
    assert result.status == "converged"
    assert np.all(result.assignment[pairs[:, 0]] != result.assignment[pairs[:, 1]])
