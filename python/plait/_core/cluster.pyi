import enum
from collections.abc import Callable
from typing import Any

from plait._arrays import Array
from plait._core import Options, _Struct
from plait._core.bp import FactorGraph, Settings, _Evidence, _Result
from plait._core.sparse import SolverOptions, _Attempt
from plait._keyword_types import ClusterPartition

class Sharing(_Struct): ...

class Communicator:
    @staticmethod
    def of(handle: int | None, /) -> Communicator: ...
    def rank(self) -> int: ...
    def size(self) -> int: ...
    def traffic(self) -> tuple[int, int, int]: ...
    def together(self, work: Callable[[], str | None], /) -> None: ...

class Matrix:
    @staticmethod
    def from_csr(
        ranks: Communicator,
        rows: int,
        cols: int,
        starts: Array,
        columns: Array,
        values: Array,
        sharing: Sharing,
        options: Options,
        /,
    ) -> Matrix: ...
    @staticmethod
    def read(
        ranks: Communicator, path: bytes, dtype: str, sharing: Sharing, options: Options, /
    ) -> Matrix: ...
    def facts(self) -> tuple[int, int, str, bool, ClusterPartition, int, int]: ...
    def multiply(self, x: Array, /) -> Array: ...

class Solver:
    @staticmethod
    def of(matrix: Matrix, how: SolverOptions, /) -> Solver: ...
    def solve(
        self, b: Array, x0: Array | None, progress: Callable[[int, float], object] | None, /
    ) -> tuple[_Attempt, Array, list[_Attempt]]: ...
    def update(self, values: Array | Matrix, precond: enum.Enum, /) -> None: ...
    def update_rows(
        self, rows: int, cols: int, starts: Array, columns: Array, values: Array, precond: enum.Enum, /
    ) -> None: ...

class Propagation:
    @staticmethod
    def of(
        ranks: Communicator, factors: FactorGraph, variables: Array, settings: Settings, options: Options, /
    ) -> Propagation: ...
    def run(self, evidence: list[_Evidence] | Array, unaries: Array | None, warm: bool, /) -> _Result: ...
    def gather(self, marginals: Array | None, assignment: Array | None, /) -> tuple[Any, Any]: ...

def deal(ranks: Communicator, whole: FactorGraph, sharing: Sharing, /) -> tuple[FactorGraph, Array]: ...
