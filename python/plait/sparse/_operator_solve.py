"""A solve whose matrix or preconditioner is a LinearOperator, or whose preconditioner is a Matrix."""

import functools
from typing import Any

import numpy as np

from plait._arrays import Array
from plait._engine import Engine
from plait._graph import Graph
from plait._program import Program
from plait._tensor import Tensor
from plait.sparse._append import Operator, append_solve, as_operator
from plait.sparse._matrix import Matrix
from plait.sparse._numbers import DType, from_reals, to_reals
from plait.sparse._traced import STATUSES

Outcome = tuple[Array, str, int, float]
"""x, the status, the iterations and the residual."""

_MOST_KEPT = 4
_MOST_KEPT_NUMBERS = 200_000
"""In the matrices and the basis. A larger system takes far longer to solve than to compile."""


class _Callout:
    """A LinearOperator in a program. Its argument and its result go through a pair of streams."""

    def __init__(self, graph: Graph, name: str, dtype: DType) -> None:
        self._graph, self._name, self._dtype = graph, name, dtype
        self.form: Any = None

    def __call__(self, into: Program, x: Tensor) -> Tensor:
        y = self._graph.variable(x.dtype, x.shape)
        into.send(x, f"to {self._name}")
        into.receive(f"from {self._name}", y)
        return y

    def connect(self, engine: Engine) -> None:
        products: list[Array] = []
        dtype, what = self._dtype, f"a product with {self._name}"
        engine.connect(
            f"to {self._name}", lambda x: products.append(np.ravel(self.form.matvec(from_reals(x, dtype))))
        )
        engine.connect(f"from {self._name}", lambda y: np.copyto(y, to_reals(products.pop(), dtype, what)))


class _Compiled:
    """It holds the values of each Matrix, and takes any LinearOperators."""

    def __init__(self, forms: dict[str, object], b: Array, how: dict[str, Any]) -> None:
        graph, program = Graph(), Program()
        self._callouts = {
            name: _Callout(graph, name, b.dtype)
            for name, form in forms.items()
            if not isinstance(form, Matrix)
        }
        matrix, inverse = forms["A"], forms.get("M")
        system = matrix if isinstance(matrix, Matrix) else self._callouts["A"]
        precond: Operator | None = (
            as_operator(graph, program, inverse) if isinstance(inverse, Matrix) else self._callouts.get("M")
        )
        reals = to_reals(b, b.dtype, "b")
        rhs, guess = (graph.input(name, reals.dtype, reals.shape) for name in ("b", "x0"))
        solution = append_solve(
            graph, program, system, rhs, x0=guess, precond=precond, is_complex=b.dtype.kind == "c", **how
        )
        for name, tensor in vars(solution).items():
            graph.output(name, tensor)
        self._engine = Engine(graph, program, **(matrix._keywords() if isinstance(matrix, Matrix) else {}))
        for callout in self._callouts.values():
            callout.connect(self._engine)

    def solve(self, forms: dict[str, object], b: Array, x0: Array) -> Outcome:
        arrays = {"b": to_reals(b, b.dtype, "b"), "x0": to_reals(x0, b.dtype, "x0")}
        for name, callout in self._callouts.items():
            callout.form = forms[name]
        results = self._engine.evaluate(arrays)
        for callout in self._callouts.values():
            callout.form = None
        x, status = from_reals(results["x"], b.dtype), STATUSES[results["status"]]
        return x, status, int(results["iterations"]), float(results["residual"])


@functools.lru_cache(_MOST_KEPT)
def _idle(_key: object) -> list[_Compiled]:
    """The programs for one key that no call is using."""
    return []


def _contents(form: object) -> object:
    if not isinstance(form, Matrix):
        return None
    return (*(array.tobytes() for array in form.to_csr()), *form._keywords().values())


def solve_with_operators(
    matrix: object, inverse: object, b: Array, x0: Array | None, how: dict[str, Any]
) -> Outcome:
    """Small programs are kept, since callers solve for one right-hand side after another."""
    forms = {"A": matrix} if inverse is None else {"A": matrix, "M": inverse}
    size = len(b) * how["restart"] + sum(form.nnz for form in forms.values() if isinstance(form, Matrix))
    idle = []
    if size <= _MOST_KEPT_NUMBERS:
        idle = _idle((len(b), b.dtype, *how.items(), *map(_contents, forms.values())))
    try:
        compiled = idle.pop()
    except IndexError:
        compiled = None
    compiled = compiled or _Compiled(forms, b, how)
    outcome = compiled.solve(forms, b, np.zeros_like(b) if x0 is None else x0)
    idle[:] = [compiled]
    return outcome
