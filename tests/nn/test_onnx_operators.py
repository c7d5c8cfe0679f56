"""Old opsets and awkward attributes, which the onnx package's tests leave out."""

from itertools import product

import numpy as np
import pytest
from onnx_models import DEVICES, Net, assert_match, floats, ints, node, noise, onnx_runtime, single

IMAGE = noise(2, 4, 7, 9)
CUBE = noise(3, 4, 5)
INT64 = np.iinfo(np.int64)
SPECIAL = floats(-np.inf, -1e30, -100, -1, -0.0, 0, 0.3, 100, 1e30, np.inf, np.nan)


def convolutions():
    for auto_pad, stride, kernel in product(["SAME_UPPER", "SAME_LOWER", "VALID"], [1, 2, 3], [1, 2, 3]):
        yield single("Conv", IMAGE, noise(6, 4, kernel, 2), auto_pad=auto_pad, strides=[stride, 2])
    yield single("Conv", IMAGE, noise(6, 2, 3, 2), noise(6), group=2, dilations=[2, 3], pads=[3, 0, 1, 2])
    yield single("Conv", CUBE, noise(8, 1, 3), noise(8), group=4, pads=[1, 2], opset=7)
    yield single("Conv", noise(1, 2, 4, 5, 6), noise(3, 2, 2, 3, 1), strides=[1, 2, 3])


def transposed_convolutions():
    for kernel, stride, dilation, pad in product([1, 2, 3, 5], [1, 2, 3], [1, 2], [0, 1, 3]):
        window = {"strides": [stride, 2], "dilations": [dilation, 1], "pads": [pad, 1, 0, pad]}
        weights = noise(4, 3, kernel, 4)
        yield single(
            "ConvTranspose", IMAGE, weights, noise(6), group=2, output_padding=[stride - 1, 0], **window
        )
    for auto_pad in ["SAME_UPPER", "SAME_LOWER", "VALID"]:
        yield single("ConvTranspose", IMAGE, noise(4, 2, 3, 4), strides=[2, 3], auto_pad=auto_pad)
    yield single("ConvTranspose", IMAGE, noise(4, 2, 3, 3), strides=[2, 2], output_shape=[14, 16])
    yield single("ConvTranspose", CUBE, noise(4, 1, 4), strides=[2], group=4, pads=[1, 1], opset=7)
    yield single("ConvTranspose", noise(1, 2, 3, 2, 3), noise(2, 3, 2, 3, 2), strides=[2, 1, 3])


def pools():
    for kernel, stride, pad, ceil in product([2, 3, 4], [1, 2, 3], [0, 1], [0, 1]):
        window = {"kernel_shape": [kernel, 3], "strides": [stride, 2], "pads": [pad, 0, 1, pad]}
        yield single("MaxPool", IMAGE, ceil_mode=ceil, dilations=[1, 2], **window)
        for counts in [0, 1]:
            yield single("AveragePool", IMAGE, ceil_mode=ceil, count_include_pad=counts, opset=19, **window)
    for auto_pad in ["SAME_UPPER", "SAME_LOWER", "VALID"]:
        yield single("MaxPool", IMAGE, kernel_shape=[2, 4], strides=[2, 2], auto_pad=auto_pad, opset=8)
        yield single("AveragePool", IMAGE, kernel_shape=[2, 4], auto_pad=auto_pad, count_include_pad=1)
    yield single("MaxPool", noise(1, 2, 2, 2), kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1)
    yield single("MaxPool", (IMAGE * 30).astype(np.int8), kernel_shape=[2, 2], pads=[1, 1, 1, 1])
    yield single("GlobalLpPool", IMAGE, p=3)
    yield single("GlobalMaxPool", CUBE)


def resizes():
    coordinates = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric", "half_pixel_symmetric"]
    roundings = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
    methods = [{"nearest_mode": name} for name in roundings] + [{"mode": "linear"}, {"mode": "cubic"}]
    for name, method in product(coordinates, methods):
        attributes = {"coordinate_transformation_mode": name, "opset": 19, **method}
        yield single("Resize", IMAGE, None, floats(1, 1, 2, 4), **attributes)
        yield single("Resize", noise(1, 2, 8, 6), None, None, ints(1, 2, 4, 12), **attributes)
        if name != "align_corners":
            yield single("Resize", noise(1, 2, 10, 7), None, floats(1, 1, 0.7, 1.6), **attributes)
    for mode in ["linear", "cubic"]:
        yield single(
            "Resize", IMAGE, None, None, ints(3, 4), axes=[2, 3], mode=mode, antialias=1, exclude_outside=1
        )
    for mode in ["nearest", "linear"]:
        yield single("Upsample", IMAGE, scales=[1.0, 1.0, 2.0, 1.5], mode=mode, opset=7)
        yield single("Upsample", IMAGE, floats(1, 1, 3, 2), mode=mode, opset=9)
        yield single("Resize", IMAGE, floats(1, 1, 0.6, 2.5), mode=mode, opset=10)
        crop = {
            "mode": mode,
            "coordinate_transformation_mode": "tf_crop_and_resize",
            "extrapolation_value": 9.0,
        }
        yield single("Resize", IMAGE, floats(0, 0, -0.2, 0.3, 1, 1, 0.9, 1.4), None, ints(2, 4, 5, 6), **crop)
    tf = {"coordinate_transformation_mode": "tf_half_pixel_for_nn", "nearest_mode": "floor"}
    yield single("Resize", IMAGE, floats(), floats(), ints(2, 4, 11, 4), opset=11, **tf)
    yield single("Resize", (IMAGE * 30).astype(np.int32), None, floats(1, 1, 2, 2))


def paddings():
    for mode in ["constant", "edge", "reflect"]:
        yield single("Pad", IMAGE, pads=[0, 1, 2, 3, 1, 0, 4, 1], mode=mode, value=1.5, opset=10)
        yield single("Pad", IMAGE, ints(0, 0, -2, 3, 0, -1, 1, -2), mode=mode, opset=11)
    yield single("Pad", IMAGE, ints(12, 1, 2, 20), None, ints(-1, 1), mode="wrap", opset=19)
    # Only zeros round the spatial axes may merge into the convolution.
    for pads, fill, mode in [
        (ints(0, 0, 0, 1, 0, 0, 2, 3), 0, "constant"),
        (ints(0, 0, -1, 1, 0, 0, 2, -3), 0, "constant"),
        (ints(0, 0, 0, 1, 0, 0, 2, 3), 1, "constant"),
        (ints(1, 0, 0, 1, 0, 0, 2, 3), 0, "constant"),
        (ints(0, 0, 0, 1, 0, 0, 2, 3), 0, "reflect"),
    ]:
        nodes = [
            node("Pad", ["x", "pads", "fill"], ["padded"], mode=mode),
            node("Conv", ["padded", "w"], ["y"], strides=[2, 2], auto_pad="SAME_UPPER"),
            node("MaxPool", ["padded"], ["z"], kernel_shape=[2, 2]),
        ]
        yield Net(
            nodes, {"x": IMAGE}, {"pads": pads, "fill": np.float32(fill), "w": noise(5, 4, 3, 3)}, ("y", "z")
        )


def norms():
    scale, bias, mean, variance = noise(4, 4)
    for opset in [7, 9, 15]:
        yield single("BatchNormalization", IMAGE, scale, bias, mean, abs(variance), epsilon=0.1, opset=opset)
    yield single("BatchNormalization", noise(3, 4), scale, bias, mean, abs(variance))
    yield single("BatchNormalization", CUBE, *abs(noise(4, 4, 5)), spatial=0, opset=7)
    yield single("InstanceNormalization", CUBE, scale, bias, opset=7)
    yield single("GroupNormalization", IMAGE, scale[:2], bias[:2], num_groups=2, opset=18)
    yield single("GroupNormalization", IMAGE, scale, bias, num_groups=2, opset=21)
    yield single("LayerNormalization", IMAGE, noise(7, 9), axis=2)
    yield single("LRN", IMAGE, size=7, alpha=0.5, beta=0.6, bias=2.0)
    yield single("LRN", IMAGE, size=3, alpha=0.5, bias=0.0)
    yield single("LpNormalization", CUBE, p=1, axis=1)
    for op, axis, opset in product(["Softmax", "LogSoftmax"], [0, 1, -1], [11, 13]):
        yield single(op, CUBE * 100, axis=axis, opset=opset)


def views():
    ends = [INT64.min, -7, -2, 0, 3, 99]
    for start, end, step in product([-2, 0, 3, INT64.max], ends, [1, 2, -1, -3]):
        yield single("Slice", CUBE, ints(start), ints(end), ints(-1), ints(step))
    yield single("Slice", CUBE, starts=[1, -3], ends=[99, -1], opset=9)
    yield single("Split", CUBE, split=[1, 0, 4], axis=-1, outputs=("a", "b", "c"), opset=11)
    yield single("Squeeze", noise(1, 3, 1, 2), opset=11)
    yield single("Unsqueeze", CUBE, axes=[-1, 0, 2], opset=11)
    yield single("Flatten", CUBE, axis=3)
    yield single("Reshape", CUBE, ints(0, -1, 2), opset=7)
    yield single("Tile", CUBE, ints(2, 0, 3))
    yield single("Expand", noise(3, 1), ints(2, 1, 4))
    yield single("Gather", CUBE, np.int64(-2), axis=1)
    yield single("Gather", CUBE, np.array([[3]], np.int32), axis=-1)
    yield single("DepthToSpace", noise(2, 18, 2, 3), blocksize=3, opset=7)
    yield single("SpaceToDepth", noise(2, 2, 6, 9), blocksize=3)


def arithmetic():
    for op in ["L1", "L2", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"]:
        yield single(f"Reduce{op}", CUBE, axes=[0, -1], keepdims=0, opset=11)
    for exponent in [2, 3, 0.5, -1]:
        yield single("Pow", SPECIAL, np.full((1, 1), exponent, np.float32))
    for op in ["Elu", "Selu", "Softplus", "LeakyRelu", "HardSigmoid"]:
        yield single(op, SPECIAL[1:-2])
    yield single("LeakyRelu", CUBE, alpha=-2.0)
    yield single("PRelu", IMAGE, noise(4, 1, 1), opset=7)
    yield single("Clip", CUBE, max=0.5, opset=10)
    yield single("Clip", CUBE, None, np.float32(0.5), opset=11)
    yield single(
        "Gemm", noise(3, 4), noise(5, 3), noise(4, 1), transA=1, transB=1, alpha=2.0, beta=0.5, opset=7
    )
    yield single("Range", np.array(2**40), np.int64(2**40 - 10), np.int64(-3))


FAMILIES = [convolutions, transposed_convolutions, pools, resizes, paddings, norms, views, arithmetic]


@pytest.mark.parametrize(
    "net", [pytest.param(net, id=f"{f.__name__}-{i}") for f in FAMILIES for i, net in enumerate(f())]
)
def test_matches_onnx_runtime(net, tmp_path):
    expected = onnx_runtime(net.proto().SerializeToString(), net.inputs)
    for device in DEVICES:
        assert_match(net.run(tmp_path, device=device, math="strict"), expected)


# ONNX Runtime does not run these.
@pytest.mark.parametrize(
    ("net", "expected"),
    [
        (single("Sub", IMAGE, noise(4, 7), broadcast=1, axis=1, opset=6), IMAGE - noise(4, 7)[..., None]),
        (single("Less", CUBE, noise(5), broadcast=1, opset=6), np.less(CUBE, noise(5))),
        (single("PRelu", CUBE, noise(4), opset=6), np.where(CUBE > 0, CUBE, CUBE * noise(4)[:, None])),
        (single("Upsample", IMAGE, height_scale=2.0, width_scale=1.0, opset=6), IMAGE.repeat(2, axis=2)),
        (single("Pad", floats(1, 2, 3), ints(5, 0), mode="reflect"), floats(2, 1, 2, 3, 2, 1, 2, 3)),
        (single("Slice", CUBE, ints(-1), ints(INT64.min), ints(0), ints(INT64.min)), CUBE[-1:]),
        (single("ReduceLogSumExp", floats(-np.inf, -np.inf)), floats(-np.inf)),
        (single("LRN", floats(1, 2).reshape(1, 2), size=2, alpha=2.0, beta=1.0), floats(1 / 6, 2 / 5)[None]),
    ],
)
def test_matches_numpy(net, expected, tmp_path):
    for device in DEVICES:
        assert_match(net.run(tmp_path, device=device), [expected])


def test_softplus_keeps_its_tail(tmp_path):
    x = floats(-80, -20, -17, -15, -5, 0, 30)
    for device in DEVICES:
        (y,) = single("Softplus", x).run(tmp_path, device=device).values()
        np.testing.assert_allclose(y, np.logaddexp(x.astype(np.float64), 0), rtol=1e-6)


@pytest.mark.parametrize(("old", "new"), [(6, 20), (20, 6), (14, 49), (10, 3), (22, 33), (26, 39)])
def test_nearest_breaks_exact_ties_as_told(old, new, tmp_path):
    twice = (2 * np.arange(new) + 1) * old - new  # each position is this over 2 * new
    for mode, expected in [
        ("round_prefer_floor", -((new - twice) // (2 * new))),
        ("round_prefer_ceil", (twice + new) // (2 * new)),
    ]:
        net = single("Resize", np.arange(old), None, None, ints(new), nearest_mode=mode)
        assert_match(net.run(tmp_path), [expected.clip(0, old - 1)])
