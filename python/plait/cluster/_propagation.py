import dataclasses
from collections.abc import Sequence

import numpy as np

from plait._arrays import Array
from plait._core import Options
from plait._core import cluster as extension
from plait._core.bp import Settings
from plait._errors import InputError
from plait._keyword_types import ClusterPartition, PropagationKeywords
from plait._options import CLUSTER_MATRIX, PROPAGATION, Unpack
from plait.bp._arguments import Numbers, numbers
from plait.bp._factor_graph import FactorGraph, _wrap, check
from plait.bp._result import Result
from plait.bp._solver import Evidence, Inferring
from plait.cluster._communicator import Ranks, communicator


def deal(
    ranks: Ranks,
    graph: FactorGraph | None,
    partition: ClusterPartition = CLUSTER_MATRIX.defaults["partition"],
) -> tuple[FactorGraph, Array]:
    """Shares out rank 0's graph, without its names. Returns a Propagation's `factors` and `variables`."""
    own = communicator(ranks)

    def work() -> tuple[FactorGraph, Array]:
        whole = check(graph, "graph") if own.rank == 0 else FactorGraph()
        sharing = extension.Sharing()
        CLUSTER_MATRIX.assign({"partition": partition}, sharing)
        factors, variables = extension.deal(own._core, whole._core, sharing)
        return _wrap(factors), variables

    return own._together(work)


@PROPAGATION
class Propagation(Inferring):
    """Like `plait.bp.Solver`, for belief propagation with the parallel schedule, one case at a time.

    Evidence, unaries, marginals and assignments are about this rank's variables. The factors, evidence and
    unaries of all ranks count, and all else in a result is of the whole graph.

    Args:
        factors: This rank's factors.
        variables: The number that each of their variables has in the whole graph.
    """

    __module__ = "plait.cluster"

    _solver: extension.Propagation

    def __init__(
        self,
        ranks: Ranks,
        factors: FactorGraph,
        variables: Numbers,
        **keywords: Unpack[PropagationKeywords],
    ) -> None:
        def set_up() -> None:
            self._take(check(factors, "factors"))
            settings, options = Settings(), Options()
            PROPAGATION.assign(keywords, settings, options)
            self._solver = extension.Propagation.of(
                self._ranks._core, self._graph._core, numbers(variables, "variables"), settings, options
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

    def gather(self, result: Result) -> Result:
        """Takes each rank's result of a run, and gives rank 0 the result for the whole graph.

        Its arrays list every variable once, in the order of their numbers. The other ranks get empty arrays.
        """
        return self._ranks._together(lambda: self._gather(result))

    def _gather(self, result: Result) -> Result:
        if not isinstance(result, Result) or not isinstance(result.status, str):
            raise InputError("gather takes the Result of a run of one case")
        if result.marginals is None:
            states = None if result.assignment is None else numbers(result.assignment, "the assignment")
            return dataclasses.replace(result, assignment=self._solver.gather(None, states)[1])
        is_ragged = len(self._shape) == 1
        own = np.concatenate(result.marginals) if is_ragged else numbers(result.marginals, "the marginals")
        # Rank 0 needs each variable's number of states to split the marginals, so those go as an assignment.
        whole, counts = self._solver.gather(own, self._counts)
        marginals = whole if whole.ndim == 2 else np.split(whole, np.cumsum(counts[:-1]))
        return dataclasses.replace(result, marginals=marginals)
