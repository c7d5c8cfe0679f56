"""What networks, solvers and inference need to append their work to a trace."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from plait import _core
from plait._arrays import Array
from plait._errors import InputError
from plait._graph import Graph
from plait._jit import traced
from plait._jit.dispatch import Value
from plait._jit.trace import ACTIVE, DType, current
from plait._program import Program
from plait._tensor import Tensor


def is_traced(*values: Value) -> bool:
    """Whether any of them is, or holds, a traced array."""
    return any(isinstance(value, traced.Traced) for value in values) or (
        ACTIVE.get() is not None and traced.is_traced(values)
    )


def destination() -> tuple[Graph, Program]:
    trace = current()
    trace.label()
    return trace.graph, trace.scope.program


def to_tensor(value: Value, dtype: DType | None = None) -> Tensor:
    """A complex one gets a last axis of 2."""
    return Tensor._of(traced.lift(value, dtype).core, current().graph._lock)


def from_tensor(tensor: Tensor, is_complex: bool = False) -> Value:
    if _core.open_axes(tensor._core):
        raise InputError("a jitted function cannot have an array whose shape depends on the data")
    return traced.Complex.unpack(tensor._core) if is_complex else traced.wrap(tensor._core)


def watch(changing: Value) -> None:
    """Has the function traced again once the `_revision` of a matrix or a solver has changed."""
    trace = current()
    if (key := ("watched", id(changing))) not in trace.memo:
        trace.memo[key] = trace.tape.compute(lambda: changing._revision, is_guard=True)


class Status:
    """The status of a solve or an inference. It can be compared with a name, or returned.

    Until then nothing may read it, since that is what stops a failure from raising an error.

    Args:
        codes: Gives positions in `names`.
        report: Is told each name that a jitted function returns.
    """

    __hash__ = None  # type: ignore[assignment]

    def __init__(
        self, codes: Callable[[], Value], names: Sequence[str], report: Callable[[list[str]], None]
    ) -> None:
        self.codes, self._names, self._report = codes, names, report

    def __eq__(self, name: object) -> Value:
        if not isinstance(name, str) or name not in self._names:
            raise InputError(f"a status is one of {self._names}, not {name!r}")
        return self.codes() == self._names.index(name)

    def __ne__(self, name: object) -> Value:
        return ~(self == name)

    def __bool__(self) -> NoReturn:
        raise InputError("a traced status has no value until the program runs; compare it with a name")

    def naming(self) -> Callable[[Array], Any]:
        """What turns the codes of a run into names. It does not keep the trace alive."""
        names, report = np.array(self._names), self._report

        def named(codes: Array) -> Value:
            codes = np.asarray(codes)
            report(names[codes.ravel()].tolist())
            return names[codes] if codes.ndim else str(names[codes])

        return named
