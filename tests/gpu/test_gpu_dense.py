"""Element-wise, line, movement and product kernels, against `reference`."""

import numpy as np
import pytest
from gpu_support import Sample, noise

import plait

small, large = pytest.mark.small, pytest.mark.large
SPECIAL = [
    0,
    -0.0,
    0.5,
    -0.5,
    1,
    -1,
    1.5,
    2.5,
    -7.25,
    88,
    -200,
    200,
    1e-30,
    3e9,
    -1e19,
    np.inf,
    -np.inf,
    np.nan,
]
INTEGERS = [np.int8, np.uint16, np.int32, np.int64, np.uint64]


def extremes(dtype):
    limits = np.iinfo(dtype)
    return np.array([limits.min or 9, limits.max, 1, 2, 3, 5, limits.max - 1, -1 if limits.min else 7], dtype)


@small
def test_arithmetic_is_exact_through_any_view(gpu):
    s = Sample()
    x, y = s.input(noise(5, 7, 9)), s.input(noise(9, 1))
    z = s.div(
        s.add(s.mul(x.permute([2, 0, 1]).flip(1), y.reshape([9, 1, 1])), 0.1), s.sqrt(s.abs(x[0, 0, 0]))
    )
    s.check(gpu, s.where(s.less(z, 0), s.round(z), z))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_functions_of_special_values(gpu, dtype):
    s = Sample()
    with np.errstate(over="ignore"):
        x = s.input(np.array(SPECIAL, dtype))
    column = x.reshape([-1, 1])
    results = [f(x) for f in (s.exp, s.log, s.tanh, s.erf, s.sigmoid, s.floor)]
    results += [f(column, x) for f in (s.pow, s.rem, s.minimum)]
    got = s.engine(gpu, *results).evaluate(s.inputs)
    for name, want in s.engine("reference").evaluate(s.inputs).items():
        # OpenCL allows pow 16 units in the last place, and the others fewer.
        np.testing.assert_allclose(got[name], want, rtol=16 * np.finfo(dtype).eps, atol=np.finfo(dtype).tiny)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_wrap_round_and_divide_as_defined(gpu, dtype):
    s = Sample()
    b = s.input(extremes(dtype))
    a = b.reshape([-1, 1])
    s.check(gpu, s.sub(s.mul(a, b), s.abs(s.neg(a))), s.add(s.div(a, b), s.mul(s.rem(a, b), s.pow(a, b))))


@small
def test_casts_saturate_and_round_once(gpu):
    s = Sample()
    x = s.input(np.array([*SPECIAL, 2049.0000001, 65519.99, 65520]))
    s.check(gpu, *(s.cast(x, dtype) for dtype in (np.bool_, np.int8, np.int64, np.uint64, np.float16)))


@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        pytest.param((300, 5), 1, marks=small, id="short"),
        pytest.param((11, 70), 1, marks=small, id="warp"),
        pytest.param((50, 37), 0, marks=small, id="across"),
        pytest.param((2, 20001), 1, id="long"),
        pytest.param((3, 1000, 33), 1, id="long-across"),
    ],
)
def test_work_along_lines(gpu, shape, axis):
    s = Sample()
    values = np.round(noise(*shape), 1)  # with ties
    values[1, 2], values[0, 3], values[-1, -1] = np.nan, -np.inf, np.nan
    x, clean = s.input(values), s.input(noise(*shape))
    totals = s.reduce("sum", clean, [axis]), s.reduce("max", x, [axis])
    s.check(gpu, *totals, s.argmax(x, axis), s.softmax(x, axis), tolerance=2e-6)


@pytest.mark.parametrize("dtype", [np.bool_, np.int8, np.float16])
def test_reductions_of_other_types(gpu, dtype):
    s = Sample()
    x = s.input(noise(2, 9000, dtype=dtype))
    arithmetic = [] if dtype == np.bool_ else [s.reduce("sum", x, [1])]
    s.check(gpu, *arithmetic, s.reduce("min", x, [1]), s.argmin(x, 1), tolerance=1e-3)


@pytest.mark.parametrize(
    "dtype", [pytest.param(np.float32, marks=small), pytest.param(np.float64, marks=large)]
)
def test_maps_and_sums_that_move_packs(gpu, dtype):
    """One operand is aligned and one is not, and the last pack is ragged."""
    s = Sample()
    x, y = s.input(noise(8195, dtype=dtype)), s.input(noise(8196, dtype=dtype))[1:]
    s.check(gpu, s.sub(x, y))
    s = Sample()
    x, y = (s.input(np.rint(8 * noise(2, size, dtype=dtype)))[:, -300:-1] for size in (304, 305))
    s.check(gpu, s.reduce("sum", s.mul(x, y), [1]))


@large
@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float32])
def test_packs_of_rows_and_of_broadcasts(gpu, dtype):
    s = Sample()
    x, row, column = (s.input(noise(*shape, dtype=dtype)) for shape in [(200, 80), (48,), (200, 1)])
    s.check(gpu, s.less(s.add(x[:, 16:64], row), column), plait.concat([x[:, :64], x[:, 1:49].flip(1)], 1))


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize(("first", "count", "pitch"), [(0, 64, 64), (0, 62, 64), (2, 60, 64), (0, 64, 65)])
def test_copies_at_any_alignment(gpu, dtype, first, count, pitch):
    s = Sample()
    x = s.graph.variable(dtype, (150, pitch))
    s.copy(s.input(noise(150, 80, dtype=dtype))[:, 16 : 16 + count], x[:, first : first + count])
    s.check(gpu, x)


@small
def test_empty_operands(gpu):
    s = Sample()
    a, b = s.input(noise(3, 0)), s.input(noise(0, 4))
    s.check(gpu, s.matmul(a, b), s.reduce("sum", a, [1]), s.neg(b))


@small
def test_transposes_concats_and_gathers(gpu):
    s = Sample()
    x, narrow = s.input(noise(2, 45, 70)), s.input(noise(6, 3, dtype=np.int16))
    picked = s.gather(x, s.input(np.array([44, -45, 3, 3, -1])), 1)
    plan = s.check(gpu, x.transpose(), plait.concat([narrow, narrow.flip(0)], 1), picked)
    assert "transpose" in plan


@pytest.mark.parametrize(
    ("a", "b", "dtype"),
    [
        pytest.param((2, 1, 19, 21), (3, 21, 70), np.float32, marks=small, id="batched"),
        pytest.param((1, 300), (300, 9), np.float64, marks=small, id="deep"),
        pytest.param((36, 20), (20, 40), np.float32, marks=small, id="packs"),
        pytest.param((34, 22), (22, 38), np.float64, marks=small, id="thin-slabs"),
        pytest.param((4, 500, 4), (4, 252), np.float32, marks=large, id="square"),
        pytest.param((1000, 44), (44, 256), np.float16, id="square-half"),
        pytest.param((9, 33), (33, 20), np.int8, id="integer"),
        pytest.param((700, 40), (40, 450), np.float32, id="tall"),
    ],
)
@pytest.mark.parametrize("transposed", [False, True])
def test_matmul(gpu, a, b, dtype, transposed):
    s = Sample()

    def operand(shape):
        values = noise(*shape, dtype=dtype)
        return s.input(values.swapaxes(-1, -2).copy()).transpose() if transposed else s.input(values)

    product = s.matmul(operand(a), operand(b))
    if not transposed and dtype != np.int8:
        product = s.relu(
            s.add(
                s.add(product, s.input(noise(b[-1], dtype=dtype))),
                s.input(noise(*product.shape, dtype=dtype)),
            )
        )
    s.check(gpu, product, tolerance=0 if dtype == np.int8 else 8 * np.finfo(dtype).eps)


@pytest.mark.library
@pytest.mark.parametrize("layouts", ["plain", "a", "b", "result", "epilogue", "broadcast"])
def test_matmul_that_suits_a_library(gpu, layouts):
    s = Sample()
    dtype = np.float64 if layouts == "b" else np.float32
    a = (
        s.input(noise(2, 130, 140, dtype=dtype)).transpose()
        if layouts == "a"
        else s.input(noise(2, 140, 133, dtype=dtype))[:, :, 3:]
    )
    b = (
        s.input(noise(2, 120, 130, dtype=dtype)).transpose()
        if layouts == "b"
        else s.input(noise(2, 130, 120))
    )
    product = s.matmul(a, b[0] if layouts == "broadcast" else b)
    if layouts == "epilogue":
        product = s.relu(s.add(product, s.input(noise(120))))
    plan = s.check(
        gpu, product.transpose() if layouts == "result" else product, tolerance=8 * np.finfo(dtype).eps
    )
    assert ("cuBLAS" in plan) == gpu.startswith("cuda")


@pytest.mark.library
@pytest.mark.parametrize(("rows", "is_constant"), [(5, False), (140, False), (140, True)])
def test_float16_factors_are_read_as_they_are_and_summed_in_float32(gpu, rows, is_constant):
    a, b, bias = (noise(*shape, dtype=np.float16) for shape in [(2, rows, 130), (120, 130), (120,)])
    a[0, 0, :2], b[0, :2] = 1000, (1000, -1000)  # terms that float16 cannot hold
    s = Sample()
    right = s.graph.constant(b) if is_constant else s.input(b)
    engine = s.engine(gpu, s.add(s.matmul(s.input(a), right.transpose()), s.input(bias)))
    expected = a.astype(float) @ b.T.astype(float) + bias
    rounding = 8 * np.finfo(np.float32).eps * (abs(a.astype(float)) @ abs(b.T.astype(float)))
    assert np.all(abs(engine.evaluate(s.inputs)["y0"] - expected) <= 2**-11 * abs(expected) + rounding)
    has_library = gpu.startswith("cuda") and rows > 5
    assert ("cuBLAS" if has_library else "float16_matmul") in engine.describe()


@pytest.mark.parametrize(
    ("shape", "weights", "options", "kernel"),
    [
        pytest.param(
            (2, 3, 9, 11), (10, 3, 3, 2), {"strides": [2, 1], "pad_before": [1, 2]}, "conv ", marks=small
        ),
        pytest.param(
            (1, 6, 7, 8), (12, 1, 3, 3), {"groups": 6, "pad_after": [1, 3]}, "depthwise", marks=small
        ),
        ((1, 40, 5, 5), (18, 20, 3, 3), {"groups": 2, "dilations": [2, 1], "pad_before": [2, 0]}, "finish"),
        ((2, 6, 30), (9, 2, 4), {"groups": 3, "dilations": [3], "pad_before": [7]}, "narrow"),
        ((1, 2, 5, 6, 7), (70, 2, 2, 3, 2), {"strides": [1, 2, 2], "pad_before": [1, 1, 0]}, "conv "),
    ],
)
def test_convolution(gpu, shape, weights, options, kernel):
    s = Sample()
    ones = [1] * (len(shape) - 2)
    y = s.conv(s.input(noise(*shape)), s.graph.constant(noise(*weights)), **options)
    y = s.add(s.add(y, s.graph.constant(noise(weights[0], *ones))), s.input(noise(*y.shape)))
    assert kernel in s.check(gpu, s.clamp(y, -2, 3), tolerance=4e-6)


@large
@pytest.mark.parametrize(("groups", "tile"), [(1, "128x128"), (2, "128x64")])
def test_convolution_of_channels_that_come_last(gpu, groups, tile):
    s = Sample()
    x = s.input(noise(1, 32, 33, 12)).permute([0, 3, 1, 2])
    y = s.conv(x, s.graph.constant(noise(256, 12 // groups, 3, 3)), groups=groups, pad_before=[2, 1])
    assert f"conv {tile}" in s.check(gpu, s.relu(y).permute([0, 2, 3, 1]), tolerance=4e-6)


@small
def test_pooling_leaves_out_the_padding(gpu):
    s = Sample()
    values = noise(2, 5, 9, 8)
    values[0, 1, 4, 4] = np.nan
    x, window = (
        s.input(values),
        {"strides": [2, 1], "dilations": [1, 2], "pad_before": [4, 1], "pad_after": [1, 0]},
    )
    s.check(gpu, s.max_pool(x, [3, 2], **window), s.average_pool(x, [3, 2], **window), tolerance=1e-6)


@small
def test_fourier_transforms(gpu):
    s = Sample()
    z = s.input(noise(3, 12, 2))
    s.check(gpu, s.fft(z), s.ifft(z, 0), s.rfft(z, 1), s.irfft(z[:, :7], 12), tolerance=1e-6)


def test_fourier_transforms_of_awkward_lengths(gpu):
    s = Sample()
    z = s.input(noise(67, 2, dtype=np.float64))
    s.check(gpu, s.fft(z), s.rfft(z), s.irfft(z[:12], 22), tolerance=1e-14)
