"""The benchmark's ONNX networks as eager PyTorch: one call for each node, as their modules would make."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor
from torch.nn import functional

Operator = Callable[..., Tensor]


def _padding(x: Tensor, pads: list[int], value: float) -> tuple[Tensor, list[int]]:
    """PyTorch's own padding is the same on both sides."""
    top, left, bottom, right = pads
    if (top, left) == (bottom, right):
        return x, [top, left]
    return functional.pad(x, [left, right, top, bottom], value=value), [0, 0]


def _conv(a: dict[str, Any], x: Tensor, weights: Tensor, bias: Tensor | None = None) -> Tensor:
    x, pads = _padding(x, a["pads"], 0)
    return functional.conv2d(x, weights, bias, a["strides"], pads, groups=a.get("group", 1))


def _max_pool(a: dict[str, Any], x: Tensor) -> Tensor:
    x, pads = _padding(x, a["pads"], -torch.inf)
    return functional.max_pool2d(x, a["kernel_shape"], a["strides"], pads)


def _average_pool(a: dict[str, Any], x: Tensor) -> Tensor:
    def pool(values: Tensor) -> Tensor:
        values, pads = _padding(values, a["pads"], 0)
        return functional.avg_pool2d(values, a["kernel_shape"], a["strides"], pads, count_include_pad=False)

    return pool(x) if a["pads"][:2] == a["pads"][2:] else pool(x) / pool(torch.ones_like(x[:1, :1]))


_OPERATORS: dict[str, Operator] = {
    "Add": lambda a, x, y: x + y,
    "AveragePool": _average_pool,
    "BatchNormalization": lambda a, x, scale, bias, mean, variance: functional.batch_norm(
        x, mean, variance, scale, bias, eps=a.get("epsilon", 1e-5)
    ),
    "Clip": lambda a, x, low, high: torch.clamp(x, low, high),
    "Concat": lambda a, *parts: torch.cat(parts, a["axis"]),
    "Conv": _conv,
    "Dropout": lambda a, x: x,
    "Flatten": lambda a, x: x.flatten(1),
    "Gemm": lambda a, x, weights, bias: functional.linear(x, weights if a.get("transB") else weights.T, bias),
    "GlobalAveragePool": lambda a, x: functional.adaptive_avg_pool2d(x, 1),
    "LRN": lambda a, x: functional.local_response_norm(x, a["size"], a["alpha"], a["beta"], a["bias"]),
    "MaxPool": _max_pool,
    "Mul": lambda a, x, y: x * y,
    "Relu": lambda a, x: functional.relu(x),
    "Reshape": lambda a, x, shape: x.reshape([extent or x.shape[axis] for axis, extent in enumerate(shape)]),
    "Softmax": lambda a, x: functional.softmax(x, 1),
    "Sum": lambda a, *terms: functools.reduce(torch.add, terms),
    "Transpose": lambda a, x: x.permute(a["perm"]),
    "Unsqueeze": lambda a, x: functools.reduce(torch.unsqueeze, sorted(a["axes"]), x),
}


class TorchNetwork:
    def __init__(self, path: Path, device: torch.device) -> None:
        graph = onnx.load(path).graph
        self._constants: dict[str, Any] = {}
        for tensor in graph.initializer:
            values = numpy_helper.to_array(tensor).copy()
            is_shape = values.dtype.kind == "i"
            self._constants[tensor.name] = (
                values.tolist() if is_shape else torch.from_numpy(values).to(device)
            )
        self._calls: list[tuple[Operator, list[str], str]] = []
        for node in graph.node:
            attributes = {"pads": [0] * 4, "strides": [1, 1]} | {
                a.name: helper.get_attribute_value(a) for a in node.attribute
            }
            operator = functools.partial(_OPERATORS[node.op_type], attributes)
            if all(name in self._constants for name in node.input):
                self._constants[node.output[0]] = operator(*(self._constants[name] for name in node.input))
            else:
                self._calls.append((operator, list(node.input), node.output[0]))
        self._input = next(port.name for port in graph.input if port.name not in self._constants)
        self._output = graph.output[0].name

    def __call__(self, x: Tensor) -> Tensor:
        values = {**self._constants, self._input: x}
        for operator, operands, result in self._calls:
            values[result] = operator(*[values[name] for name in operands])
        output: Tensor = values[self._output]
        return output
