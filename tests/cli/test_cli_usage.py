"""Usage and exit codes."""

import os
import re
import resource

import numpy as np
import pytest


def test_version_and_help(plait):
    assert re.fullmatch(r"plait \d+\.\d+\.\d+\n", plait("--version").stdout)
    assert "inspect" in plait("--help").stdout
    assert "--labels" in plait("run", "--help").stdout


def test_help_gives_the_choices_and_defaults_of_the_libraries(plait):
    solve, infer = (" ".join(plait(command, "--help").stdout.split()) for command in ("solve", "infer"))
    assert "--restart N Iterations between restarts of GMRES (default: 30)" in solve
    assert "--partition auto|blocks|metis" in solve
    assert "--max-iter N Excludes: --iterations The most sweeps (default: 500)" in infer


def test_every_listed_device_runs(plait):
    names = [device["name"] for device in plait.json("devices")["devices"]]
    assert {"cpu", "reference"} <= set(names)
    model = plait.model([("Relu", ["x"], "y")], {"x": [2]}, {"y": [2]})
    args = [model, "-i", plait.array(np.float32([-1, 2])), "--math", "strict", "--threads", 2]
    for name in names:
        assert plait.outputs(*args, "--device", name)[0].tolist() == [0, 2]
    assert "abacus" in plait.refusal("run", *args, "--device", "abacus")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "name a command"),
        ("walk", "walk"),
        ("run", "MODEL is required; see `plait run --help`"),
        ("run absent.onnx", "absent.onnx: cannot read the file"),
        ("run m.onnx --colour", "--colour"),
        ("run m.onnx --threads -1", "--threads: '-1' is not a whole number from 0"),
        ("run m.onnx --top 0", "--top: '0'"),
        ("run m.onnx --math loose", '--math: there is no math "loose"; the choices are strict, fast'),
        ("solve a.mtx --restart 0", "--restart: '0' is not a whole number from 1 to 1000"),
        ("infer g.uai --task best", "the choices are mar, map, pr"),
        ("infer g.uai --max-iter 3 --iterations 3", "excludes"),
        ("run m.onnx --max-memory 2X", "'2X' is not a size"),
        ("run m.onnx --scale nan", "'nan' is not a number"),
        ("run m.onnx --scale 1/255", "'1/255' is not a number"),
        ("run m.onnx --mean 0,5", "one number or three, not 2"),
    ],
)
def test_bad_usage_is_named(plait, line, message):
    assert message in plait.refusal(*line.split())


def test_a_file_where_the_output_folder_should_be_is_bad_usage(plait):
    message = plait.refusal("run", plait.identity([]), "-i", plait.array(np.float32(1)), "-o", "x.npy")
    assert "x.npy: cannot write" in message


def limit_file_size(size):
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def test_a_full_disk_leaves_no_output(plait):
    args = ["run", plait.identity([1000]), "-i", plait.array(np.zeros(1000, "float32")), "-o", "out"]
    assert "y.npy: cannot write" in plait(*args, status=1, preexec_fn=limit_file_size(1000)).stderr
    assert list((plait.folder / "out").iterdir()) == []


def test_a_failed_standard_output_is_a_failure(plait):
    with (plait.folder / "log").open("w") as log:
        done = plait("devices", status=1, stdout=log, preexec_fn=limit_file_size(1))
    assert "cannot write to standard output" in done.stderr


def test_a_closed_pipe_fails_quietly(plait):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe:
        assert plait("devices", status=1, stdout=pipe).stderr == ""


@pytest.mark.parametrize(
    "line",
    [
        "inspect in --html ./in",
        "inspect m.onnx -i x=in --html in",
        "run in --trace link",
        "run m.onnx -i a=b=in --trace in",
        "run m.onnx --labels in --trace in",
        "bench m.prototxt in --trace in",
        "solve a.mtx --x0 in --trace in",
        "solve a.mtx -o new --html ./new",
        "solve a.mtx -o new --html here/new",
        "infer in -o in",
        "infer g.uai --evidence in -o link",
        "infer g.uai -o new --trace new",
    ],
)
def test_no_file_of_a_command_takes_the_place_of_another(plait, line):
    (plait.folder / "in").write_text("precious")
    (plait.folder / "link").symlink_to("in")
    (plait.folder / "here").symlink_to(plait.folder)
    assert "would overwrite" in plait.refusal(*line.split())
    assert (plait.folder / "in").read_text() == "precious"


def test_a_file_may_be_where_standard_output_goes(plait):
    (plait.folder / "g.uai").write_text("MARKOV 1 2 1 1 0 2 1 3")
    log = plait.folder / "log"
    log.write_text("earlier\n")
    with log.open("a") as appended:
        plait("infer", "g.uai", "-o", "/dev/stdout", stdout=appended)
    words = log.read_text().split()
    assert words[:4] == ["earlier", "MAR", "1", "2"]
    assert [float(word) for word in words[4:6]] == pytest.approx([0.25, 0.75])
