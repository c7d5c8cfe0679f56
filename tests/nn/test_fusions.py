"""Attention, the norms and GELU as exporters write them: that each is fused, and that nothing changes."""

import math

import numpy as np
import pytest
from onnx_models import Net, assert_match, ints, node, noise, onnx_runtime

import plait

LOWEST = np.finfo(np.float32).min


class Writer:
    """`w.Add(x, 1)` adds a node and returns the name of its result. Numbers and arrays become constants."""

    def __init__(self, opset=18, dtype=np.float32):
        self.net = Net([], {}, {}, opset=opset)
        self.dtype = dtype

    def __getattr__(self, op):
        def add_node(*operands, **attributes):
            result = f"v{len(self.net.nodes)}"
            self.net.nodes.append(node(op, [self._name(x) for x in operands], [result], **attributes))
            return result

        return add_node

    def _name(self, operand):
        if isinstance(operand, str):
            return operand
        name = f"c{len(self.net.constants)}"
        self.net.constants[name] = (
            operand if isinstance(operand, np.ndarray) else np.array(operand, self.dtype)
        )
        return name

    def input(self, value):
        name = f"x{len(self.net.inputs)}"
        self.net.inputs[name] = value.astype(self.dtype) if value.dtype.kind == "f" else value
        return name

    def mean(self, x, *axes):
        return self.ReduceMean(x, ints(*axes)) if self.net.opset >= 18 else self.ReduceMean(x, axes=axes)

    def finish(self, *outputs):
        self.net.outputs = outputs
        return self.net


def kernels(net, folder):
    graph, program = plait.Graph(), plait.Program()
    inputs = {name: graph.input(name, value.dtype, value.shape) for name, value in net.inputs.items()}
    for name, result in net.load(folder).append(graph, program, inputs).items():
        graph.output(name, result)
    engine = plait.Engine(graph, program)
    for name, value in net.inputs.items():
        engine.bind_input(name, value)
    for port in engine.outputs:
        engine.bind_output(port.name, np.empty(port.shape, port.dtype))
    return [step.kernel for step in engine.profile()]


def check(net, folder, peer=True):
    """Returns the kernels of its plan. ONNX Runtime is no judge of NaN, so that is left to `reference`."""
    reference = net.run(folder, device="reference")
    if peer:
        assert_match(reference, onnx_runtime(net.proto().SerializeToString(), net.inputs))
    for math_mode in ("strict", "fast"):
        alone, shared = (net.run(folder, math=math_mode, threads=threads) for threads in (1, 3))
        assert_match(alone, reference.values())
        assert_match(shared, alone.values(), rtol=0, atol=0)
    return kernels(net, folder)


def spoil(x):
    """Gives each of the first rows another special value."""
    x = x.copy()
    rows = x.reshape(-1, x.shape[-1])
    rows[0, 1], rows[1, -1], rows[2, 0], rows[3], rows[4] = np.nan, np.inf, -np.inf, 0, 2
    return x


# ---- GELU


def cubic(w, x):
    return w.Mul(w.Add(x, w.Mul(w.Pow(x, 3), 0.044715)), math.sqrt(2 / math.pi))


GELUS = {
    "torchscript": lambda w, x: w.Mul(w.Mul(x, w.Add(w.Erf(w.Div(x, math.sqrt(2))), 1)), 0.5),
    "dynamo": lambda w, x: w.Mul(x, w.Mul(0.5, w.Add(w.Erf(w.Div(x, math.sqrt(2))), 1))),
    "python": lambda w, x: w.Mul(w.Mul(x, 0.5), w.Add(1, w.Erf(w.Mul(x, math.sqrt(0.5))))),
    "operator": lambda w, x: w.Gelu(x),
    "tanh gpt2": lambda w, x: w.Mul(w.Mul(x, 0.5), w.Add(w.Tanh(cubic(w, x)), 1)),
    "tanh factored": lambda w, x: w.Mul(
        w.Mul(0.5, x),
        w.Add(1, w.Tanh(w.Mul(w.Mul(x, 0.7978845608), w.Add(1, w.Mul(w.Mul(0.044715, x), x))))),
    ),
    "tanh operator": lambda w, x: w.Gelu(x, approximate="tanh"),
}


@pytest.mark.parametrize("form", GELUS)
def test_gelu_is_one_function(form, tmp_path):
    w = Writer(opset=20)
    net = w.finish(GELUS[form](w, w.input(3 * noise(5, 37))))
    assert check(net, tmp_path) == ["gelu_tanh" if "tanh" in form else "gelu"]
    net.inputs["x0"] = spoil(net.inputs["x0"])
    check(net, tmp_path, peer=False)


@pytest.mark.parametrize("form", ["torchscript", "tanh gpt2"])
def test_gelu_is_close_for_every_kind_of_float(form, tmp_path):
    x = np.arange(0, 2**32, 20011, np.uint32).view(np.float32)
    x = np.concatenate([x[np.isfinite(x)], np.linspace(-15, 15, 50001, dtype=np.float32)])
    w = Writer()
    (y,) = w.finish(GELUS[form](w, w.input(x))).run(tmp_path, math="strict").values()
    x = x.astype(np.float64)
    if "tanh" in form:
        exact = x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2
    else:
        exact = x * np.vectorize(math.erfc)(-x / math.sqrt(2)) / 2
    assert np.all(np.abs(y - exact) <= 2e-7 * np.abs(x) + 2e-45)
    assert np.all(y[x < -15] == 0)


SWISHES = {
    "silu": lambda w, x: w.Mul(x, w.Sigmoid(x)),
    "silu reversed": lambda w, x: w.Mul(w.Sigmoid(x), x),
    "hard_swish operator": lambda w, x: w.HardSwish(x),
    "hard_swish opset 13": lambda w, x: w.Mul(x, w.HardSigmoid(x, alpha=1 / 6)),
    "hard_swish paddle": lambda w, x: w.Div(w.Mul(x, w.Clip(w.Add(x, 3), 0, 6)), 6),
    "hard_swish keras": lambda w, x: w.Mul(x, w.Mul(w.Clip(w.Add(x, 3), 0, 6), 1 / 6)),
}


@pytest.mark.parametrize("form", SWISHES)
def test_swish_is_one_function(form, tmp_path):
    w = Writer(opset=20)
    net = w.finish(SWISHES[form](w, w.input(3 * noise(5, 37))))
    assert check(net, tmp_path) == form.split()[:1]
    net.inputs["x0"] = spoil(net.inputs["x0"])
    check(net, tmp_path, peer=False)


@pytest.mark.parametrize(("channels", "size", "stride"), [(200, 5, 1), (336, 5, 2), (144, 7, 1)])
def test_a_wide_depthwise_window_with_a_residual_and_swish(channels, size, stride, tmp_path):
    w = Writer()
    x, weights = w.input(noise(1, channels, 22, 22)), noise(channels, 1, size, size) / size
    x = w.Conv(x, noise(channels, channels, 1, 1) / 16)  # which puts the channels last
    y = w.Conv(x, weights, noise(channels), group=channels, pads=[size // 2] * 4, strides=[stride] * 2)
    y = w.Add(y, x) if channels == 144 else y
    assert "depthwise" in check(w.finish(w.HardSwish(y)), tmp_path)


NOT_SWISHES = {
    "a gate": lambda w, x, y: w.Mul(y, w.Sigmoid(x)),
    "another rate": lambda w, x, _: w.Mul(x, w.Sigmoid(w.Mul(x, 1.702))),
    "another slope": lambda w, x, _: w.Mul(x, w.HardSigmoid(x)),
    "another floor": lambda w, x, _: w.Div(w.Mul(x, w.Clip(w.Add(x, 3), 1, 6)), 6),
    "another ceiling": lambda w, x, _: w.Div(w.Mul(x, w.Clip(w.Add(x, 3), 0, 5)), 6),
    "no sixth": lambda w, x, _: w.Mul(x, w.Clip(w.Add(x, 3), 0, 6)),
}


@pytest.mark.parametrize("form", NOT_SWISHES)
def test_what_only_resembles_swish_is_left(form, tmp_path):
    w = Writer(opset=20)
    net = w.finish(NOT_SWISHES[form](w, w.input(3 * noise(5, 37)), w.input(noise(5, 37))))
    assert not {"silu", "hard_swish"} & set(check(net, tmp_path))


NOT_GELUS = {
    "another rate": lambda w, x, _: w.Mul(w.Mul(x, w.Add(w.Erf(w.Div(x, 1.414)), 1)), 0.5),
    "another offset": lambda w, x, _: w.Mul(w.Mul(x, w.Add(w.Erf(w.Div(x, math.sqrt(2))), 2)), 0.5),
    "no half": lambda w, x, _: w.Mul(x, w.Add(w.Erf(w.Div(x, math.sqrt(2))), 1)),
    "a gate": lambda w, x, y: w.Mul(w.Mul(y, w.Add(w.Erf(w.Div(x, math.sqrt(2))), 1)), 0.5),
    "transposed": lambda w, x, _: w.Mul(w.Mul(w.Transpose(x), 0.5), w.Add(w.Tanh(cubic(w, x)), 1)),
    "erf of the cubic": lambda w, x, _: w.Mul(w.Mul(x, 0.5), w.Add(w.Erf(cubic(w, x)), 1)),
}


@pytest.mark.parametrize("form", NOT_GELUS)
def test_what_only_resembles_gelu_is_left(form, tmp_path):
    w = Writer()
    net = w.finish(NOT_GELUS[form](w, w.input(noise(9, 9)), w.input(noise(9, 9) + 1)))
    assert not any("gelu" in kernel for kernel in check(net, tmp_path))


# ---- Norms


def centered(w, x, *axes):
    return w.Sub(x, w.mean(x, *axes))


def deviation(w, x, *axes):
    return w.Sqrt(w.Add(w.mean(w.Pow(x, 2), *axes), 1e-5))


def standardized(w, x, *axes):
    c = centered(w, x, *axes)
    return w.Div(c, deviation(w, c, *axes))


def rms_by_power(w, x):
    return w.Mul(w.Pow(w.Add(1e-6, w.mean(w.Mul(x, x), -1)), -0.5), x)


NORMS = {
    "layer torchscript": lambda w, x, g, b: w.Add(w.Mul(standardized(w, x, -1), g), b),
    "layer bare": lambda w, x, g, b: standardized(w, x, -1),
    "layer bias only": lambda w, x, g, b: w.Add(b, standardized(w, x, -1)),
    "layer two axes": lambda w, x, g, b: standardized(w, x, 1, 2),
    "layer centered twice": lambda w, x, g, b: w.Div(centered(w, x, 2), deviation(w, centered(w, x, 2), 2)),
    "layer operator": lambda w, x, g, b: w.LayerNormalization(x, g, b),
    "rms llama": lambda w, x, g, b: w.Mul(g, w.Mul(x, w.Div(1, deviation(w, x, -1)))),
    "rms reciprocal": lambda w, x, g, b: w.Mul(w.Mul(x, w.Reciprocal(deviation(w, x, -1))), g),
    "rms power": lambda w, x, g, b: rms_by_power(w, x),
    "rms operator": lambda w, x, g, b: w.RMSNormalization(x, g),
}


@pytest.mark.parametrize("length", [3, 32, 109])
@pytest.mark.parametrize("form", NORMS)
def test_a_norm_is_one_step(form, length, tmp_path):
    w = Writer(opset=23 if "operator" in form else 14)
    net = w.finish(NORMS[form](w, w.input(noise(6, 7, length) + 1), noise(length), noise(1, length)[0]))
    assert check(net, tmp_path) == [f"{form.split()[0]} norm"]
    net.inputs["x0"] = spoil(net.inputs["x0"])
    check(net, tmp_path, peer=False)


def test_a_norm_across_channels_takes_its_scale_and_bias(tmp_path):
    w = Writer()
    x = w.Conv(w.input(noise(2, 3, 6, 5)), noise(20, 3, 1, 1))
    y = w.Add(w.Mul(noise(20, 1, 1), standardized(w, x, 1)), noise(1, 20, 1, 1))
    assert [k for k in check(w.finish(y), tmp_path) if k != "copy"] == ["pointwise conv", "layer norm"]


def test_a_norm_keeps_its_digits_far_from_zero(tmp_path):
    x = noise(4, 768) + 1000
    w = Writer()
    (y,) = w.finish(standardized(w, w.input(x), -1)).run(tmp_path).values()
    x = x.astype(np.float64)
    exact = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
    np.testing.assert_allclose(y, exact, atol=1000 * 2**-22)


NEAR_NORMS = {
    "a mean down the columns": lambda w, x: (lambda c: w.Div(c, deviation(w, c, 1)))(centered(w, x, 0)),
    "a deviation spread down the columns": lambda w, x: w.Div(x, w.Transpose(deviation(w, x, 1))),
    "a mean spread down the columns": lambda w, x: (lambda c: w.Div(c, deviation(w, c, 1)))(
        w.Sub(x, w.Transpose(w.mean(x, 1)))
    ),
    "only the result centered": lambda w, x: w.Div(centered(w, x, 1), deviation(w, x, 1)),
    "only the variance centered": lambda w, x: w.Div(x, deviation(w, centered(w, x, 1), 1)),
    "another tensor's deviation": lambda w, x: w.Div(w.Transpose(x), deviation(w, x, 1)),
    "an unbiased variance": lambda w, x: w.Div(x, w.Sqrt(w.Add(w.Div(w.ReduceSumSquare(x, ints(1)), 7), 1))),
    "a scale for each row": lambda w, x: w.Mul(standardized(w, x, 1), noise(8, 1)),
}


@pytest.mark.parametrize("form", NEAR_NORMS)
def test_what_only_resembles_a_norm_keeps_its_meaning(form, tmp_path):
    w = Writer()
    check(w.finish(NEAR_NORMS[form](w, w.input(noise(8, 8) + 1))), tmp_path)


def test_the_statistics_of_a_norm_can_still_be_read(tmp_path):
    w = Writer()
    c = centered(w, w.input(noise(5, 40)), 1)
    spread = deviation(w, c, 1)
    assert "layer norm" in check(w.finish(w.Div(c, spread), c, spread), tmp_path)


@pytest.mark.parametrize(("dtype", "length"), [(np.float64, 50), (np.float32, 40_000)])
def test_a_norm_without_a_kernel_is_decomposed(dtype, length, tmp_path):
    w = Writer(dtype=dtype)
    scale, bias = noise(length, dtype=dtype), noise(1, length, dtype=dtype)
    net = w.finish(NORMS["layer torchscript"](w, w.input(noise(2, length)), scale, bias))
    assert not any("norm" in kernel for kernel in check(net, tmp_path))


# ---- Attention

BATCH, HEADS = 2, 3


def heads(w, x, order=(0, 2, 1, 3)):
    return w.Transpose(w.Reshape(x, ints(0, 0, HEADS, -1)), perm=order)


def padding(n):
    """Hides the last two keys of the first sentence, and all of the second."""
    shown = np.zeros((BATCH, 1, 1, n), bool)
    shown[0, ..., : max(n - 2, 1)] = True
    return shown


def added_mask(w, n, fill=LOWEST):
    return w.input(np.where(padding(n), np.float32(0), np.float32(fill)))


def bart(w, q, k, m, n):
    merged = w.MatMul(w.Reshape(q, ints(BATCH * HEADS, m, -1)), w.Reshape(k, ints(BATCH * HEADS, -1, n)))
    return w.Add(w.Reshape(merged, ints(BATCH, HEADS, m, n)), added_mask(w, n))


SCORES = {
    "plain": lambda w, q, k, m, n: w.MatMul(q, k),
    "vit": lambda w, q, k, m, n: w.Mul(w.MatMul(q, k), 0.25),
    "bert": lambda w, q, k, m, n: w.Add(w.Div(w.MatMul(q, k), 5.657), added_mask(w, n)),
    "sdpa": lambda w, q, k, m, n: w.Add(w.MatMul(w.Mul(q, 0.4), w.Mul(k, 0.6)), added_mask(w, n)),
    "distilbert": lambda w, q, k, m, n: w.Where(w.input(~padding(n)), LOWEST, w.MatMul(w.Div(q, 4), k)),
    "gpt2": lambda w, q, k, m, n: w.Add(
        w.Where(np.tri(m, n, dtype=bool), w.Div(w.MatMul(q, k), 4), LOWEST), w.input(noise(BATCH, 1, m, n))
    ),
    "mpnet": lambda w, q, k, m, n: w.Add(
        added_mask(w, n), w.Add(w.Div(w.MatMul(q, k), 4), w.Transpose(noise(n, m, HEADS).astype(w.dtype)))
    ),
    "soft cap": lambda w, q, k, m, n: w.Mul(w.Tanh(w.Div(w.MatMul(q, k), 5)), 5),
    "temperatures": lambda w, q, k, m, n: w.Sub(1, w.Mul(w.MatMul(q, k), noise(HEADS, 1, 1) / 4)),
    "bart": bart,
}


def attention(w, scores, m=7, n=11, depth=8, width=5, weights=lambda w, p: p):
    q, k, v = (
        w.input(noise(BATCH, rows, HEADS * size)) for rows, size in [(m, depth), (n, depth), (n, width)]
    )
    p = weights(w, w.Softmax(scores(w, heads(w, q), heads(w, k, (0, 2, 3, 1)), m, n), axis=3))
    return w.Reshape(w.Transpose(w.MatMul(p, heads(w, v)), perm=(0, 2, 1, 3)), ints(0, 0, -1))


def without_copies(steps):
    return [kernel for kernel in steps if kernel != "copy"]


@pytest.mark.parametrize("sizes", [(2, 1, 1, 1), (7, 11, 8, 5), (61, 70, 16, 32), (26, 530, 4, 17)], ids=str)
@pytest.mark.parametrize("form", SCORES)
def test_attention_is_one_step(form, sizes, tmp_path):
    w = Writer(opset=11 if form == "bert" else 18)
    steps = check(w.finish(attention(w, SCORES[form], *sizes)), tmp_path)
    assert without_copies(steps) == ["attention"]
    if form in ("plain", "vit", "bert", "sdpa"):
        assert steps == ["attention"]


@pytest.mark.parametrize("operand", ["x0", "x1", "x2"])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("form", ["bert", "sdpa", "distilbert", "gpt2"])
def test_attention_spreads_nan_and_infinity_as_written(form, value, operand, tmp_path):
    w = Writer()
    net = w.finish(attention(w, SCORES[form]))
    net.inputs[operand][0, -1, 0] = net.inputs[operand][0, 1, -1] = value  # at a hidden key, and a shown one
    assert "attention" in check(net, tmp_path, peer=False)


def test_scaled_queries_and_keys_do_not_overflow(tmp_path):
    w = Writer()
    net = w.finish(attention(w, lambda w, q, k, m, n: w.MatMul(w.Mul(q, 1e-25), w.Mul(k, 1e-25))))
    net.inputs["x0"] *= 1e25
    net.inputs["x1"] *= 1e25
    assert check(net, tmp_path, peer=False) == ["attention"]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("fill", "guarded"), [(LOWEST, False), (-np.inf, False), (-np.inf, True)])
def test_a_fully_masked_row_is_what_the_model_makes_it(fill, guarded, dtype, tmp_path):
    w = Writer(dtype=dtype)
    y = attention(
        w,
        lambda w, q, k, m, n: w.Add(w.MatMul(w.Mul(q, 0.5), k), added_mask(w, n, fill)),
        weights=lambda w, p: w.Where(w.IsNaN(p), 0, p) if guarded else p,
    )
    net = w.finish(y)
    steps = check(net, tmp_path, peer=False)
    assert steps == ["attention"] if dtype == np.float32 else not any("softmax" in k for k in steps)
    hidden = net.run(tmp_path)[y][1]
    expected = net.inputs["x2"][1].mean(axis=0) if fill == LOWEST else 0 if guarded else np.nan
    np.testing.assert_allclose(hidden, np.broadcast_to(expected, hidden.shape), atol=1e-6)


def test_one_query_has_a_kernel_of_its_own(tmp_path):
    w = Writer()
    assert "attention scores" in check(w.finish(attention(w, SCORES["gpt2"], m=1)), tmp_path)


def test_attention_is_left_apart_where_its_weights_are_wanted(tmp_path):
    w, wanted = Writer(), []
    y = attention(w, SCORES["bert"], weights=lambda w, p: wanted.append(p) or p)
    assert "softmax" in check(w.finish(y, *wanted), tmp_path)


@pytest.mark.parametrize(
    "form",
    [
        lambda w, s, v: w.MatMul(w.Softmax(s, axis=1), v),
        lambda w, s, v: w.MatMul(w.Softmax(w.Transpose(s, perm=(0, 2, 1))), v),
        lambda w, s, v: w.MatMul(w.Transpose(w.Softmax(s), perm=(0, 2, 1)), v),
        lambda w, s, v: w.MatMul(v, w.Softmax(s)),
        lambda w, s, v: w.MatMul(w.Reshape(w.Softmax(w.Reshape(s, ints(2, 36))), ints(2, 6, 6)), v),
        lambda w, s, v: w.MatMul(w.Softmax(w.Add(s, w.input(noise(3, 2, 6, 6)))), v),
        lambda w, s, v: w.MatMul(w.Softmax(w.Cast(w.Cast(s, to=11), to=1)), v),
    ],
)
def test_what_only_resembles_attention_keeps_its_meaning(form, tmp_path):
    w = Writer()
    x, v = w.input(noise(2, 6, 6)), w.input(noise(2, 6, 6) ** 2)
    assert "attention" not in check(w.finish(form(w, w.MatMul(x, v), v)), tmp_path)


# ---- Whole layers


def gpt2_block(w, x, width):
    def linear(x, rows, columns):
        weights = noise(rows, columns) / np.float32(math.sqrt(rows))
        y = w.Gemm(w.Reshape(x, ints(-1, rows)), weights, noise(columns))
        return w.Reshape(y, ints(BATCH, -1, columns))

    def norm(x):
        return NORMS["layer torchscript"](w, x, noise(width), noise(1, width))

    packed = linear(norm(x), width, 3 * width)
    q, k, v = (w.Slice(packed, ints(i * width), ints((i + 1) * width), ints(2)) for i in range(3))
    scores = w.MatMul(w.Mul(heads(w, q), 0.5), w.Mul(heads(w, k, (0, 2, 3, 1)), 0.5))
    mixed = w.MatMul(w.Softmax(w.Add(scores, "mask")), heads(w, v))
    x = w.Add(linear(w.Transpose(mixed, perm=(0, 2, 1, 3)), width, width), x)
    return w.Add(x, linear(GELUS["tanh gpt2"](w, linear(norm(x), width, 100)), 100, width))


def test_a_block_is_seven_steps_at_any_length(tmp_path):
    def inputs(length):
        return {"x": noise(BATCH, length, 48), "mask": np.triu(np.full((length, length), LOWEST), 1)}

    w = Writer()
    net = w.finish(gpt2_block(w, "x", 48))
    net.inputs, net.shapes = inputs(9), {"x": (BATCH, "length", 48), "mask": ("length", "length")}
    layer = ["layer norm", "matmul", "attention", "matmul", "layer norm", "matmul", "matmul"]
    assert check(net, tmp_path) == layer
    model = net.load(tmp_path)
    for length in (1, 2, 33, 1):
        expected = onnx_runtime(net.proto().SerializeToString(), inputs(length))
        assert_match(model.run(inputs(length)), expected, atol=1e-4)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("columns", [1, 2, 63, 64, 65, 300, 1100])
def test_a_row_has_the_same_product_alone_as_among_others(columns, dtype, tmp_path):
    w = Writer(dtype=dtype)
    x, weights, bias = (
        noise(3, 700, dtype=dtype),
        noise(700, columns, dtype=dtype),
        noise(columns, dtype=dtype),
    )
    net = w.finish(w.Relu(w.Add(w.MatMul(w.input(x), weights), bias)))
    net.shapes = {"x0": ("rows", 700)}
    model = net.load(tmp_path)
    (together,), (alone,) = (model.run({"x0": rows}).values() for rows in (x, x[1:2]))
    np.testing.assert_allclose(together, np.maximum(x.astype(np.float64) @ weights + bias, 0), atol=1e-4)
    np.testing.assert_array_equal(alone[0], together[1])


def test_nothing_is_fused_across_a_write_to_its_input():
    graph, program = plait.Graph(), plait.Program()
    x = graph.variable(np.float32, (4, 8))
    before, after = noise(4, 8), noise(8, 4).T.copy()
    program.copy(graph.constant(before), x)
    power = program.reduce("mean", program.mul(x, x), [1], keep_dims=True)
    program.copy(graph.constant(after), x)
    graph.output("y", program.div(x, program.sqrt(program.add(power, 1))))
    y = plait.Engine(graph, program).evaluate()["y"]
    np.testing.assert_allclose(y, after / np.sqrt((before**2).mean(1, keepdims=True) + 1), rtol=1e-6)
