"""Small ONNX models, and ONNX Runtime's answers for them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper, parser

import plait

DEVICES = ["cpu", "reference"]
node = helper.make_node


def noise(*shape, dtype=np.float32):
    return np.random.default_rng([len(shape), *shape]).standard_normal(shape).astype(dtype)


def ints(*values):
    return np.array(values, np.int64)


def floats(*values):
    return np.array(values, np.float32)


@dataclass
class Net:
    """Inputs are declared as their examples are, unless `shapes` says otherwise."""

    nodes: list
    inputs: dict
    constants: dict | None = None
    outputs: tuple = ("y",)
    opset: int = 18
    shapes: dict | None = None

    def proto(self):
        inputs = [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(value.dtype), (self.shapes or {}).get(name, value.shape)
            )
            for name, value in self.inputs.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in self.outputs]
        constants = [numpy_helper.from_array(np.asarray(v), k) for k, v in (self.constants or {}).items()]
        graph = helper.make_graph(self.nodes, "net", inputs, outputs, constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=10)

    def load(self, folder: Path, **options):
        return load(self.proto(), folder, **options)

    def run(self, folder: Path, **options):
        return self.load(folder, **options).run(self.inputs)


def from_text(text, opset=18, **constants):
    """ONNX's own text syntax, with `constants` as initializers."""
    proto = parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "my": 1]>\n{text}')
    for name, value in {"zero": np.int64(0), "one": np.int64(1), "first": ints(0), **constants}.items():
        value = np.asarray(value)
        kind = helper.np_dtype_to_tensor_dtype(value.dtype)
        proto.graph.initializer.append(helper.make_tensor(name, kind, value.shape, value.tobytes(), raw=True))
    return proto


def load(proto, folder: Path, **options):
    file = folder / "net.onnx"
    file.write_bytes(proto.SerializeToString())
    return plait.load(file, **options)


def single(op, x, *constants, opset=18, outputs=("y",), **attributes):
    """One node. Its first input is the network's, and the rest are constants, or None to leave one out."""
    names = ["" if value is None else f"c{i}" for i, value in enumerate(constants)]
    values = {name: value for name, value in zip(names, constants, strict=True) if name}
    return Net([node(op, ["x", *names], outputs, **attributes)], {"x": x}, values, outputs, opset)


def fed(op, *values, opset=18, outputs=1, **attributes):
    """One node whose inputs are all the network's, so that nothing is folded. None leaves one out."""
    names = ["" if value is None else f"x{i}" for i, value in enumerate(values)]
    inputs = {name: np.asarray(value) for name, value in zip(names, values, strict=True) if name}
    results = tuple(f"y{i}" for i in range(outputs)) if isinstance(outputs, int) else outputs
    wanted = tuple(filter(None, results))
    return Net([node(op, names, results, **attributes)], inputs, None, wanted, opset)


def onnx_runtime(model, inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model, options).run(None, inputs)


def assert_match(results, expected, rtol=1e-5, atol=1e-5):
    for (name, got), want in zip(results.items(), expected, strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape), name
        if want.dtype.kind == "f":
            np.testing.assert_allclose(got, want, rtol=rtol, atol=atol, err_msg=name)
        else:
            np.testing.assert_array_equal(got, want, err_msg=name)
