"""This rank's place in the job, and its share of a matrix."""

import numpy as np
import scipy.sparse as sp
from mpi4py import MPI

from plait import cluster

COMM = MPI.COMM_WORLD
RANK, SIZE = COMM.rank, COMM.size
RANKS = cluster.Communicator(COMM)
LAST = SIZE - 1


def own_rows(count):
    """Unequal blocks. Of three or more ranks, rank 1 gets none."""
    shares = np.array([0 if rank == 1 and SIZE > 2 else 2 + rank for rank in range(SIZE)])
    ends = np.append(0, shares.cumsum() * count // shares.sum())
    return slice(ends[RANK], ends[RANK + 1])


def shared(matrix, partition="blocks", **options):
    return cluster.Matrix(RANKS, matrix[own_rows(matrix.shape[0])], partition=partition, **options)


def shuffled(matrix):
    order = np.random.default_rng(0).permutation(matrix.shape[0])
    return sp.csr_array(matrix[order][:, order])
