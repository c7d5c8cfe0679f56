import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from onnx import helper, numpy_helper
from PIL import Image

import plait

WEIGHTS = np.random.default_rng(0).standard_normal((4, 3), np.float32)


def value(name, shape, dtype=np.float32):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


def serialize(nodes, inputs, outputs, weights=()):
    graph = helper.make_graph(nodes, "test", inputs, outputs, weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)]).SerializeToString()


@pytest.fixture
def path(tmp_path):
    """A layer whose outputs are not in alphabetical order."""
    nodes = [helper.make_node("MatMul", ["x", "w"], ["sums"]), helper.make_node("Relu", ["sums"], ["active"])]
    outputs = [value("sums", [None, 3]), value("active", None)]
    path = tmp_path / "layer.onnx"
    path.write_bytes(
        serialize(nodes, [value("x", ["batch", 4])], outputs, [numpy_helper.from_array(WEIGHTS, "w")])
    )
    return path


def batch(size):
    return np.random.default_rng(size).standard_normal((size, 4), np.float32)


def assert_is_right(outputs, x):
    assert list(outputs) == ["sums", "active"]
    sums = x.astype(np.float64) @ WEIGHTS
    for got, want in zip(outputs.values(), [sums, np.maximum(sums, 0)], strict=True):
        assert (got.dtype, got.shape) == (np.float32, want.shape)
        np.testing.assert_allclose(got, want, atol=1e-5)


def test_compile_gives_an_engine_that_outlives_the_model(path):
    engine = plait.load(path).compile({"x": np.zeros((5, 4), np.float32)})
    assert [(port.name, port.shape) for port in engine.inputs] == [("x", (5, 4))]
    assert_is_right(engine.evaluate({"x": batch(5)}), batch(5))
    outputs = {port.name: np.empty(port.shape, port.dtype) for port in engine.outputs}
    engine.bind_input("x", -batch(5))
    for name, array in outputs.items():
        engine.bind_output(name, array)
    assert sum(step.flops for step in engine.profile()) >= 2 * 5 * 4 * 3
    assert_is_right(outputs, -batch(5))


def test_an_array_is_read_as_the_inputs_type(path, tmp_path):
    for dtype in (np.float32, np.float64):
        np.save(tmp_path / "x.npy", batch(2).astype(dtype))
        x = plait.load(path).read_input("x", tmp_path / "x.npy")
        np.testing.assert_array_equal(x, batch(2), strict=True)
        assert x.flags.writeable


def test_a_picture_is_prepared_as_pillow_and_numpy_would(tmp_path):
    ports = [[value(name, ["n", 3, "h", "w"])] for name in "xy"]
    (tmp_path / "m.onnx").write_bytes(serialize([helper.make_node("Identity", ["x"], ["y"])], *ports))
    model, photo = plait.load(tmp_path / "m.onnx"), tmp_path / "photo.png"
    rgb = np.random.default_rng(0).integers(0, 256, (3, 30, 40), np.uint8)
    Image.fromarray(rgb.transpose(1, 2, 0)).save(photo)
    np.testing.assert_allclose(model.read_input("x", photo), [rgb / 255], 1e-6)

    mean = np.array([1, 2, 3])
    got = model.read_input("x", photo, scale=0.5, mean=mean, std=4, bgr=True, shape=(1, 3, 7, 9))
    planes = [
        Image.fromarray(plane).resize((9, 7), Image.Resampling.BILINEAR) for plane in np.float32(rgb[::-1])
    ]
    np.testing.assert_allclose(got[0], (np.array(planes) * 0.5 - mean[:, None, None]) / 4, atol=1e-3)

    for keywords, message in [
        ({"mean": [1, 2]}, "one finite number or three"),
        ({"std": np.nan}, "one finite number or three"),
        ({"std": [1, 0, 1]}, "cannot be 0"),
        ({"scale": np.inf}, "must be finite"),
        ({"shape": (1, 2, 7, 9)}, "not one picture of 1 or 3 channels"),
        ({"shape": (1, 3, -7, 9)}, "-7"),
    ]:
        with pytest.raises(plait.InputError, match=message):
            model.read_input("x", photo, **keywords)
    with pytest.raises(plait.InputError, match='no input named "z"'):
        model.read_input("z", photo)


def test_ports_are_as_declared(path):
    model = plait.load(path)
    assert [(port.name, port.shape, port.dtype) for port in model.inputs + model.outputs] == [
        ("x", ("batch", 4), np.float32),
        ("sums", (None, 3), np.float32),
        ("active", None, np.float32),
    ]


@pytest.mark.parametrize("options", [{}, {"device": "reference"}, {"math": "strict", "threads": 1}])
def test_shapes_may_change_between_runs(path, options):
    model = plait.load(str(path), **options)
    for size in (1, 5, 0, 1):
        assert_is_right(model.run({"x": batch(size)}), batch(size))


def test_any_layout_will_do(path, dlpack_only):
    model, x = plait.load(path), batch(6)
    for same in (np.asfortranarray(x), x.astype(x.dtype.newbyteorder()), dlpack_only(x)):
        assert_is_right(model.run({"x": same}), x)


def test_a_dense_input_and_the_results_are_not_copied(path, numpy_bytes):
    model, x = plait.load(path), batch(50_000)
    x.flags.writeable = False
    assert numpy_bytes(lambda: model.run({"x": x})) < x.nbytes / 10


def test_results_outlive_later_runs_and_the_model(path):
    model = plait.load(path)
    outputs = model.run({"x": batch(2)})
    model.run({"x": -batch(2)})["sums"][:] = 0
    del model
    assert_is_right(outputs, batch(2))


def test_threads_share_a_model(path):
    model = plait.load(path)
    inputs = [batch(100 + call % 5) * np.float32(call / 300) for call in range(300)]
    with ThreadPoolExecutor(6) as pool:
        for outputs, x in zip(pool.map(lambda x: model.run({"x": x}), inputs), inputs, strict=True):
            assert_is_right(outputs, x)


@pytest.mark.parametrize("dtype", ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"])
@pytest.mark.parametrize("shape", [(), (3,)])
def test_every_type_comes_back_as_a_new_array(tmp_path, dtype, shape):
    node = helper.make_node("Identity", ["x"], ["y"])
    (tmp_path / "m").write_bytes(serialize([node], [value("x", shape, dtype)], [value("y", shape, dtype)]))
    x = np.full(shape, -3).astype(dtype)
    y = plait.load(tmp_path / "m").run({"x": x[()]})["y"]
    np.testing.assert_array_equal(y, x, strict=True)
    assert not np.shares_memory(x, y)


def test_names_need_not_be_utf8(tmp_path):
    path = tmp_path / os.fsdecode(b"caf\xe9.onnx")
    with pytest.raises(plait.InputError, match=r"caf\\xe9\.onnx"):
        plait.load(path)

    node = helper.make_node("Neg", ["in?"], ["é"])
    path.write_bytes(serialize([node], [value("in?", [])], [value("é", [])]).replace(b"in?", b"in\xff"))
    model = plait.load(path)
    assert model.run({model.inputs[0].name: np.float32(2)}) == {"é": -2}


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"x": np.ones((1, 4))}, r"'x' must be float32, not float64; convert it with \.astype\('float32'\)"),
        ({"x": np.ones((1, 5), np.float32)}, r"\[1, 5\]"),
        ({"x": [[1, 2, 3, 4]]}, "input 'x' must be a NumPy or DLPack array, not list"),
        ({"x": batch(1), "stranger": batch(1)}, "stranger"),
        ({}, r"\bx\b"),
        ({0: batch(1)}, "must be a string, not 0"),
        (batch(1), r"a dict of arrays with the keys \['x'\], not ndarray"),
    ],
)
def test_bad_inputs_are_refused(path, inputs, message):
    model = plait.load(path)
    with pytest.raises(plait.InputError, match=message):
        model.run(inputs)
    assert_is_right(model.run({"x": batch(1)}), batch(1))


def test_bad_files_are_refused(path):
    with pytest.raises(plait.InputError, match="the path of a file"):
        plait.load(None)
    with pytest.raises(plait.InputError, match="not its contents"):
        plait.load(path.read_bytes())
    path.write_bytes(path.read_bytes()[:60])
    with pytest.raises(plait.InputError, match=r"layer\.onnx"):
        plait.load(path)


def test_memory_can_be_limited(path):
    with pytest.raises(plait.InputError, match="limit"):
        plait.load(path, max_memory=1000).run({"x": batch(100_000)})


def test_a_network_joins_a_graph_program(path):
    graph, program = plait.Graph(), plait.Program()
    x = program.neg(graph.input("x", np.float32, (5, 4)))
    for name, tensor in plait.load(path).append(graph, program, {"x": x}).items():
        graph.output(name, tensor)
    assert_is_right(plait.Engine(graph, program).evaluate({"x": -batch(5)}), batch(5))


def test_a_network_takes_only_tensors_of_its_graph(path):
    for x, message in [
        (batch(1), "must be a plait.Tensor"),
        (plait.Graph().constant(batch(1)), "different Graphs"),
    ]:
        with pytest.raises(plait.InputError, match=message):
            plait.load(path).append(plait.Graph(), plait.Program(), {"x": x})
