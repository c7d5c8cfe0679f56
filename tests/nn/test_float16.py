"""float16 arithmetic goes on in float32, on every device."""

import numpy as np
import pytest
from onnx import TensorProto
from onnx_models import Net, ints, node, noise, single

import plait

X = noise(4, 64, dtype=np.float16)
X[1, 5], X[2] = 300, 2000 * X[2]  # one square overflows, and then even the mean of the squares
GAIN = noise(64, dtype=np.float16)
CONSTANTS = {"two": np.float16(2), "tiny": np.float16(1e-5), "gain": GAIN, "last": ints(-1)}


@pytest.fixture(params=["reference", "cpu", "opencl", "cuda"])
def device(request):
    missing = {device.name: device.description for device in plait.missing_devices()}
    if request.param in missing:
        pytest.skip(missing[request.param])
    return request.param


def rms_norm(source):
    return [
        node("Pow", [source, "two"], ["squares"]),
        node("ReduceMean", ["squares", "last"], ["power"]),
        node("Add", ["power", "tiny"], ["padded"]),
        node("Sqrt", ["padded"], ["deviation"]),
        node("Div", [source, "deviation"], ["normal"]),
        node("Mul", ["normal", "gain"], ["y"]),
    ]


def exact_rms_norm(x):
    x = x.astype(float)
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5) * GAIN


def assert_rounded(got, exact):
    assert got.dtype == np.float16
    np.testing.assert_allclose(got, exact, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("math", ["fast", "strict"])
def test_a_layer_norm_in_plain_operators(tmp_path, device, math):
    centering = [node("ReduceMean", ["x", "last"], ["mean"]), node("Sub", ["x", "mean"], ["centered"])]
    y = Net(centering + rms_norm("centered"), {"x": X}, CONSTANTS).run(tmp_path, device=device, math=math)[
        "y"
    ]
    assert_rounded(y, exact_rms_norm(X - X.mean(-1, float, keepdims=True)))


def test_a_norm_after_a_shape_that_depends_on_the_data(tmp_path, device):
    keep = np.array([False, True, True, False])
    nodes = [node("Compress", ["x", "keep"], ["kept"], axis=0), *rms_norm("kept")]
    y = Net(nodes, {"x": X, "keep": keep}, CONSTANTS).run(tmp_path, device=device)["y"]
    assert_rounded(y, exact_rms_norm(X[keep]))


def test_large_values_pass_through_views_movement_and_products(device):
    graph, program = plait.Graph(), plait.Program()
    x = graph.input("x", "float16", X.shape)
    squares = program.mul(x, x).permute([1, 0]).reshape([256])
    moved = program.gather(
        plait.concat([squares, squares[:3]], 0), graph.constant(np.arange(259)[::-1].copy())
    )
    graph.output("roots", program.sqrt(moved))
    graph.output("length", program.sqrt(program.matmul(x[2], x[2])))
    engine = plait.Engine(graph, program, device=device)
    engine.bind_input("x", X)
    roots, length = np.empty(259, np.float16), np.empty((), np.float16)
    engine.bind_output("roots", roots)
    engine.bind_output("length", length)
    engine.run()
    assert_rounded(roots, np.resize(abs(X.T), 259)[::-1])
    assert_rounded(length, np.linalg.norm(X[2].astype(float)))


def test_a_cast_and_an_output_still_round(tmp_path, device):
    nodes = [
        node("Cast", ["x"], ["half"], to=TensorProto.FLOAT16),
        node("Cast", ["half"], ["rounded"], to=TensorProto.FLOAT),
        node("Mul", ["half", "half"], ["squares"]),
        node("Sqrt", ["squares"], ["roots"]),
    ]
    x = 300 * noise(64)
    results = Net(nodes, {"x": x}, outputs=("rounded", "squares", "roots")).run(tmp_path, device=device)
    half = x.astype(np.float16)
    np.testing.assert_array_equal(results["rounded"], half)
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(results["squares"], half * half)
    np.testing.assert_array_equal(results["roots"], abs(half))


def test_a_quantiser_divides_in_the_precision_that_the_standard_names(tmp_path, device):
    x, scale = 30 * noise(500, dtype=np.float16), np.float16(0.013)
    y = single("QuantizeLinear", x, scale, np.int16(0), opset=23).run(tmp_path, device=device)["y"]
    np.testing.assert_array_equal(y, np.rint(x / scale))
