"""Tables, traces and pages: of a profile, a network, a matrix or a factor graph."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass
from typing import Any

from plait import _checks, bp, sparse
from plait._arrays import ArrayLike
from plait._core import report as _report
from plait._core import sparse as _sparse
from plait._engine import StepProfile
from plait._errors import InputError
from plait._model import Model
from plait._options import compile_options
from plait.bp._result_file import check_result
from plait.sparse._solver import Attempt, Solution

__all__ = ["Peaks", "measure_peaks", "to_chrome_trace", "to_html", "to_table"]


@dataclass(frozen=True)
class Peaks:
    """The roof of a roofline: the rates that a device reaches on the work that suits it best."""

    flops_per_second: float
    """The rate of a float32 matrix product. That of float64 is at most half."""
    bytes_per_second: float
    """The rate of reading an array that is larger than the caches."""


def measure_peaks(*, device: str | None = None, threads: int | None = None) -> Peaks:
    """Times two small programs, by default on all cores of the CPU. It takes about 0.2 s and 128 MiB."""
    return Peaks(*_report.measure_peaks(compile_options({"device": device, "threads": threads})))


def to_table(steps: Sequence[StepProfile], peaks: Peaks) -> str:
    """A table of the steps of `Engine.profile`, with their times and rates. Its form may change."""
    return _report.to_table(_check_steps(steps), _check_peaks(peaks))


def to_chrome_trace(steps: Sequence[StepProfile]) -> str:
    """The steps of `Engine.profile` as JSON in Chrome's trace format, which Perfetto opens."""
    return _report.to_chrome_trace(_check_steps(steps))


def to_html(
    subject: Model | sparse.Matrix | bp.FactorGraph | Sequence[StepProfile],
    details: Mapping[str, ArrayLike] | Solution | bp.Result | Peaks | None = None,
    /,
    *,
    title: str = "",
) -> str:
    """A self-contained page with no script. Its form may change.

    The arguments are a Model and inputs to run it on, a Matrix with or without a Solution, a FactorGraph with
    or without a Result, or the steps of `Engine.profile` and Peaks.
    """
    title = _checks.text(title, "title")
    match subject, details:
        case Model() as model, Mapping() as inputs:
            return _report.network_page(title, model._model, model._network.arguments(inputs, "to_html"))
        case sparse.Matrix() as matrix, None:
            return _report.matrix_page(title, matrix._core)
        case sparse.Matrix() as matrix, Solution() as solution:
            attempts = [_fields_of(attempt) for attempt in solution.attempts]
            return _report.solve_page(title, matrix._core, _fields_of(solution), attempts)
        case bp.FactorGraph() as graph, None:
            return _report.graph_page(title, graph._core)
        case bp.FactorGraph() as graph, bp.Result():
            return _report.inference_page(title, graph._core, check_result(details))
        case [*steps], Peaks():
            return _report.profile_page(title, _check_steps(steps), _check_peaks(details))
    raise InputError(
        "to_html takes (model, inputs), (matrix[, solution]), (graph[, result]) or (steps, peaks), "
        f"not ({type(subject).__name__}, {type(details).__name__})"
    )


def _check_steps(steps: Sequence[object]) -> list[tuple[Any, ...]]:
    rows = []
    for step in _checks.items(steps, "steps"):
        if not isinstance(step, StepProfile):
            raise InputError(f"each step must come from Engine.profile, not be a {type(step).__name__}")
        rows.append(astuple(step))
    return rows


def _check_peaks(peaks: object) -> tuple[float, ...]:
    if not isinstance(peaks, Peaks):
        raise InputError(f"peaks must be a plait.report.Peaks, not {type(peaks).__name__}")
    return tuple(_checks.real(rate, name) for name, rate in vars(peaks).items())


def _fields_of(attempt: Attempt) -> tuple[Any, ...]:
    return (
        _sparse.Method[attempt.method],
        _sparse.Precond[attempt.precond],
        _sparse.Status[attempt.status],
        attempt.iterations,
        attempt.residual,
        attempt.history.tolist(),
        attempt.note,
    )
