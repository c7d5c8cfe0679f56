"""Sparse matrices, and solvers for Ax = b."""

from plait.sparse._append import SolutionTensors, append_solve, as_operator
from plait.sparse._matrix import Matrix
from plait.sparse._pattern import SparsityPattern
from plait.sparse._preconditioner import Preconditioner
from plait.sparse._scipy_direct import Factors, factorized, splu, spsolve
from plait.sparse._scipy_style import bicgstab, cg, gmres
from plait.sparse._solver import Attempt, Solution, Solver, solve
from plait.sparse._traced import STATUSES
from plait.sparse._vector import Vector

__all__ = [
    "STATUSES",
    "Attempt",
    "Factors",
    "Matrix",
    "Preconditioner",
    "Solution",
    "SolutionTensors",
    "Solver",
    "SparsityPattern",
    "Vector",
    "append_solve",
    "as_operator",
    "bicgstab",
    "cg",
    "factorized",
    "gmres",
    "solve",
    "splu",
    "spsolve",
]
