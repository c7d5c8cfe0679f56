"""np.fft."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from plait import _core
from plait._errors import InputError
from plait._jit.dispatch import Axes, Value, implements
from plait._jit.shapes import along
from plait._jit.trace import current
from plait._jit.traced import FLOAT32, FLOAT64, Complex, axes_of, axis_of, lift, wrap

# By `norm`: the power of the length by which the forward transform is divided.
_POWERS = {None: 0, "backward": 0, "ortho": 0.5, "forward": 1}


def _transform(name: str, a: Value, n: int | None = None, axis: int = -1, norm: str | None = None) -> Value:
    if norm not in _POWERS:
        raise InputError(f"norm must be 'backward', 'ortho' or 'forward', not {norm!r}")
    axis = axis_of(axis, a.ndim)
    if n is None:
        n = 2 * (a.shape[axis] - 1) if name == "irfft" else a.shape[axis]
    if n < 1:
        raise InputError(f"{name} needs a length of at least 1, not {n}")
    if name == "rfft" and a.dtype.kind == "c":
        raise InputError("rfft takes real numbers; use fft, or take .real")
    dtype = np.promote_types(a.dtype if a.dtype.kind in "fc" else FLOAT64, FLOAT32)
    a = _resized(a, axis, n // 2 + 1 if name == "irfft" else n)
    a = lift(a, dtype if name == "rfft" else np.promote_types(dtype, np.complex64))
    if name == "irfft":
        result = wrap(current().emit(_core.irfft, a.core, n, axis))
    else:
        result = Complex.unpack(current().emit(getattr(_core, name), a.core, axis))
    power = _POWERS[norm] if name.startswith("i") else -_POWERS[norm]
    return result * n**power if power else result


def _resized(a: Value, axis: int, length: int) -> Value:
    if length > a.shape[axis]:
        return np.pad(a, [(0, length - extent if i == axis else 0) for i, extent in enumerate(a.shape)])
    return along(a, axis, slice(length)) if length < a.shape[axis] else a


def _over_axes(name: str, default: Axes) -> Callable[..., Any]:
    """The last axis has the real transform, which comes first, or on the way back last."""

    def transform(a: Value, s: Value = None, axes: Axes = default, norm: str | None = None) -> Value:
        if axes is None:
            axes = range(-(a.ndim if s is None else len(s)), 0)
        if s is not None and len(s) != len(axes):
            raise InputError(f"the lengths {s} do not match the axes {axes}")
        lengths = (
            [None] * len(axes)
            if s is None
            else [a.shape[i] if n == -1 else n for i, n in zip(axes, s, strict=True)]
        )
        names = [name.replace("r", "")] * (len(axes) - 1) + [name]
        steps = list(zip(names, lengths, axes, strict=False))
        for each, length, axis in steps if name == "irfft" else steps[::-1]:
            a = _transform(each, a, length, axis, norm)
        return a

    return transform


def _opposite(norm: str | None) -> str | None:
    return {None: "forward", "backward": "forward", "forward": "backward"}.get(norm, norm)


@implements("fft.hfft")
def hfft(a: Value, n: int | None = None, axis: int = -1, norm: str | None = None) -> Value:
    return _transform("irfft", a.conj(), n, axis, _opposite(norm))


@implements("fft.ihfft")
def ihfft(a: Value, n: int | None = None, axis: int = -1, norm: str | None = None) -> Value:
    return _transform("rfft", a, n, axis, _opposite(norm)).conj()


def _shift(sign: int, x: Value, axes: Axes = None) -> Value:
    axes = axes_of(axes, x.ndim)
    return np.roll(x, [sign * (x.shape[axis] // 2) for axis in axes], axes)


implements("fft.fftshift")(functools.partial(_shift, 1))
implements("fft.ifftshift")(functools.partial(_shift, -1))
for _name in ["fft", "ifft", "rfft", "irfft"]:
    implements(f"fft.{_name}")(functools.partial(_transform, _name))
    implements(f"fft.{_name}2")(_over_axes(_name, (-2, -1)))
    implements(f"fft.{_name}n")(_over_axes(_name, None))
