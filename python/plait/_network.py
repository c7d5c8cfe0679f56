"""A network's ports and runs, for `Model` and `InferenceSession`. It imports little, to start quickly."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from plait import _core
from plait._arrays import Array, as_numpy, dense, native_dtype
from plait._device_array import is_on_gpu, take
from plait._errors import InputError

TEXT = np.dtype(object)


@dataclass(frozen=True)
class Port:
    """An input or output, as the model declares it. A Caffe model also takes other extents."""

    name: str
    shape: tuple[int | str | None, ...] | None
    """An open extent is its symbol, or None. The shape itself is None if not even the rank is declared."""
    dtype: np.dtype[Any]
    """Strings are objects."""
    keys: tuple[int | str, ...] | None = None
    """If the model gives a map for each row, as ZipMap does: the key of each column."""


class Network:
    """The extension's model, with names and strings as Python has them."""

    def __init__(self, core: _core.Model) -> None:
        self.core = core
        self._strings = np.array([decode(text) for text in core.strings()], TEXT)
        self._codes = {text: code for code, text in enumerate(self._strings)}
        self.inputs, self.outputs = self.ports(core.inputs()), self.ports(core.outputs())
        self._takes_text = any(port.dtype == TEXT for port in self.inputs.values())
        self._text_outputs = [i for i, port in enumerate(self.outputs.values()) if port.dtype == TEXT]

    def ports(self, described: "list[_core._Port]") -> dict[str, Port]:
        ports = []
        for name, shape, dtype, is_text, codes in described:
            keys = tuple(self._strings[codes] if is_text else codes) or None
            ports.append(Port(decode(name), shape, TEXT if is_text and not keys else np.dtype(dtype), keys))
        return {port.name: port for port in ports}

    def run(
        self, inputs: Mapping[str, Any], stop: _core.StopFlag | None = None, takes_lists: bool = False
    ) -> list[Array]:
        """The outputs, in order."""
        strings = self._strings
        results = None if self._takes_text else self.core.run(inputs, stop)
        if results is None:
            unknown: dict[str, int] = {}
            results = self.core.run(self.prepare(inputs, "run", unknown, takes_lists), stop)
            assert results is not None
            if unknown and self._text_outputs:
                strings = np.concatenate([strings, np.array([*unknown], TEXT)])
        for i in self._text_outputs:
            results[i] = strings[np.asarray(results[i]), ...]
        return results

    def prepare(
        self, inputs: Mapping[str, Any], caller: str, unknown: dict[str, int], takes_lists: bool = False
    ) -> dict[str, Array]:
        """The inputs as the extension reads them. Strings that the model lacks get codes in `unknown`."""
        if type(inputs) is not dict and not isinstance(inputs, Mapping):
            raise InputError(
                f"{caller} takes a dict of arrays with the keys {[*self.inputs]}, not {type(inputs).__name__}"
            )
        arrays = {}
        for name, value in inputs.items():
            port = self.inputs.get(name)
            if port is None:
                encode(name)
                raise InputError(f"there is no input named {name!r}; the inputs are {[*self.inputs]}")
            if port.dtype is TEXT:
                arrays[name] = self._encode_text(name, value, unknown)
            else:
                if takes_lists and is_on_gpu(value):
                    as_numpy(value, f"input {name!r}")  # which refuses it, as ONNX Runtime's `run` does
                is_list = takes_lists and isinstance(value, (list, tuple))
                arrays[name] = _numbers(port, _from_list(port, value) if is_list else value)
        return arrays

    def arguments(self, inputs: Mapping[str, Any], caller: str, on_host: bool = True) -> dict[bytes, Array]:
        """Like `prepare`, for the calls that take names as bytes. `on_host` copies what is on a GPU."""
        arrays = self.prepare(inputs, caller, {})
        return {encode(name): np.asarray(array) if on_host else array for name, array in arrays.items()}

    def _encode_text(self, name: str, value: object, unknown: dict[str, int]) -> Array:
        array = np.asarray(value, None if hasattr(value, "__array__") else TEXT)
        if array.dtype.kind not in "OUST":
            raise InputError(f"input {name!r} must hold strings, not {array.dtype}")
        items = array.ravel().tolist()
        try:
            codes = [*map(self._codes.get, items)]
        except TypeError:
            raise InputError(f"input {name!r} must be an array of strings") from None
        if None in codes:
            codes = [
                self._code_of(item, unknown) if code is None else code
                for item, code in zip(items, codes, strict=True)
            ]
        return np.array(codes, np.int64).reshape(array.shape)

    def _code_of(self, item: object, unknown: dict[str, int]) -> int:
        # As in ONNX Runtime, another object counts as its text. That is how a table's missing value is "nan".
        text = decode(item) if isinstance(item, bytes) else str(item)
        code = self._codes.get(text)
        return unknown.setdefault(text, len(self._codes) + len(unknown)) if code is None else code


def _numbers(port: Port, value: object) -> Array:
    name = f"input {port.name!r}"
    array: Any = take(value, name) if is_on_gpu(value) else as_numpy(value, name)
    if (dtype := native_dtype(array)) != port.dtype:
        raise InputError(f"{name} must be {port.dtype}, not {dtype}; convert it with .astype('{port.dtype}')")
    return array if is_on_gpu(array) else dense(array, dtype)


def _from_list(port: Port, value: Sequence[Any]) -> Array:
    try:
        array = np.array(value, port.dtype)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"input {port.name!r} cannot be made into an array: {error}") from error
    if array.dtype.kind in "biu" and not np.array_equal(array, value):
        raise InputError(f"input {port.name!r} must be {array.dtype}, which cannot hold all of its numbers")
    return array


# A name in a file need not be valid UTF-8. As in file names, stray bytes survive as lone surrogates.
def decode(key: bytes) -> str:
    return key.decode(errors="surrogateescape")


def encode(name: object) -> bytes:
    try:
        return str.encode(name, errors="surrogateescape")  # type: ignore[arg-type]
    except (TypeError, UnicodeError):
        raise InputError(f"the name of an input must be a string, not {name!r}") from None
