"""Seeded programs of views, aliasing, ops, loops, branches, streams and codelets.

Their numbers are small integers, NaN and infinity, and their ops are exact on those, so every device must
give just what NumPy does.
"""

import math
import random

import numpy as np
import shadowed
from shadowed import Block, Memory

import plait

CODELETS = """
#include <plait/vertex.hpp>

template <class T>
struct Accumulate : plait::MultiVertex {
  plait::Input<plait::Vector<T>> x;
  plait::InOut<plait::Vector<T>> y;
  T gain;

  void compute(unsigned worker) {
    for (std::size_t i = worker; i < y.size(); i += num_workers()) y[i] += gain * x[i];
  }
};

/// Leaves the rest of `y` as it was.
template <class T>
struct SumIntoFirst : plait::Vertex {
  plait::Vector<plait::Input<T>> x;
  plait::Output<plait::Vector<T>> y;

  void compute() {
    T sum = 0;
    for (const T term : x) sum += term;
    if (!y.empty()) y[0] = sum;
  }
};

template struct Accumulate<plait::half>;
template struct Accumulate<float>;
template struct Accumulate<double>;
template struct Accumulate<int>;
template struct SumIntoFirst<plait::half>;
template struct SumIntoFirst<float>;
template struct SumIntoFirst<double>;
template struct SumIntoFirst<int>;
"""
C_TYPES = {"float16": "plait::half", "float32": "float", "float64": "double", "int32": "int"}
EXTENTS = [0, *[1, 1, 2, 2, 3, 4, 5, 8, 17] * 4, 33, 70]
LARGEST_SIZE = 3000
RUNS = 2


class RandomProgram:
    """`graph` and `program`, with `inputs`, and the outputs that are `expected` of each run."""

    def __init__(self, seed, codelets):
        self._random, self._numbers = random.Random(seed), np.random.default_rng(seed)
        self.dtype = self._pick(["float32"] * 4 + ["float16", "float64", "int32"])
        self._is_float = self.dtype != "int32"
        self._has_specials = self._is_float and self._one_in(3)
        self.graph, self.inputs, self._memory = plait.Graph(), {}, Memory()
        self._codelets = codelets
        self._sent, self._repeatable = [], []
        self._views = [self._variable(self._shape()) for _ in range(2)]

        block = Block(self._memory)
        for variable in self._views[: self._pick([1, 2])]:
            block.copy(self._fresh(variable.shape), variable)
        self._fill(block, self._random.randint(3, 14), depth=0)
        self.program = block.program
        outputs = [self._views[-1], *(view for view in self._views if self._one_in(4))]
        for number, view in enumerate(outputs):
            self.graph.output(str(number), view.tensor)
        self.expected = []
        for _ in range(RUNS):
            block.run()
            self.expected.append([self._memory[view] for view in outputs])
        self.expected_stream = self._sent

    def _pick(self, choices):
        return self._random.choice(list(choices))

    def _one_in(self, count):
        return self._random.randrange(count) == 0

    # Tensors.

    def _shape(self):
        shape = [self._pick(EXTENTS) for _ in range(self._pick([0, 1, 1, 2, 2, 3, 4, 4]))]
        return tuple(shape) if math.prod(shape) <= LARGEST_SIZE else self._shape()

    def _variable(self, shape):
        return self._memory.hold(self.graph.variable(self.dtype, shape))

    def _given(self, values, is_input):
        name = str(len(self.inputs))
        if is_input:
            self.inputs[name] = values
        tensor = (
            self.graph.input(name, values.dtype, values.shape) if is_input else self.graph.constant(values)
        )
        return self._memory.hold(tensor, values, is_writable=False)

    def _fresh(self, shape, is_weights=False):
        values = np.array(self._numbers.integers(-2, 3, shape), self.dtype)
        if self._has_specials and not is_weights and values.size > 0 and self._one_in(2):
            values.flat[self._random.randrange(values.size)] = self._pick([math.nan, math.inf, -math.inf])
        return self._given(values, self._one_in(5 if is_weights else 2))

    def _any(self):
        """A view of something that is there already, and more often of the latest."""
        view = self._views[-1] if self._one_in(2) else self._pick(self._views)
        while view.rank > 0 and self._one_in(3):
            view = self._turned(view)
        return view

    def _turned(self, x):
        axis = self._random.randrange(x.rank)
        before = (slice(None),) * axis
        match self._random.randrange(6):
            case 0:
                return x.permute(self._random.sample(range(x.rank), x.rank))
            case 1:
                return x[(*before, slice(self._pick([None, 1, -2]), None, self._pick([1, 2, -1, -3])))]
            case 2 if x.shape[axis] > 0:
                return x[(*before, self._random.randrange(x.shape[axis]))]
            case 3 if 2 * x.size <= LARGEST_SIZE:
                return shadowed.concat(self._random.sample([x, self._like(x.shape)], 2), axis)
            case 4 if x.shape[axis] > 0:
                return x[(*before, slice(1))].broadcast_to(x.shape)
        return x.reshape(self._random.sample(x.shape, x.rank))

    def _like(self, shape):
        """Elements of any tensor, in this shape."""
        size = math.prod(shape)
        for view in (self._any() for _ in range(3)):
            if view.shape == shape:
                return view
            if view.size >= size and self._one_in(2):
                step = self._pick([1, 1, -1, 2]) if view.size >= 2 * size else 1
                line = view.reshape(view.size)[::step]
                start = self._random.randint(0, line.size - size)
                return line[start : start + size].reshape(shape)
        return self._fresh(shape)

    def _beside(self, x):
        """Something that broadcasts to `x`."""
        if x.rank == 4 and self._one_in(2):
            return self._fresh((x.shape[1], 1, 1), is_weights=True)
        return self._like(x.shape if self._one_in(2) else tuple(self._pick([1, n]) for n in x.shape))

    def _target(self):
        view = self._any()
        return view if self._memory.can_write(view) else self._target()

    # Ops.

    def _elementwise(self, block, x):
        program, y = block.program, self._beside(x)
        match self._random.randrange(6):
            case 0:
                name, function = self._pick(
                    [("neg", np.negative), ("abs", abs), ("relu", lambda a: a.clip(0))]
                )
                return self._repeatably(block, name, function, x)
            case 1:
                result = program.where(program.less(x.tensor, y.tensor), y.tensor, program.neg(x.tensor))
                return block.op(result, lambda a, b: np.where(a < b, b, -a), x, y)
            case 2:
                result = program.cast(program.cast(x.tensor, "int8"), self.dtype)
                if self._is_float:
                    return block.op(result, lambda a: np.nan_to_num(a).clip(-128, 127), x)
                return block.op(result, lambda a: (a + 128) % 256 - 128, x)
        functions = {"add": np.add, "sub": np.subtract, "mul": np.multiply}
        name, function = self._pick({**functions, "minimum": np.minimum, "maximum": np.maximum}.items())
        x, y = self._random.sample([x, y], 2)
        return self._repeatably(block, name, function, x, y)

    def _along_axis(self, block, x):
        program, axis = block.program, self._random.randrange(x.rank)
        extent = x.shape[axis]
        if extent > 0 and self._one_in(4):
            name = self._pick(["argmax", "argmin"])
            result = program.cast(getattr(program, name)(x.tensor, axis), self.dtype)
            return block.op(result, lambda a: getattr(np, name)(a, axis), x)
        if extent > 0 and self._one_in(3):
            indices = self._numbers.integers(-extent, extent, self._pick([0, 1, 3, 5]))
            result = program.gather(x.tensor, self._given(indices, self._one_in(2)).tensor, axis)
            return block.op(result, lambda a: a.take(indices, axis), x)
        axes = tuple({axis, self._random.randrange(x.rank)})
        name, keeps = self._pick(["sum", "min", "max"]) if x.size > 0 else "sum", self._one_in(2)
        result = program.reduce(name, x.tensor, axes, keep_dims=keeps)
        return block.op(result, lambda a: getattr(np, name)(a, axes, keepdims=keeps), x)

    def _product(self, block, x):
        shape = (x.shape[-1], self._pick([0, 1, 2, 5, x.shape[-1], x.shape[-1]]))
        y = self._fresh(shape, is_weights=True) if self._one_in(2) else self._like(shape)
        return self._repeatably(block, "matmul", shadowed.matmul, x, y)

    def _window(self, block, x):
        kernel, stride, channels = self._pick([1, 3, 3]), self._pick([1, 1, 2]), x.shape[1]
        window = {"strides": [stride] * 2, "pad_before": [kernel // 2] * 2, "pad_after": [kernel // 2] * 2}
        if kernel == 3 and self._one_in(3):
            result = block.program.max_pool(x.tensor, [3, 3], **window)
            return block.op(result, lambda a: shadowed.max_pool(a, stride), x)
        is_depthwise = self._one_in(3)
        features = channels if is_depthwise or self._one_in(2) else self._pick([1, 3, 9])
        weights = self._fresh((features, 1 if is_depthwise else channels, kernel, kernel), is_weights=True)
        result = block.program.conv(
            x.tensor, weights.tensor, groups=channels if is_depthwise else 1, **window
        )
        return block.op(result, lambda a, w: shadowed.conv(a, w, stride, is_depthwise), x, weights)

    def _op(self, block, x):
        ops = [self._elementwise] * 3 + [self._along_axis] * (x.rank > 0) + [self._product] * (x.rank > 1)
        if self._is_float and x.rank == 4 and min(x.shape[1:]) > 0:
            ops += [self._window] * 4
        result = self._pick(ops)(block, x)
        if self._one_in(3):
            result = block.op(block.program.clamp(result.tensor, -4, 5), lambda a: a.clip(-4, 5), result)
        return result

    # Statements.

    def _fill(self, block, count, depth):
        statements = [self._compute] * 6 + [self._copy] * 2 + [self._update] * 2 + [self._execute, self._send]
        statements += [self._recompute] * 2
        for _ in range(count):
            if depth < 2 and self._one_in(6):
                self._pick([self._repeat, self._while, self._branch, self._twice])(block, depth + 1)
            else:
                self._pick(statements)(block)

    def _body(self, depth):
        body = Block(self._memory)
        self._fill(body, self._random.randint(0, 4), depth)
        return body

    def _compute(self, block):
        self._keep(self._op(block, self._fresh(self._shape()) if self._one_in(8) else self._any()))

    def _recompute(self, block):
        """An earlier op again, whose operands may have been written since, and a reader of its result."""
        if self._repeatable:
            result = self._pick(self._repeatable[-3:])(block)
            self._keep(self._op(block, result) if self._one_in(2) else result)

    def _keep(self, result):
        if result.size <= LARGEST_SIZE:
            self._views.append(result)

    def _repeatably(self, block, name, function, *operands):
        def append(block):
            return block.op(getattr(block.program, name)(*(x.tensor for x in operands)), function, *operands)

        self._repeatable.append(append)
        return append(block)

    def _copy(self, block):
        into = self._target()
        block.copy(self._like(into.shape), into)

    def _update(self, block):
        """As in `x = f(x)`, which may be done in place."""
        into = self._target()
        result = self._op(block, into if self._one_in(2) else self._like(into.shape))
        if result.size == into.size:
            block.copy(result, into)

    def _execute(self, block):
        y = self._target()
        rows = y.shape[0] if y.rank > 1 and 0 < y.shape[0] <= 8 else 1
        y = y.reshape((rows, y.size // rows))
        x = self._like(y.shape)
        if np.isin(x.cells, y.cells).any():
            x = y if self._one_in(2) else self._fresh(y.shape)  # a vertex may read only what it alone writes
        self.graph.add_codelets(self._codelets)
        vertices, sums, gain = self.graph.compute_set(), self._one_in(2), self._pick([-1, 1, 2])
        name = f"{'SumIntoFirst' if sums else 'Accumulate'}<{C_TYPES[self.dtype]}>"
        for row in range(rows):
            vertex = vertices.add(name, x=x[row].tensor, y=y[row].tensor)
            if not sums:
                vertex.set("gain", gain)
        block.program.execute(vertices)
        if not sums:
            block.assign(y, lambda a, b: b + gain * a, x, y)
        elif y.size > 0:
            block.assign(y[:, 0], lambda a: a.sum(1), x)

    def _send(self, block):
        x = self._like((3,))
        block.program.send(x.tensor, "stream")
        block.effects.append(lambda: self._sent.append(self._memory[x]))

    def _repeat(self, block, depth):
        count, body = self._random.randint(0, 3), self._body(depth)
        block.program.repeat(count, body.program)
        block.effects += body.effects * count

    def _twice(self, block, depth):
        body = self._body(depth)
        for _ in range(2):
            block.program.append(body.program)
            block.effects += body.effects

    def _while(self, block, depth):
        """Until an element is zero, or for three turns."""
        turns, x = self._variable(()), self._like(())
        block.copy(self._given(np.zeros((), self.dtype), is_input=False), turns)
        condition = self._body(depth + 1) if self._one_in(2) else Block(self._memory)
        body = self._body(depth)
        if self._one_in(2):
            self._keep(self._product(body, self._like((3, 4))))  # it often leaves the loop, behind a guard
        test = condition.program
        go = test.logical_and(test.less(turns.tensor, 3), test.logical_not(test.equal(x.tensor, 0)))
        body.copy(body.op(body.program.add(turns.tensor, 1), lambda a: a + 1, turns), turns)
        block.program.repeat_while(test, go, body.program)

        def effect():
            condition.run()
            while self._memory[turns] < 3 and self._memory[x] != 0:
                body.run()
                condition.run()

        block.effects.append(effect)

    def _branch(self, block, depth):
        x, first, second = self._like(()), self._body(depth), self._body(depth)
        if self._is_float:
            block.program.if_else(x.tensor, second.program, first.program)
        else:
            block.program.switch_on(x.tensor, {0: first.program}, second.program)
        block.effects.append(lambda: (first if self._memory[x] == 0 else second).run())
