"""Networks whose lengths follow from their inputs' shapes, or from their data, beside ONNX Runtime."""

import numpy as np
import pytest
from onnx_models import DEVICES, assert_match, floats, from_text, ints, load, noise, onnx_runtime

import plait

CONSTANTS = {
    "second": ints(1),
    "third": ints(2),
    "last": ints(-1),
    "far": ints(2**62),
    "near": ints(-(2**62)),
    "two": np.int64(2),
    "margins": ints(0, 0, 1, 0, 0, 1),
    "halves": ints(1, 2, -1),
    "flat": ints(-1),
    "twice": ints(1, 1, 2),
    "nought": np.float32(0),
    "scales": floats(1, 1, 2),
    "w": noise(4, 4, 3),
    "gains": noise(4),
    "square": noise(4, 4),
    "gates": noise(2, 12, 4),
    "again": noise(2, 12, 3),
}
# Each makes y of x [1, 4, n], or of t, which is x as [1, n, 4]. Its length is n, or in a list `ns`.
BODIES = {
    "mean": "y = ReduceMean (x, third)",
    "log of a sum": "y = ReduceLogSumExp (x, third)",
    "argmax": "y = ArgMax <axis=2, select_last_index=1> (x)",
    "softmax": "y = Softmax (x)",
    "log softmax": "y = LogSoftmax (x)",
    "layer norm": "y = LayerNormalization (t, gains)",
    "instance norm": "y = InstanceNormalization (x, gains, gains)",
    "running sum, backwards": "y = CumSum <reverse=1, exclusive=1> (x, two)",
    "strided convolution": "y = Conv <strides=[2], pads=[2,2], dilations=[2]> (x, w, gains)",
    "same convolution": 'y = Conv <auto_pad="SAME_UPPER"> (x, w)',
    "transposed convolution": "y = ConvTranspose <strides=[2], pads=[1,0]> (x, w)",
    "pooling": "y = MaxPool <kernel_shape=[2], strides=[2], ceil_mode=1> (x)",
    "reflection": 'y = Pad <mode="reflect"> (x, margins)',
    "zeros round it": "y = Pad (x, margins)",
    "last column": "y = Slice (x, last, far, third)",
    "reversal": "y = Slice (x, last, near, third, last)",
    "every other": "y = Slice (x, second, last, third, third)",
    "last by index": "y = Gather <axis=2> (x, last)",
    "reshape across it": "y = Reshape (x, halves)",
    "flattening": "y = Reshape (t, flat)",
    "concat": "y = Concat <axis=2> (x, x)",
    "tiling": "y = Tile (x, twice)",
    "tiling of nothing": "e = Slice (x, first, first, second)  y = Tile (e, twice)",
    "split": "y, rest = Split <axis=2, num_outputs=2> (x)",
    "upsampling": 'y = Resize <mode="linear"> (x, , scales)',
    "products": "p = MatMul (t, x)  c = Trilu <upper=0> (p)  y = MatMul (c, t)",
    "einsum": 'y = Einsum <equation="bni,ij->bnj"> (t, square)',
    "top two": "y, places = TopK (x, third)",
    "positions": "r = Range (zero, n, one)  f = Cast <to=1> (r)  y = Mul (x, f)",
    "scale by the length": "f = Cast <to=1> (n)  y = Div (x, f)",
    "half the length": "h = Div (ns, two)  y = Slice (x, first, h, third)",
    "recurrence": """s = Transpose <perm=[1,0,2]> (t)
        y = LSTM <hidden_size=3, direction="bidirectional"> (s, gates, again)""",
    "selection": "g = Greater (x, nought)  y = NonZero (g)",
    "branch on the length": """g = Greater (n, two)
        y = If (g) <then_branch = a () => (r) { r = Neg (x) }, else_branch = b () => (r) { r = Abs (t) }>""",
}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", BODIES)
def test_an_operator_follows_a_length(name, device, tmp_path):
    start = "t = Transpose <perm=[0,2,1]> (x)  ns = Shape <start=2> (x)  n = Squeeze (ns)"
    proto = from_text(f"g (float[1,4,length] x) => (y) {{ {start}  {BODIES[name]} }}", **CONSTANTS)
    network = load(proto, tmp_path, device=device)
    for length in [7, 2, 128, 3, 129, 6, 127]:
        inputs = {"x": noise(1, 4, length)}
        assert_match(network.run(inputs), onnx_runtime(proto.SerializeToString(), inputs), 1e-4, 1e-4)


DETECTOR = from_text(
    """g (float[200,4] x) => (float[found,4] boxes, float[found] scores) {
        all = MatMul (x, w)
        good = Greater (all, least)
        likely = Compress (all, good)
        candidates = Compress <axis=0> (x, good)
        b = Unsqueeze (candidates, first)
        s = Unsqueeze (likely, both)
        rows = NonMaxSuppression (b, s, most, overlap)
        kept = Gather <axis=1> (rows, two)
        boxes = Gather (candidates, kept)
        scores = Gather (likely, kept)
    }""",
    w=floats(1, 0.5, 0.25, 2),
    least=np.float32(1),
    both=ints(0, 1),
    most=ints(50),
    overlap=floats(0.3),
    two=np.int64(2),
)


def check_detector(folder, device):
    network = load(DETECTOR, folder, device=device)
    graph, program = plait.Graph(), plait.Program()
    for name, tensor in network.append(graph, program, {"x": graph.input("x", np.float32, (200, 4))}).items():
        graph.output(name, tensor)
    engines = [network.compile({"x": noise(200, 4)}), plait.Engine(graph, program, device=device)]
    for shift in [0, -9, 9, -1]:
        inputs = {"x": noise(200, 4) + np.float32(shift)}
        expected = onnx_runtime(DETECTOR.SerializeToString(), inputs)
        for run in [network.run, *(engine.evaluate for engine in engines)]:
            assert_match(run(inputs), expected)


@pytest.mark.parametrize("device", DEVICES)
def test_a_detector_is_one_plan(device, tmp_path):
    check_detector(tmp_path, device)


@pytest.mark.filterwarnings("error:.*runs on the host")
def test_a_detector_on_a_gpu(gpu, tmp_path):
    check_detector(tmp_path, gpu)


# Each phoneme lasts for as many frames as the data say.
SPEAKER = from_text(
    """g (float[1,4,n] x, float[1,n] durations) => (float[1,4,m] y) {
        rounded = Ceil (durations)
        ends = CumSum (rounded, one)
        total = ReduceSum <keepdims=0> (rounded)
        frames = Range (nought, total, unit)
        column = Transpose (ends)
        is_over = LessOrEqual (column, frames)
        passed = Cast <to=7> (is_over)
        phonemes = ReduceSum <keepdims=0> (passed, first)
        held = Gather <axis=2> (x, phonemes)
        smooth = Conv <pads=[1,1]> (held, w)
        y = ConvTranspose <strides=[2]> (smooth, w)
    }""",
    nought=np.float32(0),
    unit=np.float32(1),
    w=noise(4, 4, 3),
)


def sentence(phonemes, pace):
    return {"x": noise(1, 4, phonemes), "durations": pace * np.abs(noise(1, phonemes))}


def test_speech_outgrows_its_capacity_and_keeps_its_bits(tmp_path):
    network = load(SPEAKER, tmp_path)
    first = network.run(sentence(30, 3))["y"]
    for inputs in [sentence(30, 3), sentence(9, 1), sentence(100, 20), sentence(700, 9)]:
        assert_match(network.run(inputs), onnx_runtime(SPEAKER.SerializeToString(), inputs), 1e-4, 1e-4)
    np.testing.assert_array_equal(network.run(sentence(30, 3))["y"], first)


def test_a_compiled_engine_refuses_what_passes_its_capacity(tmp_path):
    engine = load(SPEAKER, tmp_path).compile(sentence(30, 3))
    with pytest.raises(plait.InputError, match="capacity"):
        engine.evaluate(sentence(30, 1000))
    assert_match(
        engine.evaluate(sentence(30, 2)),
        onnx_runtime(SPEAKER.SerializeToString(), sentence(30, 2)),
        1e-4,
        1e-4,
    )


def test_an_exported_atan2_is_zero_at_the_origin(tmp_path):
    proto = from_text("g (float[4] y, float[4] x) => (float[4] a) { q = Div (y, x)  a = Atan (q) }")
    y, x = floats(0, 1, 0, np.nan), floats(0, 0, 2, 0)
    assert_match(load(proto, tmp_path).run({"y": y, "x": x}), [np.arctan2(y, x)])


def test_a_count_of_nothing_in_a_shape_stands_for_the_extent(tmp_path):
    proto = from_text(
        """g (float[3,2] x) => (y) {
            found = NonZero (x)
            count = Shape <start=1> (found)
            shape = Concat <axis=0> (count, rest)
            y = Reshape (found, shape)
        }""",
        rest=ints(-1),
    )
    network = load(proto, tmp_path)
    for x in [noise(3, 2), np.zeros((3, 2), np.float32)]:
        assert_match(network.run({"x": x}), onnx_runtime(proto.SerializeToString(), {"x": x}))


@pytest.mark.filterwarnings("error")
def test_a_convolution_may_leave_its_channels_open(tmp_path):
    proto = from_text("g (float[1, c, n] x) => (y) { y = Conv (x, w) }", w=CONSTANTS["w"])
    network = load(proto, tmp_path)
    for x in [noise(1, 4, n) for n in range(5, 9)]:
        assert_match(network.run({"x": x}), onnx_runtime(proto.SerializeToString(), {"x": x}))


def test_a_refusal_of_lengths_is_told_once_it_costs_plans(tmp_path):
    proto = from_text(
        "g (float[1, n, 1] x) => (y) { h = MatMul (x, w)  y = MatMul (h, v) }",
        w=noise(1, 8192),
        v=noise(8192, 2),
    )
    network = load(proto, tmp_path, max_memory=4 << 20, threads=1)
    for n in (2, 3):
        network.run({"x": noise(1, n, 1)})
    with pytest.warns(RuntimeWarning, match="each length needs a plan of its own.*past the limit"):
        network.run({"x": noise(1, 4, 1)})
