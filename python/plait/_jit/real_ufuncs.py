"""The ufuncs of NumPy and scipy.special on booleans, integers and floats."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from plait import _core
from plait._errors import InputError
from plait._jit.dispatch import Value
from plait._jit.traced import BOOL, Traced, emit, lift
from plait._jit.ufuncs import define

# Up to this exponent, a power by squaring is within a few units in the last place.
_MOST_SQUARED = 16


def _op(name: str) -> Callable[..., Any]:
    op = getattr(_core, name)
    return lambda *operands: emit(op, *map(lift, operands))


def _same(x: Value) -> Value:
    return x


def _truth(x: Value) -> Value:
    return lift(x, BOOL)


def _filled(value: object) -> Callable[[Value], Value]:
    return lambda x: np.full_like(x, value, dtype=BOOL)


def constant_of(x: Value) -> Value:
    """The Python number in `x`, if that is one known value, and otherwise None."""
    return None if isinstance(x, Traced) or x.ndim > 0 else x.item()


def by_squaring(x: Value, exponent: int) -> Value:
    if exponent < 2:
        return x if exponent == 1 else np.ones_like(x)
    half = by_squaring(x, exponent // 2)
    return half * half * x if exponent % 2 else half * half


def _float_power(x: Value, y: Value) -> Value:
    exponent = constant_of(y)
    if exponent is None or not abs(exponent) <= _MOST_SQUARED or exponent % 0.5 != 0:
        return _op("pow")(x, y)
    whole = int(abs(exponent))
    if exponent % 1 == 0:
        power = by_squaring(x, whole)
    else:
        # The root of -0 is -0, whose sign only an odd power cancels.
        root = np.sqrt(x) if whole % 2 or exponent == 0.5 else abs(np.sqrt(x))
        power = by_squaring(x, whole) * root if whole else root
    return 1 / power if exponent < 0 else power


def _integer_power(x: Value, y: Value) -> Value:
    if not isinstance(y, Traced) and (y < 0).any():
        raise InputError("integers to negative integer powers are not allowed; convert the base with .astype")
    exponent = constant_of(y)
    return _op("pow")(x, y) if exponent is None else by_squaring(x, exponent)


def _divisor(b: Value) -> Value:
    """NumPy's integer quotient and remainder by zero are zero, where Plait's are errors."""
    return np.where(b == 0, np.ones((), b.dtype), b)


def _unless_by_zero(b: Value, result: Value) -> Value:
    return np.where(b == 0, 0, result) if isinstance(b, Traced) or not b.all() else result


def _is_power_of_two(b: Value) -> bool:
    number = constant_of(b)
    return number is not None and number > 0 and number & (number - 1) == 0


def _is_on_wrong_side(rest: Value, b: Value) -> Value:
    """Whether the remainder of truncating division has the other sign than the divisor."""
    if (number := constant_of(b)) is not None:
        return rest > 0 if number < 0 else rest < 0
    return (rest != 0) & ((rest < 0) != (b < 0))


def _remainder(a: Value, b: Value) -> Value:
    if b.dtype.kind != "f" and _is_power_of_two(b):
        return a & (b - 1)
    rest = np.fmod(a, b)
    if b.dtype.kind == "u":
        return rest
    rest = np.where(_is_on_wrong_side(rest, b), rest + b, rest)
    return np.copysign(rest, b) if b.dtype.kind == "f" else rest


def _integer_quotient(a: Value, b: Value) -> Value:
    if _is_power_of_two(b):
        return a >> (int(b).bit_length() - 1)
    quotient = _op("div")(a, _divisor(b))
    if b.dtype.kind == "i":
        quotient = quotient - _is_on_wrong_side(a - quotient * b, b)
    return _unless_by_zero(b, quotient)


def _float_quotient(a: Value, b: Value) -> Value:
    """From the exact remainder, since a / b may round up to a whole number."""
    rest = np.fmod(a, b)
    quotient = np.rint((a - rest) / b) - _is_on_wrong_side(rest, b)
    return np.where(b == 0, a / b, np.where(quotient == 0, np.copysign(quotient, a / b), quotient))


def _shift(name: str, a: Value, b: Value) -> Value:
    unsigned = np.dtype(f"u{a.dtype.itemsize}")
    return _op(name)(lift(a, unsigned), lift(b, unsigned)).astype(a.dtype, copy=False)


def _signed_right_shift(a: Value, b: Value) -> Value:
    signs = -lift(a < 0, a.dtype)
    return _shift("shift_right", a ^ signs, b) ^ signs


def _signbit(x: Value) -> Value:
    if isinstance(x, Traced):
        return np.less(x, 0) | (np.divide(1, x) < 0)
    return np.signbit(x)


def _copysign(a: Value, b: Value) -> Value:
    if constant_of(b) is not None:
        return -abs(a) if np.signbit(b) else abs(a)
    return np.where(_signbit(b), -abs(a), abs(a))


def _hypot(a: Value, b: Value) -> Value:
    """Scaling by a power of two is exact, and keeps the squares from overflowing or vanishing."""
    large = np.maximum(abs(a), abs(b))
    step = a.dtype.type(2.0 ** (np.finfo(a.dtype).maxexp * 3 // 4))
    bound = 2.0 ** (np.finfo(a.dtype).maxexp * 3 // 8)
    scale = np.where(large > bound, 1 / step, np.where(large < 1 / bound, step, 1))
    length = np.sqrt(np.square(a * scale) + np.square(b * scale)) / scale
    return np.where(np.isinf(a) | np.isinf(b), np.inf, length)


def _logaddexp(a: Value, b: Value, unit: float = 1) -> Value:
    """`unit` is the natural logarithm of the base."""
    gap = np.where(a == b, 0, -abs(a - b))  # equal infinities have no difference
    return np.maximum(a, b) + (np.log1p(np.exp(gap)) if unit == 1 else np.log1p(np.exp(gap * unit)) / unit)


def _logarithm(base: int, x: Value) -> Value:
    """Exact at the powers of the base, on which floor(log10(x)) and its like depend."""
    estimate = np.log(x) / math.log(base)
    nearest = np.rint(estimate)
    is_near = abs(estimate - nearest) <= 2 * np.finfo(x.dtype).eps * abs(nearest)
    return np.where(is_near, nearest, estimate)


def _cbrt(x: Value) -> Value:
    """A step of Newton's method removes the error of the rounded exponent."""
    root = np.copysign(abs(x) ** (1 / 3), x)
    return np.where((x == 0) | np.isinf(x), x, root + (x / (root * root) - root) / 3)


def _modf(x: Value) -> tuple[Value, Value]:
    whole = np.trunc(x)
    return np.copysign(np.where(np.isinf(x), 0, x - whole), x), whole


def _times_unless_zero(x: Value, y: Value, logarithm: Value) -> Value:
    return np.where((x == 0) & (y == y), 0, x * logarithm)


def _relative_entropy(x: Value, y: Value) -> Value:
    edge = np.where((x == 0) & (y >= 0), np.zeros((), x.dtype), np.inf)
    return np.where(((x > 0) & (y > 0)) | np.isnan(x) | np.isnan(y), x * np.log(x / y), edge)


def _logit(p: Value) -> Value:
    return np.where(abs(p - 0.5) < 0.25, 2 * np.arctanh(2 * p - 1), np.log(p / (1 - p)))


define(
    "biuf",
    {
        "equal": _op("equal"),
        "not_equal": lambda a, b: ~_op("equal")(a, b),
        "less": _op("less"),
        "less_equal": _op("less_equal"),
        "greater": lambda a, b: _op("less")(b, a),
        "greater_equal": lambda a, b: _op("less_equal")(b, a),
        "maximum": _op("maximum"),
        "minimum": _op("minimum"),
        "conjugate": _same,
        "positive": _same,
    },
)
define(
    "biufc",
    {
        "logical_and": lambda a, b: _op("logical_and")(_truth(a), _truth(b)),
        "logical_or": lambda a, b: _op("logical_or")(_truth(a), _truth(b)),
        "logical_xor": lambda a, b: _truth(a) != _truth(b),
        "logical_not": lambda x: _op("logical_not")(_truth(x)),
    },
)
define(
    "biu",
    {
        **dict.fromkeys(["floor", "ceil", "trunc"], _same),
        "fmax": np.maximum,
        "fmin": np.minimum,
        "isnan": _filled(False),
        "isinf": _filled(False),
        "isfinite": _filled(True),
    },
)
define(
    "b",
    {
        "absolute": _same,
        "add": np.logical_or,
        "multiply": np.logical_and,
        "bitwise_and": np.logical_and,
        "bitwise_or": np.logical_or,
        "bitwise_xor": np.not_equal,
        "invert": np.logical_not,
    },
)
define(
    "iuf",
    {
        "add": _op("add"),
        "subtract": _op("sub"),
        "multiply": _op("mul"),
        "negative": _op("neg"),
        "absolute": _op("abs"),
        "square": lambda x: x * x,
        "remainder": _remainder,
        "divmod": lambda a, b: (a // b, a % b),
    },
)
define(
    "iu",
    {
        **{name: _op(name) for name in ["bitwise_and", "bitwise_or", "bitwise_xor"]},
        "invert": lambda x: x ^ ~np.zeros((), x.dtype),
        "left_shift": functools.partial(_shift, "shift_left"),
        "floor_divide": _integer_quotient,
        "fmod": lambda a, b: _op("rem")(a, _divisor(b)),
        "power": _integer_power,
        "sign": lambda x: (x > 0).astype(x.dtype) - (x < 0),
    },
)
define("u", {"right_shift": _op("shift_right")})
define("i", {"right_shift": _signed_right_shift})
define(
    "f",
    {
        **{name: _op(name) for name in ["sqrt", "exp", "expm1", "log", "log1p", "floor", "ceil"]},
        **{name: _op(name) for name in ["sin", "cos", "tan", "sinh", "cosh", "tanh", "erf", "erfc"]},
        **{f"arc{name}": _op(f"a{name}") for name in ["sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh"]},
        **dict.fromkeys(["deg2rad", "radians"], lambda x: x * (math.pi / 180)),
        **dict.fromkeys(["rad2deg", "degrees"], lambda x: x * (180 / math.pi)),
        "divide": _op("div"),
        "fabs": _op("abs"),
        "fmod": _op("rem"),
        "rint": _op("round"),
        "power": _float_power,
        "float_power": _float_power,
        "floor_divide": _float_quotient,
        "reciprocal": lambda x: 1 / x,
        "trunc": lambda x: np.where(x < 0, np.ceil(x), np.floor(x)),
        "modf": _modf,
        "sign": lambda x: np.where(x > 0, 1, np.where(x < 0, -1, abs(x))),
        "signbit": _signbit,
        "copysign": _copysign,
        "heaviside": lambda x, at_zero: np.where(x == 0, at_zero, np.maximum(np.sign(x), 0)),
        "fmax": lambda a, b: np.where((a >= b) | np.isnan(b), a, b),
        "fmin": lambda a, b: np.where((a <= b) | np.isnan(b), a, b),
        "isnan": lambda x: x != x,
        "isinf": lambda x: abs(x) == np.inf,
        "isfinite": lambda x: abs(x) < np.inf,
        "hypot": _hypot,
        "cbrt": _cbrt,
        "exp2": lambda x: 2**x,
        "log2": functools.partial(_logarithm, 2),
        "log10": functools.partial(_logarithm, 10),
        "logaddexp": _logaddexp,
        "logaddexp2": lambda a, b: _logaddexp(a, b, math.log(2)),
        # The rest are SciPy's, and so are erf and erfc.
        "expit": _op("sigmoid"),
        "logit": _logit,
        "log_expit": lambda x: np.minimum(x, 0) - np.log1p(np.exp(-abs(x))),
        "ndtr": lambda x: 0.5 * _op("erfc")(x * -math.sqrt(0.5)),
        "exp10": lambda x: 10**x,
        "exprel": lambda x: np.where(x == 0, 1, np.where(x == np.inf, x, np.expm1(x) / x)),
        "xlogy": lambda x, y: _times_unless_zero(x, y, np.log(y)),
        "xlog1py": lambda x, y: _times_unless_zero(x, y, np.log1p(y)),
        "entr": lambda x: np.where(x < 0, -np.inf, -_times_unless_zero(x, x, np.log(x))),
        "rel_entr": _relative_entropy,
    },
)
