import inspect

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as sla
from sparse_samples import convection, vectors

import plait
from plait.sparse import factorized, splu, spsolve

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("name", ["spsolve", "splu", "factorized"])
def test_the_arguments_are_scipys(name):
    def parameters(function):
        return [(each.name, each.default) for each in inspect.signature(function).parameters.values()]

    assert parameters(getattr(plait.sparse, name)) == parameters(getattr(sla, name))


@pytest.mark.parametrize("shape", [(81,), (81, 1), (81, 4)])
@pytest.mark.parametrize(
    ("own", "given"), [("f8", "f8"), ("f4", "f4"), ("f4", "f8"), ("f8", "c16"), ("c8", "f8"), ("f8", "i8")]
)
@pytest.mark.parametrize("form", [sp.csc_array, sp.csr_matrix])
def test_spsolve_gives_scipys_values_shape_and_type(form, own, given, shape):
    matrix, b = (
        form(convection(9).astype(own)),
        (10 * vectors(*shape, dtype=complex if "c" in given else float)).astype(given),
    )
    x, expected = spsolve(matrix, b), sla.spsolve(matrix, b)
    assert (x.shape, x.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(x, expected, atol=1e3 * np.finfo(x.dtype).eps)


@pytest.mark.parametrize("form", [sp.csc_array, sp.csr_array, sp.csc_matrix])
def test_a_sparse_block_gives_a_sparse_solution(form):
    matrix = form(convection(5))
    inverse = spsolve(matrix, form(sp.eye_array(25)))
    assert type(inverse) is form
    np.testing.assert_allclose(inverse.toarray(), np.linalg.inv(matrix.toarray()), atol=1e-14)
    np.testing.assert_allclose(spsolve(matrix, matrix[:, [3]]), np.eye(25)[3], atol=1e-14)


@pytest.mark.parametrize("trans", ["N", "T", "H"])
def test_splu_solves_as_superlu_does(trans):
    matrix = sp.csc_array(convection(9) + 1j * sp.triu(convection(9), 1))
    factors, b = splu(matrix, permc_spec="COLAMD", diag_pivot_thresh=0.1), vectors(81, 3, dtype=complex)
    assert factors.shape == (81, 81)
    np.testing.assert_allclose(factors.solve(b, trans), sla.splu(matrix).solve(b, trans), atol=1e-12)


def test_factorized_serves_as_an_operator():
    matrix = sp.csc_array(convection(9) + convection(9).T)
    inverse = sla.LinearOperator(matrix.shape, factorized(matrix), dtype=float)
    lowest = sla.eigsh(matrix, 2, sigma=0, OPinv=inverse, return_eigenvectors=False)
    np.testing.assert_allclose(np.sort(lowest), np.linalg.eigvalsh(matrix.toarray())[:2])


def test_inverse_iteration_at_an_eigenvalue_finds_its_vector():
    matrix = convection(9) + convection(9).T
    values, modes = np.linalg.eigh(matrix.toarray())
    with pytest.warns(plait.ConvergenceWarning):
        x = splu(matrix - values[0] * sp.eye_array(81)).solve(np.ones(81))
    assert abs(x @ modes[:, 0]) == pytest.approx(np.linalg.norm(x))
    assert np.linalg.norm(x) > 1e10


@pytest.mark.parametrize("rows", [[[1.0, 2], [2, 4]], [[1.0, 2], [0, 0]]])
def test_a_singular_matrix_is_met_as_scipy_meets_it(rows):
    matrix = sp.csc_array(rows)
    with pytest.warns(sla.MatrixRankWarning):
        assert np.isnan(spsolve(matrix, [1, 1])).all()
    with pytest.raises(RuntimeError, match="exactly singular"):
        splu(matrix)


@pytest.mark.parametrize(
    ("work", "message"),
    [
        (lambda: spsolve(sp.eye_array(2, 3), [1, 1]), "must be square"),
        (lambda: spsolve(sp.eye_array(2), [1, 1, 1]), "must have 2 rows"),
        (lambda: splu(sp.eye_array(2), permc_spec="best"), "permc_spec must be one of"),
        (lambda: splu(sp.eye_array(2)).solve([1, 1], "C"), "trans must be"),
    ],
)
def test_bad_arguments_are_value_errors(work, message):
    with pytest.raises(ValueError, match=message):
        work()
