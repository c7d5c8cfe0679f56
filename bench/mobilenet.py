"""MobileNetV2, MobileNetV3 and EfficientNet-B0 as exporters write them, with weights of zero."""

from collections.abc import Callable
from functools import partial

import numpy as np
import onnx
from onnx import helper, numpy_helper

Activation = Callable[[str], str]

# Expansion, features, blocks, and the stride of the first block.
V2_STAGES = [
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
]

# The same, and the size of the window.
EFFICIENTNET_STAGES = [
    (1, 16, 1, 1, 3),
    (6, 24, 2, 2, 3),
    (6, 40, 2, 2, 5),
    (6, 80, 3, 2, 3),
    (6, 112, 3, 1, 5),
    (6, 192, 4, 2, 5),
    (6, 320, 1, 1, 3),
]

# Hidden channels, features, window, stride, the channels of any gate, and whether it has hard swish.
V3_LARGE_BLOCKS = [
    (16, 16, 3, 1, 0, False),
    (64, 24, 3, 2, 0, False),
    (72, 24, 3, 1, 0, False),
    (72, 40, 5, 2, 24, False),
    (120, 40, 5, 1, 32, False),
    (120, 40, 5, 1, 32, False),
    (240, 80, 3, 2, 0, True),
    (200, 80, 3, 1, 0, True),
    (184, 80, 3, 1, 0, True),
    (184, 80, 3, 1, 0, True),
    (480, 112, 3, 1, 120, True),
    (672, 112, 3, 1, 168, True),
    (672, 160, 5, 2, 168, True),
    (960, 160, 5, 1, 240, True),
    (960, 160, 5, 1, 240, True),
]


class _Layers:
    """A chain of layers from a picture. `channels` are those of the latest convolution."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.channels = 3

    def add(self, op: str, *inputs: str, **attributes: float | list[int]) -> str:
        name = f"{op.lower()}_{len(self.nodes)}"
        node = helper.make_node(op, inputs, [name], name)
        node.attribute.extend(helper.make_attribute(*item) for item in attributes.items())
        self.nodes.append(node)
        return name

    def constant(self, value: float, *shape: int) -> str:
        name = f"constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.full(shape, value, np.float32), name))
        return name

    def conv(self, x: str, features: int, size: int = 1, stride: int = 1, group: int = 1) -> str:
        weights = self.constant(0, features, self.channels // group, size, size)
        self.channels = features
        window = {"kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [size // 2] * 4}
        return self.add("Conv", x, weights, self.constant(0, features), group=group, **window)

    def dense(self, x: str, features: int) -> str:
        weights = self.constant(0, features, self.channels)
        self.channels = features
        return self.add("Gemm", x, weights, self.constant(0, features), transB=1)

    def relu(self, x: str) -> str:
        return self.add("Relu", x)

    def relu6(self, x: str) -> str:
        return self.add("Clip", x, self.constant(0), self.constant(6))

    def sigmoid(self, x: str) -> str:
        return self.add("Sigmoid", x)

    def swish(self, x: str) -> str:
        return self.add("Mul", x, self.sigmoid(x))

    def hard_sigmoid(self, x: str) -> str:
        return self.add("HardSigmoid", x, alpha=1 / 6)

    def hard_swish(self, x: str) -> str:
        return self.add("HardSwish", x)

    def squeeze_and_excite(self, x: str, width: int, activation: Activation, gate: Activation) -> str:
        channels = self.channels
        squeezed = activation(self.conv(self.add("GlobalAveragePool", x), width))
        return self.add("Mul", gate(self.conv(squeezed, channels)), x)

    def inverted_residual(
        self,
        x: str,
        channels: tuple[int, int],
        window: tuple[int, int],
        activation: Activation,
        excite: Activation | None = None,
    ) -> str:
        """`channels` are the hidden ones and the features, and `window` is a size and a stride."""
        (hidden, features), (size, stride) = channels, window
        keeps_shape = stride == 1 and self.channels == features
        y = x if hidden == self.channels else activation(self.conv(x, hidden))
        y = activation(self.conv(y, hidden, size, stride, group=hidden))
        y = self.conv(excite(y) if excite else y, features)
        return self.add("Add", y, x) if keeps_shape else y

    def pooled(self, x: str) -> str:
        return self.add("Flatten", self.add("GlobalAveragePool", x))

    def classifier(self, x: str, name: str, opset: int) -> onnx.ModelProto:
        y = self.add("Softmax", self.dense(x, 1000))
        graph = helper.make_graph(
            self.nodes,
            name,
            [helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, [1, 3, 224, 224])],
            [helper.make_tensor_value_info(y, onnx.TensorProto.FLOAT, [1, 1000])],
            self.constants,
        )
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=7)


def mobilenet_v2() -> onnx.ModelProto:
    """Sandler et al., 2018."""
    layers = _Layers()
    x = layers.relu6(layers.conv("image", 32, 3, stride=2))
    for expansion, features, blocks, stride in V2_STAGES:
        for block in range(blocks):
            window = 3, stride if block == 0 else 1
            x = layers.inverted_residual(x, (layers.channels * expansion, features), window, layers.relu6)
    return layers.classifier(layers.pooled(layers.relu6(layers.conv(x, 1280))), "mobilenet_v2", 13)


def mobilenet_v3() -> onnx.ModelProto:
    """The large one of Howard et al., 2019."""
    layers = _Layers()
    x = layers.hard_swish(layers.conv("image", 16, 3, stride=2))
    for hidden, features, size, stride, width, is_hard in V3_LARGE_BLOCKS:
        activation = layers.hard_swish if is_hard else layers.relu
        excite = partial(
            layers.squeeze_and_excite, width=width, activation=layers.relu, gate=layers.hard_sigmoid
        )
        x = layers.inverted_residual(
            x, (hidden, features), (size, stride), activation, excite if width else None
        )
    x = layers.pooled(layers.hard_swish(layers.conv(x, 960)))
    return layers.classifier(layers.hard_swish(layers.dense(x, 1280)), "mobilenet_v3", 14)


def efficientnet_b0() -> onnx.ModelProto:
    """Tan and Le, 2019."""
    layers = _Layers()
    x = layers.swish(layers.conv("image", 32, 3, stride=2))
    for expansion, features, blocks, stride, size in EFFICIENTNET_STAGES:
        for block in range(blocks):
            width, window = layers.channels // 4, (size, stride if block == 0 else 1)
            excite = partial(
                layers.squeeze_and_excite, width=width, activation=layers.swish, gate=layers.sigmoid
            )
            x = layers.inverted_residual(
                x, (layers.channels * expansion, features), window, layers.swish, excite
            )
    return layers.classifier(layers.pooled(layers.swish(layers.conv(x, 1280))), "efficientnet_b0", 13)


MODELS = {make.__name__: make for make in (mobilenet_v2, mobilenet_v3, efficientnet_b0)}
