"""Graphs as exporters write them, and one model under changing shapes and many callers."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from onnx import TensorProto, helper
from onnx_models import Net, assert_match, ints, load, node, noise, onnx_runtime, single

X = noise(2, 6)


def classifier():
    """Flattens by a shape that it computes, as PyTorch's exports do."""
    nodes = [
        node("Conv", ["x", "w"], ["map"], pads=[1, 1, 1, 1]),
        node("Shape", ["map"], ["shape"]),
        node("Gather", ["shape", "first"], ["batch"]),
        node("Concat", ["batch", "rest"], ["flat_shape"], axis=0),
        node("Reshape", ["map", "flat_shape"], ["flat"]),
        node("Softmax", ["flat"], ["y"]),
    ]
    constants = {"w": noise(8, 3, 3, 3) / 5, "first": ints(0), "rest": ints(-1)}
    return Net(nodes, {"x": noise(1, 3, 4, 4)}, constants, shapes={"x": ["n", 3, "h", "w"]})


def test_nodes_need_not_be_sorted(tmp_path):
    net = classifier()
    expected = net.run(tmp_path)
    net.nodes.reverse()
    assert_match(net.run(tmp_path), expected.values(), rtol=0, atol=0)


def test_a_long_chain_in_reverse_does_not_overflow_the_stack(tmp_path):
    length = 100_001
    nodes = [node("Transpose", [f"v{i}"], [f"v{i + 1}"]) for i in reversed(range(length))]
    assert_match(Net(nodes, {"v0": X}, outputs=(f"v{length}",)).run(tmp_path), [X.T])


def test_what_no_output_needs_may_be_unsupported(tmp_path):
    nodes = [node("MaxPool", ["x"], ["y", "indices"], kernel_shape=[1]), node("Sparkle", ["indices"], ["z"])]
    assert_match(Net(nodes, {"x": X[None]}).run(tmp_path), [X[None]])


def test_weights_listed_as_inputs_are_not_inputs(tmp_path):
    proto = single("Add", X, X).proto()
    proto.graph.input.append(helper.make_tensor_value_info("c0", TensorProto.FLOAT, X.shape))
    model = load(proto, tmp_path)
    assert [port.name for port in model.inputs] == ["x"]
    assert_match(model.run({"x": X}), [X + X])


def test_an_output_may_be_an_input_or_a_constant_or_listed_twice(tmp_path):
    net = Net([node("Neg", ["x"], ["y"])], {"x": X}, {"c": ints(7)}, outputs=("y", "x", "c", "y"))
    assert_match(net.run(tmp_path), [-X, X, ints(7)])


def test_one_symbol_may_have_two_sizes(tmp_path):
    net = Net([node("Neg", ["x"], ["y"])], {"x": X}, shapes={"x": ["n", "n"]})
    assert_match(net.run(tmp_path), [-X])


def test_shapes_may_change_and_come_back(tmp_path):
    net = classifier()
    model = net.load(tmp_path, math="strict")
    for side in [*range(1, 20), 19, 1, 2]:
        inputs = {"x": noise(1 + side % 3, 3, side, 5)}
        assert_match(model.run(inputs), onnx_runtime(net.proto().SerializeToString(), inputs))


def test_inputs_that_decide_shapes_are_read_at_each_run(tmp_path):
    nodes = [
        node("Reshape", ["x", "shape"], ["folded"]),
        node("Add", ["count", "count"], ["end"]),
        node("Slice", ["folded", "start", "end"], ["y"]),
    ]
    shape, count = ints(0, 0), ints(0)
    net = Net(nodes, {"x": X, "shape": shape, "count": count}, {"start": ints(0)}, outputs=("y", "shape"))
    model = net.load(tmp_path)
    for run, (rows, half) in enumerate([(6, 1), (6, 2), (4, 1), (6, 1), (6, 1)]):
        shape[:], count[:] = (rows, -1), half  # in place: the model must have kept copies
        results = model.run({"x": X + run, "shape": shape, "count": count})
        assert_match(results, [(X + run).reshape(rows, -1)[: 2 * half], shape])


def test_threads_share_a_model_and_get_the_same_bits(tmp_path):
    images = [noise(1, 3, side, 8) for side in range(4, 16)]
    alone = classifier().load(tmp_path, threads=1)
    expected = [alone.run({"x": image})["y"] for image in images]
    model = classifier().load(tmp_path, threads=2)

    def call(seed):
        for i in np.random.default_rng(seed).integers(len(images), size=100):
            np.testing.assert_array_equal(model.run({"x": images[i]})["y"], expected[i])

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(call, range(8)))
