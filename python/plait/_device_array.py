"""Arrays on an NVIDIA GPU, which other libraries lend and borrow through DLPack."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from plait import _core
from plait._errors import InputError

_CUDA = 2
_CODES = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}
_DTYPES = {(_CODES[dtype.kind], 8 * dtype.itemsize): dtype for dtype in map(np.dtype, "?bhiqBHIQefdFD")}


class DeviceArray:
    """A dense, row-major result that has stayed on a GPU.

    Plait takes it back as it is, `torch.from_dlpack` and the like share it, and `numpy.asarray` copies it.
    """

    __module__ = "plait"

    def __init__(
        self,
        address: int,
        shape: Sequence[int],
        dtype: DTypeLike,
        device: str,
        owner: object,
        writeable: bool = True,
    ) -> None:
        self.shape = tuple(shape)
        self.dtype: np.dtype[Any] = np.dtype(dtype)
        self.device = device
        self._address, self._owner, self._writeable = address, owner, writeable

    def __dlpack_device__(self) -> tuple[int, int]:
        return _CUDA, int(self.device.removeprefix("cuda:"))

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:  # noqa: ANN401
        """Plait's work on the array has ended, so no stream need wait."""
        place = self.__dlpack_device__()
        if dl_device is not None and tuple(dl_device) != place:
            if dl_device[0] != 1 or copy is False:
                raise BufferError(f"the array is on {self.device}, and can only be copied to the host")
            return np.asarray(self).__dlpack__(max_version=max_version)
        array = self
        if copy:
            assign(array := empty(self.shape, self.dtype, self.device), self)
        code, bits = _CODES[self.dtype.kind], 8 * self.dtype.itemsize
        return _core.make_capsule(array._address, self.shape, code, bits, place[1], array)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a DeviceArray reaches the host only as a copy")
        array = np.empty(self.shape, self.dtype)
        _core.copy_elements(_bytes_of(self), array.reshape(-1).view(np.uint8))
        return array.astype(dtype or self.dtype, copy=False)

    def __repr__(self) -> str:
        return f"<plait.DeviceArray {self.dtype} {self.shape} on {self.device}>"


def is_on_gpu(value: object) -> bool:
    if type(value) is np.ndarray or not hasattr(type(value), "__dlpack_device__"):
        return False
    try:
        return bool(value.__dlpack_device__()[0] == _CUDA)  # type: ignore[attr-defined]
    except Exception:  # each library raises its own kind, which reading the array will report
        return False


def take(value: object, name: str) -> DeviceArray:
    """The very memory of an array on a GPU. Plait's next work there waits for the owner's work so far."""
    return take_as_stored(value, name, 0)[0]


def take_as_stored(value: Any, name: str, axes: int | None) -> tuple[DeviceArray, bool]:  # noqa: ANN401
    """Likewise, or else the transpose of its last `axes` axes (or of all), and whether it is that."""
    if isinstance(value, DeviceArray):
        return value, False
    device = f"cuda:{value.__dlpack_device__()[1]}"
    stream = _core.import_stream(device)
    try:
        address, shape, strides, code, bits, owner, writeable = _core.open_capsule(_export(value, stream))
    except Exception as error:  # each library raises its own kind
        raise InputError(f"{name} cannot be read through DLPack: {error}") from error
    if (dtype := _DTYPES.get((code, bits))) is None:
        raise InputError(f"{name} has a type that Plait lacks; it takes NumPy's, up to 64 bits")
    if address % dtype.alignment:
        raise InputError(f"{name} is on a GPU, where it must be aligned for {dtype}")
    first = 0 if axes is None else max(len(shape) - axes, 0)
    for is_transposed in (False, True):
        if _is_row_major(shape, strides):
            return DeviceArray(address, shape, dtype, device, owner, writeable), is_transposed
        shape[first:], strides[first:] = shape[first:][::-1], strides[first:][::-1]
    raise InputError(f"{name} is on a GPU, where it must be C-contiguous; copy it, as with .contiguous()")


def _export(value: Any, stream: int) -> object:  # noqa: ANN401
    """Only version 1 says whether an array is read-only. The protocol has older libraries raise TypeError."""
    try:
        return value.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:
        return value.__dlpack__(stream=stream)


def is_writeable(array: DeviceArray | NDArray[Any]) -> bool:
    return array._writeable if isinstance(array, DeviceArray) else array.flags.writeable


def view(array: DeviceArray, shape: Sequence[int], dtype: DTypeLike) -> DeviceArray:
    return DeviceArray(array._address, shape, dtype, array.device, array._owner, array._writeable)


def as_reals(array: DeviceArray) -> DeviceArray:
    """The extension takes complex numbers as pairs, along a last axis."""
    return view(array, (*array.shape, 2), np.finfo(array.dtype).dtype) if array.dtype.kind == "c" else array


def empty(shape: Sequence[int], dtype: np.dtype[Any], device: str) -> DeviceArray:
    return view(_core.empty_on(device, "uint8", [math.prod(shape) * dtype.itemsize]), shape, dtype)


def assign(into: DeviceArray, values: DeviceArray) -> None:
    """They have one shape and type."""
    _core.copy_elements(_bytes_of(values), _bytes_of(into))


def overlap(a: DeviceArray, b: DeviceArray) -> bool:
    ends = (each._address + _bytes_of(each).shape[0] for each in (a, b))
    return max(a._address, b._address) < min(ends)


def _bytes_of(array: DeviceArray) -> DeviceArray:
    return view(array, [math.prod(array.shape) * array.dtype.itemsize], np.uint8)


def _is_row_major(shape: list[int], strides: list[int]) -> bool:
    return 0 in shape or all(
        extent == 1 or strides[axis] == math.prod(shape[axis + 1 :]) for axis, extent in enumerate(shape)
    )
