"""plait.jit and plait.iterate: calls, views and assignment, loops, refusals, and the libraries."""

import collections
import dataclasses
import gc
import inspect
import math
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from jit_checks import assert_same, check, sample

import plait

DIGITS = Path(__file__).parents[2] / "examples/digits/digits.onnx"
X = sample((4, 5))


def counted(function, **options):
    """The jitted function, and a list with an item for each trace."""
    traces = []

    def noting(*arguments, **keywords):
        traces.append(None)
        return function(*arguments, **keywords)

    return plait.jit(noting, **options), traces


# ---- Calls


def test_a_plan_serves_each_signature():
    f, traces = counted(lambda x, n=1: x[:n] * 2)
    for _ in range(2):
        for arguments in [(X,), (X, 2), (X[:3].copy(),), (X.astype("f4"),)]:
            assert_same(f(*arguments), arguments[0][: (*arguments, 1)[1]] * 2)
    assert len(traces) == 4


def test_decorators_methods_and_nesting():
    @plait.jit
    def double(x):
        """Twice x."""
        return 2 * x

    class Scaler:
        factor = 3

        @plait.jit(threads=1, math="strict", device="reference")
        def apply(self, x):
            return double(x) * self.factor

    assert (double.__name__, double.__doc__) == ("double", "Twice x.")
    assert list(inspect.signature(double).parameters) == ["x"]
    assert_same(Scaler().apply(X), 6 * X)


def test_a_jitted_function_can_be_pickled():
    assert_same(pickle.loads(pickle.dumps(plait.jit(np.sin, threads=1)))(X), np.sin(X))


def test_arguments_and_results_may_be_nested():
    Pair = collections.namedtuple("Pair", "a b")

    @dataclasses.dataclass(frozen=True)
    class Box:
        content: object

    def f(pair, *, table, mode):
        return {
            "sum": pair.a + table["x"][0].content,
            "rest": Pair(None, [mode, 3, np.arange(2)]),
            "box": Box(pair.b),
        }

    result = plait.jit(f)(Pair(X, np.int8(2)), table={"x": [Box(X[0])]}, mode="fast")
    assert_same(result["sum"], X + X[0])
    assert (result["rest"].a, result["rest"].b[:2]) == (None, ["fast", 3])
    assert_same([result["rest"].b[2], result["box"].content], [np.arange(2), np.int8(2)])


def test_results_are_new_arrays():
    f = plait.jit(lambda x: (x, x[1:], np.ones(2)))
    first, second = f(X), f(X)
    assert not any(np.shares_memory(a, b) for a in first for b in (X, *second))


def test_arrays_of_any_layout(dlpack_only, numpy_bytes):
    f = plait.jit(lambda x: x.ravel()[1:] + x.sum())
    unaligned = np.frombuffer(b" " + X.tobytes(), offset=1).reshape(X.shape)
    for x in [X.T, X[::-1, ::2], X.astype(">f8"), unaligned, (X + 1j).T, X[:0], np.broadcast_to(1.5, 3)]:
        assert_same(f(x), x.ravel()[1:] + x.sum())
    assert_same(f(dlpack_only(X)), f(X))
    large, total = np.ones((300, 400)), plait.jit(lambda x: x.sum(0))
    for x in (large, large.T):
        total(x)
        assert numpy_bytes(lambda x=x: total(x)) < large.nbytes / 10


def test_a_new_float_needs_no_new_plan():
    def f(x, dt, z):
        assert dt > 0
        return x * (dt**2 / 2) + np.exp(-dt) * z, x * dt, np.clip(dt, 0, 1), dt * np.arange(2)

    compiled, traces = counted(f)
    for dt in (0.1, 0.2, 3.0):
        assert_same(compiled(X.astype("f4"), dt, 1j * dt), f(X.astype("f4"), dt, 1j * dt))
    assert len(traces) == 1
    with pytest.raises(AssertionError):
        compiled(X.astype("f4"), -1.0, 1j)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, t: x + 1 if t > 1 else x - 1,
        lambda x, t: x * math.copysign(math.sqrt(abs(t)), t),
        lambda x, t: x[: int(t)] * max(t, 1) * np.float32(t),
        lambda x, t: abs(x) ** t + round(t),
        lambda x, t: x * t if isinstance(t, float) else x,
        lambda x, t: x * scipy.sparse.eye_array(2).toarray().sum() * np.polyfit([0, 1], [t, 1], 1)[0],
        lambda x, t: x * t**0.5,
    ],
)
def test_python_may_look_at_a_float(function):
    compiled = plait.jit(function)
    for t in (0.5, 2.0, 0.0, -0.0, -3.0, 0.5):
        assert_same(compiled(X, t), function(X, t))


def test_an_array_from_outside_is_read_as_it_is_at_each_use():
    def f(x):
        table = np.arange(200.0)
        first = x[0, 0] + table
        table[101] = -1
        return first, x[0, 0] + table

    check(f, X)


def test_threads_share_a_function():
    f, traces = counted(lambda x: plait.iterate(lambda y: y + x, x, 50), threads=1)

    def work(i):
        return f(np.full(10 + i % 3, float(i))).tolist() == [51.0 * i] * (10 + i % 3)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(200)))
    assert len(traces) == 3


def test_plans_are_dropped_to_keep_within_memory():
    f, traces = counted(lambda x, n: x + np.arange(n, n + 2**17), max_memory=8 << 20)
    for n in [*range(12), 11, 0]:
        assert f(np.int64(1), n)[0] == n + 1
    assert len(traces) == 13


def test_a_call_keeps_no_array_alive():
    f, x = plait.jit(lambda x, t: x * t), X.copy()
    references = weakref.ref(x), weakref.ref(f(x, 1.0))
    del x
    gc.collect()
    assert [reference() for reference in references] == [None, None]


def test_profile_rows_name_the_line():
    def f(x):
        y = x @ x.T
        return np.sort(y)

    line = f.__code__.co_firstlineno
    labels = {step.label for step in plait.jit(f).profile(X)}
    assert {f"test_jit.py:{line + 1}", f"test_jit.py:{line + 2}"} <= labels
    rows = plait.jit(lambda x: plait.iterate(diffuse, x, 3)).profile(X)
    assert all(row.label.startswith(("test_jit.py:", "output0")) for row in rows)
    assert_same(plait.jit(f).compile(X).evaluate({"input0": X})["output0"], f(X))


# ---- Indexing, views and assignment

ROWS, COLUMNS = np.array([2, -1, 0]), np.array([[1], [3]])
KEYS = """
    1; -1, 2, 3; 1, 2, 3, ...; ::-1; 1:, ::2, -2::-2
    ..., None, 1; None, :, None, 2:2; (); 5:; np.int8(1), 1:3
    r; :, r; r, r; r, :, c; :, r, c; 1, :, r; :, 1, r
    ..., c; r, None, r; r, ..., r, r; r[0]; r[0], 1:, r[1]; []
    [0, 2], 1:, [1, 1]; [True, False, True]; :, np.eye(4, 5, dtype=bool)
    True; 1, False; r, [True, True, False, True]
"""


@pytest.mark.parametrize(
    "key", [key.strip() for line in KEYS.strip().splitlines() for key in line.split(";")]
)
@pytest.mark.parametrize("traces_indices", [False, True])
def test_indexing(key, traces_indices):
    def f(x, r, c):
        r, c = (r % 3, c) if traces_indices else (ROWS % 3, COLUMNS)
        index = eval(f"np.s_[{key}]", {"np": np, "r": r, "c": c})
        before, other = x[index] + 0, x.copy()
        x[index] = 2 * x[index] + 1
        other[index] = 7
        other[index] += 1
        return before, other

    check(f, sample((3, 4, 5)), ROWS, COLUMNS)


STATEMENTS = """
    y = x[1:]; x[2] = 0; x *= 2
    y = x.T[::-1]; y[1:3, ::2] += 5; y[0] = x[0, 0]
    y = x[0, 0]; x[0, 0] = 9; y += 1
    y = x[0, 0, ...]; x[0, 0] = 9; y += 1
    y = x.copy(); y[0] = 1; x[1] = y[0]
    y = x + 0; z = y; z -= x[0]
    y = x; x[1:] = x[:-1]; x[:, :-1] += x[:, 1:]; x[...] = x[::-1]
    y = x.reshape(2, 10); y[0, 3:7] = 1; x[3] = 2
    y = x[1:3].ravel(); y[::3] = 1; x[2, 1] = 5
    y = x[:, :2].reshape(-1); y[0] = 1; x[1] = 2
    y = x[:, :4].reshape(4, 2, 2); y[:, 1] = 1; x[0] = 2
    y = x.T.reshape(-1); y[:] = 1; x[0] = 3
    y = x.flatten(); y[:] = 1
    i = x[:, 0].argmax(); y = x[i]; x[i][1] = 5; x[:, i] += 1; y[2:] *= 2; x[i - 1] = y
    i = x[:, 0].argmax(); z = x[i]; x += 1; y = plait.iterate(lambda s: s + z[1:], x[0, 1:], i - i), z[1:]
    z = x * 1j; y = z.imag.ravel(), z.ravel(), z.imag.reshape(-1); z[0] = 2j
    y = x[None, :, None]; y[0, 1] = 4; y[:0] = 1
    y = np.diagonal(x); x[1] = 3
    y = np.broadcast_to(x[0], (2, 5)); x += 1
    y = np.flip(x, 1); np.fill_diagonal(y, 0); y[2].sort()
    y = x[[0, 1]]; y[0] = 5; np.put(x, [3, 7], [1, 2]); np.put_along_axis(x, x.argmax(1)[:, None], 0, 1)
    y = x.astype(float, copy=False); y[0] = 1; x.astype(float)[1] = 2
    y = x; x[x > 0] = 1; x[x[:, 0] < 0] = x[0]; x[:, x[1] < 0] = x[:, :1]
    y = x * 1j; y.real = x; y[1].imag[2:] = 4; y[2] = 3; y /= 2 - 1j
    y = x.astype(int); y[0] = x[1] * 3; y //= 2
    y = np.split(x, 2)[1]; y[:] = [x[0, 0], 1, 2, 3, x[0, 1]]; x[0], x[1] = x[1], x[0]
    y = np.zeros(5); y += x[0]; y[1] = x[2, 2]
    y = np.empty_like(x); y[:] = 0; y[0] = 1; y[-1] = 2; y[:, 0] = x[:, 1]; y[:, -1] = y[:, 0]
    y = (x.T + 1).reshape(-1); y += 1
"""


@pytest.mark.parametrize("statements", STATEMENTS.strip().splitlines(), ids=str.strip)
def test_views_and_assignment(statements):
    names = {"np": np, "plait": plait}
    exec(f"def f(x):\n    {statements.strip()}\n    return x, y", names)
    check(names["f"], X)


def test_a_recurrence_by_elements_takes_linear_work():
    def f(x):
        for i in range(1, len(x)):
            x[i] += 0.5 * x[i - 1]
        return x

    x = sample(300)
    check(f, x)
    assert sum(step.bytes for step in plait.jit(f).profile(x)) < 30 * x.nbytes


def test_arguments_that_cannot_be_assigned_to():
    @plait.jit
    def f(a, b):
        a += b

    with pytest.raises(plait.InputError, match="overlaps"):
        f(x := X.copy(), x[0])
    with pytest.raises(plait.InputError, match="read-only"):
        f(np.broadcast_to(1.0, 5), X[0])
    f(x[:, 0], x[:, 1])
    assert_same(x[:, 0], X[:, 0] + X[:, 1])


# ---- Loops


def diffuse(u):
    u[1:-1] += 0.25 * (u[2:] - 2 * u[1:-1] + u[:-2])
    return u


def leapfrog(old, new):
    old[1:-1] = new[2:] + new[:-2] - old[1:-1]
    return new, old


def record(state):
    log, i, x = state
    log[i % 4] = x[i % 4]
    return log, i + 1, x * 0.5


@pytest.mark.parametrize("times", [0, 1, 2, 5])
@pytest.mark.parametrize(
    ("step", "start"),
    [
        (diffuse, lambda x: x),
        (leapfrog, lambda x: (x, x)),
        (record, lambda x: (np.zeros((4, 5), "f4"), 0, x)),
        (lambda s: (s[1], s[2][::-1], s[0] + s[1]), lambda x: (x, 2 * x, x)),
        (lambda s: {"t": s["t"] + 0.5, "y": s["y"] * s["t"]}, lambda x: {"t": 0, "y": x}),
        (lambda a, b, c: (b, c, c + 1), lambda x: (0, 0.0, x)),
        (lambda z: z * z / 4 + 0.1j, lambda x: x),
        (lambda y: plait.iterate(np.sin, y, 3) + y, lambda x: x),
        (lambda y: y[:, :4].T @ y / 9, lambda x: x),
    ],
)
def test_a_loop_is_the_same_outside_and_inside(step, start, times):
    check(lambda x: plait.iterate(step, start(x), times), X.astype("f4"))


def test_the_loop_outside_is_pythons():
    x = np.ones(3)
    assert plait.iterate(lambda pair: (pair[1], sum(pair)), (0, 1), 100)[0] == 354224848179261915075
    assert plait.iterate(lambda y: y.__imul__(2), x, 3).tolist() == [8, 8, 8]
    assert x.tolist() == [1, 1, 1]


def test_a_step_is_traced_once_and_the_count_may_be_traced():
    turns = []

    def step(x):
        turns.append(None)
        return x + 1

    f = plait.jit(lambda x, n: plait.iterate(step, x, n))
    for n in (1000, 0, 3):
        assert_same(f(X.round(), np.int32(n)), X.round() + n)
    assert len(turns) == 1


# ---- Refusals

REFUSALS = r"""
    y = 1 if x[0, 0] > 0 else 2                        # np\.where
    y = max(x[0, 0], 1)                                # np\.maximum
    y = x[x > 0]                                       # depends on the data.*np\.where
    x[x > 0] += 1                                      # depends on the data
    x[x > 0] = x[0]                                    # np\.where\(mask, values, x\)
    y = np.where(x > 0)                                # depends on the data
    y = np.unique(x)                                   # depends on the data
    y = np.bincount(x.argmax(0))                       # minlength
    y = np.bincount(x.argmax(0) - 9, minlength=20)     # out of range
    y = np.asarray(x)                                  # leave out np\.asarray
    y = np.array([x[0, 0], 1])                         # np\.stack
    y = np.arange(9)[x.argmax(0)]                      # like=x
    y = np.zeros(3); y[0] = x[0, 0]                    # like=x
    y = np.zeros(5); z = y; y += x[0]                  # a = a \+ b
    y = np.zeros(9)[:5]; y += x[0]                     # a = a \+ b
    y = np.zeros(5); np.add(y, x[0], out=y)            # a = a \+ b
    y = math.sqrt(x[0, 0])                             # in place of math's
    y = x[: x.argmax()]                                # start \+ np\.arange
    y = range(x.argmax())                              # plait\.iterate
    y = np.linalg.svd(x)                               # np\.linalg\.svd cannot be traced
    y = np.pad(x, 1, "reflect", reflect_type="odd")    # reflect_type
    y = x.view(np.int64)                               # \.view cannot be traced
    y = np.nextafter(x, 1)                             # nextafter of float64 cannot be traced
    y = x + x.T                                        # do not broadcast
    y = x[4]                                           # out of range
    y = x[x.argmax(0), x.argmax(0) + 5]                # out of range
    y = x[x]                                           # integer or a boolean
    x[0] = x                                           # cannot assign a value of shape
    y = x.astype(int); y += x                          # cannot store float64
    y = x.astype("i1") + 300                           # out of bounds
    y = x & x                                          # not supported
    np.broadcast_to(x, (2, 4, 5))[0] = 1               # read-only
    z = x.T * 2; z.ravel()[0] = 1; y = z               # reshape a \.copy
    y = scipy.sparse.eye_array(5) @ x[0]               # plait\.sparse\.Matrix|NumPy array
    y = plait.sparse.cg(np.eye(5), x[0])               # a Solver's solve
    y = plait.iterate(lambda s: s[1:], x.ravel(), 9)   # must keep its shapes and types
    y = plait.iterate(lambda s: None, x, 2)            # must return
    y = plait.iterate(lambda s: x.fill(0) or s, x, 2)  # part of the state
    z = []; plait.iterate(lambda s: z.append(s + 1) or s, x, 2); y = z[0]  # outside the function or the step
    y = plait.iterate(lambda a, b: (b.__iadd__(1),) * 2, (x, x), 3)        # share memory
    y = plait.iterate(np.sin, x, -1)                   # times
    y = {1}                                            # returns arrays and numbers
"""


@pytest.mark.parametrize("line", REFUSALS.strip().splitlines(), ids=lambda line: line.split("#")[0].strip())
def test_what_cannot_be_traced_says_what_to_write(line):
    statements, advice = map(str.strip, line.split("#"))
    names = {"np": np, "math": math, "plait": plait, "scipy": scipy}
    exec(f"def f(x):\n    y = None; {statements}\n    return y", names)
    with pytest.raises(plait.InputError, match=advice):
        plait.jit(names["f"])(X.copy())


def test_bad_calls():
    kept = []
    plait.jit(kept.append)(X)
    for call, message in [
        (lambda: kept[0] + 1, "outside the function"),
        (lambda: plait.jit(lambda x: x + kept[0])(X), "outside the function"),
        (lambda: plait.jit(3), "takes a function"),
        (lambda: plait.jit(abs, device="abacus"), "abacus"),
        (lambda: plait.jit(abs)(np.array(["a"])), "dtype must be"),
        (lambda: plait.jit(abs)({1}), "can be hashed"),
        (lambda: plait.jit(abs)(np.ma.array(X)), "MaskedArray"),
        (lambda: plait.jit(lambda d: d.update(x=d["x"] + 1))({"x": X}), "cannot change"),
    ]:
        with pytest.raises(plait.InputError, match=message):
            call()


def test_a_graphs_tensor_says_what_to_write():
    graph = plait.Graph()
    a, b = (graph.variable(np.float32, 2) for _ in range(2))
    for call, advice in [
        (lambda: a == b, r"program\.equal"),
        (lambda: a != 0, r"program\.equal"),
        (lambda: 1 + a, r"program\.add"),
        (lambda: -a, r"program\.neg"),
        (lambda: np.ones(2) * a, r"plait\.jit"),
        (lambda: a.__setitem__(0, b[0]), r"program\.copy"),
    ]:
        with pytest.raises(plait.InputError, match=advice):
            call()
    assert {a: 1, b: 2}[b] == 2
    assert a not in {b}
    assert a not in [None, "a"]


# ---- Networks, matrices, solvers and inference


def tridiagonal(n, dtype=np.float64):
    return (
        4 * np.eye(n) - np.eye(n, k=1) - 0.5 * np.eye(n, k=-1) + (np.eye(n) * 1j if dtype is complex else 0)
    ).astype(dtype)


@pytest.mark.parametrize("matrix_type", [np.float32, complex])
@pytest.mark.parametrize("vector_type", [int, np.float64, complex])
def test_sparse_products(matrix_type, vector_type):
    A = plait.sparse.Matrix(tridiagonal(5, matrix_type)[:4])
    check(
        lambda x: (A @ x[0], A @ x.T, A.T @ x, x[:, 0] @ A, A.rmatvec(x[:, 1])), sample((4, 5), vector_type)
    )


@pytest.mark.parametrize("method", ["auto", "gmres", "direct"])
@pytest.mark.parametrize(("matrix_type", "vector_type"), [(float, float), (float, complex), (complex, float)])
def test_solves(method, matrix_type, vector_type):
    dense, b = tridiagonal(6, matrix_type), sample((6, 2), vector_type)
    solver = plait.sparse.Solver(dense, method=method, rtol=1e-13)
    whole, transposed = plait.jit(
        lambda b: (solver.solve(b), solver.solve(b[:, 0], b[:, 1], transpose=True).x)
    )(b)
    assert whole.status == "converged"
    np.testing.assert_allclose(whole.x, np.linalg.solve(dense, b), atol=1e-10)
    np.testing.assert_allclose(transposed, np.linalg.solve(dense.T, b[:, 0]), atol=1e-10)


def test_factors_serve_an_implicit_loop():
    dense = tridiagonal(6)
    factors = plait.sparse.splu(dense)
    got = plait.jit(lambda u: plait.iterate(factors.solve, u, 3))(u := sample(6))
    assert_same(got, np.linalg.solve(dense @ dense @ dense, u))


def test_new_values_of_a_matrix_or_a_solver_are_seen():
    dense, x = tridiagonal(5), X[0]
    A = plait.sparse.Matrix(dense)
    solver = plait.sparse.Solver(A, method="direct")
    f = plait.jit(lambda x: (A @ x, solver.solve(x).x))
    assert_same(f(x), (dense @ x, np.linalg.solve(dense, x)))
    A *= 2
    assert_same(f(x), (2 * dense @ x, np.linalg.solve(dense, x)))
    for factor, values in [(2, A), (6, 3 * A.to_csr()[0])]:
        solver.update(values)
        assert_same(f(x)[1], np.linalg.solve(factor * dense, x))


def test_a_failed_solve_raises_unless_its_status_is_read():
    solver, b = plait.sparse.Solver(tridiagonal(5), method="gmres"), np.full((5, 2), np.nan)
    with pytest.raises(plait.InputError, match="breakdown"):
        plait.jit(lambda b: solver.solve(b).x)(b)
    assert not plait.jit(lambda b: solver.solve(b).status == "converged")(b)
    with pytest.warns(plait.ConvergenceWarning):
        assert plait.jit(solver.solve)(b).status == "breakdown"


@pytest.mark.parametrize("task", ["mar", "map", "pr"])
@pytest.mark.parametrize("states", [(3, 3, 3), (2, 3, 4)])
def test_inference(task, states):
    graph = plait.bp.FactorGraph()
    for name, count in zip("abc", states, strict=True):
        graph.add_variable(name, count)
    for i in range(2):
        graph.add_tables([i, i + 1], np.exp(sample(states[i : i + 2], seed=i)))
    solver = plait.bp.Solver(graph, task=task)

    def infer(logs, weights, state):
        rows = [logs[0, i, :count] for i, count in enumerate(states)]
        results = [
            solver.run(unaries=logs),
            solver.run({"a": 1, "b": weights}, rows),
            solver.run([{"c": state}, {"b": weights}]),
        ]
        return [[field for field in vars(result).values() if field is not None] for result in results]

    check(infer, sample((2, 3, max(states)), np.float32), np.array([0.2, 0, 0.5]), np.int64(2))


def test_all_of_them_at_once():
    blur = plait.sparse.Matrix(tridiagonal(64, np.float32))
    deblur, network = plait.sparse.Solver(blur, rtol=1e-6), plait.load(DIGITS)
    digit = plait.bp.FactorGraph()
    digit.add_variables(1, 10)
    digit.add_tables([0], np.arange(10) % 2)
    odd = plait.bp.Solver(digit)

    def read(picture):
        image = deblur.solve(blur @ picture).x.reshape(1, 1, 8, 8)
        return odd.run(unaries=np.log(network.run({"image": image})["probabilities"])).marginals

    picture = abs(sample(64, np.float32)) / 3
    np.testing.assert_allclose(plait.jit(read)(picture), read(picture), atol=1e-4)
