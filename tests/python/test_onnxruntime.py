"""`plait.onnxruntime`, held to ONNX Runtime. A test that takes `ort` runs on both."""

import inspect
import json
import queue
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import plait
import plait.onnxruntime as ours

DIGITS = Path(__file__).resolve().parents[2] / "examples" / "digits" / "digits.onnx"
CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
X = np.arange(6, dtype=np.float32).reshape(2, 3)


def model(text, ir_version=8):
    header = f'<ir_version: {ir_version}, opset_import: ["": 17]>'
    return onnx.parser.parse_model(f"{header} g {text}").SerializeToString()


SCALE_TEXT = """(float[n, 3] x, float[3] w) => (float[n, 3] y, float[n, 3] z)
    <float[3] w = {1, 2, 3}> { y = Mul(x, w) z = Neg(x) }"""
SCALE = model(SCALE_TEXT)


@pytest.fixture(params=[ours, onnxruntime], ids=["plait", "onnxruntime"])
def ort(request):
    return request.param


def errors(ort):
    return ort.capi.onnxruntime_pybind11_state


def ports(arguments):
    return [(each.name, each.type, each.shape) for each in arguments]


def python(code):
    return subprocess.check_output([sys.executable, "-c", code], text=True).strip()


def test_it_stands_in_for_the_module():
    assert plait.InferenceSession is ours.InferenceSession
    code = """if True:
        import sys, plait.onnxruntime
        sys.modules["onnxruntime"] = plait.onnxruntime
        import onnxruntime.capi.onnxruntime_inference_collection as inner
        from onnxruntime.capi import _pybind_state
        from onnxruntime.capi.onnxruntime_pybind11_state import NoSuchFile
        assert inner.InferenceSession is plait.InferenceSession and _pybind_state.get_available_providers()
        try:
            inner.InferenceSession("absent.onnx")
        except NoSuchFile:
            print([name for name in ("plait._jit", "plait._ops", "onnx") if name in sys.modules])
    """
    assert python(code) == "[]"


def test_any_module_of_the_package_may_be_the_first():
    code = """if True:
        import sys, plait
        for name in plait.__all__:
            for module in [each for each in sys.modules if each.startswith("plait.")]:
                if not module.startswith(("plait._core", "plait._errors")):
                    del sys.modules[module]
                    vars(plait).pop(module.split(".")[1], None)
            getattr(plait, name)
    """
    python(code)


def test_names_and_defaults_are_onnx_runtimes():
    assert set(ours.__all__) <= set(dir(onnxruntime))
    for name in ("ExecutionMode", "ExecutionOrder", "GraphOptimizationLevel"):
        mine, theirs = (
            {key: int(value) for key, value in getattr(each, name).__members__.items()}
            for each in (ours, onnxruntime)
        )
        assert mine == theirs
    for name in ("SessionOptions", "RunOptions"):
        mine, theirs = getattr(ours, name)(), getattr(onnxruntime, name)()
        for key in dir(theirs):
            if not key.startswith("_") and not callable(value := getattr(theirs, key)):
                assert getattr(mine, key) == getattr(value, "value", value)
        with pytest.raises(AttributeError):
            mine.intra_op_threads = 1
    for name in ("InferenceSession", "IOBinding", "OrtValue"):
        for key, method in inspect.getmembers(getattr(ours, name), inspect.isroutine):
            if not key.startswith("_"):
                mine, theirs = (
                    [*inspect.signature(each).parameters]
                    for each in (method, getattr(getattr(onnxruntime, name), key))
                )
                assert mine == theirs[: len(mine)], key


def test_errors(ort, tmp_path):
    with pytest.raises(errors(ort).NoSuchFile):
        ort.InferenceSession(tmp_path / "absent.onnx")
    with pytest.raises(errors(ort).InvalidProtobuf):
        ort.InferenceSession(b"no model at all")
    session = ort.InferenceSession(SCALE)
    for names, feed in [
        (None, {"x": X.T}),
        (None, {"x": X.astype(float)}),
        (None, {"x": X, "v": X}),
        (["v"], {"x": X}),
    ]:
        with pytest.raises(errors(ort).InvalidArgument):
            session.run(names, feed)
    with pytest.raises(ValueError, match=r"Required inputs \(\['x'\]\) are missing"):
        session.run(None, {})


def test_inputs_may_lie_anywhere():
    unaligned = np.frombuffer(b"." + X.tobytes(), np.float32, offset=1).reshape(2, 3)
    for x in (
        np.asfortranarray(X),
        X.astype(">f4"),
        unaligned,
        X.tolist(),
        ours.OrtValue.ortvalue_from_numpy(X),
    ):
        np.testing.assert_array_equal(ours.InferenceSession(SCALE).run(["z", "z"], {"x": x}), [-X, -X])


def test_the_ort_format_is_refused_by_name(tmp_path):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "m.ort")
    onnxruntime.InferenceSession(SCALE, options)
    for source in (tmp_path / "m.ort", (tmp_path / "m.ort").read_bytes()):
        with pytest.raises(plait.InputError, match=r"ONNX Runtime's own \.ort format"):
            ours.InferenceSession(source)


def test_bytes_need_no_file(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "absent"))
    monkeypatch.chdir(tmp_path)
    content = bytearray(SCALE)
    session = ours.InferenceSession(content)
    content[:] = bytes(len(content))
    np.testing.assert_array_equal(session.run(["y"], {"x": X})[0], X * [1, 2, 3])

    onnx.save(onnx.load(DIGITS), "m.onnx", save_as_external_data=True, location="m.data")
    with pytest.raises(
        plait.InputError, match=r"given as bytes has no folder for its external data 'm\.data'"
    ):
        ours.InferenceSession(Path("m.onnx").read_bytes())
    options = ours.SessionOptions()
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(tmp_path))
    feed = {"image": np.ones((1, 1, 8, 8), np.float32)}
    results = ours.InferenceSession(Path("m.onnx").read_bytes(), options).run(None, feed)
    np.testing.assert_array_equal(results, ours.InferenceSession(DIGITS).run(None, feed))


@pytest.mark.parametrize(
    "text",
    [
        "(float[n, 3, m] x) => (y, z) { y = Transpose(x) z = ArgMax<axis=1>(x) }",
        "(float[2, 6] x) => (float[a, ?] y) { y = Concat<axis=0>(x, x) }",
        "(float[n, 4, ?] x) => (float[?, ?, frames] y) { y = MaxPool<kernel_shape=[2]>(x) }",
        "(float[n] x) => (y) <int64[1] a = {0}, int64[1] b = {1}> { y = Unsqueeze(x, b) }",
        "(string[n] x) => (y, z) { y = Identity(x) z = Shape(x) }",
    ],
)
def test_outputs_are_inferred(text):
    mine, theirs = (ports(each.InferenceSession(model(text)).get_outputs()) for each in (ours, onnxruntime))
    assert mine == theirs


def test_an_extent_that_is_not_fixed_stays_open():
    text = "(float[n] x) => (y, z) <int64[1] a = {0}, int64[1] b = {9}> { y = Slice(x, a, b) z = NonZero(x) }"
    assert [port.shape for port in ours.InferenceSession(model(text)).get_outputs()] == [[None], [1, None]]


def test_initializers_can_be_overridden(ort):
    session = ort.InferenceSession(SCALE)
    assert ports(session.get_overridable_initializers()) == [("w", "tensor(float)", [3])]
    for feed, w in [({"w": X[1]}, X[1]), ({}, [1, 2, 3]), ({"w": X[0]}, X[0])]:
        np.testing.assert_array_equal(session.run(["y"], {"x": X, **feed})[0], X * w)
    old = ort.InferenceSession(model(SCALE_TEXT, ir_version=3))
    assert old.get_overridable_initializers() == []
    with pytest.raises(errors(ort).InvalidArgument):
        old.run(None, {"x": X, "w": X[0]})


def test_options_that_change_the_model(ort, tmp_path):
    options = ort.SessionOptions()
    options.add_initializer("w", w := ort.OrtValue.ortvalue_from_numpy(X[1]))
    options.add_free_dimension_override_by_name("n", 2)
    session = ort.InferenceSession(model(SCALE_TEXT.replace(", float[3] w)", ")")), options)
    assert session.get_inputs()[0].shape == [2, 3]
    np.testing.assert_array_equal(session.run(["y"], {"x": X})[0], X * w.numpy())
    with pytest.raises(errors(ort).InvalidArgument):
        session.run(None, {"x": X[:1]})

    options = ort.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "saved.onnx")
    ort.InferenceSession(SCALE, options)
    np.testing.assert_array_equal(ort.InferenceSession(tmp_path / "saved.onnx").run(["z"], {"x": X})[0], -X)


def test_no_optimisation_means_strict_math():
    tiny = model("(float[1, 1] x) => (float[1, 1] y) { y = MatMul(x, x) }")
    options = ours.SessionOptions()
    options.graph_optimization_level = ours.GraphOptimizationLevel.ORT_DISABLE_ALL
    x = np.float32([[1e-20]])
    assert ours.InferenceSession(tiny, options).run(None, {"x": x})[0] == x * x > 0


@pytest.mark.parametrize(
    "call",
    [
        lambda: ours.SessionOptions().register_custom_ops_library("ops.so"),
        lambda: ours.SessionOptions().add_session_config_entry("session.set_denormal_as_zero", "1"),
        lambda: ours.SessionOptions().add_session_config_entry("session.load_model_format", "ORT"),
        lambda: ours.SessionOptions().add_free_dimension_override_by_denotation("DATA_BATCH", 1),
        lambda: ours.SessionOptions().add_external_initializers([], []),
        lambda: ours.RunOptions().add_active_adapter(None),
        lambda: ours.OrtValue.ortvalue_from_numpy(X, "cuda"),
        lambda: ours.set_seed(1),
    ],
)
def test_what_cannot_be_obeyed_is_refused(call):
    with pytest.raises(errors(ours).NotImplemented, match="not supported"):
        call()


@pytest.mark.skipif(CUDA in ours.get_available_providers(), reason="this machine has CUDA")
def test_a_missing_provider_is_warned_of(ort):
    with pytest.warns(UserWarning, match=f"Specified provider '{CUDA}' is not in available provider names"):
        session = ort.InferenceSession(SCALE, providers=[(CUDA, {"device_id": 0}), CPU])
    assert (session.get_providers(), ort.get_device()) == ([CPU], "CPU")
    session.set_providers([CPU], [{}])
    assert session.get_provider_options() == {CPU: {}}
    with pytest.raises(ValueError, match="provider"):
        session.set_providers([3])


def test_values(ort):
    x = X.copy()
    value = ort.OrtValue.ortvalue_from_numpy(x)
    assert (value.shape(), value.data_type(), value.element_type()) == ([2, 3], "tensor(float)", 1)
    assert (value.data_ptr(), value.tensor_size_in_bytes(), value.device_name()) == (x.ctypes.data, 24, "cpu")
    value.update_inplace(2 * X)
    np.testing.assert_array_equal(x, 2 * X)
    (z,) = ort.InferenceSession(SCALE).run_with_ort_values(["z"], {"x": value})
    np.testing.assert_array_equal([z.numpy(), np.from_dlpack(z)], [-x, -x])
    assert ort.OrtValue.ortvalue_from_shape_and_type([4], onnx.TensorProto.INT64).numpy().dtype == np.int64


def test_binding(ort):
    session = ort.InferenceSession(SCALE)
    x, z = X.copy(), np.zeros_like(X)
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_output("z", "cpu", 0, np.float32, z.shape, z.ctypes.data)
    binding.bind_output("y")
    for _ in range(2):
        x += 1
        session.run_with_iobinding(binding)
        np.testing.assert_array_equal([z, *binding.copy_outputs_to_cpu()], [-x, -x, x * [1, 2, 3]])
    binding.bind_cpu_input("x", X[:1])
    with pytest.raises(Exception, match=r"(?i)dimensions|shape|is bound to"):
        session.run_with_iobinding(binding)
    binding.clear_binding_outputs()
    binding.bind_ortvalue_output("z", row := ort.OrtValue.ortvalue_from_shape_and_type([1, 3], np.float32))
    session.run_with_iobinding(binding)
    np.testing.assert_array_equal([row.numpy(), binding.get_outputs()[0].numpy()], [-X[:1], -X[:1]])


def test_a_run_in_the_background(ort):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 2
    session, replies = ort.InferenceSession(SCALE, options), queue.Queue()
    session.run_async(["z"], {"x": X}, lambda *reply: replies.put(reply), "mine")
    outputs, data, error = replies.get(timeout=60)
    assert (outputs[0].tolist(), data, error) == ((-X).tolist(), "mine", "")
    session.run_async(["z"], {"x": X[0]}, lambda *reply: replies.put(reply), None)
    assert replies.get(timeout=60)[2]


def test_terminate_ends_a_run(ort):
    body = "body = b (int64 i, bool go, float v) => (bool more, float u) { more = Identity(go) u = Sin(v) }"
    session = ort.InferenceSession(
        model(f"(int64 n, float x) => (float y) <bool yes = {{1}}> {{ y = Loop<{body}>(n, yes, x) }}")
    )
    options = ort.RunOptions()
    threading.Timer(0.05, setattr, [options, "terminate", True]).start()
    for turns in (2**62, 1):
        with pytest.raises(errors(ort).Fail, match="terminate"):
            session.run(None, {"n": np.array(turns), "x": np.array(1, np.float32)}, options)
    options.terminate = False
    assert session.run(None, {"n": np.array(0), "x": np.array(1, np.float32)}, options) == [1]


def test_profiling(ort, tmp_path):
    options = ort.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "trace")
    session = ort.InferenceSession(DIGITS, options)
    for _ in range(3):
        session.run(None, {"image": np.zeros((1, 1, 8, 8), np.float32)})
    file = Path(session.end_profiling())
    assert file.match(str(tmp_path / "trace_*.json"))
    events = json.loads(file.read_text())
    assert [event["name"] for event in events].count("model_run") == 3
    nodes = [event for event in events if event["cat"] == "Node"]
    assert len(nodes) > 2
    assert all(event["args"]["op_name"] and event["dur"] >= 0 for event in nodes)
    assert session.get_profiling_start_time_ns() > 0


def test_arguments_that_are_empty_or_out_of_place(ort):
    session = ort.InferenceSession(SCALE, providers=[CPU], provider_options=[], read_config_from_model=False)
    assert session.get_providers() == [CPU]
    with pytest.raises(TypeError):
        ort.InferenceSession(SCALE, [CPU], enable_fallback=False)


def test_a_value_is_fed_under_an_override(ort):
    options = ort.SessionOptions()
    options.add_free_dimension_override_by_name("n", 2)
    (z,) = ort.InferenceSession(SCALE, options).run(["z"], {"x": ort.OrtValue.ortvalue_from_numpy(X)})
    np.testing.assert_array_equal(z, -X)
