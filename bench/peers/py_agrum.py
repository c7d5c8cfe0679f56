"""pyAgrum's exact inference in Bayesian networks."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyagrum

from bench.harness import Array, Ask

NAME = "pyAgrum"


def version() -> str:
    return str(pyagrum.__version__)


def _ask(engine: Any, target: str, evidence: dict[str, str]) -> Array:  # noqa: ANN401
    engine.eraseAllTargets()
    engine.setEvidence(evidence)
    engine.addTarget(target)
    return np.asarray(engine.posterior(target).toarray())


def asking(network: Any, method: str, threads: int) -> Ask:  # noqa: ANN401
    engine = getattr(pyagrum, method)(network)
    engine.setNumberOfThreads(threads)
    return functools.partial(_ask, engine)


def bayesian_network_reader(threads: int, method: str) -> Callable[[Path], Ask]:
    return lambda file: asking(pyagrum.loadBN(str(file)), method, threads)
