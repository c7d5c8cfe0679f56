"""Random programs on tensors with lengths give what NumPy does, whatever their capacity and the run before.

PLAIT_RANDOM_PROGRAMS=1000:5000 searches among those seeds instead.
"""

import os
import random
from dataclasses import dataclass

import numpy as np
import pytest
from guard_pages import guarded

import plait

pytestmark = pytest.mark.filterwarnings("error:.*runs on the host")
LONGEST = 70
RUNS = 5


@dataclass
class Value:
    tensor: plait.Tensor
    expected: list  # an array for each run


class Sample:
    """The same seed gives the same program and data at any capacity. Past a length, inputs are NaN."""

    def __init__(self, seed, capacity):
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.graph, self.program = plait.Graph(), plait.Program()
        self.inputs = [{} for _ in range(RUNS)]
        self.dtype = self.random.choice(["float32", "float32", "float64"])
        self.lengths = [self.length(capacity) for _ in range(2)]
        x = self.fresh(
            [self.random.choice(self.lengths), *(self.axis() for _ in range(self.random.randrange(3)))]
        )
        self.outputs = []
        for _ in range(self.random.randint(1, 7)):
            x = self.random.choice(STEPS)(self, x, self.random.randrange(x.tensor.rank))
            self.outputs += [x] if self.random.randrange(4) == 0 else []
            if x.tensor.rank == 0 or x.expected[0].size > 50_000:
                break
        self.outputs.append(x)
        for number, output in enumerate(self.outputs):
            self.graph.output(str(number), output.tensor)

    def input(self, arrays):
        name = f"x{len(self.inputs[0])}"
        for inputs, array in zip(self.inputs, arrays, strict=True):
            inputs[name] = array
        return self.graph.input(name, arrays[0].dtype, arrays[0].shape)

    # An axis is its capacity, its length as a tensor or None, and its extent in each run.

    def length(self, capacity):
        extents = [
            LONGEST,
            *self.random.sample([0, 1, *self.random.sample(range(LONGEST), RUNS - 3)], RUNS - 1),
        ]
        return capacity, self.input([np.array(n) for n in extents]), extents

    def axis(self):
        extent = self.random.choice([0, *[1, 2, 3, 8, 17, 40] * 3])
        return self.lengths[1] if self.random.randrange(4) == 0 else (extent, None, [extent] * RUNS)

    def axis_of(self, x, axis):
        length = x.tensor.length_of(axis) if axis in x.tensor.open_axes else None
        return x.tensor.shape[axis], length, [array.shape[axis] for array in x.expected]

    def axes_of(self, x):
        return [self.axis_of(x, axis) for axis in range(x.tensor.rank)]

    def fresh(self, axes):
        capacities, lengths, extents = zip(*axes, strict=True)
        arrays = [
            self.numbers.uniform(-1, 1, shape).astype(self.dtype) for shape in zip(*extents, strict=True)
        ]
        widths = [[(0, most - n) for most, n in zip(capacities, a.shape, strict=True)] for a in arrays]
        tensor = self.input(
            [np.pad(*pair, constant_values=np.nan) for pair in zip(arrays, widths, strict=True)]
        )
        for axis, length in enumerate(lengths):
            tensor = tensor if length is None else self.program.head(tensor, axis, length)
        return Value(tensor, [array.astype(float) for array in arrays])

    def apply(self, ours, theirs, *operands):
        tensor = ours(self.program, *(x.tensor for x in operands))
        return Value(
            tensor, [theirs(*arrays) for arrays in zip(*(x.expected for x in operands), strict=True)]
        )


def arithmetic(s, x, axis):
    y = s.fresh(s.axes_of(x)[axis:])
    return s.apply(lambda p, a, b: p.tanh(p.add(p.mul(a, b), 0.5)), lambda a, b: np.tanh(a * b + 0.5), x, y)


def total(s, x, axis):
    return s.apply(lambda p, a: p.reduce("sum", p.mul(a, 0.1), axis), lambda a: (a * 0.1).sum(axis), x)


def greatest(s, x, axis):
    return s.apply(lambda p, a: p.maximum(p.reduce("max", a, axis), -2), lambda a: a.max(axis, initial=-2), x)


def softmax(s, x, axis):
    def theirs(a):
        weights = np.exp(a - a.max(axis, keepdims=True, initial=-np.inf))
        return weights / weights.sum(axis, keepdims=True)

    return s.apply(lambda p, a: p.softmax(a, axis), theirs, x)


def running_total(s, x, axis):
    return s.apply(lambda p, a: p.cumsum(p.mul(a, 0.1), axis), lambda a: np.cumsum(a * 0.1, axis), x)


def sort(s, x, axis):
    return s.apply(lambda p, a: p.sort(a, axis), lambda a: np.sort(a, axis), x)


def permute(s, x, _):
    order = s.random.sample(range(x.tensor.rank), x.tensor.rank)
    return s.apply(lambda _, a: a.permute(order), lambda a: a.transpose(order), x)


def concat(s, x, axis):
    axes = s.axes_of(x)
    axes[axis] = s.axis()
    parts = s.random.sample([x, s.fresh(axes)], 2)
    return s.apply(lambda _, *a: plait.concat(a, axis), lambda *a: np.concatenate(a, axis), *parts)


def flatten(s, x, _):
    return s.apply(lambda _, a: a.flatten(), np.ravel, x) if x.expected[0].size < 3000 else x


def pad(s, x, axis):
    widths = [
        (s.random.randrange(3), s.random.randrange(3)) if i == axis else (0, 0) for i in range(x.tensor.rank)
    ]
    return s.apply(
        lambda p, a: p.pad(a, widths, constant_values=2), lambda a: np.pad(a, widths, constant_values=2), x
    )


def product(s, x, _):
    y = s.fresh([s.axis_of(x, x.tensor.rank - 1), s.axis()])
    return s.apply(lambda p, a, b: p.mul(p.matmul(a, b), 0.2), lambda a, b: a @ b * 0.2, x, y)


def attention(s, x, _):
    if x.tensor.rank < 2:
        return x
    *outer, _, depth = s.axes_of(x)
    keys = s.random.choice(s.lengths)
    scores = s.apply(plait.Program.matmul, np.matmul, x, s.fresh([*outer, depth, keys]))
    weights = softmax(s, scores, x.tensor.rank - 1)
    return s.apply(plait.Program.matmul, np.matmul, weights, s.fresh([*outer, keys, s.axis()]))


def convolve(s, x, _):
    if x.tensor.rank != 2 or 0 in x.tensor.open_axes:
        return x
    weights = s.numbers.uniform(-0.2, 0.2, (5, x.tensor.shape[0], 3)).astype(s.dtype)

    def theirs(a):
        padded = np.pad(a, [(0, 0), (1, 1)])
        return sum(weights[:, :, i] @ padded[:, i : i + a.shape[1]] for i in range(3))

    return s.apply(
        lambda p, a: p.conv(a[None], s.graph.constant(weights), pad_before=[1], pad_after=[1])[0], theirs, x
    )


STEPS = [
    arithmetic,
    total,
    greatest,
    softmax,
    running_total,
    sort,
    permute,
    concat,
    flatten,
    pad,
    product,
    attention,
    convolve,
]


def seeds(count):
    return range(*map(int, os.environ.get("PLAIT_RANDOM_PROGRAMS", f"0:{count}").split(":")))


def results(seed, capacity, runs=range(RUNS), **options):
    """The outputs of each run, once they are checked against NumPy's."""
    sample = Sample(seed, capacity)
    engine = plait.Engine(sample.graph, sample.program, **options)
    found = {}
    for run in runs:
        outputs = engine.evaluate({name: guarded(value) for name, value in sample.inputs[run].items()})
        for number, output in enumerate(sample.outputs):
            got, expected = outputs[str(number)], output.expected[run]
            message = f"seed {seed}, capacity {capacity}, {options}, run {run}, output {number}"
            assert got.shape == expected.shape, message
            np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-4, err_msg=message)
            found[run, number] = got.tobytes()
    return found


def test_on_the_host():
    for seed in seeds(150):
        results(seed, LONGEST, device="reference")
        bits = results(seed, LONGEST, threads=1)
        assert bits == results(seed, 2 * LONGEST + 9, reversed(range(RUNS)), threads=3), f"seed {seed}"


def test_with_masks_alone():
    for seed in seeds(50):
        results(seed, LONGEST, skip_passes=["bound-work"])


def test_on_a_gpu(gpu):
    for seed in seeds(5):
        results(seed, LONGEST, device=gpu)


@pytest.mark.parametrize("device", ["cpu", "reference"])
@pytest.mark.parametrize("dtype", [np.int64, np.int32])
def test_a_length_outside_its_axis_is_refused(device, dtype):
    graph, program = plait.Graph(), plait.Program()
    x, count = graph.input("x", np.float32, 8), graph.input("count", dtype, ())
    graph.output("all", program.head(x, 0, count))
    graph.output("best", program.argmax(program.head(x[:5], 0, count), 0))
    engine = plait.Engine(graph, program, device=device)
    for count, message in [
        (-1, "negative"),
        (6, r"more than axis 0 of \[5\]"),
        (10**8, "more than"),
        (0, "empty axis"),
    ]:
        with pytest.raises(plait.InputError, match=message):
            engine.evaluate({"x": np.arange(8, dtype=np.float32), "count": np.array(count, dtype)})
    assert engine.evaluate({"x": np.arange(8, dtype=np.float32), "count": np.array(5, dtype)})["best"] == 4
