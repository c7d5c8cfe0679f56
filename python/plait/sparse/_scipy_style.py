"""`cg`, `gmres` and `bicgstab`, as `scipy.sparse.linalg` has them."""

import math
import warnings
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from plait import _checks
from plait._arrays import Array
from plait._errors import ConvergenceWarning, InputError
from plait.sparse._matrix import Matrix, Transposed
from plait.sparse._numbers import DType, complex_dtype, numbers
from plait.sparse._operator_solve import Outcome, solve_with_operators
from plait.sparse._preconditioner import Preconditioner
from plait.sparse._solver import Solver

_Method = Literal["cg", "gmres", "bicgstab"]
_Callback = Callable[[Any], object] | None

_BREAKDOWN = -10
_RESTART = 20
_MOST_BETWEEN_RESTARTS = 1000


class BadValue(InputError, ValueError):
    """SciPy's callers catch a ValueError."""


def cg(
    A: object,
    b: ArrayLike,
    x0: ArrayLike | None = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: object = None,
    callback: _Callback = None,
) -> tuple[Array, int]:
    """Conjugate gradients, for a symmetric or Hermitian definite A. Returns x and `info`.

    `info` is 0 if |b - Ax| <= max(rtol |b|, atol), recomputed from x, and the like holds once the
    equations are scaled to one size. Otherwise it is the count of iterations, with a ConvergenceWarning.

    Args:
        A: A Matrix, a SciPy sparse matrix, an array or a LinearOperator.
        maxiter: By default ten times the number of rows.
        M: Approximates the inverse of A, in any of the same forms.
        callback: Is given x after each iteration. The loop is then SciPy's own, round Plait's products.
            If that stops too soon for a badly scaled system, Plait finishes the solve with no more calls.
    """
    return _solve("cg", A, b, x0, M, rtol, atol, maxiter, callback=callback)


def bicgstab(
    A: object,
    b: ArrayLike,
    x0: ArrayLike | None = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: object = None,
    callback: _Callback = None,
) -> tuple[Array, int]:
    """BiCGSTAB, for any square A, with the arguments of `cg`. `info` is negative after a breakdown."""
    return _solve("bicgstab", A, b, x0, M, rtol, atol, maxiter, callback=callback)


def gmres(
    A: object,
    b: ArrayLike,
    x0: ArrayLike | None = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    restart: int | None = None,
    maxiter: int | None = None,
    M: object = None,
    callback: _Callback = None,
    callback_type: Literal["x", "pr_norm", "legacy"] | None = None,
) -> tuple[Array, int]:
    """GMRES, for any square A, with the arguments of `cg`.

    Args:
        restart: Iterations in a cycle; by default 20. `maxiter` and `info` count cycles.
        callback_type: As in SciPy: "x" after each cycle, or "pr_norm" after each iteration.
    """
    if callback_type not in (None, "x", "pr_norm", "legacy"):
        raise BadValue(f"callback_type must be 'x', 'pr_norm' or 'legacy', not {callback_type!r}")
    restart = _RESTART if restart is None else _checks.integer(restart, "restart")
    if restart < 1:
        raise BadValue(f"restart must be 1 or more, not {restart}")
    return _solve(
        "gmres",
        A,
        b,
        x0,
        M,
        rtol,
        atol,
        maxiter,
        restart=restart,
        callback=callback,
        callback_type=callback_type,
    )


def _solve(
    method: _Method,
    A: object,
    b: ArrayLike,
    x0: ArrayLike | None,
    M: object,
    rtol: float,
    atol: float,
    maxiter: int | None,
    **own: Any,  # noqa: ANN401
) -> tuple[Array, int]:
    rhs = numbers(b, "b")
    size = len(np.atleast_1d(rhs))
    rhs = _vector(rhs, size, "b")
    forms = [
        _square(form, size, name) for name, form in {"A": A, "M": M}.items() if name == "A" or M is not None
    ]
    dtype = _common_dtype([rhs.dtype, forms[0].dtype], [form.dtype for form in forms[1:]])
    matrix, *inverse = (_compiled(form, dtype) for form in forms)
    rhs = rhs.astype(dtype, copy=False)
    if isinstance(x0, str) and x0 == "Mb":
        x0 = inverse[0].matvec(rhs) if inverse else rhs
    guess = None if x0 is None else _vector(numbers(x0, "x0"), size, "x0")
    if not (_checks.real(rtol, "rtol") >= 0 and _checks.real(atol, "atol") >= 0):
        raise BadValue(f"rtol and atol must be zero or more, not {rtol} and {atol}")
    cycles = 10 * size if maxiter is None else _checks.integer(maxiter, "maxiter")
    cycle = max(min(own.get("restart", 1), size), 1)

    needs_scipy = own["callback"] is not None or cycle > _MOST_BETWEEN_RESTARTS
    precond = inverse[0] if inverse else None
    x, info = guess, 0
    if needs_scipy and cycles > 0:
        import scipy.sparse.linalg

        how = {"rtol": rtol, "atol": atol, "maxiter": maxiter, "M": precond, **own}
        x, info = getattr(scipy.sparse.linalg, method)(matrix, rhs, guess, **how)
        cycle = min(cycle, _RESTART)
    # SciPy knows nothing of scales. So its success is only a guess, and only the caller's limit is a failure.
    if x is None or info == 0 or maxiter is None:
        how = {"method": method, "max_iter": min(cycles * cycle, 2**62), "restart": cycle}
        x, status, iterations = _by_plait(matrix, precond, rhs, guess if info else x, rtol, atol, how)
        failure = (
            _BREAKDOWN if (method, status) == ("bicgstab", "breakdown") else math.ceil(iterations / cycle)
        )
        info = 0 if status == "converged" else failure or 1
    if info != 0:
        warnings.warn(f"{method} has not converged: info is {info}", ConvergenceWarning, stacklevel=3)
    return x, info


def _by_plait(
    matrix: object, inverse: object, b: Array, x0: Array | None, rtol: float, atol: float, how: dict[str, Any]
) -> tuple[Array, str, int]:
    def run(guess: Array | None, tolerance: float | None) -> Outcome:
        is_own = isinstance(inverse, Preconditioner) and inverse.dtype == b.dtype
        if isinstance(matrix, Matrix) and (inverse is None or is_own):
            precond = inverse if isinstance(inverse, Preconditioner) else None
            solution = Solver(matrix, precond=precond, rtol=tolerance, **how)._solve_quietly(b, guess)
            return solution.x, solution.status, solution.iterations, solution.residual
        return solve_with_operators(matrix, inverse, b, guess, {"rtol": tolerance, **how})

    length = _norm(b) if atol > 0 else 0
    share = min(atol / length, np.finfo(float).max) if length > 0 else 0
    x, status, iterations, residual = run(x0, max(rtol, share))
    # Beside a penalty in b, atol is a share that the other rows cannot meet. They get the usual tolerance.
    if status == "breakdown" and residual <= share and share > rtol:
        x, status, _, residual = run(x, None)
        status = status if residual <= share else "breakdown"
    return x, status, iterations


def _vector(array: Array, size: int, name: str) -> Array:
    if array.shape not in ((size,), (size, 1)):
        raise BadValue(f"{name} must have the shape ({size},) or ({size}, 1), not {array.shape}")
    if not np.isfinite(array).all():
        raise BadValue(f"{name} has numbers that are not finite")
    return array.reshape(-1)


def _square(form: Any, size: int, name: str) -> Any:  # noqa: ANN401
    """Something with a shape and a dtype."""
    if hasattr(form, "matvec") and not hasattr(form, "dtype"):
        import scipy.sparse.linalg

        form = scipy.sparse.linalg.aslinearoperator(form)
    if not hasattr(form, "matvec") and not hasattr(form, "tocsr"):
        form = numbers(form, name)
    if tuple(form.shape) != (size, size):
        raise BadValue(f"b has {size} rows, so {name} must have the shape {(size, size)}, not {form.shape}")
    return form


def _common_dtype(system: list[DType], others: list[DType]) -> DType:
    is_single = all(np.dtype(dtype).char in "fF" for dtype in system)
    precision = np.dtype(np.float32 if is_single else np.float64)
    is_complex = any(np.dtype(dtype).kind == "c" for dtype in system + others)
    return complex_dtype(precision) if is_complex else precision


def _compiled(form: Any, dtype: DType) -> Any:  # noqa: ANN401
    """A Matrix of that type, unless it is an operator, whose entries are unknown."""
    if isinstance(form, Transposed):
        return _compiled(form.T, dtype).T
    if not isinstance(form, Matrix):
        return form if hasattr(form, "matvec") else Matrix(form, dtype=dtype)
    if form.dtype == dtype:
        return form
    return Matrix(form, dtype=dtype, **form._keywords())


def _norm(vector: Array) -> float:
    """Its squares may be out of range."""
    peak = float(np.max(abs(vector), initial=0))
    return peak and peak * float(np.linalg.norm(vector / peak))
