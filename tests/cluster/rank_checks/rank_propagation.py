"""Belief propagation across ranks."""

import dataclasses
import warnings

import numpy as np
import pytest
from bp_models import KINDS, Model, flat, grid_pairs, marginals_of, random_loopy, random_tree
from rank_job import COMM, LAST, RANK, RANKS, SIZE

import plait
from plait import cluster


def scattered_part(model):
    """Factors go to ranks in turn, so most variables are shared. Of three or more ranks, rank 1 gets none."""
    takers = [rank for rank in range(SIZE) if rank != 1 or SIZE < 3]
    tables = [
        *model.tables,
        *(([variable], np.zeros(states)) for variable, states in enumerate(model.states)),
    ]
    tables = [table for i, table in enumerate(tables) if takers[i % len(takers)] == RANK]
    variables = sorted({variable for scope, _ in tables for variable in scope}, reverse=True)
    graph = plait.bp.FactorGraph()
    for variable in variables:
        graph.add_variables(1, model.states[variable])
    for scope, logs in tables:
        graph.add_tables([variables.index(variable) for variable in scope], logs, "logs")
    return graph, np.array(variables, np.int64)


def distance(result, variables, marginals):
    return max(
        (
            abs(row - marginals[variable]).max()
            for variable, row in zip(variables, result.marginals, strict=True)
        ),
        default=0,
    )


def assignment_of(result, variables, count):
    whole = np.full(count, -1)
    for numbers, states in COMM.allgather((variables, result.assignment)):
        assert np.all((whole[numbers] == -1) | (whole[numbers] == states))
        whole[numbers] = states
    return whole


def check_trees_against_brute_force():
    for seed in range(4):
        model = random_tree(np.random.default_rng(seed), zeros=0.1 * (seed % 2))
        joint = model.joint()
        marginals = np.split(marginals_of(joint), np.cumsum(model.states)[:-1])
        part = scattered_part(model) if seed < 2 else cluster.deal(RANKS, model.graph if RANK == 0 else None)
        mar, pr, best = (
            cluster.Propagation(RANKS, *part, task=task, tol=1e-13).run() for task in ("mar", "pr", "map")
        )
        assert {mar.status, pr.status, best.status} == {"converged"}
        assert distance(mar, part[1], marginals) < 1e-9
        assert abs(pr.log10_z - np.log10(np.exp(joint).sum())) < 1e-9
        assert (
            abs(best.log10_score * np.log(10) - joint[tuple(assignment_of(best, part[1], joint.ndim))]) < 1e-9
        )
        assert seed < 2 or abs(best.log10_score * np.log(10) - joint.max()) < 1e-9


def check_gathering_the_answer():
    rng = np.random.default_rng(1)
    for states in ([2, 3, 1, 4, 2], [3] * 5):
        model = Model()
        for variable, count in enumerate(states):
            model.variable(count)
            if variable > 0:
                model.tables.append(
                    ([variable - 1, variable], rng.normal(size=(states[variable - 1], count)))
                )
        joint = model.joint()
        factors, variables = scattered_part(model)
        mar, best = (
            cluster.Propagation(RANKS, factors, 10 * variables + 3, task=task, tol=1e-13)
            for task in ("mar", "map")
        )
        marginals, assignment = mar.gather(mar.run()).marginals, best.gather(best.run()).assignment
        if RANK == 0:
            assert [len(row) for row in marginals] == states
            assert isinstance(marginals, np.ndarray) == (len(set(states)) == 1)
            assert abs(np.concatenate(marginals) - marginals_of(joint)).max() < 1e-9
            assert tuple(assignment) == np.unravel_index(joint.argmax(), joint.shape)
        else:
            assert len(marginals) == len(assignment) == 0
    with pytest.raises(plait.InputError, match="not about the"):
        best.gather(dataclasses.replace(best.run(), assignment=np.zeros(6, np.int64)))


def check_loopy_graphs_against_one_process():
    rng = np.random.default_rng(0)
    mixed = random_loopy(
        rng, rng.choice([2, 2, 3, 5], 200), 300, 0.5, kinds=[kind for kind in KINDS if kind != "parity"]
    ).graph
    gentle, strong = plait.bp.FactorGraph(), plait.bp.FactorGraph()
    for graph, strength in [(gentle, 0.3), (strong, 30)]:  # as odds throughout, and leaving their range
        graph.add_variables(400, 2)
        graph.add_tables(
            rng.permutation(400)[grid_pairs(20)], strength * rng.standard_normal((760, 2, 2)), "logs"
        )
    for graph, partition, how in [
        (mixed, "metis", {"damping": 0.3}),
        (mixed, "blocks", {"iterations": 7}),
        (gentle, "auto", {}),
        (strong, "blocks", {"iterations": 5}),
    ]:
        part = cluster.deal(RANKS, graph, partition)
        for task in ("mar", "pr"):
            alone = plait.bp.Solver(
                graph, task=task, method="bp", schedule="parallel", threads=1, **how
            ).run()
            result = cluster.Propagation(RANKS, *part, task=task, **how).run()
            assert (result.status, result.iterations) == (alone.status, alone.iterations)
            error = (
                distance(result, part[1], alone.marginals)
                if task == "mar"
                else abs(result.log10_z - alone.log10_z)
            )
            assert error < 1e-9, (how, task, error)


def check_ties_are_broken_consistently():
    chain = plait.bp.FactorGraph()
    chain.add_variables(23, 2)
    chain.add_potts([[i, i + 1] for i in range(22)], -1.0)
    part = cluster.deal(RANKS, chain, "blocks")
    result = cluster.Propagation(RANKS, *part, task="map").run()
    assert np.all(np.diff(assignment_of(result, part[1], 23)) != 0)
    assert abs(result.log10_score * np.log(10) - 22) < 1e-9

    for seed, states in enumerate([2, 2, 3]):  # colourings of trees that are numbered at random
        rng = np.random.default_rng(seed)
        names = rng.permutation(60)
        edges = names[[[child, rng.integers(child)] for child in range(1, 60)]]
        tree = plait.bp.FactorGraph()
        tree.add_variables(60, states)
        tree.add_tables(edges, 1 - np.eye(states) * (1 if seed else 0.5))
        part = cluster.deal(RANKS, tree, "blocks")
        result = cluster.Propagation(RANKS, *part, task="map").run()
        assert np.all(np.diff(assignment_of(result, part[1], 60)[edges]) != 0)
        assert (result.status, result.log10_score) == ("converged", 0)

    ring = Model()  # which has no solution, though no message shows it
    for variable in range(5):
        ring.variable(2)
        ring.tables.append(([variable, (variable + 1) % 5], np.array([[-np.inf, 0], [0, -np.inf]])))
    with warnings.catch_warnings(action="ignore"):
        assert cluster.Propagation(RANKS, *scattered_part(ring), task="map").run().status == "infeasible"


def check_evidence_unaries_and_warm_starts():
    rng = np.random.default_rng(3)
    model = random_loopy(rng, [3] * 8, 14, 0.3, kinds=["table", "potts"])
    graph, variables = scattered_part(model)
    unaries = rng.standard_normal((8, 3)) + 500
    own = unaries[variables] / np.bincount(np.concatenate(COMM.allgather(variables)))[variables, None]
    seen = int(COMM.bcast(variables[0] if RANK == LAST else None, LAST))
    for task in ("pr", "mar"):
        alone = plait.bp.Solver(
            model.graph, task=task, method="bp", schedule="parallel", tol=1e-12, threads=1
        )
        expected = alone.run({seen: 1}, unaries)
        propagation = cluster.Propagation(RANKS, graph, variables, task=task, tol=1e-12)
        query = ({0: 1} if RANK == LAST else None, own if len(own) else None)
        result = propagation.run(*query)
        assert task == "mar" or abs(result.log10_z - expected.log10_z) < 1e-9
    assert distance(result, variables, expected.marginals) < 1e-9
    assert propagation.run(*query, warm=True).iterations <= 3 < result.iterations

    impossible = np.full(own.shape, -np.inf) if RANK == LAST else None
    with warnings.catch_warnings(action="ignore"):
        result = propagation.run(unaries=impossible)
    assert result.status == "contradiction"
    assert not flat(result.marginals).any()


def check_parts_that_do_not_fit_together():
    graph = plait.bp.FactorGraph()
    graph.add_variables(2, 2 + (RANK == LAST))
    with pytest.raises(plait.InputError, match="two variables of rank 0 have the number 7"):
        cluster.Propagation(RANKS, graph, [7, 7])
    with pytest.raises(plait.InputError, match="must be 2 integers"):
        cluster.Propagation(RANKS, graph, [0.5, 1] if RANK == LAST else [0, 1])
    if SIZE > 1:
        with pytest.raises(
            plait.InputError, match=f"variable 0 has 2 states on rank 0, but 3 on rank {LAST}"
        ):
            cluster.Propagation(RANKS, graph, [0, 1])
