"""Arguments as the extension takes them, or an InputError that names the one at fault."""

import enum
import operator
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

import numpy as np

from plait._errors import InputError

Integers = int | Sequence[int]
Path = str | bytes | os.PathLike[str] | os.PathLike[bytes]

INT = range(-(2**31), 2**31)
INT64 = range(-(2**63), 2**63)
SIZE = range(2**64)

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


def integer(value: object, name: str, bounds: range = INT64) -> int:
    if isinstance(value, bool) or not isinstance(value, (int, np.integer)):
        raise InputError(f"{name} must be an integer, not {value!r}")
    if (number := operator.index(value)) not in bounds:
        raise InputError(f"{name}={number} is out of range")
    return number


def integers(values: Integers, name: str, bounds: range = INT64) -> tuple[int, ...]:
    """As in NumPy, one integer stands for a sequence of one."""
    if isinstance(values, (int, np.integer)):
        return (integer(values, name, bounds),)
    return tuple(integer(value, f"{name}[{i}]", bounds) for i, value in enumerate(items(values, name)))


def axis(value: object) -> int:
    return integer(value, "axis", INT)


def real(value: object, name: str) -> float:
    if isinstance(value, bool) or not isinstance(value, (int, float, np.integer, np.floating)):
        raise InputError(f"{name} must be a real number, not {value!r}")
    try:
        return float(value)
    except OverflowError:
        raise InputError(f"{name}={value} is out of range") from None


def choice(kind: type[enum.Enum], value: object, name: str) -> enum.Enum:
    """The member of one of the extension's enumerations that has the name `value`."""
    if not isinstance(value, str) or value not in kind.__members__:
        raise InputError(f"{name} must be one of {', '.join(map(repr, kind.__members__))}, not {value!r}")
    return kind[value]


def flag(value: object, name: str) -> bool:
    if not isinstance(value, (bool, np.bool_)):
        raise InputError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def text(value: object, name: str) -> str:
    if not isinstance(value, str):
        raise InputError(f"{name} must be a string, not {type(value).__name__}")
    try:
        value.encode()
    except UnicodeError as error:
        raise InputError(f"{name} is not valid Unicode: {error}") from None
    return value


def path(value: Path, caller: str) -> bytes:
    try:
        file = os.fsencode(value)
    except (TypeError, UnicodeError) as error:
        raise InputError(f"{caller} takes the path of a file: {error}") from None
    if b"\0" in file:
        raise InputError(f"{caller} takes the path of a file, not its contents: a path has no null bytes")
    return file


def items(values: Iterable[_Value], name: str) -> list[_Value]:
    """Refuses what can be iterated only by accident: the letters of a string, or a set in no order."""
    try:
        iterator = None if isinstance(values, (str, bytes, set, frozenset)) else iter(values)
    except TypeError:
        iterator = None
    if iterator is None:
        raise InputError(f"{name} must be a list, not {type(values).__name__}")
    return list(iterator)


def mapping(value: Mapping[_Key, _Value], name: str) -> Mapping[_Key, _Value]:
    if not isinstance(value, Mapping):
        raise InputError(f"{name} must be a dict, not {type(value).__name__}")
    return value
