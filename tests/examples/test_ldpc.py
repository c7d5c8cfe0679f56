import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from plait.bp import Decoder

pytest.importorskip("stim")
pytest.importorskip("matplotlib")

from bench.ldpc_example import codes


def test_the_channel_code_has_no_cycle_of_length_4():
    matrix = codes.channel_code(27, 12, [8] * 3 + [3] * 9).toarray().astype(int)
    assert matrix.shape == (324, 648)
    assert np.triu(matrix @ matrix.T, 1).max() == 1


def test_a_surface_code_of_distance_5_corrects_any_fault_and_nearly_any_two():
    faults = codes.faults_of(codes.surface_code(5, 0.001))
    count = len(faults.llr)
    decoder = Decoder(faults.detectors, osd=True)
    singles = np.eye(count, dtype=np.uint8)
    pairs = singles ^ singles[np.random.default_rng(0).permutation(count)]
    for happened, most in [(singles, 0), (pairs, 3)]:
        decoded = decoder.decode(faults.llr, happened @ faults.detectors.T % 2)
        assert decoded.satisfied.all()
        assert faults.logical_errors(decoded.bits, happened @ faults.observables.T % 2) <= most


def test_the_error_rates_fall_with_the_noise(tmp_path):
    script = Path(codes.__file__).with_name("curves.py")
    output = subprocess.check_output([sys.executable, script, "--frames", "600", "-o", tmp_path / "plot.svg"])
    rates = {line.split()[0]: np.array(line.split()[1:], float) for line in output.decode().splitlines()[:-1]}
    for rule in ("min-sum", "sum-product"):
        assert rates[rule][0] > 0.5 > 0.01 > rates[rule][-1]
    for code in ("distance-3", "distance-5"):
        assert rates[code][0] < 0.01 < rates[code][-1] < 0.15
    assert ElementTree.parse(tmp_path / "plot.svg").getroot().tag.endswith("svg")
