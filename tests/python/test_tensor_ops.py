"""Scans, sorting, indexing, padding and transposed convolution, against NumPy on every device."""

import itertools
import re

import numpy as np
import pytest

import plait

GPUS = [
    kind for kind in ("opencl", "cuda") if kind not in {device.name for device in plait.missing_devices()}
]
every_device = pytest.mark.parametrize("device", ["reference", "cpu", *GPUS])


def whole_numbers(*shape, dtype=np.float32):
    """Small enough that ties are common, and that sums are exact in any order."""
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(dtype)


X = whole_numbers(3, 4, 5)


class Cases:
    """Ops in one program, which costs a GPU less to compile. Arrays among their arguments become inputs."""

    def __init__(self):
        self.graph, self.program, self.inputs, self.expected = plait.Graph(), plait.Program(), {}, {}

    def tensor(self, value):
        if not isinstance(value, np.ndarray):
            return value
        name = str(len(self.inputs))
        self.inputs[name] = value
        return self.graph.input(name, value.dtype, value.shape)

    def op(self, name, *arguments, **options):
        return getattr(self.program, name)(*map(self.tensor, arguments), **options)

    def expect(self, result, expected):
        name = f"case {len(self.expected)}"
        self.graph.output(name, result)
        self.expected[name] = expected

    def check(self, device):
        results = plait.Engine(self.graph, self.program, device=device).evaluate(self.inputs)
        for name, expected in self.expected.items():
            np.testing.assert_array_equal(results[name], expected, name, strict=True)


@pytest.fixture
def cases():
    return Cases()


@every_device
def test_running_sums_and_products(cases, device):
    for x, axis in [(X, 0), (X, -1), (X.astype(np.float16), 1), (50 * X.astype(np.int8), 2), (X[:, :0], 1)]:
        cases.expect(cases.op("cumsum", x, axis), np.cumsum(x, axis, x.dtype))
        cases.expect(cases.op("cumprod", x, axis), np.cumprod(x, axis, x.dtype))
    cases.check(device)


@every_device
def test_sorting_is_stable_and_nan_is_largest(cases, device):
    for x, axis in [(np.where(X == 2, np.nan, X), -1), (X.astype(np.int16), 1), (X[:0], 0)]:
        for descending in (False, True):
            keys = np.nan_to_num(x, nan=9)
            order = np.argsort(-keys if descending else keys, axis, kind="stable")
            cases.expect(cases.op("argsort", x, axis, descending=descending), order)
            cases.expect(cases.op("sort", x, axis, descending=descending), np.take_along_axis(x, order, axis))
            first = order.take(range(min(2, x.shape[axis])), axis)
            values, indices = cases.op("top_k", x, first.shape[axis], axis, largest=descending)
            cases.expect(values, np.take_along_axis(x, first, axis))
            cases.expect(indices, first)
    cases.check(device)


def updated(x, where, updates, reduction):
    result = x.copy()
    if reduction is None:
        result[where] = updates
    elif reduction == "mean":
        sums, counts = updated(x, where, updates, "sum"), updated(np.ones_like(x), where, 1, "sum")
        result = sums / counts if x.dtype.kind == "f" else sums // counts
    else:
        ufunc = {"sum": np.add, "product": np.multiply, "min": np.minimum, "max": np.maximum}[reduction]
        ufunc.at(result, where, updates)
    return result


@every_device
@pytest.mark.parametrize("reduction", [None, "sum", "product", "min", "max", "mean"])
def test_scatter(cases, reduction, device):
    indices = np.int32([[2, -1], [0, 2]])
    for x, axis, updates in [
        (X, 0, whole_numbers(2, 2, 4, 5)),
        (X.astype(np.int32), 1, whole_numbers(2, 1, 5, dtype=np.int32)),
        (X, -1, 7),
    ]:
        where = (*[slice(None)] * (axis % 3), indices)
        result = cases.op("scatter", x, indices, updates, axis, reduction=reduction)
        cases.expect(result, updated(x, where, updates, reduction))
    cases.check(device)


@every_device
def test_taking_and_putting_along_an_axis_broadcast_as_in_numpy(cases, device):
    for x, shape in [(X, (3, 6, 5)), (X, (1, 2, 5)), (X[:1], (3, 2, 1))]:
        indices = whole_numbers(*shape, dtype=np.int64)
        taken = np.take_along_axis(x, indices, 1)
        cases.expect(cases.op("take_along_axis", x, indices, 1), taken)
        updates, put = 10 + whole_numbers(*taken.shape), x.copy()
        np.put_along_axis(put, indices, updates, 1)
        cases.expect(cases.op("put_along_axis", x, indices, updates, -2), put)
        where = (np.arange(len(x))[:, None, None], indices, np.arange(5))
        cases.expect(
            cases.op("put_along_axis", x, indices, 1, 1, reduction="sum"), updated(x, where, 1, "sum")
        )
    cases.check(device)


@every_device
@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap", "symmetric"])
def test_pad(cases, mode, device):
    for x, widths in [(X, 1), (X, 0), (X[:1] > 0, (2, 0)), (X[0], [(0, 3), (11, 11)])]:
        cases.expect(cases.op("pad", x, widths, mode), np.pad(x, widths, mode))
    cases.check(device)


def test_pad_fills_with_a_number_or_a_scalar(cases):
    for value in (-2.5, np.array(4, np.float32)):
        result = cases.op("pad", X, (0, 1), constant_values=cases.tensor(value))
        cases.expect(result, np.pad(X, (0, 1), constant_values=value))
    cases.check("cpu")


@pytest.mark.parametrize("width", [0, 1])
def test_pad_keeps_the_value_that_a_variable_had(cases, width):
    variable = cases.graph.variable(np.float32, X.shape)
    cases.program.copy(cases.tensor(X), variable)
    cases.expect(cases.op("pad", variable, width), np.pad(X, width))
    cases.program.copy(cases.op("neg", variable), variable)
    cases.check("cpu")


def test_arange(cases):
    for bounds in [(5,), (-2,), (2, 9), (2, 9, 3), (9, 2, -3), (9, 2), (-(2**63), 2**63 - 1, 2**62)]:
        cases.expect(cases.graph.arange(*bounds), np.array(range(*bounds), np.int64))
    cases.check("cpu")


def conv_transpose(x, weights, strides, dilations, pad_before, pad_after, output_padding, groups):
    """By its definition: each tap adds a strided copy of the input."""
    pixels, kernel = np.array(x.shape[2:]), np.array(weights.shape[2:])
    ends = (pixels - 1) * strides + (kernel - 1) * dilations + 1 + output_padding
    y = np.zeros((len(x), groups, weights.shape[1], *ends))
    maps = x.reshape(len(x), groups, -1, *pixels)
    for tap in itertools.product(*map(range, kernel)):
        starts = np.multiply(tap, dilations)
        covered = map(slice, starts, starts + (pixels - 1) * strides + 1, strides)
        matrices = weights[(..., *tap)].reshape(groups, -1, weights.shape[1])
        y[(..., *covered)] += np.einsum("ngc...,gcf->ngf...", maps, matrices)
    kept = map(slice, pad_before, ends - pad_after)
    return y.reshape(len(x), -1, *ends)[(..., *kept)].astype(x.dtype)


@every_device
@pytest.mark.parametrize("features", [1, 5], ids=["few features", "many features"])
@pytest.mark.parametrize(
    ("pixels", "kernel", "strides", "dilations", "pad_before", "pad_after", "output_padding", "dtype"),
    [
        ([6], [9], [4], [1], [5], [2], [3], np.float32),
        ([4, 5], [5, 4], [2, 2], [1, 1], [2, 0], [1, 7], [1, 0], np.float16),
        ([3, 4], [3, 3], [2, 2], [2, 1], [1, 3], [0, 0], [0, 5], np.float64),
        ([2, 1, 3], [2, 3, 3], [3, 2, 2], [1, 1, 1], [0, 1, 0], [0, 0, 1], [0, 0, 0], np.float32),
    ],
)
def test_conv_transpose_keeps_a_nan_within_its_kernel(
    cases, pixels, kernel, strides, dilations, pad_before, pad_after, output_padding, dtype, features, device
):
    x, weights = whole_numbers(2, 6, *pixels, dtype=dtype), whole_numbers(6, features, *kernel, dtype=dtype)
    x[(1, 4, *np.array(pixels) // 2)] = np.nan
    window = {"strides": strides, "dilations": dilations, "pad_before": pad_before, "pad_after": pad_after}
    options = {**window, "output_padding": output_padding, "groups": 2}
    cases.expect(cases.op("conv_transpose", x, weights, **options), conv_transpose(x, weights, **options))
    cases.check(device)


def test_conv_transpose_to_few_features_is_one_product(cases):
    y = cases.op("conv_transpose", whole_numbers(1, 32, 8, 8), whole_numbers(32, 3, 5, 5), strides=(2, 2))
    cases.graph.output("y", y)
    plan = plait.Engine(cases.graph, cases.program).describe()
    assert (plan.count("matmul"), plan.count("conv")) == (1, 0)


INDICES, WEIGHTS = np.int64([0, 1]), whole_numbers(4, 2, 3)
REFUSALS = [
    ("cumsum", [X > 0, 0], {}, "does not take bool"),
    ("cumprod", [X, 3], {}, "axis 3 is out of range"),
    ("sort", [X], {"descending": 1}, "descending must be True or False"),
    ("top_k", [X, 6], {}, "cannot take 6 elements from axis 2"),
    ("scatter", [X, X, 1], {}, "the indices must be integers, not float32"),
    ("scatter", [X, INDICES, X], {}, "the updates: the shapes [3, 4, 5] and [2, 4, 5] do not broadcast"),
    ("scatter", [X, INDICES, INDICES], {}, "the updates must be float32, not int64"),
    ("scatter", [X, INDICES, 1], {"reduction": "add"}, "reduction must be one of ('sum',"),
    ("take_along_axis", [X, INDICES, 0], {}, "take_along_axis needs indices of the same rank as [3, 4, 5]"),
    ("put_along_axis", [X[0], INDICES[None], 1, 0], {}, "broadcast with it except along axis 0, not [1, 2]"),
    ("pad", [X, (1, -1)], {}, "after each axis of [3, 4, 5], not [-1, -1, -1]"),
    ("pad", [X, (1, 2, 3)], {}, "a pair for each of the 3 axes"),
    ("pad", [X, 1.5], {}, "each of pad_width must be an integer"),
    ("pad", [X, 1, "mean"], {}, "mode must be one of ('constant',"),
    ("pad", [X[:0], 1, "edge"], {}, "has no elements to pad with"),
    ("pad", [X > 0, 1], {"constant_values": 2}, "the number 2 does not fit the type bool"),
    ("conv_transpose", [X[0], WEIGHTS], {}, "one to three spatial axes"),
    ("conv_transpose", [X, WEIGHTS], {"groups": 3}, "needs weights [channels, features / groups, kernel...]"),
    ("conv_transpose", [X, WEIGHTS > 0], {}, "one floating-point type, not float32 and bool"),
    ("conv_transpose", [X, WEIGHTS], {"strides": [0]}, "the stride of spatial axis 0 must be from 1"),
    ("conv_transpose", [X, WEIGHTS], {"output_padding": [1, 1]}, "an entry for each spatial axis"),
    ("conv_transpose", [X, WEIGHTS], {"pad_after": [7]}, "would have an extent of 0"),
]


@pytest.mark.parametrize(("op", "arguments", "options", "message"), REFUSALS)
def test_bad_arguments_are_named(cases, op, arguments, options, message):
    with pytest.raises(plait.InputError, match=re.escape(message)):
        cases.op(op, *arguments, **options)


@pytest.mark.parametrize(("bounds", "message"), [((0, 5, 0), "cannot be 0"), ((2**40,), "past the limit")])
def test_a_bad_range_is_refused(bounds, message):
    with pytest.raises(plait.InputError, match=message):
        plait.Graph().arange(*bounds)


@every_device
def test_an_index_past_its_axis_does_not_reach_the_next_row(cases, device):
    cases.expect(cases.op("put_along_axis", X[0], np.int64([[5], [0], [0], [0]]), 1, 1), None)
    with pytest.raises(plait.InputError, match="index 5 is out of range"):
        cases.check(device)
