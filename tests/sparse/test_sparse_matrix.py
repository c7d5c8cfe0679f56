import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as spla
from sparse_samples import poisson, scattered, vectors

import plait
from plait.sparse import Matrix, SparsityPattern, Vector


def with_values(pattern):
    matrix = sp.csr_array(pattern, dtype=float).sorted_indices()
    matrix.data = vectors(matrix.nnz)
    return matrix


def arrow(size):
    matrix = sp.lil_array(sp.eye_array(size))
    matrix[0, :] = matrix[:, 0] = 1
    return with_values(matrix)


def stored_zeros():
    matrix = with_values(poisson(9))
    matrix.data[::3] = 0
    return matrix


LENGTHS = np.random.default_rng(0).zipf(1.8, 3000).clip(0, 5000) - 1
# Each with a part of the format that it must get.
SAMPLES = {
    "grid": (lambda: with_values(poisson(21, 3)), "diagonal slices"),
    "constant grid": (lambda: poisson(19, 3), "diagonal slices"),
    "ragged": (lambda: scattered(700, 700, np.arange(700) % 13), "16-bit slices"),
    "wide": (lambda: scattered(300, 200_000, 6), "32-bit slices"),
    "tall": (lambda: scattered(1000, 3, 2), "16-bit slices"),
    "power law": (lambda: scattered(3000, 9000, LENGTHS), "CSR pieces"),
    "arrow": (lambda: arrow(5000), "CSR pieces"),
    "empty rows": (lambda: scattered(600, 50, 4 * (np.arange(600) % 7 == 3)), "slices"),
    "stored zeros": (stored_zeros, "slices"),
    "one entry": (lambda: sp.csr_array([[2.0]]), "slices"),
    "no entries": (lambda: sp.csr_array((5, 9)), "empty"),
    "no rows": (lambda: sp.csr_array((0, 4)), "empty"),
    "no columns": (lambda: sp.csr_array((4, 0)), "empty"),
}


def assert_close(actual, expected, magnitudes, dtype):
    assert actual.dtype == dtype
    assert actual.shape == expected.shape
    assert np.all(abs(actual - expected) <= 32 * np.finfo(dtype).eps * magnitudes)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.complex128])
@pytest.mark.parametrize("device", ["cpu", "reference"])
@pytest.mark.parametrize("name", SAMPLES)
def test_products_match_scipy(name, device, dtype):
    source = SAMPLES[name][0]().astype(dtype)
    source.data[:] = source.data * vectors(source.nnz, dtype=dtype, seed=5)
    matrix, exact = Matrix(source, device=device), source.astype(np.result_type(dtype, float))
    for tail in [(), (1,), (3,), (21,)] if source.shape[1] < 10_000 else [(), (2,)]:
        x, y = vectors(source.shape[1], *tail, dtype=dtype), vectors(source.shape[0], *tail, dtype=dtype)
        forward, backward = abs(exact) @ abs(x) + abs(y), abs(exact.T) @ abs(y) + abs(x)
        assert_close(matrix @ x, exact @ x, forward, dtype)
        assert_close(y.T @ matrix, (exact.T @ y).T, backward.T, dtype)
        matrix.vmult_add(dst := y.copy(), x)
        assert_close(dst, y + exact @ x, forward, dtype)
        matrix.Tvmult_add(dst := x.copy(), y)
        assert_close(dst, x + exact.T @ y, backward, dtype)
        norm = matrix.residual(dst := np.empty_like(y), x, y)
        assert_close(dst, y - exact @ x, forward, dtype)
        assert norm == pytest.approx(np.linalg.norm(y - exact @ x), rel=100 * float(np.finfo(dtype).eps))


@pytest.mark.parametrize("name", SAMPLES)
def test_formats_read_back_and_have_scipys_norms(name):
    make, part = SAMPLES[name]
    source = make()
    matrix = Matrix(source)
    assert part in matrix.describe()
    for ours, theirs in zip(matrix.to_csr(), (source.data, source.indices, source.indptr), strict=True):
        np.testing.assert_array_equal(ours, theirs)
    assert (matrix.m(), matrix.n(), matrix.n_nonzero_elements()) == (*source.shape, source.nnz)
    assert matrix.l1_norm() == pytest.approx(abs(source).sum(axis=0).max(initial=0))
    assert matrix.linfty_norm() == pytest.approx(abs(source).sum(axis=1).max(initial=0))
    assert matrix.frobenius_norm() == pytest.approx(np.linalg.norm(source.data))
    entries = source.tocoo()
    for row, column, value in list(zip(entries.row, entries.col, entries.data, strict=True))[::37]:
        assert matrix.get(row, column) == value
    if source.nnz > 1000:
        assert matrix.nbytes <= 1.5 * (12 * source.nnz + 4 * source.shape[0])


@pytest.mark.parametrize("name", ["grid", "ragged", "wide", "power law", "stored zeros"])
def test_nan_and_infinity_reach_only_the_rows_that_have_their_columns(name):
    source = SAMPLES[name][0]()
    x = vectors(source.shape[1])
    x[::11], x[5::50] = np.inf, np.nan
    for operand in (x, np.stack([x] * 5, 1)):
        np.testing.assert_allclose(Matrix(source) @ operand, source @ operand, atol=1e-12)


@pytest.mark.parametrize("name", ["grid", "power law", "arrow"])
def test_threads_change_no_bit(name):
    source = SAMPLES[name][0]()
    x, y = vectors(source.shape[1]), vectors(source.shape[0])
    one, many = Matrix(source, threads=1), Matrix(source, threads=5)
    np.testing.assert_array_equal(one @ x, many @ x)
    assert (
        one.matrix_scalar_product(y, x) == many.matrix_scalar_product(y, x) == pytest.approx(y @ source @ x)
    )


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.complex128, np.complex64])
@pytest.mark.parametrize("order", ["any", "by row", "by column", "sorted"])
def test_many_triplets_give_one_matrix_on_any_threads(order, dtype):
    """Integers, so that every sum is exact. The first row is long, and the last ones are empty."""
    rng = np.random.default_rng(0)
    rows, columns = rng.integers(-200, 3000, 120_000).clip(0), rng.integers(0, 700, 120_000)
    values = np.round(8 * vectors(len(rows), dtype=dtype))
    expected = sp.csr_array((values, (rows, columns)), shape=(3100, 700))
    keys = {"any": 0 * rows, "by row": rows, "by column": columns, "sorted": 700 * rows + columns}
    places = np.argsort(keys[order], kind="stable")
    for threads in (1, 3):
        matrix = Matrix.from_triplets(
            rows[places], columns[places], values[places], (3100, 700), threads=threads
        )
        for ours, theirs in zip(
            matrix.to_csr(), (expected.data, expected.indices, expected.indptr), strict=True
        ):
            np.testing.assert_array_equal(ours, theirs)
    matrix.set_values(new := np.round(8 * vectors(expected.nnz, dtype=dtype, seed=2)))
    expected.data[:] = new
    x = np.round(8 * vectors(700, dtype=np.result_type(dtype, np.complex64)))
    np.testing.assert_array_equal(matrix @ x, expected @ x, strict=True)


@pytest.mark.parametrize("unit", [1, 1j])
def test_a_few_triplets_in_many_columns(unit):
    far = 30_000_000
    matrix = Matrix.from_triplets([1, 0, 1, 1], [far, 7, 2, far], unit * np.array([1, 2, 4, 8]), (2, far + 1))
    assert [each.tolist() for each in matrix.to_csr()] == [
        [2 * unit, 4 * unit, 9 * unit],
        [7, 2, far],
        [0, 1, 3],
    ]


def test_a_complex_factor_leaves_bare_values_ambiguous():
    matrix = Matrix.from_triplets([1, 0], [0, 1], [1j, 2], (2, 2))
    matrix *= 1j
    assert matrix.to_csr()[0].tolist() == [2j, -1]
    with pytest.raises(plait.InputError, match="ambiguous"):
        matrix.set_values([1, 2])


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_values_that_repeat_and_then_do_not(dtype):
    """Integers, so that every product is exact."""
    source = poisson(17, 3).astype(dtype)
    matrix, x = Matrix(source), np.round(8 * vectors(17**3, dtype=dtype))

    def check():
        np.testing.assert_array_equal(matrix @ x, source @ x)
        np.testing.assert_array_equal(x @ matrix, x @ source)

    check()
    for row in (17 * 18, 17 * 18 + 8, 4000, 17**3 - 1):
        source[row, row] = 5
        matrix.set(row, row, 5)
        check()
    for values in (np.arange(source.nnz) % 56, np.arange(source.nnz) % 1009, np.ones(source.nnz)):
        source.data[:] = values
        matrix.set_values(values)
        check()


@pytest.mark.parametrize("per_row", [6, np.random.default_rng(0).zipf(1.9, 60_000).clip(0, 9000)])
def test_columns_scattered_far_beyond_a_cache(per_row):
    source, x = scattered(60_000, 400_000, per_row), vectors(400_000)
    assert_close(Matrix(source) @ x, source @ x, abs(source) @ abs(x), np.float64)


def test_a_pattern_is_filled_entry_by_entry():
    pattern = SparsityPattern(3, 4)
    pattern.add([0, 2, 2], [1, 3, 0])
    pattern.add(0, 1)
    pattern.compress()
    matrix = Matrix(pattern)
    matrix.set(2, 3, 5)
    matrix.add(2, 3, 1)
    matrix.add(0, 1, -2)
    assert matrix.to_scipy().toarray().tolist() == [[0, -2, 0, 0], [0, 0, 0, 0], [0, 0, 0, 6]]
    assert (matrix.nnz, matrix.get(1, 1)) == (3, 0)
    with pytest.raises(plait.InputError, match="not in the matrix's pattern"):
        matrix.set(1, 1, 1)


def test_repeats_are_summed_from_any_source():
    rows, columns, values = [1, 0, 1, 1], [2, 0, 0, 2], [1, 2, 3, 4]
    for matrix in (
        Matrix.from_triplets(rows, columns, values, (2, 3)),
        Matrix.from_csr([2, 1, 3, 4], np.array([0, 2, 0, 2], np.uint8), [0, 1, 4], (2, 3)),
        Matrix(sp.coo_matrix((values, (rows, columns)))),
        Matrix(np.array([[2, 0, 0], [3, 0, 5]])),
    ):
        assert [part.tolist() for part in matrix.to_csr()] == [[2, 3, 5], [0, 0, 2], [0, 1, 3]]


def test_narrow_integers_are_summed_as_floats():
    assert Matrix(sp.coo_array((np.int8([100, 100]), ([0, 0], [0, 0])))).get(0, 0) == 200


def test_scipy_and_pickle_take_a_matrix():
    source, b = scattered(30, 10, 5) * (1 + 2j), vectors(30, dtype=complex)
    matrix = pickle.loads(pickle.dumps(Matrix(source)))
    np.testing.assert_allclose(matrix.T @ Vector(b), source.T @ b)
    x = spla.lsqr(matrix, b, atol=1e-12, btol=1e-12)[0]
    np.testing.assert_allclose(x, np.linalg.lstsq(source.toarray(), b)[0], atol=1e-8)


def test_changes_reach_the_transpose_and_no_copy():
    source = scattered(40, 30, 3)
    matrix, y = Matrix(source), vectors(40)
    before, twin = y @ matrix, copy.copy(matrix)
    matrix *= 6
    matrix /= 3
    np.testing.assert_allclose(y @ matrix, 2 * before)
    matrix.set_values(-source.data)
    np.testing.assert_allclose(y @ matrix, -before)
    np.testing.assert_array_equal(y @ twin, before)


def test_vectors_may_be_on_the_device_overlap_be_strided_or_be_complex():
    source, x = poisson(20), vectors(400)
    matrix = Matrix(source)
    vector = Vector(x)
    matrix.vmult(vector, vector)
    matrix.Tvmult_add(vector, x)
    np.testing.assert_allclose(vector.read(), 2 * source @ x)
    both = np.concatenate([x, x])
    matrix.vmult(both[100:500], both[:400])
    np.testing.assert_allclose(both[100:500], source @ x)
    matrix.vmult(both[::2], x)
    np.testing.assert_allclose(both[::2], source @ x)
    np.testing.assert_allclose(matrix @ (x * (1 + 2j)), source @ x * (1 + 2j))


@pytest.mark.parametrize("scale", [1e200, 1e-200])
def test_norms_survive_extreme_scales(scale):
    matrix = Matrix(np.diag([3 * scale, 4 * scale]))
    assert matrix.frobenius_norm() / scale == pytest.approx(5)
    assert matrix.residual(np.empty(2), np.ones(2), np.zeros(2)) / scale == pytest.approx(5)


def test_callers_share_a_matrix():
    matrix, x = Matrix(poisson(60)), vectors(3600)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda i: x @ matrix if i % 2 else matrix @ x, range(64)))
    assert all(np.allclose(result, poisson(60) @ x) for result in results)


@pytest.mark.parametrize(
    ("work", "message"),
    [
        (lambda a: a @ np.ones(5), r"must be float64 \[3\] or \[3, k\] to go with a 2x3 matrix"),
        (lambda a: a.vmult(np.ones(3), np.ones(3)), r"dst must be float64 \[2\]"),
        (lambda a: a.vmult(np.ones(2, np.float32), np.ones(3)), "dst must be float64"),
        (lambda a: a.vmult(np.ones(2), np.ones(3) * 1j), "complex"),
        (lambda a: a.set_values([1]), "one for each entry"),
        (lambda a: a.get(2, 0), "outside a 2x3 matrix"),
        (lambda a: a.__itruediv__(0), "divided by 0"),
        (lambda a: Matrix.from_triplets([0], [3], [1], (2, 3)), "element 0 of the columns is 3"),
        (lambda a: Matrix.from_triplets([0.5], [0], [1], (2, 3)), "must be integers"),
        (lambda a: Matrix.from_csr([1, 1], [0, 1], [0, 2, 1], (2, 3)), "row starts must rise"),
        (lambda a: Matrix.from_triplets([], [], [], (2**31, 1)), "limit"),
        (lambda a: Matrix.from_triplets([], [], [], (10**8, 1), max_memory=2**20), "past the limit of 1"),
        (lambda a: Matrix(np.array([[1e300]]), dtype="float32"), "too large for float32"),
        (lambda a: Matrix(sp.csc_array([[1.0, 2], [3, 4]])).set_values([1, 3, 2, 4]), "ambiguous"),
        (lambda a: Matrix.from_triplets([1, 0], [0, 1], [1, 2], (2, 2)).set_values([1, 2]), "ambiguous"),
        (lambda a: Matrix(7), "made from"),
        (lambda a: Matrix(a, device="abacus"), "abacus"),
    ],
)
def test_refusals(work, message):
    with pytest.raises(plait.InputError, match=message):
        work(Matrix(np.ones((2, 3))))


def test_columns_may_be_empty_unsorted_and_repeated():
    arrays = np.array([1.0, 2, 3, 4, 5]), np.array([2, 0, 2, 1, 0]), np.array([0, 3, 3, 5, 5])
    matrix = Matrix(sp.csc_array(arrays, shape=(3, 4)))
    np.testing.assert_array_equal(matrix @ np.eye(4), [[2, 0, 5, 0], [0, 0, 4, 0], [4, 0, 0, 0]])


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex64])
def test_the_diagonal_of_long_rows_and_of_padded_ones(dtype):
    source = sp.lil_array(scattered(5000, 5000, 25) + sp.eye_array(5000))
    source[[7, 4999]] = vectors(2, 5000)
    source = sp.csr_array(source * (1 + 2j if dtype == np.complex64 else 1), dtype=dtype)
    np.testing.assert_array_equal(Matrix(source).diagonal(), source.diagonal())
