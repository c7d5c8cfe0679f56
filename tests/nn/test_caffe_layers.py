"""Each type of layer, against OpenCV, or against NumPy where OpenCV lacks it or departs from Caffe."""

import itertools
import math
import re
from pathlib import Path

import numpy as np
import pytest
from caffe_models import Layer, Net, X, check, one, opencv, sigmoid
from numpy.lib.stride_tricks import sliding_window_view
from onnx_models import DEVICES, assert_match, floats, noise

import plait

ROOT = Path(__file__).resolve().parents[2]
Z = noise(2, 4, 7, 9, 1)[..., 0]
every_device = pytest.mark.parametrize("device", DEVICES)


def conv(fields, *blobs, kind="Convolution", **options):
    return one(kind, "convolution", fields, *blobs, **options)


def deconv(fields, *blobs, **options):
    return conv(fields, *blobs, kind="Deconvolution", **options)


def prior_box(fields):
    return one("PriorBox", "prior_box", fields, x=noise(1, 2, 3, 5), image=noise(1, 3, 60, 80))


def name_of(value):
    return value.layers[-1].type if isinstance(value, Net) else ""


LIKE_OPENCV = [
    one("AbsVal"),
    one("BNLL", x=40 * X),
    one("BatchNorm", "batch_norm", "eps: 0.01", noise(4), 1 + noise(4) ** 2, [2.5]),
    one("BatchNorm", "batch_norm", "use_global_stats: true", noise(4), 1 + noise(4) ** 2, [0], x=X / 300),
    one(
        "BatchNorm",
        "batch_norm",
        "scale_bias: true",
        noise(4),
        1 + noise(4) ** 2,
        [1],
        -noise(4),
        noise(1, 4),
    ),
    one("Concat", x=X, z=noise(2, 3, 7, 9)),
    one("Concat", "concat", "axis: -1", x=X, z=noise(2, 4, 7, 2)),
    conv("num_output: 5 kernel_size: 3", noise(5, 4, 3, 3), noise(5)),
    conv("num_output: 6 kernel_size: 3 stride: 2 pad: 1 group: 2 bias_term: false", noise(6, 2, 3, 3)),
    conv(
        "num_output: 3 kernel_h: 1 kernel_w: 4 stride_h: 3 stride_w: 1 pad_h: 0 pad_w: 2",
        noise(3, 4, 1, 4),
        noise(3),
    ),
    conv(
        "num_output: 3 kernel_size: [2, 3] dilation: [3, 2] pad: [1, 2] engine: CUDNN",
        noise(3, 4, 2, 3),
        noise(3),
    ),
    conv("num_output: 4 kernel_size: 3 group: 4", noise(4, 1, 3, 3), noise(4), kind="ConvolutionDepthwise"),
    one("Crop", "crop", "offset: 1", x=X, z=noise(2, 1, 4, 5)),
    one("Crop", "crop", "axis: 1 offset: [1, 0, 3]", x=X, z=noise(2, 2, 4, 5)),
    deconv("num_output: 3 kernel_size: 4 stride: 2 pad: 1", noise(4, 3, 4, 4), noise(3)),
    deconv("num_output: 6 kernel_size: [3, 2] stride: [2, 3] group: 2 bias_term: false", noise(4, 3, 3, 2)),
    one("Dropout", "dropout", "dropout_ratio: 0.3"),
    one("Dropout", "dropout", "dropout_ratio: 0.3 scale_train: false"),
    one("ELU", "elu", "alpha: 0.7"),
    one("Eltwise", x=X, z=Z),
    one("Eltwise", "eltwise", "coeff: [1, -2, 0.5]", x=X, z=Z, w=X * Z),
    one("Eltwise", "eltwise", "operation: PROD", x=X, z=Z),
    one("Eltwise", "eltwise", "operation: MAX", x=X, z=Z, w=X * Z),
    one("Exp"),
    one("Exp", "exp", "base: 2 scale: 0.5 shift: -1"),
    one("Flatten"),
    one("Flatten", "flatten", "axis: 1 end_axis: -2"),
    one("InnerProduct", "inner_product", "num_output: 5", noise(5, 252) / 8, noise(5)),
    one("InnerProduct", "inner_product", "num_output: 5 axis: 2 bias_term: false", noise(5, 63)),
    one("Interp", "interp", "height: 12 width: 5"),
    one("LRN", "lrn", "alpha: 1", x=noise(2, 9, 3, 3)),
    one("LRN", "lrn", "local_size: 3 alpha: 0.2 beta: 0.6"),
    one("LRN", "lrn", "local_size: 3 alpha: 2 norm_region: WITHIN_CHANNEL"),
    one("MVN"),
    one("MVN", "mvn", "across_channels: true normalize_variance: false"),
    one("Normalize", "norm", "across_spatial: false channel_shared: false", noise(4)),
    one("Normalize", "norm", "eps: 0.5", [3]),
    one("PReLU", "", "", noise(4)),
    one("Permute", "permute", "order: [0, 2, 3, 1]"),
    one("Pooling", "pooling", "kernel_size: 2 stride: 2"),
    one("Pooling", "pooling", "pool: AVE kernel_size: 4 stride: 3 pad: 2"),
    one("Pooling", "pooling", "kernel_size: 2 stride: 2 ceil_mode: false"),
    one("Pooling", "pooling", "kernel_size: 3 stride: 2 pad: 1", tops="y mask"),
    one("Pooling", "pooling", "pool: AVE global_pooling: true"),
    one("Pooling", "pooling", "pool: MAX global_pooling: true"),
    one("Power", "power", "scale: -2 shift: 1"),
    one("Power", "power", "power: 2 shift: 1"),
    one("Power", "power", "power: -0.3 scale: 0.5 shift: 4"),
    prior_box("min_size: 20 max_size: 45 aspect_ratio: [2, 3] clip: false variance: [0.1, 0.1, 0.2, 0.2]"),
    prior_box(
        "min_size: [9, 30] aspect_ratio: [1, 2] flip: false clip: true variance: 0.3 step: 16 offset: 0.25"
    ),
    prior_box("min_size: [9, 30] max_size: [12, 50] clip: false variance: 0.1 step_h: 8 step_w: 12"),
    one("ReLU"),
    one("ReLU", "relu", "negative_slope: 0.1"),
    one("ReLU6", x=5 * X),
    one("Reshape", "reshape", "shape { dim: [0, -1, 3] }"),
    one("Reshape", "reshape", "shape { dim: [2, 2] } axis: 1 num_axes: 1"),
    one("Scale", "scale", "bias_term: true", noise(4), noise(1, 4)),
    one("Scale", "scale", "axis: 0", x=X, z=noise(2, 4)),
    one("ShuffleChannel", "shuffle_channel", "group: 2", x=noise(2, 6, 3, 3)),
    one("Sigmoid"),
    one("Slice", "slice", "axis: 3 slice_point: [2, 3]", tops="y z w"),
    one("Softmax"),
    one("Softmax", "softmax", "axis: -1"),
    one("TanH"),
]


@every_device
@pytest.mark.parametrize("net", LIKE_OPENCV, ids=name_of)
def test_matches_opencv(net, device, tmp_path):
    expected = opencv(net.save(tmp_path), net.inputs, ["y"])
    results = net.run(tmp_path, device=device, math="strict")
    assert_match(results, expected[: len(results)])  # OpenCV's pooling always has a mask


def correlate(x, w):
    """With no padding, and a stride of 1."""
    axes = range(2, x.ndim)
    windows = sliding_window_view(x, w.shape[2:], tuple(axes))
    return np.moveaxis(np.tensordot(windows, w, ([1, *range(x.ndim, windows.ndim)], [1, *axes])), -1, 1)


def dilated_deconvolution(x, w):
    """With a stride of 2 and a dilation of 3."""
    y = np.zeros((len(x), w.shape[1], 2 * x.shape[2] + 2, 2 * x.shape[3] + 2))
    for i, j in np.ndindex(2, 2):
        y[..., 3 * i :: 2, 3 * j :: 2][..., :7, :9] += np.einsum("nchw,cf->nfhw", x, w[..., i, j])
    return y


def columns(x):
    """For a kernel of 2x3, a stride of 2 and a pad of 1."""
    windows = sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), (2, 3), (2, 3))[:, :, ::2, ::2]
    return windows.transpose(0, 1, 4, 5, 2, 3).reshape(2, 24, 4, 5)


def resized(x, height, width):
    for axis, extent in [(2, height), (3, width)]:
        old = np.arange(x.shape[axis])
        x = np.apply_along_axis(
            lambda v, old=old, n=extent: np.interp(np.linspace(0, old[-1], n), old, v), axis, x
        )
    return x


def ranked(x, k):
    """Positions and values of the k largest along the last axis. Caffe sorts (value, position) pairs."""
    places = np.argsort(x, kind="stable")[..., ::-1][..., :k]
    return places, np.take_along_axis(x, places, -1)


def across_channels(x, size):
    padded = np.pad(x**2, [(0, 0), (size // 2, size // 2), (0, 0), (0, 0)])
    return sliding_window_view(padded, size, 1).mean(-1)


TIES = np.round(X)
ROWS = TIES.reshape(2, 1, -1)
INDICES = floats([2, 0, 4], [1, 1, 3])
POSITIVE = np.abs(X[:, :, :6, :8])
BLOCKS = POSITIVE.reshape(2, 4, 3, 2, 4, 2)
LINE = noise(2, 3, 8)
VOLUME = noise(1, 2, 4, 5, 6)
STATISTICS = [noise(4), 1 + noise(4) ** 2, [1]]

LIKE_NUMPY = [
    (one("ArgMax", x=TIES), ranked(ROWS, 1)[0][..., None]),
    (one("ArgMax", "argmax", "top_k: 3 out_max_val: true", x=TIES), np.hstack(ranked(ROWS, 3))[..., None]),
    (one("ArgMax", "argmax", "top_k: 2", x=ROWS[:, 0]), ranked(ROWS, 2)[0]),
    (one("ArgMax", "argmax", "axis: -1 top_k: 4", x=TIES), ranked(TIES, 4)[0]),
    (one("ArgMax", "argmax", "axis: 1 out_max_val: true"), X.max(1, keepdims=True)),
    (
        one("BatchNorm", "batch_norm", "use_global_stats: false", *STATISTICS),
        (X - X.mean((0, 2, 3), keepdims=True)) / np.sqrt(X.var((0, 2, 3), keepdims=True) + 1e-5),
    ),
    (
        Net(Layer("BatchNorm", "phase: TRAIN", [[9], [9], [1]]), x=floats(-1, 1)),
        floats(-1, 1) / math.sqrt(1 + 1e-5),
    ),
    (one("BatchNorm", "", "", [3], [8], [2], x=noise(5)), (noise(5) - 1.5) / math.sqrt(4 + 1e-5)),
    (one("Axpy", a=noise(2, 4, 1, 1), x=X, z=Z), noise(2, 4, 1, 1) * X + Z),
    (one("BatchReindex", x=X, z=floats(1, 1, 0)), X[[1, 1, 0]]),
    (one("Bias", "", "", noise(4)), X + noise(4)[:, None, None]),
    (one("Bias", "bias", "axis: 2 num_axes: -1", noise(7, 9)), X + noise(7, 9)),
    (one("Bias", "bias", "axis: 0", x=X, z=noise(2)), X + noise(2)[:, None, None, None]),
    (one("Clip", "clip", "min: -0.5 max: 1"), X.clip(-0.5, 1)),
    (one("Concat", "concat", "concat_dim: 0", x=X, z=Z), np.vstack([X, Z])),
    (
        conv("num_output: 2 kernel_size: 3 bias_term: false", noise(2, 3, 3), x=LINE),
        correlate(LINE, noise(2, 3, 3)),
    ),
    (
        conv("num_output: 3 kernel_size: [1, 2, 3] bias_term: false", noise(3, 2, 1, 2, 3), x=VOLUME),
        correlate(VOLUME, noise(3, 2, 1, 2, 3)),
    ),
    (
        conv("num_output: 3 kernel_size: 2 axis: 2 bias_term: false", noise(3, 4, 2, 2), x=VOLUME),
        correlate(VOLUME[0], noise(3, 4, 2, 2))[None],
    ),
    (
        conv("num_output: 3 kernel_size: 2 bias_term: false", noise(3, 4, 2, 2), tops="y w", x=X, z=Z),
        [correlate(X, noise(3, 4, 2, 2)), correlate(Z, noise(3, 4, 2, 2))],
    ),
    (
        deconv("num_output: 3 kernel_size: 2 stride: 2 dilation: 3 bias_term: false", noise(4, 3, 2, 2)),
        dilated_deconvolution(X, noise(4, 3, 2, 2)),
    ),
    (
        conv("num_output: 4 kernel_size: 1 bias_term: false", noise(4, 1, 1, 1), kind="DepthwiseConvolution"),
        X * noise(4, 1, 1, 1)[:, 0],
    ),
    (
        Net(
            Layer(
                "DummyData", "dummy_data_param { shape { dim: [2, 3] } data_filler { value: 7 } }", bottoms=""
            )
        ),
        np.full((2, 3), 7),
    ),
    (
        Net(
            Layer(
                "DummyData", "dummy_data_param { num: 1 channels: [2, 3] height: 1 width: 4 }", (), "", "y z"
            )
        ),
        [np.zeros((1, 2, 1, 4)), np.zeros((1, 3, 1, 4))],
    ),
    (
        one("Embed", "embed", "input_dim: 5 num_output: 4", noise(5, 4), noise(4), x=INDICES),
        noise(5, 4)[INDICES.astype(int)] + noise(4),
    ),
    (conv("kernel_h: 2 kernel_w: 3 stride: 2 pad: 1", kind="Im2col"), columns(X)),
    (
        one("InnerProduct", "inner_product", "num_output: 9 axis: -1 transpose: true", noise(9, 9), noise(9)),
        X @ noise(9, 9) + noise(9),
    ),
    (one("Interp", "interp", "zoom_factor: 3"), resized(X, 19, 25)),
    (one("Interp", "interp", "shrink_factor: 2 pad_beg: -1 pad_end: -2"), resized(X[..., 1:-2, 1:-2], 2, 3)),
    (one("Interp", x=X, z=noise(1, 1, 4, 20)), resized(X, 4, 20)),
    (one("LRN", "lrn", "k: 2"), X / (2 + across_channels(X, 5)) ** 0.75),
    (one("Log", x=POSITIVE), np.log(POSITIVE)),
    (one("Log", "log", "base: 10 scale: 2 shift: 1", x=POSITIVE), np.log10(1 + 2 * POSITIVE)),
    (
        one("MVN", "mvn", "eps: 0.5"),
        (X - X.mean((2, 3), keepdims=True)) / (X.std((2, 3), keepdims=True) + 0.5),
    ),
    (one("Permute", "permute", "order: [2, 0]"), X.transpose(2, 0, 1, 3)),
    (one("PReLU", "prelu", "channel_shared: true", np.float32(0.3)), np.where(X > 0, X, 0.3 * X)),
    (Net(Layer("Parameter", "parameter_param { shape { dim: [2, 3] } }", [noise(2, 3)], "")), noise(2, 3)),
    (
        one("Pooling", "pooling", "pool: STOCHASTIC kernel_size: 2 stride: 2", x=POSITIVE),
        (BLOCKS**2).sum((3, 5)) / BLOCKS.sum((3, 5)),
    ),
    (
        # Sizes lose their fractions, and boxes are not clipped unless that is asked for.
        one("PriorBox", "prior_box", "min_size: 30.7 img_h: 10 img_w: 20", x=noise(1, 1, 1, 1), z=X),
        np.array([[[-0.25, -1, 1.25, 2], [0.1] * 4]]),
    ),
    (one("ReLU6", "relu6", "negative_slope: 0.5", x=5 * X), np.where(X > 0, 5 * X, 2.5 * X).clip(max=6)),
    (one("Reduction"), X.sum()),
    (one("Reduction", "reduction", "operation: ASUM axis: 1"), np.abs(X).sum((1, 2, 3))),
    (one("Reduction", "reduction", "operation: SUMSQ axis: -1 coeff: 0.5"), (X**2).sum(3) / 2),
    (one("Reduction", "reduction", "operation: MEAN axis: 2"), X.mean((2, 3))),
    (one("Reshape", "reshape", "shape { dim: 1 } axis: -1 num_axes: 0"), X[..., None]),
    (one("Reshape", "reshape", "shape { dim: [0, 3, -1] } axis: -3"), X.reshape(2, 4, 7, 3, 3)),
    (one("Scale", "scale", "num_axes: 0 bias_term: true", np.float32(3), np.float32(1)), 3 * X + 1),
    (
        one("Scale", "scale", "axis: 2 bias_term: true", noise(7, 9), x=X, z=Z[0, 0]),
        X * Z[0, 0] + noise(7, 9),
    ),
    (Net(Layer("Slice", tops="y z"), Layer("Silence", bottoms="z", tops=""), x=X), X[:, :2]),
    (one("Slice", "slice", "slice_dim: 0", tops="y z"), [X[:1], X[1:]]),
    (one("Slice", tops="y z"), [X[:, :2], X[:, 2:]]),
    (one("Split", tops="y z"), [X, X]),
    (one("Swish", "swish", "beta: 1.5"), X * sigmoid(1.5 * X)),
    (one("Threshold", "threshold", "threshold: 1", x=TIES), TIES > 1),
    (one("Tile", "tile", "axis: 2 tiles: 3"), np.tile(X, (1, 1, 3, 1))),
    (one("Upsample", "upsample", "scale: 2"), X.repeat(2, 2).repeat(2, 3)),
]


@every_device
@pytest.mark.parametrize(("net", "expected"), LIKE_NUMPY, ids=name_of)
def test_matches_numpy(net, expected, device, tmp_path):
    check(net, expected, tmp_path, device=device)


def pooled(x, method, kernel, stride, pad, rounding=math.ceil):
    """Window by window. `kernel`, `stride` and `pad` are pairs."""
    spans = []
    for extent, k, s, p in zip(x.shape[2:], kernel, stride, pad, strict=True):
        starts = [i * s - p for i in range(rounding((extent + 2 * p - k) / s) + 1)]
        if any(pad) and starts[-1] >= extent:
            starts.pop()
        spans.append([(slice(max(a, 0), a + k), min(a + k, extent + p) - a) for a in starts])
    y = np.zeros((*x.shape[:2], *map(len, spans)))
    for (i, (rows, height)), (j, (cols, width)) in itertools.product(*map(enumerate, spans)):
        window = x[:, :, rows, cols]
        if method == "MAX":
            y[:, :, i, j] = window.max((2, 3), initial=np.finfo(np.float32).min)
        elif window.size:
            y[:, :, i, j] = window.sum((2, 3)) / (height * width)
    return y


@pytest.mark.parametrize("method", ["MAX", "AVE"])
@pytest.mark.parametrize(("mode", "rounding"), [("CEIL", math.ceil), ("FLOOR", math.floor)])
def test_pooling_rounds_as_caffe_does(method, mode, rounding, tmp_path):
    x = noise(1, 2, 6, 7)
    for k, s, p, pad_w in itertools.product([1, 2, 3, 4], [1, 2, 3, 5], [0, 1, 2], [0, 1]):
        if p < k:
            fields = f"kernel_h: {k} kernel_w: 2 stride_h: {s} stride_w: 4 pad_h: {p} pad_w: {pad_w}"
            net = one("Pooling", "pooling", f"pool: {method} round_mode: {mode} {fields}", x=x)
            check(net, pooled(x, method, (k, 2), (s, 4), (p, pad_w), rounding), tmp_path)


def test_a_window_may_be_larger_than_the_bottom(tmp_path):
    x = noise(1, 3, 2, 2)
    check(
        one("Pooling", "pooling", "pool: AVE kernel_size: 3 stride: 2", x=x),
        x.mean((2, 3), keepdims=True),
        tmp_path,
    )


@pytest.mark.parametrize("method", ["MAX", "AVE"])
def test_spatial_pyramid(method, tmp_path):
    levels = [((7, 9), (0, 0)), ((4, 5), (1, 1)), ((2, 3), (1, 2))]
    bins = [pooled(X, method, kernel, kernel, pad) for kernel, pad in levels]
    check(one("SPP", "spp", f"pyramid_height: 1 pool: {method}"), bins[0], tmp_path)
    check(
        one("SPP", "spp", f"pyramid_height: 3 pool: {method}"),
        np.hstack([b.reshape(2, -1) for b in bins]),
        tmp_path,
    )


def test_filter(tmp_path):
    net = Net(
        Layer("Threshold", bottoms="s", tops="keep"),
        Layer("Filter", bottoms="x z keep", tops="y w"),
        x=X,
        z=Z[:, 0],
        s=floats([1], [1]),
    )
    model = net.load(tmp_path)
    for s in [floats([1], [1]), floats([-1], [2]), floats([0], [0])]:
        assert_match(model.run(net.inputs | {"s": s}), [X[s[:, 0] > 0], Z[s[:, 0] > 0, 0]])


@every_device
def test_a_kernel_may_overhang_the_bottom_by_less_than_a_stride(device, tmp_path):
    x, w = noise(2, 4, 2, 5), noise(3, 4, 3, 3)
    padded = np.pad(x, [(0, 0), (0, 0), (0, 1), (0, 0)])
    windows = sliding_window_view(padded, (3, 3), (2, 3))[:, :, :, ::2]
    fields = "num_output: 3 kernel_size: 3 stride: 2 bias_term: false"
    sums = np.einsum("nchwij,fcij->nfhw", windows, w)
    assert_match(conv(fields, w, x=x).run(tmp_path, device=device), [sums])
    columns = windows.transpose(0, 1, 4, 5, 2, 3).reshape(2, 36, 1, 2)
    assert_match(conv(fields, kind="Im2col", x=x).run(tmp_path, device=device), [columns])


@pytest.mark.parametrize(
    "fields", ["scale_bias: true", "scale_filler { value: 1 }", "bias_filler { } eps: 1e-9"]
)
@pytest.mark.parametrize("weight", [0, 1, 50])
def test_nvidias_batch_norm_in_either_order_of_blobs(fields, weight, tmp_path):
    mean, variance, scale, bias = noise(4, 4, 1, 1) * floats(1, 1e-3, 1, 1)[:, None, None, None]
    y = (X - mean) / np.sqrt(abs(variance) + 1e-5) * scale + bias
    statistics = mean, abs(variance), [weight]
    check(one("BatchNorm", "batch_norm", fields, *statistics, scale, bias), y, tmp_path)
    check(one("BatchNorm", "batch_norm", fields, scale, bias, *statistics), y, tmp_path)
    with pytest.raises(plait.InputError, match="there are no weights"):
        one("BatchNorm", "batch_norm", fields).run(tmp_path)


def side_output(pad, poolings, crop=""):
    """As in HED: the picture is padded, pooled, enlarged again and cropped to its own size."""
    stride = 2**poolings
    plain = "convolution_param {{ num_output: 1 bias_term: false kernel_size: {} stride: {} pad: {} }}".format
    return Net(
        Layer("Convolution", plain(3, 1, pad), [noise(1, 1, 3, 3)], tops="a"),
        *[Layer("Pooling", "pooling_param { kernel_size: 2 stride: 2 }", (), "a", "a")] * poolings,
        Layer("Deconvolution", plain(2 * stride, stride, 0), [noise(1, 1, 2 * stride, 2 * stride)], "a", "b"),
        Layer("Crop", crop, bottoms="b x"),
        x=noise(1, 1, 20, 23),
    )


@pytest.mark.parametrize(("pad", "poolings", "offset"), [(35, 1, 35), (35, 2, 36), (35, 4, 42), (1, 2, 0)])
def test_a_crop_without_offsets_takes_off_a_margin(pad, poolings, offset, tmp_path):
    expected = side_output(pad, poolings, f"crop_param {{ offset: {offset} }}").run(tmp_path)["y"]
    check(side_output(pad, poolings), expected, tmp_path)


def test_the_manual_and_the_tests_cover_every_type():
    tables = "".join(file.read_text() for file in (ROOT / "src/nn/caffe").glob("*.cpp"))
    supported = set(re.findall(r'^ +\{"([A-Z]\w+)", "\w*", ', tables, re.MULTILINE))
    section = (ROOT / "docs/caffe.md").read_text().split("## Layers")[1].split("\n## ")[0]
    rows = [line.split("|")[2] for line in section.splitlines() if line.startswith("|")]
    assert set(re.findall(r"`(\w+)`", "".join(rows))) == supported
    tests = "".join(file.read_text() for file in Path(__file__).parent.glob("test_caffe_*.py"))
    assert len(supported) > 50
    assert [name for name in supported if f'"{name}"' not in tests] == []
