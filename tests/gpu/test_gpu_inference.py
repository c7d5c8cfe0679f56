"""Factor graphs on a GPU, against `reference`, NumPy's joint table and published figures."""

import subprocess
import sys

import numpy as np
import pytest
from bp_models import (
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
from gpu_support import PLAIT, SHARED, Sample

import plait
from bench.suites.bp import ROWS
from plait.bp import FactorGraph, Solver

pytestmark = pytest.mark.filterwarnings("error:.*runs on the host", "ignore::plait.ConvergenceWarning")
TASKS = ["mar", "pr", "map"]


def assert_like_reference(gpu, graph, unaries, tolerance, **settings):
    """Also, a second run has the same bits. Returns the result."""
    solver = Solver(graph, device=gpu, **settings)
    got, again = solver.run(unaries=unaries), solver.run(unaries=unaries)
    want = Solver(graph, device="reference", **settings).run(unaries=unaries)
    np.testing.assert_array_equal(got.status, want.status)
    np.testing.assert_array_equal(got.assignment, want.assignment)
    for name in ("log10_z", "log10_score", "log10_bound"):
        if getattr(want, name) is not None:
            np.testing.assert_allclose(
                getattr(got, name), getattr(want, name), rtol=tolerance, atol=tolerance
            )
            np.testing.assert_array_equal(getattr(got, name), getattr(again, name))
    if want.marginals is not None:
        ours, repeated, theirs = (flat(map(np.ravel, each.marginals)) for each in (got, again, want))
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance)
        np.testing.assert_array_equal(ours, repeated)
    return got


@pytest.mark.small
def test_every_kernel(gpu):
    rng = np.random.default_rng(0)
    model = random_loopy(rng, [2] * 7 + [3, 3, 1, 4, 4], 24)
    model.add("table", [0, 1], rng, strength=2000)
    model.add("parity", [2, 3], rng)
    for task in TASKS:
        assert_like_reference(gpu, model.graph, model.unaries(rng), 1e-12, task=task, iterations=2)
        assert_like_reference(gpu, model.graph, model.unaries(rng), 1e-12, task=task, method="exact")
    assert_like_reference(gpu, nand_lattice(17), None, 1e-12, method="bp", tol=0.1)
    chain = FactorGraph()
    cells = chain.add_variables(513, 3)
    chain.add_tables(np.stack([cells[:-1], cells[1:]], 1), rng.random((512, 3, 3)))
    assert_like_reference(gpu, chain, None, 1e-12, schedule="parallel", iterations=2)
    short = FactorGraph()
    short.add_variables(4, 3)
    short.add_tables([[0, 1], [2, 1], [2, 3]], rng.random((3, 3, 3)))
    short.add_tables([3], rng.random(3))
    for task in TASKS:
        assert_like_reference(gpu, short, rng.random((4, 3)), 1e-12, task=task)


@pytest.mark.parametrize("schedule", ["colored", "parallel"])
@pytest.mark.parametrize(("dtype", "epsilon"), [("float64", 1e-13), ("float32", 1e-5)])
@pytest.mark.parametrize(("strength", "zeros"), [(1, 0.3), (40, 0.1), (2000, 0.1)])
def test_propagation_is_exact_on_trees(gpu, schedule, dtype, epsilon, strength, zeros):
    rng = np.random.default_rng(strength)
    settings = {"method": "bp", "schedule": schedule, "dtype": dtype, "device": gpu, "tol": epsilon}
    for _ in range(8):
        model = random_tree(rng, strength, zeros)
        unaries = model.unaries(rng, strength)
        joint, tolerance = model.joint(unaries), strength * epsilon
        mar, pr, best = (Solver(model.graph, task=task, **settings).run(unaries=unaries) for task in TASKS)
        if joint.max() == -np.inf:
            assert {mar.status, pr.status, best.status} == {"contradiction"}
            assert not flat(mar.marginals).any()
            continue
        assert {mar.status, pr.status, best.status} == {"converged"}
        np.testing.assert_allclose(flat(mar.marginals), marginals_of(joint), rtol=0, atol=tolerance)
        assert not flat(mar.marginals)[marginals_of(np.where(joint > -np.inf, 0, joint)) == 0].any()
        assert pr.log10_z * np.log(10) == pytest.approx(np.logaddexp.reduce(joint, None), abs=10 * tolerance)
        assert joint[tuple(best.assignment)] == pytest.approx(joint.max(), abs=tolerance)
        assert best.log10_score * np.log(10) == pytest.approx(joint.max(), abs=10 * tolerance)


@pytest.mark.parametrize("schedule", ["colored", "parallel"])
@pytest.mark.parametrize("kind", ["pairs", "strong pairs", "tables", "distances", "constraints"])
def test_large_graphs(gpu, kind, schedule):
    graph, unaries = large_graph(kind, np.random.default_rng(2))
    for task in TASKS:
        assert_like_reference(gpu, graph, unaries, 1e-12, task=task, schedule=schedule, iterations=3)
    assert_like_reference(
        gpu, graph, unaries, 2e-5, schedule=schedule, iterations=3, dtype="float32", damping=0.3
    )


@pytest.mark.large
@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(
    ("kind", "states"),
    [
        ("distance", [8, 8]),
        ("distance", [64, 64]),
        ("table", [6, 6]),
        ("table", [16, 16]),
        ("table", [64, 5]),
        ("table", [2] * 10),
        ("table", [8, 8, 8]),
    ],
)
def test_many_labels_and_wide_tables(gpu, dtype, kind, states):
    """The shapes that take the most registers, with enough factors to get kernels of their own."""
    rng = np.random.default_rng(5)
    graph, count = FactorGraph(), 515 if max(states) < 16 else 19
    scopes = np.stack([rng.choice(graph.add_variables(count, each), count) for each in states], 1)
    if kind == "table":
        graph.add_tables(scopes, rng.standard_normal((count, *states)), "logs")
    else:
        graph.add_truncated_linear(scopes, 0.4, 2.1)
    graph.add_tables(scopes[:, :1], rng.standard_normal((count, states[0])), "logs")
    tolerance = 1e-12 if dtype == "float64" else 2e-5
    assert_like_reference(gpu, graph, None, tolerance, schedule="parallel", iterations=2, dtype=dtype)


@pytest.mark.small
def test_wide_pairs_of_several_kinds_share_a_launch(gpu):
    rng = np.random.default_rng(6)
    graph = FactorGraph()
    graph.add_variables(3, 17)
    graph.add_tables([0, 1], rng.standard_normal((17, 17)), "logs")
    graph.add_truncated_linear([[1, 2], [2, 0]], 0.7, 2)
    assert_like_reference(gpu, graph, rng.standard_normal((3, 17)), 1e-12, method="bp", iterations=1)


@pytest.mark.parametrize("schedule", ["colored", "parallel"])
def test_wide_pairs_with_zeros_rewards_damping_and_a_batch(gpu, schedule):
    rng = np.random.default_rng(7)
    graph, pairs = FactorGraph(), grid_pairs(6)
    graph.add_variables(36, 33)
    graph.add_tables(pairs[:25], rng.random((25, 33, 33)) * (rng.random((25, 33, 33)) < 0.7))
    graph.add_potts(pairs[25:43], rng.standard_normal(18))
    graph.add_truncated_linear(pairs[43:], rng.random(17), 3)
    unaries = np.where(rng.random((2, 36, 33)) < 0.2, -np.inf, rng.standard_normal((2, 36, 33)))
    for task in TASKS:
        settings = {"task": task, "method": "bp", "schedule": schedule, "iterations": 3, "damping": 0.3}
        assert_like_reference(gpu, graph, unaries, 1e-12, **settings)


@pytest.mark.parametrize(("side", "states"), [(30, 5), (5, 20)])
@pytest.mark.parametrize("kind", ["tables", "distances"])
def test_weights_that_underflow_in_a_large_group(gpu, kind, side, states):
    rng = np.random.default_rng(3)
    graph = FactorGraph()
    graph.add_variables(side * side, states)
    pairs = grid_pairs(side)
    if kind == "tables":
        graph.add_tables(pairs, 900 * rng.standard_normal((len(pairs), states, states)), "logs")
    else:
        graph.add_truncated_linear(pairs, 500, 1200)
    unaries = 900 * rng.standard_normal(graph.shape)
    assert_like_reference(gpu, graph, unaries, 1e-9, task="pr", schedule="parallel", iterations=3)


@pytest.mark.parametrize(("strength", "zeros"), [(1, 0.25), (2000, 0.05)])
def test_exact_inference(gpu, strength, zeros):
    rng = np.random.default_rng(strength)
    for states in [[2] * 13, [2] * 7 + [3, 3, 1, 4], [5, 5, 5, 7, 7, 2]] * 2:
        model = random_loopy(rng, states, 16, strength, zeros)
        for task in TASKS:
            unaries = model.unaries(rng, strength)
            assert_like_reference(gpu, model.graph, unaries, strength * 1e-12, task=task, method="exact")


def test_hard_squares(gpu):
    def empty_corner(side, **settings):
        return Solver(nand_lattice(side), device=gpu, **settings).run().marginals[0, 0]

    assert empty_corner(4, method="bp") == pytest.approx(0.693768, abs=1e-6)
    assert empty_corner(4, method="exact") == pytest.approx(0.690438, abs=1e-6)
    assert empty_corner(512, method="bp", schedule="parallel") == pytest.approx(0.688022, abs=1e-6)
    # The independent sets of a grid: A006506 in the OEIS.
    for side, count in [(6, 5598861), (10, 2030049051145980050)]:
        log10_z = Solver(nand_lattice(side), task="pr", method="exact", device=gpu).run().log10_z
        assert 10**log10_z == pytest.approx(count, rel=1e-12)
    assert_like_reference(gpu, nand_lattice(12), None, 1e-12, method="exact")


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("method", ["bp", "exact"])
def test_each_case_of_a_batch_gets_what_it_would_alone(gpu, method, task):
    rng = np.random.default_rng(4)
    graph = nand_lattice(5)
    unaries = rng.standard_normal((5, *graph.shape)) * np.array([0.1, 3, 1, 200, 1])[:, None, None]
    unaries[2, :2, 0] = -np.inf
    sample = Sample()
    # The cases lie innermost, so the kernels cannot take the tensors as they are.
    rows = sample.input(unaries.reshape(5, -1).T.copy()).transpose(0, 1).reshape(unaries.shape)
    results = plait.bp.append(sample.graph, sample.program, graph, rows, task=task, method=method)
    engine = sample.engine(gpu, *(tensor.reshape((5, -1)).transpose(0, 1) for tensor in results.values()))
    outputs = zip(results.items(), engine.evaluate(sample.inputs).values(), strict=True)
    batch = {name: values.T.reshape(tensor.shape) for (name, tensor), values in outputs}
    assert "host " not in engine.describe()
    assert plait.bp.STATUSES[batch["status"][2]] == "contradiction"
    for case in range(5):
        alone = Solver(graph, task=task, method=method, device="reference").run(unaries=unaries[case])
        assert (plait.bp.STATUSES[batch["status"][case]], batch["iterations"][case]) == (
            alone.status,
            alone.iterations,
        )
        for name in batch.keys() - {"status", "iterations"}:
            np.testing.assert_allclose(batch[name][case], getattr(alone, name), rtol=1e-12, atol=1e-12)


@pytest.mark.small
def test_a_failure_that_nothing_reads_is_recorded_by_a_kernel(gpu):
    graph, program = plait.Graph(), plait.Program()
    plait.bp.append(graph, program, nand_lattice(2), graph.input("unaries", "float64", (3, 4, 2)))
    engine = plait.Engine(graph, program, device=gpu)
    assert "host " not in engine.describe()
    unaries = np.zeros((3, 4, 2))
    unaries[1:, :, 0] = -np.inf
    with pytest.raises(plait.InputError, match="case 1: no assignment is possible"):
        engine.evaluate({"unaries": unaries})


def test_a_decoded_word_stops(gpu):
    check_that_a_decoded_word_stops(gpu)


def test_a_warm_start_has_little_left_to_do(gpu):
    solver = Solver(nand_lattice(20), method="bp", device=gpu)
    cold, warm = solver.run(), solver.run(warm=True)
    assert warm.iterations == 2 < cold.iterations
    np.testing.assert_allclose(warm.marginals, cold.marginals, atol=1e-5)


def test_long_constraints_and_a_hub(gpu):
    count = 3000
    unaries = np.tile(log([1 - 1e-4, 1e-4]), (count, 1))
    clause, check, hub = FactorGraph(), FactorGraph(), FactorGraph()
    clause.add_clauses(clause.add_variables(count, 2))
    check.add_parity_checks(check.add_variables(count, 2), odd=True)
    for graph, z, own in [
        (clause, 1 - (1 - 1e-4) ** count, 1),
        (check, (1 - (1 - 2e-4) ** count) / 2, (1 + (1 - 2e-4) ** (count - 1)) / 2),
    ]:
        marginals = Solver(graph, method="bp", device=gpu).run(unaries=unaries).marginals
        np.testing.assert_allclose(marginals[:, 1], 1e-4 * own / z, rtol=1e-9)
    leaves = hub.add_variables(10_002, 2)[1:]
    hub.add_tables(np.stack([0 * leaves, leaves], 1), [[0.9, 0.1], [0.1, 0.9]])
    result = Solver(hub, method="bp", device=gpu).run({int(leaf): int(leaf) % 2 for leaf in leaves})
    np.testing.assert_allclose(result.marginals[0], [0.1, 0.9], rtol=1e-7)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("arity", [2, 3])
def test_messages_that_grow_for_ever_stay_finite(gpu, dtype, arity):
    graph = FactorGraph()
    graph.add_variables(6, 2)
    graph.add_parity_checks([[a, (a + 1) % 6, (a + gap) % 6][-arity:] for a in range(6) for gap in (2, 3, 4)])
    result = Solver(graph, iterations=1000, dtype=dtype, device=gpu).run(unaries=np.tile([3.0, 0], (6, 1)))
    assert result.status == "done"
    np.testing.assert_array_equal(result.marginals, np.tile([1, 0], (6, 1)))


@pytest.mark.parametrize("method", ["bp", "exact"])
def test_graphs_with_next_to_nothing(gpu, method):
    graph = FactorGraph()
    for task in TASKS:
        assert_like_reference(gpu, graph, None, 0, task=task, method=method)
    graph.add_variables(2, 5)
    graph.add_tables([], 4.0)
    assert Solver(graph, task="pr", method=method, device=gpu).run().log10_z == pytest.approx(2)


@pytest.mark.parametrize("grid", ROWS.values(), ids=ROWS)
def test_the_benchmarks_models_need_no_host(gpu, grid):
    graph = FactorGraph()
    graph.add_variables(grid.side**2, grid.states)
    graph.add_tables(grid_pairs(grid.side), np.random.default_rng(0).random((grid.states, grid.states)))
    sample = Sample()
    unaries = sample.input(np.zeros(graph.shape, grid.dtype))
    results = plait.bp.append(
        sample.graph, sample.program, graph, unaries, schedule="parallel", iterations=50, dtype=grid.dtype
    )
    plan = sample.engine(gpu, *results.values()).describe()
    assert "send " in plan
    assert "host " not in plan


def test_shared_cases(gpu):
    folder = SHARED / "cases/bp"
    if not folder.is_dir():
        pytest.skip(f"no cases in {folder}; set PLAIT_SHARED")
    subprocess.run(
        [sys.executable, SHARED / "check_cases.py", PLAIT, folder, "--", "--device", gpu], check=True
    )
