import os
import re
import runpy
import subprocess
import sys
import xml.etree.ElementTree as ET
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse.linalg
from PIL import Image

EXAMPLES = Path(__file__).parents[2] / "examples"


def built(name):
    return Path(os.environ["PLAIT"]).resolve().with_name(f"example_{name}")


def test_matrix_vector_prints_the_product_and_its_cost():
    output = subprocess.check_output([built("matrix_vector")], text=True)
    y = np.array(re.match(r"y: \[(.*)\]\n", output)[1].split(), float)
    np.testing.assert_array_equal(y, np.arange(1, 801).reshape(8, 100) @ np.full(100, 0.5))
    for section in ("Target", "Graph", "Memory Usage:", "Execution"):
        assert section in output


@pytest.fixture(scope="module")
def heated_plate():
    plate = np.full((128, 128), 20, np.float32)
    plate[0, 32:96] = plate[32:96, 0] = 250
    for _ in range(4000):
        plate[1:-1, 1:-1] = 0.25 * (plate[:-2, 1:-1] + plate[2:, 1:-1] + plate[1:-1, :-2] + plate[1:-1, 2:])
    return plate.round().astype(np.uint8)


@pytest.mark.parametrize("language", ["c++", "python"])
def test_heat_draws_what_numpy_computes(language, heated_plate, tmp_path):
    command = [built("heat")] if language == "c++" else [sys.executable, EXAMPLES / "heat" / "heat.py"]
    subprocess.run([*command, tmp_path / "heat.pgm"], check=True)
    np.testing.assert_array_equal(Image.open(tmp_path / "heat.pgm"), heated_plate)


def test_heat_says_when_it_cannot_write(tmp_path):
    done = subprocess.run([built("heat"), tmp_path / "missing" / "heat.pgm"], capture_output=True, text=True)
    assert done.returncode == 1
    assert "cannot write" in done.stderr


def test_the_bracket_sags_as_a_direct_solve_says(tmp_path):
    script = EXAMPLES / "bracket" / "bracket.py"
    output = subprocess.check_output(
        [sys.executable, script, "--cells", "20", "-o", tmp_path / "b.svg"], text=True
    )
    steel, mixed = map(float, re.findall(r"sags by (\S+) mm", output))
    bracket = runpy.run_path(str(script))["Bracket"](20)
    for sag, rib in [(steel, 210e9), (mixed, 69e9)]:
        matrix = bracket.stiffness(np.where(bracket.is_rib, rib, 210e9)).to_scipy()
        x = scipy.sparse.linalg.spsolve(matrix.tocsc(), bracket.load())
        assert sag == pytest.approx(-1e3 * x[2::3][bracket.tip].mean(), abs=1e-5)
    assert len(ET.parse(tmp_path / "b.svg").getroot()) > 500
