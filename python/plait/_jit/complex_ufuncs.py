"""The ufuncs on complex numbers, in terms of their real and imaginary parts."""

import math

import numpy as np

from plait._jit.dispatch import Value, implements
from plait._jit.real_ufuncs import by_squaring, constant_of
from plait._jit.scalars import Scalar
from plait._jit.traced import Complex, lift, result_type
from plait._jit.ufuncs import define

# NumPy too multiplies out the whole powers below this.
_MOST_SQUARED = 100


def bilinear(product: Value, a: Value, b: Value) -> Value:
    """Extends a product of real arrays. At least one operand is complex."""
    if a.dtype.kind != "c":
        return Complex(product(a, b.real), product(a, b.imag))
    if b.dtype.kind != "c":
        return Complex(product(a.real, b), product(a.imag, b))
    return Complex(
        product(a.real, b.real) - product(a.imag, b.imag), product(a.real, b.imag) + product(a.imag, b.real)
    )


def _divide(a: Value, b: Value) -> Value:
    if b.dtype.kind != "c":
        return Complex(a.real / b, a.imag / b)
    # The divisor is scaled first, so that its squares neither overflow nor vanish.
    scale = np.maximum(abs(b.real), abs(b.imag))
    re, im = b.real / scale, b.imag / scale
    norm = re * re + im * im
    return (a / scale) * Complex(re / norm, -im / norm)


def _polar(length: Value, angle: Value) -> Value:
    return Complex(length * np.cos(angle), np.where(angle == 0, angle, length * np.sin(angle)))


def _sqrt(z: Value) -> Value:
    """The larger part comes from a sum, and the other from it, so nothing cancels."""
    larger = np.sqrt(0.5 * abs(z) + 0.5 * abs(z.real))
    smaller = np.where(larger == 0, 0, abs(z.imag) / (2 * larger))
    is_right = z.real >= 0
    return Complex(
        np.where(is_right, larger, smaller), np.copysign(np.where(is_right, smaller, larger), z.imag)
    )


def _power(z: Value, w: Value) -> Value:
    exponent = constant_of(w)
    if exponent == 0.5:
        return np.sqrt(z)
    if (
        exponent is not None
        and exponent.imag == 0
        and exponent.real % 1 == 0
        and abs(exponent) < _MOST_SQUARED
    ):
        power = by_squaring(z, int(abs(exponent)))
        return 1 / power if exponent.real < 0 else power
    return np.where(w == 0, 1, np.where((z == 0) & (w.real > 0), 0, np.exp(w * np.log(lift(z)))))


def _tanh(z: Value) -> Value:
    real, imaginary = np.tanh(z.real), np.tan(z.imag)
    return _divide(Complex(real, imaginary), Complex(np.ones((), real.dtype), real * imaginary))


def _times_i(z: Value, sign: int = 1) -> Value:
    return Complex(-sign * z.imag, sign * z.real)


define(
    "c",
    {
        "add": lambda a, b: Complex(a.real + b.real, a.imag + b.imag),
        "subtract": lambda a, b: Complex(a.real - b.real, a.imag - b.imag),
        "multiply": lambda a, b: bilinear(np.multiply, a, b),
        "divide": _divide,
        "reciprocal": lambda z: 1 / z,
        "square": lambda z: z * z,
        "power": _power,
        "positive": lambda z: z,
        "negative": lambda z: Complex(-z.real, -z.imag),
        "conjugate": lambda z: Complex(z.real, -z.imag),
        "rint": lambda z: Complex(np.rint(z.real), np.rint(z.imag)),
        "absolute": lambda z: np.hypot(z.real, z.imag),
        "sign": lambda z: np.where(z == 0, 0, z / abs(z)),
        "sqrt": _sqrt,
        "exp": lambda z: _polar(np.exp(z.real), z.imag),
        "log": lambda z: Complex(np.log(abs(z)), np.angle(z)),
        "log2": lambda z: np.log(z) / math.log(2),
        "log10": lambda z: np.log(z) / math.log(10),
        "sinh": lambda z: Complex(np.sinh(z.real) * np.cos(z.imag), np.cosh(z.real) * np.sin(z.imag)),
        "cosh": lambda z: Complex(np.cosh(z.real) * np.cos(z.imag), np.sinh(z.real) * np.sin(z.imag)),
        "tanh": _tanh,
        "sin": lambda z: _times_i(np.sinh(_times_i(z)), -1),
        "cos": lambda z: np.cosh(_times_i(z)),
        "tan": lambda z: _times_i(np.tanh(_times_i(z)), -1),
        "equal": lambda a, b: (a.real == b.real) & (a.imag == b.imag),
        "not_equal": lambda a, b: ~(a == b),
        "isnan": lambda z: np.isnan(z.real) | np.isnan(z.imag),
        "isinf": lambda z: np.isinf(z.real) | np.isinf(z.imag),
        "isfinite": lambda z: np.isfinite(z.real) & np.isfinite(z.imag),
    },
)


@implements("real")
def real(val: Value) -> Value:
    return val.real if isinstance(val, Scalar) else val.parts[0]


@implements("imag")
def imag(val: Value) -> Value:
    if isinstance(val, Scalar):
        return val.imag
    return val.im if isinstance(val, Complex) else np.broadcast_to(lift(0, val.dtype), val.shape)


@implements("angle")
def angle(z: Value, deg: bool = False) -> Value:
    radians = np.arctan2(z.imag, z.real)
    return np.rad2deg(radians) if deg else radians


implements("iscomplexobj")(lambda x: result_type(x).kind == "c")
implements("isrealobj")(lambda x: result_type(x).kind != "c")
implements("iscomplex")(lambda x: x.imag != 0)
implements("isreal")(lambda x: x.imag == 0)
