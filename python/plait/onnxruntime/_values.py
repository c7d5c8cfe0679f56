"""Values and bindings. They are all in the host's memory, and a session on a GPU copies them in each run."""

import ctypes
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from plait._arrays import Array
from plait._network import TEXT
from plait.onnxruntime import _errors

if TYPE_CHECKING:
    from plait.onnxruntime._options import RunOptions
    from plait.onnxruntime._session import InferenceSession

# In the order of ONNX's codes, which start at 1.
_DTYPES = [*map(np.dtype, ["f4", "u1", "i1", "u2", "i2", "i4", "i8", "O", "?", "f2", "f8", "u4", "u8"])]
_TYPE_NAMES = {"float32": "float", "float64": "double", "object": "string"}


def tensor_type(dtype: np.dtype[Any]) -> str:
    """Such as "tensor(float)"."""
    return f"tensor({_TYPE_NAMES.get(dtype.name, dtype.name)})"


def _to_dtype(element_type: Any) -> np.dtype[Any]:  # noqa: ANN401
    """From ONNX's code, or anything that NumPy takes for a type."""
    if not isinstance(element_type, int):
        dtype: np.dtype[Any] = np.dtype(element_type)
        return dtype
    if not 1 <= element_type <= len(_DTYPES):
        raise _errors.NotImplemented(f"the element type {element_type} is not supported")
    return _DTYPES[element_type - 1]


def _expect_host(device_type: str) -> None:
    if device_type != "cpu":
        raise _errors.NotImplemented(
            f"values on {device_type!r} are not supported; use 'cpu', which a session copies to its device"
        )


def _view_of(pointer: int, element_type: object, shape: Sequence[int]) -> Array:
    dtype = _to_dtype(element_type)
    if dtype.hasobject or (not pointer and math.prod(shape) > 0):
        raise _errors.InvalidArgument("a buffer needs an address, and cannot hold strings")
    buffer = (ctypes.c_char * (math.prod(shape) * dtype.itemsize)).from_address(pointer)
    return np.ndarray(shape, dtype, memoryview(buffer))


class OrtDevice:
    """Where a value lies, which is always the host."""

    @staticmethod
    def make(ort_device_name: str, device_id: int, vendor_id: int = -1) -> "OrtDevice":
        _expect_host(ort_device_name)
        return OrtDevice()

    def device_id(self) -> int:
        return 0

    def device_type(self) -> int:
        return 0


class OrtValue:
    """A tensor, which shares the memory of a NumPy array, or the maps of a ZipMap."""

    def __init__(self, value: Array | list[Any]) -> None:
        self._value = value

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: Array, /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> "OrtValue":
        _expect_host(device_type)
        return cls(np.asarray(numpy_obj, order="C"))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: Array, /, onnx_element_type: int) -> "OrtValue":
        """Takes the array's bits for elements of that type."""
        return cls.ortvalue_from_numpy(data.view(_to_dtype(onnx_element_type)))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: object,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> "OrtValue":
        return cls.ortvalue_from_numpy(np.zeros(shape, _to_dtype(element_type)), device_type)

    @classmethod
    def from_dlpack(cls, data: Any, /) -> "OrtValue":  # noqa: ANN401
        return cls.ortvalue_from_numpy(np.from_dlpack(data))

    def numpy(self) -> Array:
        if isinstance(self._value, list):
            raise _errors.InvalidArgument("the value is a sequence of maps, not a tensor")
        return self._value

    def update_inplace(self, data: "Array | OrtValue") -> None:
        """Copies in as many elements, of the same type."""
        array, source = self.numpy(), np.asarray(data)
        if (source.dtype, source.size) != (array.dtype, array.size):
            raise _errors.InvalidArgument(
                f"a value of {array.dtype} {array.shape} cannot take {source.dtype} {source.shape}"
            )
        array[...] = source.reshape(array.shape)

    def shape(self) -> list[int]:
        return list(self.numpy().shape)

    def data_type(self) -> str:
        return tensor_type(self._dtype())

    def element_type(self) -> int:
        return 1 + _DTYPES.index(self._dtype())

    def data_ptr(self) -> int:
        return self.numpy().ctypes.data

    def tensor_size_in_bytes(self) -> int:
        return self.numpy().nbytes

    def device_name(self) -> str:
        return "cpu"

    def has_value(self) -> bool:
        return True

    def is_tensor(self) -> bool:
        return not isinstance(self._value, list)

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return False

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:  # noqa: ANN401
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def __dlpack__(self, **keywords: Any) -> Any:  # noqa: ANN401
        return self.numpy().__dlpack__(**keywords)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.numpy().__dlpack_device__()

    def _dtype(self) -> np.dtype[Any]:
        return TEXT if self.numpy().dtype.kind in "US" else self.numpy().dtype


class IOBinding:
    """The inputs of `run_with_iobinding`, which each run reads anew, and where its outputs go."""

    def __init__(self, session: "InferenceSession") -> None:
        self._session = session
        self._inputs: dict[str, Array] = {}
        # None where each run makes a new value.
        self._targets: dict[str, OrtValue | None] = {}
        self._results: dict[str, OrtValue] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: Array) -> None:
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[name] = ortvalue.numpy()

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: object,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        """The caller keeps the buffer alive."""
        _expect_host(device_type)
        self._inputs[name] = _view_of(buffer_ptr, element_type, shape)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._targets[name] = self._results[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: object = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without a buffer, each run makes a new value."""
        _expect_host(device_type)
        if buffer_ptr is None:
            self._targets[name] = None
        elif element_type is None or shape is None:
            raise ValueError("a buffer needs its element_type and shape")
        else:
            self.bind_ortvalue_output(name, OrtValue(_view_of(buffer_ptr, element_type, shape)))

    def get_outputs(self) -> list[OrtValue]:
        """In the order in which they were first bound."""
        if missing := [name for name in self._targets if name not in self._results]:
            raise RuntimeError(f"the outputs {missing} have no values until the session has run")
        return [self._results[name] for name in self._targets]

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [value._value.copy() for value in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._targets.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """The host's memory is always current."""

    def synchronize_outputs(self) -> None:
        """A run returns only when it is complete."""

    def _run(self, run_options: "RunOptions | None") -> None:
        if not self._targets:
            raise _errors.InvalidArgument("no output is bound")
        outputs = self._session.run([*self._targets], self._inputs, run_options)
        results = dict(zip(self._targets, map(OrtValue, outputs), strict=True))
        buffers = {name: target for name, target in self._targets.items() if target is not None}
        for name, buffer in buffers.items():
            made, bound = (f"{value.data_type()} {value.shape()}" for value in (results[name], buffer))
            if made != bound:
                raise _errors.InvalidArgument(f"the output {name!r} is {made}, but is bound to {bound}")
        for name, buffer in buffers.items():
            buffer.update_inplace(results[name])
        self._results = results | buffers
