"""Calling a ufunc: NumPy chooses the types, and a table gives the formula for them."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from plait._errors import InputError
from plait._jit import dispatch, scalars
from plait._jit.dispatch import Value, implements
from plait._jit.scalars import NUMBERS, Scalar
from plait._jit.trace import DType
from plait._jit.traced import BOOL, FLOAT32, FLOAT64, Traced, as_type, fresh, lift, operand, type_of

FORMULAS: dict[tuple[str, str], Callable[..., Any]] = {}
"""By a ufunc's name, and the kind of its first operand's type. The operands have the types of NumPy's loop,
and may be NumPy arrays. SciPy's ufuncs are known by name too, so it need not be imported."""

# These are single ops. Every other formula takes float16 as float32, and is rounded once.
_NOT_WIDENED = {
    "matmul",
    "add",
    "subtract",
    "multiply",
    "divide",
    "negative",
    "absolute",
    "maximum",
    "minimum",
}


def define(kinds: str, formulas: dict[str, Callable[..., Any]]) -> None:
    FORMULAS.update({(name, kind): formula for name, formula in formulas.items() for kind in kinds})


@implements("ufunc.__call__")
def call(
    ufunc: np.ufunc,
    *inputs: Value,
    out: tuple[Value, ...] = (),
    where: Value = True,
    dtype: Value = None,
    casting: str = "same_kind",
) -> Value:
    operands = [each[()] if type(each) is np.ndarray and not each.ndim else operand(each) for each in inputs]
    is_plain = not out and where is True and dtype is None
    if is_plain and ufunc.nout == 1 and all(isinstance(each, (Scalar, *NUMBERS)) for each in operands):
        return scalars.compute(ufunc, *operands)
    if ufunc in dispatch.COMPARISONS.values():
        operands = _comparable(*operands)
    elif ufunc is np.power:
        operands[1] = scalars.pin(operands[1])
    types = _resolve(ufunc, tuple(map(type_of, operands)), dtype, casting)
    results = _apply(ufunc, operands, types)
    if not out and where is not True:
        raise InputError(f"{ufunc.__name__} with `where` needs `out`; or write np.where(condition, a, b)")
    for i, target in enumerate(out):
        if target is not None:
            results[i] = _store(target, results[i], where, casting)
    return results[0] if ufunc.nout == 1 else tuple(results)


@implements("ufunc.outer")
def outer(ufunc: np.ufunc, a: Value, b: Value, **keywords: Value) -> Value:
    a, b = lift(a), lift(b)
    return ufunc(a[(..., *[None] * b.ndim)], b, **keywords)


@functools.cache
def _resolve(ufunc: Value, types: tuple[Any, ...], dtype: Value, casting: str) -> tuple[DType, ...]:
    """The types of the operands and results of the loop that NumPy would run."""
    if all(isinstance(each, type) for each in types):
        types = tuple(map(np.dtype, types))
    signature = {} if dtype is None else {"signature": (None,) * ufunc.nin + (np.dtype(dtype),) * ufunc.nout}
    try:
        return tuple(ufunc.resolve_dtypes(types + (None,) * ufunc.nout, casting=casting, **signature))
    except TypeError as error:
        raise InputError(str(error)) from None


def _apply(ufunc: np.ufunc, operands: list[Value], types: tuple[DType, ...]) -> list[Value]:
    name = ufunc.__name__
    formula = FORMULAS.get((name, types[0].kind))
    if formula is None:
        raise dispatch.unsupported(f"{name} of {types[0]}")
    converted = []
    for value, dtype in zip(operands, types, strict=False):
        if dtype.kind == "c" and name in ("multiply", "divide", "matmul") and _is_real(value):
            dtype = np.finfo(dtype).dtype  # which saves multiplying by zeros
        value = lift(value, dtype) if isinstance(value, (Traced, Scalar)) else as_type(value, dtype)
        converted.append(value.astype(FLOAT32) if dtype.char == "e" and name not in _NOT_WIDENED else value)
    results = formula(*converted)
    pairs = zip(results if ufunc.nout > 1 else [results], types[ufunc.nin :], strict=True)
    return [fresh(lift(result, dtype)) for result, dtype in pairs]


def _is_real(value: Value) -> bool:
    return np.dtype(type_of(value)).kind != "c"


def _comparable(*operands: Value) -> list[Value]:
    """NumPy compares integers exactly, even where no one type holds them both."""
    a, b = operands
    for number, array in (operands, (b, a)):
        if type(number) is int and isinstance(array, Traced) and array.dtype.kind in "iu":
            limits = np.iinfo(array.dtype)
            if not limits.min <= number <= limits.max:
                return [lift(each, FLOAT64) if each is array else np.inf * np.sign(each) for each in operands]
    types = [type_of(each) for each in operands]
    if not any(isinstance(each, type) for each in types):
        kinds = [each.kind for each in types]
        if sorted(kinds) == ["i", "u"] and types[kinds.index("u")].itemsize == 8:
            is_negative = lift(operands[kinds.index("i")]) < 0
            return [
                np.where(is_negative, int(kind == "u"), lift(each, np.dtype(np.uint64)))
                for each, kind in zip(operands, kinds, strict=True)
            ]
    return list(operands)


@implements("copyto")
def copyto(dst: Value, src: Value, casting: Value = "same_kind", where: Value = True) -> None:
    if not isinstance(dst, Traced):
        raise InputError(
            "a traced value cannot be written into a NumPy array; write a = a + b in place of a += b, "
            "or make the array with np.zeros(shape, like=x) or np.zeros_like(x)"
        )
    given = type_of(src := operand(src))
    given = np.result_type(dst.dtype, given()) if isinstance(given, type) else given
    if not np.can_cast(given, dst.dtype, casting):
        raise InputError(f"cannot store {given} in an array of {dst.dtype}; convert one of them with .astype")
    dst[...] = src if where is True else np.where(lift(where, BOOL), lift(src, dst.dtype), dst)


def _store(target: Value, result: Value, where: Value, casting: str) -> Value:
    if isinstance(target, Traced) and result.ndim > target.ndim:
        raise InputError(f"a result of shape {result.shape} does not fit an array of shape {target.shape}")
    copyto(target, result, casting, where)
    return target
