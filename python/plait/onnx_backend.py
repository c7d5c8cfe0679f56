"""Plait as a back end in the sense of `onnx.backend`: pass this module to `onnx.backend.test.BackendTest`.

What Plait does not support raises `plait.InputError`. Only `run_node` imports `onnx`.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from plait._arrays import Array
from plait._errors import InputError
from plait._options import COMPILE
from plait.onnxruntime import InferenceSession

if TYPE_CHECKING:
    import onnx

__all__ = ["Prepared", "is_compatible", "prepare", "run_model", "run_node", "supports_device"]

_Inputs = Mapping[str, Any] | Sequence[Any] | Array


class Prepared:
    """A model, as `prepare` returns it."""

    def __init__(self, session: InferenceSession) -> None:
        self._session = session

    def run(self, inputs: _Inputs, **_: object) -> list[Any]:
        """Takes the inputs by name or in order, or the only one by itself. Returns the outputs in order."""
        if not isinstance(inputs, Mapping):
            names = [port.name for port in self._session.get_inputs()]
            values = inputs if isinstance(inputs, (list, tuple)) else [inputs]
            if len(values) != len(names):
                raise InputError(f"the model has the inputs {names}, but {len(values)} are given")
            inputs = dict(zip(names, values, strict=True))
        return self._session.run(None, inputs)


def supports_device(device: str) -> bool:
    """Whether `device`, as ONNX names it, is the CPU."""
    return device.partition(":")[0] == "CPU"


def is_compatible(model: "onnx.ModelProto", device: str = "CPU", **options: Any) -> bool:  # noqa: ANN401
    """Whether `prepare` accepts the model."""
    try:
        prepare(model, device, **options)
    except InputError:
        return False
    return True


def prepare(model: "onnx.ModelProto | str | bytes", device: str = "CPU", **options: Any) -> Prepared:  # noqa: ANN401
    """Loads a model, its bytes or its file. Options that `plait.load` does not take are ignored."""
    if not supports_device(device):
        raise InputError(f"the device must be 'CPU', not {device!r}")
    source = model.SerializeToString() if hasattr(model, "SerializeToString") else model
    return Prepared(
        InferenceSession(source, **{key: options[key] for key in COMPILE.options if key in options})
    )


def run_model(model: "onnx.ModelProto", inputs: _Inputs, device: str = "CPU", **options: Any) -> list[Array]:  # noqa: ANN401
    """Prepares a model and runs it once."""
    return prepare(model, device, **options).run(inputs)


def run_node(
    node: "onnx.NodeProto",
    inputs: Sequence[Any],
    device: str = "CPU",
    outputs_info: object = None,
    opset_version: int | None = None,
    **options: Any,  # noqa: ANN401
) -> list[Array]:
    """Runs one node on the inputs that it names, by default as the newest opset of `onnx` defines it."""
    from onnx import defs, helper

    names = [name for name in node.input if name]
    if len(inputs) != len(names):
        raise InputError(f"the node has the inputs {names}, but {len(inputs)} are given")
    arrays = dict(zip(names, map(np.asarray, inputs), strict=True))
    ports = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
        for name, array in arrays.items()
    ]
    outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
    opset = helper.make_opsetid("", opset_version or defs.onnx_opset_version())
    model = helper.make_model(helper.make_graph([node], "node", ports, outputs), opset_imports=[opset])
    return run_model(model, arrays, device, **options)
