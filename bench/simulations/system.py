"""A linear system with its solution, and what a solver of such systems does."""

import dataclasses
import math
from pathlib import Path
from typing import Literal, Protocol

import numpy as np
import scipy.sparse

from bench.harness import Array
from bench.matrices import Csr

Kind = Literal["definite", "symmetric", "general"]
"""What a user knows of a matrix, and tells a peer. A complex symmetric one is `symmetric`."""


class Solver(Protocol):
    """Set up for one matrix."""

    def solve(self, b: Array) -> Array: ...


class Refactorizing(Solver, Protocol):
    def update(self, values: Array) -> None:
        """Takes new values, in CSR order."""


@dataclasses.dataclass(frozen=True)
class System:
    matrix: Csr
    kind: Kind
    b: Array
    """A vector, or a column for each right-hand side or time step."""
    x: Array
    field: Array
    """For each unknown, the number of its physical field."""
    floats: bool = False
    """Whether x is fixed only up to a constant."""
    points: Array | None = None
    """Of a solid, a row for each node. Its displacements are consecutive unknowns."""
    terms: Array | None = None
    weights: Array | None = None
    """At time step i, the matrix has the values `weights[i] @ terms`."""

    def error(self, x: Array) -> float:
        """The largest relative error of any field in any column, in the 2-norm."""
        if x.shape != self.x.shape or not np.isfinite(x).all():
            return math.inf
        miss = x - self.x
        if self.floats:
            miss -= miss.mean(axis=0)
        fields = [self.field == number for number in np.unique(self.field)]
        errors = [np.linalg.norm(miss[f], axis=0) / np.linalg.norm(self.x[f], axis=0) for f in fields]
        return float(np.max(errors))

    def save(self, file: Path) -> None:
        members = {name: value for name, value in vars(self).items() if value is not None}
        matrix = members.pop("matrix")
        np.savez(
            file,
            data=matrix.data,
            indices=matrix.indices,
            indptr=matrix.indptr,
            shape=matrix.shape,
            **members,
        )

    @staticmethod
    def read(file: Path) -> "System":
        with np.load(file) as content:
            members = {name: array if array.ndim else array.item() for name, array in content.items()}
        arrays = tuple(members.pop(name) for name in ("data", "indices", "indptr"))
        return System(scipy.sparse.csr_array(arrays, tuple(members.pop("shape"))), **members)


def row_of_each_entry(matrix: Csr) -> Array:
    return np.repeat(np.arange(matrix.shape[0], dtype=np.int32), np.diff(matrix.indptr))


def with_values(matrix: Csr, values: Array) -> Csr:
    return scipy.sparse.csr_array((values, matrix.indices, matrix.indptr), matrix.shape)


def grounded(matrix: Csr) -> Csr:
    """Ties the first unknown of a floating system to zero, which a factorisation needs."""
    tied = matrix.copy()
    tied[0, 0] *= 2
    return tied
