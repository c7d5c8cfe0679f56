"""ONNX operators one at a time, at the sizes that they have in real models."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import TensorProto, helper, numpy_helper

from bench.harness import Array

Shape = tuple[int, ...]
Attribute: TypeAlias = Any


@dataclass(frozen=True)
class Data:
    """An operand that is made only when its case runs. It is fed at each run, unless it is a weight."""

    shape: Shape
    draw: Callable[[np.random.Generator, Shape], Array]
    is_weight: bool = False


def floats(*shape: int, dtype: type = np.float32) -> Data:
    return Data(shape, lambda rng, size: rng.standard_normal(size, np.float32).astype(dtype))


def weights(*shape: int) -> Data:
    return Data(shape, floats().draw, is_weight=True)


def uniform(low: float, high: float, *shape: int) -> Data:
    return Data(shape, lambda rng, size: rng.uniform(low, high, size).astype(np.float32))


def integers(stop: int, *shape: int, dtype: type = np.int64) -> Data:
    return Data(shape, lambda rng, size: rng.integers(0, stop, size).astype(dtype))


def distinct(stop: int, *shape: int) -> Data:
    return Data(shape, lambda rng, size: rng.choice(stop, size, replace=False))


def boxes(side: float, *shape: int) -> Data:
    """Pairs of corners in a square picture, from a twentieth to a quarter of its side apart."""

    def draw(rng: np.random.Generator, size: Shape) -> Array:
        corners = rng.uniform(0, 0.75 * side, (*size, 2))
        extents = rng.uniform(side / 20, side / 4, (*size, 2))
        return np.concatenate([corners, corners + extents], -1).astype(np.float32)

    return Data(shape, draw)


def scores(*shape: int) -> Data:
    """A detector's: most are near zero."""
    return Data(shape, lambda rng, size: rng.random(size, np.float32) ** 64)


def warp(batch: int, height: int, width: int) -> Data:
    """A grid that moves each pixel a little, as optical flow does."""

    def draw(rng: np.random.Generator, size: Shape) -> Array:
        still = np.stack(np.meshgrid(np.linspace(-1, 1, width), np.linspace(-1, 1, height)), -1)
        return np.asarray(still + 0.02 * rng.standard_normal(size), np.float32)

    return Data((batch, height, width, 2), draw)


def ints(*values: int) -> Array:
    return np.array(values, np.int64)


def reals(*values: float) -> Array:
    return np.array(values, np.float32)


class Case:
    """One node. An operand is Data, a constant, or None to leave it out."""

    def __init__(
        self,
        op: str,
        *operands: Data | ArrayLike | None,
        outputs: int = 1,
        opset: int = 19,
        **attributes: Attribute,
    ) -> None:
        self.op, self.operands, self.attributes = op, operands, attributes
        self.outputs, self.opset = outputs, opset

    def nodes(self, inputs: Sequence[str], outputs: Sequence[str]) -> list[onnx.NodeProto]:
        return [helper.make_node(self.op, inputs, outputs, **self.attributes)]

    def build(self) -> tuple[onnx.ModelProto, dict[str, Array]]:
        """The model and its inputs."""
        rng = np.random.default_rng(0)
        names = ["" if operand is None else f"x{i}" for i, operand in enumerate(self.operands)]
        feeds, constants = {}, []
        for name, operand in zip(names, self.operands, strict=True):
            value = operand.draw(rng, operand.shape) if isinstance(operand, Data) else np.asarray(operand)
            if isinstance(operand, Data) and not operand.is_weight:
                feeds[name] = value
            elif name:
                constants.append(numpy_helper.from_array(value, name))
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
            for name, value in feeds.items()
        ]
        results = [f"y{i}" for i in range(self.outputs)]
        outputs = [helper.make_empty_tensor_value_info(name) for name in results]
        graph = helper.make_graph(self.nodes(names, results), self.op, inputs, outputs, constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=10)
        return onnx.shape_inference.infer_shapes(model), feeds


class Appending(Case):
    """A Loop that appends a multiple of each row of its input to a sequence, as a scripted list does."""

    def nodes(self, inputs: Sequence[str], outputs: Sequence[str]) -> list[onnx.NodeProto]:
        node, tensor = helper.make_node, helper.make_tensor_value_info
        sequence = helper.make_tensor_sequence_value_info
        body = helper.make_graph(
            [
                node("Gather", [inputs[0], "turn"], ["row"]),
                node("Add", ["row", "row"], ["item"]),
                node("SequenceInsert", ["before", "item"], ["after"]),
                node("Identity", ["go"], ["again"]),
            ],
            "body",
            [
                tensor("turn", TensorProto.INT64, []),
                tensor("go", TensorProto.BOOL, []),
                sequence("before", TensorProto.FLOAT, None),
            ],
            [tensor("again", TensorProto.BOOL, []), sequence("after", TensorProto.FLOAT, None)],
        )
        return [
            node("SequenceEmpty", [], ["none"]),
            node("Loop", [inputs[1], inputs[2], "none"], ["all"], body=body),
            node("ConcatFromSequence", ["all"], outputs, axis=0, new_axis=1),
        ]


def conv(x: Shape, w: Shape, op: str = "Conv", **attributes: Attribute) -> Case:
    """With a bias. The default padding keeps the size."""
    attributes.setdefault("pads", [extent // 2 for extent in w[2:]] * 2)
    features = w[0] if op == "Conv" else w[1] * attributes.get("group", 1)
    return Case(op, floats(*x), weights(*w), weights(features), **attributes)


def pool(op: str, x: Shape, kernel: int, stride: int, pad: int, **options: Attribute) -> Case:
    axes = len(x) - 2
    options |= {"kernel_shape": [kernel] * axes, "strides": [stride] * axes, "pads": [pad] * 2 * axes}
    return Case(op, floats(*x), **options)


def resize(x: Shape, to: Shape, **attributes: Attribute) -> Case:
    return Case("Resize", floats(*x), None, None, ints(*x[: -len(to)], *to), **attributes)


def norm(op: str, x: Shape, axis: int, **options: Attribute) -> Case:
    return Case(op, floats(*x), weights(x[axis]), weights(x[axis]), **options)


def recurrent(op: str, gates: int, size: int, batch: int, **options: Attribute) -> Case:
    """200 steps. Larger weights would make the states chaotic, and the answers incomparable."""
    matrix = replace(uniform(-(size**-0.5), size**-0.5, 1, gates * size, size), is_weight=True)
    return Case(
        op,
        floats(200, batch, size),
        matrix,
        matrix,
        weights(1, 2 * gates * size),
        hidden_size=size,
        **options,
    )


MAP = (1, 64, 112, 112)
TOKENS = (1, 384, 768)
AUDIO = 160_000  # ten seconds at 16 kHz

WINDOWS = {
    "Conv 3x3, 64 channels": conv((1, 64, 56, 56), (64, 64, 3, 3)),
    "Conv 1x1, 256 to 64": conv((1, 256, 56, 56), (64, 256, 1, 1)),
    "Conv 7x7 stem": conv((1, 3, 224, 224), (64, 3, 7, 7), strides=[2, 2]),
    "Conv patches of 16": conv((1, 3, 224, 224), (384, 3, 16, 16), strides=[16, 16], pads=[0] * 4),
    "Conv depthwise 3x3": conv((1, 144, 56, 56), (144, 1, 3, 3), group=144),
    "Conv dilated 3x3": conv((1, 128, 33, 33), (128, 128, 3, 3), dilations=[6, 6], pads=[6] * 4),
    "Conv 3x3x3": conv((1, 16, 16, 28, 28), (32, 16, 3, 3, 3)),
    "Conv 3x3, 64 channels to 3": conv((1, 64, 128, 128), (3, 64, 3, 3)),
    "Conv Sobel on grey": conv((1, 1, 720, 1280), (2, 1, 3, 3)),
    "Conv 5x5 blur on RGB": conv((1, 3, 512, 512), (3, 1, 5, 5), group=3),
    "Conv 11x11 on grey": conv((1, 1, 512, 512), (1, 1, 11, 11)),
    "Conv1d, 256 channels": conv((1, 256, 500), (256, 256, 3)),
    "Conv1d, one channel in": conv((1, 1, 16000), (512, 1, 10), strides=[5], pads=[0, 0]),
    "Conv1d, one channel out": conv((1, 32, 64000), (1, 32, 7)),
    "Conv1d, a filter of 101": conv((1, 1, AUDIO), (1, 1, 101)),
    "Conv1d depthwise 31": conv((1, 256, 500), (256, 1, 31), group=256),
    "ConvTranspose 2x2 by 2": conv(
        (1, 128, 56, 56), (128, 64, 2, 2), "ConvTranspose", strides=[2, 2], pads=[0] * 4
    ),
    "ConvTranspose 4x4 by 2": conv(
        (1, 128, 32, 32), (128, 64, 4, 4), "ConvTranspose", strides=[2, 2], pads=[1] * 4
    ),
    "ConvTranspose 3x3 by 2": conv(
        (1, 128, 32, 32), (128, 64, 3, 3), "ConvTranspose", strides=[2, 2], output_padding=[1, 1]
    ),
    "ConvTranspose to RGB": conv(
        (1, 64, 64, 64), (64, 3, 4, 4), "ConvTranspose", strides=[2, 2], pads=[1] * 4
    ),
    "ConvTranspose1d 16 by 8": conv((1, 256, 200), (256, 128, 16), "ConvTranspose", strides=[8], pads=[4, 4]),
    "MaxPool 3x3 by 2": pool("MaxPool", MAP, 3, 2, 1),
    "MaxPool 5x5": pool("MaxPool", (1, 256, 20, 20), 5, 1, 2),
    "MaxPool 9x9 on a heat map": pool("MaxPool", (1, 1, 480, 640), 9, 1, 4),
    "MaxPool 2x2 on RGB": pool("MaxPool", (1, 3, 640, 640), 2, 2, 0),
    "MaxPool1d on audio": pool("MaxPool", (1, 1, AUDIO), 3, 2, 1),
    "MaxPool with indices": pool("MaxPool", MAP, 2, 2, 0, outputs=2),
    "AveragePool 2x2": pool("AveragePool", (1, 128, 56, 56), 2, 2, 0),
    "AveragePool 3x3 on RGB": pool("AveragePool", (1, 3, 512, 512), 3, 1, 1),
    "GlobalAveragePool": Case("GlobalAveragePool", floats(1, 2048, 7, 7)),
    "Col2Im at 1080p": Case("Col2Im", floats(1, 9, 1080 * 1920), ints(1080, 1920), ints(3, 3), pads=[1] * 4),
}

SAMPLING = {
    "Resize nearest, twice": resize(
        (1, 128, 40, 40),
        (80, 80),
        mode="nearest",
        coordinate_transformation_mode="asymmetric",
        nearest_mode="floor",
    ),
    "Resize nearest, a mask": resize((1, 1, 256, 256), (720, 1280), mode="nearest"),
    "Resize linear, twice": resize((1, 64, 64, 64), (128, 128), mode="linear"),
    "Resize linear, logits": resize(
        (1, 21, 65, 65), (513, 513), mode="linear", coordinate_transformation_mode="align_corners"
    ),
    "Resize linear, 1080p down": resize((1, 3, 1080, 1920), (360, 640), mode="linear"),
    "Resize cubic": resize((1, 3, 256, 256), (512, 512), mode="cubic"),
    "Resize antialiased": resize((1, 3, 720, 1280), (224, 224), mode="linear", antialias=1),
    "Resize linear, audio": resize((1, 80, 400), (6400,), mode="linear"),
    "GridSample, a picture": Case("GridSample", floats(1, 3, 384, 512), warp(1, 384, 512)),
    "GridSample, features": Case(
        "GridSample", floats(1, 64, 96, 128), warp(1, 96, 128), padding_mode="border"
    ),
    "GridSample, attention": Case("GridSample", floats(8, 32, 80, 80), uniform(-1, 1, 8, 300, 4, 2)),
    "RoiAlign": Case(
        "RoiAlign",
        floats(1, 256, 50, 50),
        boxes(50, 100),
        np.zeros(100, np.int64),
        output_height=7,
        output_width=7,
        sampling_ratio=2,
    ),
    "Pad zeros": Case("Pad", floats(*MAP), ints(0, 0, 1, 1, 0, 0, 1, 1)),
    "Pad reflect": Case("Pad", floats(1, 64, 128, 128), ints(0, 0, 3, 3, 0, 0, 3, 3), mode="reflect"),
    "Pad edge, RGB": Case("Pad", floats(1, 3, 720, 1280), ints(0, 0, 8, 8, 0, 0, 8, 8), mode="edge"),
    "Pad reflect, 7 minutes": Case(
        "Pad", floats(1, 1, 420 * 44100), ints(0, 0, 1024, 0, 0, 1024), mode="reflect"
    ),
}

SIGNALS = {
    "DFT of 512, real frames": Case("DFT", floats(500, 512, 1), onesided=1),
    "DFT of 4096, complex": Case("DFT", floats(16, 4096, 2)),
    "DFT of 1009, a prime": Case("DFT", floats(16, 1009, 2)),
    "DFT of 65536, one line": Case("DFT", floats(1, 65536, 2), inverse=1),
    "STFT of 400 by 160": Case("STFT", floats(1, 16000, 1), np.int64(160), weights(400), np.int64(400)),
    "STFT of 1024 by 256": Case("STFT", floats(1, AUDIO, 1), np.int64(256), weights(1024), np.int64(1024)),
}

INDEXING = {
    "Gather embeddings": Case("Gather", weights(30522, 256), integers(30522, 8, 384)),
    "Gather columns": Case("Gather", floats(512, 1024), integers(1024, 256), axis=1),
    "GatherElements, last axis": Case(
        "GatherElements", floats(12, 256, 512), integers(512, 12, 256, 256), axis=2
    ),
    "GatherElements, rows": Case("GatherElements", floats(1, 8400, 80), integers(8400, 1, 300, 80), axis=1),
    "GatherND, points": Case("GatherND", floats(512, 512), integers(512, 100_000, 2)),
    "GatherND, rows": Case("GatherND", floats(8, 512, 768), integers(512, 8, 80, 1), batch_dims=1),
    "ScatterND, rows": Case("ScatterND", floats(4096, 256), distinct(4096, 1024, 1), floats(1024, 256)),
    "ScatterElements, sums": Case(
        "ScatterElements", floats(2708, 64), integers(2708, 10556, 64), floats(10556, 64), reduction="add"
    ),
    "CumSum, last axis": Case("CumSum", floats(64, 8192), np.int64(1)),
    "CumSum, down a map": Case("CumSum", floats(1, 512, 512), np.int64(1)),
    "CumSum of a mask": Case("CumSum", integers(2, 32, 512), np.int64(1)),
    "TopK 50 of a vocabulary": Case("TopK", floats(1, 151936), ints(50), outputs=2),
    "TopK 1000 of anchors": Case("TopK", floats(1, 200_000), ints(1000), outputs=2),
    "TopK 2 of experts": Case("TopK", floats(4096, 64), ints(2), outputs=2),
    "TopK 20 neighbours": Case("TopK", floats(1024, 1024), ints(20), outputs=2),
    "TopK, a whole sort": Case("TopK", floats(1, 32000), ints(32000), outputs=2),
    "NonMaxSuppression, 80 classes": Case(
        "NonMaxSuppression", boxes(640, 1, 8400), scores(1, 80, 8400), ints(100), reals(0.45), reals(0.25)
    ),
    "NonMaxSuppression, proposals": Case(
        "NonMaxSuppression", boxes(800, 1, 4000), uniform(0, 1, 1, 1, 4000), ints(1000), reals(0.7)
    ),
    "NonZero": Case("NonZero", integers(2, 512, 512, dtype=np.bool_)),
    "OneHot": Case("OneHot", integers(1000, 512), np.int64(1000), reals(0, 1)),
    "Trilu": Case("Trilu", floats(1024, 1024), upper=0),
    "Loop, 1000 appends": Appending("Loop", floats(1000, 256), np.int64(1000), np.True_),
}

MOVEMENT = {
    "Transpose heads": Case("Transpose", floats(1, 384, 12, 64), perm=[0, 2, 1, 3]),
    "Transpose to channels last": Case("Transpose", floats(*MAP), perm=[0, 2, 3, 1]),
    "Transpose a picture": Case("Transpose", floats(1, 640, 640, 3), perm=[0, 3, 1, 2]),
    "Concat channels": Case("Concat", floats(1, 128, 80, 80), floats(1, 64, 80, 80), axis=1),
    "Split in three": Case("Split", floats(1, 384, 2304), axis=2, num_outputs=3, outputs=3),
    "Slice by 2": Case("Slice", floats(1, 3, 640, 640), ints(0, 0), ints(640, 640), ints(2, 3), ints(2, 2)),
    "Expand heads": Case("Expand", floats(1, 4, 1, 512, 64), ints(1, 4, 8, 512, 64)),
    "Tile": Case("Tile", floats(1, 300, 256), ints(8, 1, 1)),
    "DepthToSpace": Case("DepthToSpace", floats(1, 48, 128, 128), blocksize=4, mode="CRD"),
    "SpaceToDepth": Case("SpaceToDepth", floats(1, 64, 52, 52), blocksize=2),
}

LINES = {
    "Softmax, attention": Case("Softmax", floats(12, 384, 384)),
    "Softmax over channels": Case("Softmax", floats(1, 21, 128, 128), axis=1),
    "LogSoftmax, a vocabulary": Case("LogSoftmax", floats(16, 32000)),
    "LogSoftmax, letters": Case("LogSoftmax", floats(8, 500, 32)),
    "LayerNormalization": norm("LayerNormalization", TOKENS, -1),
    "InstanceNormalization": norm("InstanceNormalization", (1, 64, 128, 128), 1),
    "InstanceNormalization, groups": norm("InstanceNormalization", (1, 32, 40960), 1),
    "GroupNormalization": norm("GroupNormalization", (1, 320, 32, 32), 1, num_groups=32, opset=21),
    "BatchNormalization": Case(
        "BatchNormalization", floats(*MAP), *[weights(64)] * 3, np.ones(64, np.float32)
    ),
    "LRN": Case("LRN", floats(1, 96, 55, 55), size=5),
    "ReduceMean, last axis": Case("ReduceMean", floats(*TOKENS), ints(-1)),
    "ReduceSum over tokens": Case("ReduceSum", floats(*TOKENS), ints(1)),
    "ReduceMax over classes": Case("ReduceMax", floats(1, 80, 8400), ints(1)),
    "ReduceL2": Case("ReduceL2", floats(1024, 512), ints(1)),
    "ArgMax, a vocabulary": Case("ArgMax", floats(16, 32000), axis=1),
    "ArgMax over channels": Case("ArgMax", floats(1, 21, 256, 256), axis=1),
}

ELEMENTS = {
    "Add a bias": Case("Add", floats(*TOKENS), weights(768)),
    "Mul by a gate": Case("Mul", floats(*MAP), floats(1, 64, 1, 1)),
    "Sigmoid": Case("Sigmoid", floats(*MAP)),
    "Tanh": Case("Tanh", floats(*TOKENS)),
    "Gelu": Case("Gelu", floats(*TOKENS), opset=20),
    "Exp": Case("Exp", floats(*TOKENS)),
    "Pow": Case("Pow", uniform(0.1, 4, *TOKENS), np.float32(0.3)),
    "PRelu": Case("PRelu", floats(*MAP), weights(64, 1, 1)),
    "Sin": Case("Sin", uniform(-100, 100, 2048, 128)),
    "Cos": Case("Cos", uniform(-100, 100, 2048, 128)),
    "Atan": Case("Atan", floats(513, 500)),
    "Where": Case("Where", integers(2, 1, 384, 384, dtype=np.bool_), floats(12, 384, 384), np.float32(-1e4)),
    "Add float16": Case("Add", floats(*TOKENS, dtype=np.float16), floats(*TOKENS, dtype=np.float16)),
    "Mul int64": Case("Mul", integers(1000, 512, 512), integers(1000, 512, 512)),
    "Equal int64": Case("Equal", integers(4, 512, 512), np.int64(1)),
    "Cast uint8 to float": Case("Cast", integers(256, 1, 3, 640, 640, dtype=np.uint8), to=TensorProto.FLOAT),
    "Cast float to float16": Case("Cast", floats(*TOKENS), to=TensorProto.FLOAT16),
}

PRODUCTS = {
    "MatMul, a projection": Case("MatMul", floats(1, 128, 768), weights(768, 768)),
    "MatMul, attention": Case("MatMul", floats(12, 128, 64), floats(12, 64, 128)),
    "Gemm, a classifier": Case("Gemm", floats(1, 2048), weights(1000, 2048), weights(1000), transB=1),
    "Gemm, three outputs": Case("Gemm", floats(20_000, 30), weights(30, 3), weights(3)),
    "Einsum, masks": Case("Einsum", floats(1, 100, 256), floats(1, 256, 64, 64), equation="bqc,bchw->bqhw"),
}

RECURRENT = {
    "LSTM of 32, a stream": recurrent("LSTM", 4, 32, 1),
    "LSTM of 256, a batch": recurrent("LSTM", 4, 256, 16),
    "GRU of 32, a stream": recurrent("GRU", 3, 32, 1),
    "GRU of 256, a batch": recurrent("GRU", 3, 256, 16, linear_before_reset=1),
}

CASES = WINDOWS | SAMPLING | SIGNALS | INDEXING | MOVEMENT | LINES | ELEMENTS | PRODUCTS | RECURRENT
