"""Work that is written twice runs once, and work that a loop does not change runs before it."""

import numpy as np
import pytest

import plait

X, W, V = np.random.default_rng(0).integers(-2, 3, (3, 8, 8)).astype(np.float32)
PRODUCT_FLOPS = 2 * 8**3


class Sample:
    def __init__(self):
        self.graph, self.program, self.body, self.inputs = plait.Graph(), plait.Program(), plait.Program(), {}
        self.x, self.w = self.input(X), self.input(W)

    def input(self, values):
        name, values = str(len(self.inputs)), np.asarray(values)
        self.inputs[name] = values
        return self.graph.input(name, values.dtype, values.shape)

    def variable(self, start):
        variable = self.graph.variable(start.dtype, start.shape)
        self.program.copy(start, variable)
        return variable

    def repeat_while_below(self, turns):
        turn, condition = self.variable(self.input(np.int32(0))), plait.Program()
        self.body.copy(self.body.add(turn, 1), turn)
        self.program.repeat_while(condition, condition.less(turn, self.input(np.int32(turns))), self.body)

    def run(self, result, expected, **options):
        """Checks the result, and returns the profile."""
        self.graph.output("y", result)
        engine = plait.Engine(self.graph, self.program, threads=1, **options)
        y = np.empty(result.shape, result.dtype)
        engine.bind_output("y", y)
        for name, values in self.inputs.items():
            engine.bind_input(name, values)
        steps = engine.profile()
        np.testing.assert_array_equal(y, expected)
        return steps


def products(steps):
    return sum(step.runs for step in steps if step.runs > 0 and step.flops >= PRODUCT_FLOPS * step.runs)


@pytest.fixture
def s():
    return Sample()


@pytest.mark.parametrize(("skipped", "count"), [([], 1), (["eliminate-common-subexpressions"], 2)])
def test_a_repeated_product_runs_once(s, skipped, count):
    p = s.program
    y = p.add(p.matmul(s.x, s.w), p.matmul(s.x, s.w))
    assert products(s.run(y, 2 * X @ W, skip_passes=skipped)) == count


def test_a_repeated_layer_is_found_through_equal_constants_and_keeps_its_epilogue(s):
    p = s.program

    def layer():
        return p.relu(p.add(p.matmul(p.mul(s.x, 2), s.graph.constant(W)), s.graph.constant(V[0])))

    steps = s.run(p.mul(layer(), layer()), np.maximum(2 * X @ W + V[0], 0) ** 2)
    assert (products(steps), len(steps)) == (1, 2)


def test_products_of_other_views_or_constants_stay(s):
    p = s.program
    terms = [p.matmul(s.x, w) for w in (s.w, s.w.permute([1, 0]), s.graph.constant(V), s.graph.constant(-V))]
    assert products(s.run(plait.concat(terms, 0), np.vstack([X @ W, X @ W.T, X @ V, X @ -V]))) == 4


def test_a_write_in_between_keeps_both_products(s):
    p, v = s.program, s.variable(s.x)
    before = p.matmul(v, s.w)
    p.copy(s.w[0], v[0])
    assert products(s.run(p.sub(before, p.matmul(v, s.w)), X @ W - np.vstack([W[:1], X[1:]]) @ W)) == 2


def test_a_write_later_in_a_loop_keeps_the_product_in_it(s):
    v = s.variable(s.x)
    before = s.program.matmul(v, s.w)
    s.body.copy(s.body.matmul(v, s.w), v)
    s.program.repeat(2, s.body)
    assert products(s.run(s.program.add(before, v), X @ W + X @ W @ W)) == 3


def test_repeated_arithmetic_still_fuses_into_each_reader(s):
    p = s.program
    y = p.matmul(p.add(p.mul(s.x, 2), s.w), p.sub(p.mul(s.x, 2), s.w))
    assert [step.kernel for step in s.run(y, (2 * X + W) @ (2 * X - W))] == ["elementwise", "matmul"]


@pytest.mark.parametrize(
    ("turns", "skipped", "count"), [(5, [], 1), (0, [], 0), (5, ["hoist-loop-invariants"], 5)]
)
@pytest.mark.parametrize("is_counted", [True, False])
def test_an_invariant_product_leaves_its_loop(s, is_counted, turns, skipped, count):
    total = s.variable(s.w)
    s.body.copy(s.body.add(total, s.body.matmul(s.x, s.x)), total)
    if is_counted:
        s.program.repeat(turns, s.body)
    else:
        s.repeat_while_below(turns)
    assert products(s.run(total, W + turns * X @ X, skip_passes=skipped)) == count


def test_a_product_that_outlives_nested_loops_leaves_both(s):
    inner = plait.Program()
    y = inner.matmul(inner.neg(s.x), s.w)
    s.body.repeat(3, inner)
    s.program.repeat(4, s.body)
    assert products(s.run(y, -X @ W)) == 1


def test_a_product_in_a_branch_that_is_not_taken_never_runs(s):
    total, branch = s.variable(s.w), plait.Program()
    branch.copy(branch.add(total, branch.matmul(s.x, s.x)), total)
    s.body.if_else(s.input(False), branch)
    s.program.repeat(3, s.body)
    assert products(s.run(total, W)) == 0


def test_work_that_fails_does_so_after_what_precedes_it_in_the_loop(s):
    s.body.send(s.x, "stream")
    s.graph.output("y", s.body.gather(s.x, s.input(np.array([8])), 0))
    s.program.repeat(3, s.body)
    engine, sent = plait.Engine(s.graph, s.program), []
    engine.connect("stream", sent.append)
    with pytest.raises(plait.InputError, match="index 8 is out of range"):
        engine.evaluate(s.inputs)
    assert len(sent) == 1


def test_invariant_arithmetic_stays_fused_in_the_loop(s):
    total = s.variable(s.w)
    s.body.copy(s.body.add(total, s.body.mul(s.x, s.w)), total)
    s.program.repeat(3, s.body)
    steps = s.run(total, W + 3 * X * W)
    assert [(step.kernel, step.runs) for step in steps if step.flops > 0] == [("elementwise", 3)]


def test_hoisted_results_take_bounded_memory(s):
    """Held all at once, the 40 outer products would take 10 MiB."""
    column = np.arange(256, dtype=np.float32)[:, None] % 3
    total = s.variable(s.input(np.zeros((256, 256), np.float32)))
    for _ in range(40):
        s.body.copy(s.body.add(total, s.body.matmul(s.input(column), s.input(column.T))), total)
    s.program.repeat(2, s.body)
    s.run(total, 80 * column @ column.T, max_memory=4 << 20)
