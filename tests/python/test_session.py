"""The interfaces of ONNX Runtime and of `onnx.backend`."""

import unittest
from pathlib import Path

import numpy as np
import onnx
import onnx.backend.test
import onnxruntime
import pytest

import plait

DIGITS = Path(__file__).resolve().parents[2] / "examples" / "digits" / "digits.onnx"
IMAGES = np.random.default_rng(0).random((3, 1, 8, 8), np.float32)


def ports(arguments):
    return [(each.name, each.type, each.shape) for each in arguments]


@pytest.mark.parametrize("source", [DIGITS, str(DIGITS), DIGITS.read_bytes()], ids=type)
def test_a_session_answers_as_onnx_runtime_does(source):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    ours, theirs = (
        library.InferenceSession(source, options, providers=["CPUExecutionProvider"])
        for library in [plait, onnxruntime]
    )
    assert ports(ours.get_inputs()) == ports(theirs.get_inputs())
    assert ports(ours.get_outputs()) == ports(theirs.get_outputs())
    for names, image in [(None, IMAGES), ([], IMAGES[:1]), (["probabilities"], IMAGES.tolist())]:
        results = ours.run(output_names=names, input_feed={"image": image})
        assert isinstance(results, list)
        np.testing.assert_allclose(results, theirs.run(names, {"image": image}), atol=1e-5)


@pytest.mark.parametrize("described", [False, True])
def test_a_session_describes_its_model_as_onnx_runtime_does(described):
    model = onnx.load(DIGITS)
    if described:
        model.domain, model.model_version, model.doc_string, model.graph.doc_string = "org.x", 7, "a", "b"
        onnx.helper.set_model_props(model, {"names": "{0: 'zéro'}", "empty": ""})
    ours, theirs = (
        library.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
        for library in [plait, onnxruntime]
    )
    expected = theirs.get_modelmeta()
    fields = [name for name in dir(expected) if not name.startswith("_")]
    assert vars(ours.get_modelmeta()) == {name: getattr(expected, name) for name in fields}
    assert ours.get_providers() == theirs.get_providers()
    assert ours.get_overridable_initializers() == theirs.get_overridable_initializers()


@pytest.mark.parametrize(
    ("names", "feeds", "message"),
    [
        (["scores"], {"image": IMAGES}, "no output named 'scores'; the outputs are .'probabilities'."),
        ("probabilities", {"image": IMAGES}, "must be a list of names or None"),
        (None, [IMAGES], "input_feed"),
        (None, {"image": [[1], [2, 3]]}, "cannot be made into an array"),
    ],
)
def test_a_bad_call_is_explained(names, feeds, message):
    with pytest.raises(plait.InputError, match=message):
        plait.InferenceSession(DIGITS).run(names, feeds)


def test_a_list_is_not_truncated_to_integers():
    text = '<ir_version: 8, opset_import: ["": 17]> g (int64[2] x) => (int64[2] y) { y = Neg(x) }'
    session = plait.InferenceSession(onnx.parser.parse_model(text).SerializeToString())
    assert session.run(None, {"x": [1.0, 2]})[0].tolist() == [-1, -2]
    with pytest.raises(plait.InputError, match="must be int64, which cannot hold"):
        session.run(None, {"x": [1.5, 2]})


@pytest.mark.filterwarnings("ignore")  # from making the suite's expected values
def test_the_backend_serves_onnx_own_runner():
    cases = onnx.backend.test.BackendTest(plait.onnx_backend).test_cases["OnnxBackendNodeModelTest"]
    names = ["test_lstm_defaults_cpu", "test_loop11_cpu", "test_add_bcast_cpu", "test_add_bcast_cuda"]
    result = unittest.TestSuite(map(cases, names)).run(unittest.TestResult())
    assert (result.errors, result.failures, len(result.skipped)) == ([], [], 1)


def test_the_backend_runs_a_node():
    clip = onnx.helper.make_node("Clip", ["x", "", "high"], ["y"])
    assert plait.onnx_backend.run_node(clip, [np.arange(4), np.int64(2)])[0].tolist() == [0, 1, 2, 2]
    model = onnx.load(DIGITS)
    assert plait.onnx_backend.run_model(model, IMAGES)[0].shape == (3, 10)
    model.graph.node[0].op_type = "Sparkle"
    assert not plait.onnx_backend.is_compatible(model)
