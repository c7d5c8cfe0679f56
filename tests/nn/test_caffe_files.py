"""How a net's files are read, wired and matched, and what is refused."""

import gzip
import os
import re

import numpy as np
import pytest
from caffe_models import Layer, Net, blob, blob_shape, caffemodel, message, save
from onnx_models import assert_match, floats, noise, single

import plait

X = noise(2, 3)
W, B = noise(4, 3), noise(4)
PICTURE = noise(1, 2, 5, 5)
INPUT = 'layer { name: "x" type: "Input" top: "x" input_param { shape { dim: 2 dim: 3 } } }\n'
DENSE = Layer("InnerProduct", "inner_product_param { num_output: 4 }")


def run(folder, net, weights=None, x=X):
    return plait.load(*save(folder, net, weights)).run({"x": x})


def refusal(folder, net, weights=None):
    with pytest.raises(plait.InputError) as error:
        run(folder, net, weights)
    return str(error.value)


def test_one_convolution_with_its_weights_in_the_text(tmp_path):
    kernel = " ".join(f"data: {i}" for i in range(1, 10))
    fields = f"""blobs {{ {kernel} shape {{ dim: 1 dim: 1 dim: 3 dim: 3 }} }}
        convolution_param {{ num_output: 1 kernel_size: 3 bias_term: false }}"""
    x = np.arange(1, 10, dtype=np.float32).reshape(1, 1, 3, 3)
    assert Net(Layer("Convolution", fields), x=x).run(tmp_path)["y"].tolist() == [[[[285]]]]


LEAKY = INPUT + str(Layer("ReLU", "relu_param { negative_slope: 0.5 }"))


@pytest.mark.parametrize(
    "text",
    [
        b"\xef\xbb\xbf# a { comment\r\n" + LEAKY.replace("\n", " # }\r\n").encode(),
        LEAKY.replace("\n", " # }\r"),
        gzip.compress(LEAKY.encode(), mtime=0),
        LEAKY.replace(" {", ":<").replace("}", ">;").replace('"', "'"),
        LEAKY.replace("dim: 2 dim: 3", "dim: [0x2, 03],").replace("0.5", "5e-1f"),
        LEAKY.replace('"ReLU"', r'"R\145" "\x4cU"'),
        LEAKY.replace(
            "relu_param", "convolution_param { pad: 1 } param { lr_mult: 0 } phase: TEST relu_param"
        ),
        INPUT + 'layers { bottom: "x" top: "y" type: RELU relu_param { negative_slope: .5 } }',
        LEAKY.replace(INPUT, 'input: "x"'),
        LEAKY.replace("dim: 2", "dim: -1"),
    ],
)
def test_spellings(text, tmp_path):
    file = tmp_path / "no_extension"
    file.write_bytes(text.encode() if isinstance(text, str) else text)
    assert_match(plait.load(file).run({"x": X}), [np.where(X > 0, X, X / 2)])


def legacy(values):
    shape = (1,) * (4 - values.ndim) + values.shape
    return message(*enumerate(shape, 1), (5, values.tobytes()))


def stored_as(*fields):
    return caffemodel([("y", [message((7, blob_shape(W.shape)), *fields), B])])


@pytest.mark.parametrize(
    "weights",
    [
        caffemodel([("z", [B]), ("y", []), ("y", [W, B.reshape(1, 4, 1, 1)])]),
        message((2, message((4, "y"), (5, 14), (6, legacy(W)), (6, legacy(B))))),
        message((2, message((1, message((1, "y"), (2, "innerproduct"), (50, legacy(W)), (50, legacy(B))))))),
        stored_as((8, W.astype(np.float64).tobytes())),
        stored_as(
            (5, W[:1].tobytes()), (6, W.tobytes()), *[(5, float(w)) for w in W[1]], (5, W[2:].tobytes())
        ),
        stored_as((10, 1), (12, W.tobytes())),
    ],
    ids=["by name", "old", "oldest", "doubles", "in pieces", "raw"],
)
def test_encodings_of_weights(weights, tmp_path):
    assert_match(run(tmp_path, INPUT + str(DENSE), weights), [X @ W.T + B])


def test_half_weights(tmp_path):
    halves = W.astype(np.float16)
    weights = stored_as((10, 2), (12, halves.tobytes()))
    assert_match(run(tmp_path, INPUT + str(DENSE), weights), [X @ halves.T.astype(np.float32) + B])


def binary_net(*pooling):
    """A convolution in the new form, and pooling in the old."""
    head = message((1, "x"), (2, "Input"), (4, "x"), (10, 0), (143, message((1, blob_shape(PICTURE.shape)))))
    params = message((1, 1), (2, 0), (4, 1), (7, message((1, "xavier"))))
    conv = message(
        (1, "c"), (2, "Convolution"), (3, "x"), (4, "c"), (7, blob([[[[2]], [[-1]]]])), (106, params)
    )
    pool = message((2, "c"), (3, "y"), (4, "p"), (5, 17), (19, message((1, 1), (2, 5), *pooling)))
    return message((1, "net"), (100, head), (100, conv), (2, pool))


def test_a_caffemodel_alone(tmp_path):
    (tmp_path / "net.bin").write_bytes(binary_net())
    expected = (2 * PICTURE[:, :1] - PICTURE[:, 1:]).mean(keepdims=True)
    assert_match(plait.load(tmp_path / "net.bin").run({"x": PICTURE}), [expected])
    assert re.search(
        r'"p".*pooling_param\.#13.*give the .prototxt', refusal(tmp_path, None, binary_net((13, 0)))
    )


def test_shared_weights_and_repeated_names(tmp_path):
    shares = 'param { name: "w" } inner_product_param { num_output: 3 bias_term: false }'
    first, second = Layer("InnerProduct", shares, tops="a"), Layer("InnerProduct", shares, bottoms="a")
    square = noise(3, 3)
    weights = caffemodel([("a", [square])])
    assert_match(run(tmp_path, f"{INPUT}{first}{second}", weights), [X @ square.T @ square.T])

    twins = [Layer(kind, bottoms="x", tops="x") for kind in ["ReLU", "Scale", "Bias"]]
    weights = caffemodel([("x", [[1, 2, 3]]), ("x", [[4, 5, 6]])])
    expected = X.clip(0) * floats(1, 2, 3) + floats(4, 5, 6)
    assert_match(run(tmp_path, INPUT + "".join(map(str, twins)), weights), [expected])


def test_fillers_stand_in_only_where_training_cannot_have_changed_them(tmp_path):
    fields = "scale_param { filler { value: 3 } bias_term: true }"
    others = caffemodel([("other", [B])])
    assert_match(run(tmp_path, INPUT + str(Layer("Scale", fields))), [3 * X])
    assert_match(
        run(tmp_path, INPUT + str(Layer("Scale", "param { lr_mult: 0 } " * 2 + fields)), others), [3 * X]
    )
    assert 'no weights for the layer "y"' in refusal(tmp_path, INPUT + str(Layer("Scale", fields)), others)

    fields = 'num_output: 1 kernel_size: 4 stride: 2 bias_term: false weight_filler { type: "bilinear" }'
    net = Net(
        Layer("Deconvolution", f"convolution_param {{ {fields} }}"), x=np.ones((1, 1, 1, 1), np.float32)
    )
    tent = floats(0.25, 0.75, 0.75, 0.25)
    assert_match(net.run(tmp_path), [np.outer(tent, tent)[None, None]])


def test_outputs_are_the_unread_tops_in_file_order(tmp_path):
    net = Net(Layer("TanH", tops="z"), Layer("AbsVal", tops="b"), Layer("ReLU", tops="x"), x=X)
    results = net.run(tmp_path)
    assert list(results) == ["z", "b", "x"]
    assert_match(results, [np.tanh(X), np.abs(X), X.clip(0)])


@pytest.mark.parametrize(
    ("rules", "is_in"),
    [
        ("include { phase: TEST }", True),
        ("include { phase: TRAIN }", False),
        ("exclude { phase: TEST }", False),
        ("exclude { phase: TRAIN }", True),
        ("include { phase: TRAIN } include { min_level: 2 max_level: 2 }", True),
        ("include { phase: TEST min_level: 3 }", False),
        ("include { max_level: 1 }", False),
        ('include { stage: "deploy" not_stage: "val" }', True),
        ('include { stage: "deploy" stage: "val" }', False),
        ('exclude { not_stage: "val" }', False),
    ],
)
def test_phase_rules(rules, is_in, tmp_path):
    training = Layer(
        "Data", 'include { phase: TRAIN } data_param { source: "db" }', bottoms="", tops="x label"
    )
    net = f'state {{ level: 2 stage: "deploy" }} {training} {INPUT} {Layer("ReLU", rules, tops="x")}'
    assert_match(run(tmp_path, net), [X.clip(0) if is_in else X])


def test_ports_and_other_sizes(tmp_path):
    source = Layer(
        "MemoryData", "memory_data_param { batch_size: 8 channels: 2 height: 4 width: 6 }", (), "", "x label"
    )
    pool = Layer("Pooling", "pooling_param { kernel_size: 2 stride: 2 }")
    model = Net(source, pool).load(tmp_path)
    assert [(p.name, p.shape) for p in model.inputs + model.outputs] == [
        ("x", (8, 2, 4, 6)),
        ("y", (8, 2, 2, 3)),
    ]
    assert model.run({"x": PICTURE})["y"].shape == (1, 2, 3, 3)
    with pytest.raises(plait.InputError, match=r"\[8, 2, 4, 6\].*\[2, 5, 5\]"):
        model.run({"x": PICTURE[0]})


def test_a_net_without_its_weights_loads_but_does_not_run(tmp_path):
    model = plait.load(*save(tmp_path, INPUT + str(DENSE)))
    assert model.outputs[0].shape == (2, 4)
    with pytest.raises(plait.InputError, match=r'no weights for the layer "y".*caffemodel'):
        model.run({"x": X})
    graph = plait.Graph()
    with pytest.raises(plait.InputError, match="no weights"):
        model.append(graph, plait.Program(), {"x": graph.constant(X)})


def test_blobs_in_the_prototxt_make_up_for_those_that_the_weights_lack(tmp_path):
    def net(blobs):
        return f"{INPUT} {DENSE} {Layer('Scale', blobs, (), 'y', 'z')}"

    weights = caffemodel([("y", [W, B])])
    assert re.search('layer "z".*`blobs`', refusal(tmp_path, net(""), weights))
    result = run(tmp_path, net("blobs { shape { dim: 4 } data: [1, 2, 3, 4] }"), weights)
    assert_match(result, [(X @ W.T + B) * floats(1, 2, 3, 4)])


def test_weights_that_are_cut_short_after_loading_still_serve(tmp_path):
    files = save(tmp_path, INPUT + str(DENSE), caffemodel([("y", [W, B])]))
    model = plait.load(*files)
    os.truncate(files[1], 10)
    assert_match(model.run({"x": X}), [X @ W.T + B])


def after_input(*layers):
    return INPUT + "\n".join(map(str, layers))


def on_picture(kind, fields):
    return str(Net(Layer(kind, fields), x=PICTURE))


@pytest.mark.parametrize(
    ("net", "words"),
    [
        ("", "no layers"),
        (LEAKY[:-1], "line 2.*'}'.*layer of line 2.*ends"),
        (LEAKY + "}", "line 2: expected the name of a field"),
        (LEAKY.replace('"ReLU"', '"ReLU'), "line 2"),
        (LEAKY.replace("0.5", "0,5"), "line 2: expected the name of a field"),
        (LEAKY.replace("0.5", "half"), r"negative_slope \(line 2\) must be a number"),
        (LEAKY.replace("0.5", "0.5 negative_slope: 1"), "negative_slope.*twice"),
        (LEAKY.replace("dim: 2", "dim: 2.5"), "whole number"),
        (LEAKY.replace("dim: 2", "dim: 999999999999 " * 2), "limit"),
        ("layer {" * 100, "nested"),
        ('net: "train.prototxt" base_lr: 0.1', "no layers"),
        ('layers { layer { name: "a" type: "relu" } }', "upgrade_net_proto_text"),
        ('input: "x" input_dim: 2 ' + str(DENSE), "four input_dim"),
        # Nothing that is not understood is passed over.
        ("mystery: 1 " + LEAKY, r"unknown field mystery \(line 1\)"),
        (
            LEAKY.replace("negative_slope", "ceiling"),
            r'"y" \(ReLU, line 2\): unknown field relu_param.ceiling',
        ),
        (LEAKY.replace("relu_param", "quantization_param"), "quantization_param"),
        (LEAKY.replace("ReLU", "ReLU6"), "relu_param"),
        (LEAKY.replace("dim: 3", "dim: 3 layout: NHWC"), "input_param.shape.layout"),
        (after_input(Layer("ReLU", "include { level: 1 }")), "level"),
        (after_input(Layer("Dropout", "phase: TRAIN")), "phase: TRAIN"),
        (after_input(Layer("Eltwise", "eltwise_param { operation: DIV }")), "PROD or SUM or MAX"),
        (
            after_input(Layer("Python", tops="a"), Layer("Warp", tops="b")),
            r'Python \(layer "a"\), Warp \(layer "b"\)',
        ),
        (after_input(Layer("SoftmaxWithLoss")), "SoftmaxWithLoss.*deploy"),
        # Wiring.
        (after_input(Layer("ReLU", bottoms="q")), '"q" is neither'),
        (after_input(Layer("ReLU", bottoms="z"), Layer("ReLU", bottoms="y", tops="z")), "cycle"),
        (
            after_input(Layer("ReLU", "include { phase: TRAIN }"), Layer("ReLU", bottoms="y")),
            "not in the TEST",
        ),
        (after_input(Layer("ReLU"), Layer("TanH")), '"y" is made twice'),
        (after_input(Layer("ReLU", bottoms="x x")), r"takes 1 bottom\(s\), not 2"),
        (after_input(Layer("ReLU", tops="y z")), r"makes 1 top\(s\), not 2"),
        (after_input(Layer("Crop")), "at least 2 bottom"),
        (after_input(Layer("Silence", tops="")), 'no outputs; remove layer "Silence"'),
        # Layers.
        (after_input(Layer("InnerProduct")), "lacks the field num_output"),
        (after_input(Layer("Slice", tops="y z")), "does not divide"),
        (after_input(Layer("Slice", "slice_param { slice_point: 4 }", tops="y z")), "slice_points.* is 4"),
        (after_input(Layer("Slice", "slice_param { slice_point: [2, 1] }", tops="a b c")), "must rise"),
        (after_input(Layer("MemoryData", "transform_param { scale: 2 }", (), "")), "is not applied"),
        (after_input(Layer("Softmax", "softmax_param { axis: 2 }")), "axis 2"),
        (after_input(Layer("Reshape", "reshape_param { shape { dim: 4 dim: -1 } }")), "cannot reshape"),
        (after_input(Layer("Pooling", "pooling_param { kernel_size: 2 }")), "4 axes"),
        (after_input(Layer("Scale", "scale_param { axis: 0 }", bottoms="x x x")), "takes 2 bottom"),
        (
            after_input(
                Layer("DummyData", 'dummy_data_param { shape {} data_filler { type: "uniform" } }', (), "")
            ),
            "random",
        ),
        (on_picture("Pooling", "pooling_param { kernel_size: 2 pad: 2 }"), "less than the kernel"),
        (on_picture("Pooling", "pooling_param { kernel_size: 6 }"), "larger than"),
        (on_picture("Pooling", "pooling_param { kernel_size: 2 stride: 0 }"), "stride"),
        (on_picture("Pooling", "pooling_param { kernel_size: 2 kernel_h: 2 kernel_w: 2 }"), "not both"),
        (on_picture("Convolution", "convolution_param { num_output: 2 }"), "kernel_size"),
        (
            on_picture("Convolution", "convolution_param { num_output: 3 kernel_size: 1 group: 2 }"),
            "must divide",
        ),
        (
            on_picture("Convolution", "convolution_param { num_output: 1 kernel_size: 7 stride: 2 }"),
            "larger than",
        ),
        (
            on_picture("PriorBox", 'bottom: "x" prior_box_param { min_size: 0.2 }'),
            "min_size is in whole pixels",
        ),
        (on_picture("SPP", "spp_param { pyramid_height: 2000000000 }"), "level 2"),
        (on_picture("LRN", "lrn_param { local_size: 4 }"), "odd"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_nets_are_refused(net, words, tmp_path):
    assert re.search(rf"net\.prototxt: .*{words}", refusal(tmp_path, net))


@pytest.mark.parametrize(
    ("weights", "words"),
    [
        (b"", "net.caffemodel: .*empty"),
        (caffemodel([("y", [W, B])])[:-3], "net.caffemodel: .*cut off"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"\x89HDF\r\n\x1a\n", "HDF5"),
        (gzip.compress(caffemodel([("y", [W, B])]), mtime=0), "gunzip"),
        (LEAKY, "prototxt first"),
        (caffemodel([("z", [W, B])]), 'net.caffemodel has no weights for the layer "y"'),
        (caffemodel([("y", [W])]), "only 1 blob"),
        (caffemodel([("y", [W, B, B])]), "3 blob.*takes 2"),
        (caffemodel([("y", [W.T, B])]), r'"y".*must be \[4, 3\], but the weights hold \[3, 4\]'),
        (stored_as((5, W[:3].tobytes())), r'net.caffemodel: layer "y".*12 values, but holds 9'),
        (stored_as((5, W.tobytes() + b"?")), "middle of a number"),
        (caffemodel([("y", [message((7, blob_shape([10**6, 10**6])))])]), "1000000000000 values"),
    ],
    ids=lambda value: None if isinstance(value, str) and len(value) < 50 else "",
)
def test_bad_weights_are_refused(weights, words, tmp_path):
    assert re.search(words, refusal(tmp_path, INPUT + str(DENSE), weights))


@pytest.mark.parametrize("index", [-1, 4])
def test_an_index_outside_an_embedding_is_refused(index, tmp_path):
    net = Net(
        Layer("Embed", "embed_param { input_dim: 4 num_output: 3 bias_term: false }", [W]), x=floats(index)
    )
    with pytest.raises(plait.InputError, match="out of range"):
        net.run(tmp_path)


def test_content_decides_before_the_extension(tmp_path):
    files = save(tmp_path, None, single("Relu", X).proto().SerializeToString())
    assert_match(plait.load(*files).run({"x": X}), [X.clip(0)])
    with pytest.raises(plait.InputError, match="holds its own weights"):
        plait.load(*files, *files)


def test_damaged_files_are_refused_or_run(tmp_path):
    random = np.random.default_rng(0)
    refused = 0
    for whole in [binary_net(), on_picture("Pooling", "pooling_param { kernel_size: 2 pad: 1 }").encode()]:
        for at in range(len(whole)):
            for damaged in [whole[:at], whole[:at] + random.bytes(1) + whole[at + 1 :]]:
                try:
                    assert run(tmp_path, damaged, x=PICTURE)
                except plait.InputError:
                    refused += 1
    assert refused > 300
