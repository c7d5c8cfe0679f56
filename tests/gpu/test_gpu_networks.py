"""ONNX operators and whole networks."""

import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
from gpu_support import ROOT, SHARED, assert_agree, noise

import plait

onnx = pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")
sys.path.append(str(ROOT / "tests/nn"))
from kernel_cases import FAMILIES  # noqa: E402
from onnx_models import Net, ints, node, onnx_runtime, single  # noqa: E402

small = pytest.mark.small
MODELS = SHARED / "data/onnx"
needs_models = pytest.mark.skipif(not MODELS.is_dir(), reason=f"there is no {MODELS}; set PLAIT_SHARED")
pytestmark = pytest.mark.filterwarnings("error:.*runs on the host")


def check(net, gpu, folder, tolerance=0):
    assert_agree(net.run(folder, device=gpu), net.run(folder, device="reference"), tolerance)


@pytest.mark.parametrize(
    ("shape", "axis", "count"), [pytest.param((3, 37), 1, 9, marks=small), ((600, 2), 0, 600), ((4, 1), 1, 1)]
)
@pytest.mark.parametrize("largest", [0, 1])
def test_sorting_is_stable(gpu, shape, axis, count, largest, tmp_path):
    x = np.round(noise(*shape), 1)
    x.flat[[0, 3]] = np.nan
    check(single("TopK", x, ints(count), axis=axis, largest=largest, outputs=("y", "i")), gpu, tmp_path)


@pytest.mark.parametrize("reduction", ["none", pytest.param("add", marks=small), "max"])
def test_scattered_rows_arrive_in_order(gpu, reduction, tmp_path):
    inputs = {"x": noise(7, 5), "i": noise(40, 1, dtype=np.int64) % 12 - 6, "u": noise(40, 5)}
    check(Net([node("ScatterND", list(inputs), ["y"], reduction=reduction)], inputs), gpu, tmp_path)


@pytest.mark.parametrize(
    ("shape", "axis"), [pytest.param((3, 70), 1, marks=small), ((40, 33), 0), ((300, 3), 1), ((1500,), 0)]
)
def test_running_sums(gpu, shape, axis, tmp_path):
    check(single("CumSum", noise(*shape, dtype=np.int32), np.array(axis)), gpu, tmp_path)


@pytest.mark.parametrize(
    "net",
    [
        pytest.param(net, id=f"{family.__name__}-{i}", marks=[small] if i == 0 else [])
        for family in FAMILIES
        for i, net in enumerate(family())
        if i < 4 or i % 4 == 0
    ],
)
def test_operators_that_have_kernels_of_their_own(gpu, net, tmp_path):
    check(net, gpu, tmp_path, 1e-5)


@small
def test_a_plan_finds_its_arena_after_a_larger_one_has_moved_it(gpu, tmp_path):
    """A batch of steps is recorded on its second run, with the addresses of that time."""
    nodes = [node("CumSum", ["x", "axis"], ["sums"]), node("CumSum", ["sums", "axis"], ["y"])]
    x = noise(3, 70, dtype=np.int32)
    model = Net(nodes, {"x": x}, {"axis": np.array(1)}, shapes={"x": ["n", 70]}).load(tmp_path, device=gpu)
    for turn, rows in enumerate([1, 1, 1, 3, 1, 1, 3]):
        given = x[:rows] + turn
        np.testing.assert_array_equal(model.run({"x": given})["y"], given.cumsum(1).cumsum(1))


@pytest.mark.parametrize("shape", [pytest.param((9, 50), marks=small), (2, 1100)])
def test_layer_norm(gpu, shape, tmp_path):
    check(
        single("LayerNormalization", noise(*shape) + 3, noise(shape[1]), -noise(shape[1])),
        gpu,
        tmp_path,
        2e-6,
    )


@pytest.mark.parametrize(
    ("heads", "rows", "keys", "depth", "width"),
    [pytest.param(1, 5, 70, 20, 7, marks=small), (4, 130, 150, 33, 128)],
)
def test_attention_with_rows_masked_in_part_and_whole(gpu, heads, rows, keys, depth, width, tmp_path):
    mask = noise(rows, keys)
    mask[1, :66] = mask[2] = -np.inf
    inputs = {
        "q": noise(heads, rows, depth),
        "k": noise(heads, depth, keys),
        "v": noise(heads, keys, width),
        "m": mask,
    }
    steps = [
        ("MatMul", "qk", "s"),
        ("Div", "sc", "t"),
        ("Add", "tm", "u"),
        ("Softmax", "u", "p"),
        ("MatMul", "pv", "y"),
    ]
    net = Net(
        [node(op, list(operands), [result]) for op, operands, result in steps], inputs, {"c": np.float32(4)}
    )
    check(net, gpu, tmp_path, 4e-6)
    assert "attention" in plan_of(net.load(tmp_path), inputs, gpu)


def plan_of(model, inputs, device):
    graph, program = plait.Graph(), plait.Program()
    tensors = {name: graph.input(name, value.dtype, value.shape) for name, value in inputs.items()}
    for name, result in model.append(graph, program, tensors).items():
        graph.output(name, result)
    return plait.Engine(graph, program, device=device).describe()


def test_an_op_with_no_kernel_runs_on_the_host_and_says_so(gpu, tmp_path):
    inputs = {"x": noise(1, 2, 8, 8), "r": np.array([[0, 1, 5, 6]], np.float32), "i": ints(0)}
    nodes = [
        node("Neg", ["x"], ["n"]),
        node("RoiAlign", ["n", "r", "i"], ["a"], output_height=2),
        node("Neg", ["a"], ["y"]),
    ]
    with pytest.warns(RuntimeWarning, match="runs on the host: region_align"):
        assert_agree(
            Net(nodes, inputs).run(tmp_path, device=gpu), Net(nodes, inputs).run(tmp_path, device="cpu")
        )
    with warnings.catch_warnings(action="ignore"):
        assert "host region_align" in plan_of(Net(nodes, inputs).load(tmp_path), inputs, gpu)


def stored(file: Path):
    return onnx.numpy_helper.to_array(onnx.load_tensor(file))


@needs_models
@pytest.mark.parametrize("name", ["mnist_8", "super_resolution_10"])
def test_matches_its_stored_outputs(gpu, name):
    model, data = plait.load(MODELS / name / "model.onnx", device=gpu), MODELS / name / "test_data_set_0"
    assert_agree(
        model.run({model.inputs[0].name: stored(data / "input_0.pb")}),
        {"y": stored(data / "output_0.pb")},
        1e-4,
    )


@needs_models
@pytest.mark.parametrize(
    ("file", "inputs"),
    [
        ("ultraface/version-RFB-320.onnx", {"input": noise(1, 3, 240, 320) / 3}),
        ("yunet/yunet_n_dynamic.onnx", {"input": 128 + 40 * noise(1, 3, 64, 96)}),
        (
            "silero_vad/silero_vad.onnx",
            {"input": noise(2, 576) / 9, "state": noise(2, 2, 128) / 9, "sr": np.array(16000)},
        ),
    ],
    ids=["ultraface", "yunet", "silero"],
)
def test_matches_onnx_runtime(gpu, file, inputs):
    expected = dict(enumerate(onnx_runtime(MODELS / file, inputs)))
    assert_agree(plait.load(MODELS / file, device=gpu).run(inputs), expected, 1e-4)
