from collections.abc import Callable

from plait._arrays import Array
from plait._core.bp import FactorGraph, _Pairs, _Result, _Settings
from plait._core.sparse import _Attempt, _How
from plait._options import Options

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
        partition: int,
        options: Options,
        /,
    ) -> Matrix: ...
    @staticmethod
    def read(ranks: Communicator, path: bytes, dtype: str, partition: int, options: Options, /) -> Matrix: ...
    def facts(self) -> tuple[int, int, str, bool, int, int, int]: ...
    def multiply(self, x: Array, /) -> Array: ...

class Solver:
    @staticmethod
    def of(matrix: Matrix, how: _How, /) -> Solver: ...
    def solve(
        self, b: Array, x0: Array | None, progress: Callable[[int, float], object] | None, /
    ) -> tuple[_Attempt, Array, list[_Attempt]]: ...

class Propagation:
    @staticmethod
    def of(
        ranks: Communicator, factors: FactorGraph, variables: Array, settings: _Settings, options: Options, /
    ) -> Propagation: ...
    def run(self, evidence: list[_Pairs], unaries: Array | None, warm: bool, /) -> list[_Result]: ...

def deal(ranks: Communicator, whole: FactorGraph, partition: int, /) -> tuple[FactorGraph, Array]: ...
