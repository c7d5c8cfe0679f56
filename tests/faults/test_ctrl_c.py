"""Ctrl-C ends work that would otherwise never end, and what was doing it can be used again."""

import contextlib
import faulthandler
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx.parser
import pytest
import scipy.sparse as sp

import plait

FOR_EVER = 10**15


@pytest.fixture(autouse=True)
def _deadline():
    """A test whose work is not ended must itself end."""
    faulthandler.dump_traceback_later(300, exit=True, file=sys.__stderr__)
    yield
    faulthandler.cancel_dump_traceback_later()


@contextlib.contextmanager
def interrupted():
    with pytest.raises(KeyboardInterrupt):  # noqa: PT012
        threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
        yield


def check_endless_loop(device):
    graph, body, program = plait.Graph(), plait.Program(), plait.Program()
    x = graph.variable(np.int32, ())
    body.copy(body.add(x, 1), x)
    program.copy(graph.constant(np.int32(7)), x)
    program.repeat_while(plait.Program(), graph.input("go", bool, ()), body)
    graph.output("x", x)
    engine = plait.Engine(graph, program, device=device)
    assert engine.evaluate({"go": np.False_})["x"] == 7
    with interrupted():
        engine.evaluate({"go": np.True_})
    assert engine.evaluate({"go": np.False_})["x"] == 7


@pytest.mark.parametrize("device", ["cpu", "reference"])
def test_a_program(device):
    check_endless_loop(device)


def test_a_program_on_a_gpu(gpu):
    check_endless_loop(gpu)


def test_a_loop_with_nothing_in_it():
    program = plait.Program()
    program.repeat_while(plait.Program(), (graph := plait.Graph()).constant(np.True_), plait.Program())
    with interrupted():
        plait.Engine(graph, program).run()


def test_an_engine_is_never_left_locked():
    """Wherever in a short call the exception arrives."""
    graph, program = plait.Graph(), plait.Program()
    graph.output("x", program.add(graph.constant(np.int32(1)), 1))
    engine = plait.Engine(graph, program)
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for turn in range(2000):
            with contextlib.suppress(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, 1e-6 * (50 + turn % 100))
                while True:
                    engine.evaluate()
    finally:
        signal.signal(signal.SIGALRM, previous)
    with ThreadPoolExecutor(1) as other:
        assert other.submit(engine.evaluate).result(60)["x"] == 2


def test_a_compiler_is_ended(tmp_path, monkeypatch):
    compiler, scratch = tmp_path / "c++", tmp_path / "scratch"
    compiler.write_text('#!/bin/sh\ntouch "$TMPDIR/half-done.s"\nexec sleep 1000\n')
    compiler.chmod(0o700)
    scratch.mkdir()
    monkeypatch.setenv("PLAIT_CXX", str(compiler))
    monkeypatch.setenv("TMPDIR", str(scratch))
    with interrupted():
        plait.Graph().add_codelet_source("struct Slow : plait::Vertex { void compute() {} };")
    assert list(scratch.iterdir()) == []


def test_a_network():
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 18]>
        halving (float[4] x, int64 turns) => (float[4] y) <bool yes = {1}, float half = {0.5}> {
            y = Loop (turns, yes, x) <body = turn (int64 i, bool go, float[4] a) => (bool more, float[4] b) {
                b = Mul (a, half)
                more = Identity (go)
            }>
        }""")
    session, x = plait.InferenceSession(model.SerializeToString()), np.ones(4, np.float32)
    with interrupted():
        session.run(None, {"x": x, "turns": np.array(FOR_EVER)})
    np.testing.assert_array_equal(session.run(None, {"x": x, "turns": np.array(2)}), [x / 4])


def test_an_iterative_solve():
    size = 200_000  # the iterations that it needs, each of which takes a millisecond
    matrix = plait.sparse.Matrix(sp.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(size, size)))
    solver = plait.sparse.Solver(matrix, method="cg", precond="none", max_iter=FOR_EVER)
    with interrupted():
        solver.solve(np.ones(size))
    with interrupted():
        plait.sparse.cg(matrix, np.ones(size))
    assert solver.solve(np.zeros(size)).status == "converged"


@pytest.mark.parametrize("threads", [1, 2])
def test_a_factorisation_stops_and_leaves_no_thread_behind(threads):
    """The graph has no small separator, so its factors would take many times the delay."""
    size, rng = 40_000, np.random.default_rng(0)
    edges = sp.csr_array((np.ones(3 * size), rng.integers(0, size, (2, 3 * size))), (size, size))
    matrix = plait.sparse.Matrix(edges + edges.T + 50 * sp.eye_array(size), threads=1)
    before = len(list(Path("/proc/self/task").iterdir()))
    with pytest.raises(KeyboardInterrupt):  # noqa: PT012
        (timer := threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT])).start()
        plait.sparse.Solver(matrix, method="direct", threads=threads)
    timer.join()
    assert len(list(Path("/proc/self/task").iterdir())) <= before


def test_a_signal_handler_that_uses_the_running_solver_is_refused():
    factors = plait.bp.FactorGraph()
    factors.add_variables(2, 2)
    factors.add_potts([0, 1], 1)
    solver = plait.bp.Solver(factors, iterations=FOR_EVER)
    previous = signal.signal(signal.SIGVTALRM, lambda *_: solver.run())
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.1)  # of the processor's time, so the run has surely begun
        with pytest.raises(plait.InputError, match="a callback cannot use"):
            solver.run()
    finally:
        signal.signal(signal.SIGVTALRM, previous)


def test_the_command_leaves_its_old_output(tmp_path):
    model, output = Path(__file__).parents[2] / "examples/sprinkler/sprinkler.bif", tmp_path / "output"
    output.write_text("old")
    command = [os.environ["PLAIT"], "infer", model, "--iterations", str(2**47), "-o", output]
    with subprocess.Popen(command) as process:
        threading.Timer(0.1, process.send_signal, [signal.SIGINT]).start()
        assert process.wait() == -signal.SIGINT
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
