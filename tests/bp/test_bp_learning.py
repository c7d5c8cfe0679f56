"""Sampling, fitting and writing Bayesian networks."""

import numpy as np
import pandas as pd
import pytest
from bp_models import grid_pairs, random_loopy, random_network, random_tree, sprinkler
from scipy.stats import chisquare

import plait
from plait.bp import FactorGraph, Solver


def weights_of(graph):
    """The joint distribution, from the graph's tables."""
    operands = [
        part for factor in range(graph.factor_count) for part in (graph.table(factor), graph.scope(factor))
    ]
    return np.einsum(*operands, range(graph.variable_count))


def tables_of(graph):
    return np.concatenate([graph.table(factor).ravel() for factor in range(graph.factor_count)])


@pytest.mark.parametrize("seed", range(4))
def test_samples_follow_the_distribution(seed):
    rng = np.random.default_rng(seed)
    observed = random_network(rng, 5)
    observed.graph.observe({0: 0})
    observed.tables.append(([0], np.where(np.arange(observed.states[0]) == 0, 0, -np.inf)))
    for model in (
        random_network(rng, 5, 0.3),
        observed,
        random_loopy(rng, [2, 2, 2, 3, 1, 2, 2, 2], 3),
        random_tree(rng),
    ):
        weights = np.exp(model.joint())
        samples = model.graph.sample(20_000, seed=seed).to_numpy()
        assert (weights[tuple(samples.T)] > 0).all()
        first = weights.reshape(*weights.shape[:4], -1).sum(-1)
        counts = np.bincount(np.ravel_multi_index(samples.T[:4], first.shape), minlength=first.size)[
            first.ravel() > 0
        ]
        assert chisquare(counts, first[first > 0] / first.sum() * 20_000).pvalue > 1e-4


def test_a_seed_repeats_its_samples_by_name():
    graph = sprinkler()
    frame = graph.sample(100, seed=1)
    assert list(frame.columns) == ["rain", "grass"]
    assert set(frame["grass"]) == {"dry", "wet"}
    assert frame.equals(graph.sample(200, seed=1)[:100])
    assert not frame.equals(graph.sample(100, seed=2))
    assert not graph.sample(100).equals(graph.sample(100))
    assert graph.sample(0).shape == (0, 2)


def test_a_wide_network_in_float32_is_sampled():
    graph, pairs = FactorGraph(), grid_pairs(30)
    roots, children = graph.add_variables(900, 2), graph.add_variables(len(pairs), 2)
    graph.add_tables(roots[:, None], [0.5, 0.5])
    graph.add_tables(np.c_[pairs, children], np.float32([[[0.1, 0.9], [0.3, 0.7]], [[0.6, 0.4], [0.2, 0.8]]]))
    assert graph.sample(100, seed=0).to_numpy()[:, children].mean() == pytest.approx(0.7, abs=0.01)


def test_what_cannot_be_sampled():
    graph = sprinkler()
    with pytest.raises(plait.InputError, match="cannot be -1"):
        graph.sample(-1)
    graph.add_tables([["rain"], ["rain"]], np.eye(2))
    with pytest.raises(plait.InputError, match="nothing to sample"):
        graph.sample(1)
    grid = FactorGraph()
    grid.add_variables(400, 2)
    grid.add_potts(grid_pairs(20), 1.0)
    with pytest.raises(plait.InputError, match="do not fit in memory"):
        grid.sample(1, max_memory=1 << 20)


def test_complete_data_are_counted():
    data = {"rain": ["no", "no", "no", "no"], "grass": ["dry", "dry", "dry", "wet"]}
    np.testing.assert_allclose(tables_of(sprinkler().fit(pd.DataFrame(data))), [1, 0, 0.75, 0.25, 0.5, 0.5])
    np.testing.assert_allclose(
        tables_of(sprinkler().fit(data, prior=1)), [5 / 6, 1 / 6, 4 / 6, 2 / 6, 0.5, 0.5]
    )
    np.testing.assert_allclose(sprinkler().fit([[0, 1], [1, 1]]).table("grass"), [[0, 1], [0, 1]])


def test_factors_that_shared_a_table_are_fitted_apart():
    graph = FactorGraph()
    graph.add_variables(2, 2)
    graph.add_tables([[0], [1]], [0.5, 0.5])
    np.testing.assert_allclose(tables_of(graph.fit([[0, 1]])), [1, 0, 0, 1])


@pytest.mark.parametrize("device", ["cpu", "reference"])
def test_em_ends_at_a_fixed_point_of_em_in_numpy(device):
    rng = np.random.default_rng(0)
    graph = random_network(rng, 5).graph
    data = np.where(rng.random((300, 5)) < 0.3, -1, graph.sample(300, seed=0).to_numpy())
    joint = weights_of(graph.fit(data, tol=1e-10, max_iter=10_000, device=device))
    counts = np.zeros_like(joint)
    for row in data:
        index = tuple(slice(None) if state < 0 else state for state in row)
        counts[index] += joint[index] / joint[index].sum()
    for factor in range(5):
        own = np.einsum(counts, range(5), graph.scope(factor))
        np.testing.assert_allclose(graph.table(factor) * own.sum(-1, keepdims=True), own, atol=1e-6)


def test_tables_are_recovered_from_samples_with_values_missing():
    rng = np.random.default_rng(1)
    truth = random_network(rng, 7).graph
    frame = truth.sample(20_000, seed=0).mask(rng.random((20_000, 7)) < 0.3)
    graph = truth.copy()
    for factor in range(7):
        graph.set_table(factor, np.ones_like(graph.table(factor)))
    fits = [tables_of(graph.copy().fit(frame, threads=threads)) for threads in (1, 2)]
    np.testing.assert_array_equal(*fits)
    assert abs(weights_of(graph.fit(frame)) - weights_of(truth)).sum() < 0.06


def test_a_hidden_variable_is_found_from_uniform_tables():
    def mixture(table):
        graph = FactorGraph()
        graph.add_variables(5, 2)
        graph.add_tables([0], [0.5, 0.5])
        graph.add_tables([[0, child] for child in range(1, 5)], table)
        return graph

    frame = mixture([[0.9, 0.1], [0.1, 0.9]]).sample(5000, seed=0).drop(columns="0")
    table = mixture(np.full((2, 2), 0.5)).fit(frame).table(1)
    np.testing.assert_allclose(np.sort(table[:, 0]), [0.1, 0.9], atol=0.03)


def test_a_fit_that_fails_changes_nothing():
    graph = sprinkler()
    for data, keywords, message in [
        ({"snow": ["no"]}, {}, 'no variable "snow"'),
        ({"rain": ["maybe"]}, {}, 'no state "maybe"'),
        ({"rain": ["no"], "grass": []}, {}, "has 0 rows"),
        ({"rain": {0: "no"}}, {}, "not a dict"),
        ({"rain": 1}, {}, "must be a list"),
        ({"rain": []}, {}, "no rows"),
        ([[0, 2]], {}, "row 0: state 2 is out of range"),
        ([[0]], {}, "a column for each of 2 variables"),
        ([[0.5, 1]], {}, "must be integers"),
        ([[0, 0]], {"prior": -1}, "prior must be"),
    ]:
        with pytest.raises(plait.InputError, match=message):
            graph.fit(data, **keywords)
    np.testing.assert_array_equal(tables_of(graph), tables_of(sprinkler()))
    with pytest.warns(plait.ConvergenceWarning, match="EM has not converged"):
        graph.fit([[0, -1], [-1, 1], [1, 1]], max_iter=1)


@pytest.mark.parametrize(
    ("scopes", "message"),
    [
        ([[0], [0, 1], [1]], "last of two factors"),
        ([[0]], "1 is the last of no factor"),
        ([[0, 1], [1, 0]], "own ancestor"),
    ],
)
def test_only_networks_are_fitted_and_written(scopes, message, tmp_path):
    graph = FactorGraph()
    graph.add_variables(2, 2)
    for scope in scopes:
        graph.add_tables(scope, np.full([2] * len(scope), 0.5))
    with pytest.raises(plait.InputError, match=message):
        graph.fit([[0, 0]])
    with pytest.raises(plait.InputError, match=message):
        plait.bp.write_bif(tmp_path / "a.bif", graph)


@pytest.mark.parametrize(
    "text",
    [
        "rain,grass\nno,dry\nyes,\nno,wet\n",
        "\ufeffgrass;rain\r\ndry;no\r\nNA;yes\r\nwet;no",
        '"","rain","grass"\n"1","no","dry"\n"2","yes",NA\n\n"3","no","wet"\n',
        "rain\tgrass\t\nno\tdry\t\nyes\t?\t\nno\twet\t\n",
        "rain, grass\n0, 0.0\n1 , \n0, 1.0\n",
        "RAIN,Grass\nno,dry\nyes,\nno,wet\n",
    ],
)
def test_csv_as_people_save_it(text, tmp_path):
    (tmp_path / "data.csv").write_text(text, newline="")
    wanted = sprinkler().fit([[0, 0], [1, -1], [0, 1]])
    np.testing.assert_array_equal(tables_of(sprinkler().fit(tmp_path / "data.csv")), tables_of(wanted))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "the file is empty"),
        ("rain,snow\n", 'line 1: there is no variable "snow"'),
        ("rain,Rain\n", "two columns"),
        ("rain,grass\nno,dry\nno\n", "line 3: this row has 1 cells"),
        ("rain,grass\nno,dry\nno,damp\n", 'line 3: variable grass has no state "damp"'),
        ('rain,grass\n"no,dry\n', "quote is not closed"),
        ("rain,\nno,dry\n", "but no name"),
    ],
)
def test_bad_csv(text, message, tmp_path):
    (tmp_path / "data.csv").write_text(text)
    with pytest.raises(plait.InputError, match=message):
        sprinkler().fit(tmp_path / "data.csv")


def test_bif_is_read_back(tmp_path):
    graph = random_network(np.random.default_rng(2), 6, 0.2).graph
    graph.add_variable("âge (years)", ["(0, 40]", "very old; {really}", "#1", "", "//"])
    graph.add_variable("child", ["a", "b"])
    graph.add_tables([0, 6], np.full((len(graph.states[0]), 5), 0.2))
    graph.add_tables([6, 7], np.tile([1e-30, 1], (5, 1)))
    plait.bp.write_bif(tmp_path / "a.bif", graph)
    read = plait.bp.read(tmp_path / "a.bif")
    assert (read.variables, read.states) == (graph.variables, graph.states)
    np.testing.assert_allclose(tables_of(read), tables_of(graph), rtol=1e-13)
    assert Solver(read).query("child")[0] == pytest.approx(1e-30, rel=1e-12)


def test_bif_refuses_rows_that_a_reader_would_change(tmp_path):
    graph = sprinkler()
    graph.set_table("grass", [[0.9, 0.1], [0.2, 0.7]])
    with pytest.raises(plait.InputError, match=r'"grass" given \(yes\) sum to 0.9'):
        plait.bp.write_bif(tmp_path / "a.bif", graph)
    assert not (tmp_path / "a.bif").exists()
