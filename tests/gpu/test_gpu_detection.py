"""Region align, non-maximum suppression and the selection of detections, against `reference`."""

import sys

import numpy as np
import pytest
from gpu_support import ROOT, assert_agree, noise

import plait

pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")
sys.path.append(str(ROOT / "tests/nn"))
import caffe_models
from onnx_models import fed, floats, ints

small = pytest.mark.small
pytestmark = pytest.mark.filterwarnings("error:.*runs on the host")


def check(net, gpu, folder, tolerance=0):
    results = net.run(folder, device=gpu)
    assert_agree(results, net.run(folder, device="reference"), tolerance)
    return next(iter(results.values()))


def scattered_boxes(*shape, size=0.2):
    """Corners on a grid, so that their areas are exact."""
    rng = np.random.default_rng(shape)
    low = rng.random((*shape, 2))
    return np.float32(np.round(256 * np.concatenate([low, low + size * rng.random((*shape, 2))], -1)) / 256)


@pytest.mark.parametrize(
    ("mode", "samples", "dtype"),
    [pytest.param("avg", 0, np.float32, marks=small), ("max", 2, np.float32), ("avg", 3, np.float64)],
)
def test_region_align(gpu, mode, samples, dtype, tmp_path):
    regions = np.array([[0, 1, 5, 6], [-4, -3, 12, 9], [3, 3, 3, 3], [6, 5, 1, 2], [20, 20, 30, 30]], dtype)
    settings = {"mode": mode, "sampling_ratio": samples, "output_height": 2, "output_width": 3}
    net = fed("RoiAlign", noise(2, 3, 7, 9, dtype=dtype), regions, ints(0, 1, 1, 0, 1), **settings)
    check(net, gpu, tmp_path, 10 * np.finfo(dtype).eps)


@pytest.mark.parametrize(
    ("right", "image", "message"), [(5, 2, "region_align.* 2"), (1e6, 0, "past the limit")]
)
def test_bad_regions_are_refused(gpu, right, image, message, tmp_path):
    net = fed("RoiAlign", noise(2, 1, 4, 4), floats(0, 0, right, 3)[None], ints(image))
    with pytest.raises(plait.InputError, match=message):
        net.run(tmp_path, device=gpu)


@pytest.mark.parametrize(
    ("shape", "most", "overlap", "least", "centred"),
    [
        pytest.param((1, 1, 520), 600, 0.0, -9, 1, marks=small),
        ((1, 1, 3000), 10**9, 0.3, None, 0),
        ((2, 40, 700), 300, 0.3, -1, 0),
        ((2, 3, 300), 20, 0.3, 0.5, 1),
        ((1, 2, 9), 0, 0.3, None, 0),
        ((1, 2, 9), 5, 0.3, 9, 0),
        ((1, 2, 0), 5, 0.3, None, 0),
    ],
)
def test_non_maximum_suppression(gpu, shape, most, overlap, least, centred, tmp_path):
    boxes, scores = scattered_boxes(shape[0], shape[2]), np.round(noise(*shape), 1)
    boxes[:, 1::5] = boxes[:, 1::5, [2, 3, 0, 1]]
    boxes[:, 2::50, 0], scores[..., 3::40], scores[..., 4::40] = np.nan, np.nan, -np.inf
    limits = ints(most), floats(overlap), None if least is None else floats(least)
    rows = check(fed("NonMaxSuppression", boxes, scores, *limits, center_point_box=centred), gpu, tmp_path)
    assert (len(rows) > 0) == (most > 0 and least != 9 and shape[2] > 0)


@pytest.mark.parametrize(
    ("fields", "priors"),
    [
        pytest.param("keep_top_k: 9 nms_param { nms_threshold: 0.3 top_k: 6 }", 12, marks=small),
        ("keep_top_k: 200 confidence_threshold: 1.5 nms_param { nms_threshold: 0.2 }", 300),
        ("background_label_id: -1 nms_param { nms_threshold: 0.9 eta: 0.999 }", 900),
        ("keep_top_k: 30 share_location: false nms_param { nms_threshold: 0.1 }", 100),
    ],
)
def test_selection_of_detections(gpu, fields, priors, tmp_path):
    net = caffe_models.one(
        "DetectionOutput",
        "detection_output",
        f"num_classes: 3 {fields}",
        loc=np.zeros((3, 4 * priors * (3 if "share_location" in fields else 1)), np.float32),
        conf=np.round(noise(3, 3 * priors), 1),
        priors=np.float32([[scattered_boxes(priors).ravel(), np.ones(4 * priors)]]),
    )
    assert check(net, gpu, tmp_path).any()
