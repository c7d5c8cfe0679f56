"""The operators that have kernels of their own, at sizes that fill vectors and cross blocks."""

import numpy as np
import pytest
from kernel_cases import FAMILIES
from onnx_models import DEVICES, assert_match, fed, ints, noise, onnx_runtime, single


@pytest.mark.parametrize(
    "net", [pytest.param(net, id=f"{f.__name__}-{i}") for f in FAMILIES for i, net in enumerate(f())]
)
def test_matches_onnx_runtime(net, tmp_path):
    expected = onnx_runtime(net.proto().SerializeToString(), net.inputs)
    for device in DEVICES:
        # A position in float32, which ONNX Runtime's resampling uses, is off by up to 1e-5 of a pixel here.
        assert_match(net.run(tmp_path, device=device, math="strict"), expected, atol=1e-4)

    alone, shared = (net.load(tmp_path, threads=threads) for threads in (1, 3))
    assert_match(shared.run(net.inputs), alone.run(net.inputs).values(), 0, 0)
    assert "reference" not in alone.compile(net.inputs).describe()


def test_pads_more_than_2_to_the_24_samples(tmp_path):
    x = np.arange(2**24 + 5, dtype=np.int32)
    (y,) = single("Pad", x, ints(1024, 7), mode="reflect").run(tmp_path).values()
    np.testing.assert_array_equal(y, np.pad(x, (1024, 7), "reflect"))


def test_folds_the_columns_of_a_1080p_picture(tmp_path):
    ones = np.ones((1, 9, 1080 * 1920), np.float32)
    (y,) = single("Col2Im", ones, ints(1080, 1920), ints(3, 3), pads=[1] * 4).run(tmp_path).values()
    windows = [np.convolve(np.ones(extent), np.ones(3), "same") for extent in (1080, 1920)]
    np.testing.assert_array_equal(y[0, 0], np.outer(*windows))


def test_a_long_range_needs_no_table(tmp_path):
    (y,) = single("Range", np.array(3), np.int64(2**24 + 9), np.int64(1)).run(tmp_path).values()
    np.testing.assert_array_equal(y, np.arange(3, 2**24 + 9))


def test_a_norm_keeps_a_small_spread_round_a_large_mean(tmp_path):
    x = noise(1, 3, 9000) + np.float32(1000)
    exact = x - x.mean(2, np.float64, keepdims=True)
    net = fed("InstanceNormalization", x, np.ones(3, np.float32), np.zeros(3, np.float32), epsilon=0.0)
    (y,) = net.run(tmp_path).values()
    np.testing.assert_allclose(y, exact / exact.std(2, keepdims=True), atol=2e-4)
