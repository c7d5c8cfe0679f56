"""`inspect` and `bench`, which can do without real inputs."""

import numpy as np
import pytest


@pytest.fixture
def open_model(plait):
    ports = {"bias": [1], "a": ["batch", "length"], "b": ["batch", "length"]}
    return plait.model([("Add", ["a", "b"], "c"), ("Add", ["c", "bias"], "y")], ports, {"y": ["batch", None]})


def test_declared_shapes_need_no_inputs(plait, open_model):
    answer = plait.json("inspect", open_model)
    assert answer["inputs"][1] == {"name": "a", "shape": ["batch", "length"], "dtype": "float32"}
    assert answer["outputs"] == [{"name": "y", "shape": ["batch", None], "dtype": "float32"}]
    assert "output  y     float32 [batch, ?]" in plait("inspect", open_model).stdout


@pytest.mark.parametrize("given", [("--shape", "2x5"), ("--shape", "b=2x5"), ("-i", "a=x.npy")])
def test_one_shape_settles_every_input_with_its_symbols(plait, open_model, given):
    plait.array(np.zeros((2, 5), "float32"))
    assert plait.json("inspect", open_model, *given)["outputs"][0]["shape"] == [2, 5]


@pytest.mark.parametrize("command", [["inspect", "--ir"], ["inspect", "--plan"], ["bench"]])
def test_an_open_extent_asks_for_a_shape(plait, open_model, command):
    assert "'a' is float32 [batch, length]; give its shape with --shape a=" in plait.refusal(
        *command, open_model
    )


def test_an_open_leading_extent_is_one(plait):
    done = plait("inspect", plait.identity(["batch", 4]), "--plan")
    assert "taking [1, 4]" in done.stderr
    assert "float32 [1, 4]" in done.stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--shape", "2,5"], "'2,5' is not a shape"),
        (["--shape", "2x"], "'2x' is not a shape"),
        (["--shape", "z=2x5"], "no input 'z'"),
        (["--shape", "99999999999x99999999999"], "too large"),
        (
            ["--shape", "1024x1024", "--max-memory", "1.5M"],
            "4.0 MiB, which is past the --max-memory of 1.5 MiB",
        ),
        (["--shape", "2x5", "--ir-after", "polish"], "no pass 'polish' ran; these did: lower"),
        (["--shape", "2x5", "--skip-pass", "polish"], "polish"),
    ],
)
def test_bad_options_are_named(plait, open_model, options, message):
    assert message in plait.refusal("inspect", open_model, *options)


def test_passes_can_be_watched_and_skipped(plait, digits):
    args = ["inspect", digits / "digits.onnx", "--ir"]
    final = plait.json(*args)
    names = [each["name"] for each in final["passes"]]
    assert names[0] == "lower"
    assert final["passes"][0]["instructions"] > final["passes"][-1]["instructions"]
    assert plait.json(*args, "--ir-after", names[-1])["ir"] == final["ir"]
    assert plait.json(*args, "--ir-after", "lower")["ir"] != final["ir"]
    fewer = plait.json(*args, "--skip-pass", "fuse-epilogues")["passes"]
    assert set(names) - {each["name"] for each in fewer} == {"fuse-epilogues"}
    assert final["ir"] in plait(*args).stdout


def test_the_plan_is_the_same_in_text_and_json(plait, digits):
    args = ["inspect", digits / "digits.onnx", "--plan"]
    plan = plait.json(*args)["plan"]
    assert plan
    assert plan in plait(*args).stdout


def test_bench_counts_the_work_and_times_it(plait):
    weights = {"w": np.ones((16, 8), "float32")}
    model = plait.model([("MatMul", ["x", "w"], "y")], {"x": ["n", 16]}, {"y": ["n", 8]}, weights)
    answer = plait.json("bench", model, "--shape", "4x16", "--threads", 1, "--profile")
    assert answer["flops"] == 2 * 4 * 16 * 8 == sum(step["flops"] for step in answer["profile"])
    assert 0 < answer["best_seconds"] <= answer["median_seconds"]
    assert answer["runs"] >= 5
    assert "GFLOP/s" in plait("bench", model, "--threads", 1).stdout
