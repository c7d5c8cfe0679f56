"""Unstructured meshes of boxes: the Delaunay simplices of a jittered lattice."""

import itertools

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.spatial import Delaunay

from bench.harness import Array

JITTER = {2: 0.3, 3: 0.17}
"""In each direction, as a share of a cell."""
LEAST_QUALITY = 0.1
MOST_ROUNDS = 30


def _lattice(cells: Array) -> Array:
    """In three dimensions it is body-centred, since the corners of a cube alone make slivers."""
    corners = np.indices(tuple(cells + 1)).reshape(len(cells), -1).T.astype(float)
    centres = np.indices(tuple(cells)).reshape(len(cells), -1).T + 0.5
    return corners if len(cells) == 2 else np.concatenate([corners, centres])


def _quality(corners: Array) -> Array:
    """Volume over a power of the root-mean-square edge: 1 for a regular simplex, and 0 for a flat one."""
    dimensions = corners.shape[2]
    pairs = itertools.combinations(range(dimensions + 1), 2)
    edge = np.sqrt(np.mean([np.sum((corners[:, i] - corners[:, j]) ** 2, axis=1) for i, j in pairs], axis=0))
    regular = edge**dimensions * np.sqrt((dimensions + 1) / 2**dimensions)
    return np.asarray(np.abs(np.linalg.det(corners[:, 1:] - corners[:, :1])) / regular)


def _renumbered(points: Array, simplices: Array) -> tuple[Array, Array]:
    owners = np.repeat(np.arange(len(simplices)), simplices.shape[1])
    incidence = scipy.sparse.csr_array((np.ones(simplices.size), (simplices.ravel(), owners)))
    order = reverse_cuthill_mckee(incidence @ incidence.T, symmetric_mode=True)
    return points[order], np.argsort(order)[simplices]


def box(*sides: float) -> tuple[Array, Array]:
    """A row for each point and each simplex, given the cells along each side. The last side has length 1.

    The points are numbered by reverse Cuthill-McKee, and those of slivers are drawn again until none is left.
    """
    cells = np.maximum(np.round(sides), 2).astype(int)
    lattice = _lattice(cells)
    reach = JITTER[len(cells)] * ((lattice > 0) & (lattice < cells))
    rng = np.random.default_rng(0)
    points, moving = lattice.copy(), np.arange(len(lattice))
    for _ in range(MOST_ROUNDS):
        points[moving] = lattice[moving] + rng.uniform(-reach[moving], reach[moving])
        simplices = Delaunay(points).simplices
        # Qhull may leave flat simplices within a face of the box.
        simplices = simplices[np.ptp(points[simplices], axis=1).all(axis=1)]
        moving = np.unique(simplices[_quality(points[simplices]) < LEAST_QUALITY])
        if len(moving) == 0:
            return _renumbered(points / cells[-1], simplices)
        reach[moving] *= 0.7
    raise RuntimeError("the mesh still has slivers")
