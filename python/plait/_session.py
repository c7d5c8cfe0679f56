import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from plait import _checks, _core
from plait._arrays import Array
from plait._errors import InputError
from plait._keyword_types import CompileKeywords
from plait._model import Model, Port, load
from plait._options import COMPILE, Unpack

_TYPE_NAMES = {"float32": "float", "float64": "double"}


@dataclass(frozen=True)
class NodeArg:
    """An input or output, as ONNX Runtime describes it."""

    name: str
    type: str
    """Such as "tensor(float)"."""
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    """What a model's file says about itself, under ONNX Runtime's names."""

    producer_name: str
    domain: str
    description: str
    graph_name: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


class InferenceSession:
    """An ONNX model behind the interface of `onnxruntime.InferenceSession`."""

    __module__ = "plait"

    @COMPILE
    def __init__(
        self,
        path_or_bytes: _checks.Path,
        sess_options: object = None,
        providers: object = None,
        provider_options: object = None,
        **keywords: Unpack[CompileKeywords],
    ) -> None:
        """Reads a file, or a serialised model without external data.

        Of `sess_options`, only `intra_op_num_threads` counts. The providers are ignored: `device` decides.
        """
        if keywords.get("threads") is None:
            keywords["threads"] = getattr(sess_options, "intra_op_num_threads", None)

        def read(path: _checks.Path) -> tuple[Model, ModelMetadata]:
            model = load(path, **keywords)
            return model, ModelMetadata(*_core.read_onnx_metadata(_checks.path(path, "InferenceSession")))

        if isinstance(path_or_bytes, (bytes, bytearray, memoryview)):
            with tempfile.TemporaryDirectory(prefix="plait-") as folder:
                path = Path(folder, "model.onnx")
                path.write_bytes(path_or_bytes)
                self._model, self._metadata = read(path)
        else:
            self._model, self._metadata = read(path_or_bytes)
        self._dtypes = {port.name: port.dtype for port in self._model.inputs}

    def get_inputs(self) -> list[NodeArg]:
        """The name, type and shape of each input."""
        return [_describe(port) for port in self._model.inputs]

    def get_outputs(self) -> list[NodeArg]:
        """The name, type and shape of each output."""
        return [_describe(port) for port in self._model.outputs]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """None: an input that has an initializer is a constant."""
        return []

    def get_modelmeta(self) -> ModelMetadata:
        """The model's description, and the properties that its exporter left in `custom_metadata_map`."""
        return self._metadata

    def get_providers(self) -> list[str]:
        """ONNX Runtime's name for a session whose arrays are all on the host."""
        return ["CPUExecutionProvider"]

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: object = None,
    ) -> list[Array]:
        """Returns the named outputs, or all of them if none is named. An input may also be a nested list."""
        if isinstance(output_names, (str, Mapping)) or not isinstance(output_names, Iterable | None):
            raise InputError(
                f"output_names must be a list of names or None, not {type(output_names).__name__}"
            )
        feeds = _checks.mapping(input_feed, "input_feed")
        results = self._model.run({name: self._as_array(name, value) for name, value in feeds.items()})
        names = list(results) if output_names is None else list(output_names) or list(results)
        for name in names:
            if not isinstance(name, str) or name not in results:
                raise InputError(f"there is no output named {name!r}; the outputs are {list(results)}")
        return [results[name] for name in names]

    def _as_array(self, name: str, value: Any) -> Any:  # noqa: ANN401
        if not isinstance(value, (list, tuple)):
            return value
        try:
            array = np.array(value, self._dtypes.get(name))
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError(f"input {name!r} cannot be made into an array: {error}") from error
        if array.dtype.kind in "biu" and not np.array_equal(array, value):
            raise InputError(f"input {name!r} must be {array.dtype}, which cannot hold all of its numbers")
        return array


def _describe(port: Port) -> NodeArg:
    return NodeArg(
        port.name, f"tensor({_TYPE_NAMES.get(port.dtype.name, port.dtype.name)})", list(port.shape or ())
    )
