import numpy as np
import pytest
from decoder_codes import HAMMING, awkward, gallager, quasi_cyclic, syndromes_of, transmit
from gpu_support import Sample

import plait
from plait.bp import Decoder


def check(gpu, decoder, *operands, tolerance=0):
    sample = Sample()
    results = decoder.append(sample.program, *map(sample.input, operands))
    sample.check(gpu, *results.values(), tolerance=tolerance)


@pytest.mark.small
def test_a_few_frames(gpu):
    matrix = gallager(24)
    words, llr, syndromes = transmit(matrix, 3, 0.8)
    check(gpu, Decoder(matrix, max_iter=2, posteriors=True), awkward(llr, words), syndromes)


@pytest.mark.parametrize(("dtype", "max_iter"), [(np.float32, 9), (np.float64, 9), (np.float32, 0)])
def test_min_sum_gives_the_same_bits(gpu, dtype, max_iter):
    matrix = quasi_cyclic(300)
    words, llr, syndromes = transmit(matrix, 40, 0.8)
    llr = awkward(llr.astype(dtype), words)
    check(gpu, Decoder(matrix, max_iter=max_iter, posteriors=True), llr, syndromes)


def test_sum_product_with_one_prior_for_all_syndromes(gpu):
    matrix = gallager()
    _, llr, syndromes = transmit(matrix, 9, 0.8)
    check(gpu, Decoder(matrix, "sum_product", 3, posteriors=True), llr[0], syndromes, tolerance=1e-5)


def test_bad_values_are_refused(gpu):
    decoder = Decoder(HAMMING, device=gpu)
    with pytest.raises(plait.InputError, match="LLR of bit 2 in frame 1 is NaN"):
        decoder.decode([[1] * 7, [1, 1, np.nan, 1, 1, 1, 1]])
    with pytest.raises(plait.InputError, match="syndrome of check 1 in frame 0"):
        decoder.decode(np.ones(7), [0, 2, 0])
    assert decoder.decode(np.ones((2, 7))).satisfied.all()


@pytest.mark.small
def test_ordered_statistics_of_a_few_frames(gpu):
    matrix = gallager(24)
    _, llr, syndromes = transmit(matrix, 2, 1.5)
    check(gpu, Decoder(matrix, max_iter=1, osd=True), llr, syndromes)


@pytest.mark.parametrize(
    ("bits", "order", "dtype"), [(240, 32, np.float32), (900, 0, np.float64), (60, 999, np.float32)]
)
def test_ordered_statistics_give_the_same_bits(gpu, bits, order, dtype):
    matrix = gallager(bits)
    words, llr, syndromes = transmit(matrix, 40, 1.0)
    syndromes[::7, 0] ^= 1  # which no word meets, since each layer of checks adds up to the same
    llr = awkward(llr.astype(dtype), words)
    assert Decoder(matrix, max_iter=3).decode(llr, syndromes).satisfied.mean() < 0.5
    check(gpu, Decoder(matrix, max_iter=3, osd=True, osd_order=order), llr, syndromes)


def test_ordered_statistics_break_ties_alike(gpu):
    matrix = gallager(120)
    errors = np.random.default_rng(0).random((40, 120)) < 0.15
    check(gpu, Decoder(matrix, max_iter=2, osd=True), np.full(120, 2.0), syndromes_of(matrix, errors))


def test_checks_of_no_bits(gpu):
    check(gpu, Decoder(np.zeros((2, 3), int), osd=True), np.float32([1, -1, 2]), np.uint8([[0, 0], [0, 1]]))
