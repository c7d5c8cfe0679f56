import json

import numpy as np
import onnx
import pytest
from onnx import numpy_helper


@pytest.fixture
def subtract(plait):
    plait.array(np.float32([5, 7]), "a.npy")
    plait.array(np.float32([1, 2]), "b.npy")
    return plait.model([("Sub", ["a", "b=c"], "y")], {"a": [2], "b=c": [2]}, {"y": [2]})


@pytest.mark.parametrize("inputs", [("a.npy", "b.npy"), ("b=c=b.npy", "a=a.npy"), ("b.npy", "a=a.npy")])
def test_inputs_go_by_name_and_then_in_order(plait, subtract, inputs):
    assert plait.outputs("-i", inputs[0], subtract, "-i", inputs[1])[0].tolist() == [4, 5]


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (["a.npy"], "the input 'b=c', float32 [2], is missing"),
        (["z=a.npy"], "no input 'z': it has 'a', 'b=c'"),
        (["a=a.npy", "a=b.npy"], "'a' is given twice"),
        (["a.npy", "b.npy", "a.npy"], "no input left for 'a.npy'"),
        (["absent.npy", "b.npy"], "absent.npy: cannot read the file"),
    ],
)
def test_wrong_inputs_are_named(plait, subtract, inputs, message):
    assert message in plait.refusal("run", subtract, *(word for file in inputs for word in ("-i", file)))


def test_a_path_may_hold_an_equals_sign(plait):
    assert plait.outputs(plait.identity([]), "-i", plait.array(np.float32(3), "seed=1.npy")) == [3]


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        (np.float64([0.1, np.nan, -np.inf]), "float32"),
        (np.int64([0, -3, 1 << 24]), "float32"),
        (np.float32([0, 1, 255]), "uint8"),
        (np.int32([0, 1, 1]), "bool"),
    ],
)
def test_another_type_is_converted_with_a_note(plait, values, dtype):
    done = plait("run", plait.identity([3], dtype), "-i", plait.array(values), "-o", ".")
    assert f"takes {dtype}; converted from {values.dtype}" in done.stderr
    np.testing.assert_array_equal(np.load(plait.folder / "y.npy"), values.astype(dtype), strict=True)


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (np.float32(0.5), "int64"),
        (np.float32(np.nan), "int32"),
        (np.float64(2**63), "int64"),
        (np.int64((1 << 53) + 1), "float64"),
        (np.int64(-1), "uint64"),
        (np.float64(1e300), "float32"),
    ],
)
def test_a_conversion_that_changes_a_value_is_refused(plait, value, dtype):
    message = plait.refusal("run", plait.identity([], dtype), "-i", plait.array(value))
    assert f"x.npy: the input 'x': it takes {dtype}, but the file holds {value.dtype}" in message


def test_any_names_give_distinct_files_inside_the_folder(plait):
    names = [
        "../up",
        "/tmp/abs",
        "a/b",
        "a_b",
        "A_B",
        "a_b-2",
        "..",
        "-rf",
        "n" * 300,
        "名" * 300,
        "a\u202eb",
        '\x1b[2J"\n',
        "größe",
    ]
    nodes = [("Add", ["x", f"w{i}"], name) for i, name in enumerate(names)]
    weights = {f"w{i}": np.float32(i) for i in range(len(names))}
    args = ["run", plait.model(nodes, {"x": []}, {name: [] for name in names}, weights)]
    args += ["-i", plait.array(np.float32(0)), "-o", "new/out"]

    outputs = plait.json(*args)["outputs"]
    files = [plait.folder / output["file"] for output in outputs]
    assert [output["name"] for output in outputs] == names
    assert [np.load(file) for file in files] == list(range(len(names)))
    assert set(files) == set((plait.folder / "new/out").iterdir())
    assert len({file.name.lower() for file in files}) == len(names)
    assert all(file.name.isprintable() for file in files)
    assert files[-1].name == "größe.npy"

    text = plait(*args).stdout
    assert '\\x1b[2J"\\n: float32' in text
    assert "größe: float32" in text


def test_a_name_that_is_not_utf8_still_gives_text_and_json(plait):
    model = plait.folder / plait.model([("Relu", ["x"], "bad??")], {"x": [1]}, {"bad??": [1]})
    model.write_bytes(model.read_bytes().replace(b"bad??", b"bad\xff\xc3"))
    assert plait.json("inspect", model)["outputs"][0]["name"] == "bad\ufffd\ufffd"
    assert "bad\\xff\\xc3" in plait("inspect", model).stdout


def test_one_row_of_scores_shows_the_best_five(plait):
    args = [
        "run",
        plait.identity([1, 7, 1, 1]),
        "-i",
        plait.array(np.float32([3, 9, 1, 9, 5, 0, 4]).reshape(1, 7, 1, 1)),
    ]
    assert [best["index"] for best in plait.json(*args)["outputs"][0]["top"][0]] == [1, 3, 4, 6, 0]
    assert len(plait.json(*args, "--top", 100)["outputs"][0]["top"][0]) == 7


def test_labels_name_the_classes_of_each_row(plait):
    (plait.folder / "labels").write_bytes("\ufeffcat\r\n\r\nsea lion \r\n\r\n".encode())
    args = ["run", plait.identity([2, 3]), "-i", plait.array(np.float32([[1, 2, 3], [np.nan, 5, 4]]))]
    assert plait.json(*args, "--top", 1, "--labels", "labels")["outputs"][0]["top"] == [
        [{"index": 2, "score": 3, "label": "sea lion"}],
        [{"index": 0, "score": None, "label": "cat"}],
    ]
    (plait.folder / "labels").write_text("cat\ndog\n")
    assert "2 labels, but the model scores 3 classes" in plait.refusal(*args, "--labels", "labels")


@pytest.mark.parametrize(
    ("values", "summary"),
    [
        (np.float32([*range(11), np.nan]).reshape(3, 4), "min 0, mean 5, max 10, and 1 NaN"),
        (np.int64([-1, (1 << 62) + 1]), "[-1, 4611686018427387905]"),
        (np.zeros((0, 3), "float32"), "[]"),
    ],
)
def test_other_outputs_are_summarised(plait, values, summary):
    done = plait("run", plait.identity(values.shape, values.dtype), "-i", plait.array(values))
    assert done.stdout == f"y: {values.dtype} {list(values.shape)}\n  {summary}\n"


def test_the_profile_and_the_trace_list_the_same_steps(plait, digits):
    args = ["run", digits / "digits.onnx", "-i", digits / "seven.png", "--profile"]
    answer = plait.json(*args, "--trace", "trace.json")
    assert answer["outputs"][0]["top"][0][0]["index"] == 7
    events = json.loads((plait.folder / "trace.json").read_text())["traceEvents"]
    assert [event["dur"] for event in events] == pytest.approx(
        [s["seconds"] * 1e6 for s in answer["profile"]]
    )
    assert sum(step["flops"] for step in answer["profile"]) > 0
    assert "GFLOP/s" in plait(*args).stdout


@pytest.mark.parametrize("name", ["mnist_8", "super_resolution_10"])
def test_published_models_match_their_stored_outputs(plait, shared, name):
    folder = shared / "data/onnx" / name
    (got,) = plait.outputs(folder / "model.onnx", "-i", folder / "test_data_set_0/input_0.pb")
    want = numpy_helper.to_array(onnx.load_tensor(folder / "test_data_set_0/output_0.pb"))
    assert got.shape == want.shape
    assert np.linalg.norm(got - want) <= 1e-4 * np.linalg.norm(want)
