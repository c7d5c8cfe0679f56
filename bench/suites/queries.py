"""Bayesian networks, against pyAgrum: one target given some observations, and learning by EM.

A call asks QUERIES different questions, more than Plait keeps plans for, so each is compiled anew.
Their evidence is from samples, and so is possible. Both sides have read the network and made their solver.
"""

import time

import numpy as np

import plait
from bench.harness import Array, Ask, Table, Work, race

QUERIES = 40
NETWORKS = [
    "asia",
    "child",
    "insurance",
    "alarm",
    "hailfinder",
    "hepar2",
    "win95pts",
    "pathfinder",
    "andes",
    "pigs",
    "link",
    "munin",
]
FIT_ROWS = 5000
MISSING = 0.3

ROWS = {f"query-{name}": name for name in NETWORKS} | {"fit-asia": "asia"}

Question = tuple[str, dict[str, str]]


def questions(graph: plait.bp.FactorGraph, count: int) -> list[Question]:
    """Each has from none to five observations."""
    rng = np.random.default_rng(0)
    found = []
    for row in graph.sample(count, seed=0).to_dict("records"):
        target, *observed = rng.choice(graph.variables, 1 + rng.integers(6), replace=False).tolist()
        found.append((target, {name: row[name] for name in observed}))
    return found


def ask_all(ask: Ask, asked: list[Question]) -> Work:
    return lambda: np.concatenate([ask(*question) for question in asked])


def time_queries(name: str, threads: int) -> tuple[list[float], list[Array]]:
    from bench.bayesian_networks import load
    from bench.peers import py_agrum

    graph, network = load(name)
    asked = questions(graph, QUERIES)
    theirs = [py_agrum.asking(network, each, threads) for each in ("LazyPropagation", "VariableElimination")]
    ways: list[Ask] = [plait.bp.Solver(graph, threads=threads).query, *theirs]
    times, answers = race([ask_all(ask, asked) for ask in ways], seconds=0.3)
    return [1e6 * seconds / QUERIES for seconds in times], answers


def time_fit(name: str, threads: int) -> tuple[list[float], float]:
    """Returns the times, and the most that the probability of a family's joint state differs by."""
    import pyagrum

    from bench.bayesian_networks import axes_of, load

    graph, network = load(name)
    frame = graph.sample(FIT_ROWS, seed=0).astype(object)
    frame = frame.mask(np.random.default_rng(0).random(frame.shape) < MISSING)
    start = time.perf_counter()
    ours = graph.copy().fit(frame, prior=1e-3, threads=threads)
    middle = time.perf_counter()
    learner = pyagrum.BNLearner(frame.fillna("?"), network, ["?"])
    learner.setNumberOfThreads(threads)
    learner.useSmoothingPrior(1e-3)
    learner.useEM(1e-6)
    learned = learner.learnParameters(network.dag())
    end = time.perf_counter()

    theirs = graph.copy()
    for factor in range(graph.factor_count):
        table = learned.cpt(graph.scope(factor)[-1]).toarray()
        theirs.set_table(factor, table.transpose(np.argsort(axes_of(graph, factor, learned))))
    joints = [plait.bp.Solver(each, factor_marginals=True).run().factor_marginals for each in (ours, theirs)]
    return [middle - start, end - middle], max(abs(a - b).max() for a, b in zip(*joints, strict=True))


def run(rows: list[str], threads: int) -> bool:
    agreed = True
    if asking := [row for row in rows if row.startswith("query")]:
        table = Table("Query (us)", threads, ["Plait", "pyAgrum lazy", "pyAgrum VE"])
        for row in asking:
            table.add(row, *time_queries(ROWS[row], threads), 1e-9)
        table.summarize()
        agreed &= table.agreed
    if fitting := [row for row in rows if row.startswith("fit")]:
        table = Table("EM (s)", threads, ["Plait", "pyAgrum"])
        for row in fitting:
            table.record(row, *time_fit(ROWS[row], threads), 5e-3)
        table.summarize()
        agreed &= table.agreed
    return agreed
