"""What plait.jit cannot trace, and the advice that it gives."""

import math

import numpy as np
import pytest
import scipy.sparse
from jit_checks import sample

import plait

X = sample((4, 5))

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
