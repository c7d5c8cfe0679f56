"""Codes and channels for the decoder's tests."""

import itertools

import numpy as np
import scipy.sparse

HAMMING = np.array([[1, 0, 1, 0, 1, 0, 1], [0, 1, 1, 0, 0, 1, 1], [0, 0, 0, 1, 1, 1, 1]])


def gallager(bits=240, layers=3, degree=6, seed=0):
    rng = np.random.default_rng(seed)
    columns = np.concatenate([rng.permutation(bits) for _ in range(layers)])
    rows = np.arange(len(columns)) // degree
    return scipy.sparse.csr_array((np.ones(len(rows), int), (rows, columns))).toarray()


def lifted(base, size):
    """The matrix of a quasi-cyclic code."""
    eye = np.eye(size, dtype=int)
    return np.block([[np.roll(eye, shift, 1) * (shift >= 0) for shift in row] for row in base])


def quasi_cyclic(size=40, seed=0):
    """Irregular, and of rate 1/2."""
    rng = np.random.default_rng(seed)
    base = rng.integers(size, size=(4, 8))
    base[[0, 1, 2, 3, 0, 1, 2, 3], [0, 1, 2, 3, 6, 7, 7, 6]] = -1
    return lifted(base, size)


def transmit(matrix, frames, deviation, seed=1):
    """Random words through a Gaussian channel. Returns them, their LLRs and their syndromes."""
    rng = np.random.default_rng(seed)
    words = rng.integers(2, size=(frames, matrix.shape[1]))
    llr = 2 * rng.normal(1 - 2 * words, deviation) / deviation**2
    return words, llr.astype(np.float32), syndromes_of(matrix, words)


def syndromes_of(matrix, words):
    return (words @ scipy.sparse.csr_array(matrix.T) % 2).astype(np.uint8)


def all_words(bits):
    return np.array(list(itertools.product([0, 1], repeat=bits)))


def awkward(llr, words):
    """The frames take turns at each kind of LLR that is hard to quantise."""
    llr = llr.copy()
    sure = np.where(words == 1, -np.inf, np.inf)
    llr[1::8, :20] = 0
    llr[2::8, ::3] = sure[2::8, ::3]
    llr[3::8, ::2] = 1e6 * np.sign(sure[3::8, ::2])
    llr[4::8] *= 1e-30
    llr[5::8] *= 1e30
    llr[6::8] = np.sign(llr[6::8])
    llr[7::16] = -0.0
    return llr


def assert_same(got, expected):
    for name, array in vars(expected).items():
        np.testing.assert_array_equal(getattr(got, name), array, name, strict=True)
