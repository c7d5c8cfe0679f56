"""plait.iterate: a loop whose body is traced once."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from plait import _checks, _core
from plait._core import jit as extension
from plait._errors import InputError
from plait._jit import trees
from plait._jit.dispatch import Value
from plait._jit.scalars import NUMBERS, Scalar, pin
from plait._jit.trace import ACTIVE, Trace
from plait._jit.traced import INT64, Traced, fresh, is_weak, join, lift, wrap
from plait._jit.trees import Tree

_State = TypeVar("_State")

_SHARED = (
    "plait.iterate gave arrays that share memory, and one of them has been assigned to; "
    "have the step return a .copy()"
)


def iterate(step: Callable[..., _State], state: _State, times: Value) -> _State:
    """Applies `step` to a copy of `state`, then to what that returns, and so on, `times` in all.

    Inside a jitted function it is a compiled loop, and `times` may be traced. Elsewhere it is Python's.

    Args:
        step: Takes the state, or the items of a tuple as separate arguments, and returns the next state.
        state: An array or a number, or a tuple, list or dict of them.
    """
    if not callable(step):
        raise InputError(f"step must be a function, not {type(step).__name__}")
    if isinstance(times, Traced):
        if times.shape or times.dtype.kind not in "iu":
            raise InputError(f"times must be one integer, not {times}")
    else:
        times = times[()] if isinstance(times, np.ndarray) else pin(times)
        times = _checks.integer(times, "times", range(2**63))
    advance: Callable[[Tree], Tree] = (lambda items: step(*items)) if _takes_items(step, state) else step
    structure, leaves = trees.flatten(state)
    leaves = [leaf.copy() if _is_mutable(leaf) else leaf for leaf in leaves]
    if (trace := ACTIVE.get()) is not None:
        return _trace_loop(trace, advance, structure, leaves, times)  # type: ignore[no-any-return]
    state = trees.unflatten(structure, iter(leaves))
    for _ in range(times):
        state = advance(state)
    return state


def _is_mutable(leaf: Value) -> bool:
    return not leaf.is_scalar if isinstance(leaf, Traced) else isinstance(leaf, np.ndarray)


def _takes_items(step: Callable[..., Any], state: object) -> bool:
    if not isinstance(state, (tuple, list)):
        return False
    try:
        inspect.signature(step).bind(state)
    except TypeError:
        return True
    except ValueError:  # a built-in may have no signature
        pass
    return False


def _trace_loop(
    trace: Trace, step: Callable[[Tree], Tree], structure: trees.Structure, leaves: list[Any], times: Value
) -> Tree:
    """A turn that changes the state's types, as from the number 0 to an array, is run before the loop."""
    state = [_carried(leaf) for leaf in leaves]
    # A change of type may pass from each part of the state to the next, one turn at a time.
    for turns_done in range(len(state) + 3):
        if not isinstance(times, Traced) and times == turns_done:
            return trees.unflatten(structure, iter(state))
        turn = _Turn(trace, step, structure, state)
        if turn.change is None:
            turn.repeat(times - turns_done)
            return trees.unflatten(structure, iter(turn.final_state()))
        if isinstance(times, Traced):
            break
        trace.emit(_core.append, turn.body._core)
        structure, state = turn.structure, turn.final_state()
    raise InputError(f"the state of plait.iterate must keep its shapes and types, but {turn.change}")


class _Turn:
    """One call of the step, on variables that start with the values of `state`."""

    def __init__(
        self, trace: Trace, step: Callable[[Tree], Tree], structure: trees.Structure, state: list[Any]
    ) -> None:
        self._trace = trace
        self._variables = [[trace.variable(part.dtype, part.shape) for part in each.parts] for each in state]
        for each, variables in zip(state, self._variables, strict=True):
            for part, variable in zip(each.parts, variables, strict=True):
                trace.emit(_core.copy, part.core, variable)
        with trace.nested() as self.body:
            given = [_like(*pair) for pair in zip(state, self._variables, strict=True)]
            self.structure, returned = trees.flatten(step(trees.unflatten(structure, iter(given))))
            self._next = [_carried(leaf) for leaf in returned]
            self._values = [[part.core for part in each.parts] for each in self._next]
            self.change = (
                _change(given, self._next) if self.structure == structure else "its structure changes"
            )
            self._roots = [each.parts[0].storage.root for each in self._next]
            for before, root in zip(given, self._roots, strict=False):
                is_shared = root.scope is not trace.scope or self._roots.count(root) > 1
                if is_shared and any(part.storage.version for part in before.parts):
                    raise InputError(_SHARED)

    def repeat(self, times: Value) -> None:
        trace = self._trace
        pairs = [
            pair
            for values, variables in zip(self._values, self._variables, strict=True)
            for pair in zip(values, variables, strict=True)
            if pair[0] is not pair[1]
        ]
        trace.label()
        extension.copy_together(self.body._core, [pair[0] for pair in pairs], [pair[1] for pair in pairs])
        self._values = self._variables
        if not isinstance(times, Traced):
            trace.emit(_core.repeat, times, self.body._core)
            return
        left, test = trace.variable(INT64, ()), _core.Program()
        trace.emit(_core.copy, lift(times, INT64).core, left)
        _core.copy(self.body._core, _core.sub(self.body._core, left, 1), left)
        trace.emit(_core.repeat_while, test, _core.less(test, 0, left), self.body._core)

    def final_state(self) -> list[Any]:
        state = [_like(*pair) for pair in zip(self._next, self._values, strict=True)]
        owners = {root: root for root in self._roots if root.scope.is_open}
        for each, root in zip(state, self._roots, strict=True):
            storage = each.parts[0].storage
            if owners.setdefault(root, storage) is not storage:
                storage.may_alias(owners[root], _SHARED)
        return state


def _carried(leaf: Value) -> Value:
    if isinstance(leaf, Traced):
        return leaf
    if not isinstance(leaf, (Scalar, np.ndarray, *NUMBERS)):
        raise InputError(
            f"the state of plait.iterate, which the step must return, holds arrays and numbers, "
            f"not {type(leaf).__name__}"
        )
    array = fresh(lift(leaf))
    array.is_weak = is_weak(leaf)
    return array


def _like(model: Value, cores: list[Any]) -> Value:
    array = join([wrap(core) for core in cores])
    array.is_weak = model.is_weak
    for part in array.parts:
        part.storage.is_row_major = model._is_row_major
    return array


def _change(before: list[Any], after: list[Any]) -> str | None:
    for old, new in zip(before, after, strict=True):
        if (old.dtype, old.shape, old.is_weak) != (new.dtype, new.shape, new.is_weak):
            old, new = ("a Python number" if each.is_weak else repr(each) for each in (old, new))
            return f"{old} becomes {new}"
    return None
