"""Networks in int8, 4 bits, float16 and bfloat16: their answers, and that they stay narrow."""

import re

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx_models import Net, assert_match, floats, from_text, load, node, noise, onnx_runtime
from onnxruntime import quantization

import plait
from bench.harness import difference

pytestmark = pytest.mark.filterwarnings("ignore:.*is not a GPU:RuntimeWarning")


@pytest.fixture(params=["cpu", "reference", "opencl"])
def device(request):
    if request.param not in [each.name.split(":")[0] for each in plait.devices()]:
        pytest.skip(f"there is no {request.param} device")
    return request.param


def codes(*shape, dtype=np.uint8, bits=8):
    lowest = -(1 << bits - 1) if np.dtype(dtype).name.startswith("int") else 0
    return np.random.default_rng(shape).integers(lowest, lowest + (1 << bits), shape).astype(dtype)


def constant_bytes(engine):
    number, unit = re.search(r"constants: (\S+) (\w+)", engine.describe()).groups()
    return float(number) * 1024 ** ["B", "KiB", "MiB"].index(unit)


def run_narrow(net, folder, device, most_bytes):
    """The results, from a plan with no more constants than that, and no step that lacks a kernel."""
    model = net.load(folder, device=device)
    engine = model.compile(net.inputs)
    if device != "reference":
        assert constant_bytes(engine) <= most_bytes
        assert not re.search("reference|host", engine.describe())
    return model.run(net.inputs)


@pytest.mark.parametrize(("left", "right"), [(np.uint8, np.int8), (np.int8, np.uint8)])
def test_integer_products_match_int64(left, right, device, tmp_path):
    x, w, zeros = codes(2, 9, 300, dtype=left), codes(300, 128, dtype=right), codes(128, dtype=right)
    x[0, 0], w[:, 0] = np.iinfo(left).max, np.iinfo(right).min
    net = Net(
        [node("MatMulInteger", ["x", "w", "a", "b"], ["y"])],
        {"x": x, "a": np.array(7, left)},
        {"w": w, "b": zeros},
    )
    y = run_narrow(net, tmp_path, device, 1.2 * w.size)["y"]
    np.testing.assert_array_equal(y, (x.astype(np.int64) - 7) @ (w.astype(np.int64) - zeros))


@pytest.mark.parametrize("groups", [1, 2, 18])
def test_an_integer_convolution_pads_with_its_zero_point(groups, device, tmp_path):
    x, w = codes(1, 18, 9, 8), codes(18, 18 // groups, 3, 3)
    conv = node("ConvInteger", ["x", "w", "a", "b"], ["y"], group=groups, pads=[1, 0, 2, 1], strides=[2, 1])
    net = Net([conv], {"x": x}, {"w": w, "a": np.uint8(200), "b": np.uint8(90)})
    assert_match(net.run(tmp_path, device=device), onnx_runtime(net.proto().SerializeToString(), net.inputs))


@pytest.mark.parametrize(
    ("bits", "has_zeros", "rows"), [(4, False, 1), (4, True, 5), (8, True, 1), (2, False, 3)]
)
def test_blocks_of_weights(bits, has_zeros, rows, device, tmp_path):
    depth, features, blocks = 500, 128, 16
    steps, zeros = codes(features, blocks, 32, bits=bits), codes(features, blocks, 1, bits=bits)
    scales = noise(features, blocks, 1) / (1 << bits)

    def packed(values):
        return (values.reshape(features, -1, 8 // bits) << np.arange(0, 8, bits)).sum(-1).astype(np.uint8)

    constants = {"w": packed(steps).reshape(features, blocks, -1), "s": scales.ravel()} | (
        {"z": packed(zeros)} if has_zeros else {}
    )
    product = node(
        "MatMulNBits",
        ["x", *constants],
        ["y"],
        domain="com.microsoft",
        K=depth,
        N=features,
        bits=bits,
        block_size=32,
    )
    net = Net([product], {"x": noise(rows, depth)}, constants)
    most = 1.2 * (steps.size * max(bits, 4) / 8 + scales.nbytes + has_zeros * zeros.size * bits / 8)
    weights = (steps.astype(float) - (zeros if has_zeros else 1 << bits - 1)) * scales
    y = run_narrow(net, tmp_path, device, most)["y"]
    np.testing.assert_allclose(y, net.inputs["x"] @ weights.reshape(features, -1)[:, :depth].T, atol=1e-4)


@pytest.mark.parametrize(("bytes_in_block", "dtype"), [(32, np.uint8), (8, np.uint8), (16, np.int8)])
def test_blocks_of_another_size_are_refused(bytes_in_block, dtype, tmp_path):
    constants = {"w": codes(40, 2, bytes_in_block, dtype=dtype), "s": noise(80)}
    product = node("MatMulNBits", ["x", "w", "s"], ["y"], domain="com.microsoft", K=64, N=40, block_size=32)
    with pytest.raises(plait.InputError, match="does not suit 40 features of 2 blocks of 32 in 4 bits"):
        Net([product], {"x": noise(1, 64)}, constants).run(tmp_path)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("groups", [1, 2, 8])
def test_each_group_is_activated_once(groups, threads, tmp_path):
    nodes = [
        node("DequantizeLinear", ["x", "scale"], ["a"]),
        node("DequantizeLinear", ["w", "scale"], ["b"]),
        node("Conv", ["a", "b"], ["c"], group=groups),
        node("Sigmoid", ["c"], ["y"]),
    ]
    net = Net(
        nodes,
        {"x": codes(1, 8, 60, 60)},
        {"w": codes(8, 8 // groups, 2, 2, dtype=np.int8), "scale": np.float32(0.005)},
    )
    assert_match(
        net.run(tmp_path, threads=threads), onnx_runtime(net.proto().SerializeToString(), net.inputs)
    )


POOLS = {
    "padded": {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 2, 1, 0]},
    "overhanging": {"kernel_shape": [2, 3], "strides": [2, 2], "ceil_mode": 1},
}


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("window", POOLS)
@pytest.mark.parametrize(("before", "after"), [(0.02, 0.02), (0.02, 0.03), (-0.02, -0.02)])
def test_quantised_pixels_are_pooled_as_bytes(before, after, window, dtype, device, tmp_path):
    x, zero = codes(2, 70, 9, 11, dtype=dtype), np.array(7, dtype)
    x[0] = np.iinfo(dtype).min
    nodes = [
        node("DequantizeLinear", ["x", "before", "zero"], ["a"]),
        node("MaxPool", ["a"], ["b"], **POOLS[window]),
        node("QuantizeLinear", ["b", "after", "zero"], ["y"]),
    ]
    net = Net(nodes, {"x": x}, {"before": np.float32(before), "after": np.float32(after), "zero": zero})
    pool = Net(
        [node("MaxPool", ["a"], ["b"], **POOLS[window])],
        {"a": (x - np.float32(7)) * np.float32(before)},
        {},
        ("b",),
    )
    (peaks,) = onnx_runtime(pool.proto().SerializeToString(), pool.inputs)
    expected = np.clip(np.rint(peaks / np.float32(after)) + 7, np.iinfo(dtype).min, np.iinfo(dtype).max)
    np.testing.assert_array_equal(net.run(tmp_path, device=device)["y"], expected)
    assert ("elementwise" not in net.load(tmp_path).compile(net.inputs).describe()) == (before == after > 0)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_an_integer_convolution_of_a_picture(channels, dtype, tmp_path):
    x, w = codes(1, 9, 11, channels, dtype=dtype), codes(20, channels, 1, 1, dtype=np.int8)
    nodes = [
        node("Transpose", ["x"], ["t"], perm=[0, 3, 1, 2]),
        node("ConvInteger", ["t", "w", "a", "b"], ["y"]),
    ]
    net = Net(nodes, {"x": x}, {"w": w, "a": dtype(9), "b": np.int8(3)})
    expected = np.einsum("nyxc,fc->nfyx", x.astype(int) - 9, w[..., 0, 0].astype(int) - 3)
    np.testing.assert_array_equal(net.run(tmp_path)["y"], expected)


STORED = {
    "float16": (noise(256, 128).astype(np.float16), "Cast", {"to": 1}, 2),
    "bfloat16": (noise(256, 128).astype(ml_dtypes.bfloat16), "Cast", {"to": 1}, 2),
    "int8 by column": (codes(256, 128, dtype=np.int8), "DequantizeLinear", {"axis": 1}, 1),
    "int4 in blocks": (
        codes(256, 128, dtype=ml_dtypes.int4, bits=4),
        "DequantizeLinear",
        {"axis": 0, "block_size": 32},
        1,
    ),
}


@pytest.mark.parametrize("reader", ["MatMul", "Gather"])
@pytest.mark.parametrize("name", STORED)
def test_products_and_lookups_keep_their_weights_narrow(name, reader, device, tmp_path):
    stored, widening, attributes, width = STORED[name]
    constants, weights = {"stored": stored}, stored.astype(np.float32)
    if widening == "DequantizeLinear":
        constants["scale"] = noise(8, 128) / 8 if "block_size" in attributes else noise(128) / 99
        weights *= np.repeat(constants["scale"], 32, 0) if "block_size" in attributes else constants["scale"]
    if reader == "MatMul":
        x, second = noise(3, 256), node(reader, ["x", "w"], ["y"])
    else:
        x, second = np.array([[5, -1, 5]]), node(reader, ["w", "x"], ["y"], axis=1)
    net = Net([node(widening, list(constants), ["w"], **attributes), second], {"x": x}, constants, opset=21)
    y = run_narrow(net, tmp_path, device, 1.2 * width * stored.size)["y"]
    np.testing.assert_allclose(
        y, x @ weights.astype(float) if reader == "MatMul" else weights[:, x], atol=1e-4
    )


@pytest.mark.parametrize("dtype", [np.uint8, ml_dtypes.int4])
def test_a_table_in_blocks(dtype, tmp_path):
    table = codes(50, 32) if dtype == np.uint8 else codes(50, 64, dtype=dtype, bits=4)
    lookup = node("GatherBlockQuantized", ["t", "x", "s"], ["y"], domain="com.microsoft", block_size=16)
    proto = Net(
        [lookup],
        {"x": np.array([[3, 49, 0]])},
        {"t": table, "s": noise(50, 4)},
        opset=21,
        shapes={"x": [1, "n"]},
    ).proto()
    proto.opset_import.add(domain="com.microsoft", version=1)
    inputs = {"x": np.array([[3, 49, 0]])}
    assert_match(load(proto, tmp_path).run(inputs), onnx_runtime(proto.SerializeToString(), inputs))


def test_a_cast_to_bfloat16_rounds_to_even(device, tmp_path):
    x = np.concatenate([noise(99), floats(1 + 2**-8, 1 + 3 * 2**-8, 3.4e38, np.inf, np.nan, -0.0)])
    net = Net([node("Cast", ["x"], ["b"], to=16), node("Cast", ["b"], ["y"], to=1)], {"x": x})
    np.testing.assert_array_equal(
        net.run(tmp_path, device=device)["y"], x.astype(ml_dtypes.bfloat16).astype(np.float32)
    )


def test_bfloat16_weights_reach_the_host(tmp_path):
    weights = floats(0.5, -3, 7).astype(ml_dtypes.bfloat16)
    proto = from_text(
        "g (int64[4] x) => (float[n] y) { i = Unique (x)  b = Gather (w, i)  y = Cast <to=1> (b) }"
    )
    proto.graph.initializer.append(numpy_helper.from_array(weights, "w"))
    assert_match(load(proto, tmp_path).run({"x": np.array([2, 0, 2, 2])}), [floats(0.5, 7)])


CONVOLUTIONS = from_text(
    """g (float[1,3,20,20] x) => (float[1,10] y) {
        a = Conv <pads=[1,1,1,1]> (x, stem, bias)
        b = Relu (a)
        c = Conv <pads=[1,1,1,1], group=24> (b, each, bias)
        d = Conv (c, mix)
        e = Add (d, b)
        f = Relu (e)
        left = Conv <strides=[2,2]> (f, mix2)
        right = Conv <strides=[2,2], pads=[1,1,1,1]> (f, wide)
        both = Concat <axis=1> (left, right)
        mean = GlobalAveragePool (both)
        flat = Flatten (mean)
        y = Gemm <transB=1> (flat, classes)
    }""",
    stem=noise(24, 3, 3, 3) / 5,
    bias=noise(24),
    each=noise(24, 1, 3, 3) / 3,
    mix=noise(24, 24, 1, 1) / 5,
    mix2=noise(25, 24, 1, 1) / 5,
    wide=noise(16, 24, 3, 3) / 15,
    classes=noise(10, 41),
)
LAYERS = from_text(
    """g (float[1,n,96] x) => (float[1,n,96] y) {
        a = MatMul (x, up)
        b = Add (a, bias)
        c = Relu (b)
        y = MatMul (c, down)
    }""",
    up=noise(96, 200) / 9,
    bias=noise(200),
    down=noise(200, 96) / 14,
)


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, x):
        self.left = [{"x": x}]

    def get_next(self):
        return self.left.pop() if self.left else None


@pytest.mark.parametrize("kind", [quantization.QuantType.QUInt8, quantization.QuantType.QInt8])
@pytest.mark.parametrize("form", quantization.QuantFormat)
def test_a_calibrated_network_keeps_to_bytes(form, kind, device, tmp_path):
    x, path = noise(1, 3, 20, 20), tmp_path / "quantized.onnx"
    onnx.save(CONVOLUTIONS, tmp_path / "net.onnx")
    # With the whole range of weights, ONNX Runtime's own sums may saturate.
    quantization.quantize_static(
        tmp_path / "net.onnx",
        path,
        Calibration(x),
        form,
        per_channel=True,
        reduce_range=True,
        activation_type=kind,
    )
    model = plait.load(path, device=device)
    (expected,) = onnx_runtime(path, {"x": x})
    # Ties may be rounded either way, which moves a result by a step.
    np.testing.assert_allclose(model.run({"x": x})["y"], expected, atol=np.ptp(expected) / 150)
    if device == "cpu":
        kernels = re.findall(r"^ *\d+  (\S+(?: \S+)*)", model.compile({"x": x}).describe(), re.MULTILINE)
        between = kernels[kernels.index("integer conv") : len(kernels) - kernels[::-1].index("integer conv")]
        assert [kernel for kernel in between if kernel != "copy"] == [
            "integer conv",
            "integer depthwise",
            *["integer conv"] * 3,
        ]


def test_dynamic_quantisation_sees_nothing_past_a_length(device, tmp_path):
    onnx.save(LAYERS, tmp_path / "net.onnx")
    quantization.quantize_dynamic(
        tmp_path / "net.onnx", path := tmp_path / "quantized.onnx", reduce_range=True
    )
    model = plait.load(path, device=device)
    first = model.run({"x": noise(1, 5, 96)})["y"]
    for x in [30 * noise(1, 8, 96), noise(1, 5, 96), noise(1, 7, 96)]:
        assert difference([model.run({"x": x})["y"], onnx_runtime(path, {"x": x})[0]]) < 2e-3
    np.testing.assert_array_equal(model.run({"x": noise(1, 5, 96)})["y"], first)


def test_reduced_math_is_close_and_never_the_default(tmp_path):
    inputs = {"x": noise(1, 50, 96)}
    (exact,) = onnx_runtime(LAYERS.SerializeToString(), inputs)
    assert difference([load(LAYERS, tmp_path).run(inputs)["y"], exact]) < 2e-6
    assert difference([load(LAYERS, tmp_path, math="reduced").run(inputs)["y"], exact]) < 3e-4
