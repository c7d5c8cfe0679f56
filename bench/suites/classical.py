"""Linear models, support vector machines and trees, through `run`, for one row and for many."""

import functools
from typing import Any

import numpy as np
import onnxruntime

import plait.onnxruntime
from bench import classical_models, ours
from bench.harness import Array, Table, race
from bench.peers import onnx_runtime

ROWS = [f"classical-{name}" for name in classical_models.MODELS]
BATCHES = (1, 20_000)
TOLERANCE = 1e-5


def session(library: Any, model: bytes, threads: int) -> Any:  # noqa: ANN401
    options = library.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    return library.InferenceSession(model, options)


def as_numbers(outputs: Any) -> Array:  # noqa: ANN401
    """Labels and scores, end to end."""
    parts = [[[*row.values()] for row in each] if isinstance(each, list) else each for each in outputs]
    return np.concatenate([np.asarray(part, float).ravel() for part in parts])


def run(rows: list[str], threads: int) -> bool:
    agreed = True
    for batch in BATCHES:
        table = Table(f"classical models, {batch:,} at once (us)", threads, [ours.NAME, onnx_runtime.NAME])
        for name in (row.removeprefix("classical-") for row in rows):
            model, x = classical_models.exported(name)
            sessions = [session(library, model, threads) for library in (plait.onnxruntime, onnxruntime)]
            calls = [functools.partial(each.run, None, {"X": x[:batch]}) for each in sessions]
            times, answers = race(calls, seconds=0.1, burst_seconds=0.02)
            # On more threads ONNX Runtime sums a forest in another order, and so breaks its ties otherwise.
            answers[1] = session(onnxruntime, model, 1).run(None, {"X": x[:batch]})
            table.add(name, [1e6 * time for time in times], [*map(as_numbers, answers)], TOLERANCE)
        table.summarize()
        agreed &= table.agreed
    return agreed
