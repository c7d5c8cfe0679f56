import numpy as np
import pytest
from decoder_codes import HAMMING, assert_same, awkward, gallager, quasi_cyclic, transmit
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


def test_ordered_statistics_run_on_the_host(gpu):
    _, llr, syndromes = transmit(gallager(), 40, 0.9)
    with pytest.warns(RuntimeWarning, match="decode .with ordered statistics"):
        decoded = Decoder(gallager(), osd=True, device=gpu).decode(llr, syndromes)
    assert_same(decoded, Decoder(gallager(), osd=True).decode(llr, syndromes))
