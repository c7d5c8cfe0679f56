import numpy as np
import pytest

import plait

X = np.arange(60, dtype=np.int32).reshape(3, 4, 5)


def value_of(view):
    """What a view of X holds."""
    graph = plait.Graph()
    tensor = view(graph.input("x", X.dtype, X.shape))
    graph.output("y", tensor)
    y = plait.Engine(graph, plait.Program()).evaluate({"x": X})["y"]
    assert (tensor.dtype, tensor.shape, tensor.rank, tensor.size) == (y.dtype, y.shape, y.ndim, y.size)
    return y


def random_key(rng):
    def bound():
        return rng.choice([None, *range(-7, 8)])

    key = [
        int(rng.integers(-extent, extent))
        if rng.random() < 0.3
        else slice(bound(), bound(), rng.choice([None, 1, 2, 3, -1, -2, 9, -9]))
        for extent in X.shape
    ]
    begin, end = sorted(rng.integers(0, 4, 2))
    if rng.random() < 0.5:
        key[begin:end] = [...]
    key.insert(rng.integers(0, 4), None)
    return tuple(key)


@pytest.mark.parametrize(
    "key", [1, -1, np.int64(2), (), ..., None, (0, 1, 2), slice(None, None, 2**70), slice(-(2**70), 2**70)]
)
def test_indexing_is_numpys(key):
    np.testing.assert_array_equal(value_of(lambda x: x[key]), X[key], strict=True)


def test_random_indexing_is_numpys():
    rng = np.random.default_rng(0)
    for key in (random_key(rng) for _ in range(300)):
        np.testing.assert_array_equal(value_of(lambda x, key=key: x[key]), X[key], str(key), strict=True)


@pytest.mark.parametrize(
    ("view", "expected"),
    [
        (lambda x: x.T, X.T),
        (lambda x: x.transpose(), X.swapaxes(1, 2)),
        (lambda x: x.transpose(0, 1), X.swapaxes(0, 1)),
        (lambda x: x.permute((1, 2, 0)), X.transpose(1, 2, 0)),
        (lambda x: x.flip(-1), X[..., ::-1]),
        (lambda x: x.T.flatten(), X.T.flatten()),
        (lambda x: x.T.reshape((-1, 6))[2:, ::2], X.T.reshape(-1, 6)[2:, ::2]),
        (lambda x: x.reshape(60), X.reshape(60)),
        (lambda x: x[0, :, :1].broadcast_to((2, 4, 3)), np.broadcast_to(X[0, :, :1], (2, 4, 3))),
        (lambda x: plait.concat([x[2], x[0, :, :2]], 1)[::-1, 3:], np.hstack([X[2], X[0, :, :2]])[::-1, 3:]),
        (lambda x: plait.concat(list(x)), np.concatenate(list(X))),
    ],
)
def test_views_are_numpys(view, expected):
    np.testing.assert_array_equal(value_of(view), expected, strict=True)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda x: x[3], r"index 3 is out of range for axis 0 of \[3, 4, 5\]"),
        (lambda x: x[:, -5], "index -5 is out of range for axis 1"),
        (lambda x: x[0, 0, 0, 0], "4 indices are too many"),
        (lambda x: x[..., 0, ...], "only one ellipsis"),
        (lambda x: x[::0], "step cannot be zero"),
        (lambda x: x[0.5:], "cannot index with"),
        (lambda x: x[[0, 1]], "not list"),
        (lambda x: x[True], "not bool"),
        (lambda x: x.reshape((7, -1)), "cannot reshape"),
        (lambda x: x.reshape((2.0, 30)), r"shape\[0\] must be an integer"),
        (lambda x: x.flip(2**40), "axis=.* is out of range"),
        (lambda x: list(x[0, 0, 0]), "no first axis"),
        (bool, "no value until it is run"),
        (lambda x: plait.concat([x, X]), r"parts\[1\] must be a plait.Tensor, not ndarray"),
        (lambda x: plait.concat([x, plait.Graph().constant(X)]), "different Graphs"),
        (lambda x: plait.Tensor(), "comes from a Graph"),
    ],
)
def test_misuse_is_refused(misuse, message):
    with pytest.raises(plait.InputError, match=message):
        misuse(plait.Graph().constant(X))
