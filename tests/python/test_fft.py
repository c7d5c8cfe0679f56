"""Fourier transforms against NumPy's."""

import numpy as np
import pytest

import plait


def parts(z, dtype):
    return np.stack([z.real, z.imag], -1).astype(dtype)


def transforms(shape, axis, dtype, view=lambda x: x, **options):
    """Checks all four along one axis, and returns their results. `view` is applied to each input."""
    rng, length = np.random.default_rng(shape), shape[axis]
    z = (rng.standard_normal(shape) + 1j * rng.standard_normal(shape)).astype(np.complex64).astype(complex)
    half = z.take(range(length // 2 + 1), axis)
    inputs = {"z": parts(z, dtype), "x": z.real.astype(dtype), "half": parts(half, dtype)}
    graph, p = plait.Graph(), plait.Program()
    given = {name: view(graph.input(name, dtype, value.shape)) for name, value in inputs.items()}
    cases = {
        "fft": (p.fft(given["z"], axis), parts(np.fft.fft(view(z), axis=axis), float)),
        "ifft": (p.ifft(given["z"], axis), parts(np.fft.ifft(view(z), axis=axis), float)),
        "rfft": (p.rfft(given["x"], axis), parts(np.fft.rfft(view(z.real), axis=axis), float)),
        "irfft": (p.irfft(given["half"], length, axis), np.fft.irfft(view(half), length, axis)),
    }
    for name, (result, _) in cases.items():
        graph.output(f"{name} result", result)
    results = list(plait.Engine(graph, p, **options).evaluate(inputs).values())
    for got, (name, (_, expected)) in zip(results, cases.items(), strict=True):
        assert (got.dtype, got.shape) == (dtype, expected.shape), name
        error = np.linalg.norm(got - expected)
        assert error <= 8 * np.finfo(dtype).eps * np.linalg.norm(expected), (name, shape, axis)
    return results


@pytest.mark.parametrize("device", ["reference", "cpu"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_radix_and_lengths_with_large_primes(device, dtype):
    for length in [*range(1, 19), 32, 49, 61, 64, 67, 122, 134, 400, 512, 1001]:
        transforms((19, length), -1, dtype, device=device)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(256,), (2, 1000), (3, 1155), (1 << 16,), (17, 8820), (10007,)])
def test_long_and_few_lines_have_the_same_bits_on_any_threads(dtype, shape):
    for one, many in zip(*(transforms(shape, -1, dtype, threads=n) for n in (1, 3)), strict=True):
        np.testing.assert_array_equal(one, many)


@pytest.mark.parametrize("device", ["reference", "cpu"])
def test_any_axis_through_any_view(device):
    for shape in [(6, 40, 35), (600, 2, 1), (3, 67, 0)]:
        for axis in range(2):
            transforms(shape, axis, np.float32, device=device)
            transforms(shape, axis, np.float64, lambda x: x[::-1, :, ::2], device=device)
    transforms((4, 12), 1, np.float16, device=device)


def test_a_bad_line_spoils_no_other():
    x = np.ones((20, 16), np.float32)
    x[3, 5] = np.nan
    graph, p = plait.Graph(), plait.Program()
    graph.output("y", p.rfft(graph.input("x", x.dtype, x.shape)))
    y = plait.Engine(graph, p).evaluate({"x": x})["y"]
    np.testing.assert_array_equal(np.isnan(y).any((1, 2)), np.arange(20) == 3)


def test_bad_operands_are_refused():
    graph, p = plait.Graph(), plait.Program()
    x = graph.input("x", np.float32, (5, 2))
    for refused, message in [
        (lambda: p.fft(x[:, :1]), "last axis is its 2 parts"),
        (lambda: p.ifft(x, 1), "axis 1"),
        (lambda: p.rfft(x[:0], 0), "at least 1, not 0"),
        (lambda: p.irfft(x, 12), "needs 7 terms"),
        (lambda: p.rfft(graph.arange(4)), "floating-point"),
    ]:
        with pytest.raises(plait.InputError, match=message):
            refused()
