"""Trained networks, from a folder outside the repository."""

import os
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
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


@every_math
@pytest.mark.parametrize(("rate", "context", "chunk"), [(16000, 64, 512), (8000, 32, 256)])
def test_voice_detector_matches_onnx_runtime_over_a_stream(rate, context, chunk, math):
    """Each side carries its own state, through noise and a buzz that swells and glides like a vowel."""
    file = MODELS / "silero_vad" / "silero_vad.onnx"
    time = np.arange(context + 100 * chunk) / rate
    phase = 2 * np.pi * (130 * time + 4 * np.sin(5 * time))
    buzz = sum(np.sin(k * phase) * np.exp(-(((130 * k - 700) / 600) ** 2)) for k in range(1, 25))
    hiss = np.random.default_rng(0).standard_normal((2, time.size))
    audio = (0.1 * buzz * np.maximum(np.sin(6 * time), 0) + 0.003 * hiss).astype(np.float32)

    def listen(session):
        state, probabilities = np.zeros((2, 2, 128), np.float32), []
        for start in range(0, 100 * chunk, chunk):
            feeds = {"input": audio[:, start : start + context + chunk], "state": state, "sr": np.array(rate)}
            probability, state = session.run(None, feeds)
            probabilities.append(probability)
        return {"probabilities": np.array(probabilities), "state": state}

    expected = listen(onnxruntime.InferenceSession(file))
    assert np.ptp(expected["probabilities"]) > 0.5
    assert_close(listen(plait.InferenceSession(file, math=math)), expected.values())

    detector = plait.load(file, math=math).stateful(carry={"stateN": "state"})
    chunks = [audio[:, start : start + context + chunk] for start in range(0, 100 * chunk, chunk)]
    probabilities = [detector.run({"input": each, "sr": np.array(rate)})["output"] for each in chunks]
    assert_close({"probabilities": np.array(probabilities), **detector.state()}, expected.values())
