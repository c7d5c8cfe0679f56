"""Every op has a kernel, and small versions of the benchmark's jobs have no step on the host.

The other jobs are held to that beside their kernels: decoding, labelling, chains, detection and forests.
"""

import re
import sys
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from gpu_support import ROOT, assert_agree, noise

import plait
from bench import array_programs

pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")
sys.path.append(str(ROOT / "tests/nn"))
from onnx_models import fed, load
from test_onnx_lengths import SPEAKER, sentence

pytestmark = pytest.mark.filterwarnings("error:.*runs on the host")


def text_under(folder, pattern):
    return "".join(file.read_text() for file in (ROOT / "src" / folder).rglob(pattern))


def test_every_op_has_a_lowering():
    """A Fused op decomposes. Passes replace Narrow, and make Separable for the cpu alone.

    A minimum cut follows one path after another, and is left to the host.
    """
    bases = dict(re.findall(r"class (\w+) final : public (?:ir::)?(\w+)", text_under("ops", "*.hpp")))
    ops = {name for name, base in bases.items() if base not in ("Fused", "Structure")}
    lowerings = re.sub(r"//.*", "", text_under("backends/gpu/lowering", "*.cpp"))
    lowered = set(re.findall(r"ops::(\w+)", lowerings))
    assert len(ops) > 40
    assert ops - lowered == {"MinimumCut", "Narrow", "Separable"}


def test_speech_whose_length_the_data_decide(gpu, tmp_path):
    network, definition = (load(SPEAKER, tmp_path, device=device) for device in (gpu, "reference"))
    for inputs in [sentence(9, 1), sentence(30, 200)]:
        assert_agree(network.run(inputs), definition.run(inputs), 1e-5)


def test_an_lstm_over_sequences_of_several_lengths(gpu, tmp_path):
    weights = noise(1, 8, 3), noise(1, 8, 2), None
    net = fed("LSTM", noise(4, 3, 3), *weights, np.int32([4, 1, 2]), hidden_size=2, outputs=2)
    assert_agree(net.run(tmp_path, device=gpu), net.run(tmp_path, device="reference"), 1e-5)


@pytest.mark.parametrize("name", ["heat", "k_means"])
def test_array_programs(gpu, name):
    library = SimpleNamespace(**vars(np), iterate=plait.iterate)
    program, x = partial(getattr(array_programs, name), library), noise(40, 8)
    got, want = (plait.jit(program, device=device)(x) for device in (gpu, "reference"))
    np.testing.assert_allclose(got, want, atol=1e-5)
