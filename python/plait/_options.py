"""The keyword arguments of whatever compiles."""

from typing import Literal

import numpy as np

from plait._errors import InputError

Math = Literal["strict", "fast"]
Options = tuple[str, int, bool, int]


def check_options(device: object, threads: object, math: object, max_memory: object = None) -> Options:
    """The options in the form that the extension takes, which is also fit to be a key."""
    if not isinstance(device, str) or not device.isprintable():
        raise InputError(f"device must be a name from plait.devices(), not {device!r}")
    if not isinstance(math, str) or math not in ("strict", "fast"):
        raise InputError(f"math must be 'strict' or 'fast', not {math!r}")
    return device, _count("threads", threads, 2**31), math == "fast", _count("max_memory", max_memory, 2**64)


def _count(name: str, value: object, limit: int) -> int:
    if value is None:
        return 0
    if isinstance(value, bool) or not isinstance(value, (int, np.integer)):
        raise InputError(f"{name} must be an integer or None, not {value!r}")
    if not 0 <= value < limit:
        raise InputError(f"{name}={value} is out of range")
    return int(value)
