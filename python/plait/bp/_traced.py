"""Inference inside a jitted function. Evidence becomes a part of the unaries."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from plait import _checks
from plait._errors import InputError
from plait._jit.dispatch import Value
from plait._jit.libraries import is_traced
from plait._jit.traced import FLOAT64, lift
from plait.bp._factor_graph import FactorGraph


def unaries_of(graph: FactorGraph, evidence: Value, unaries: Value) -> Value:
    """In the graph's shape, with an axis in front for a batch."""
    counts = (
        [graph._core.state_count(variable) for variable in range(graph.variable_count)]
        if len(graph.shape) == 1
        else []
    )
    logs = None if unaries is None else _shaped(graph.shape, counts, unaries)
    if evidence is None:
        return logs
    if isinstance(evidence, Mapping):
        observed = _logs_of(graph, evidence)
    else:
        observed = np.stack([_logs_of(graph, case) for case in _checks.items(evidence, "evidence")])
    return observed if logs is None else logs + observed


def _shaped(shape: tuple[int, ...], counts: list[int], unaries: Value) -> Value:
    if counts and isinstance(unaries, (list, tuple)):
        if [np.shape(row) for row in unaries if not isinstance(row, (list, tuple)) or not is_traced(row)] == [
            (n,) for n in counts
        ]:
            return np.concatenate([lift(row) for row in unaries])
        if unaries and isinstance(unaries[0], (list, tuple)) and np.ndim(unaries[0][0]) == 1:
            return np.stack([_shaped(shape, counts, case) for case in unaries])
    logs = lift(unaries)
    if counts and logs.shape[-2:] == (len(counts), max(counts)):
        logs = logs[..., np.arange(max(counts)) < np.array(counts)[:, None]]
    if shape not in (logs.shape, logs.shape[1:]):
        raise InputError(f"unaries must have the shape {shape}, or one more axis in front, not {logs.shape}")
    return logs


def _logs_of(graph: FactorGraph, evidence: Mapping[Any, Value]) -> Value:
    logs = lift(np.zeros(graph.shape)).reshape(-1)
    for key, value in _checks.mapping(evidence, "evidence").items():
        variable = graph._variable(key)
        first, count = graph._core.first_state(variable), graph._core.state_count(variable)
        if isinstance(value, str) or np.isscalar(value):
            value = graph._observation(key, value)[1]
        value = lift(value)
        if value.shape == (count,):
            logs[first : first + count] += np.log(lift(value, FLOAT64))
        elif not value.shape and value.dtype.kind in "biu":
            logs[first : first + count] += np.where(value == np.arange(count), 0, -np.inf)
        else:
            raise InputError(f"the evidence on {key!r} must be a state or {count} likelihoods, not {value!r}")
    return logs.reshape(graph.shape)
