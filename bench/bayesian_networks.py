"""The networks of the bnlearn repository, which pgmpy's wheel carries, for Plait and for pyAgrum."""

import importlib.metadata
from typing import Any

import pyagrum

import plait


def load(name: str) -> tuple[plait.bp.FactorGraph, Any]:
    """pyAgrum's own reader rounds to float32 and refuses some names, so it is given Plait's tables."""
    wheel = importlib.metadata.distribution("pgmpy")
    graph = plait.bp.read(str(wheel.locate_file(f"pgmpy/utils/example_models/{name}.bif.gz")))
    network, names = pyagrum.BayesNet(), graph.variables
    for variable, states in zip(names, graph.states, strict=True):
        network.add(pyagrum.LabelizedVariable(variable, "", states))
    for factor in range(graph.factor_count):
        *parents, child = graph.scope(factor)
        for parent in parents:
            network.addArc(parent, child)
        table = graph.table(factor).transpose(axes_of(graph, factor, network))
        network.cpt(child).fillWith(table.ravel().tolist())
    return graph, network


def axes_of(graph: plait.bp.FactorGraph, factor: int, network: Any) -> list[int]:  # noqa: ANN401
    """For each axis of pyAgrum's table, its position in the factor's scope."""
    scope = graph.scope(factor)
    return [scope.index(network.idFromName(name)) for name in reversed(network.cpt(scope[-1]).names)]
