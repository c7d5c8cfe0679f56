"""MobileNetV2 (Sandler et al., 2018) as exporters write it, with batch norms folded and weights of zero."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

# Expansion, features, blocks, and the stride of the first block.
STAGES = [
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
]


class _Layers:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants = [
            numpy_helper.from_array(np.array(0, np.float32), "zero"),
            numpy_helper.from_array(np.array(6, np.float32), "six"),
        ]

    def add(self, op: str, *inputs: str, **attributes: int | list[int]) -> str:
        name = f"{op.lower()}_{len(self.nodes)}"
        node = helper.make_node(op, inputs, [name], name)
        node.attribute.extend(helper.make_attribute(*item) for item in attributes.items())
        self.nodes.append(node)
        return name

    def weights(self, *shape: int) -> str:
        name = f"weights_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.zeros(shape, np.float32), name))
        return name

    def conv(self, x: str, channels: int, features: int, size: int, stride: int = 1, group: int = 1) -> str:
        operands = x, self.weights(features, channels // group, size, size), self.weights(features)
        return self.add(
            "Conv",
            *operands,
            kernel_shape=[size] * 2,
            strides=[stride] * 2,
            pads=[size // 2] * 4,
            group=group,
        )

    def relu6(self, x: str) -> str:
        return self.add("Clip", x, "zero", "six")

    def inverted_residual(self, x: str, channels: int, features: int, expansion: int, stride: int) -> str:
        hidden = channels * expansion
        y = x if expansion == 1 else self.relu6(self.conv(x, channels, hidden, 1))
        y = self.relu6(self.conv(y, hidden, hidden, 3, stride, group=hidden))
        y = self.conv(y, hidden, features, 1)
        return self.add("Add", y, x) if stride == 1 and channels == features else y


def mobilenet_v2() -> onnx.ModelProto:
    layers = _Layers()
    channels = 32
    x = layers.relu6(layers.conv("image", 3, channels, 3, stride=2))
    for expansion, features, blocks, stride in STAGES:
        for block in range(blocks):
            x = layers.inverted_residual(x, channels, features, expansion, stride if block == 0 else 1)
            channels = features
    x = layers.relu6(layers.conv(x, channels, 1280, 1))
    x = layers.add("Flatten", layers.add("GlobalAveragePool", x))
    x = layers.add(
        "Softmax", layers.add("Gemm", x, layers.weights(1000, 1280), layers.weights(1000), transB=1)
    )
    graph = helper.make_graph(
        layers.nodes,
        "mobilenet_v2",
        [helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, [1, 3, 224, 224])],
        [helper.make_tensor_value_info(x, onnx.TensorProto.FLOAT, [1, 1000])],
        layers.constants,
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=7)
