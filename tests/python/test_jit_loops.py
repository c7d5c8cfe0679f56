"""plait.iterate, inside a jitted function and outside one."""

import numpy as np
import pytest
from jit_checks import assert_same, check, sample

import plait

X = sample((4, 5))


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


def test_a_small_differential_equation_takes_few_steps():
    def slope(s):
        return np.stack([10 * (s[1] - s[0]), s[0] * (28 - s[2]) - s[1], s[0] * s[1] - s[2]])

    def midpoint(s):
        return s + 0.01 * slope(s + 0.005 * slope(s))

    def solve(s):
        return plait.iterate(midpoint, s, 7)

    for dtype in (np.float32, np.float64):
        check(solve, sample(3, dtype))
    check(lambda s, x: (slope(s)[::-1] * s, slope(s) * x, (slope(s) ** 2).sum()), sample(3), X[:, :3])
    assert sum(step.runs == 7 for step in plait.jit(solve).profile(sample(3))) <= 2


@pytest.mark.parametrize("times", [7, 8, 13])
def test_a_stencils_constant_margin_is_filled_once_in_each_buffer(times):
    def step(u):
        return np.pad(0.5 * (u[:-2, 1:-1] + u[1:-1, 2:]), 1, constant_values=2)

    def solve(u):
        return plait.iterate(step, plait.iterate(step, u, times) + 1, times)

    check(solve, u := sample((60, 70)))
    check(lambda u: plait.iterate(lambda v: plait.iterate(step, v + 1, times), u, 3), u)
    repeated = {step.kernel for step in plait.jit(solve).profile(u) if step.runs > 1}
    assert times < 8 or repeated == {"elementwise"}
