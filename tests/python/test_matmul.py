import gc
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import plait


def random(*shape, dtype=np.float32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def assert_is_product(got, a, b):
    """Each element is within the classical bound, depth * epsilon * |a| @ |b|, of the product in float64."""
    wide_a, wide_b = a.astype(np.float64), b.astype(np.float64)
    want = wide_a @ wide_b
    assert type(got) is np.ndarray
    assert (got.shape, got.dtype) == (want.shape, np.result_type(a, b))
    assert np.all(abs(got - want) <= a.shape[-1] * np.finfo(got.dtype).eps * (abs(wide_a) @ abs(wide_b)))


@pytest.mark.parametrize("device", ["cpu", "reference"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((1, 1), (1, 1)),
        ((37, 53), (53, 29)),
        ((37, 53), (53,)),
        ((53,), (53, 29)),
        ((53,), (53,)),
        ((2, 1, 5, 7), (3, 7, 4)),
        ((7,), (3, 7, 4)),
        ((0, 3), (3, 4)),
        ((3, 0), (0, 4)),
    ],
)
def test_shapes_follow_numpy(a, b, dtype, device):
    a, b = random(*a, dtype=dtype), random(*b, dtype=dtype)
    assert_is_product(plait.matmul(a, b, device=device), a, b)


def read_only(x):
    x = x.copy()
    x.flags.writeable = False
    return x


def transposed(x):
    return x.swapaxes(-1, -2).copy().swapaxes(-1, -2)


LAYOUTS = {
    "read-only": read_only,
    "transposed": transposed,
    "column-major": np.asfortranarray,
    "strided": lambda x: x.repeat(2, axis=-1)[..., ::2],
    "part of a transpose": lambda x: transposed(x.repeat(2, axis=-1))[..., ::2],
    "reversed": lambda x: x[..., ::-1, :],
    "broadcast": lambda x: np.broadcast_to(x[..., :1], x.shape),
    "byte-swapped": lambda x: x.astype(x.dtype.newbyteorder()),
    "unaligned": lambda x: np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape),
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS.keys())
@pytest.mark.parametrize("shape", [(19, 19), (3, 19, 19)])
def test_any_layout_will_do(layout, shape):
    plain, other = random(*shape) + 1, layout(random(*shape))
    for a, b in [(plain, plain), (plain, other), (other, plain), (other, other)]:
        assert_is_product(plait.matmul(a, b), a, b)


def test_dense_operands_and_the_result_are_not_copied(dlpack_only, numpy_bytes):
    a = random(300, 300)
    for operand in (a, a.T, read_only(a), dlpack_only(a), dlpack_only(a.T)):
        assert numpy_bytes(lambda x=operand: plait.matmul(x, x)) < a.nbytes / 4
    assert numpy_bytes(lambda: plait.matmul(a[::-1], a)) >= a.nbytes


def test_dlpack_gives_the_same_answer(dlpack_only):
    a, b = random(5, 7), random(3, 7).T
    assert_is_product(plait.matmul(dlpack_only(a), dlpack_only(b)), a, b)


def test_types_are_promoted():
    a, b = random(4, 5), random(5, 6, dtype=np.float64)
    assert_is_product(plait.matmul(a, b), a, b)
    integers = np.arange(20, dtype=np.int16).reshape(4, 5)
    assert_is_product(plait.matmul(integers, b), integers, b)


def test_results_belong_to_the_caller():
    identity = np.eye(3, dtype=np.float32)
    first = plait.matmul(identity, identity)[1]
    gc.collect()
    plait.matmul(identity, 2 * identity)[:] = 7
    first += 1
    assert first.tolist() == [1, 2, 1]


def test_fast_math_is_close():
    a, b = random(1101, 1103), random(1103, 1105)
    want = a.astype(np.float64) @ b
    assert np.linalg.norm(plait.matmul(a, b, math="fast") - want) < 1e-5 * np.linalg.norm(want)


def test_the_bits_do_not_depend_on_threads():
    a, b = random(150, 700), random(700, 130)
    assert len({plait.matmul(a, b, threads=threads).tobytes() for threads in (None, 1, 2, 3)}) == 1


def test_callers_at_once_get_their_own_answers():
    # More shapes than are kept, each used by several callers at once.
    operands = [(random(60 + call // 8, 90) + call, random(90, 80)) for call in range(200)]
    with ThreadPoolExecutor(6) as pool:
        products = list(pool.map(lambda pair: plait.matmul(*pair), operands))
    for product, (a, b) in zip(products, operands, strict=True):
        assert_is_product(product, a, b)


def test_other_threads_run_meanwhile():
    a = random(400, 400)
    plait.matmul(a, a, threads=1)
    go, ran = threading.Event(), threading.Event()
    other = threading.Thread(target=lambda: go.wait() and ran.set())
    other.start()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # the GIL now changes hands only when it is released
    try:
        go.set()
        ran_meanwhile = any(plait.matmul(a, a, threads=1).size and ran.is_set() for _ in range(1000))
    finally:
        sys.setswitchinterval(interval)
        other.join()
    assert ran_meanwhile


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"a": random(2, 3)}, r"\[2, 3\].*\[2, 2\]"),
        ({"a": np.float32(1)}, "matmul"),
        ({"a": [[1.0, 2.0]]}, "a must be a NumPy or DLPack array, not list"),
        ({"b": None}, "b must be a NumPy or DLPack array, not NoneType"),
        ({"b": np.ones((2, 2), np.complex64)}, "b holds complex64"),
        ({"b": np.array([["a"]])}, "b holds <U1"),
        ({"math": "quick"}, "math must be one of 'strict', 'fast', 'reduced', not 'quick'"),
        ({"threads": -1}, "threads=-1 is out of range"),
        ({"threads": 2**40}, "out of range"),
        ({"threads": 2.0}, "threads must be an integer"),
        ({"threads": []}, "threads must be an integer"),
        ({"device": "abacus"}, "abacus"),
        ({"device": 0}, "device must be a string"),
    ],
)
def test_refusals_name_the_cause(arguments, message):
    with pytest.raises(plait.InputError, match=message):
        plait.matmul(**{"a": random(2, 2), "b": random(2, 2)} | arguments)


def test_an_array_that_dlpack_cannot_carry_is_refused(dlpack_only):
    with pytest.raises(plait.InputError, match="a cannot be read through DLPack"):
        plait.matmul(dlpack_only(np.array([None])), random(1))


def test_float16_weights_are_stored_once_for_a_whole_batch():
    graph, program = plait.Graph(), plait.Program()
    weights = graph.constant(np.ones((256, 256), np.float16))
    graph.output("y", program.matmul(graph.input("x", "float16", [8, 4, 256]), weights))
    engine = plait.Engine(graph, program)
    assert "constants: 128.0 KiB" in engine.describe()
    assert np.all(engine.evaluate({"x": np.ones((8, 4, 256), np.float16)})["y"] == 256)
