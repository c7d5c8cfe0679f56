import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from plait import _core
from plait._arrays import Array, ArrayLike, as_numpy, dense, native_dtype
from plait._errors import InputError
from plait._options import Math, check_options


@dataclass(frozen=True)
class Port:
    """An input or output, as the model declares it."""

    name: str
    shape: tuple[int | str | None, ...] | None
    """An open extent is its symbol, or None. The shape itself is None if not even the rank is declared."""
    dtype: np.dtype[Any]


class Model:
    """A network, as `load` returns it. It is compiled for each new set of input shapes that it meets."""

    __module__ = "plait"

    def __init__(self, model: _core.Model) -> None:
        if not isinstance(model, _core.Model):
            raise InputError("use plait.load to make a Model")
        self._model = model
        self._inputs, self._outputs = (
            {key: Port(_decode(key), shape, np.dtype(dtype)) for key, shape, dtype in ports}
            for ports in (model.inputs(), model.outputs())
        )

    @property
    def inputs(self) -> list[Port]:
        """The name, shape and dtype of each input."""
        return list(self._inputs.values())

    @property
    def outputs(self) -> list[Port]:
        """The name, shape and dtype of each output."""
        return list(self._outputs.values())

    def run(self, inputs: Mapping[str, ArrayLike]) -> dict[str, Array]:
        """Runs the network and returns new arrays, in the order of `outputs`."""
        if not isinstance(inputs, Mapping):
            names = [port.name for port in self.inputs]
            raise InputError(f"run takes a dict of arrays with the keys {names}, not {type(inputs).__name__}")
        results = self._model.run(dict(self._prepare(name, value) for name, value in inputs.items()))
        return {port.name: results[key] for key, port in self._outputs.items()}

    def __repr__(self) -> str:
        inputs, outputs = ([port.name for port in ports] for ports in (self.inputs, self.outputs))
        return f"<plait.Model from {inputs} to {outputs}>"

    def _prepare(self, name: str, value: ArrayLike) -> tuple[bytes, Array]:
        key = _encode(name)
        array = as_numpy(value, f"input {name!r}")
        dtype = native_dtype(array)
        if (port := self._inputs.get(key)) and dtype != port.dtype:
            raise InputError(
                f"input {name!r} must be {port.dtype}, not {dtype}; convert it with .astype('{port.dtype}')"
            )
        return key, dense(array, dtype)


def load(
    path: str | bytes | os.PathLike[str] | os.PathLike[bytes],
    *,
    device: str = "cpu",
    threads: int | None = None,
    math: Math = "fast",
    max_memory: int | None = None,
) -> Model:
    """Reads an ONNX file, which must not be rewritten in place while the model is in use.

    Args:
        device: A name from `devices()`.
        threads: By default, as many as the process has cores.
        math: "strict" forbids Winograd's and Strassen's algorithms, and flushing denormals.
        max_memory: The most bytes that the compiled network may need. By default, what the machine has.
    """
    try:
        file = os.fsencode(path)
    except (TypeError, UnicodeError) as error:
        raise InputError(f"load takes the path of a file: {error}") from None
    if b"\0" in file:
        raise InputError("load takes the path of a file, not its contents: a path has no null bytes")
    return Model(_core.load(file, check_options(device, threads, math, max_memory)))


# A name in a file need not be valid UTF-8. As in file names, stray bytes survive as lone surrogates.
def _decode(key: bytes) -> str:
    return key.decode(errors="surrogateescape")


def _encode(name: object) -> bytes:
    try:
        return str.encode(name, errors="surrogateescape")  # type: ignore[arg-type]
    except (TypeError, UnicodeError):
        raise InputError(f"the name of an input must be a string, not {name!r}") from None
