"""Tracing a function for one signature, and turning a plan's outputs into what the function returns."""

import contextlib
import enum
from collections.abc import Callable
from typing import Any

import numpy as np

from plait._device_array import DeviceArray, assign, is_writeable, overlap, view
from plait._errors import InputError
from plait._jit import trees
from plait._jit.dispatch import Value
from plait._jit.libraries import Status
from plait._jit.scalars import NUMBERS, Scalar
from plait._jit.signature import Call, Layout
from plait._jit.trace import ACTIVE, Core, Trace, escaped
from plait._jit.traced import Complex, Traced, lift, real_dtype, wrap
from plait._jit.trees import Tree


class _Source(enum.Enum):
    output = enum.auto()
    tape = enum.auto()
    constant = enum.auto()


class Binding:
    """How the arguments and results of a call correspond to the inputs and outputs of its plan."""

    def __init__(self, function: Callable[..., Any], call: Call, trace: Trace, pins_floats: bool) -> None:
        self.tape = trace.tape
        self._outputs: list[bool] = []  # whether each is complex
        self._assigned: list[tuple[int, int]] = []  # an array among the arguments, and the output for it
        token = ACTIVE.set(trace)
        try:
            self._trace(function, call, trace, pins_floats)
        except ValueError as error:
            # NumPy reports a failed conversion as "setting an array element with a sequence".
            if isinstance(error.__cause__, InputError):
                raise InputError(*error.__cause__.args).with_traceback(error.__traceback__) from None
            raise
        finally:
            ACTIVE.reset(token)
            trace.scope.is_open = False
        is_one_array = self._structure is None and self._results == [(_Source.output, 0, None)]
        self._is_simple = is_one_array and self._outputs == [False] and not self._assigned

    def _trace(self, function: Callable[..., Any], call: Call, trace: Trace, pins_floats: bool) -> None:
        leaves = list(call.leaves)
        arrays = [_argument(trace, leaves[place], layout) for place, layout in call.layouts()]
        for (place, _), array in zip(call.layouts(), arrays, strict=True):
            leaves[place] = array
        for place, leaf in enumerate(leaves):
            if type(leaf) in (float, complex):
                scalar = Scalar(trace, trace.tape.argument(leaf))
                leaves[place] = scalar.pinned() if pins_floats else scalar
        tree = trees.unflatten(call.structure, iter(leaves))
        returned: list[Any] = []
        self._structure = trees.flatten(function(*tree[0], **tree[1]), returned)

        after: list[Any] = []
        if trees.flatten(tree, after) != call.structure or any(
            a is not b for a, b in zip(leaves, after, strict=True)
        ):
            raise InputError(
                "a jitted function cannot change a list, a dict or a dataclass that it was given; "
                "return a new one, or assign to the array in it, as in state['x'][...] = value"
            )
        numbers: dict[int, tuple[int, Traced]] = {}  # by id, which holding the array keeps unique

        def output(array: Value) -> int:
            if id(array) not in numbers:
                numbers[id(array)] = len(self._outputs), array
                trace.graph._core.output(f"output{len(self._outputs)}", array.core)
                self._outputs.append(isinstance(array, Complex))
            return numbers[id(array)][0]

        self._results = [_result(leaf, trace, output) for leaf in returned]
        for i, array in enumerate(arrays):
            for part in array.parts:
                part.storage.check_readable()
            if any(part.storage.version for part in array.parts):
                self._assigned.append((i, output(array)))

    def check_assignable(self, call: Call) -> None:
        """The function writes to some of its arguments, as NumPy would."""
        if not self._assigned:
            return
        arrays = call.originals()
        for i, _ in self._assigned:
            if isinstance(arrays[i], DeviceArray) and call.layouts()[i][1] is Layout.transposed:
                raise InputError("the function assigns to a transposed argument on a GPU; pass a copy")
            if not is_writeable(arrays[i]):
                raise InputError("the function assigns to an argument that is read-only; assign to a .copy()")
            if any(j != i and _share_memory(arrays[i], other) for j, other in enumerate(arrays)):
                raise InputError("the function assigns to an argument that overlaps another; pass a .copy()")

    def results(self, call: Call, outputs: list[Any], values: list[Any]) -> Tree:
        """`values` are the tape's."""
        if self._is_simple:
            return outputs[0]
        for i, is_complex in enumerate(self._outputs):
            if is_complex:
                outputs[i] = _as_complex(outputs[i])
        for i, number in self._assigned:
            if isinstance(argument := call.originals()[i], DeviceArray):
                assign(argument, outputs[number])
            else:
                argument[...] = outputs[number]
        leaves = []
        for source, item, finish in self._results:
            if source is not _Source.constant:
                item = outputs[item] if source is _Source.output else values[item]
            leaves.append(item if finish is None else finish(item))
        return trees.unflatten(self._structure, iter(leaves))


def trace_call(function: Callable[..., Any], call: Call) -> tuple[Binding, Trace]:
    """Some code takes only a true float. It gets one on a second try, and a plan for each value."""
    if call.floats:
        with contextlib.suppress(Exception):
            return Binding(function, call, trace := Trace(), pins_floats=False), trace
    return Binding(function, call, trace := Trace(), pins_floats=True), trace


def _share_memory(a: Value, b: Value) -> bool:
    return type(a) is type(b) and (overlap if isinstance(a, DeviceArray) else np.shares_memory)(a, b)


def _as_complex(pairs: Value) -> Value:
    dtype, shape = f"c{2 * pairs.dtype.itemsize}", pairs.shape[:-1]
    if isinstance(pairs, DeviceArray):
        return view(pairs, shape, dtype)
    return pairs.reshape(-1).view(dtype).reshape(shape)


def _argument(trace: Trace, value: Value, layout: Layout) -> Value:
    dtype, shape = value.dtype.newbyteorder("="), value.shape[:: -1 if layout is Layout.transposed else 1]
    is_complex = dtype.kind == "c"
    core: Core = trace.input(real_dtype(dtype), (*shape, 2) if is_complex else shape)
    array = Complex.unpack(core) if is_complex else wrap(core)
    for part in array.parts:
        part.storage.is_row_major = layout is not Layout.other
        part.storage.has_gaps |= layout is Layout.other
    return array.T if layout is Layout.transposed else array


def _result(leaf: Value, trace: Trace, output: Callable[[Value], int]) -> tuple[_Source, Any, Any]:
    if isinstance(leaf, Status):
        return _Source.output, output(leaf.codes()), leaf.naming()
    if isinstance(leaf, Traced):
        return _Source.output, output(leaf), None
    if isinstance(leaf, Scalar):
        if leaf.trace is not trace:
            raise escaped()
        return _Source.tape, leaf.slot, None
    if isinstance(leaf, np.ndarray) and leaf.dtype.kind in "biufc":
        return _Source.output, output(lift(leaf)), None
    if leaf is None or isinstance(leaf, (*NUMBERS, str, bytes, enum.Enum, np.dtype)):
        return _Source.constant, leaf, None
    raise InputError(
        f"a jitted function returns arrays and numbers, in tuples, lists, dicts or dataclasses, "
        f"not {type(leaf).__name__}"
    )
