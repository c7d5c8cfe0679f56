"""New matrices from old ones, blocks of vectors, and the blocks of elements, beside SciPy's."""

import numpy as np
import pytest
import scipy.sparse as sp
from sparse_samples import beam, poisson, scattered, triangles, vectors

import plait
from plait.sparse import Matrix, SparsityPattern

SAMPLES = {
    "grid": poisson(22, 3),
    "wide stencil": poisson(12, 3) @ poisson(12, 3),
    "mesh": triangles(50),
    "solid": beam(12, 5, 5)[0],
    "hubs": scattered(3000, 3000, np.where(np.arange(3000) % 700 == 5, 2500, np.arange(3000) % 4)),
    "tiny": scattered(5, 5, 2),
    "empty": sp.csr_array((4, 4)),
}


def assert_same(matrix, expected, tolerance=1e-13):
    own = matrix.to_scipy()
    assert (own.shape, own.dtype) == (expected.shape, expected.dtype)
    assert own.has_canonical_format
    assert abs(own - expected).max() <= tolerance * abs(expected).max()
    x = vectors(expected.shape[1])
    np.testing.assert_allclose(matrix @ x, expected @ x, atol=100 * tolerance * abs(expected).max())


@pytest.mark.parametrize("name", SAMPLES)
def test_products_and_sums(name):
    a = SAMPLES[name]
    b = scattered(*a.shape, 2, seed=3)
    own, other = Matrix(a, threads=3), Matrix(b)
    assert_same(own @ own, a @ a)
    assert_same(own @ other, a @ b)
    assert_same(b @ own.T, b @ a.T)
    assert_same(own + other, a + b)
    assert_same(b - own, b - a)
    assert_same(sum([own, 2 * own, Matrix(a) / 4]), 3.25 * a)
    assert_same(-own.T, -a.T)
    assert_same(own, a)
    np.testing.assert_array_equal(own.diagonal(), a.diagonal())
    np.testing.assert_array_equal((own @ own).to_csr()[0], (Matrix(a, threads=1) @ own).to_csr()[0])
    plait.sparse.Solver(own @ own, method="lsqr").update(Matrix((own @ own).to_scipy()))


def test_shapes_and_types_follow_scipy():
    a, p = scattered(40, 40, 4), scattered(40, 7, 2)
    z = p + 1j * scattered(40, 7, 1, seed=2)
    assert_same(Matrix(z).T @ Matrix(a) @ z, z.T @ a @ z)
    assert_same(Matrix(p) * 2j + Matrix(z) / 1j, p * 2j + z / 1j)
    assert_same(
        np.float64(2) * Matrix(a.astype(np.float32)) @ p.astype(np.float32),
        (2 * a @ p).astype(np.float32),
        1e-6,
    )
    assert_same(Matrix(a.astype(np.float32)) + a, a.astype(np.float32) + a)
    for each in (z, z.T):
        np.testing.assert_array_equal(Matrix(each).diagonal(), each.diagonal())
    assert (Matrix(a) - a).nnz == a.nnz


def test_what_cannot_be_combined_is_refused():
    a = Matrix(scattered(4, 6, 2))
    for work, message in [
        (lambda: a @ a, "cannot multiply a 4x6 matrix of float64 and a 4x6"),
        (lambda: a + a.T, "cannot add a 4x6 matrix of float64 and a 6x4"),
        (lambda: a + 1, "adds only to another, not to int"),
        (lambda: a * a, "use @ for a product"),
        (lambda: a * np.inf, "cannot be multiplied by inf"),
        (lambda: a / 0, "cannot be divided by 0"),
    ]:
        with pytest.raises(plait.InputError, match=message):
            work()
    column = Matrix(np.ones((20_000, 1)), max_memory=50_000_000)
    with pytest.raises(plait.InputError, match="past the limit"):
        column @ column.T


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["mesh", "hubs", "tiny"])
def test_blocks_of_every_width(name, dtype):
    a = SAMPLES[name].astype(dtype)
    own = Matrix(a)
    for width in [*range(2, 19), 33, 65]:
        x = vectors(a.shape[1], width, dtype=dtype)
        x[3, 1] = np.inf
        np.testing.assert_allclose(own @ x, a @ x, atol=3e3 * np.finfo(dtype).eps)


def test_elements_are_added_as_blocks():
    elements, blocks = np.random.default_rng(0).integers(0, 300, (200, 6)), vectors(200, 6, 6)
    rows, columns = np.broadcast_arrays(elements[:, :, None], elements[:, None, :])
    pattern = SparsityPattern(300, 300)
    pattern.add(rows, columns)
    matrix = Matrix(pattern)
    before = matrix @ np.ones(300)
    for element, block in zip(elements, blocks, strict=True):
        matrix.add(element, element, block)
    expected = sp.csr_array((blocks.ravel(), (rows.ravel(), columns.ravel())), (300, 300))
    assert not before.any()
    assert_same(matrix, expected)
    row = elements[0, 0]
    absent = np.setdiff1d(range(300), expected[[row]].indices)[0]
    with pytest.raises(plait.InputError, match="not in the matrix's pattern"):
        matrix.add([row], [row, absent], [[1, 1]])
    with pytest.raises(plait.InputError, match="outside a 300x300 matrix"):
        matrix.add([row, -1], [row], [[1], [1]])
    with pytest.raises(plait.InputError, match="cannot have the shape"):
        matrix.add([row], [row], [1, 1])
    assert_same(matrix, expected)


def test_complex_factors_in_place_and_the_spellings_that_scipy_has():
    dense = np.array([[1, 2j], [0, 3]])
    matrix = Matrix(dense)
    matrix *= 1j
    matrix /= 2 + 2j
    np.testing.assert_allclose((matrix * np.array(2.0)).to_scipy().toarray(), dense * 1j / (1 + 1j))
    np.testing.assert_allclose(Matrix(dense).dot(Matrix(dense)).to_scipy().toarray(), dense @ dense)
    np.testing.assert_array_equal(Matrix(dense).T.diagonal(), [1, 3])
