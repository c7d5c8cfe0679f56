"""Large sparse matrices, made from seeds and kept on disk."""

import functools
import itertools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.spatial import Delaunay

from bench.harness import Array

Csr: TypeAlias = Any

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "plait" / "matrices"


def _cached(make: Callable[[int], Csr]) -> Callable[[int], Csr]:
    @functools.wraps(make)
    def load(size: int) -> Csr:
        file = CACHE / f"{make.__name__}_{size}.npz"
        if not file.exists():
            CACHE.mkdir(parents=True, exist_ok=True)
            draft = file.with_suffix(".draft.npz")
            scipy.sparse.save_npz(draft, make(size), compressed=False)
            draft.rename(file)
        return scipy.sparse.load_npz(file)

    return load


def canonical(matrix: Csr) -> Csr:
    """In SciPy's quickest form: sorted, with 32-bit indices."""
    csr = scipy.sparse.csr_array(matrix)
    csr.sum_duplicates()
    return scipy.sparse.csr_array(
        (csr.data, csr.indices.astype(np.int32), csr.indptr.astype(np.int32)), csr.shape
    )


def _with_distinct_values(matrix: Csr) -> Csr:
    csr = canonical(matrix)
    csr.data = np.random.default_rng(0).uniform(-1, 1, csr.nnz)
    return csr


def _from_edges(first: Array, second: Array, size: int) -> Csr:
    edges = scipy.sparse.csr_array((np.ones(len(first)), (first, second)), (size, size))
    return edges + edges.T + scipy.sparse.eye_array(size)


@_cached
def poisson(side: int) -> Csr:
    """The 7-point Laplacian on a cube."""
    line = scipy.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    return canonical(scipy.sparse.kronsum(scipy.sparse.kronsum(line, line), line))


@_cached
def diffusion(side: int) -> Csr:
    """The same pattern, positive definite, with a conductance of its own for each edge."""
    upper = scipy.sparse.triu(poisson(side), 1, "csr")
    upper.data = np.random.default_rng(0).uniform(0.5, 1.5, upper.nnz)
    both = upper + upper.T
    return canonical(scipy.sparse.diags_array(both.sum(axis=1) + 1e-3) - both)


def grid_7(side: int) -> Csr:
    return _with_distinct_values(poisson(side))


@_cached
def grid_27(side: int) -> Csr:
    line = scipy.sparse.diags_array([1.0, 1.0, 1.0], offsets=[-1, 0, 1], shape=(side, side))
    return _with_distinct_values(scipy.sparse.kron(scipy.sparse.kron(line, line, "csr"), line, "csr"))


@_cached
def mesh(points: int) -> Csr:
    """The Delaunay triangles of random points in a square, numbered by reverse Cuthill-McKee."""
    corners = Delaunay(np.random.default_rng(0).random((points, 2))).simplices.T
    first, second = (np.concatenate(ends) for ends in zip(*itertools.combinations(corners, 2), strict=True))
    graph = canonical(_from_edges(first, second, points))
    order = reverse_cuthill_mckee(graph, symmetric_mode=True)
    return _with_distinct_values(graph[order][:, order])


@_cached
def power_law(nodes: int) -> Csr:
    """A Chung-Lu graph whose degrees have the exponent 2.25 and a mean of about 12, numbered at random."""
    rng = np.random.default_rng(0)
    names = rng.permutation(nodes)
    first, second = (names[(nodes * rng.random(6 * nodes) ** 5).astype(np.int64)] for _ in range(2))
    return _with_distinct_values(_from_edges(first, second, nodes))
