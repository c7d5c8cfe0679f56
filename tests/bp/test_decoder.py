import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse
from decoder_codes import (
    HAMMING,
    all_words,
    assert_same,
    awkward,
    gallager,
    quasi_cyclic,
    syndromes_of,
    transmit,
)

import plait
from plait.bp import Decoded, Decoder

RULES = ["min_sum", "sum_product"]
CODE = gallager()


def lost(decoded, words):
    return int(np.any(decoded.bits != words, axis=1).sum())


def part(decoded, frames):
    return Decoded(*(array[frames] for array in vars(decoded).values()))


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("matrix", [CODE, quasi_cyclic()], ids=["random", "quasi-cyclic"])
def test_it_corrects_errors_and_says_which_frames_meet_their_checks(matrix, rule):
    words, llr, syndromes = transmit(matrix, 300, 0.74)
    decoded = Decoder(matrix, rule, max_iter=12).decode(llr, syndromes)
    assert np.all(np.any((llr < 0) != words, axis=1))
    assert 0 < lost(decoded, words) < 40
    meets = np.all(syndromes_of(matrix, decoded.bits) == syndromes, axis=1)
    np.testing.assert_array_equal(decoded.satisfied, meets, strict=True)
    assert set(decoded.iterations[~meets]) == {12}
    assert np.median(decoded.iterations) < 6
    assert (decoded.bits.dtype, decoded.posteriors) == (np.uint8, None)


@pytest.mark.parametrize("device", ["cpu", "reference"])
@pytest.mark.parametrize("unit", [0.01, 1, 10])
def test_sum_product_gives_the_exact_posteriors_of_one_check(device, unit):
    llr = unit * np.random.default_rng(0).normal(size=(50, 7))
    words = all_words(7)[all_words(7).sum(axis=1) % 2 == 1]
    logs = -llr @ words.T
    expected = [
        np.logaddexp.reduce(logs[:, bit == 0], axis=1) - np.logaddexp.reduce(logs[:, bit == 1], axis=1)
        for bit in words.T
    ]
    decoder = Decoder(np.ones((1, 7)), "sum_product", 1, posteriors=True, device=device)
    np.testing.assert_allclose(decoder.decode(llr, [1]).posteriors.T, expected, atol=2e-5)


@pytest.mark.parametrize("device", ["cpu", "reference"])
@pytest.mark.parametrize("bits", [3, 7, 13])
def test_a_repetition_code_takes_the_majority(bits, device):
    words = np.arange(2**bits)[:, None] >> np.arange(bits) & 1
    decoded = Decoder(np.eye(bits - 1, bits) + np.eye(bits - 1, bits, 1), device=device).decode(
        3.0 - 6 * words
    )
    assert decoded.satisfied.all()
    np.testing.assert_array_equal(decoded.bits[:, 0], 2 * words.sum(1) > bits)


def test_masked_llrs_are_refused():
    with pytest.raises(plait.InputError, match="llr has masked"):
        Decoder(np.ones((1, 2))).decode(np.ma.array([1.0, -9], mask=[0, 1]))


def test_min_sum_follows_its_formula():
    decoder = Decoder(np.ones((1, 3)), max_iter=1, scale=0.75, posteriors=True)
    others = 0.75 * (2 - 0.375 * (2 * 2 - 3))
    expected = [-2 + 0.75 * 3, 3 - others, 8 - others]
    np.testing.assert_allclose(decoder.decode([-2.0, 3, 8]).posteriors[0], expected, atol=0.01)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("matrix", [CODE, quasi_cyclic()], ids=["random", "quasi-cyclic"])
def test_a_frame_gets_the_same_in_any_batch_on_any_threads(matrix, rule):
    words, llr, syndromes = transmit(matrix, 203, 0.8)
    llr = awkward(llr, words)
    decoder = Decoder(matrix, rule, 15, osd=True, posteriors=True, threads=1)
    whole = decoder.decode(llr, syndromes)
    assert len(set(whole.iterations)) > 10
    shuffled = np.random.default_rng(0).permutation(203)
    for frames in [shuffled, shuffled[:33], shuffled[:3], *np.arange(16)[:, None]]:
        assert_same(decoder.decode(llr[frames], syndromes[frames]), part(whole, frames))
    shared = Decoder(matrix, rule, 15, osd=True, posteriors=True, threads=3)
    assert_same(shared.decode(llr, syndromes), whole)
    with ThreadPoolExecutor(3) as pool:
        for decoded in pool.map(lambda _: shared.decode(llr, syndromes), range(3)):
            assert_same(decoded, whole)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("max_iter", [0, 8])
def test_min_sum_gives_the_bits_of_the_reference_loop(dtype, max_iter):
    words, llr, syndromes = transmit(CODE, 70, 0.85)
    llr = awkward(llr.astype(dtype), words)
    ours, reference = (
        Decoder(CODE, max_iter=max_iter, osd=True, posteriors=True, device=device).decode(llr, syndromes)
        for device in ("cpu", "reference")
    )
    assert_same(ours, reference)


@pytest.mark.parametrize("unit", [1e-300, 1e-30, 1e-3, 1e4, 1e30, 1e300])
def test_min_sum_needs_no_unit(unit):
    words, llr, syndromes = transmit(CODE, 300, 0.76)
    decoder = Decoder(CODE)
    scaled, plain = (lost(decoder.decode(llr.astype(float) * each, syndromes), words) for each in (unit, 1))
    assert abs(scaled - plain) <= 4 < plain


def test_sum_product_corrects_huge_llrs():
    words, llr, syndromes = transmit(CODE, 100, 0.6)
    decoded = Decoder(CODE, "sum_product").decode(1e5 * llr, syndromes)
    assert np.all(np.any((llr < 0) != words, axis=1))
    assert lost(decoded, words) < 10


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("sure", [1e3, 1e9, 1e38, np.finfo(float).max, np.inf])
@pytest.mark.parametrize("known", [1, 150])
def test_sure_bits_help_and_do_not_drown_the_others(rule, sure, known):
    words, llr, syndromes = transmit(CODE, 100, 0.62 if known == 1 else 1.1)
    # A known bit is as good as one that the code does not have.
    shortened = CODE[:, known:]
    expected = Decoder(shortened, rule).decode(llr[:, known:], syndromes_of(shortened, words[:, known:]))
    llr = llr.astype(float)
    llr[:, :known] = sure * (1 - 2 * words[:, :known])
    assert (
        lost(Decoder(CODE, rule).decode(llr, syndromes), words) <= lost(expected, words[:, known:]) + 1 < 10
    )


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("nothing", [0, 1e-9, 1e-300])
@pytest.mark.parametrize("sure", [5, np.inf])
def test_erasures_are_filled_in(rule, nothing, sure):
    words, _, syndromes = transmit(CODE, 100, 1)
    llr = sure * (1.0 - 2 * words)
    llr[:, :60] = nothing
    assert lost(Decoder(CODE, rule).decode(llr, syndromes), words) == 0


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("osd", [False, True])
def test_a_known_bit_never_changes(rule, osd):
    llr = np.array([[np.inf] * 6 + [-np.inf], [np.inf] + [-1e38] * 6])
    decoded = Decoder(HAMMING, rule, osd=osd, posteriors=True).decode(llr)
    assert not decoded.satisfied[0]
    np.testing.assert_array_equal(decoded.bits[0], [0, 0, 0, 0, 0, 0, 1])
    assert decoded.bits[1, 0] == 0
    assert not np.isnan(decoded.posteriors).any()


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("checks", [40, 120, 3000])
def test_a_bit_with_many_checks_does_not_overflow(rule, checks):
    star = scipy.sparse.hstack([np.ones((checks, 1)), scipy.sparse.eye(checks)])
    llr = np.r_[-9.0, np.full(checks, 8.0)]
    decoded = Decoder(star, rule, posteriors=True).decode([llr, -llr] * 20)
    np.testing.assert_array_equal(decoded.bits, np.repeat([[0], [1]] * 20, checks + 1, axis=1))
    assert abs(decoded.posteriors[0, 0]) > 4 * checks


@pytest.mark.parametrize("rule", RULES)
def test_a_syndrome_that_cannot_be_met_is_not_satisfied(rule):
    matrix = np.vstack([HAMMING, HAMMING[0] ^ HAMMING[1], np.zeros(7, int)])
    syndromes = all_words(5)
    decoded = Decoder(matrix, rule, osd=True).decode(np.ones(7), syndromes)
    is_possible = (syndromes[:, 3] == syndromes[:, 0] ^ syndromes[:, 1]) & (syndromes[:, 4] == 0)
    np.testing.assert_array_equal(decoded.satisfied, is_possible)
    np.testing.assert_array_equal(syndromes_of(matrix, decoded.bits)[is_possible], syndromes[is_possible])


def test_ordered_statistics_find_the_likeliest_word_of_a_small_code():
    rng = np.random.default_rng(0)
    matrix = np.hstack([np.eye(8, dtype=int), rng.integers(2, size=(8, 2))])
    words, llr, syndromes = all_words(10), rng.normal(size=(200, 10)), rng.integers(2, size=(200, 8))
    meets = np.all(syndromes_of(matrix, words)[None] == syndromes[:, None], axis=2)
    likeliest = words[np.where(meets, llr @ words.T, np.inf).argmin(axis=1)]
    np.testing.assert_array_equal(
        Decoder(matrix, max_iter=0, osd=True).decode(llr, syndromes).bits, likeliest
    )


@pytest.mark.parametrize("rule", RULES)
def test_ordered_statistics_save_frames_and_leave_the_others_alone(rule):
    words, llr, syndromes = transmit(CODE, 300, 0.8)
    plain, helped = (Decoder(CODE, rule, osd=osd).decode(llr, syndromes) for osd in (False, True))
    np.testing.assert_array_equal(syndromes_of(CODE, helped.bits), syndromes)
    assert helped.satisfied.all()
    np.testing.assert_array_equal(helped.bits[plain.satisfied], plain.bits[plain.satisfied])
    assert lost(helped, words) < 0.8 * lost(plain, words)


def test_llrs_or_a_syndrome_may_serve_all_frames():
    _, llr, syndromes = transmit(CODE, 40, 0.7)
    decoder = Decoder(CODE, osd=True)
    assert_same(decoder.decode(llr[0], syndromes), decoder.decode(np.tile(llr[0], (40, 1)), syndromes))
    assert_same(decoder.decode(llr, syndromes[0]), decoder.decode(llr, np.tile(syndromes[0], (40, 1))))
    assert_same(decoder.decode(llr[0]), decoder.decode(llr[:1], np.zeros((1, 120), bool)))
    assert decoder.decode(llr[:0]).bits.shape == decoder.decode(llr[0], syndromes[:0]).bits.shape == (0, 240)


@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.float16, ">f8"])
def test_any_signed_numbers_will_do(dtype):
    _, llr, syndromes = transmit(CODE, 5, 0.7)
    decoder = Decoder(CODE)
    given = np.asfortranarray(llr.round(), dtype), syndromes.astype(dtype)
    assert_same(decoder.decode(*given), decoder.decode(llr.round(), syndromes))


@pytest.mark.parametrize(
    "form",
    [np.ndarray.tolist, np.bool_, scipy.sparse.csr_matrix, scipy.sparse.csc_array, scipy.sparse.lil_array],
)
def test_the_forms_of_a_matrix(form):
    decoder = Decoder(form(HAMMING))
    assert decoder.shape == (3, 7)
    np.testing.assert_array_equal(decoder.nonzero(), HAMMING.nonzero())


def test_stored_zeros_empty_rows_and_empty_columns():
    matrix = scipy.sparse.csr_array(([1, 0, 1], [0, 1, 2], [0, 3, 3]), (2, 4))
    np.testing.assert_array_equal(Decoder(matrix).decode([-1, -1e-3, 5, 1e-3]).bits, [[0, 1, 0, 0]])
    assert matrix.nnz == 3
    np.testing.assert_array_equal(Decoder(np.zeros((0, 2)), osd=True).decode([-1.0, 1]).bits, [[1, 0]])


def test_it_is_a_part_of_programs_and_of_jitted_functions():
    _, llr, syndromes = transmit(CODE, 40, 0.7)
    decoder = Decoder(CODE, posteriors=True)
    expected = decoder.decode(-llr, syndromes)

    graph, program = plait.Graph(), plait.Program()
    columns = program.neg(graph.input("llr", np.float32, (240, 40)))
    for name, tensor in decoder.append(program, columns.T, graph.constant(syndromes)).items():
        graph.output(name, tensor.T if name == "bits" else tensor)
    outputs = plait.Engine(graph, program).evaluate({"llr": llr.T})
    assert_same(Decoded(**{**outputs, "bits": outputs["bits"].T}), expected)

    jitted = plait.jit(lambda x: vars(decoder.decode(-x, syndromes)))
    assert_same(Decoded(**jitted(llr)), expected)


def test_it_can_be_pickled():
    _, llr, syndromes = transmit(CODE, 40, 0.9)
    decoder = Decoder(CODE, max_iter=3, osd=True, scale=0.5, posteriors=True)
    assert_same(pickle.loads(pickle.dumps(decoder)).decode(llr, syndromes), decoder.decode(llr, syndromes))


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("device", ["cpu", "reference"])
def test_the_first_bad_value_is_named_and_the_decoder_goes_on(rule, device):
    decoder = Decoder(HAMMING, rule, device=device, threads=2)
    llr, syndromes = np.ones((500, 7)), np.zeros((500, 3), int)
    llr[[301, 499], 6] = np.nan
    with pytest.raises(plait.InputError, match="LLR of bit 6 in frame 301 is NaN"):
        decoder.decode(llr, syndromes)
    for bad in (2, -1, 256, 0.5, np.nan):
        with pytest.raises(plait.InputError, match="syndrome of check 1 in frame 1 is neither 0 nor 1"):
            decoder.decode(llr[0], [[0, 0, 0], [0, bad, 0]])
    assert decoder.decode(np.nan_to_num(llr), syndromes).satisfied.all()


@pytest.mark.parametrize(
    ("llr", "syndrome", "message"),
    [
        (np.ones((7, 2)), None, r"llr must have the shape \[frames, 7\] or \[7\].* not \[7, 2\]"),
        (np.ones((1, 1, 7)), None, "llr must have the shape"),
        (1.0, None, "llr must have the shape"),
        (np.ones(7), np.ones((2, 7)), r"syndrome must have the shape \[frames, 3\]"),
        (np.ones((4, 7)), np.ones((2, 3)), "LLRs for 4 frames, but syndromes for 2"),
        (np.ones(7, np.uint8), None, "signed numbers, not uint8"),
        (np.ones(7, np.uint32), None, "signed numbers, not uint32"),
        (np.ones(7, complex), None, "llr holds complex"),
    ],
)
def test_bad_frames(llr, syndrome, message):
    with pytest.raises(plait.InputError, match=message):
        Decoder(HAMMING).decode(llr, syndrome)


@pytest.mark.parametrize(
    ("matrix", "keywords", "message"),
    [
        (2 * HAMMING, {}, r"H\[0, 0\] is 2; take it modulo 2"),
        (scipy.sparse.coo_array(([1, 1], ([0, 0], [1, 1]))), {}, r"H\[0, 1\] is 2"),
        ([1, 1], {}, "must be a matrix"),
        (np.ones((2, 0)), {}, "from 1 to .* columns"),
        (HAMMING, {"rule": "ms"}, "rule must be one of 'min_sum', 'sum_product'"),
        (HAMMING, {"max_iter": -1}, "max_iter=-1 is out of range"),
        (HAMMING, {"osd": 2}, "osd must be True or False"),
        (HAMMING, {"scale": 0}, "scale must be above 0"),
        (HAMMING, {"scale": 0.5, "rule": "sum_product"}, "only the rule min_sum has a scale"),
        (HAMMING, {"device": "abacus"}, "abacus"),
    ],
)
def test_bad_decoders(matrix, keywords, message):
    with pytest.raises(plait.InputError, match=message):
        Decoder(matrix, **keywords)


# A point of each of AFF3CT's curves for sum-product: Eb/N0 in dB, and the frame error rate.
@pytest.mark.parametrize(
    ("name", "decibels", "rate", "frames"),
    [
        ("CCSDS_64_128", 3, 4.96e-2, 8000),
        ("WIMAX_288_576", 2, 1.72e-2, 8000),
        ("MACKAY_4000_8000", 1.4, 0.498, 64),
    ],
)
@pytest.mark.parametrize("rule", RULES)
def test_it_is_within_a_fifth_of_a_decibel_of_published_curves(shared, name, decibels, rate, frames, rule):
    decoder = Decoder(shared / f"data/graphs/ldpc/{name}.alist", rule)
    matrix = scipy.sparse.csr_array((np.ones(len(decoder.nonzero()[0]), int), decoder.nonzero()))
    words, llr, syndromes = transmit(matrix, frames, 10 ** (-(decibels + 0.2) / 20))
    assert lost(decoder.decode(llr, syndromes), words) < rate * frames
