"""Calls of plait.jit: signatures, arguments, results, and the cache of plans."""

import collections
import dataclasses
import gc
import inspect
import math
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse
from jit_checks import assert_same, check, sample

import plait

X = sample((4, 5))


def counted(function, **options):
    """The jitted function, and a list with an item for each trace."""
    traces = []

    def noting(*arguments, **keywords):
        traces.append(None)
        return function(*arguments, **keywords)

    return plait.jit(noting, **options), traces


def test_a_plan_serves_each_signature():
    f, traces = counted(lambda x, n=1: x[:n] * 2)
    for _ in range(2):
        for arguments in [(X,), (X, 2), (X[:3].copy(),), (X.astype("f4"),)]:
            assert_same(f(*arguments), arguments[0][: (*arguments, 1)[1]] * 2)
    assert len(traces) == 4


def test_arguments_that_look_alike_have_their_own_plans():
    def outline(value):
        if isinstance(value, (tuple, list)):
            return type(value)(map(outline, value))
        return (value.dtype, value.shape) if hasattr(value, "shape") else value

    def f(*arguments, **keywords):
        return repr((outline(arguments), keywords))

    square, pairs = X[:, :4].copy(), np.zeros((4, 2))
    calls = [
        *[((each,), {}) for each in (1, True, 1.0, 1j, "1", b"1", None, ..., float, (1,), [1], (), {"a": 1})],
        *[
            ((each,), {})
            for each in (square, square.astype("i8"), square[0], pairs, pairs.view(complex)[:, 0])
        ],
        ((), {}),
        ((), {"a": 1}),
        ((), {"b": 1}),
        ((square[0], square), {}),
        ((square, square[0]), {}),
        (((square,), square), {}),
        ((square, (square,)), {}),
    ]
    compiled, traces = counted(f)
    for arguments, keywords in 2 * calls:
        assert compiled(*arguments, **keywords) == f(*arguments, **keywords)
    assert len(traces) == len(calls)


def test_a_row_major_array_has_one_plan_however_it_comes(dlpack_only):
    f, traces = counted(lambda x: x + 1)
    for x in (np.array(2.0), np.float64(2), np.array(2, ">f8"), dlpack_only(np.array(2.0))):
        assert f(x) == 3
    assert len(traces) == 1


def test_results_keep_their_containers():
    for wrap in (lambda a: (), lambda a: (a,), lambda a: (a, a), lambda a: (a, -a), lambda a: [a, -a]):
        f = plait.jit(wrap)
        for _ in range(2):
            assert type(f(X)) is type(wrap(X))
            assert_same(f(X), wrap(X))


def test_an_argument_that_holds_itself_is_refused():
    cycle = []
    cycle.append(cycle)
    with pytest.raises(RecursionError):
        plait.jit(len)(cycle)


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


def test_a_call_is_traced_as_it_was_made_though_its_dict_changes_meanwhile():
    state = {}

    class Meddler:
        """It is hashed between the making of the signature and the trace."""

        def __hash__(self):
            state["x"] = np.zeros(3)
            return 0

    f, meddler = plait.jit(lambda given, _: given["x"] + 1), Meddler()
    for _ in range(2):
        state["x"] = np.arange(8.0)
        assert_same(f(state, meddler), np.arange(1.0, 9.0))


def test_a_short_product_of_zeros_is_positive():
    assert not np.signbit(plait.jit(np.matmul)(-np.ones((2, 3)), np.zeros(3))).any()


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

    def diffuse(u):
        u[1:-1] += 0.25 * (u[2:] - 2 * u[1:-1] + u[:-2])
        return u

    rows = plait.jit(lambda x: plait.iterate(diffuse, x, 3)).profile(X)
    assert all(row.label.startswith(("test_jit.py:", "output0")) for row in rows)
    assert_same(plait.jit(f).compile(X).evaluate({"input0": X})["output0"], f(X))
