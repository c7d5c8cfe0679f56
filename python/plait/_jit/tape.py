"""Python's own arithmetic on the floats among the arguments, recorded so that each call can repeat it."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from plait._arrays import Array


class Tape:
    """Numbered values, the steps that compute them, and the conditions under which a plan holds."""

    def __init__(self) -> None:
        self.values: list[Any] = []
        self.inputs: list[tuple[int, np.dtype[Any]]] = []
        """The values that the plan takes, after the arrays."""
        self._arguments: list[int] = []
        self._steps: list[tuple[int, Callable[..., Any], tuple[int, ...], bool]] = []

    def constant(self, value: object) -> int:
        self.values.append(value)
        return len(self.values) - 1

    def argument(self, value: float | complex) -> int:
        self._arguments.append(self.constant(value))
        return self._arguments[-1]

    def compute(self, function: Callable[..., Any], *slots: int, is_guard: bool = False) -> int:
        """The result of a guard steers the trace, so the plan holds only where it comes out the same."""
        result = self.constant(function(*(self.values[slot] for slot in slots)))
        self._steps.append((result, function, slots, is_guard))
        return result

    def replay(self, arguments: Iterable[Any]) -> list[Any] | None:
        """The values for other arguments, or None if they would have been traced differently."""
        values = self.values.copy()
        for slot, argument in zip(self._arguments, arguments, strict=True):
            values[slot] = argument
        for slot, function, slots, is_guard in self._steps:
            traced, value = values[slot], function(*[values[each] for each in slots])
            # Unlike ==, repr tells -0.0 from 0.0, and matches NaN.
            if type(value) is not type(traced) or (is_guard and repr(value) != repr(traced)):
                return None
            values[slot] = value
        return values

    def arrays(self, values: list[Any]) -> list[Array]:
        return [np.array(values[slot], dtype) for slot, dtype in self.inputs]
