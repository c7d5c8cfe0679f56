"""Trains the demo's network in plain NumPy, and writes it beside this script with its labels and a picture.

The data is scikit-learn's copy of "Optical Recognition of Handwritten Digits", by E. Alpaydin and
C. Kaynak (1998), from the UCI Machine Learning Repository: 1,797 pictures of 8x8 pixels.
"""

from pathlib import Path
from typing import Protocol

import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from PIL import Image
from sklearn.datasets import load_digits

Floats = NDArray[np.floating]

HERE = Path(__file__).parent
LABELS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
HELD_OUT = 297
EPOCHS = 20
BATCH = 30
RATE = 0.05
MOMENTUM = 0.9
ENLARGEMENT = 16


class Parameter:
    def __init__(self, value: Floats) -> None:
        self.value = value
        self.velocity = np.zeros_like(value)

    def descend(self, gradient: Floats) -> None:
        self.velocity = MOMENTUM * self.velocity - RATE * gradient
        self.value += self.velocity


class Layer(Protocol):
    def forward(self, x: Floats) -> Floats: ...

    def backward(self, dy: Floats) -> Floats:
        """Learns from the gradient of the last result, and returns that of the last operand."""

    def export(self, network: "Network") -> None: ...


class Network:
    """A chain of ONNX nodes."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []

    def append(self, op: str, *parameters: Parameter, **attributes: int | list[int]) -> None:
        name = f"{op.lower()}{len(self.nodes)}"
        operands = [self.nodes[-1].output[0] if self.nodes else "image"]
        for role, parameter in zip(("weights", "bias"), parameters, strict=False):
            operands.append(f"{name}.{role}")
            self.weights.append(numpy_helper.from_array(parameter.value.astype(np.float32), operands[-1]))
        self.nodes.append(helper.make_node(op, operands, [name], name))
        self.nodes[-1].attribute.extend(helper.make_attribute(*item) for item in attributes.items())


def windows(x: Floats) -> Floats:
    """The 3x3 neighbourhood of each pixel, padded with zeros."""
    return sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), axis=(2, 3))


class Conv:
    def __init__(self, rng: np.random.Generator, channels: int, features: int) -> None:
        self.weights = Parameter(rng.normal(0, np.sqrt(2 / (9 * channels)), (features, channels, 3, 3)))
        self.bias = Parameter(np.zeros(features))

    def forward(self, x: Floats) -> Floats:
        self.windows = windows(x)
        y: Floats = np.einsum("nchwij,fcij->nfhw", self.windows, self.weights.value, optimize=True)
        return y + self.bias.value[:, None, None]

    def backward(self, dy: Floats) -> Floats:
        flipped = self.weights.value[..., ::-1, ::-1]
        dx: Floats = np.einsum("nfhwij,fcij->nchw", windows(dy), flipped, optimize=True)
        self.weights.descend(np.einsum("nchwij,nfhw->fcij", self.windows, dy, optimize=True))
        self.bias.descend(dy.sum(axis=(0, 2, 3)))
        return dx

    def export(self, network: Network) -> None:
        network.append("Conv", self.weights, self.bias, kernel_shape=[3, 3], pads=[1, 1, 1, 1])


class Relu:
    def forward(self, x: Floats) -> Floats:
        self.active = x > 0
        return x * self.active

    def backward(self, dy: Floats) -> Floats:
        return dy * self.active

    def export(self, network: Network) -> None:
        network.append("Relu")


class MaxPool:
    def forward(self, x: Floats) -> Floats:
        batch, channels, height, width = x.shape
        y: Floats = x.reshape(batch, channels, height // 2, 2, width // 2, 2).max(axis=(3, 5))
        self.chosen: NDArray[np.bool_] = x == self.spread(y)
        return y

    def backward(self, dy: Floats) -> Floats:
        return self.spread(dy) * self.chosen

    def export(self, network: Network) -> None:
        network.append("MaxPool", kernel_shape=[2, 2], strides=[2, 2])

    @staticmethod
    def spread(y: Floats) -> Floats:
        return y.repeat(2, axis=2).repeat(2, axis=3)


class Dense:
    def __init__(self, rng: np.random.Generator, inputs: int, features: int) -> None:
        self.weights = Parameter(rng.normal(0, np.sqrt(1 / inputs), (features, inputs)))
        self.bias = Parameter(np.zeros(features))

    def forward(self, x: Floats) -> Floats:
        self.x = x
        return x.reshape(len(x), -1) @ self.weights.value.T + self.bias.value

    def backward(self, dy: Floats) -> Floats:
        dx = (dy @ self.weights.value).reshape(self.x.shape)
        self.weights.descend(dy.T @ self.x.reshape(len(dy), -1))
        self.bias.descend(dy.sum(axis=0))
        return dx

    def export(self, network: Network) -> None:
        network.append("Flatten")
        network.append("Gemm", self.weights, self.bias, transB=1)


def predict(layers: list[Layer], x: Floats) -> Floats:
    for layer in layers:
        x = layer.forward(x)
    odds = np.exp(x - x.max(axis=1, keepdims=True))
    probabilities: Floats = odds / odds.sum(axis=1, keepdims=True)
    return probabilities


def train(rng: np.random.Generator, layers: list[Layer], images: Floats, digits: NDArray[np.int64]) -> None:
    for _ in range(EPOCHS):
        for batch in rng.permutation(len(images)).reshape(-1, BATCH):
            # The gradient of the cross-entropy, taken through the softmax.
            gradient: Floats = (predict(layers, images[batch]) - np.eye(len(LABELS))[digits[batch]]) / BATCH
            for layer in reversed(layers):
                gradient = layer.backward(gradient)


def to_onnx(layers: list[Layer]) -> onnx.ModelProto:
    network = Network()
    for layer in layers:
        layer.export(network)
    network.append("Softmax")
    network.nodes[-1].output[0] = "probabilities"
    graph = helper.make_graph(
        network.nodes,
        "digits",
        [helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, ["batch", 1, 8, 8])],
        [helper.make_tensor_value_info("probabilities", onnx.TensorProto.FLOAT, ["batch", len(LABELS)])],
        network.weights,
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=7)
    model.doc_string = (
        "Trained on Optical Recognition of Handwritten Digits (E. Alpaydin and C. Kaynak, UCI)."
    )
    onnx.checker.check_model(model, full_check=True)
    return model


def main() -> None:
    data = load_digits()
    images, digits = data.images[:, None] / 16, data.target
    rng = np.random.default_rng(0)
    layers: list[Layer] = [Conv(rng, 1, 16), Relu(), MaxPool(), Conv(rng, 16, 32), Relu(), MaxPool()]
    layers.append(Dense(rng, 32 * 2 * 2, len(LABELS)))
    train(rng, layers, images[:-HELD_OUT], digits[:-HELD_OUT])

    images, digits = images[-HELD_OUT:], digits[-HELD_OUT:]
    right = np.count_nonzero(predict(layers, images).argmax(axis=1) == digits)
    print(f"{right} of {HELD_OUT} held-out digits are classified correctly")

    onnx.save(to_onnx(layers), HERE / "digits.onnx")
    (HERE / "labels.txt").write_text("".join(f"{label}\n" for label in LABELS))
    seven = np.round(images[digits == 7][0, 0] * 255).astype(np.uint8)
    Image.fromarray(seven.repeat(ENLARGEMENT, axis=0).repeat(ENLARGEMENT, axis=1)).save(HERE / "seven.png")


if __name__ == "__main__":
    main()
