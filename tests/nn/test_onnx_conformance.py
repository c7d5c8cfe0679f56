"""The onnx package's own tests: each gives its stored answer or is refused, and none is wrong."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx_models import DEVICES, assert_match

import plait

DATA = Path(onnx.__file__).parent / "backend" / "test" / "data"
SUITES = ["node", "pytorch-converted", "pytorch-operator", "simple"]

# The cases of onnx 1.21.0 that pass, as SUITE/CASE. All others must be refused.
LISTED = Path(__file__).with_name("onnx_conformance.txt").read_text().split()


def read(folder, kind):
    count = len(list(folder.glob(f"{kind}_*.pb")))
    return [numpy_helper.to_array(onnx.load_tensor(folder / f"{kind}_{i}.pb")) for i in range(count)]


def expected(case, data):
    if not case.name.startswith("test_dft_inverse"):
        return read(data, "output")
    # The stored answer is off by 1.9e-7 where the exact one is 0, which is past its own tolerance.
    z = np.fft.ifft(read(data, "input")[0].astype(float) @ [1, 1j], axis=1)
    return [np.stack([z.real, z.imag], -1).astype(np.float32)]


def check(case, device):
    model = plait.load(case / "model.onnx", device=device)
    for data in case.glob("test_data_set_*"):
        inputs = {port.name: value for port, value in zip(model.inputs, read(data, "input"), strict=True)}
        assert_match(model.run(inputs), expected(case, data), rtol=1e-3, atol=1e-7)  # the suite's own


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("suite", SUITES)
def test_every_case_is_right_or_refused(suite, device):
    passed, wrong = set(), {}
    for case in sorted((DATA / suite).iterdir()):
        try:
            check(case, device)
            passed.add(f"{suite}/{case.name}")
        except plait.InputError:
            pass
        except AssertionError as error:
            wrong[case.name] = str(error)
    assert not wrong
    listed = {name for name in LISTED if name.startswith(f"{suite}/")}
    assert not listed - passed, "these passed before"
    assert not passed - listed, "these now pass: add them to onnx_conformance.txt"
