"""PyMaxflow's alpha-expansion, which has one thread."""

from importlib import metadata

import numpy as np
from maxflow.fastmin import aexpansion_grid

from bench.harness import Array, Work

NAME = "PyMaxflow"


def version() -> str:
    return metadata.version("PyMaxflow")


def expand_labels(costs: Array, smoothness: Array) -> Work:
    return lambda: np.asarray(aexpansion_grid(costs, smoothness))
