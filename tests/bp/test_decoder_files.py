import gzip

import numpy as np
import pytest
from decoder_codes import lifted

import plait
from plait.bp import Decoder

BASE = [[0, -1, 1, 2], [2, 1, -1, 0]]
TEXT = "4 2 3\n\n0 -1 1 2\n2 1 -1 0\n"


def matrix_in(path):
    decoder = Decoder(path)
    matrix = np.zeros(decoder.shape, int)
    matrix[decoder.nonzero()] = 1
    return matrix


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("code.qc", TEXT.encode()),
        ("code.txt", TEXT.encode()),
        ("CODE.QC.gz", gzip.compress(TEXT.encode(), mtime=0)),
        ("windows.qc", b"\xef\xbb\xbf" + TEXT.replace("\n", " \r\n").replace(" ", "\t").encode()),
        ("commented.qc", f"# columns, rows, size\n{TEXT.strip()} # the last".encode()),
        ("punctured.qc", f"{TEXT}\n0 1 1 1\n".encode()),
        ("unreduced.qc", b"4 2 3\n3 -1 7 302\n2 1 -1 0\n"),
    ],
)
def test_a_quasi_cyclic_code(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    matrix = matrix_in(tmp_path / name)
    np.testing.assert_array_equal(matrix, lifted(BASE, 3))
    np.testing.assert_array_equal(matrix[0].nonzero()[0], [0, 7, 11])
    assert plait.bp.read(tmp_path / name).edge_count == 18


def test_an_entry_may_add_up_several_shifts(tmp_path):
    (tmp_path / "code.qc").write_text("2 1 5\n0&3 1\n")
    np.testing.assert_array_equal(matrix_in(tmp_path / "code.qc"), lifted([[0, 1]], 5) + lifted([[3, -1]], 5))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            "4 2\n0 -1 1 2\n2 1 -1 0\n",
            r"line 1: the first line \(columns, rows, size of a block\) must have 3",
        ),
        ("0 -1 1 2\n2 1 -1 0\n", "line 1: .*the number of columns"),
        ("2 4 3\n0 -1 1 2\n2 1 -1 0\n", "line 2: a row.* must have 2 numbers, but it has more"),
        ("4 2 3\n0 -1 1\n2 1 -1 0\n", "line 2: a row.* must have 4 numbers, but it ends sooner"),
        ("4 2 3\n0 -1 1 2\n", "declares 2 rows, but the file has only 1"),
        ("4 1 3\n0 -1 1 2\n2 1 -1 0\n", "line 3: .*puncturing pattern"),
        ("4 2 3\n0 -2 1 2\n2 1 -1 0\n", 'line 2: expected a shift of 0 or more, or -1 for none, not "-2"'),
        ("2 1 3\n1&4 0\n", "the shift 1 twice"),
        ("2 1 0\n0 0\n", "the size of a block"),
        ("2 1 1000000000\n0 0\n", "the size of a block"),
    ],
)
def test_bad_quasi_cyclic_files(tmp_path, content, message):
    (tmp_path / "code.qc").write_text(content)
    with pytest.raises(plait.InputError, match=message):
        Decoder(tmp_path / "code.qc")


def test_an_alist(tmp_path):
    (tmp_path / "code.alist").write_text("3 2\n2 2\n1 2 1\n2 2\n1 0\n1 2\n2 0\n1 2\n2 3\n")
    np.testing.assert_array_equal(matrix_in(str(tmp_path / "code.alist")), [[1, 1, 0], [0, 1, 1]])


def test_another_factor_graph_is_no_code(tmp_path):
    (tmp_path / "rules.cnf").write_text("p cnf 2 1\n1 -2 0\n")
    with pytest.raises(plait.InputError, match="no parity-check matrix"):
        Decoder(tmp_path / "rules.cnf")
