"""NumPy's functions on traced arrays, against NumPy."""

import itertools
import warnings

import numpy as np
import pytest
import scipy.special
from jit_checks import TOLERANCES, assert_same, check, sample

import plait

DTYPES = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "c16"]
REAL_UFUNCS = """
    absolute add arccos arccosh arcsin arcsinh arctan arctan2 arctanh bitwise_and bitwise_or bitwise_xor cbrt
    ceil conjugate copysign cos cosh deg2rad degrees divide divmod equal exp exp2 expm1 fabs float_power floor
    floor_divide fmax fmin fmod greater greater_equal heaviside hypot invert isfinite isinf isnan left_shift
    less less_equal log log10 log1p log2 logaddexp logaddexp2 logical_and logical_not logical_or logical_xor
    maximum minimum modf multiply negative not_equal positive power rad2deg radians reciprocal remainder
    right_shift rint sign signbit sin sinh sqrt square subtract tan tanh trunc
    erf erfc expit logit log_expit ndtr exp10 exprel xlogy xlog1py entr rel_entr
"""
COMPLEX_UFUNCS = """
    absolute add conjugate cos cosh divide equal exp isfinite isinf isnan log log10 log2 logical_and multiply
    negative not_equal positive power reciprocal rint sign sin sinh sqrt square subtract tan tanh
"""


def edge_values(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return np.array([limits.min, limits.max, *range(max(limits.min, -3), 4), 7, 8, 64, 100], dtype)
    ordinary = [-7.5, -2, -1, -0.3, 1e-3, 0.1, 0.5, 1, 2.5, 3, 8, 10]
    if dtype.kind == "c":
        return np.array([complex(*pair) for pair in itertools.product(ordinary[::3], [-2, 0, 0.7])], dtype)
    return np.array([-np.inf, -0.0, 0, np.inf, np.nan, *ordinary], dtype)


@pytest.mark.parametrize("dtype", [np.dtype(name) for name in DTYPES], ids=str)
def test_ufuncs_on_edge_values(dtype):
    values = edge_values(dtype)
    operands = values[:, None], values
    cases = {}
    for name in (COMPLEX_UFUNCS if dtype.kind == "c" else REAL_UFUNCS).split():
        ufunc = getattr(np, name, None) or getattr(scipy.special, name)
        try:
            with np.errstate(all="ignore"):
                cases[ufunc] = np.asarray(ufunc(*operands[: ufunc.nin]))
        except (TypeError, ValueError):
            continue
    if dtype.kind != "f":
        # NumPy leaves the reciprocal of the integer 0 undefined.
        cases = {
            ufunc: result
            for ufunc, result in cases.items()
            if ufunc is not np.reciprocal or dtype.kind == "c"
        }
    results = plait.jit(lambda *both: [ufunc(*both[: ufunc.nin]) for ufunc in cases])(*operands)
    for (ufunc, expected), got in zip(cases.items(), map(np.asarray, results), strict=True):
        assert got.dtype == expected.dtype, ufunc
        if expected.dtype.kind in "biu":
            np.testing.assert_array_equal(got, expected, str(ufunc))
        else:
            tiny = np.finfo(expected.dtype).tiny
            np.testing.assert_allclose(
                got, expected, TOLERANCES[expected.real.itemsize], tiny, err_msg=str(ufunc)
            )


@pytest.mark.parametrize("dtype", DTYPES)
def test_types_are_promoted_as_in_numpy(dtype):
    others = [sample(3, each, 1) for each in DTYPES]
    numbers = [True, 2, 2.5, 1j, np.float32(2), np.int64(2), np.array(2.0)]

    def mix(x, others):
        return [
            (x + y, y * x, np.where(x == y, x, y), np.concatenate([x, np.ravel(y)])) for y in others + numbers
        ]

    check(mix, sample(3, dtype), others)


def test_integers_are_compared_exactly():
    signed, unsigned = np.array([-1, 2**63 - 1, 5]), np.array([2**64 - 1, 2**63, 5], np.uint64)
    check(
        lambda a, b: (a < b, a == b, b <= a, b > -1, a.astype(np.uint8) == 511, a < 2**70), signed, unsigned
    )


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_constant_powers_and_divisors(dtype):
    x = np.array([-2.5, -0.0, 0, 0.3, 1, 7, np.inf, np.nan], dtype)
    exponents = [-3, -2.5, -1.5, -1, -0.5, 0, 0.5, 1, 1.5, 2, 2.5, 3, 7, 16, 17, 0.3]
    with np.errstate(all="ignore"):
        for p, got in zip(exponents, plait.jit(lambda x: [x**each for each in exponents])(x), strict=True):
            np.testing.assert_allclose(got, x**p, 8 * np.finfo(dtype).eps, err_msg=f"x ** {p}")
    check(lambda x: [(x // d, x % d) for d in (-3, 0, 1, 4, 5)] + [x**3, x**0, 2 ** abs(x)], np.arange(-9, 9))
    check(lambda x: [(x // d, x % d) for d in (-3, 0.1, 2)], np.linspace(-2, 2, 9, dtype=dtype))


def test_logarithms_are_exact_at_powers_of_the_base():
    powers = np.arange(-20.0, 21)
    twos, tens = plait.jit(lambda a, b: (np.log2(a), np.log10(b)))(2**powers, 10**powers)
    assert twos.tolist() == tens.tolist() == powers.tolist()


def test_hypot_does_not_overflow():
    x = np.float32([3e30, 3e-30, 3e-42, 3e14, 3e37])
    np.testing.assert_allclose(plait.jit(np.hypot)(x, x), np.hypot(x, x), 1e-6)


MODES = ["full", "same", "valid"]
# In each, x is [3, 4, 5], m is [4, 5], and v is [5].
ANY_TYPE = """
    x.T, x.mT, x.transpose(1, 2, 0), x.transpose((2, 0, 1)), x.swapaxes(0, -1), np.moveaxis(x, [0, 1], [2, 0])
    x.reshape(6, -1), x.reshape((5, 12), order="F"), x.T.ravel(), x.flatten("F"), x[:, ::2].reshape(3, 10)
    x[:1].squeeze(), np.squeeze(x[:1, :1], 1)
    np.expand_dims(m, (0, -1)), np.atleast_3d(v, m), np.atleast_2d(v[0])
    np.flip(x), np.flip(x, (0, 2)), np.flipud(m), np.fliplr(m), [np.rot90(x, k, (2, 0)) for k in range(4)]
    np.broadcast_to(v, (2, 5)), np.broadcast_arrays(m[:, :1], v), np.meshgrid(v, m[:, 0], v[:2])
    np.meshgrid(v, m[:, 0], indexing="ij", sparse=True)
    [np.diagonal(x, k, 2, 1) for k in (-6, -2, 0, 1)], np.diag(v, -1), np.diag(v, 2), np.diag(m), np.trace(x)
    np.tril(x, 1), np.triu(m, -1), np.triu(v)
    np.lib.stride_tricks.sliding_window_view(m, (2, 3))
    np.lib.stride_tricks.sliding_window_view(np.tile(m, 20), 70, 1)
    np.split(x, 2, 1), np.array_split(v, 3), np.hsplit(m, [1, 3]), np.vsplit(m, 2), np.unstack(x, axis=1)
    np.concatenate([x, x[:, :2]], 1), np.concatenate([m, v], None), np.stack([m, m], -1), np.append(m, v)
    np.hstack([v, v[0]]), np.hstack([m, m]), np.vstack([m, v]), np.dstack([m, m]), np.column_stack([v, m.T])
    np.block([[m, m], [v, v]]), np.delete(m, [0, 2], 1), np.insert(m, 1, v, 0), np.insert(v, -1, v[0])
    np.roll(x, 7), np.roll(x, (1, -2), (0, 2)), np.roll(m, 1, (0, 1)), np.roll(m, (v != 0).sum() + 1, 1)
    np.tile(m, 2), np.tile(v, (2, 3)), x.repeat(2, 1), np.repeat(m, [1, 0, 2, 1], 0), np.resize(v, (3, 4))
    [np.pad(m, ((1, 2), (0, 7)), mode) for mode in ("constant", "edge", "reflect", "wrap", "symmetric")]
    np.pad(m, 2, "reflect", reflect_type="even")
    np.pad(m, 1, constant_values=v[0]), np.pad(m, (1, 2), constant_values=((1, 0), (0, 1)))
    np.take(x, [[0, -1]], 1), x.take(7), np.take(v, [9, -7], mode="wrap"), np.take(v, [9, -7], mode="clip")
    np.take_along_axis(m, np.array([[4, 0]] * 4), 1), np.choose((v != 0) * 1, [v, m])
    np.zeros_like(m), np.ones_like(v, int, shape=(2, 2))
    np.full_like(m, v[0]), np.zeros(3, like=x), np.eye(2, like=x)
    np.array([v[0], v[1]], like=x), np.copy(m), x.astype(complex), m.astype(bool), np.shape(x), np.size(x, 1)
    x.sum(), x.sum((0, 2), keepdims=True), m.prod(0), x.mean(-1), x.var(), x.std(1, ddof=1), x.any(1), x.all()
    x.sum(where=x != 0, initial=1), x.mean(0, where=m != 1), x[:0].sum(0), x[:0].prod(), x.sum(()), v[0].sum()
    x.cumsum(), m.cumprod(1), np.cumulative_sum(m, axis=0, include_initial=True), np.count_nonzero(x, 1)
    np.add.reduce(x), np.add.accumulate(m), np.multiply.outer(v, m), np.logical_xor.reduce(x, 2)
    np.average(x, 1), np.average(x, (2, 1), np.arange(1, 21).reshape(5, 4), True)
    np.diff(x, 2, 1), np.diff(v, prepend=v[0])
    m @ v, x @ m.T, v @ v, np.dot(m, x.mT), np.dot(v, 2)
    np.vdot(m, m), np.inner(x, m), np.outer(m, v), np.kron(m, v)
    np.tensordot(x, m), np.tensordot(x, m, ([2], [1]))
    np.tensordot(v, m, 0), np.vecdot(x, v), np.matvec(x, v)
    np.linalg.matrix_power(m[:, :4], 3), np.linalg.matrix_power(m[:, :4], 0), np.linalg.multi_dot([m, m.T, m])
    np.einsum("ijk,jk", x, m), np.einsum("ijk,ijl->ikl", x, x)
    np.einsum("...k,...k->...", x, m), np.einsum("ijk->kj", x)
    np.einsum("ii", m[:, :4]), np.einsum("iij->ji", x[:, :3])
    np.einsum("ij,kj,j->ki", m, m, v), np.einsum("ij,ijk->ik", x[..., 0], x)
    np.einsum(x, [0, ..., 1], v, [1], [..., 0]), np.einsum("ij,ij->ij", m, m[:1]), np.einsum("Ba,c", m, v)
    [f(v, v[:n], mode) for f in (np.convolve, np.correlate) for n in (2, 3) for mode in MODES]
    [f(v[:n], v, mode) for f in (np.convolve, np.correlate) for n in (2, 3) for mode in MODES]
    np.convolve(x.ravel(), m.ravel(), "same"), np.correlate(m.ravel(), x.ravel(), "full")
    np.where(m != 0, x, 0), np.select([m == 1, m != 0], [x, v], v[0])
    np.isin(m, v), np.array_equal(m, m), np.isclose(m, v)
    [np.linalg.norm(m, p, 1) for p in (None, 0, 1, 3, np.inf)]
    [np.linalg.norm(m, p) for p in (None, "fro", 1, -np.inf)]
    x.real, x.imag, x.conj(), np.iscomplexobj(x), np.polyval(v, m)
    np.cov(m), np.apply_along_axis(np.cumsum, 1, x)
    np.fft.fft(m), np.fft.ifft(x, 7, 1, "ortho"), np.fft.fft2(x)
    np.fft.ifftn(x, (2, 6), (0, 2)), np.fft.fft(v, norm="forward")
    np.fft.irfft(m), np.fft.irfft(m, 7, 0), np.fft.irfft2(x)
    np.fft.hfft(v), np.fft.fftshift(x), np.fft.ifftshift(m, 1)
"""
ORDERED = """
    x.max(), x.min((0, 1)), np.amax(x, 1, keepdims=True), np.ptp(m, 0), x.max(0, where=m > 0, initial=-1)
    x.argmax(), x.argmin(1), np.argmax(x, keepdims=True), np.unravel_index(x.argmax(), x.shape)
    np.maximum.accumulate(x, 2), np.minimum.reduce(m, None)
    np.clip(x, -1, v), x.clip(max=1), x.round(1), np.round(9 * x, -1)
    np.sort(x, 1), np.sort(m, None), np.argsort(x, stable=True)
    np.partition(v, 2)[2], np.median(x, 1), np.median(x, (0, 2), keepdims=True)
    np.quantile(x, 0.3, 1), np.percentile(m, [0, 25, 100]), np.cross(m[:, :3], v[:3]), np.corrcoef(m, v)
    [np.searchsorted(np.sort(m, None)[:n], x, side) for n in (0, 1, 2, 7, 20) for side in ("left", "right")]
    np.digitize(x, [-1, 0, 2]), np.digitize(x, [2, 0, -1], True)
    np.bincount(abs(x).astype(int).ravel(), minlength=12)
    np.histogram(x, 4, (-1, 3)), np.histogram(x, [-9, 0, 1, 9], density=True), np.histogram(v, 3, weights=v)
    np.interp(x, [-1, 0, 2], [5, 1, 3])
    np.interp(x, np.arange(5), v, left=7), np.trapezoid(m), np.trapezoid(m, v)
    np.gradient(m), np.gradient(x, 0.5, axis=1, edge_order=2)
    np.gradient(m, [0, 1, 3, 4, 8], axis=1, edge_order=2)
    np.linspace(v[0], v[1], 4), np.linspace(v, 3, 4, endpoint=False)
    np.sinc(m), np.angle(m), np.unwrap(5.0 * m)
    np.fft.rfft(x), np.fft.rfft(m, 6, 0, "ortho"), np.fft.rfftn(x), np.fft.ihfft(v)
"""
WITH_NAN = """
    np.nansum(x, 1), np.nanprod(x), np.nanmean(x, 0)
    np.nanstd(x, 2), np.nanmax(x, 0), np.nanmin(x), np.nancumsum(x)
    np.nanargmax(x), np.nan_to_num(x), np.isclose(x, x, equal_nan=True)
    np.median(x, 0), np.sort(x), x.max(1), x.argmin(2)
    np.searchsorted(np.sort(x, None), x), np.fmax.reduce(x)
    np.logaddexp.reduce(x, 1), np.interp(x, [0, 1], [1, 2])
"""
CASES = [
    *itertools.product(ANY_TYPE.strip().splitlines(), ["?", "i4", "f4", "c16"]),
    *itertools.product(ORDERED.strip().splitlines(), ["i4", "f4", "f8"]),
    *itertools.product(WITH_NAN.strip().splitlines(), ["nan"]),
]


@pytest.mark.parametrize(("line", "dtype"), CASES, ids=lambda value: value.strip()[:40])
def test_functions(line, dtype):
    arrays = [
        sample(shape, dtype.replace("nan", "f8"), seed) for seed, shape in enumerate([(3, 4, 5), (4, 5), 5])
    ]
    if dtype == "nan":
        arrays[0][0, 1:3], arrays[0][:, 0, 0] = np.nan, np.nan
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        check(eval(f"lambda x, m, v: ({line})"), *arrays)


@pytest.mark.parametrize("dtype", ["i4", "f4", "f8"])
@pytest.mark.parametrize("bins", [1, 7, 100])
def test_a_histogram_of_values_on_and_beside_its_edges(dtype, bins):
    edges = np.histogram_bin_edges(np.zeros(0, dtype), bins, (-3.3, 70.1))
    x = np.concatenate([edges, np.nextafter(edges, -99), np.nextafter(edges, 99), [-9, 99]]).astype(dtype)
    if dtype != "i4":
        x = np.append(x, np.array([np.nan, np.inf, -np.inf], dtype))
    counts, _ = plait.jit(lambda x: np.histogram(x, bins, (-3.3, 70.1)))(x)
    assert counts.tolist() == np.histogram(x[np.isfinite(x)], edges)[0].tolist()


def test_a_histogram_over_a_tiny_range():
    counts, _ = plait.jit(lambda x: np.histogram(x))(np.arange(30) * 1e-310)
    assert counts.tolist() == [3] * 10


@pytest.mark.parametrize("dtype", ["?", "i4", "f4", "c16"])
@pytest.mark.parametrize("count", [0, 32, 33, 200])
def test_isin_among_few_values_and_many(dtype, count):
    x, known = np.arange(-5, 495).reshape(5, -1).astype(dtype), (np.arange(count) * 37 % 101).astype(dtype)
    if dtype == "f4":
        x[0, 0] = known[:1] = np.nan
    check(lambda x, known: (np.isin(x, known), np.isin(x, known, invert=True)), x, known)


@pytest.mark.parametrize("stack", [(3,), (5, 4)])
@pytest.mark.parametrize("dtype", ["i4", "f4", "f8", "c16"])
def test_dense_solves(dtype, stack):
    def solve(a, b):
        definite = a @ a.mT.conj() + np.eye(4, dtype=a.dtype)
        solutions = np.linalg.solve(a, b), np.linalg.solve(a[0], b[:, 0]), np.linalg.inv(a)
        factors = np.linalg.cholesky(definite), np.linalg.cholesky(definite[0], upper=True)
        return solutions, factors, np.linalg.det(a), np.linalg.det(np.triu(a, 1))

    # The large entries are off the diagonal, so rows must be swapped.
    a = sample((*stack, 4, 4), dtype) + 30 * np.eye(4, dtype=dtype)[[2, 0, 3, 1]]
    check(solve, a, sample((4, 2), dtype, 1))


@pytest.mark.parametrize("dtype", ["i4", "f4", "f8", "c16"])
@pytest.mark.parametrize(
    ("rows", "inner", "columns"), [(2, 3, 4), (3, 3, 1), (1, 1, 1), (2, 0, 2), (7, 7, 7)]
)
def test_a_stack_of_small_products(dtype, rows, inner, columns):
    def multiply(a, b):
        product = a @ b
        product.reshape(-1)[0] = 9  # a view, since the product is dense
        return product, a @ b[:1], b.mT @ a.mT, a[::-1] @ b

    check(multiply, sample((5, 8, rows, inner), dtype), sample((5, 8, inner, columns), dtype, 1))


def test_ufuncs_store_their_results():
    def store(x, y):
        np.add(x, 1, out=y)
        np.negative(x, out=x, where=x > 0)
        np.sum(x, 0, out=y[1])
        np.clip(x, -0.5, 0, out=x)
        return np.multiply(x, 2, dtype=np.float32)

    check(store, sample((2, 3)), sample((2, 3), np.float32))


@pytest.mark.parametrize("ufunc", [np.add, np.subtract, np.multiply, np.maximum, np.minimum])
def test_at_applies_repeated_indices(ufunc):
    def at(x, rows, values):
        ufunc.at(x, rows, values)
        ufunc.at(x[1:], (rows // 2, [0, 2, 2, 2]), 2)
        ufunc.at(x, np.s_[:, 1], 3)
        return x

    check(at, sample((4, 3)), np.array([3, 0, 3, 3]), sample(3, seed=1))


def test_a_filter_in_the_frequency_domain():
    def smooth(x, width):
        spectrum = np.fft.rfft(x)
        spectrum *= np.exp(
            -((np.fft.rfftfreq(x.shape[-1]) * width) ** 2) + 2j * np.arange(spectrum.shape[-1])
        )
        spectrum[..., 0] = 0
        spectrum.imag[..., -1] = 1
        return np.fft.irfft(spectrum, x.shape[-1]), abs(spectrum) ** 2

    for length in (64, 45, 97):
        x = sample((2, length), np.float32)
        assert_same(plait.jit(smooth)(x, 3.0), smooth(x, 3.0))


@pytest.mark.parametrize("sort", [np.sort, np.argsort])
@pytest.mark.parametrize(
    "key", [np.s_[:, :3], np.s_[:, -3:], np.s_[1:, :-41:-1], np.s_[..., 2], np.s_[0, -40:-9:3]], ids=str
)
def test_one_end_of_a_sort_is_selected(sort, key):
    def rows(x):
        return sort(x, stable=True)[key]

    x = (40 * sample((3, 1300))).round()
    x[0, [5, 900]] = np.nan
    check(rows, x)
    check(lambda x: sort(x, 0, stable=True).T[key], x.T.astype("f4"))
    (step,) = (step for step in plait.jit(rows).profile(x) if "sort" in step.kernel)
    assert step.bytes < 1.1 * x.nbytes


def test_a_loop_is_shared_only_by_work_that_reads_in_one_order():
    def loops(function):
        return sum(step.kernel != "copy" for step in plait.jit(function).profile(sample((50, 50))))

    assert loops(lambda x: (x + 1, x * 2)) == 1
    assert loops(lambda x: (x + 1, x.T * 2)) == 2
