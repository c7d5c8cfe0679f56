"""Tracing a function for one signature, and turning a plan's outputs into what the function returns."""

import contextlib
import enum
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from plait._arrays import Array
from plait._core import jit as extension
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


_Leaves = tuple[Any, ...]
_Prepared = tuple[list[Array], list[Any]]
"""The inputs that follow the arrays, and the values of the tape."""


class Variant(NamedTuple):
    """A plan, and what the extension calls round it. Most plans need neither function."""

    plan: extension.Plan
    prepare: Callable[[_Leaves], _Prepared | None] | None
    """Gives None if the plan does not suit the floats among the leaves."""
    finish: Callable[[_Leaves, tuple[Any, ...], _Prepared | None], Tree] | None
    """Makes the result of the outputs. Without it, that is the one output, or a tuple of several."""


class Binding:
    """How the arguments and results of a call correspond to the inputs and outputs of its plan."""

    def __init__(self, function: Callable[..., Any], call: Call, trace: Trace, pins_floats: bool) -> None:
        self.tape = trace.tape
        self._outputs: list[bool] = []  # whether each is complex
        self._assigned: list[tuple[int, int]] = []  # an array's place among the leaves, and its output
        self._layouts, self._floats = call.layouts, call.floats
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

    def variant(self, plan: extension.Plan, is_traced_call: bool = False) -> Variant:
        """The call that was traced needs no replay of the tape, which its side effects might fail."""
        count = len(self._outputs)
        is_plain = (
            self._structure == (None if count == 1 else (tuple, None, (None,) * count))
            and self._results == [(_Source.output, i, None) for i in range(count)]
            and not any(self._outputs)
            and not self._assigned
        )
        prepare = functools.partial(self._prepare, replays=False) if is_traced_call else self._prepare
        return Variant(
            plan, prepare if self.tape.values or self._assigned else None, None if is_plain else self._finish
        )

    def _trace(self, function: Callable[..., Any], call: Call, trace: Trace, pins_floats: bool) -> None:
        leaves = list(call.leaves)
        for place, layout in call.layouts.items():
            leaves[place] = _argument(trace, leaves[place], layout)
        for place in call.floats:
            scalar = Scalar(trace, trace.tape.argument(leaves[place]))
            leaves[place] = scalar.pinned() if pins_floats else scalar
        tree = trees.unflatten(call.structure, iter(leaves))
        self._structure, returned = trees.flatten(function(*tree[0], **tree[1]))

        structure, after = trees.flatten(tree)
        if structure != call.structure or any(a is not b for a, b in zip(leaves, after, strict=True)):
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
        for place in call.layouts:
            array = leaves[place]
            for part in array.parts:
                part.storage.check_readable()
            if any(part.storage.version for part in array.parts):
                self._assigned.append((place, output(array)))

    def _prepare(self, leaves: _Leaves, replays: bool = True) -> _Prepared | None:
        tape = self.tape
        values = tape.replay(map(leaves.__getitem__, self._floats)) if replays else tape.values
        if values is None:
            return None
        for place, _ in self._assigned:
            self._check_assignable(leaves, place)
        return tape.arrays(values), values

    def _check_assignable(self, leaves: _Leaves, place: int) -> None:
        array = leaves[place]
        if isinstance(array, DeviceArray) and self._layouts[place] is Layout.transposed:
            raise InputError("the function assigns to a transposed argument on a GPU; pass a copy")
        if not is_writeable(array):
            raise InputError("the function assigns to an argument that is read-only; assign to a .copy()")
        if any(other != place and _share_memory(array, leaves[other]) for other in self._layouts):
            raise InputError("the function assigns to an argument that overlaps another; pass a .copy()")

    def _finish(self, leaves: _Leaves, outputs: tuple[Any, ...], prepared: _Prepared | None) -> Tree:
        if any(self._outputs):
            outputs = tuple(
                _as_complex(output) if is_complex else output
                for output, is_complex in zip(outputs, self._outputs, strict=True)
            )
        for place, number in self._assigned:
            if isinstance(leaves[place], DeviceArray):
                assign(leaves[place], outputs[number])
            else:
                leaves[place][...] = outputs[number]
        values = prepared[1] if prepared else []
        results = []
        for source, item, finish in self._results:
            if source is not _Source.constant:
                item = outputs[item] if source is _Source.output else values[item]
            results.append(item if finish is None else finish(item))
        return trees.unflatten(self._structure, iter(results))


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
