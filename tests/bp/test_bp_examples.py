import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

STEREO = [sys.executable, Path(__file__).parents[2] / "examples/stereo/stereo.py"]


def curve(*arguments):
    program = Path(os.environ["PLAIT"]).resolve().with_name("example_ldpc")
    return np.array(
        [line.split() for line in subprocess.check_output([program, *arguments], text=True).splitlines()[1:]],
        float,
    )


def test_stereo_finds_the_shapes_in_random_dots(tmp_path):
    subprocess.run([*STEREO, "-o", tmp_path / "depth.png"], check=True)
    depth = np.asarray(Image.open(tmp_path / "depth.png")) // 16
    assert [np.median(part) for part in (depth[:15], depth[25:95, 35:65], depth[45:75, 85:115])] == [2, 6, 11]


def test_stereo_on_tsukuba(shared, tmp_path):
    left, right, truth = (
        shared / f"data/stereo/tsukuba/{name}.pgm"
        for name in ("refImage", "testImage", "groundTruthDisparity")
    )
    output = subprocess.check_output([*STEREO, left, right, "-o", tmp_path / "depth.png"], text=True)
    energy, least = map(int, re.search(r"energy (\d+).*below (\d+)", output).groups())
    assert least <= 24_824  # what alpha-expansion reaches, in PyMaxflow and in GCO
    assert energy <= 1.01 * 24_824
    found, known = (np.asarray(Image.open(path), float) / 16 for path in (tmp_path / "depth.png", truth))
    assert np.mean(np.abs(found - known)[known > 0] > 1) <= 0.05


def test_the_error_rate_of_a_random_code_falls():
    rates = curve()[:, 3]
    assert np.all(np.diff(rates) < 0)
    assert rates[0] > 0.9
    assert rates[-1] < 0.1


def test_wimax_has_its_published_error_rate(shared):
    # AFF3CT's reference curve: each rate, and the failures that it was estimated from.
    published = [(0.477, 137), (0.116, 127), (0.0172, 108)]
    for row, (rate, failures) in zip(
        curve(shared / "data/graphs/ldpc/WIMAX_288_576.alist", "1", "1.5", "2"), published, strict=True
    ):
        assert row[3] == pytest.approx(rate, rel=3 * np.sqrt((1 - rate) * (1 / failures + 1 / row[2])))
