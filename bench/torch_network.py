"""ResNet-50 and MiniLM for the GPU benchmark, each as an ONNX model and as the same network in PyTorch.

The weights are random, since the machine may have no network. PyTorch gets what a careful user would give it:
batch norms that are folded into the convolutions, one product for Q, K and V, and its fused attention.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_weights

from bench import networks
from bench.harness import Array


class Network(NamedTuple):
    model: onnx.ModelProto
    inputs: dict[str, Array]
    in_torch: Callable[..., Tensor]
    """It takes the inputs in order."""


def _weights_of(model: onnx.ModelProto, device: torch.device) -> dict[str, Tensor]:
    return {
        tensor.name: torch.from_numpy(numpy_helper.to_array(tensor).copy()).to(device)
        for tensor in model.graph.initializer
    }


_OPERATORS: dict[str, Callable[..., Tensor]] = {
    "AveragePool": lambda a, x: functional.adaptive_avg_pool2d(x, 1),
    "Conv": lambda a, x, weights, bias: functional.conv2d(x, weights, bias, a["strides"], a["pads"][:2]),
    "Gemm": lambda a, x, weights, bias: functional.linear(x, weights, bias),
    "MaxPool": lambda a, x: functional.max_pool2d(x, a["kernel_shape"], a["strides"], a["pads"][:2]),
    "Relu": lambda a, x: functional.relu_(x),
    "Reshape": lambda a, x, shape: x.flatten(1),
    "Softmax": lambda a, x: functional.softmax(x, 1),
    "Sum": lambda a, x, y: x + y,
}


def resnet50(batch: int, device: torch.device) -> Network:
    model = onnx.load(networks.network_path("resnet50"))
    graph = model.graph
    for port in [*graph.input, *graph.output]:
        port.type.tensor_type.shape.dim[0].dim_value = batch
    for tensor in graph.initializer:
        if tensor.data_type == TensorProto.INT64:  # the shape of the features
            tensor.CopyFrom(numpy_helper.from_array(np.array([batch, -1]), tensor.name))

    weights: dict[str, Any] = _weights_of(model, device)
    calls: list[tuple[Callable[..., Tensor], list[str], str]] = []
    for node in graph.node:
        attributes: dict[str, Any] = {"pads": [0] * 4, "strides": [1, 1]}
        attributes |= {each.name: helper.get_attribute_value(each) for each in node.attribute}
        if node.op_type != "BatchNormalization":
            operator = functools.partial(_OPERATORS[node.op_type], attributes)
            calls.append((operator, list(node.input), node.output[0]))
            continue
        convolve, (source, kernel), _ = calls.pop()
        scale, shift, mean, variance = (weights[name] for name in node.input[1:])
        weights[kernel], weights[node.input[2]] = fuse_conv_bn_weights(
            weights[kernel], None, mean, variance, attributes.get("epsilon", 1e-5), scale, shift
        )
        calls.append((convolve, [source, kernel, node.input[2]], node.output[0]))

    def in_torch(image: Tensor) -> Tensor:
        values = {**weights, graph.input[0].name: image}
        for operator, operands, result in calls:
            values[result] = last = operator(*[values[name] for name in operands])
        return last

    images = np.random.default_rng(0).standard_normal((batch, 3, 224, 224), np.float32)
    return Network(model, {graph.input[0].name: images}, in_torch)


# The sizes of all-MiniLM-L6-v2.
_WORDS, _WIDTH, _HEADS, _HIDDEN, _LAYERS = 30522, 384, 12, 1536, 6
_EPSILON = 1e-12


def _minilm_model(batch: int, tokens: int) -> onnx.ModelProto:
    """As PyTorch's exporter writes BERT, with the attention and the GELU spelt out."""
    rng = np.random.default_rng(0)
    nodes: list[onnx.NodeProto] = []
    constants: list[TensorProto] = []

    def op(kind: str, *operands: str, **attributes: Any) -> str:  # noqa: ANN401
        nodes.append(helper.make_node(kind, operands, [f"t{len(nodes)}"], **attributes))
        return str(nodes[-1].output[0])

    def constant(values: object, dtype: str = "float32", name: str = "") -> str:
        constants.append(numpy_helper.from_array(np.asarray(values, dtype), name or f"c{len(constants)}"))
        return constants[-1].name

    def weight(name: str, *shape: int, mean: float = 0) -> str:
        return constant(rng.normal(mean, 0.05, shape), name=name)

    def linear(name: str, x: str, rows: int = _WIDTH, columns: int = _WIDTH) -> str:
        return op("Add", op("MatMul", x, weight(name, rows, columns)), weight(f"{name}.bias", columns))

    def norm(name: str, x: str) -> str:
        scale, bias = weight(name, _WIDTH, mean=1), weight(f"{name}.bias", _WIDTH)
        return op("LayerNormalization", x, scale, bias, epsilon=_EPSILON)

    def heads(name: str, x: str, order: list[int]) -> str:
        split = op("Reshape", linear(name, x), constant([0, 0, _HEADS, -1], "int64"))
        return op("Transpose", split, perm=order)

    words = op("Gather", weight("words", _WORDS, _WIDTH), "ids")
    x = norm("norm", op("Add", words, weight("positions", tokens, _WIDTH)))
    for i in range(_LAYERS):
        scores = op("MatMul", heads(f"q{i}", x, [0, 2, 1, 3]), heads(f"k{i}", x, [0, 2, 3, 1]))
        scores = op("Add", op("Div", scores, constant(math.sqrt(_WIDTH / _HEADS))), "mask")
        mixed = op("MatMul", op("Softmax", scores), heads(f"v{i}", x, [0, 2, 1, 3]))
        mixed = op("Reshape", op("Transpose", mixed, perm=[0, 2, 1, 3]), constant([0, 0, -1], "int64"))
        x = norm(f"first{i}", op("Add", linear(f"out{i}", mixed), x))
        y = linear(f"up{i}", x, columns=_HIDDEN)
        gate = op("Add", op("Erf", op("Div", y, constant(math.sqrt(2)))), constant(1))
        y = op("Mul", op("Mul", y, gate), constant(0.5))
        x = norm(f"second{i}", op("Add", linear(f"down{i}", y, rows=_HIDDEN), x))
    port = helper.make_tensor_value_info
    inputs = [
        port("ids", TensorProto.INT64, [batch, tokens]),
        port("mask", TensorProto.FLOAT, [batch, 1, 1, tokens]),
    ]
    outputs = [port(x, TensorProto.FLOAT, [batch, tokens, _WIDTH])]
    graph = helper.make_graph(nodes, "minilm", inputs, outputs, constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def minilm(batch: int, device: torch.device, tokens: int = 128) -> Network:
    model = _minilm_model(batch, tokens)
    w = _weights_of(model, device)
    for i in range(_LAYERS):
        for suffix in ("", ".bias"):
            w[f"qkv{i}{suffix}"] = torch.cat([w[f"{part}{i}{suffix}"] for part in "qkv"], -1)

    def linear(name: str, x: Tensor) -> Tensor:
        return functional.linear(x, w[name].T, w[f"{name}.bias"])

    def norm(name: str, x: Tensor) -> Tensor:
        return functional.layer_norm(x, [_WIDTH], w[name], w[f"{name}.bias"], _EPSILON)

    def in_torch(ids: Tensor, mask: Tensor) -> Tensor:
        x = norm("norm", functional.embedding(ids, w["words"]) + w["positions"])
        for i in range(_LAYERS):
            q, k, v = linear(f"qkv{i}", x).view(batch, tokens, 3, _HEADS, -1).permute(2, 0, 3, 1, 4)
            mixed = functional.scaled_dot_product_attention(q, k, v, mask).transpose(1, 2).flatten(2)
            x = norm(f"first{i}", linear(f"out{i}", mixed) + x)
            x = norm(f"second{i}", linear(f"down{i}", functional.gelu(linear(f"up{i}", x))) + x)
        return x

    mask = np.zeros((batch, 1, 1, tokens), np.float32)
    mask[..., tokens - tokens // 8 :] = -1e9
    ids = np.random.default_rng(0).integers(0, _WORDS, (batch, tokens))
    return Network(model, {"ids": ids, "mask": mask}, in_torch)
