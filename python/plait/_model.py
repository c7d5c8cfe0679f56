from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from plait import _checks, _core
from plait._arrays import Array, ArrayLike, as_numpy, dense, native_dtype
from plait._errors import InputError
from plait._graph import Graph
from plait._handle import call
from plait._keyword_types import CompileKeywords
from plait._options import COMPILE, Unpack, compile_options
from plait._program import Program
from plait._tensor import Tensor


@dataclass(frozen=True)
class Port:
    """An input or output, as the model declares it. A Caffe model also takes other extents."""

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

    def append(self, graph: Graph, program: Program, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Appends the network to `program` and returns its results, in the order of `outputs`.

        The Engine's options apply to it, not those given to `load`.
        """
        tensors = {
            _encode(name): Tensor._check(tensor, f"input {name!r}")
            for name, tensor in _checks.mapping(inputs, "inputs").items()
        }
        Program._check(program, "program")
        # The extension works without the GIL, so on a Program that no other thread can see.
        network = Program()
        results, network._lock = call(self._model.append, Graph._check(graph, "graph"), network, tensors)
        program.append(network)
        return {port.name: Tensor._of(results[key], graph._lock) for key, port in self._outputs.items()}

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


@COMPILE
def load(
    path: _checks.Path, weights: _checks.Path | None = None, **keywords: Unpack[CompileKeywords]
) -> Model:
    """Reads an ONNX or a Caffe network. Nothing that is done to its files afterwards affects it.

    Args:
        weights: The .caffemodel file that goes with a .prototxt.
    """
    files = _checks.path(path, "load"), None if weights is None else _checks.path(weights, "load")
    return Model(_core.load(*files, compile_options(keywords)))


# A name in a file need not be valid UTF-8. As in file names, stray bytes survive as lone surrogates.
def _decode(key: bytes) -> str:
    return key.decode(errors="surrogateescape")


def _encode(name: object) -> bytes:
    try:
        return str.encode(name, errors="surrogateescape")  # type: ignore[arg-type]
    except (TypeError, UnicodeError):
        raise InputError(f"the name of an input must be a string, not {name!r}") from None
