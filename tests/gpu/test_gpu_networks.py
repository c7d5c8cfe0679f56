"""ONNX operators and whole networks."""

import sys

import numpy as np
import pytest
from gpu_support import ROOT, SHARED, assert_agree, noise

import plait

onnx = pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")
sys.path.append(str(ROOT / "tests/nn"))
from kernel_cases import FAMILIES  # noqa: E402
from onnx_models import Net, fed, ints, node, single  # noqa: E402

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


@small
def test_lengths_are_checked(gpu, tmp_path):
    check(fed("ReverseSequence", noise(4, 3), ints(0, 4, 2)), gpu, tmp_path)
    for length in -1, 5:
        with pytest.raises(plait.InputError, match=f"from 0 to 4, the number of time steps, not {length}"):
            fed("ReverseSequence", noise(4, 3), ints(0, length, 2)).run(tmp_path, device=gpu)


def test_a_length_may_outgrow_its_capacity(gpu, tmp_path):
    network = fed("Range", np.int64(0), np.int64(3), np.int64(1))
    network.constants = {"x2": network.inputs.pop("x2")}
    model = network.load(tmp_path, device=gpu)
    for end in [*range(1, 12), 100_000, 2]:
        np.testing.assert_array_equal(
            model.run({"x0": np.array(0), "x1": np.array(end)})["y0"], np.arange(end)
        )


@small
def test_noise_is_new_in_each_run_and_each_model(gpu, tmp_path):
    net = fed("RandomNormalLike", noise(50))
    models = [net.load(tmp_path, device=gpu) for _ in range(2)]
    draws = np.array([model.run(net.inputs)["y0"] for model in 2 * models])
    assert len(np.unique(draws)) > 195
    np.testing.assert_allclose([draws.mean(), draws.std()], [0, 1], atol=0.5)  # seven standard errors
