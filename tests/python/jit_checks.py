"""Compares a jitted function with NumPy's own run of it."""

import copy

import numpy as np

import plait

TOLERANCES = {2: 2e-3, 4: 2e-5, 8: 1e-12}  # by the bytes of a float


def assert_same(got, expected):
    """In structure, shape, type and value."""
    if isinstance(expected, dict):
        assert list(got) == list(expected)
        got, expected = list(got.values()), list(expected.values())
    if isinstance(expected, (list, tuple)):
        assert len(got) == len(expected)
        for pair in zip(got, expected, strict=True):
            assert_same(*pair)
        return
    got, expected = np.asarray(got), np.asarray(expected)
    assert got.shape == expected.shape, (got, expected)
    assert got.dtype == expected.dtype or got.dtype.kind == expected.dtype.kind == "U", (got, expected)
    if expected.dtype.kind in "fc":
        tolerance = TOLERANCES[expected.real.itemsize]
        scale = np.max(abs(expected), where=np.isfinite(expected), initial=0)
        np.testing.assert_allclose(got, expected, tolerance, tolerance * float(scale))
    else:
        np.testing.assert_array_equal(got, expected)


def check(function, *arguments, **options):
    """The results agree, and so does what becomes of the arguments."""
    ours, theirs = copy.deepcopy(arguments), copy.deepcopy(arguments)
    with np.errstate(all="ignore"):
        assert_same(plait.jit(function, **options)(*ours), function(*theirs))
    assert_same(ours, theirs)


def sample(shape, dtype=np.float64, seed=0):
    random = np.random.default_rng(seed)
    dtype = np.dtype(dtype)
    if dtype.kind in "biu":
        return random.integers(-9 * (dtype.kind == "i"), 2 if dtype.kind == "b" else 10, shape).astype(dtype)
    values = random.standard_normal(shape)
    return np.asarray(values + 1j * random.standard_normal(shape) if dtype.kind == "c" else values, dtype)
