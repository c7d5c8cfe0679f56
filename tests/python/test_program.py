import copy
import math

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import plait

A, B = np.random.default_rng(0).uniform(0.5, 3, (2, 3, 4)).astype(np.float32)
SIGNED = A - 2
IMAGE = np.random.default_rng(1).standard_normal((1, 2, 6, 7), np.float32)
WEIGHTS = np.random.default_rng(2).standard_normal((2, 1, 2, 3), np.float32)


def result_of(op, *arguments, **options):
    """Arrays among the arguments become inputs."""
    graph, program = plait.Graph(), plait.Program()
    arrays = {str(i): value for i, value in enumerate(arguments) if isinstance(value, np.ndarray)}
    tensors = {name: graph.input(name, array.dtype, array.shape) for name, array in arrays.items()}
    operands = [tensors.get(str(i), value) for i, value in enumerate(arguments)]
    graph.output("y", getattr(program, op)(*operands, **options))
    return plait.Engine(graph, program).evaluate(arrays)["y"]


OPS = [
    *((op, [A], getattr(np, op)(A)) for op in ("sqrt", "exp", "log", "sin", "cos", "tanh")),
    *((op, [SIGNED], getattr(np, op)(SIGNED)) for op in ("abs", "floor", "ceil", "round")),
    *((op, [A, B], getattr(np, op)(A, B)) for op in ("add", "minimum", "maximum")),
    *((op, [A, A[0]], getattr(np, op)(A, A[0])) for op in ("equal", "less", "less_equal")),
    *((op, [A > 2, B > 2], getattr(np, op)(A > 2, B > 2)) for op in ("logical_and", "logical_or")),
    *((op, [A, 1], getattr(np, op)(A, 1)) for op in ("argmax", "argmin")),
    ("neg", [A], -A),
    ("erf", [A], np.vectorize(math.erf, "f")(A)),
    ("sigmoid", [A], 1 / (1 + np.exp(-A))),
    ("relu", [SIGNED], np.maximum(SIGNED, 0)),
    ("logical_not", [A > 2], A <= 2),
    ("sub", [1, A], 1 - A),
    ("mul", [A, 0.5], A / 2),
    ("div", [A, np.float32(4)], A / 4),
    ("rem", [SIGNED, B], np.fmod(SIGNED, B)),
    ("pow", [A, B], A**B),
    ("clamp", [A, 1, 2.5], A.clip(1, 2.5)),
    ("where", [A > 2, B, 0], np.where(A > 2, B, 0)),
    ("cast", [SIGNED, "int8"], SIGNED.astype(np.int8)),
    ("reduce", ["sum", A], A.sum()),
    ("reduce", ["mean", A, -1], A.mean(-1)),
    ("reduce", ["product", A, [0]], A.prod(0)),
    ("reduce", ["min", A, (0, 1)], A.min()),
    ("reduce", ["max", A, 0], A.max(0)),
    ("softmax", [A], np.exp(A) / np.exp(A).sum(-1, keepdims=True)),
    ("gather", [A, np.array([3, -4]), 1], A[:, [3, 0]]),
    ("matmul", [A, B.T], A @ B.T),
    ("max_pool", [IMAGE, (2, 3)], sliding_window_view(IMAGE, (2, 3), (2, 3)).max((4, 5))),
    ("average_pool", [IMAGE, (2, 3)], sliding_window_view(IMAGE, (2, 3), (2, 3)).mean((4, 5))),
]


@pytest.mark.parametrize(("op", "arguments", "expected"), OPS, ids=[op for op, _, _ in OPS])
def test_ops_agree_with_numpy(op, arguments, expected):
    np.testing.assert_allclose(result_of(op, *arguments), expected, rtol=1e-5, atol=1e-6, strict=True)


def test_integer_operands_keep_every_bit():
    assert result_of("add", np.array(1), 2**62 + 1) == 2**62 + 2


def test_reductions_can_keep_their_axes():
    assert result_of("reduce", "sum", A, 1, keep_dims=True).shape == (3, 1)
    assert result_of("argmax", A, 0, keep_dims=True).shape == (1, 4)


def test_each_list_of_a_window_goes_to_its_place():
    window = {"strides": (2, 1), "dilations": (1, 2), "pad_before": (1, 0), "pad_after": (0, 2)}
    padded = np.pad(IMAGE, [(0, 0), (0, 0), (1, 0), (0, 2)])
    patches = sliding_window_view(padded, (2, 5), (2, 3))[:, :, ::2, :, :, ::2]
    expected = np.einsum("ncyxij,cij->ncyx", patches, WEIGHTS[:, 0])
    np.testing.assert_allclose(result_of("conv", IMAGE, WEIGHTS, groups=2, **window), expected, atol=1e-5)


class Counter:
    def __init__(self):
        self.graph = plait.Graph()
        self.n = self.graph.variable(np.int32, ())
        self.graph.host_read("n", self.n)
        self.graph.host_write("n", self.n)

    def adding(self, amount):
        program = plait.Program()
        program.copy(program.add(self.n, amount), self.n)
        return program

    def after(self, program, start=0):
        engine = plait.Engine(self.graph, program)
        engine.write("n", np.int32(start))
        engine.run()
        return engine.read("n")


@pytest.fixture
def counter():
    return Counter()


def test_repeat_nests(counter):
    inner, outer = plait.Program(), plait.Program()
    inner.repeat(3, counter.adding(1))
    outer.repeat(5, inner)
    assert counter.after(outer) == 15


def test_loops_test_before_each_turn(counter):
    condition, while_small, until_large = plait.Program(), plait.Program(), plait.Program()
    is_small, is_large = condition.less(counter.n, 10), condition.less(20, counter.n)
    while_small.repeat_while(condition, is_small, counter.adding(3))
    until_large.repeat_until(condition, is_large, counter.adding(3))
    assert [counter.after(while_small), counter.after(while_small, 10), counter.after(until_large)] == [
        12,
        10,
        21,
    ]


def test_branches_follow_the_data(counter):
    one_way, two_way, switch = plait.Program(), plait.Program(), plait.Program()
    one_way.if_else(counter.n, counter.adding(10))
    two_way.if_else(counter.n, counter.adding(10), counter.adding(20))
    switch.switch_on(counter.n, {0: counter.adding(10), -1: counter.adding(20)}, counter.adding(30))
    results = [[counter.after(program, n) for n in (0, -1, 1)] for program in (one_way, two_way, switch)]
    assert results == [[0, 9, 11], [20, 9, 11], [10, 19, 31]]


def test_programs_are_taken_as_they_are(counter):
    program = counter.adding(1)
    duplicate, twice = copy.copy(program), plait.Program()
    twice.repeat(2, program)
    program.append(counter.adding(10))
    program.append(program)
    assert [counter.after(each) for each in (duplicate, twice, program)] == [1, 2, 22]


def test_copy_writes_through_views():
    graph, program = plait.Graph(), plait.Program()
    left, right = graph.variable(np.float32, (4, 2)), graph.variable(np.float32, (4, 4))
    program.copy(graph.constant(A), plait.concat([left[:, 1:], right[::-1, ::2]], 1).T)
    graph.output("both", plait.concat([left, right], 1))
    expected = np.zeros((4, 6), np.float32)
    expected[:, 1], expected[::-1, 2::2] = A[0], A[1:].T
    np.testing.assert_array_equal(plait.Engine(graph, program).evaluate()["both"], expected)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda p, x: p.add(x, A), "b must be a Tensor or a number, not ndarray"),
        (lambda p, x: p.add(x, 2**64), "out of range"),
        (lambda p, x: p.exp(1.0), "x must be a plait.Tensor, not float"),
        (lambda p, x: p.cast(x, complex), "dtype must be"),
        (lambda p, x: p.cast(x, None), "dtype must be"),
        (lambda p, x: p.reduce("total", x), "reduction must be one of"),
        (lambda p, x: p.matmul(x, x), r"\[3, 4\]"),
        (lambda p, x: p.repeat(2.0, p), "count must be an integer"),
        (lambda p, x: p.repeat(2, [p]), "body must be a plait.Program, not list"),
        (lambda p, x: p.switch_on(x, [p]), "cases must be a dict"),
        (lambda p, x: p.send(x, "\ud800"), "not valid Unicode"),
        (lambda p, x: p.copy(x, x), "constant"),
        (lambda p, x: (p.neg(x), p.neg(plait.Graph().constant(A))), "different Graphs"),
        (lambda p, x: (p.neg(x), plait.Engine(plait.Graph(), p)), "different Graphs"),
    ],
)
def test_misuse_is_refused(misuse, message):
    with pytest.raises(plait.InputError, match=message):
        misuse(plait.Program(), plait.Graph().constant(A))
