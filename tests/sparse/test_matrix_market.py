import gzip
import io
import re

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from sparse_samples import scattered, vectors

import plait
from plait.sparse import Matrix

CLEAN = "%%MatrixMarket matrix coordinate real symmetric\n% a note\n3 3 3\n1 1 1500.0\n3 1 -0.025\n2 2 4\n"


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "é.mtx").write_bytes(content.encode() if isinstance(content, str) else content)
        return Matrix(tmp_path / "é.mtx").to_scipy().toarray()

    return read


@pytest.mark.parametrize("storage", [sp.coo_array, np.asarray])
@pytest.mark.parametrize("symmetry", ["general", "symmetric", "skew-symmetric", "hermitian"])
@pytest.mark.parametrize("dtype", [int, float, complex])
def test_reads_what_scipy_writes(read, dtype, symmetry, storage):
    dense = vectors(5, 5, dtype=dtype)
    dense = (
        dense
        + {"general": 0, "symmetric": dense.T, "skew-symmetric": -dense.T, "hermitian": dense.conj().T}[
            symmetry
        ]
    )
    scipy.io.mmwrite(text := io.BytesIO(), storage(dense), symmetry=symmetry)
    np.testing.assert_array_equal(read(text.getvalue()), dense)


@pytest.mark.parametrize("name", ["a.mtx", "a.mtx.gz"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex128])
def test_scipy_reads_back_every_bit(tmp_path, dtype, name):
    source = (scattered(20, 30, 3) * vectors(1, dtype=dtype)[0]).astype(dtype)
    Matrix(source).write(tmp_path / name)
    np.testing.assert_array_equal(
        scipy.io.mmread(tmp_path / name, spmatrix=False).toarray(), source.toarray()
    )


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.upper().rstrip(),
        "\n " + CLEAN.replace(" ", " \t").replace("\n", " \n\n  "),
        CLEAN[1:] + "% the end",
        CLEAN.replace("1500.0", "+1.5D+03").replace("-0.025", "-.25d-1").replace(" 4", " 0.4+001 % four"),
        CLEAN.replace("3 1 -", "1 3 -"),
        CLEAN.replace("3 3 3", "3 3 5").replace("2 2 4", "2 2 3\n2 2 1\n3 3 1e-999"),
        gzip.compress(CLEAN[:60].encode(), mtime=0) + gzip.compress(CLEAN[60:].encode(), mtime=0),
        "%%MatrixMarket matrix array real symmetric\n3 3\n1500 0 -0.025\n4 0\n0",
    ],
)
def test_files_as_people_save_them(read, content):
    assert read(content).tolist() == [[1500, 0, -0.025], [0, 4, 0], [-0.025, 0, 0]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "line 1: the file is empty"),
        (CLEAN.partition("\n")[2], "line 1: the banner is missing"),
        (CLEAN.replace("real", "quaternion"), 'line 1: the banner\'s field is "quaternion"'),
        (CLEAN.replace("3 3 3", "3 4 3"), "line 3: a matrix with a symmetry must be square"),
        (CLEAN.replace("3 3 3", "3 3 1000000000000"), "line 6: the file ends after 3 of the 1000000000000"),
        (CLEAN.replace("3 3 3", "3 3 2"), "line 6: there are more entries than the 2"),
        (CLEAN.replace("\n", "\r\n").replace("3 1", "0 1"), "line 5: 0 is out of range for a row index"),
        (CLEAN.replace(" -0.025", ""), "line 5: the line ends where a value should be"),
        (CLEAN.replace("-0.025", "-0,025"), "line 5: .*decimals take a point"),
        (CLEAN.replace("-0.025", "1 2"), 'line 5: unexpected "2"'),
        (CLEAN.replace("-0.025", "1e999"), "line 5: .*too large"),
        (CLEAN.replace("-0.025", "1e"), "line 5: expected a value"),
        (CLEAN.replace("real", "pattern"), "line 4: unexpected"),
        (CLEAN.replace("symmetric", "skew-symmetric"), "line 4: the diagonal"),
        (CLEAN.replace("2 2 4", "1 3 -0.025"), r"line 1: .*both \(3, 1\) and \(1, 3\)"),
        ("%%MatrixMarket matrix array real general\n2 2\n1 2\n3 4\n", "line 3: this looks like a row"),
        ("%%MatrixMarket matrix array real symmetric\n3 3\n4\n1 5\n2 3 6", "line 5: this looks like a row"),
        (CLEAN.encode("utf-16"), "the text is UTF-16"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "the gzipped data is truncated"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-8] + bytes(8), "the gzipped data is corrupt"),
    ],
)
def test_refusals_name_the_file_and_line(read, content, message):
    with pytest.raises(plait.InputError, match=f"é.mtx: {message}"):
        read(content)


def test_published_symmetric_files_equal_their_general_twins(data):
    twins = list((data / "matrix_market_tests").glob("symmetry*/*_general.mtx"))
    assert len(twins) >= 8
    for twin in twins:
        ours = Matrix(str(twin).replace("_general", "")).to_scipy().toarray()
        np.testing.assert_array_equal(ours, Matrix(twin).to_scipy().toarray())
        np.testing.assert_array_equal(ours, sp.coo_array(scipy.io.mmread(twin, spmatrix=False)).toarray())


def test_published_broken_files_are_refused(data):
    files = list((data / "matrix_market_tests/invalid").iterdir())
    assert len(files) >= 30
    for file in files:
        with pytest.raises(plait.InputError, match=re.escape(file.name) + r": line \d+: "):
            Matrix(file)


def long_file(end):
    """Long enough for several threads, with some lines that only the general reader takes."""
    lower = sp.coo_array(sp.tril(scattered(9000, 9000, 12)))
    lines = [
        f"{i + 1} {j + 1} {x!r}" for i, j, x in zip(lower.row, lower.col, lower.data.tolist(), strict=True)
    ]
    lines[::7] = [f"\t{line} % a note{end}{end}" for line in lines[::7]]
    lines[3::5] = [f"  {line}{end}" for line in lines[3::5]]
    return lower, ["%%MatrixMarket matrix coordinate real symmetric", f"9000 9000 {lower.nnz}", *lines]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_threads_share_a_long_file(tmp_path, end):
    lower, lines = long_file(end)
    (tmp_path / "a.mtx").write_bytes(end.join(lines).encode())
    whole = sp.csr_array(lower + sp.tril(lower, -1).T)
    for threads in (1, 2, 5):
        matrix = Matrix(tmp_path / "a.mtx", threads=threads)
        assert (matrix.to_scipy() != whole).nnz == 0
        matrix.write(tmp_path / f"{threads}.mtx")
    assert (scipy.io.mmread(tmp_path / "5.mtx", spmatrix=False) != whole).nnz == 0
    assert len({(tmp_path / f"{threads}.mtx").read_bytes() for threads in (1, 2, 5)}) == 1


def test_threads_name_the_first_fault_of_a_long_file(tmp_path):
    _, lines = long_file("")
    for content, message in [
        ([*lines[:20_000], "1 9001 1", *lines[20_001:-1], "1 1 x"], "line 20001: 9001 is out of range"),
        ([*lines, "1 1 1", ""], f"line {len(lines) + 1}: there are more entries"),
        ([*lines[:-1], ""], f"line {len(lines) - 1}: the file ends after"),
    ]:
        (tmp_path / "a.mtx").write_text("\n".join(content))
        with pytest.raises(plait.InputError, match=message):
            Matrix(tmp_path / "a.mtx", threads=4)
