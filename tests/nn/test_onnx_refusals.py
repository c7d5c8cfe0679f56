import re

import numpy as np
import pytest
from onnx import TensorProto, helper, parser
from onnx_models import Net, floats, ints, load, node, noise, single

import plait

X = noise(1, 4, 6, 6)
W = noise(2, 4, 3, 3)
V = noise(4)
HUGE = 2**62


def refused(text):
    return pytest.raises(plait.InputError, match=re.escape(text))


def relu(source, result, **fields):
    return node("Relu", [source], [result], **fields)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([relu("b", "a"), relu("a", "b"), relu("b", "y")], "cycle"),
        ([relu("y", "y")], 'node "y" (Relu): the graph has a cycle'),
        ([relu("ghost", "y", name="act")], 'node "act" (Relu): it reads "ghost", which nothing defines'),
        ([relu("x", "z")], 'nothing defines the output "y"'),
        ([relu("x", "y"), relu("x", "y")], 'the name "y" is defined twice'),
        ([relu("x", "x"), relu("x", "y")], 'the name "x" is defined twice'),
        ([relu("x", "y", domain="com.acme")], 'unsupported operator: com.acme.Relu (node "y")'),
        ([node("Conv", ["x"], ["y"], domain="com.microsoft.nchwc")], "save at ORT_ENABLE_EXTENDED"),
        (
            [node("Zap", ["x"], ["a"]), node("Fizz", ["a"], ["b"]), node("Zap", ["b"], ["y"])],
            'unsupported operators: Fizz (node "b"), Zap (node "a");',
        ),
    ],
)
def test_a_bad_graph_is_refused_at_load(nodes, message, tmp_path):
    with refused(message) as error:
        Net(nodes, {"x": X}).load(tmp_path)
    assert str(error.value).startswith(f"{tmp_path / 'net.onnx'}: ")


@pytest.mark.parametrize("opset", [5, 30])
def test_an_unknown_opset_is_refused_at_load(opset, tmp_path):
    with refused(f"opset {opset} is not supported"):
        single("Relu", X, opset=opset).load(tmp_path)


def test_bad_options_are_refused_at_load(tmp_path):
    with refused('no device "abacus"'):
        single("Relu", X).load(tmp_path, device="abacus")


def test_types_are_checked(tmp_path):
    proto = single("Relu", X).proto()
    proto.graph.output[0].type.tensor_type.elem_type = TensorProto.INT32
    with refused('the output "y" is declared as int32, but the graph computes float32'):
        load(proto, tmp_path).run({"x": X})
    proto.graph.input[0].type.tensor_type.elem_type = TensorProto.BFLOAT16
    with refused('the input "x" is a tensor of bfloat16'):
        load(proto, tmp_path)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({}, 'the input "x", float32 [batch, 4, ?, 6], is missing'),
        ({"x": X, "image": X}, 'there is no input named "image"; the inputs are ["x"]'),
        ({"x": X[0]}, "must be float32 [batch, 4, ?, 6], not float32 [4, 6, 6]"),
        ({"x": X[:, :3]}, "must be float32 [batch, 4, ?, 6], not float32 [1, 3, 6, 6]"),
    ],
)
def test_inputs_are_checked(inputs, message, tmp_path):
    model = Net([relu("x", "y")], {"x": X}, shapes={"x": ["batch", 4, -1, 6]}).load(tmp_path)
    with refused(message):
        model.run(inputs)


def with_attribute_twice():
    net = single("Elu", X, alpha=1.0)
    net.nodes[0].attribute.append(helper.make_attribute("alpha", 2.0))
    return net


BAD_NODES = [
    # What is not implemented.
    (single("Relu", X, sparkle=1), 'the attribute "sparkle" is not supported'),
    (single("Relu", X, V), 'its input 1 ("c0") is not supported'),
    (single("Squeeze", X, axes=[0], opset=13), 'the attribute "axes" is not supported at opset 13'),
    (single("Relu", X, outputs=("y", "at")), 'its output 1 ("at") is not supported'),
    (single("Pad", V, ints(1, 1), mode="mirror"), 'mode "mirror" is not supported; it may be constant, edge'),
    (single("Cast", X, to=TensorProto.STRING), "string"),
    (single("BatchNormalization", X, V, V, V, V, training_mode=1), "training mode"),
    (single("BatchNormalization", X, V, V, V, V, outputs=tuple("ymvab"), opset=9), "training mode"),
    (single("Dropout", X, np.float32(0.5), np.True_), "training mode"),
    (single("Resize", V > 0, None, floats(2), mode="linear"), "floating-point type, not bool"),
    (
        single("FusedConv", X, W, activation="Zap", domain="com.microsoft"),
        'the activation "Zap" is not supported',
    ),
    (single("FusedConv", X, W, activation="Clip", domain="com.microsoft"), "too few numbers for Clip"),
    (
        single("Resize", V, None, floats(0.6), coordinate_transformation_mode="align_corners", opset=19),
        "ambiguous",
    ),
    # What is malformed.
    (single("Conv", X), "its input 1 is missing"),
    (single("Concat", X, None, X, axis=0), "its input 1 is missing"),
    (single("Concat", X), '"axis" is required'),
    (single("Elu", X, alpha=1), 'the attribute "alpha" must be a float, but is an integer'),
    (with_attribute_twice(), 'the attribute "alpha" is given twice'),
    (single("Conv", V, W), "one to three spatial axes, not [4]"),
    (single("Conv", X, W, strides=[1]), "strides must be 2 numbers"),
    (single("Conv", X, W, strides=[0, 1], auto_pad="SAME_UPPER"), "strides must be 2 numbers from 1"),
    (single("Conv", X, W, kernel_shape=[2, 2]), "kernel_shape is [2, 2], but the weights are [2, 4, 3, 3]"),
    (single("Conv", X, W, V), "needs a vector of 2 values, not the shape [4]"),
    (single("Conv", X, W, pads=[1, 1, 1, 1], auto_pad="VALID"), "contradict"),
    (single("ConvTranspose", X, W), "needs weights [channels, features / groups, kernel...]"),
    (single("ConvTranspose", X, noise(4, 1, 1, 1), pads=[3, 3, 3, 3]), "would have an extent of 0"),
    (single("MaxPool", X, kernel_shape=[9, 9], ceil_mode=1), "larger than the padded input"),
    (single("Gemm", X, W), "A must have 2 axes"),
    (single("GroupNormalization", X, V, V, num_groups=0, opset=21), "4 channels do not make 0 groups"),
    (single("Softmax", X, axis=2**32), "axis 4294967296 is out of range"),
    (single("Transpose", X, perm=[0, 1, 1, 2]), "name axis 1 twice"),
    (single("Reshape", X, floats(144)), "must hold integers, not float32"),
    (single("Reshape", X, ints(5, -1)), "cannot reshape [1, 4, 6, 6]"),
    (single("Squeeze", X, ints(1)), "cannot squeeze axis 1"),
    (single("Slice", X, ints(0, 0), ints(1)), "must have one length"),
    (single("Slice", V, ints(0), ints(1), None, ints(0)), "a step cannot be 0"),
    (single("Split", V, ints(HUGE, HUGE), outputs=("a", "b")), "cannot split axis 0 of [4]"),
    (single("Split", V, outputs=("a", "b", "c"), opset=13), "cannot split axis 0 of [4]"),
    (single("Gather", V, np.int64(4)), "index 4 is out of range"),
    (single("DepthToSpace", X, blocksize=3), "is not a multiple of 9"),
    (single("Resize", V, None, floats(2), ints(8)), "exactly one of scales and sizes"),
    (single("Resize", V, None, floats(np.nan)), "positive numbers"),
    (single("Pad", noise(0), ints(1, 1), mode="edge"), "no elements to pad with"),
    (single("TopK", V, ints(5)), "cannot take 5 elements from axis 0 of [4]"),
    (single("GatherElements", X, ints(0)), "the indices must have 4 axes"),
    (single("GatherND", V, ints(0, 0)), "the indices [2] do not suit the data [4]"),
    (single("ScatterND", X, ints(0), V), "the updates must have the shape [4, 6, 6], not [4]"),
    (single("Einsum", X, V, equation="ij,j"), 'the term "ij" does not suit the shape [1, 4, 6, 6]'),
    (single("Einsum", V, equation="i->j"), "each label of the output"),
    (single("LSTM", X[0], W[0], W[0], hidden_size=3), "W must have the shape [1, 12, 6], not [4, 3, 3]"),
    (single("Attention", X, W[:, :3], W[:, :3], opset=23), "the heads of the queries"),
    (single("QuantizeLinear", X, V[:3]), "needs a vector of 4 values"),
    (single("SequenceAt", X, np.int64(0)), "must be a sequence, not a tensor"),
    (single("If", np.array(True)), 'the graph "then_branch" is required'),
    # What is absurd.
    (single("DFT", X[..., :1], np.int64(HUGE)), "too large"),
    (single("OneHot", ints(0), np.int64(2**40), V[:2]), "past the limit"),
    (single("Tile", V, ints(HUGE)), "too large"),
    (single("Expand", V, ints(HUGE, 1)), "too large"),
    (single("Pad", V, ints(HUGE, HUGE)), "pads must be 2 numbers"),
    (single("Pad", V, ints(2**48, 2**48), mode="reflect"), "too large"),
    (single("Resize", V, None, floats(1e38)), "past the limit"),
    (single("Resize", V, None, None, ints(HUGE)), "past the limit"),
    (single("Range", np.array(0), np.int64(HUGE), np.int64(1)), "past the limit"),
    (single("Range", np.array(0), np.int64(1), np.int64(0)), "in steps of 0"),
    (single("LRN", X, size=HUGE), "size must be from 1 to"),
    (single("SpaceToDepth", X, blocksize=HUGE), "blocksize must be from 1 to"),
    (single("Reshape", X, np.ones(99, np.int64)), "must be a short list"),
]


@pytest.mark.parametrize(("net", "message"), BAD_NODES, ids=[message for _, message in BAD_NODES])
def test_a_bad_node_is_named_with_its_fault(net, message, tmp_path):
    with refused(message) as error:
        net.run(tmp_path)
    place = f'{tmp_path / "net.onnx"}: node "{net.outputs[0]}" ({net.nodes[0].op_type}): '
    assert str(error.value).startswith(place)


def test_a_huge_result_is_refused_before_it_is_allocated(tmp_path):
    with refused("past"):
        single("ConstantOfShape", ints(2**20, 2**20)).run(tmp_path)


def test_a_fault_at_run_time_names_its_node(tmp_path):
    model = Net([node("Gather", ["v", "x"], ["y"], name="lookup")], {"x": ints(0)}, {"v": V}).load(tmp_path)
    with refused('net.onnx: node "lookup": gather: index 57 is out of range'):
        model.run({"x": ints(57)})
    assert model.run({"x": ints(2)})["y"] == V[2]


def test_an_index_past_its_own_axis_does_not_reach_the_next_row(tmp_path):
    net = Net([node("GatherElements", ["v", "x"], ["y"], axis=1)], {"x": ints(6)[None]}, {"v": X[0, 0]})
    with refused('node "y": gather: index 6 is out of range for an axis of extent 6'):
        net.run(tmp_path)


def test_a_sequence_holds_one_type(tmp_path):
    nodes = [
        node("SequenceConstruct", ["x"], ["one"]),
        node("SequenceInsert", ["one", "i"], ["two"]),
        node("SequenceAt", ["two", "i"], ["y"]),
    ]
    with refused("a sequence of float32 cannot take a tensor of int64"):
        Net(nodes, {"x": V}, {"i": np.int64(1)}).run(tmp_path)


@pytest.mark.parametrize("length", [-1, 5])
def test_a_sequence_cannot_be_longer_than_its_tensor(length, tmp_path):
    lengths = ints(4, 0, length, 1, 1, 1)
    for net in [
        single("RNN", X[0], noise(1, 2, 6), noise(1, 2, 2), None, lengths.astype(np.int32)),
        single("ReverseSequence", X[0], lengths),
    ]:
        with refused(f"length must be from 0 to 4, the number of time steps, not {length}"):
            net.run(tmp_path)


def test_weights_of_four_bits_may_only_be_dequantised(tmp_path):
    values = [-8, 7, -1, 0, 3]
    for op in ["DequantizeLinear", "Add"]:
        proto = Net([node(op, ["w", "x"], ["y"])], {"x": np.array(0.5, np.float32)}, opset=21).proto()
        proto.graph.initializer.append(helper.make_tensor("w", TensorProto.INT4, [5], values))
        if op == "Add":
            with refused('"w", of 2 or 4 bits, is supported only in DequantizeLinear'):
                load(proto, tmp_path)
        else:
            assert load(proto, tmp_path).run({"x": np.float32(0.5)})["y"].tolist() == [v / 2 for v in values]


def test_a_sequence_of_sequences_is_refused(tmp_path):
    text = """<ir_version: 10, opset_import: ["": 20]> net (float[4] x) => (float[] y) <int64 zero = {0}> {
        items = SplitToSequence(x)
        lists = SequenceMap <body = wrap (item) => (list) { list = SequenceConstruct(item) }> (items)
        y = SequenceAt(lists, zero)
    }"""
    with refused("output 0 is a sequence, but must be a tensor"):
        load(parser.parse_model(text), tmp_path).run({"x": V})
