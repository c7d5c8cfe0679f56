"""Arguments as the extension takes them."""

from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from plait import _checks
from plait._arrays import Array, SupportsDLPack, as_dense, dtype_name
from plait._errors import InputError

# Each is in the order of its enumeration in C++.
Task = Literal["mar", "map", "pr"]
Method = Literal["auto", "bp", "exact", "brute"]
Schedule = Literal["colored", "parallel"]
Scale = Literal["potentials", "logs", "costs"]

Numbers = ArrayLike | SupportsDLPack


def choice(value: object, name: str, choices: object) -> int:
    names = get_args(choices)
    if not isinstance(value, str) or value not in names:
        raise InputError(f"{name} must be one of {', '.join(map(repr, names))}, not {value!r}")
    return names.index(value)


def numbers(value: object, name: str) -> Array:
    """An array, a number, or nested lists of numbers."""
    if isinstance(value, (list, tuple, range, int, float)):
        try:
            value = np.asarray(value)
        except ValueError:
            raise InputError(f"the lists in {name} must be of one length") from None
    return as_dense(value, name)


def settings(
    task: Task,
    method: Method,
    dtype: DTypeLike,
    schedule: Schedule,
    damping: float,
    tol: float,
    max_iter: int,
    iterations: int | None,
) -> tuple[int, int, str, int, float, float, int, int | None]:
    return (
        choice(task, "task", Task),
        choice(method, "method", Method),
        dtype_name(dtype),
        choice(schedule, "schedule", Schedule),
        _real(damping, "damping"),
        _real(tol, "tol"),
        _checks.integer(max_iter, "max_iter"),
        None if iterations is None else _checks.integer(iterations, "iterations"),
    )


def _real(value: object, name: str) -> float:
    if isinstance(value, (float, np.floating)):
        return float(value)
    if isinstance(value, bool) or not isinstance(value, (int, np.integer)):
        raise InputError(f"{name} must be a number, not {value!r}")
    return float(_checks.integer(value, name))
