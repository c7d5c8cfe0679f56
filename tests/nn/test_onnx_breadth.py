"""What the standard's own tests leave out: older opsets, awkward attributes, and ONNX Runtime's operators."""

import itertools

import numpy as np
import pytest
from onnx import helper
from onnx_models import DEVICES, assert_match, fed, floats, ints, noise, onnx_runtime, single

X = noise(2, 3, 5, 6)
RANDOM = np.random.default_rng(0)


def integers(low, high, *shape, dtype=np.int64):
    return RANDOM.integers(low, high, shape).astype(dtype)


def microsoft(op, *values, **attributes):
    return fed(op, *values, domain="com.microsoft", **attributes)


def indexing():
    ties = integers(0, 4, 3, 40, 2).astype(np.float32)
    yield single("TopK", ties, k=7, axis=1, opset=9, outputs=("y", "at"))
    for k, largest in itertools.product([0, 1, 13, 40], [0, 1]):
        yield fed("TopK", ties, ints(k), axis=1, largest=largest, outputs=2)
    for axis in range(4):
        yield fed("GatherElements", X, integers(-2, 2, 1, 2, 4, 6), axis=axis)
        yield fed("CumSum", X, np.int32(axis), exclusive=axis % 2, reverse=axis // 2)
    yield fed("CumSum", integers(-9, 9, 2, 7), np.int64(-1))
    for reduction in ["add", "mul", "max", "min"]:
        yield fed(
            "ScatterElements", X, integers(-5, 5, 2, 2, 9, 3), noise(2, 2, 9, 3), axis=2, reduction=reduction
        )
        yield fed("ScatterND", X, integers(0, 2, 7, 2), noise(7, 5, 6), reduction=reduction)
    yield fed("Scatter", X[0, 0], ints(4, 0, 2)[None], noise(1, 3), opset=9)
    yield fed("ScatterND", X, np.zeros((0, 2), np.int64), noise(0, 5, 6))
    yield fed("GatherND", X, integers(-3, 3, 2, 4, 2), batch_dims=1)
    yield fed("GatherND", X, integers(0, 2, 4), opset=11)
    yield fed("Trilu", X > 0, np.int64(-1), upper=0)
    yield fed("OneHot", ints(-7, -1, 0, 3, 9), np.int64(4), floats(-1, 2), axis=0)
    yield fed("ReverseSequence", X, ints(1, 3), batch_axis=0, time_axis=1)
    yield fed("Hardmax", X, axis=2, opset=11)
    yield fed("NonZero", X > 0.5, opset=9)
    yield fed("NonZero", np.zeros((2, 3), np.float32))
    yield fed("Compress", X, noise(4) > 0, axis=2, opset=9)
    yield fed("Unique", integers(0, 9, 30), sorted=0, outputs=4)
    yield fed("Unique", ties[:, :1].T.copy(), axis=2, outputs=4)
    # Thousands of winners, whose classes are kept apart by shifts, as torchvision exports them.
    shifted = np.abs(noise(1, 5000, 4)) + np.float32(np.arange(5000) % 70)[:, None]
    yield fed("NonMaxSuppression", shifted, noise(1, 2, 5000), ints(2**62), floats(0.4))
    for centred in [0, 1]:
        boxes = np.abs(noise(2, 300, 4))
        yield fed(
            "NonMaxSuppression",
            boxes,
            noise(2, 3, 300),
            ints(20),
            floats(0.3),
            floats(0.5),
            center_point_box=centred,
        )


def windows():
    for order in [0, 1]:
        yield fed(
            "MaxPool",
            X.round(),
            kernel_shape=[3, 2],
            pads=[1, 1, 0, 1],
            strides=[2, 1],
            storage_order=order,
            outputs=2,
        )
    yield fed("MaxPool", X, kernel_shape=[2, 2], dilations=[2, 1], strides=[2, 4], ceil_mode=1, outputs=2)
    yield fed("MaxPool", floats(np.nan, 1, 2, 3).reshape(1, 2, 2), kernel_shape=[2], outputs=2)
    yield fed("LpPool", X, kernel_shape=[2, 3], pads=[1, 0, 0, 2], strides=[2, 2], p=3, opset=11)
    yield fed("Col2Im", noise(2, 12, 12), ints(5, 6), ints(2, 3), strides=[2, 2], pads=[1, 2, 0, 1])
    for mode, outside, corners in itertools.product(
        ["bilinear", "nearest", "bicubic"], ["zeros", "border", "reflection"], [0, 1]
    ):
        yield fed(
            "GridSample",
            X,
            2 * noise(2, 4, 7, 2),
            mode=mode,
            padding_mode=outside,
            align_corners=corners,
            opset=16,
        )
    regions = floats(0, 0, 9, 7, -4, -3, 3, 2, 2, 2, 2, 2, 7, 5, 30, 20).reshape(4, 4)
    for opset, mode, ratio in itertools.product([10, 16], ["avg", "max"], [0, 2]):
        size = {"output_height": 2, "output_width": 3, "spatial_scale": 0.5}
        yield fed(
            "RoiAlign", X, regions, ints(1, 0, 0, 1), mode=mode, sampling_ratio=ratio, opset=opset, **size
        )
    yield fed(
        "DeformConv",
        noise(2, 4, 5, 6),
        noise(6, 2, 2, 3),
        noise(2, 24, 3, 4),
        noise(6),
        noise(2, 12, 3, 4),
        group=2,
        offset_group=2,
        strides=[2, 1],
        pads=[1, 0, 0, 0],
        opset=19,
    )
    scales = floats(1, 1, 0.7, 1.6)
    for mode in ["linear", "cubic"]:
        yield single("Resize", X, None, scales, mode=mode, coordinate_transformation_mode="align_corners")
    crop = floats(0, 0, 0.1, 0.3, 1, 1, 0.8, 1.2)
    yield single(
        "Resize", X, crop, scales, mode="linear", coordinate_transformation_mode="tf_crop_and_resize"
    )


def recurrent():
    for (op, gates), direction, length in itertools.product(
        [("RNN", 1), ("GRU", 3), ("LSTM", 4)], ["forward", "reverse", "bidirectional"], [1, 6]
    ):
        ways = 2 if direction == "bidirectional" else 1
        inputs = [
            noise(length, 3, 4),
            noise(ways, gates * 5, 4),
            noise(ways, gates * 5, 5) / 2,
            noise(ways, gates * 10),
        ]
        states = [noise(ways, 3, 5), noise(ways, 3, 5) / 2, noise(ways, 15)][: 3 if op == "LSTM" else 1]
        common = {"hidden_size": 5, "direction": direction, "outputs": 3 if op == "LSTM" else 2}
        yield fed(op, *inputs, opset=7, **common)
        variant = {"RNN": {}, "GRU": {"linear_before_reset": 1}, "LSTM": {"input_forget": ways - 1}}[op]
        lengths = np.minimum([2, 6, 4], length).astype(np.int32)
        yield fed(op, *inputs, lengths, *states, clip=1.5, **variant, **common)
        if length > 1:
            yield fed(op, *inputs, np.int32([3, 0, 6]), *states, **common)
    yield fed(
        "LSTM",
        noise(4, 2, 3),
        noise(1, 8, 3),
        noise(1, 8, 2),
        hidden_size=2,
        outputs=("", "h"),
        activations=["HardSigmoid", "LeakyRelu", "Softsign"],
        activation_alpha=[0.3, 0.1],
        activation_beta=[0.4],
    )


def products():
    for equation, *shapes in [
        ("bhqd,bhkd->bhqk", (2, 3, 4, 5), (2, 3, 6, 5)),
        ("...ij,...jk", (7, 1, 2, 3), (1, 4, 3, 5)),
        ("i, j -> ji", (3,), (4,)),
        ("iji->j", (3, 4, 3)),
        ("ab,bc,cd,a->d", (2, 3), (3, 4), (4, 5), (2,)),
        ("bA,Ac", (2, 3), (3, 4)),
        ("ij,kl->", (2, 3), (4, 5)),
    ]:
        yield fed("Einsum", *(noise(*shape) for shape in shapes), equation=equation)
    yield fed("DFT", noise(2, 12, 3, 2), np.int64(16), axis=1, opset=17)
    yield fed("STFT", noise(2, 50, 1), np.int64(7), noise(16), opset=17)
    yield microsoft("FusedMatMul", X, X, transA=1, alpha=0.3)
    yield microsoft("FusedMatMul", X, noise(2, 3, 5, 6) / 2, transBatchA=1, transBatchB=1, transB=1)


def fused():
    convolution = (X, noise(4, 3, 3, 3), noise(4))
    yield microsoft("FusedConv", *convolution, noise(2, 4, 3, 4))
    listed = {"LeakyRelu": [0.3], "Clip": [-0.5, 2.0], "HardSigmoid": [0.1, 0.4]}
    for name in ["Relu", "Tanh", "Sigmoid", *listed]:
        activation = {"activation": name, "activation_params": listed.get(name)}
        yield microsoft("FusedConv", *convolution, pads=[1, 0, 1, 0], **activation)
        yield microsoft("FusedConv", *convolution, noise(2, 4, 3, 4), **activation)
    for name, parameters in {
        **dict.fromkeys(["Relu", "Sigmoid", "Softplus", "Softsign", "Tanh"], ()),
        **dict.fromkeys(["Elu", "LeakyRelu", "ThresholdedRelu"], ("alpha",)),
        **dict.fromkeys(["HardSigmoid", "ParametricSoftplus", "ScaledTanh"], ("alpha", "beta")),
        "Selu": ("alpha", "gamma"),
    }.items():
        numbers = {f"activation_{each}": 0.3 + i for i, each in enumerate(parameters)}
        yield microsoft(
            "FusedGemm", noise(3, 5), noise(4, 5), noise(4), transB=1, alpha=0.7, activation=name, **numbers
        )


def quantized():
    image, scale, zero = integers(0, 256, 2, 16, 9, 9, dtype=np.uint8), np.float32(0.02), np.uint8(120)
    kernels, scales = (
        integers(-63, 64, 8, 16, 3, 3, dtype=np.int8),
        np.linspace(0.001, 0.003, 8, dtype=np.float32),
    )
    matrix, none = integers(-63, 64, 9, 8, dtype=np.int8), np.zeros(8, np.int8)
    tensor = (image, scale, zero)
    yield fed("ConvInteger", image, kernels.view(np.uint8), zero, np.uint8(3), pads=[1] * 4, opset=10)
    yield fed("MatMulInteger", image, matrix, zero, integers(-5, 5, 8, dtype=np.int8), opset=10)
    bias = integers(-999, 999, 8, dtype=np.int32)
    yield fed(
        "QLinearConv", *tensor, kernels, scales, none, np.float32(0.03), zero, bias, pads=[1] * 4, opset=10
    )
    yield fed("QLinearMatMul", *tensor, matrix, scales, none, np.float32(0.007), zero, opset=10)
    signed = (image.view(np.int8), scale, np.int8(3))
    yield fed("QLinearMatMul", *signed, matrix, scales, none, np.float32(0.003), np.int8(-9), opset=22)
    yield fed("QuantizeLinear", X, scales[:3] * 9, np.int8([-3, 0, 90]), opset=13)
    yield fed("QuantizeLinear", X.astype(np.float16), np.float16(0.013), np.int8(0), opset=19)
    yield fed("DequantizeLinear", kernels, scales, axis=0, opset=13)
    yield fed("DequantizeLinear", matrix, noise(3, 8), axis=0, block_size=4, opset=21)
    yield fed("DynamicQuantizeLinear", np.zeros(4, np.float32), outputs=3)
    result = (np.float32(0.0371), np.uint8(99))
    for op in ["QLinearAdd", "QLinearMul"]:
        yield microsoft(op, *tensor, image[:1, :, :1], np.float32(0.0313), zero, *result)
    for op in ["QLinearSigmoid", "QLinearLeakyRelu", "QLinearGlobalAveragePool"]:
        yield microsoft(op, *tensor, *result)
    yield microsoft("QLinearAveragePool", *tensor, *result, kernel_shape=[3, 3])
    yield microsoft("QLinearConcat", *result, *tensor, image, *result, axis=1)
    yield microsoft("QGemm", image[0, 0], scale, zero, matrix.T.copy(), scales, none, bias, *result, transB=1)
    yield microsoft("QGemm", image[0, 0], scale, zero, matrix, scales, none, bias, transA=1, alpha=0.5)
    yield microsoft("QLinearWhere", image > 99, *tensor, image[0], *result, np.float32(0.0313), zero)
    last = (image.transpose(0, 2, 3, 1).copy(), scale, zero)
    yield microsoft("QLinearConv", *last, kernels, scales, none, *result, bias, channels_last=1)
    yield microsoft("QLinearGlobalAveragePool", *last, *result, channels_last=1)
    yield microsoft("NhwcMaxPool", last[0], kernel_shape=[3, 2], strides=[2, 1], pads=[1, 0, 0, 1])
    projection = integers(-63, 64, 9, 24, dtype=np.int8)
    yield microsoft(
        "QAttention",
        image[:, 0],
        projection,
        noise(24),
        scale,
        scales.repeat(3),
        np.int32([9, 4]),
        zero,
        none.repeat(3),
        num_heads=2,
    )
    words, tables = integers(0, 9, 2, 7, dtype=np.int32), [*image[0, :3], *image[1, 0, :2]]
    yield microsoft(
        "QEmbedLayerNormalization",
        words,
        words % 2,
        *tables,
        np.int32(words >= 0),
        *scales[:5],
        *np.uint8([1, 50, 99, 7, 200]),
        outputs=2,
    )
    yield microsoft("MatMulIntegerToFloat", image, matrix, scale, scales, zero, none, noise(8))
    yield microsoft("DynamicQuantizeMatMul", noise(2, 5, 9), matrix, scales, none, noise(8))
    packed = integers(0, 256, 6, 3, 8, dtype=np.uint8)
    for zeros in [None, integers(0, 256, 12, dtype=np.uint8)]:
        yield microsoft(
            "MatMulNBits", noise(2, 40), packed, noise(18) / 9, zeros, K=40, N=6, bits=4, block_size=16
        )


def transformers():
    x, other, v = noise(2, 5, 32), noise(2, 7, 32), noise(32)
    padding = np.int32([[1] * 7, [1] * 4 + [0] * 3])
    for op in ["Gelu", "QuickGelu", "FastGelu"]:
        yield microsoft(op, x)
    yield microsoft("BiasGelu", x, v)
    yield fed("SimplifiedLayerNormalization", x, v, epsilon=1e-6)
    yield microsoft(
        "SkipLayerNormalization", x, x[::-1].copy(), v, v / 2, v / 3, outputs=("y", "", "", "sum")
    )
    yield microsoft(
        "SkipSimplifiedLayerNormalization", x, x / 2, v, epsilon=1e-5, outputs=("y", "", "", "sum")
    )
    words = integers(0, 9, 2, 7, dtype=np.int32)
    yield microsoft(
        "EmbedLayerNormalization",
        words,
        words % 2,
        noise(9, 32),
        noise(11, 32),
        noise(2, 32),
        v,
        v / 2,
        padding,
        outputs=2,
    )
    for mask in [padding, np.int32([7, 4])]:
        yield microsoft("Attention", other, noise(32, 96) / 6, noise(96), mask, num_heads=4)
        yield microsoft(
            "MultiHeadAttention", x, other, other / 2, noise(96), mask, noise(1, 4, 5, 7), num_heads=4
        )
    yield microsoft(
        "Attention",
        x,
        noise(32, 96) / 6,
        noise(96),
        None,
        noise(2, 2, 4, 3, 8),
        num_heads=4,
        unidirectional=1,
        outputs=2,
    )
    past = noise(2, 4, 3, 8)
    yield microsoft(
        "MultiHeadAttention",
        x,
        x / 2,
        x / 3,
        None,
        None,
        None,
        past,
        past / 2,
        num_heads=4,
        unidirectional=1,
        outputs=3,
    )
    cosines, sines = np.cos(noise(20, 8)), np.sin(noise(20, 8))
    yield microsoft("RotaryEmbedding", x, ints(3), cosines, sines)
    yield microsoft("RotaryEmbedding", x, integers(0, 20, 2, 5), cosines, sines, interleaved=1)
    for length, past_length, extra in [
        (5, 0, {}),
        (1, 6, {"do_rotary": 1}),
        (5, 0, {"local_window_size": 2, "softcap": 2.0}),
    ]:
        total, cache = past_length + length, noise(2, 2, past_length, 16)
        tables = [cosines, sines] if "do_rotary" in extra else []
        yield microsoft(
            "GroupQueryAttention",
            noise(2, length, 64),
            x[:, :length].copy(),
            other[:, :length].copy(),
            cache,
            cache / 2,
            np.int32([total - 1] * 2),
            np.int32(total),
            *tables,
            num_heads=4,
            kv_num_heads=2,
            outputs=3,
            **extra,
        )
    visible = (noise(5, 7) > 0) | np.eye(5, 7, dtype=bool)
    yield fed(
        "Attention", noise(2, 4, 5, 8), noise(2, 2, 7, 8), noise(2, 2, 7, 3), visible, is_causal=1, opset=23
    )
    # Padding on the left leaves the first queries with no key to see.
    heads = [noise(2, 4, 5, 8), noise(2, 2, 5, 8), noise(2, 2, 5, 8) / 2]
    unpadded = np.broadcast_to(np.arange(5) >= ints(0, 2).reshape(2, 1, 1, 1), (2, 1, 5, 5)).copy()
    for mask in [unpadded, np.where(unpadded, noise(5), -np.inf).astype(np.float32)]:
        yield fed("Attention", *heads, mask, is_causal=1, opset=23)
    yield fed("Attention", *heads, None, None, None, ints(3, 0), opset=24)
    yield fed(
        "Attention",
        heads[0][:, :, :2].copy(),
        *heads[1:],
        None,
        None,
        None,
        ints(5, 3),
        is_causal=1,
        opset=24,
    )
    yield fed("Attention", *heads, noise(5, 5), softcap=2.0, opset=23)
    for low in [-1e4, np.finfo(np.float32).min]:
        yield fed("Attention", *heads, np.where(unpadded, 0, low).astype(np.float32), softcap=2.0, opset=23)


NETS = [
    net
    for family in [indexing, windows, recurrent, products, fused, quantized, transformers]
    for net in family()
]


@pytest.mark.parametrize("net", NETS, ids=lambda net: f"{net.nodes[0].op_type}-{net.opset}")
def test_matches_onnx_runtime(net, tmp_path):
    expected = onnx_runtime(net.proto().SerializeToString(), net.inputs)
    for device in DEVICES:
        assert_match(net.run(tmp_path, device=device), expected, rtol=1e-4)


def assert_near_onnx_runtime(net, folder, tolerance):
    expected = onnx_runtime(net.proto().SerializeToString(), net.inputs)
    for device in DEVICES:
        for got, want in zip(net.run(folder, device=device).values(), expected, strict=True):
            assert (got.dtype, got.shape) == (want.dtype, want.shape)
            assert abs(got.astype(float) - want).max() <= tolerance


@pytest.mark.parametrize("opset", [11, 13])
@pytest.mark.parametrize("axis", [None, 1])
def test_quantised_softmax_is_within_a_step(axis, opset, tmp_path):
    x, zero = integers(0, 60, 2, 3, 4, dtype=np.uint8), np.uint8(0)
    net = single(
        "QLinearSoftmax",
        x,
        np.float32(0.1),
        zero,
        np.float32(1 / 256),
        zero,
        domain="com.microsoft",
        axis=axis,
    )
    net.nodes[0].attribute.append(helper.make_attribute("opset", opset))
    assert_near_onnx_runtime(net, tmp_path, 1)


@pytest.mark.parametrize(("dtype", "zero"), [(np.int8, 0), (np.uint8, 64)])
@pytest.mark.parametrize("each", [(2,), (2, 20)], ids=["direction", "gate"])
def test_a_quantised_lstm_differs_only_by_the_rounding_of_its_inputs(dtype, zero, each, tmp_path):
    weights = [integers(zero - 63, zero + 64, 2, depth, 20, dtype=dtype) for depth in (4, 5)]
    scales, zeros = np.float32(RANDOM.uniform(0.002, 0.01, (2, *each))), np.full(each, zero, dtype)
    inputs = [noise(6, 3, 4), *weights, noise(2, 40), np.int32([6, 2, 5]), noise(2, 3, 5), None, None]
    net = microsoft(
        "DynamicQuantizeLSTM",
        *inputs,
        scales[0],
        zeros,
        scales[1],
        zeros,
        hidden_size=5,
        direction="bidirectional",
        outputs=3,
    )
    assert_near_onnx_runtime(net, tmp_path, 0.02)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int32])
def test_resized_integers_are_rounded_and_saturate(dtype, tmp_path):
    limits, scales = np.iinfo(dtype), floats(1, 1, 1.7, 2.5)
    x = integers(max(limits.min, -999), min(limits.max, 999) + 1, 1, 2, 5, 6, dtype=dtype)
    assert_near_onnx_runtime(single("Resize", x, None, scales, mode="linear"), tmp_path, 1)  # which truncates
    for mode in ["linear", "cubic"]:
        in_floats = single("Resize", np.float32(x), None, scales, mode=mode)
        (exact,) = onnx_runtime(in_floats.proto().SerializeToString(), in_floats.inputs)
        got = single("Resize", x, None, scales, mode=mode).run(tmp_path)["y"]
        assert abs(got - exact.clip(limits.min, limits.max)).max() < 0.501


@pytest.mark.parametrize(("kernel", "stride", "dilation"), [(3, 2, 1), (5, 3, 1), (2, 3, 1), (3, 2, 2)])
def test_a_nan_reaches_only_what_the_transposed_kernel_covers(kernel, stride, dilation, tmp_path):
    x = X.copy()
    x[0, 1, 2, 3] = np.nan
    net = single(
        "ConvTranspose", x, noise(3, 2, kernel, kernel), strides=[stride] * 2, dilations=[dilation] * 2
    )
    expected = onnx_runtime(net.proto().SerializeToString(), net.inputs)
    assert np.isnan(expected[0]).sum() == 2 * kernel**2
    for device in DEVICES:
        assert_match(net.run(tmp_path, device=device), expected)


def test_integer_products_are_exact_past_the_precision_of_float32(tmp_path):
    a, b = integers(200, 256, 3, 5000, dtype=np.uint8), integers(200, 256, 5000, 4, dtype=np.uint8)
    assert_match(single("MatMulInteger", a, b).run(tmp_path), [a.astype(np.int32) @ b.astype(np.int32)])


def test_nan_sorts_as_the_largest(tmp_path):
    net = fed("TopK", floats(1, np.nan, np.inf, np.nan, -1), ints(5), outputs=2)
    assert net.run(tmp_path)["y1"].tolist() == [1, 3, 2, 0, 4]
