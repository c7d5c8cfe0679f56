"""Indexing, views and assignment under plait.jit."""

import numpy as np
import pytest
from jit_checks import assert_same, check, sample

import plait

X = sample((4, 5))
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
