import inspect
import weakref

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as sla
from sparse_samples import convection, poisson, scattered, vectors

import plait
from plait.sparse import Matrix

METHODS = ["cg", "gmres", "bicgstab"]


def system(method, dtype=float):
    matrix = (poisson(9) if method == "cg" else convection(9)).astype(dtype)
    if matrix.dtype.kind == "c":
        upper = 0.1j * sp.triu(matrix, 1)
        matrix = sp.csr_array(matrix + upper + upper.conj().T + sp.eye_array(81), dtype=dtype)
    return matrix, vectors(81, dtype=complex if matrix.dtype.kind == "c" else float).astype(dtype)


def residual(matrix, x, b):
    return np.linalg.norm(b - matrix @ x) / np.linalg.norm(b)


@pytest.fixture
def without_scipys_loops(monkeypatch):
    for method in METHODS:
        monkeypatch.delattr(sla, method)


@pytest.mark.parametrize("method", METHODS)
def test_the_signatures_are_scipys(method):
    ours, theirs = (inspect.signature(getattr(module, method)).parameters for module in (plait.sparse, sla))
    assert [(p.name, p.kind, p.default) for p in ours.values()] == [
        (p.name, p.kind, p.default) for p in theirs.values()
    ]


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex64, np.complex128])
@pytest.mark.parametrize("jacobi", [False, True])
@pytest.mark.parametrize("method", METHODS)
def test_answers_are_scipys(method, jacobi, dtype):
    matrix, b = system(method, dtype)
    options = {"rtol": 1e-4, "M": sp.diags_array(1 / matrix.diagonal()) if jacobi else None}
    x, info = getattr(plait.sparse, method)(matrix, b, **options)
    expected, _ = getattr(sla, method)(matrix, b, **options)
    assert (info, x.dtype, x.shape) == (0, expected.dtype, expected.shape)
    assert residual(matrix, x, b) <= 1e-4
    np.testing.assert_allclose(x, expected, atol=1e-2)


@pytest.mark.usefixtures("without_scipys_loops")
@pytest.mark.parametrize(
    "form", [Matrix, sp.coo_matrix, sp.csr_array.toarray, lambda a: a.toarray().tolist()]
)
@pytest.mark.parametrize("method", METHODS)
def test_matrices_in_any_form_are_solved_by_plait(method, form):
    matrix, b = system(method)
    inverse = form(sp.csr_array(np.linalg.inv(matrix.toarray())))
    x, info = getattr(plait.sparse, method)(form(matrix), b[:, None], M=inverse, maxiter=1)
    assert (info, x.shape) == (0, (81,))
    assert residual(matrix, x, b) < 1e-12


@pytest.mark.parametrize("method", METHODS)
def test_operators_and_callbacks(method):
    matrix, b = system(method)
    inverse = sla.LinearOperator(matrix.shape, sla.spilu(matrix.tocsc()).solve)
    x, info = getattr(plait.sparse, method)(sla.aslinearoperator(matrix), b, M=inverse, rtol=1e-10)
    assert info == 0
    assert residual(matrix, x, b) <= 1e-10

    iterates = []
    options = {"callback_type": "x"} if method == "gmres" else {}
    x, info = getattr(plait.sparse, method)(
        matrix, b, callback=lambda x: iterates.append(x.copy()), **options
    )
    assert info == 0
    assert residual(matrix, iterates[-1], b) < 1e-4 < residual(matrix, iterates[0], b)


@pytest.mark.parametrize("method", METHODS)
def test_maxiter_counts_as_in_scipy(method):
    matrix, b = system(method)
    options = {"maxiter": 3, **({"restart": 2} if method == "gmres" else {})}
    with pytest.warns(plait.ConvergenceWarning, match="info is 3") as caught:
        x, info = getattr(plait.sparse, method)(matrix, b, **options)
    assert caught[0].filename == __file__
    expected, expected_info = getattr(sla, method)(matrix, b, **options)
    assert info == expected_info == 3
    np.testing.assert_allclose(x, expected, atol=1e-12)


@pytest.mark.parametrize("method", METHODS)
def test_tolerances_guesses_and_types(method):
    solve = getattr(plait.sparse, method)
    matrix, b = system(method)
    x, info = solve(matrix, 1e200 * b, rtol=0, atol=1e197)
    assert info == 0
    assert 1e-5 < np.linalg.norm(b - matrix @ (x / 1e200)) <= 1e-3

    exact = np.linalg.solve(matrix.toarray(), b)
    np.testing.assert_array_equal(solve(matrix, b, exact)[0], exact)
    inverse = np.linalg.inv(matrix.toarray())
    np.testing.assert_allclose(solve(matrix, b, "Mb", M=inverse, maxiter=0)[0], exact)
    np.testing.assert_array_equal(solve(matrix, 0 * b, b)[0], 0 * b)
    np.testing.assert_allclose(solve(matrix, 1j * b, rtol=1e-10)[0], 1j * exact, atol=1e-8)
    np.testing.assert_allclose(solve([[2, 0], [0, 4]], [2, 2])[0], [1, 0.5])
    assert solve(Matrix(matrix, dtype="float32"), b)[0].dtype == np.float64


def test_a_breakdown_of_bicgstab_is_negative():
    with pytest.warns(plait.ConvergenceWarning):
        assert plait.sparse.bicgstab(np.array([[0.0, 1], [-1, 0]]), [1, 0])[1] < 0


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((np.ones((2, 3)), [1, 1]), {}, r"A must have the shape \(2, 2\)"),
        ((np.eye(2), np.eye(2)), {}, "b must have the shape"),
        ((np.eye(2), [1, 1], [1]), {}, "x0 must have the shape"),
        ((np.eye(2), [1, np.nan]), {}, "not finite"),
        ((np.eye(2), [1, 1]), {"M": np.eye(3)}, "M must have the shape"),
        ((np.eye(2), [1, 1]), {"atol": -1}, "zero or more"),
        ((np.eye(2), [1, 1]), {"restart": 0}, "restart must be 1 or more"),
        ((np.eye(2), [1, 1]), {"callback_type": "y"}, "callback_type"),
    ],
)
def test_refusals_suit_both_libraries(arguments, options, message):
    with pytest.raises(ValueError, match=message) as caught:
        plait.sparse.gmres(*arguments, **options)
    assert isinstance(caught.value, plait.InputError)


def test_scipy_takes_a_matrix_and_its_transpose_for_linear_operators():
    square, tall = poisson(9), scattered(40, 12, 4) * (1 + 0.5j)
    largest = np.linalg.eigvalsh(square.toarray())[-2:]
    np.testing.assert_allclose(sla.eigsh(Matrix(square), 2, return_eigenvectors=False), largest)
    np.testing.assert_allclose(
        sla.svds(Matrix(tall).T, 1, return_singular_vectors=False), np.linalg.norm(tall.toarray(), 2)
    )
    b = vectors(40, dtype=complex)
    x = sla.lsqr(Matrix(tall), b, atol=1e-14, btol=1e-14)[0]
    np.testing.assert_allclose(x, np.linalg.lstsq(tall.toarray(), b)[0], atol=1e-9)
    operator, block = sla.aslinearoperator(Matrix(tall)), vectors(12, 3)
    np.testing.assert_allclose((operator.H @ operator) @ block, tall.conj().T @ (tall @ block))
    np.testing.assert_allclose(Matrix(tall).matmat(block), tall @ block)


@pytest.mark.parametrize("maxiter", [None, 0])
@pytest.mark.parametrize("method", METHODS)
def test_scipys_own_loop_is_not_taken_at_its_word(method, maxiter):
    """This system's residual cannot fall to 1e-15, though the methods' own estimates do."""
    matrix = sp.diags_array([-1, 2, -1], offsets=[-1, 0, 1], shape=(150, 150), dtype=float)
    b = np.random.default_rng(0).random(150)
    own = (
        {"callback_type": "x", "restart": 150, "maxiter": 2 if maxiter is None else 0}
        if method == "gmres"
        else {"maxiter": maxiter}
    )
    with pytest.warns(plait.ConvergenceWarning):
        x, info = getattr(plait.sparse, method)(matrix, b, rtol=1e-15, callback=lambda x: None, **own)
    assert info != 0
    assert residual(matrix, x, b) > 1e-15


@pytest.mark.parametrize("form", [sp.csr_array, sla.aslinearoperator])
@pytest.mark.parametrize("method", ["gmres", "bicgstab"])
@pytest.mark.usefixtures("without_scipys_loops")
def test_complex_systems_are_plaits_own(method, form):
    matrix, x = sp.csr_array(1j * convection(12)), vectors(144, dtype=complex)
    inverse = sp.diags_array(1 / matrix.diagonal())
    found, info = getattr(plait.sparse, method)(
        form(matrix), matrix @ x, rtol=1e-10, maxiter=60, M=form(inverse)
    )
    assert info == 0
    np.testing.assert_allclose(found, x, atol=1e-7)


def test_a_transpose_takes_the_precision_of_the_right_hand_side():
    matrix, b = poisson(9).astype(np.float32), vectors(81)
    x, info = plait.sparse.cg(Matrix(matrix).T, b, rtol=1e-12)
    assert info == 0
    assert residual(matrix, x, b) <= 1e-12


@pytest.mark.parametrize("method", ["cg", "bicgstab", "gmres"])
def test_a_kept_program_takes_the_next_system(method):
    """These have one size, and some have one pattern."""
    scales = sp.diags_array(10.0 ** np.arange(-8, 8).repeat(4))
    grid, line = poisson(8), poisson(64, 1) + sp.eye_array(64)
    for seed, matrix in enumerate(
        [grid, grid + 3 * sp.eye_array(64), line, scales @ grid @ scales, grid, 2 * grid]
    ):
        b = matrix @ (x := vectors(64, seed=seed) / np.sqrt(matrix.diagonal()))
        jacobi = sp.diags_array(1 / matrix.diagonal())
        for A, M in [
            (matrix, None),
            (matrix, jacobi),
            (matrix, sla.aslinearoperator(jacobi)),
            (sla.aslinearoperator(matrix), jacobi),
        ][: 1 if seed == 3 else 4]:
            found, info = getattr(plait.sparse, method)(A, b, rtol=1e-12, M=M)
            assert info == 0
            np.testing.assert_allclose(found, x, rtol=1e-6)


def test_a_kept_program_holds_no_operator_and_may_be_nested():
    matrix, b = poisson(5), vectors(25)
    inner = sla.aslinearoperator(matrix)
    outer = sla.LinearOperator((25, 25), lambda x: plait.sparse.cg(inner, x, rtol=1e-12)[0], dtype=float)
    np.testing.assert_allclose(plait.sparse.cg(outer, b, rtol=1e-12)[0], matrix @ b, atol=1e-8)
    reference = weakref.ref(outer)
    del outer
    assert reference() is None
