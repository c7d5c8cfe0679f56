"""Arrays that other libraries keep on the GPU. Only the stand-in for CUDA counts the bytes that cross."""

import contextlib
import sys

import numpy as np
import pytest
import scipy.sparse as sp
from foreign_arrays import Foreign, ReadOnly, borrow, count
from gpu_support import ROOT, Sample, noise

import plait
from plait.sparse import Matrix, Solver

pytest.importorskip("onnxruntime")
sys.path.append(str(ROOT / "tests/nn"))
from onnx_models import Net, ints, node

pytestmark = pytest.mark.driver
close = np.testing.assert_allclose


@contextlib.contextmanager
def staying_on_the_device(status_bytes=256):
    before = count("crossed bytes")
    yield
    assert count("crossed bytes") - before <= status_bytes


def twice(work, *arguments, **limits):
    """The first call uploads weights and tables."""
    work(*arguments)
    with staying_on_the_device(**limits):
        return work(*arguments)


@pytest.mark.parametrize("offset", [0, 4])
def test_matmul(cuda, offset):
    a, b = noise(40, 30), noise(20, 30).T
    product = twice(plait.matmul, Foreign(a, offset), Foreign(b, offset))
    assert (type(product), product.device, product.shape) == (plait.DeviceArray, "cuda:0", (40, 20))
    close(borrow(product), a @ b, atol=1e-4)
    close(plait.matmul(product, Foreign(b.T)), a @ b @ b.T, atol=1e-3)
    close(np.from_dlpack(product, device="cpu"), a @ b, atol=1e-4)


def test_a_result_lives_as_long_as_its_borrower(cuda):
    a = Foreign(noise(9, 9))
    plait.matmul(a, a)
    before = count("device bytes")
    close(borrow(plait.matmul(a, a)), a.layout @ a.layout, atol=1e-5)
    assert count("device bytes") == before


def test_a_network_at_many_lengths(cuda, tmp_path):
    nodes = [
        node("MatMul", ["x", "w"], ["p"]),
        node("Add", ["p", "b"], ["s"]),
        node("Softmax", ["s"], ["y"], axis=0),
    ]
    net = Net(nodes, {"x": noise(9, 24), "b": noise(8)}, {"w": noise(24, 8)}, shapes={"x": ["n", 24]})
    model = net.load(tmp_path, device=cuda)
    for length in (37, 35, 1):
        x, b = noise(length, 24), noise(8)
        weights = np.exp(x @ noise(24, 8) + b)
        y = twice(model.run, {"x": Foreign(x), "b": b})["y"]
        close(borrow(y), weights / weights.sum(0), atol=1e-5)


def test_a_network_whose_shapes_depend_on_its_inputs(cuda, tmp_path):
    x = noise(4, 6)
    reshape = Net([node("Reshape", ["x", "shape"], ["y"])], {"x": x, "shape": ints(2, 12)})
    model = reshape.load(tmp_path, device=cuda)
    for shape in [(2, 12), (8, 3)]:
        close(borrow(model.run({"x": Foreign(x), "shape": Foreign(ints(*shape))})["y"]), x.reshape(shape))
    nodes = [node("Relu", ["x"], ["r"]), node("Unique", ["r"], ["y"])]
    y = Net(nodes, {"x": x}).load(tmp_path, device=cuda).run({"x": Foreign(x)})["y"]
    close(borrow(y), np.unique(np.maximum(x, 0)))


def test_a_stateful_network(cuda, tmp_path):
    nodes = [node("Add", ["x", "past"], ["present"]), node("Neg", ["present"], ["y"])]
    x = noise(300)
    net = Net(nodes, {"x": x, "past": x}, outputs=("y", "present"))
    state = net.load(tmp_path, device=cuda).stateful({"present": "past"})
    state.run({"x": Foreign(x), "past": Foreign(x)})
    close(borrow(twice(state.run, {"x": Foreign(x)})["y"]), -4 * x, rtol=1e-6)


@pytest.mark.parametrize("size", [300, 1 << 19])
def test_each_run_of_an_engine_waits_for_the_owners_of_its_arrays(cuda, size):
    s, values = Sample(), noise(size)
    engine = s.engine(cuda, s.neg(s.input(values)))
    x, y = Foreign(values), Foreign(0 * values)
    engine.bind_input("0", x)
    engine.bind_output("y0", y)
    for factor in (1, 2, 3):
        x.write(factor * values)
        engine.run()
        close(y.read(), -factor * values)
    close(borrow(twice(engine.evaluate, {"0": x})["y0"]), -3 * values)
    engine.bind_output("y0", x)
    with pytest.raises(plait.InputError, match="overlaps"):
        engine.run()


def test_host_steps_reach_arrays_on_the_device(cuda):
    s, values, sent = Sample(), noise(100), np.zeros(100, np.float32)
    s.send(s.input(values), "out")
    s.receive("in", received := s.graph.variable("float32", [100]))
    engine = s.engine(cuda, received)
    engine.connect("out", sent)
    engine.connect("in", 2 * values)
    close(borrow(engine.evaluate({"0": Foreign(values)})["y0"]), 2 * values)
    close(sent, values)


def test_new_addresses_do_not_spoil_a_graph(cuda):
    s, values = Sample(), noise(20, 20)
    x = s.input(values)
    engine = s.engine(cuda, s.matmul(s.matmul(x, x), x))
    results = [engine.evaluate({"0": Foreign(factor * values)})["y0"] for factor in range(4)]
    assert "graphs replayed: 3" in engine.describe()
    for factor, result in enumerate(results):
        close(result, np.linalg.matrix_power(factor * values, 3), atol=1e-3 * factor**3)


def test_jit(cuda):
    def step(u, v, z, scale):
        u[1:] += scale * v[1:]
        return {"sum": u.sum(0), "z": z * 1j}

    u, v, z = noise(30, 20), noise(20, 30).T, noise(50) + 1j * noise(50)[::-1]
    arrays = [Foreign(each) for each in (u, v, z)]
    results = twice(plait.jit(step, device=cuda), *arrays, 0.5)
    step(u, v, z, 0.5)
    for name, expected in step(u, v, z, 0.5).items():
        close(borrow(results[name]), expected, atol=1e-5)
    close(arrays[0].read(), u, atol=1e-6)
    with pytest.raises(plait.InputError, match="overlaps"):
        plait.jit(step, device=cuda)(arrays[0], arrays[0], z, 0.5)


def chain(size, dtype=float):
    return sp.diags_array([-1, 4, -2], offsets=[-1, 0, 1], shape=(size, size), dtype=dtype).tocsr()


@pytest.mark.parametrize("unit", [1, 1j])
def test_sparse_products(cuda, unit):
    source, x = unit * chain(200), unit * noise(200, dtype=float)
    matrix, vector = Matrix(source, device=cuda), Foreign(x)
    close(borrow(twice(matrix.__matmul__, vector)), source @ x, atol=1e-13)
    close(borrow(matrix.T @ vector), source.T @ x, atol=1e-13)
    twice(matrix.vmult, vector, vector)
    close(vector.read(), source @ (source @ x), atol=1e-12)


def test_an_iterative_solve(cuda):
    source, x = chain(3000), noise(3000, dtype=float)
    solver, b = Solver(source, method="bicgstab", precond="jacobi", device=cuda), Foreign(source @ x)
    solution = twice(solver.solve, b, status_bytes=x.nbytes // 4)
    close(borrow(solution.x), x, atol=1e-6)
    assert solver.solve(b, solution.x).iterations == 0
    with pytest.raises(plait.InputError, match="nan in row 2"):
        solver.solve(Foreign(np.where(np.arange(3000) == 2, np.nan, x)))


@pytest.mark.parametrize(
    ("dtype", "columns", "options"),
    [
        (float, (), {"method": "direct"}),
        (float, (2,), {}),
        (np.float32, (), {"method": "bicgstab", "precond": "jacobi", "rtol": 1e-7}),
    ],
)
def test_solves_that_need_the_host(cuda, dtype, columns, options):
    source, x = chain(50, dtype), noise(50, *columns, dtype=dtype)
    close(borrow(Solver(source, device=cuda, **options).solve(Foreign(source @ x)).x), x, atol=1e-5)


def test_what_cannot_be_taken_is_refused(cuda):
    x = Foreign(noise(4, 4, dtype=float))
    shuffled = Foreign(noise(2, 3, 4, dtype=float).transpose(1, 0, 2))
    for message, work in [
        ("on cuda:0, but the work is for another", lambda: plait.matmul(x, x, device="cpu")),
        ("on cuda:0, but the work is for another", lambda: Solver(chain(4), method="direct").solve(x)),
        ("both be on a GPU", lambda: plait.matmul(x, x.layout)),
        ("must be C-contiguous", lambda: plait.matmul(shuffled, x)),
        ("must be float32 like the matrix", lambda: Matrix(chain(4, np.float32), device=cuda) @ x),
        ("must be on the host here", lambda: plait.sparse.Vector(x)),
    ]:
        with pytest.raises(plait.InputError, match=message):
            work()


def test_a_read_only_array_is_only_read(cuda):
    def clear(x):
        x[...] = 0

    values = noise(8)
    x, double = ReadOnly(values), plait.jit(lambda x: 2 * x, device=cuda)
    close(borrow(double(x)), 2 * values)
    with pytest.raises(plait.InputError, match="read-only"):
        plait.jit(clear, device=cuda)(x)
    with pytest.raises(plait.InputError, match="read-only"):
        double.compile(values).bind_output("output0", x)
    with pytest.raises(plait.InputError, match="both be on a GPU"):
        plait.matmul(values, double(x), device=cuda)


def test_pytorch(cuda):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("PyTorch has no GPU")
    with torch.cuda.stream(torch.cuda.Stream()):
        a = torch.ones(2048, 2048, device="cuda")
        for _ in range(20):
            a = a @ a / 2048
        assert bool((torch.from_dlpack(plait.matmul(2 * a, a.T)) == 4096).all())
