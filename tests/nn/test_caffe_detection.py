"""DetectionOutput, against OpenCV and arithmetic."""

import numpy as np
import pytest
from caffe_models import Layer, Net, one, opencv, sigmoid
from onnx_models import DEVICES, assert_match, floats, noise

every_device = pytest.mark.parametrize("device", DEVICES)


def detector(fields, located, images=2):
    """Has 120 priors and 3 classes."""
    boxes = "min_size: 20 max_size: 45 aspect_ratio: 2 clip: false variance: [0.1, 0.1, 0.2, 0.2]"
    return Net(
        Layer("PriorBox", f"prior_box_param {{ {boxes} }}", (), "map image", "priors"),
        Layer(
            "DetectionOutput", f"detection_output_param {{ num_classes: 3 {fields} }}", (), "loc conf priors"
        ),
        map=noise(images, 1, 5, 6),
        image=noise(images, 1, 60, 80),
        loc=noise(images, 480 * located) / 2,
        conf=sigmoid(noise(images, 360)),
    )


@every_device
@pytest.mark.parametrize(
    ("fields", "located"),
    [
        ("keep_top_k: 20 code_type: CENTER_SIZE nms_param { nms_threshold: 0.45 top_k: 50 }", 1),
        (
            "keep_top_k: 200 confidence_threshold: 0.7 nms_param { nms_threshold: 0.2 }",
            1,
        ),
        ("keep_top_k: 90 background_label_id: 1 nms_param { nms_threshold: 0.3 top_k: 7 } clip: true", 1),
        ("keep_top_k: 30 share_location: false nms_param { nms_threshold: 0.1 }", 3),
    ],
)
def test_detection_output_matches_opencv(fields, located, device, tmp_path):
    defaults = {"share_location": "true", "background_label_id": 0, "code_type": "CORNER"}  # OpenCV has none
    net = detector(fields + "".join(f" {k}: {v}" for k, v in defaults.items() if k not in fields), located)
    assert_match(net.run(tmp_path, device=device), opencv(net.save(tmp_path), net.inputs, ["y"]))


def detections(fields, priors, scores, folder, moves=0):
    """For one class and one image. The variances are 2."""
    table = np.float32([[np.ravel(priors), np.full(4 * len(priors), 2)]])
    loc = np.full((1, 4 * len(priors)), moves, np.float32)
    fields = f"num_classes: 1 background_label_id: -1 {fields}"
    net = one("DetectionOutput", "detection_output", fields, loc=loc, conf=floats(scores), priors=table)
    return net.run(folder)["y"][0, 0].tolist()


def test_detection_output_by_hand(tmp_path):
    # The second box overlaps the first by 0.6, and the third overlaps neither.
    boxes = [[0, 0, 4, 1], [1, 0, 5, 1], [0, 2, 4, 3]]
    rows = [[0, 0, score, *box] for score, box in zip([3, 2, 2], boxes, strict=True)]
    none = [0] * 7
    assert detections("nms_param { nms_threshold: 0.7 }", boxes, [3, 2, 2], tmp_path) == rows
    assert detections("nms_param { nms_threshold: 0.7 eta: 0.8 }", boxes, [3, 2, 2], tmp_path) == [
        rows[0],
        rows[2],
        none,
    ]
    assert detections("confidence_threshold: 3", boxes, [3, 2, np.nan], tmp_path) == [none] * 3
    for encoded, moves in [(False, 0.25), (True, 0.5)]:
        fields = f"code_type: CORNER_SIZE variance_encoded_in_target: {encoded}"
        assert detections(fields, boxes[:1], [3], tmp_path, moves) == [[0, 0, 3, 2, 0.5, 6, 1.5]]


@every_device
def test_a_whole_detector_matches_opencv(device, tmp_path):
    def convolution(bottom, top, features, stride=1):
        fields = f"convolution_param {{ num_output: {features} kernel_size: 3 pad: 1 stride: {stride} }}"
        return Layer("Convolution", fields, [noise(features, 3, 3, 3) / 4, noise(features)], bottom, top)

    layers = []
    for bottom, top, size in [("x", "a", 8), ("a", "b", 16)]:
        boxes = f"prior_box_param {{ min_size: {size} aspect_ratio: 2 clip: false variance: 0.2 }}"
        layers += [convolution(bottom, top, 3, 2), Layer("PriorBox", boxes, (), f"{top} x", f"{top}_priors")]
        for head, features in [(f"{top}_loc", 12), (f"{top}_conf", 9)]:
            layers += [
                convolution(top, f"{head}_map", features),
                Layer("Permute", "permute_param { order: [0, 2, 3, 1] }", (), f"{head}_map", f"{head}_last"),
                Layer("Flatten", "", (), f"{head}_last", head),
            ]
    rules = """num_classes: 3 share_location: true background_label_id: 0 code_type: CENTER_SIZE
        keep_top_k: 10 confidence_threshold: 0.01 nms_param { nms_threshold: 0.45 top_k: 40 }"""
    net = Net(
        *layers,
        Layer("Concat", "", (), "a_loc b_loc", "loc"),
        Layer("Concat", "", (), "a_conf b_conf", "logits"),
        Layer("Concat", "concat_param { axis: 2 }", (), "a_priors b_priors", "priors"),
        Layer("Reshape", "reshape_param { shape { dim: [0, -1, 3] } }", (), "logits", "rows"),
        Layer("Softmax", "softmax_param { axis: 2 }", (), "rows", "scores"),
        Layer("Flatten", "", (), "scores", "conf"),
        Layer("DetectionOutput", f"detection_output_param {{ {rules} }}", (), "loc conf priors"),
        x=noise(1, 3, 20, 28),
    )
    model = net.load(tmp_path, device=device, math="strict")
    for inputs in [net.inputs, {"x": noise(2, 3, 17, 13)}]:
        assert_match(model.run(inputs), opencv(net.save(tmp_path), inputs, ["y"]))
