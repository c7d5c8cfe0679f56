"""What opsets 27 to 29 changed or added, against the standard's formulas in NumPy."""

import itertools

import numpy as np
import pytest
import scipy.special
from onnx_models import DEVICES, assert_match, fed, floats, ints, noise

import plait

X = noise(2, 3, 4, 6)
INF = np.inf


def changed():
    for opset, (alpha, beta) in {28: (25 / 46, 21 / 46), 29: (0.54, 0.46)}.items():
        window = alpha - beta * np.cos(2 * np.pi * np.arange(8, dtype=np.float32) / 8)
        yield fed("HammingWindow", np.int64(8), opset=opset), window
    yield (
        fed("HammingWindow", np.int64(9), periodic=0, alpha=0.5, beta=0.5, opset=29),
        np.float32(np.hanning(9)),
    )

    bounds = np.float16([1, 2100, 0.5])
    yield fed("Range", *bounds, stash_type=1, opset=27), np.float16(np.arange(*np.float32(bounds)))

    for dtype in (np.int8, np.int32, np.int64):
        limits = np.iinfo(dtype)
        x, by = (
            np.array([[limits.min], [-5], [0], [77], [limits.max]], dtype),
            dtype([0, 1, 7, limits.bits, 99, -1]),
        )
        yield fed("BitShift", x, by, direction="LEFT", opset=28), x << by
        yield fed("BitShift", x, by, direction="RIGHT", opset=28), x >> by

    squares = X.reshape(2, 3, 2, 2, 3, 2)
    for mode, order in {"DCR": (0, 3, 5, 1, 2, 4), "CRD": (0, 1, 3, 5, 2, 4)}.items():
        yield (
            fed("SpaceToDepth", X, blocksize=2, mode=mode, opset=28),
            squares.transpose(order).reshape(2, 12, 2, 3),
        )

    yield (
        fed("Gemm", X, noise(4, 5), noise(5), transA=1, beta=2.0, opset=29),
        X.swapaxes(2, 3) @ noise(4, 5) + 2 * noise(5),
    )
    yield fed("Gemm", noise(4), noise(5, 4), transA=1, transB=1, opset=29), noise(5, 4) @ noise(4)

    centred = X - X.mean((0, 2, 3), keepdims=True)
    yield (
        fed("MeanVarianceNormalization", X, epsilon=0.5, opset=29),
        centred / (X.std((0, 2, 3), keepdims=True) + 0.5),
    )

    yield fed("GatherND", X, np.int32([[1, -1]]), opset=29), X[1:, -1]
    mean = {"reduction": "mean", "opset": 29}
    yield (
        fed("ScatterElements", floats(1, 2, 3), ints(0, -3, 1), floats(4, 5, 3), **mean),
        floats(10 / 3, 2.5, 3),
    )
    yield (
        fed("ScatterND", np.int8([[120, -1], [5, -5]]), np.int32([[0]]), np.int8([[127, -2]]), **mean),
        np.int8([[123, -2], [5, -5]]),
    )

    q, k = noise(1, 2, 4, 3), noise(1, 2, 6, 3)
    ahead = np.arange(6) - np.arange(4)[:, None]
    capped = 2 * np.tanh(q @ k.swapaxes(2, 3) / 2)
    y = scipy.special.softmax(np.where((ahead >= -1) & (ahead <= 2), capped + noise(4, 6), -INF), -1) @ k
    how = {
        "left_window_size": 1,
        "right_window_size": 2,
        "softcap": 2.0,
        "scale": 1.0,
        "qk_matmul_output_mode": 1,
    }
    yield fed("Attention", q, k, k, noise(4, 6), outputs=("y", "", "", "scores"), opset=27, **how), y, capped


def added():
    gate = X[::-1].copy()
    yield fed("SwiGLU", gate, X, alpha=0.5, opset=28), gate * scipy.special.expit(gate / 2) * X
    yield fed("GeGLU", gate, X, opset=29), gate * scipy.special.ndtr(gate) * X

    x = floats([-INF, -INF, -900, -901, 0, 3, 900], [1, INF, 2, INF, -INF, 1, 1], [1, 2, np.nan, 3, 4, 5, 6])
    with np.errstate(invalid="ignore"):
        yield fed("LogCumSumExp", x, axis=-1, opset=29), np.logaddexp.accumulate(x, 1)

    rows, weights, groups, bias = (
        noise(5, 4),
        noise(3, 6, 4),
        np.int32(np.arange(10).reshape(5, 2) % 3),
        noise(3, 6),
    )
    products = np.einsum("mk,msnk->msn", rows, weights[groups]) + bias[groups]
    yield fed("GroupedMatMul", rows, weights, groups, bias, transB=1, opset=29), products

    for length, dilation in [(5, 1), (1, 3), (0, 1)]:
        x, weights, past = noise(2, 4, length), noise(4, 1, 3), noise(2, 4, 2 * dilation)
        samples = np.dstack([past, x])
        y = (
            sum(weights[:, :, j] * samples[..., j * dilation :][..., :length] for j in range(3))
            + noise(4)[:, None]
        )
        how = {"activation": "silu", "dilation": dilation, "outputs": 2, "opset": 29}
        yield (
            fed("CausalConvWithState", x, weights, noise(4), past, **how),
            y * scipy.special.expit(y),
            samples[..., length:],
        )


def linear_attention():
    for rule, (queries, values, length) in itertools.product(
        ["linear", "gated", "delta", "gated_delta"], [(4, 0, 3), (2, 6, 1), (2, 0, 0)]
    ):
        states = values or 2
        q, k, v = noise(2, length, queries, 4), noise(2, length, 2, 4) / 2, noise(2, length, states, 5)
        decay = -abs(noise(2, length, states, 4 if values else 1)) if "gated" in rule else None
        beta = abs(noise(2, length, states if values else 1, 1)) if "delta" in rule else None
        state = past = noise(2, states, 4, 5)
        heads = max(queries, states)
        y, trail = (
            np.zeros((2, length, heads, 5), np.float32),
            np.zeros((2, length, *past.shape[1:]), np.float32),
        )
        for t in range(length):
            key, update = k[:, t].repeat(states // 2, 1), v[:, t]
            if decay is not None:
                state = state * np.exp(decay[:, t, :, :, None])
            if beta is not None:
                update = beta[:, t] * (update - np.einsum("bhk,bhkv->bhv", key, state))
            state = trail[:, t] = state + key[..., None] * update[:, :, None]
            y[:, t] = (
                np.einsum(
                    "bhk,bhkv->bhv", q[:, t].repeat(heads // queries, 1), state.repeat(heads // states, 1)
                )
                / 2
            )
        q, k, v, decay, beta, y = (
            a if a is None else a.reshape(2, length, a.shape[2] * a.shape[3])
            for a in (q, k, v, decay, beta, y)
        )
        how = {"q_num_heads": queries, "kv_num_heads": 2, "v_num_heads": values, "update_rule": rule}
        yield fed("LinearAttention", q, k, v, past, decay, beta, outputs=3, opset=29, **how), y, state, trail


@pytest.mark.parametrize(
    "case", [*changed(), *added(), *linear_attention()], ids=lambda case: case[0].nodes[0].op_type
)
def test_matches_the_standard(case, tmp_path):
    net, *expected = case
    for device in DEVICES:
        assert_match(net.run(tmp_path, device=device), expected)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_signs_and_tiny_values_are_kept(dtype, device, tmp_path):
    x = np.array(
        [-INF, -200, -2, -1, -0.9, -1e-4, -1e-20, -0.0, 0, 1e-8, 1e-3, 0.5, 5, 2000, INF, np.nan], dtype
    )
    with np.errstate(all="ignore"):
        cases = [
            (fed("Expm1", x, opset=29), np.expm1(x)),
            (fed("Log1p", x, opset=29), np.log1p(x)),
            (fed("Mod", x[:, None], x, opset=28), x[:, None] % x),
        ]
    for net, want in cases:
        (got,) = net.run(tmp_path, device=device).values()
        np.testing.assert_allclose(got, want, rtol=4 * np.finfo(dtype).eps, strict=True)
        np.testing.assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]))


@pytest.mark.parametrize("op", ["DequantizePacked", "Pack", "Unpack"])
def test_packed_codes_are_refused_by_name(op, tmp_path):
    with pytest.raises(plait.InputError, match=f"unsupported operator: {op}"):
        fed(op, np.uint8([1]), opset=29).load(tmp_path)
