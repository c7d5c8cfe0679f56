"""What belongs to a Graph, and the lock that lets threads share it.

A Graph in C++ takes one thread at a time, and the GIL is not enough, since compiling releases it.
"""

from collections.abc import Callable
from typing import Any, Generic, TypeAlias, TypeVar

from plait import _core
from plait._errors import InputError

GraphLock: TypeAlias = _core.Lock | None
"""One for each Graph. An empty Program belongs to no Graph yet, and has None."""

_Core = TypeVar("_Core")
_Result = TypeVar("_Result")
_Self = TypeVar("_Self", bound="Handle[Any]")


class Handle(Generic[_Core]):
    """An object of the extension, with its Graph's lock."""

    _core: _Core
    _lock: GraphLock

    def __init__(self) -> None:
        raise InputError(f"a {type(self).__name__} cannot be made directly: it comes from a Graph")

    @classmethod
    def _of(cls: type[_Self], core: object, lock: GraphLock) -> _Self:
        handle = object.__new__(cls)
        handle._core, handle._lock = core, lock
        return handle

    @classmethod
    def _check(cls: type[_Self], value: object, name: str) -> _Self:
        if not isinstance(value, cls):
            raise InputError(f"{name} must be a plait.{cls.__name__}, not {type(value).__name__}")
        return value

    def _call(self, method: Callable[..., _Result], *arguments: object) -> _Result:
        return call(method, self, *arguments)[0]


def call(function: Callable[..., _Result], *arguments: object) -> tuple[_Result, GraphLock]:
    """Calls the extension under the lock of the handles in `arguments`, and returns that lock too."""
    locks: set[GraphLock] = set()
    cores = [_unwrap(argument, locks) for argument in arguments]
    locks.discard(None)
    if len(locks) > 1:
        raise InputError(f"{function.__name__} was given parts of different Graphs")
    if (lock := next(iter(locks), None)) is None:
        return function(*cores), None
    with lock:
        return function(*cores), lock


def _unwrap(value: object, locks: set[GraphLock]) -> object:
    if isinstance(value, Handle):
        locks.add(value._lock)
        return value._core
    if isinstance(value, list):
        return [_unwrap(item, locks) for item in value]
    if isinstance(value, dict):
        return {key: _unwrap(item, locks) for key, item in value.items()}
    return value
