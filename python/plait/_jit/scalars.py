"""A float that was passed to a jitted function. A new value needs no new plan, unless Python looks at it."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from plait._jit import dispatch, trees
from plait._jit.dispatch import Value
from plait._jit.trace import ACTIVE, Trace, escaped

NUMBERS = (bool, int, float, complex, np.number, np.bool_)


class Scalar:
    """A Python or NumPy number on the trace's tape."""

    __slots__ = ("slot", "trace")
    __array_ufunc__ = dispatch.array_ufunc

    def __init__(self, trace: Trace, slot: int) -> None:
        self.trace, self.slot = trace, slot

    @property
    def example(self) -> Value:
        """Its value in the call that is being traced. Only the type is the same in every call."""
        return self.trace.tape.values[self.slot]

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that isinstance(dt, float) holds. Subclassing float would let C code read the value unseen."""
        return type(self.example)

    def pinned(self, function: Callable[[Any], Any] = lambda value: value) -> Value:
        """A function of its value, on which the plan depends from now on."""
        if ACTIVE.get() is not self.trace:
            raise escaped()
        tape = self.trace.tape
        return tape.values[tape.compute(function, self.slot, is_guard=True)]

    def __array_function__(self, function: Value, types: Value, arguments: Value, keywords: Value) -> Value:
        """A function from numbers to a number goes on the tape."""
        structure, leaves = trees.flatten((arguments, keywords))

        def flat(*values: Value) -> Value:
            positional, named = trees.unflatten(structure, iter(values))
            return function(*positional, **named)

        if all(isinstance(leaf, (Scalar, *NUMBERS)) for leaf in leaves):
            examples = [leaf.example if isinstance(leaf, Scalar) else leaf for leaf in leaves]
            if isinstance(flat(*examples), (np.number, np.bool_)):
                return compute(flat, *leaves)
        return dispatch.array_function(self, function, types, arguments, keywords)

    def __array__(self, dtype: Value = None, copy: object = None) -> Value:
        return np.array(self.pinned(), dtype)

    def __getattr__(self, name: str) -> Value:
        if name.startswith("_") or not hasattr(self.example, name):
            raise AttributeError(f"{type(self.example).__name__!r} object has no attribute {name!r}")
        if name in ("real", "imag"):
            return compute(operator.attrgetter(name), self)
        return getattr(self.pinned(), name)

    def __format__(self, spec: str) -> str:
        return format(self.example, spec)

    def __repr__(self) -> str:
        return str(self.example)

    def __round__(self, digits: int | None = None) -> Value:
        return self.pinned(lambda value: round(value, digits))

    def __divmod__(self, other: Value) -> tuple[Value, Value]:
        return self // other, self % other

    def __rdivmod__(self, other: Value) -> tuple[Value, Value]:
        return other // self, other % self


def compute(function: Callable[..., Any], *operands: Value) -> Scalar:
    """Records a function of numbers and Scalars."""
    trace = ACTIVE.get()
    if trace is None or any(isinstance(each, Scalar) and each.trace is not trace for each in operands):
        raise escaped()
    slots = [each.slot if isinstance(each, Scalar) else trace.tape.constant(each) for each in operands]
    return Scalar(trace, trace.tape.compute(function, *slots))


def pin(value: Value) -> Value:
    """A plain number in place of a Scalar, also in a list or a tuple."""
    if type(value) in (list, tuple):
        return type(value)(map(pin, value))
    return value.pinned() if isinstance(value, Scalar) else value


def _operator(name: str, is_reflected: bool = False) -> Callable[..., Any]:
    function = getattr(operator, f"__{name}__")

    def method(*operands: Value) -> Value:
        if not all(isinstance(each, (Scalar, *NUMBERS)) for each in operands):
            return NotImplemented
        return compute(function, *(operands[::-1] if is_reflected else operands))

    return method


def _conversion(function: Callable[[Any], Any]) -> Callable[[Scalar], Any]:
    return lambda self: self.pinned(function)


for _name in [*dispatch.ARITHMETIC, *dispatch.COMPARISONS, *dispatch.UNARY]:
    setattr(Scalar, f"__{_name}__", _operator(_name))
for _name in dispatch.ARITHMETIC:
    setattr(Scalar, f"__r{_name}__", _operator(_name, is_reflected=True))
_CONVERSIONS: list[Any] = [bool, int, float, complex, operator.index, math.floor, math.ceil, math.trunc]
for _function in _CONVERSIONS:
    setattr(Scalar, f"__{_function.__name__}__", _conversion(_function))
Scalar.__hash__ = lambda self: hash(self.pinned())  # type: ignore[method-assign, attr-defined]
