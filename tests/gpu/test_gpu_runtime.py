"""What runs hold on a device, and CUDA's graphs."""

import sys
import threading

import numpy as np
import pytest
import scipy.sparse as sp
from foreign_arrays import count
from gpu_support import ROOT, Sample, noise

import plait

pytest.importorskip("onnxruntime")
sys.path.append(str(ROOT / "tests/nn"))
from onnx_models import Net, node

pytestmark = pytest.mark.driver


@pytest.fixture
def on_stand_in(cuda):
    plait.matmul(noise(2, 2), noise(2, 2), device=cuda)
    if not count("streams"):
        pytest.skip("only the stand-in counts what is in use, and fails on demand")


def power(device, size):
    """An Engine with two products, its input, and its result. cuBLAS takes them from a size of 162."""
    s, values = Sample(), noise(size, size) / np.float32(size**0.5)
    x = s.input(values)
    return s.engine(device, s.matmul(s.matmul(x, x), x)), s.inputs, values @ values @ values


def check(engine, inputs, expected):
    np.testing.assert_allclose(engine.evaluate(inputs)["y0"], expected, atol=1e-4)


@pytest.mark.parametrize("size", [20, 162])
def test_runs_after_the_first_replay_a_graph(cuda, size):
    engine, *case = power(cuda, size)
    for _ in range(3):
        check(engine, *case)
    assert "graphs replayed: 2" in engine.describe()


@pytest.mark.filterwarnings("ignore::plait.ConvergenceWarning")
def test_an_iteration_of_jacobi_cg_is_five_launches(cuda, on_stand_in):
    """Three are over vectors. The rest finish the sums, and no scalar, report or test has one of its own."""
    size = 8200
    matrix = sp.diags_array([-1, 2 + np.arange(size) / size**2, -1], offsets=[-1, 0, 1], shape=(size, size))

    def launches(iterations):
        solver = plait.sparse.Solver(matrix, method="cg", precond="jacobi", max_iter=iterations, device=cuda)
        before = count("launches")
        assert solver.solve(noise(size, dtype=float)).iterations == iterations
        return count("launches") - before

    assert launches(32) - launches(16) == 5 * 16


def test_a_spoilt_capture_is_tried_again(cuda, on_stand_in, monkeypatch):
    engine, *case = power(cuda, 20)
    monkeypatch.setenv("STAND_IN_FAILS", "cuStreamEndCapture")
    for _ in range(3):
        check(engine, *case)
    monkeypatch.delenv("STAND_IN_FAILS")
    check(engine, *case)
    assert "graphs replayed: 1" in engine.describe()


def test_a_capture_that_keeps_failing_is_reported_once_and_given_up(cuda, on_stand_in, monkeypatch):
    engine, *case = power(cuda, 20)
    monkeypatch.setenv("STAND_IN_FAILS", "cuStreamEndCapture")
    for _ in range(3):
        check(engine, *case)
    with pytest.warns(RuntimeWarning, match="could not record a graph.*could not end a graph"):
        check(engine, *case)
    monkeypatch.delenv("STAND_IN_FAILS")
    check(engine, *case)
    assert "replayed" not in engine.describe()


def test_many_lengths_and_engines_hold_one_handle_and_bounded_memory(cuda, on_stand_in, tmp_path):
    check(*power(cuda, 162))
    before = {name: count(name) for name in ("handles", "streams", "pinnings", "device bytes")}
    weights, limit = noise(512, 1024), 4 << 20
    net = Net(
        [node("MatMul", ["x", "w"], ["y"])], {"x": noise(8, 512)}, {"w": weights}, shapes={"x": ["n", 512]}
    )
    model = net.load(tmp_path, device=cuda, max_memory=limit)
    for length in (8, 9, 11, 13, 17):
        x = noise(length, 512)
        np.testing.assert_allclose(model.run({"x": x})["y"], x @ weights, atol=1e-3)
        assert count("device bytes") - before["device bytes"] <= limit
    engines = [power(cuda, 162) for _ in range(3)]
    for case in engines:
        check(*case)
    assert count("device bytes") - before["device bytes"] <= limit
    assert (count("handles"), count("streams")) == (before["handles"], before["streams"])
    assert count("pinnings") <= before["pinnings"] + 1


def test_the_copies_of_inputs_that_a_device_keeps_count_towards_the_limit(cuda, on_stand_in):
    limit, before = 3 << 20, count("device bytes")
    function = plait.jit(lambda *arrays: sum(each[0] for each in arrays), device=cuda, max_memory=limit)
    for place in range(4):
        assert function(*(np.ones(1 << 19 if i == place else 1, np.float32) for i in range(4))) == 4
        assert count("device bytes") - before <= limit


def test_the_tables_on_a_device_count_towards_the_limit(gpu):
    size, rng = 20_000, np.random.default_rng(0)
    matrix = sp.csr_array(
        (np.ones(5 * size), (np.arange(5 * size) // 5, rng.integers(0, size, 5 * size))), (size, size)
    )
    limit = 8 * (matrix.nnz + 2 * size) + matrix.nnz  # the values and vectors, but not the columns
    s = Sample()
    times = plait.sparse.as_operator(s.graph, s.program, plait.sparse.Matrix(matrix))
    s.graph.output("y", times(s.program, s.input(np.ones(size))))
    with pytest.raises(plait.InputError, match=f"of memory on {gpu}.*past the limit"):
        plait.Engine(s.graph, s.program, device=gpu, max_memory=limit)


def test_an_engine_may_run_on_another_queue_each_time(gpu):
    """Its graph must not take along the workspace of cuBLAS, which the first queue's next user needs."""
    engine, *case = power(gpu, 162)
    s, started, finished = Sample(), threading.Event(), threading.Event()
    s.send(s.input(noise(100)), "out")
    other = s.engine(gpu)
    other.connect("out", lambda _: (started.set(), finished.wait()))
    for _ in range(2):
        check(engine, *case)
    holder = threading.Thread(target=other.evaluate, args=(s.inputs,))
    holder.start()
    try:
        assert started.wait(60)
        for _ in range(2):
            check(engine, *case)
    finally:
        finished.set()
        holder.join()


def test_a_kernel_that_cannot_have_its_group_is_refused_when_it_is_compiled(cuda, on_stand_in, monkeypatch):
    monkeypatch.setenv("STAND_IN_LARGEST_BLOCK", "128")
    with pytest.raises(plait.MachineError, match="in groups of at most 128 work-items, and it needs 256"):
        plait.jit(lambda x: np.arctan(np.cosh(x)), device=cuda)(noise(300))
