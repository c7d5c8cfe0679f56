"""The Graph and Program that a function is being traced into."""

import contextlib
import contextvars
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from plait import _core
from plait._arrays import Array, as_dense
from plait._core import jit as extension
from plait._errors import InputError
from plait._graph import Graph
from plait._jit.tape import Tape
from plait._program import Program

Core: TypeAlias = _core.Tensor
DType: TypeAlias = np.dtype[Any]
Line: TypeAlias = tuple[str, int]
Shape: TypeAlias = tuple[int, ...]

ACTIVE: contextvars.ContextVar["Trace | None"] = contextvars.ContextVar("trace", default=None)

_LIBRARIES = (f"{Path(__file__).parents[1]}/", f"{Path(np.__file__).parent}/")


class Scope:
    """The function's body, or a loop's. What is computed in one cannot be used after it."""

    def __init__(self) -> None:
        self.program = Program()
        self.is_open = True


class Trace:
    def __init__(self) -> None:
        self.graph = Graph()
        self.scope = Scope()
        self.tape = Tape()
        self.input_count = 0
        self.memo: dict[Any, Any] = {}
        """What a library has added to the Graph, and need not add again."""
        self.is_row_major = True
        """Whether NumPy would surely lay out the result of the call in progress row by row."""
        self._constants: dict[Any, tuple[Array, Core]] = {}
        self._line: Line | None = None

    def emit(self, op: Callable[..., Any], *arguments: object) -> Any:  # noqa: ANN401
        """Appends an op or a statement."""
        self.label()
        return op(self.scope.program._core, *arguments)

    def concat(self, parts: list[Core], axis: int, line: Line | None = None) -> Core:
        self.label(line)
        return _core.concat(parts, axis)

    def label(self, line: Line | None = None) -> None:
        """Names the work that follows after a line of the user's code, by default the one that is running."""
        if (line := line or users_line()) != self._line:
            self._line = line
            name = line[0].rpartition("/")[2].encode(errors="replace").decode()
            extension.set_label(self.graph._core, f"{name}:{line[1]}")

    def input(self, dtype: DType, shape: Shape) -> Core:
        self.input_count += 1
        return self.graph._core.input(f"input{self.input_count - 1}", dtype.name, shape)

    def variable(self, dtype: DType, shape: Shape) -> Core:
        return self.graph._core.variable(dtype.name, shape, "")

    def constant(self, array: Array) -> Core:
        """The array as it is now. What it repeats is stored once, and so is an array that is used again."""
        if array.ndim == 0:
            return self.graph._core.constant(as_dense(array, "a constant"), "")
        distinct = array[tuple(slice(None if stride else 1) for stride in array.strides)]
        values = as_dense(distinct, "a constant")
        bits = values.reshape(-1).view(f"u{values.itemsize}")
        if bits.size > 0 and bits[0] == bits[-1] and (bits == bits[0]).all():
            return self.constant(values.reshape(-1)[0, ...]).broadcast_to(array.shape)
        key = values.dtype, values.shape, bits[:: bits.size // 64 + 1].tobytes()
        known = self._constants.get(key)
        if known is None or not np.array_equal(known[0], bits):
            known = self._constants[key] = bits.copy(), self.graph._core.constant(values, "")
        return known[1].broadcast_to(array.shape)

    @contextlib.contextmanager
    def nested(self) -> Iterator[Program]:
        """Gathers what is traced meanwhile in a Program of its own."""
        outer, inner = self.scope, Scope()
        self.scope = inner
        try:
            yield inner.program
        finally:
            self.scope, inner.is_open = outer, False


def users_line() -> Line:
    """The innermost that is neither Plait's nor NumPy's."""
    frame = sys._getframe(1)
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_LIBRARIES):
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno


def current() -> Trace:
    trace = ACTIVE.get()
    if trace is None:
        raise escaped()
    return trace


def escaped() -> InputError:
    return InputError(
        "a traced array was used outside the function or the step that made it; "
        "return it from a jitted function, or make it a part of the state of plait.iterate"
    )
