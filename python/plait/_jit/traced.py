"""The arrays that a jitted function sees, and how other values become them."""

import functools
import math
import operator
import warnings
from collections.abc import Callable, Iterator, Mapping
from types import ModuleType
from typing import Any, NoReturn

import numpy as np

from plait import _core
from plait._arrays import dtype_name
from plait._errors import InputError
from plait._jit import dispatch
from plait._jit.dispatch import Axes, Value
from plait._jit.scalars import NUMBERS, Scalar, compute
from plait._jit.storage import Storage, Window
from plait._jit.trace import Core, DType, Shape, current, escaped

BOOL, INT64, FLOAT32, FLOAT64 = map(np.dtype, ["?", "i8", "f4", "f8"])
WEAK_TYPES: dict[str, type] = {"b": bool, "i": int, "f": float, "c": complex}

_METHODS = [
    *("all", "any", "argmax", "argmin", "argpartition", "argsort", "choose", "cumprod"),
    *("cumsum", "diagonal", "dot", "max", "mean", "min", "nonzero", "prod", "ravel", "repeat", "round"),
    *("searchsorted", "squeeze", "std", "sum", "swapaxes", "take", "trace", "var"),
]


class _Untraceable(InputError, AttributeError):
    """For `hasattr` it is an AttributeError."""


class Traced:
    """An array whose shape and type are known, but whose elements are not until the program runs."""

    __slots__ = ("_dtype", "_shape", "is_scalar", "is_weak")
    __array_ufunc__ = dispatch.array_ufunc
    __array_function__ = dispatch.array_function
    __array_priority__ = 1000
    __hash__ = None  # type: ignore[assignment]

    _dtype: DType
    _shape: Shape
    is_scalar: bool
    """It stands for a NumPy scalar, which cannot be changed, and not for an array of no axes."""
    is_weak: bool
    """It stands for a Python number, which takes the type of the array beside it."""

    @property
    def parts(self) -> tuple["Real", ...]:
        """Itself, or its real and imaginary parts."""
        raise NotImplementedError

    dtype = property(operator.attrgetter("_dtype"))
    shape = property(operator.attrgetter("_shape"))
    ndim = property(lambda self: len(self.shape))
    size = property(lambda self: math.prod(self.shape))
    itemsize = property(lambda self: self.dtype.itemsize)
    nbytes = property(lambda self: self.size * self.itemsize)
    T = property(lambda self: np.transpose(self))
    mT = property(lambda self: np.swapaxes(self, -1, -2))
    real = property(lambda self: np.real(self), lambda self, value: np.real(self).fill(value))
    imag = property(lambda self: np.imag(self), lambda self, value: self.parts[1].fill(value))

    def astype(self, dtype: Value, *, casting: Value = "unsafe", copy: bool = True) -> Value:
        dtype = checked_dtype(dtype)
        if not np.can_cast(self.dtype, dtype, casting):
            raise InputError(f"cannot cast {self.dtype} to {dtype} by the rule {casting!r}")
        return dispatch.call("astype", (self, dtype), {"copy": copy})

    def copy(self, order: str = "C") -> Value:
        return dispatch.call("copy", (self, order), {})

    def clip(self, min: Value = None, max: Value = None, **keywords: Value) -> Value:
        return dispatch.call("clip", (self, min, max), keywords)

    def conjugate(self) -> Value:
        return np.conjugate(self) if self.dtype.kind == "c" else self

    conj = conjugate

    def fill(self, value: Value) -> None:
        self[...] = value

    def flatten(self, order: str = "C") -> Value:
        return dispatch.call("ravel", (self.copy(), order), {})

    def reshape(self, *shape: Value, **keywords: Value) -> Value:
        return dispatch.call("reshape", (self, shape[0] if len(shape) == 1 else shape), keywords)

    def sort(self, axis: int = -1, **keywords: Value) -> None:
        self[...] = dispatch.call("sort", (self, axis), keywords)

    def transpose(self, *axes: Axes) -> Value:
        return dispatch.call("transpose", (self, axes[0] if len(axes) == 1 else axes or None), {})

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"a traced array has no attribute {name!r}")
        raise _Untraceable(*dispatch.unsupported(f"an array's .{name}").args)

    def __getitem__(self, key: Value) -> Value:
        return dispatch.FUNCTIONS["ndarray.__getitem__"](self, key)

    def __setitem__(self, key: Value, value: Value) -> None:
        dispatch.FUNCTIONS["ndarray.__setitem__"](self, key, value)

    def __divmod__(self, other: Value) -> Value:
        return np.divmod(self, other)

    def __rdivmod__(self, other: Value) -> Value:
        return np.divmod(other, self)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return self._shape[0]

    def __iter__(self) -> Iterator[Value]:
        return (self[index] for index in range(len(self)))

    def __copy__(self) -> Value:
        return self.copy("K")

    def __deepcopy__(self, memo: object) -> Value:
        return self.copy("K")

    def __array_namespace__(self, *, api_version: str | None = None) -> ModuleType:
        return np

    def __repr__(self) -> str:
        return f"<traced {self.dtype} {list(self.shape)}>"

    def __format__(self, spec: str) -> str:
        return repr(self)

    def __bool__(self) -> NoReturn:
        self._refuse(
            "`if`, `while`, `and`, `or`, `min` and `max` cannot test it; write np.where(condition, a, b), "
            "& and |, or np.minimum and np.maximum, and loop with plait.iterate"
        )

    def __index__(self) -> NoReturn:
        self._refuse(
            "it cannot be a size, a range or the bound of a slice; pass a Python int, loop with "
            "plait.iterate, or index with x[start + np.arange(length)]"
        )

    def _as_number(self, *arguments: object) -> NoReturn:
        self._refuse(
            "it cannot become a Python number; use NumPy's functions in place of math's, and .astype in "
            "place of float and int. To assign it to an array, make that with np.zeros(shape, like=x)"
        )

    __float__ = __int__ = __complex__ = __round__ = item = tolist = _as_number

    def __array__(self, *arguments: object, **keywords: object) -> NoReturn:
        self._refuse(
            "it cannot become a NumPy array; leave out np.asarray, and write x.copy(), x.astype(dtype) or "
            "np.stack([a, b]) for np.array. To index a NumPy array with it, or assign it to one, make that "
            "array with np.array(table, like=x) or np.zeros(shape, like=x). A library's function that "
            "converts its arguments, such as scipy.special.softmax, must be written out"
        )

    def _refuse(self, advice: str) -> NoReturn:
        if not self.parts[0].storage.scope.is_open:
            raise escaped()
        raise InputError(f"a traced array has no value until the program runs, so {advice}")


class Real(Traced):
    """Of booleans, integers or floats. With no Window it is all of its Storage."""

    __slots__ = ("_core", "_version", "storage", "window")

    def __init__(self, storage: Storage, window: Window | None = None) -> None:
        self.storage, self.window = storage, window
        self._dtype, self._shape = storage.dtype, storage.shape if window is None else window.shape
        self.is_scalar = self.is_weak = False
        self._version = -1

    @property
    def parts(self) -> tuple["Real", ...]:
        return (self,)

    @property
    def core(self) -> Core:
        """Its value at this point of the program."""
        storage = self.storage
        if self.window is None:
            return storage.read()
        storage.check_readable()
        if self._version != storage.version or storage.root is not storage:
            self._core, self._version = self.window.read(storage), storage.version
        return self._core

    def write(self, value: Core) -> None:
        (self.window or Window.whole(self.shape)).write(self.storage, value)

    @property
    def _is_row_major(self) -> bool:
        order = range(len(self.shape)) if self.window is None else self.window.order
        return len(order) < 2 or (self.storage.is_row_major and list(order) == sorted(order))


class Complex(Traced):
    """Two real arrays, so that whatever moves or adds elements serves for it too."""

    __slots__ = ("_packed", "im", "re")

    def __init__(self, re: Value, im: Value) -> None:
        self.re: Value = lift(re)
        self.im: Value = lift(im, self.re.dtype)
        if self.re.shape != self.im.shape or self.re.storage.root is self.im.storage.root:
            shape = broadcast_shapes(self.re.shape, self.im.shape)
            self.re, self.im = (wrap(part.core.broadcast_to(shape)) for part in self.parts)
        self._dtype, self._shape = np.promote_types(self.re.dtype, np.complex64), self.re.shape
        self.is_scalar, self.is_weak = self.re.is_scalar, False
        self.re.storage.root.has_gaps = self.im.storage.root.has_gaps = True
        self._packed: tuple[Core, Core, Core] | None = None

    @property
    def parts(self) -> tuple[Real, ...]:
        return self.re, self.im

    @property
    def _is_row_major(self) -> bool:
        return bool(self.re._is_row_major)

    @staticmethod
    def unpack(core: Core) -> "Complex":
        """From a tensor whose last axis holds the two parts."""
        shape = tuple(core.shape()[:-1])
        re, im = (core.slice(-1, i, i + 1, 1).reshape(shape) for i in range(2))
        z = Complex(wrap(re), wrap(im))
        z._packed = core, re, im
        return z

    @property
    def core(self) -> Core:
        """The opposite of `unpack`."""
        re, im = self.re.core, self.im.core
        if self._packed is not None and self._packed[1:] == (re, im):
            return self._packed[0]
        return current().concat([part.reshape((*self.shape, 1)) for part in (re, im)], -1)


def wrap(core: Core) -> Value:
    """A new array, or a scalar if it has no axes."""
    array = Real(Storage(core, _dtype_named(core.dtype()), tuple(core.shape())))
    array.is_scalar = not array.shape
    return array


def emit(op: Callable[..., Core], *arguments: Value) -> Value:
    """Appends one of the extension's ops, on real arrays."""
    return wrap(current().emit(op, *[each.core if type(each) is Real else each for each in arguments]))


def join(parts: list[Value]) -> Value:
    """The opposite of `Traced.parts`."""
    return parts[0] if len(parts) == 1 else Complex(*parts)


def partwise(function: Callable[..., Any]) -> Callable[..., Any]:
    """Extends a function that is linear in its first argument, a real array, to any value."""

    @functools.wraps(function)
    def extended(a: Value, *arguments: Value, **keywords: Value) -> Value:
        return join([function(part, *arguments, **keywords) for part in lift(a).parts])

    return extended


def is_traced(value: Value) -> bool:
    if isinstance(value, (list, tuple)):
        return any(map(is_traced, value))
    if isinstance(value, Mapping):
        return any(map(is_traced, value.values()))
    return isinstance(value, (Traced, Scalar))


def operand(value: Value) -> Value:
    """A traced value, a number or a NumPy array."""
    if isinstance(value, (Traced, Scalar, *NUMBERS)):
        return value
    if isinstance(value, np.ma.MaskedArray if "ma" in vars(np) else ()):
        raise dispatch.unsupported("a masked array")
    if not is_traced(value):
        return np.asarray(value)
    return dispatch.call("stack", ([lift(each) for each in value],), {})


def type_of(value: Value) -> Value:
    """An operand's dtype, or else the Python type of a number that yields to an array's."""
    if isinstance(value, Traced):
        return WEAK_TYPES[value.dtype.kind] if value.is_weak and value.dtype != BOOL else value.dtype
    if isinstance(value, Scalar):
        value = value.example
    return type(value) if type(value) in (int, float, complex) else np.asarray(value).dtype


def result_type(*values: Value) -> DType:
    types = [type_of(operand(value)) for value in values]
    strong = [each for each in types if not isinstance(each, type)]
    return np.result_type(*strong, *(each() for each in types if isinstance(each, type)))


def lift(value: Value, dtype: DType | None = None) -> Value:
    """A traced array, converted to `dtype`. It is `value` itself if that will do."""
    if not isinstance(value, Traced):
        value = operand(value)
    if isinstance(value, Traced):
        return value if dtype is None or dtype == value.dtype else _cast(value, dtype)
    dtype = checked_dtype(type_of(value) if dtype is None else dtype)
    if isinstance(value, Scalar):
        return _lift_scalar(value, dtype)
    array = as_type(value, dtype)
    if dtype.kind == "c":
        return Complex(array.real, array.imag)
    return wrap(current().constant(array))


def as_type(value: Value, dtype: DType) -> Value:
    try:
        return np.asarray(value, dtype)
    except (OverflowError, TypeError, ValueError) as error:
        raise InputError(f"cannot convert to {dtype}: {error}") from None


def fresh(array: Value) -> Value:
    """A copy, which costs nothing, since tensors never change."""
    if isinstance(array, Real):
        return wrap(array.core)
    copy = Complex(wrap(array.re.core), wrap(array.im.core))
    copy._packed = array._packed
    return copy


@functools.cache
def _dtype_named(name: str) -> DType:
    return np.dtype(name)


def checked_dtype(dtype: Value) -> DType:
    native: DType = np.dtype(dtype).newbyteorder("=")
    return native if native.char in "FD" else _supported(native)


@functools.cache
def _supported(dtype: DType) -> DType:
    return _dtype_named(dtype_name(dtype))


def real_dtype(dtype: DType) -> DType:
    return np.finfo(dtype).dtype if dtype.kind == "c" else dtype


def broadcast_shapes(*shapes: Shape) -> Shape:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise InputError(f"the shapes {', '.join(map(str, shapes))} cannot be broadcast together") from None


def axis_of(axis: Value, rank: int) -> int:
    if not -rank <= (number := operator.index(axis)) < rank:
        raise InputError(f"axis {number} is out of range for an array of {rank} axes")
    return number % rank


def axes_of(axes: Axes, rank: int) -> Shape:
    if axes is None:
        return tuple(range(rank))
    numbers = tuple(axis_of(axis, rank) for axis in (axes if np.iterable(axes) else [axes]))
    if len(set(numbers)) < len(numbers):
        raise InputError(f"the axes {axes} name one twice")
    return numbers


def shape_of(shape: Value) -> Shape:
    return tuple(map(operator.index, shape if np.iterable(shape) else [shape]))


def _cast(array: Value, dtype: DType) -> Value:
    if dtype.kind == "c":
        re, *im = (lift(part, real_dtype(dtype)) for part in array.parts)
        return Complex(fresh(re), im[0] if im else 0)
    if isinstance(array, Complex):
        if dtype == BOOL:
            return np.not_equal(array, 0)
        warning = getattr(np, "exceptions", np).ComplexWarning
        warnings.warn("Casting complex values to real discards the imaginary part", warning, stacklevel=4)
        return fresh(lift(array.re, dtype))
    return emit(_core.cast, array, checked_dtype(dtype).name)


def _lift_scalar(scalar: Scalar, dtype: DType) -> Value:
    trace = current()
    if scalar.trace is not trace:
        raise escaped()
    if dtype.kind == "c":
        parts = (compute(operator.attrgetter(name), scalar) for name in ("real", "imag"))
        return Complex(*(_lift_scalar(part, real_dtype(dtype)) for part in parts))
    if (key := (scalar.slot, dtype)) not in trace.memo:
        trace.tape.inputs.append(key)
        trace.memo[key] = trace.input(dtype, ())
    return wrap(trace.memo[key])


def is_weak(value: Value) -> bool:
    if isinstance(value, Traced):
        return value.is_weak
    return type(value.example if isinstance(value, Scalar) else value) in WEAK_TYPES.values()


def _operator(ufunc: np.ufunc, is_reflected: bool = False) -> Callable[..., Any]:
    def method(*operands: Value) -> Value:
        other = operands[-1]
        if not isinstance(other, (Traced, Scalar, *NUMBERS, np.ndarray, list, tuple, range)):
            if ufunc is np.matmul and hasattr(other, "tocsr"):
                raise InputError("a SciPy matrix cannot be traced; convert it with plait.sparse.Matrix")
            if getattr(other, "__array_ufunc__", None) is None:
                return NotImplemented
        if ufunc is np.power and not is_reflected and type(other) is int and other == 2 and operands[0].ndim:
            return np.square(operands[0])  # as an ndarray does, which gives booleans another type
        result = dispatch.call("ufunc.__call__", (ufunc, *(operands[::-1] if is_reflected else operands)), {})
        if not result.shape:
            result.is_weak = all(map(is_weak, operands))
        return result

    return method


def _in_place(ufunc: np.ufunc) -> Callable[..., Any]:
    return lambda self, other: NotImplemented if self.is_scalar else ufunc(self, other, out=(self,))


def _method(name: str) -> Callable[..., Any]:
    return lambda self, *arguments, **keywords: getattr(np, name)(self, *arguments, **keywords)


for _name, _ufunc in {**dispatch.ARITHMETIC, **dispatch.COMPARISONS, **dispatch.UNARY}.items():
    setattr(Traced, f"__{_name}__", _operator(_ufunc))
for _name, _ufunc in dispatch.ARITHMETIC.items():
    setattr(Traced, f"__r{_name}__", _operator(_ufunc, is_reflected=True))
    setattr(Traced, f"__i{_name}__", _in_place(_ufunc))
for _name in _METHODS:
    setattr(Traced, _name, _method(_name))
