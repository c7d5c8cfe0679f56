import numpy as np
import pytest

WORD = [1, 1, 1, 0, 0, 0, 0]


@pytest.fixture
def code(plait):
    """Hamming's, and a last check that repeats the first."""
    rows = ["0 -1 0 -1 0 -1 0", "-1 0 0 -1 -1 0 0", "-1 -1 -1 0 0 0 0", "0 -1 0 -1 0 -1 0"]
    (plait.folder / "code.qc").write_text("\n".join(["7 4 1", *rows]))
    return "code.qc"


def test_it_prints_or_writes_the_bits(plait, code):
    llr = plait.array([[1, -4, -4, 4, 4, 4, 4], [4, 4, 4, -1, 4, 4, 4]])
    assert plait("decode", code, llr).stdout.splitlines()[1:] == ["1110000", "0000000"]
    answer = plait.json("decode", code, llr, "-o", "bits.npy", "--posteriors", "soft.npy")
    assert (answer["frames"], answer["unsatisfied"], answer["iterations"]) == (2, [], [1, 1])
    np.testing.assert_array_equal(np.load(plait.folder / "bits.npy"), [WORD, [0] * 7])
    np.testing.assert_array_equal(np.load(plait.folder / "soft.npy") < 0, [WORD, [0] * 7])


def test_a_syndrome_that_cannot_be_met_is_no_trustworthy_answer(plait, code):
    syndromes = plait.array([[1, 0, 0, 1], [1, 0, 0, 0]], "syndromes.npy")
    done = plait("decode", code, plait.array(np.ones(7)), "--syndrome", syndromes, "--osd", status=3)
    assert done.stdout.splitlines()[1] == "1000000"
    assert done.stdout.splitlines()[2].endswith(" unsatisfied")
    assert "1 of 2 frames fail their checks, of which the first is frame 1" in done.stderr


def test_refusals(plait, code):
    assert "bit 0 in frame 0 is NaN" in plait.refusal("decode", code, plait.array(np.full(7, np.nan)))
    assert "[frames, 7] or [7]" in plait.refusal("decode", code, plait.array(np.ones(8)))
    assert "complex" in plait.refusal("decode", code, plait.array(np.ones(7, complex)))
    for option in ("-o", "--posteriors"):
        assert "would overwrite" in plait.refusal("decode", code, plait.array(np.ones(7)), option, "x.npy")
