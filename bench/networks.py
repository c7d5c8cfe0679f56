"""The benchmark networks: real architectures with seeded random weights, cached outside the checkout.

`python -m bench.networks` makes them all and prints their paths.
"""

import hashlib
import math
import os
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import numpy_helper

from bench import mobilenet

NAMES = ["resnet50", "vgg19", "squeezenet", "shufflenet", "inception_v1", "densenet121", *mobilenet.MODELS]

_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "plait" / "networks"
_LIGHT_GRAPHS = Path(onnx.__file__).parent / "backend" / "test" / "data" / "light"


def network_path(name: str) -> Path:
    """The ONNX file of a network in NAMES, made if it is missing or its recipe has changed."""
    path = _CACHE / f"{name}.onnx"
    stamp = path.with_suffix(".recipe")
    sources = Path(__file__).read_bytes() + Path(mobilenet.__file__).read_bytes()
    recipe = hashlib.sha256(sources).hexdigest()
    if not (path.exists() and stamp.exists() and stamp.read_text() == recipe):
        _CACHE.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}")
        partial.write_bytes(_build(name).SerializeToString())
        partial.replace(path)
        stamp.write_text(recipe)
    return path


def _build(name: str) -> onnx.ModelProto:
    model = mobilenet.MODELS[name]() if name in mobilenet.MODELS else _light_model(name)
    rng = np.random.default_rng(0)
    readers = {
        value: (node, position) for node in model.graph.node for position, value in enumerate(node.input)
    }
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT and tensor.dims:
            values = _random_weights(rng, tuple(tensor.dims), tensor.name, readers)
            tensor.CopyFrom(numpy_helper.from_array(values.astype(np.float32, copy=False), tensor.name))
    return model


def _light_model(name: str) -> onnx.ModelProto:
    """A graph from onnx's test data, with an initializer in place of each node that makes up weights."""
    model = onnx.load(_LIGHT_GRAPHS / f"light_{name}.onnx")
    graph = model.graph
    constants = {tensor.name: tensor for tensor in graph.initializer}
    for node in [node for node in graph.node if node.op_type == "ConstantOfShape"]:
        shape = numpy_helper.to_array(constants[node.input[0]])
        graph.initializer.add(name=node.output[0], data_type=onnx.TensorProto.FLOAT, dims=shape.tolist())
        graph.node.remove(node)

    used = {value for node in graph.node for value in node.input}
    for tensor in [tensor for tensor in graph.initializer if tensor.name not in used]:
        graph.initializer.remove(tensor)
    # An initializer that is also an input may be overridden, which would stop a runtime from folding it.
    for value in [value for value in graph.input if value.name in constants]:
        graph.input.remove(value)
    model.ir_version = 4  # the first to allow that
    return model


def _random_weights(
    rng: np.random.Generator,
    shape: tuple[int, ...],
    name: str,
    readers: dict[str, tuple[onnx.NodeProto, int]],
) -> NDArray[np.floating]:
    """Values that keep activations of order one, so that the softmax neither saturates nor goes flat."""
    node, position = readers[name]
    match node.op_type, position:
        case "Reshape" | "Unsqueeze", 0:
            return _random_weights(rng, shape, node.output[0], readers)
        case "Conv" | "Gemm", 1:
            fan_in = math.prod(shape[1:]) if node.op_type == "Conv" else shape[-1]
            gain = _gain(node.output[0], readers)
            return rng.standard_normal(shape, np.float32) * np.float32(math.sqrt(gain / fan_in))
        case ("BatchNormalization", 1 | 4) | ("Mul", _):  # scales and variances
            return rng.uniform(0.8, 1.2, shape)
        case _:  # biases and means
            return rng.normal(0, 0.05, shape)


def _gain(value: str, readers: dict[str, tuple[onnx.NodeProto, int]]) -> float:
    """By how much the layer that makes `value` should multiply the mean square of its input."""
    if value not in readers:
        return 1
    node, position = readers[value]
    match node.op_type:
        case "BatchNormalization" | "Concat":
            return _gain(node.output[0], readers)
        case "Relu" | "Mul":  # a rectifier halves it (one follows each Mul), and max pooling adds a little
            return 1.8
        case "Clip" | "HardSwish":
            return 2
        case "Sum" | "Add" if position == 0:  # a residual branch, of which dozens pile up
            return 0.1
        case _:
            return 1


if __name__ == "__main__":
    for network in NAMES:
        print(network_path(network))
