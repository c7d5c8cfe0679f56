import numpy as np

from plait import _checks
from plait._arrays import as_dense
from plait._core import bp as _bp
from plait._errors import InputError
from plait.bp._factor_graph import FactorGraph, check
from plait.bp._result import Result


def write_uai(path: _checks.Path, graph: FactorGraph, result: Result) -> None:
    """Writes one case's result in the format of the UAI competitions. A contradiction is refused."""
    _bp.write_uai(_checks.path(path, "write_uai"), check(graph, "graph")._core, check_result(result))


def check_result(result: object) -> _bp.Result:
    """One case's result in the form that the extension takes."""
    if not isinstance(result, Result):
        raise InputError(f"result must be a plait.bp.Result, not {type(result).__name__}")
    if not isinstance(result.status, str):
        raise InputError("result must be of one case, not of a batch")
    marginals = np.concatenate(result.marginals) if isinstance(result.marginals, list) else result.marginals
    return _bp.Result(
        _bp.Status[result.status],
        result.iterations,
        None if marginals is None else as_dense(marginals, "marginals"),
        None if result.assignment is None else as_dense(result.assignment, "assignment"),
        result.log10_score,
        result.log10_z,
        result.log10_bound,
    )
