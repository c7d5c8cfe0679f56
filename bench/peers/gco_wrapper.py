"""The alpha-expansion of GCoptimization, which has one thread, and works in integers."""

from importlib import metadata

import gco
import numpy as np

from bench.harness import Array, Work

NAME = "GCO"


def version() -> str:
    return metadata.version("gco-wrapper")


def expand_labels(costs: Array, smoothness: Array) -> Work:
    integers = costs.astype(np.int32), smoothness.astype(np.int32)
    return lambda: np.asarray(gco.cut_grid_graph_simple(*integers, n_iter=-1))
