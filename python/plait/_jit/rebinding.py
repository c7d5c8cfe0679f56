"""`total += x`, where `total` is a NumPy array and `x` is traced.

The array cannot hold the result, but the statement may give its name a traced array instead. That is what
NumPy would have done, so long as nothing else refers to the array.
"""

import dis
import functools
import sys
from types import FrameType

import numpy as np


def is_safe(references: int, array: object, caller: FrameType) -> bool:
    """`references` is the array's count on entry to `__array_ufunc__`, which `caller` has caused."""
    if type(array) is not np.ndarray or array.base is not None or not array.flags.writeable:
        return False
    instruction = dis.opname[caller.f_code.co_code[caller.f_lasti]]
    return instruction.startswith(("BINARY_OP", "INPLACE_")) and references <= _references_with_one_name()


class _Probe:
    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: object, **keywords: object) -> int:
        return sys.getrefcount(inputs[0])


@functools.cache
def _references_with_one_name() -> int:
    array = np.zeros(1)
    array += _Probe()  # type: ignore[call-overload]
    return int(array)
