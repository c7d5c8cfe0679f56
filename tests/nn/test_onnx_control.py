"""Branches, loops, functions, sequences, and shapes that depend on the data."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from onnx_models import DEVICES, assert_match, floats, from_text, ints, load, noise, onnx_runtime

import plait


def is_one_plan(network, inputs):
    graph, program = plait.Graph(), plait.Program()
    try:
        network.append(graph, program, {k: graph.input(k, v.dtype, v.shape) for k, v in inputs.items()})
    except plait.InputError:
        return False
    return True


def counts(*values):
    return [{"x": noise(6, 4) + i, "n": np.array(n)} for i, n in enumerate(values)]


def shifts(*shape):
    return [{"x": noise(*shape) + np.float32(shift)} for shift in [0, 9, -9, 0.5, 0]]


# A model, the inputs of some runs, and whether it is a single plan.
CASES = {
    "branch of one shape": (
        from_text("""g (float[6,4] x) => (float[6,4] y) {
            total = ReduceSum <keepdims=0> (x)
            up = Greater (total, nought)
            y = If (up) <then_branch = a () => (float[6,4] r) { r = MatMul (x, w) },
                         else_branch = b () => (float[6,4] r) { r = Neg (x) }>
        }""", nought=np.float32(0), w=noise(4, 4)), shifts(6, 4), True),
    "branches of two shapes, one of them heavy": (
        from_text("""g (float[64,96] x) => (float[n,m] y) {
            total = ReduceSum <keepdims=0> (x)
            up = Greater (total, nought)
            picked = If (up) <then_branch = a () => (float[n,m] r) { t = Transpose (w) r = MatMul (x, t) },
                              else_branch = b () => (float[n,m] r) { r = Transpose (x) }>
            y = Tanh (picked)
        }""", nought=np.float32(0), w=noise(80, 96) / 99), shifts(64, 96), True),
    "branches of two shapes, on a condition that kept its axes": (
        from_text("""g (float[6,4] x) => (float[n,m] y) {
            total = ReduceSum (x)
            up = Greater (total, nought)
            y = If (up) <then_branch = a () => (float[n,m] r) { r = Neg (x) },
                         else_branch = b () => (float[n,m] r) { r = Transpose (x) }>
        }""", nought=np.float32(0)), shifts(6, 4), False),
    "loop that swaps its values and stops early": (
        from_text("""g (float[6,4] x, int64 n) => (float[6,4] p, float[6,4] q) {
            p, q = Loop (n, yes, x, x) <body = b (int64 i, bool go, float[6,4] a, float[6,4] c)
                    => (bool more, float[6,4] a2, float[6,4] c2) {
                a2 = Identity (c)
                row = Gather (x, i)
                c2 = Add (a, row)
                more = Less (i, four)
            }>
        }""", yes=np.True_, four=np.int64(4)), counts(3, 0, 99, 1, -2), True),
    "nested loops with scan outputs": (
        from_text("""g (float[6,4] x) => (float[6,4] last, float[3,3,6,4] all) {
            last, all = Loop (three, yes, x) <body = b (int64 i, bool go, float[6,4] a)
                    => (bool more, float[6,4] a2, float[3,6,4] some) {
                more = Identity (go)
                a2, some = Loop (three, yes, a) <body = c (int64 j, bool on, float[6,4] u)
                        => (bool again, float[6,4] u2, float[6,4] seen) {
                    again = Identity (on)
                    t = MatMul (u, w)
                    u2 = Sin (t)
                    seen = Identity (u)
                }>
            }>
        }""", yes=np.True_, three=np.int64(3), w=noise(4, 4) / 4), shifts(6, 4), True),
    "loop whose value grows": (
        from_text("""g (float[6,4] x, int64 n) => (float[k,4] y, int64[m] turns) {
            y, turns = Loop (n, yes, x) <body = b (int64 i, bool go, float[k,4] a)
                    => (bool more, float[l,4] a2, int64 turn) {
                at = Unsqueeze (i, first)
                next = Add (at, one)
                row = Slice (a, at, next)
                new = MatMul (row, w)
                a2 = Concat <axis=0> (a, new)
                more = Less (i, nine)
                turn = Identity (i)
            }>
        }""", yes=np.True_, nine=np.int64(9), w=noise(4, 4)), counts(3, 0, 99, 3), False),
    "loop that fills a sequence": (
        from_text("""g (float[6,4] x, int64 n) => (float[4,k] y) {
            rows = SplitToSequence <keepdims=0> (x)
            none = SequenceEmpty ()
            some = Loop (n, yes, none) <body = b (int64 i, bool go, seq(float[4]) s)
                    => (bool more, seq(float[4]) s2) {
                more = Identity (go)
                row = SequenceAt (rows, i)
                s2 = SequenceInsert (s, row, zero)
            }>
            y = ConcatFromSequence <axis=1, new_axis=1> (some)
        }""", yes=np.True_), counts(2, 6, 1), False),
    "loop that appends to a sequence, and to what it had before": (
        from_text("""g (float[6,4] x, int64 n) => (float[k,4] y, float[4] z) {
            rows = SplitToSequence <keepdims=0> (x)
            some, last = Loop (n, yes, rows, start) <body = b (int64 i, bool go, seq(float[4]) s, float[4] v)
                    => (bool more, seq(float[4]) s2, float[4] v2) {
                more = Identity (go)
                row = SequenceAt (s, i)
                sum = Add (row, v)
                s2 = SequenceInsert (s, sum)
                other = SequenceInsert (s, row)
                v2 = SequenceAt (other, end)
            }>
            y = ConcatFromSequence <axis=0, new_axis=1> (some)
            z = Identity (last)
        }""", yes=np.True_, start=noise(4), end=np.int64(-1)), counts(2, 300, 0), False),
    "scan along other axes, backwards": (
        from_text("""g (float[6,4] x) => (float[6] total, float[6,4] sums) {
            total, sums = Scan <num_scan_inputs=1, scan_input_axes=[1], scan_input_directions=[1],
                    scan_output_axes=[-1], scan_output_directions=[1],
                    body = b (float[6] s, float[6] item) => (float[6] s2, float[6] out) {
                s2 = Add (s, item)
                out = Neg (s2)
            }> (start, x)
        }""", start=noise(6)), shifts(6, 4), True),
    "selection between heavy layers": (
        from_text("""g (float[90,64] x) => (float[k,64] y, float[90,64] z, float[64,64] same) {
            h = MatMul (x, w)
            extents = Shape (h)
            score = ReduceMean <keepdims=0> (x, second)
            good = Greater (score, nought)
            found = NonZero (good)
            where = Transpose (found)
            some = GatherND (h, where)
            same = Transpose (w)
            y = MatMul (some, same)
            merged = ScatterND (h, where, y)
            again = MatMul (merged, w)
            z = Reshape (again, extents)
        }""", nought=np.float32(0), second=ints(1), w=noise(64, 64) / 64), shifts(90, 64), True),
    "distinct values between heavy layers": (
        from_text("""g (float[90,64] x) => (float[k,64] y, float[90,64] z) {
            h = MatMul (x, w)
            best = ArgMax <axis=1, keepdims=0> (x)
            kinds = Unique (best)
            some = Gather (h, kinds)
            y = MatMul (some, w)
            mean = ReduceMean (y, first)
            moved = Sub (h, mean)
            z = MatMul (moved, w)
        }""", w=noise(64, 64) / 64), shifts(90, 64), False),
    "length from the data, then a recurrent layer": (
        from_text("""g (float[9,1,4] x) => (float[k,1,1,3] y) {
            flat = ReduceSum <keepdims=0> (x, rest)
            best = ArgMax (flat)
            end = Add (best, one)
            head = Slice (x, first, end)
            y = GRU <hidden_size=3> (head, w, r)
        }""", rest=ints(1, 2), w=noise(1, 9, 4), r=noise(1, 9, 3)),
        [{"x": np.roll(noise(9, 1, 4), i, 0)} for i in range(9)], False),
    "shape from a constant loop": (
        from_text("""g (float[6,4] x) => (float[k,4] y) {
            end = Loop (three, yes, first) <body = b (int64 i, bool go, int64[1] a)
                    => (bool more, int64[1] a2) {
                more = Identity (go)
                a2 = Add (a, i)
            }>
            y = Slice (x, first, end)
        }""", yes=np.True_, three=np.int64(3)), shifts(6, 4), False),
    "functions within functions, with attributes": (
        from_text("""g (float[6,4] x) => (float[6,4] y, float[6,4] z) {
            y = my.Twice <slope=0.5> (x)
            z = my.Twice (y)
        }
        <domain: "my", opset_import: ["": 18, "my": 1]>
        Twice <slope: float = 0.25> (a) => (b) { x = my.Leak <k: float = @slope> (a)  b = my.Leak (x) }
        <domain: "my", opset_import: ["": 18]>
        Leak <k> (x) => (y) {
            go = Constant <value = bool {1}> ()
            y = If (go) <then_branch = t () => (float[6,4] r) { r = LeakyRelu <alpha: float = @k> (x) },
                         else_branch = e () => (float[6,4] r) { r = Neg (x) }>
        }"""), shifts(6, 4), True),
}  # fmt: skip


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", CASES)
def test_matches_onnx_runtime(name, device, tmp_path):
    proto, runs, one_plan = CASES[name]
    network = load(proto, tmp_path, device=device)
    for inputs in runs:
        results = network.run(inputs)
        assert_match(results, onnx_runtime(proto.SerializeToString(), inputs), rtol=1e-4)
        for result in results.values():
            result[...] = 0  # it is the caller's, so later runs must not notice
    assert is_one_plan(network, runs[0]) == one_plan


@pytest.mark.parametrize("name", ["selection between heavy layers", "distinct values between heavy layers"])
def test_threads_share_a_network_whose_shapes_depend_on_the_data(name, tmp_path):
    proto = CASES[name][0]
    images = [noise(90, 64) + np.float32(shift) for shift in np.linspace(-0.3, 0.3, 50)]
    expected = [load(proto, tmp_path, threads=1).run({"x": image}) for image in images]
    network = load(proto, tmp_path)

    def call(seed):
        for i in np.random.default_rng(seed).integers(len(images), size=50):
            assert_match(network.run({"x": images[i]}), expected[i].values(), rtol=0, atol=0)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(call, range(4)))


def test_noise_is_new_at_each_run_and_each_turn(tmp_path):
    proto = from_text("""g (int64 n) => (float[n,5000] y) {
        y = Loop (n, yes) <body = b (int64 i, bool go) => (bool more, float[5000] r) {
            more = Identity (go)
            r = RandomNormal <shape=[5000], mean=3.0, scale=2.0> ()
        }>
    }""", yes=np.True_)  # fmt: skip
    network = load(proto, tmp_path)
    rows = np.concatenate([network.run({"n": np.array(2)})["y"] for _ in range(2)])
    # Each bound is at least seven standard errors.
    np.testing.assert_allclose(np.corrcoef(rows), np.eye(4), atol=0.1)
    np.testing.assert_allclose([rows.mean(), rows.std()], [3, 2], atol=0.1)


def branching(then_nodes, else_nodes="r = Neg (x)"):
    return from_text(f"""g (float[n] x, bool c) => (float[m] y) {{
        y = If (c) <then_branch = a () => (float[m] r) {{ {then_nodes} }},
                    else_branch = b () => (float[m] r) {{ {else_nodes} }}>
    }}""")


def test_a_fault_in_a_branch_counts_only_when_it_is_taken(tmp_path):
    network = load(branching("r = Squeeze (x, first)"), tmp_path)
    assert_match(network.run({"x": floats(1, 2), "c": np.False_}), [floats(-1, -2)])
    with pytest.raises(
        plait.InputError, match=re.escape('node "y" (If): node "r" (Squeeze): cannot squeeze')
    ):
        network.run({"x": floats(1, 2), "c": np.True_})


RECURSIVE = """g (float[n] x) => (float[n] y) { y = my.F (x) }
<domain: "my", opset_import: ["": 18, "my": 1]> F (a) => (b) { b = my.F (a) }"""


@pytest.mark.parametrize(
    ("proto", "message"),
    [
        (
            branching("r = Zap (x)", "r = my.Fizz (x)"),
            'unsupported operators: Zap (node "r"), my.Fizz (node "r")',
        ),
        (branching("r = Neg (ghost)"), 'it reads "ghost", which nothing defines'),
        (branching("r = Neg (y)"), "the graph has a cycle"),
        (from_text(RECURSIVE), "nested past the limit"),
    ],
    ids=["operators", "undefined", "cycle", "recursion"],
)
def test_a_bad_inner_graph_is_refused_at_load(proto, message, tmp_path):
    with pytest.raises(plait.InputError, match=re.escape(message)):
        load(proto, tmp_path)
