"""The benchmark's networks in narrow numbers, as ONNX Runtime's own tools write them."""

import logging
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.float16 import convert_float_to_float16

from bench import networks
from bench.export_transformers import FOLDER
from bench.harness import Array
from bench.transformer_models import example_inputs, transformer_path

logging.disable(
    logging.WARNING
)  # the tools log a line for each node, and turn on the logs of other libraries


def original(name: str) -> Path:
    """The float32 model. A classifier loses its softmax, whose quantised results would nearly all be 0."""
    if name not in networks.NAMES:
        return transformer_path(name)
    path = FOLDER / f"{name}-logits.onnx"
    if not path.exists():
        model = onnx.load(networks.network_path(name))
        softmax = next(node for node in model.graph.node if node.op_type == "Softmax")
        softmax.CopyFrom(onnx.helper.make_node("Identity", softmax.input, softmax.output))
        FOLDER.mkdir(parents=True, exist_ok=True)
        onnx.save(model, path)
    return path


def inputs_for(name: str, length: int = 128, seed: int = 0) -> dict[str, Array]:
    if name not in networks.NAMES:
        return example_inputs(name, length)
    port = onnx.load(original(name)).graph.input[0].name
    return {port: np.random.default_rng(seed).random((1, 3, 224, 224), np.float32)}


class Samples(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, name: str) -> None:
        self.samples = (inputs_for(name, 60 + seed, seed) for seed in range(1, 5))

    def get_next(self) -> dict[str, Array] | None:
        return next(self.samples, None)


def calibrated(form: quantization.QuantFormat, name: str, path: Path) -> None:
    """Unsigned activations and a scale for each feature, which is ONNX Runtime's quickest form on x86."""
    model = onnx.load(original(name))
    for node in model.graph.node:
        if node.op_type == "Sum":  # the quantiser knows only Add, which is what exporters write
            node.op_type = "Add"
    with tempfile.TemporaryDirectory() as folder:
        prepared = Path(folder) / "model.onnx"
        onnx.save(
            onnx.version_converter.convert_version(model, max(13, model.opset_import[0].version)), prepared
        )
        quantization.quant_pre_process(prepared, prepared, skip_symbolic_shape=True)
        products = None if name in networks.NAMES else ["MatMul"]
        unsigned = quantization.QuantType.QUInt8
        quantization.quantize_static(
            prepared, path, Samples(name), form, products, True, activation_type=unsigned
        )


def dynamic(name: str, path: Path) -> None:
    quantization.quantize_dynamic(original(name), path)


def in_four_bits(model: onnx.ModelProto, accuracy_level: int | None = None) -> onnx.ModelProto:
    quantizer = MatMulNBitsQuantizer(model, block_size=32, is_symmetric=True, accuracy_level=accuracy_level)
    quantizer.process()
    quantized: onnx.ModelProto = quantizer.model.model
    return quantized


def four_bit(name: str, path: Path) -> None:
    onnx.save(in_four_bits(onnx.load(original(name))), path)


def float16(name: str, path: Path) -> None:
    onnx.save(convert_float_to_float16(onnx.load(original(name)), keep_io_types=True), path)


FORMS: dict[str, Callable[[str, Path], None]] = {
    "dynamic": dynamic,
    "qdq": partial(calibrated, quantization.QuantFormat.QDQ),
    "qoperator": partial(calibrated, quantization.QuantFormat.QOperator),
    "4bit": four_bit,
    "float16": float16,
}


def narrow_path(name: str, form: str) -> Path:
    """The file, which is made if it is missing."""
    path = FOLDER / f"{name}-{form}.onnx"
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        FORMS[form](name, path.with_suffix(".partial.onnx"))
        path.with_suffix(".partial.onnx").replace(path)
    return path
