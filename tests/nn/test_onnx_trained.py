"""Trained networks, from a folder outside the repository."""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx_models import onnx_runtime

import plait

SHARED = Path(os.environ.get("PLAIT_SHARED", Path(__file__).resolve().parents[3] / "shared"))
MODELS = SHARED / "data" / "onnx"

pytestmark = pytest.mark.skipif(not MODELS.is_dir(), reason=f"there is no {MODELS}; set PLAIT_SHARED")
every_math = pytest.mark.parametrize("math", ["fast", "strict"])


def assert_close(results, expected):
    for (name, got), want in zip(results.items(), expected, strict=True):
        assert got.shape == want.shape, name
        assert np.linalg.norm(got - want) <= 1e-4 * np.linalg.norm(want), name


@every_math
@pytest.mark.parametrize("name", ["mnist_8", "super_resolution_10"])
def test_matches_its_stored_outputs(name, math):
    model = plait.load(MODELS / name / "model.onnx", math=math)
    folders = list((MODELS / name).glob("test_data_set_*"))
    assert folders
    for folder in folders:
        x, y = (numpy_helper.to_array(onnx.load_tensor(folder / f)) for f in ["input_0.pb", "output_0.pb"])
        assert_close(model.run({model.inputs[0].name: x}), [y])


@every_math
@pytest.mark.parametrize(
    ("file", "pixel_range", "shapes"),
    [
        ("ultraface/version-RFB-320.onnx", (-1, 1), [(1, 3, 240, 320)]),
        ("yunet/yunet_n_dynamic.onnx", (0, 255), [(1, 3, 320, 320), (2, 3, 64, 96), (1, 3, 224, 160)]),
    ],
)
def test_detector_matches_onnx_runtime(file, pixel_range, shapes, math):
    model = plait.load(MODELS / file, math=math)
    for shape in shapes:
        inputs = {"input": np.random.default_rng(0).uniform(*pixel_range, shape).astype(np.float32)}
        assert_close(model.run(inputs), onnx_runtime(MODELS / file, inputs))
