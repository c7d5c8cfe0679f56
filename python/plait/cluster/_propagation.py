from collections.abc import Sequence

from numpy.typing import DTypeLike

from plait._arrays import Array
from plait._core import cluster as extension
from plait._options import check_options
from plait.bp._arguments import Numbers, Task, choice, numbers, settings
from plait.bp._factor_graph import FactorGraph, _wrap, check
from plait.bp._solver import Evidence, Inferring, Result
from plait.cluster._communicator import Partition, Ranks, communicator


def deal(ranks: Ranks, graph: FactorGraph | None, partition: Partition = "auto") -> tuple[FactorGraph, Array]:
    """Shares out rank 0's graph, without its names. Returns a Propagation's `factors` and `variables`."""
    own = communicator(ranks)

    def work() -> tuple[FactorGraph, Array]:
        whole = check(graph, "graph") if own.rank == 0 else FactorGraph()
        factors, variables = extension.deal(own._core, whole._core, choice(partition, "partition", Partition))
        return _wrap(factors), variables

    return own._together(work)


class Propagation(Inferring):
    """Like `plait.bp.Solver`, for belief propagation with the parallel schedule, one case at a time.

    Evidence, unaries, marginals and assignments are about this rank's variables. The factors, evidence and
    unaries of all ranks count, and all else in a result is of the whole graph.

    Args:
        factors: This rank's.
        variables: The number that each of their variables has in the whole graph.
    """

    __module__ = "plait.cluster"

    def __init__(
        self,
        ranks: Ranks,
        factors: FactorGraph,
        variables: Numbers,
        *,
        task: Task = "mar",
        damping: float = 0,
        tol: float = 1e-6,
        max_iter: int = 500,
        iterations: int | None = None,
        dtype: DTypeLike = "float64",
        device: str = "cpu",
        threads: int | None = None,
        max_memory: int | None = None,
    ) -> None:
        def set_up() -> None:
            self._take(check(factors, "factors"))
            self._solver = extension.Propagation.of(
                self._ranks._core,
                self._graph._core,
                numbers(variables, "variables"),
                settings(task, "bp", dtype, "parallel", damping, tol, max_iter, iterations),
                check_options(device, threads, "strict", max_memory),
            )

        self._ranks = communicator(ranks)
        self._ranks._together(set_up)

    def run(
        self,
        evidence: Evidence | Sequence[Evidence] | None = None,
        unaries: Numbers | None = None,
        warm: bool = False,
    ) -> Result:
        return self._ranks._together(lambda: Inferring.run(self, evidence, unaries, warm))
