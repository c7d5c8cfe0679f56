"""The tables through which NumPy's functions and Python's operators reach their traced versions."""

import inspect
import sys
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias, TypeVar

import numpy as np

from plait._errors import InputError
from plait._jit import rebinding
from plait._jit.trace import current

Value: TypeAlias = Any
"""Whatever NumPy takes as an array, traced or not."""
Axes: TypeAlias = Any
"""None, an axis, or several."""

_Function = TypeVar("_Function", bound=Callable[..., Any])

FUNCTIONS: dict[str, Callable[..., Any]] = {}
"""By their names under `numpy`, such as "sum" and "fft.rfft". A ufunc's method is, say, "ufunc.reduce"."""

ARITHMETIC = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "pow": np.power,
    "matmul": np.matmul,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}
COMPARISONS = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}
UNARY = {"neg": np.negative, "pos": np.positive, "abs": np.absolute, "invert": np.invert}

_SIZED_BY_DATA = {
    *("nonzero", "flatnonzero", "argwhere", "extract", "compress", "trim_zeros", "unique", "unique_values"),
    *("unique_counts", "unique_all", "unique_inverse", "union1d", "intersect1d", "setdiff1d", "setxor1d"),
}


def implements(*names: str) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        FUNCTIONS.update(dict.fromkeys(names, function))
        return function

    return register


def array_ufunc(_: object, ufunc: np.ufunc, method: str, *inputs: Value, **keywords: Value) -> Value:
    if "out" in keywords and rebinding.is_safe(sys.getrefcount(inputs[0]), inputs[0], sys._getframe(1)):
        target = call("array", inputs[:1], {})
        inputs, keywords["out"] = (target, *inputs[1:]), (target,)
    return call(f"ufunc.{method}", (ufunc, *inputs), keywords)


def array_function(
    _: object,
    function: Callable[..., Any],
    types: object,
    arguments: tuple[Any, ...],
    keywords: dict[str, Any],
) -> Value:
    return call(f"{function.__module__}.{function.__name__}".removeprefix("numpy."), arguments, keywords)


def call(name: str, arguments: tuple[Any, ...], keywords: Mapping[str, Any]) -> Value:
    function = FUNCTIONS.get(name)
    if function is None:
        raise sized_by_data(f"np.{name}") if name in _SIZED_BY_DATA else unsupported(f"np.{name}")
    trace = current()
    outer = trace.is_row_major
    trace.is_row_major = outer and are_row_major(arguments)
    try:
        if keywords and name != "ufunc.__call__" and "out" in keywords:
            return _call_into(function, arguments, **keywords)
        return function(*arguments, **keywords)
    except TypeError:
        _check_arguments(name, function, arguments, keywords)
        raise
    finally:
        trace.is_row_major = outer


def unsupported(what: str) -> InputError:
    return InputError(
        f"{what} cannot be traced; write it with other functions, or call it outside plait.jit "
        "and pass the result in"
    )


def sized_by_data(what: str) -> InputError:
    return InputError(
        f"the size of {what} depends on the data, so it cannot be traced; keep the shape with "
        "np.where(mask, x, 0), or reduce with np.sum(x, where=mask)"
    )


def are_row_major(values: Value) -> bool:
    for value in values:
        if isinstance(value, np.ndarray):
            if not value.flags.c_contiguous:
                return False
        elif isinstance(value, (list, tuple)):
            if not are_row_major(value):
                return False
        elif not getattr(value, "_is_row_major", True):
            return False
    return True


def _call_into(
    function: Callable[..., Any], arguments: tuple[Any, ...], out: Value, **keywords: Value
) -> Value:
    result = function(*arguments, **keywords)
    (out,) = out if isinstance(out, tuple) else (out,)
    if out is None:
        return result
    if out.shape != result.shape:
        raise InputError(f"out must have the shape {result.shape}, not {out.shape}")
    np.copyto(out, result)
    return out


def _check_arguments(
    name: str, function: Callable[..., Any], arguments: tuple[Any, ...], keywords: Mapping[str, Any]
) -> None:
    """NumPy takes some arguments that the traced version does not."""
    try:
        inspect.signature(function).bind(*arguments, **{k: v for k, v in keywords.items() if k != "out"})
    except TypeError as error:
        raise InputError(f"np.{name} cannot be traced with these arguments: {error}") from None
