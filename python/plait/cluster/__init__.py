"""Solvers and belief propagation across the ranks of an MPI job.

Each call is collective: all ranks make it, in the same order. If it fails on one rank, it raises on all.
"""

from plait.cluster._communicator import Communicator
from plait.cluster._propagation import Propagation, deal
from plait.cluster._solver import Matrix, Solver

__all__ = ["Communicator", "Matrix", "Propagation", "Solver", "deal"]
