import subprocess
import sys

import numpy as np
import pytest

NET = """
input: "data" input_dim: [10, 3, 4, 6]
layer { name: "pool" type: "Pooling" bottom: "data" top: "pool" pooling_param { kernel_size: 2 stride: 2 } }
"""
LEARNER = 'layer { name: "gain" type: "Scale" bottom: "pool" top: "gain" }'
# One layer, named "gain", whose blob holds 1, 2 and 3.
WEIGHTS = b"\xa2\x06\x16\x0a\x04gain\x3a\x0e\x2a\x0c" + np.float32([1, 2, 3]).tobytes()


@pytest.fixture(autouse=True)
def _files(tmp_path):
    (tmp_path / "plain.prototxt").write_text(NET)
    (tmp_path / "net.prototxt").write_text(NET + LEARNER)
    (tmp_path / "net.caffemodel").write_bytes(WEIGHTS)


def test_run_takes_weights(plait):
    x = plait.array(np.ones((1, 3, 2, 2), np.float32))
    (gain,) = plait.outputs("net.prototxt", "net.caffemodel", "-i", x)
    assert gain.ravel().tolist() == [1, 2, 3]
    assert "net.caffemodel" in plait.refusal("run", "net.caffemodel", "net.prototxt", "-i", x)


def test_run_refuses_to_make_weights_up(plait):
    assert "plait run net.prototxt WEIGHTS" in plait.refusal("run", "net.prototxt")


def test_a_net_may_come_through_a_pipe(plait):
    assert "[10, 3, 2, 3]" in plait("inspect", "/dev/stdin", input=NET).stdout


def test_a_picture_is_a_batch_of_one_at_the_declared_size(plait, digits):
    (pool,) = plait.outputs("plain.prototxt", "-i", digits / "seven.png")
    assert pool.shape == (1, 3, 2, 3)


def test_a_picture_keeps_its_size_if_one_pixel_is_declared(plait, tmp_path):
    (tmp_path / "any.prototxt").write_text(NET.replace("4, 6", "1, 1"))
    (tmp_path / "wide.pgm").write_bytes(b"P5 10 6 255\n" + bytes(60))
    (pool,) = plait.outputs("any.prototxt", "-i", "wide.pgm")
    assert pool.shape == (1, 3, 3, 5)


@pytest.mark.parametrize(
    ("options", "want"),
    [
        ([], [153, 102, 51]),
        (["--shape", "1x3x2x2"], [153, 102, 51]),
        (["--scale", 1], [51, 102, 153]),
        (["--bgr"], [0.6, 0.4, 0.2]),
        (["--std", 1], [0.2, 0.4, 0.6]),
    ],
)
def test_a_picture_is_bgr_up_to_255_unless_an_option_is_given(plait, tmp_path, options, want):
    (tmp_path / "pixel.ppm").write_text("P3 1 1 255 51 102 153")
    (pool,) = plait.outputs("plain.prototxt", "-i", "pixel.ppm", *options)
    assert pool[0, :, 0, 0] == pytest.approx(want)


def test_inspect_and_bench_need_no_weights(plait):
    assert plait.json("inspect", "net.prototxt")["outputs"][0]["shape"] == [10, 3, 2, 3]
    assert plait.json("inspect", "net.prototxt", "--shape", "1x3x9x9")["outputs"][0]["shape"] == [1, 3, 5, 5]
    assert "random weights" in plait("bench", "net.prototxt").stderr
    assert plait("inspect", "net.prototxt", "net.caffemodel", "--plan").stderr == ""


def test_published_structures_compile(plait, shared):
    files = sorted((shared / "data/caffe/deploy").glob("*.prototxt"))
    assert files
    for file in files:
        (scores,) = plait.json("inspect", file, "--plan")["outputs"]
        assert scores["shape"][1] == 1000, file


def test_outside_cases(plait, shared):
    check = [sys.executable, shared / "check_cases.py", plait.path, shared / "cases/caffe"]
    done = subprocess.run(check, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout
