"""Every method against NumPy's dense joint table, published figures and arithmetic."""

import numpy as np
import pytest
from bp_models import (
    Model,
    check_that_a_decoded_word_stops,
    flat,
    grid_pairs,
    large_graph,
    log,
    marginals_of,
    nand_lattice,
    random_loopy,
    random_tree,
)
from scipy.special import expit, logsumexp, softmax

import plait
from plait.bp import FactorGraph, Solver

LN10 = np.log(10)
pytestmark = pytest.mark.filterwarnings("ignore::plait.ConvergenceWarning")


def check_every_task(model, unaries, tolerance, **settings):
    joint = model.joint(unaries)
    mar, pr, best = (
        Solver(model.graph, task=task, **settings).run(unaries=unaries) for task in ("mar", "pr", "map")
    )
    if joint.max() == -np.inf:
        assert {mar.status, pr.status, best.status} == {"contradiction"}
        assert not flat(mar.marginals).any()
        assert pr.log10_z == best.log10_score == -np.inf
        return
    assert {mar.status, pr.status, best.status} == {"converged" if settings["method"] == "bp" else "exact"}
    expected = marginals_of(joint)
    np.testing.assert_allclose(flat(mar.marginals), expected, rtol=0, atol=tolerance)
    possible = np.concatenate(
        [np.moveaxis(joint, i, 0).reshape(n, -1).max(1) for i, n in enumerate(joint.shape)]
    )
    assert not flat(mar.marginals)[possible == -np.inf].any()
    assert pr.log10_z * LN10 == pytest.approx(logsumexp(joint), abs=10 * tolerance)
    assert joint[tuple(best.assignment)] == pytest.approx(joint.max(), abs=tolerance)
    assert best.log10_score * LN10 == pytest.approx(joint.max(), abs=10 * tolerance)


@pytest.mark.parametrize("device", ["cpu", "reference"])
@pytest.mark.parametrize("schedule", ["colored", "parallel"])
@pytest.mark.parametrize(("dtype", "epsilon"), [("float64", 1e-13), ("float32", 1e-5)])
@pytest.mark.parametrize(("strength", "zeros"), [(1, 0), (1, 0.3), (40, 0.1), (2000, 0.1)])
def test_propagation_is_exact_on_trees(device, schedule, dtype, epsilon, strength, zeros):
    rng = np.random.default_rng(strength)
    for _ in range(12):
        model = random_tree(rng, strength, zeros)
        settings = {"schedule": schedule, "dtype": dtype, "device": device, "tol": epsilon}
        check_every_task(model, model.unaries(rng, strength), strength * epsilon, method="bp", **settings)


@pytest.mark.parametrize(("method", "device"), [("exact", "cpu"), ("exact", "reference"), ("brute", "cpu")])
@pytest.mark.parametrize(("strength", "zeros"), [(1, 0), (1, 0.25), (2000, 0.05)])
def test_exact_methods_are_exact_on_loops(method, device, strength, zeros):
    rng = np.random.default_rng(strength)
    for states in [[2] * 13, [2] * 7 + [3, 3, 1, 4], [5, 5, 5, 7, 7, 2]] * 4:
        model = random_loopy(rng, states, 16, strength, zeros)
        check_every_task(model, model.unaries(rng, strength), strength * 1e-12, method=method, device=device)


def textbook_sweeps(model, unaries, sweeps, damping, reduce):
    """The parallel schedule, with a message each way on every edge."""
    priors = [np.array(row) for row in unaries]
    for scope, logs in model.tables:
        if len(scope) == 1:
            priors[scope[0]] += logs
    factors = [(scope, logs) for scope, logs in model.tables if len(scope) > 1]
    messages = {(f, v): np.zeros(model.states[v]) for f, (scope, _) in enumerate(factors) for v in scope}

    def gathered(variable, but=None):
        return priors[variable] + sum(m for (f, v), m in messages.items() if v == variable and f != but)

    for _ in range(sweeps):
        fresh = {}
        for f, v in messages:
            scope, total = factors[f]
            for axis, other in enumerate(scope):
                if other != v:
                    total = total + np.expand_dims(
                        gathered(other, f), [a for a in range(len(scope)) if a != axis]
                    )
            message = reduce(total, tuple(a for a, other in enumerate(scope) if other != v))
            fresh[f, v] = damping * messages[f, v] + (1 - damping) * (message - message.max())
        messages = fresh
    return np.concatenate([softmax(gathered(variable)) for variable in range(len(priors))])


@pytest.mark.parametrize("damping", [0, 0.3])
@pytest.mark.parametrize("states", [[2] * 12, [2] * 8 + [3, 3, 6, 6, 6]])
def test_each_sweep_is_the_textbooks(states, damping):
    rng = np.random.default_rng(1)
    model = random_loopy(rng, states, 40)
    unaries = model.unaries(rng)
    result = Solver(model.graph, schedule="parallel", damping=damping, iterations=4).run(unaries=unaries)
    assert (result.status, result.iterations) == ("done", 4)
    np.testing.assert_allclose(
        flat(result.marginals), textbook_sweeps(model, unaries, 4, damping, logsumexp), atol=1e-12
    )


@pytest.mark.parametrize("damping", [0.01, 0.5, 0.97])
@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-13), ("float32", 1e-5)])
@pytest.mark.parametrize(("strength", "zeros", "sweeps"), [(0.3, 0, 12), (3, 0, 5), (60, 0, 3), (1, 0.1, 5)])
def test_damped_sweeps_of_binary_pairs_are_the_textbooks(damping, dtype, tolerance, strength, zeros, sweeps):
    """They run on odds, by a rational function for small steps, and go over to logarithms for huge ones."""
    rng = np.random.default_rng(1)
    model = Model()
    for _ in range(16):
        model.variable(2)
    for pair in grid_pairs(4):
        model.add("table", pair, rng, strength, zeros)
    unaries = model.unaries(rng)
    solver = Solver(model.graph, schedule="parallel", damping=damping, iterations=sweeps, dtype=dtype)
    np.testing.assert_allclose(
        flat(solver.run(unaries=unaries).marginals),
        textbook_sweeps(model, unaries, sweeps, damping, logsumexp),
        rtol=0,
        atol=tolerance * max(strength, 1),
    )


@pytest.mark.parametrize("schedule", ["colored", "parallel"])
@pytest.mark.parametrize("kind", ["pairs", "strong pairs", "tables", "distances", "constraints"])
@pytest.mark.parametrize("damping", [0, 0.4])
def test_kernels_match_the_reference_with_the_same_bits_on_any_threads(kind, schedule, damping):
    graph, unaries = large_graph(kind, np.random.default_rng(2))

    def run(**settings):
        return Solver(graph, schedule=schedule, iterations=3, damping=damping, **settings).run(
            unaries=unaries
        )

    expected = run(device="reference").marginals
    for dtype, tolerance in [("float64", 1e-12), ("float32", 2e-5)]:
        alone = run(dtype=dtype, threads=1).marginals
        np.testing.assert_allclose(alone, expected, atol=tolerance)
        np.testing.assert_array_equal(run(dtype=dtype, threads=3).marginals, alone)
    np.testing.assert_array_equal(run(task="map").assignment, run(task="map", device="reference").assignment)


def test_exact_inference_has_the_same_bits_on_any_threads():
    rng = np.random.default_rng(3)
    graph = FactorGraph()
    graph.add_variables(64, 3)
    graph.add_tables(grid_pairs(8), rng.random((112, 3, 3)))
    alone, shared, plain = (
        Solver(graph, method="exact", **options).run().marginals
        for options in ({"threads": 1}, {"threads": 3}, {"device": "reference"})
    )
    np.testing.assert_array_equal(alone, shared)
    np.testing.assert_allclose(alone, plain, atol=1e-13)


def test_hard_squares():
    def empty_corner(side, **settings):
        return Solver(nand_lattice(side), **settings).run().marginals[0, 0]

    assert empty_corner(4, method="bp") == pytest.approx(0.693768, abs=1e-6)
    assert empty_corner(4) == pytest.approx(852 / 1234)
    assert empty_corner(512, method="bp", schedule="parallel") == pytest.approx(0.688022, abs=1e-6)
    # The independent sets of a grid: A006506 in the OEIS.
    for side, method, count in [
        (6, "exact", 5598861),
        (6, "brute", 5598861),
        (10, "exact", 2030049051145980050),
    ]:
        assert 10 ** Solver(nand_lattice(side), task="pr", method=method).run().log10_z == pytest.approx(
            count, rel=1e-12
        )


def chain(length):
    graph = FactorGraph()
    cells = graph.add_variables(length, 2)
    graph.add_parity_checks(np.stack([cells[:-1], cells[1:]], 1))
    return graph


@pytest.mark.parametrize("schedule", ["colored", "parallel"])
@pytest.mark.parametrize("unit", [1, 30])
def test_a_message_in_transit_among_certain_beliefs_is_not_convergence(schedule, unit):
    fields = np.zeros(200)
    fields[[0, 60, 120, 199]] = unit * np.array([-70, 25, 25, 25])
    result = Solver(chain(200), method="bp", schedule=schedule).run(unaries=np.stack([0 * fields, fields], 1))
    assert result.status == "converged"
    np.testing.assert_allclose(result.marginals[:, 1], expit(5 * unit), rtol=1e-9)


@pytest.mark.parametrize("device", ["cpu", "reference"])
def test_a_decoded_word_stops(device):
    check_that_a_decoded_word_stops(device)


def test_messages_that_cancel_for_a_sweep_are_not_convergence():
    # On the first sweep, each variable of the square hears +1 and -1.
    graph = FactorGraph()
    graph.add_variables(4, 2)
    graph.add_potts([[0, 1], [1, 2], [2, 3], [3, 0]], 1.0)
    unaries = np.array([[0, 1], [0, 1], [0, -1], [0, -1.0]])
    stopped, long = (
        Solver(graph, method="bp", schedule="parallel", iterations=n).run(unaries=unaries)
        for n in (None, 200)
    )
    np.testing.assert_allclose(stopped.marginals, long.marginals, atol=1e-6)


@pytest.mark.parametrize("damping", [0.99, 0.9999999])
def test_the_small_steps_of_heavy_damping_are_not_convergence(damping):
    graph = FactorGraph()
    graph.add_potts(graph.add_variables(2, 2), 1.0)
    result = Solver(graph, method="bp", damping=damping, tol=1e-2, max_iter=1000).run({0: 1})
    assert result.status == ("converged" if damping == 0.99 else "max_iter")
    assert result.status == "max_iter" or result.marginals[1, 1] == pytest.approx(expit(1), abs=1e-2)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_damped_messages_behind_certain_beliefs_settle_before_log_z_is_given(dtype):
    graph = FactorGraph()
    graph.add_variables(3, 2)
    graph.add_tables([[0, 1], [0, 2]], [[[0, 0], [1000, 1000]], [[0, 0], [-1100, -1100]]], "logs")
    solver = Solver(graph, task="pr", method="bp", schedule="parallel", damping=0.5, dtype=dtype)
    result = solver.run([{1: 0, 2: 0}] * 2, unaries=[[0, -30], [0, 0], [0, 0]])
    assert list(result.status) == ["converged"] * 2
    np.testing.assert_allclose(result.log10_z, 0, atol=1e-5)


@pytest.mark.parametrize("method", ["bp", "exact", "brute"])
@pytest.mark.parametrize(("dtype", "offset"), [("float64", -(2.0**52)), ("float32", 2.0**30)])
def test_unaries_far_from_zero_do_not_drown_the_factors(method, dtype, offset):
    graph = FactorGraph()
    graph.add_potts(graph.add_variables(2, 2), 0.3)
    unaries = np.array([[offset, offset + 1], [0, 0]])
    mar, pr, best = (
        Solver(graph, task=task, method=method, dtype=dtype).run(unaries=unaries)
        for task in ("mar", "pr", "map")
    )
    second = expit(1) * expit(0.3) + expit(-1) * expit(-0.3)
    np.testing.assert_allclose(mar.marginals[:, 1], [expit(1), second], atol=1e-6)
    assert list(best.assignment) == [1, 1]
    assert best.log10_score * LN10 == pytest.approx(offset + 1, rel=1e-14)
    assert pr.log10_z * LN10 == pytest.approx(offset + np.log((1 + np.e) * (1 + np.exp(-0.3))), rel=1e-14)


@pytest.mark.parametrize("method", ["bp", "exact", "brute"])
@pytest.mark.parametrize("offset", [-(2.0**50), 2.0**50])
def test_the_scale_of_a_table_changes_no_answer(method, offset):
    pair, single = np.array([[1, 0], [-2, 0.5]]), np.array([0, 1.5])
    graph = FactorGraph()
    graph.add_variables(3, 2)
    graph.add_tables([[0, 1], [1, 2]], pair + offset, "logs")
    graph.add_tables([1], single + offset, "logs")
    unaries = np.array([[0, 0.1], [0.3, 0], [0, 0.7]])
    joint = (unaries[0, :, None] + pair + single + unaries[1])[:, :, None] + pair + unaries[2]
    mar, pr, best = (
        Solver(graph, task=task, method=method).run(unaries=unaries) for task in ("mar", "pr", "map")
    )
    np.testing.assert_allclose(flat(mar.marginals), marginals_of(joint), atol=1e-12)
    assert joint[tuple(best.assignment)] == joint.max()
    assert best.log10_score * LN10 == pytest.approx(3 * offset, rel=1e-14)
    assert pr.log10_z * LN10 == pytest.approx(3 * offset, rel=1e-14)


@pytest.mark.parametrize("method", ["exact", "brute"])
def test_marginals_that_rounding_would_swamp_are_refused(method):
    graph = FactorGraph()
    graph.add_variables(3, 2)
    graph.add_potts([[0, 1], [1, 2]], [1e30, 1])
    solver = Solver(graph, method=method)
    assert solver.run({0: 1}).marginals[2, 1] == pytest.approx(expit(1))
    with pytest.raises(plait.InputError, match=r"add up to -1\.0e\+30.* a cost of inf"):
        solver.run({0: 0, 1: 1})


@pytest.mark.parametrize("method", ["bp", "exact"])
def test_long_constraints(method):
    count = 3000
    chances = np.full(count, 1e-4)
    unaries = log(np.stack([1 - chances, chances], 1))
    clause, check = FactorGraph(), FactorGraph()
    clause.add_clauses(clause.add_variables(count, 2))
    check.add_parity_checks(check.add_variables(count, 2), odd=True)
    for graph, z, own in [
        (clause, 1 - (1 - 1e-4) ** count, 1),
        (check, (1 - (1 - 2e-4) ** count) / 2, (1 + (1 - 2e-4) ** (count - 1)) / 2),
    ]:
        np.testing.assert_allclose(
            Solver(graph, method=method).run(unaries=unaries).marginals[:, 1], 1e-4 * own / z, rtol=1e-9
        )
        assert Solver(graph, method=method, task="pr").run(unaries=unaries).log10_z == pytest.approx(
            np.log10(z)
        )
        assert Solver(graph, method=method, task="map").run(unaries=unaries).assignment.sum() == 1


@pytest.mark.parametrize("method", ["bp", "exact"])
def test_a_hub_of_high_degree(method):
    graph = FactorGraph()
    leaves = graph.add_variables(10_002, 2)[1:]
    graph.add_tables(np.stack([0 * leaves, leaves], 1), [[0.9, 0.1], [0.1, 0.9]])
    result = Solver(graph, method=method).run({int(leaf): int(leaf) % 2 for leaf in leaves})
    np.testing.assert_allclose(result.marginals[0], [0.1, 0.9], rtol=1e-7)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_messages_that_grow_for_ever_stay_finite(dtype):
    graph = FactorGraph()
    graph.add_variables(6, 2)
    graph.add_parity_checks([[a, b] for a in range(6) for b in range(a)])
    result = Solver(graph, iterations=3000, dtype=dtype).run(unaries=np.tile([0, 0.1], (6, 1)))
    assert result.status == "done"
    np.testing.assert_array_equal(result.marginals, np.tile([0, 1], (6, 1)))


def test_ties_round_a_loop_are_broken_consistently():
    graph = FactorGraph()
    graph.add_variables(3, 3)
    graph.add_tables([[0, 1], [1, 2], [2, 0]], 1 - np.eye(3))
    assert sorted(Solver(graph, task="map", method="bp").run().assignment) == [0, 1, 2]


def test_an_impossible_assignment_is_not_called_converged():
    graph = FactorGraph()
    graph.add_variables(3, 2)
    graph.add_parity_checks([[0, 1], [1, 2], [2, 0]], odd=True)
    with pytest.warns(plait.ConvergenceWarning, match="weight of zero"):
        assert Solver(graph, task="map", method="bp").run().status == "infeasible"
    assert Solver(graph, task="map", iterations=5).run().status == "infeasible"
    assert Solver(graph, task="map").run().status == "contradiction"


@pytest.mark.parametrize("method", ["bp", "exact", "brute"])
def test_graphs_with_next_to_nothing(method):
    graph = FactorGraph()
    assert Solver(graph, task="pr", method=method).run().log10_z == 0
    assert Solver(graph, method=method).run().marginals.size == 0
    assert Solver(graph, task="map", method=method).run().assignment.size == 0
    graph.add_variables(2, 5)
    graph.add_tables([], 4.0)
    assert Solver(graph, task="pr", method=method).run().log10_z == pytest.approx(2)
    graph.add_clauses([[]])
    assert Solver(graph, method=method).run().status == "contradiction"


def test_auto_is_exact_on_a_long_ladder():
    rails = np.arange(240_000).reshape(2, -1)
    graph = FactorGraph()
    graph.add_variables(rails.size, 2)
    graph.add_nands(np.r_[rails.T, np.c_[rails[:, :-1].ravel(), rails[:, 1:].ravel()]])
    result = Solver(graph, task="pr").run()
    # A ladder of n rungs has (1 + sqrt 2)^(n + 1) / 2 independent sets, to the nearest whole number.
    assert result.status == "exact"
    assert result.log10_z == pytest.approx(120_001 * np.log10(1 + np.sqrt(2)) - np.log10(2), rel=1e-10)


def test_auto_is_exact_only_where_that_is_quick_and_fits():
    assert Solver(nand_lattice(16)).method == "exact"
    assert Solver(nand_lattice(16), iterations=5).method == "bp"
    for approximate in (
        lambda: Solver(nand_lattice(16), max_memory=1 << 20),
        lambda: Solver(nand_lattice(200)),
        lambda: plait.bp.append(plait.Graph(), plait.Program(), nand_lattice(40)),
    ):
        with pytest.warns(RuntimeWarning, match="so belief propagation approximates"):
            approximate()
    assert Solver(nand_lattice(22), task="pr", max_memory=1 << 31).method == "exact"
    assert nand_lattice(16).exact_cost().width == 16
    with pytest.raises(plait.InputError, match=r"needs [\d.]+ MiB of memory.* past the limit of 1\.0 MiB"):
        Solver(nand_lattice(16), method="exact", max_memory=1 << 20)
    with pytest.raises(plait.InputError, match=r"10\^30 assignments"):
        Solver(nand_lattice(10), method="brute")
