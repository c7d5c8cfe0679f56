import json
import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

ROOT = Path(__file__).resolve().parents[2]


class Program:
    """The plait program, at work in a scratch folder."""

    def __init__(self, folder):
        self.path = Path(os.environ.get("PLAIT", ROOT / "build/release/bin/plait")).resolve()
        self.folder = folder

    def __call__(self, *args, status=0, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8", **options}
        done = subprocess.run([self.path, *map(str, args)], cwd=self.folder, timeout=120, **options)
        assert done.returncode == status, done.stderr
        return done

    def json(self, *args):
        return json.loads(self(*args, "--json").stdout)

    def refusal(self, *args):
        done = self(*args, status=2)
        assert done.stdout == ""
        return done.stderr

    def outputs(self, *args):
        answer = self.json("run", *args, "-o", "out")
        return [np.load(self.folder / output["file"]) for output in answer["outputs"]]

    def array(self, values, name="x.npy"):
        np.save(self.folder / name, values)
        return name

    def model(self, nodes, inputs, outputs, weights=None, dtype="float32"):
        """Saves a model. `inputs` and `outputs` map names to shapes; a node is (op, inputs, output)."""
        code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        graph = helper.make_graph(
            [helper.make_node(op, operands, [result]) for op, operands, result in nodes],
            "test",
            [helper.make_tensor_value_info(name, code, shape) for name, shape in inputs.items()],
            [helper.make_tensor_value_info(name, code, shape) for name, shape in outputs.items()],
            [numpy_helper.from_array(value, name) for name, value in (weights or {}).items()],
        )
        onnx.save(
            helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), self.folder / "m.onnx"
        )
        return "m.onnx"

    def identity(self, shape, dtype="float32"):
        """A model whose output shows what its input was given."""
        return self.model([("Identity", ["x"], "y")], {"x": shape}, {"y": shape}, dtype=dtype)


@pytest.fixture
def plait(tmp_path):
    return Program(tmp_path)


@pytest.fixture
def digits():
    return ROOT / "examples/digits"


@pytest.fixture
def shared():
    folder = Path(os.environ.get("PLAIT_SHARED", ROOT.parent / "shared")).resolve()
    if not (folder / "data/onnx").is_dir():
        pytest.skip(f"no published models in {folder}; set PLAIT_SHARED")
    return folder
