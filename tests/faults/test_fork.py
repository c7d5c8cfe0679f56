"""After `fork`, as in multiprocessing, a child gives right answers or a clear error, and never hangs."""

import multiprocessing
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import plait

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")

SQUARE = np.random.default_rng(0).standard_normal((300, 300))
inherited = {}


def square(_):
    return plait.matmul(SQUARE, SQUARE, threads=2)


def refusal_and_clone():
    with pytest.raises(plait.MachineError) as refusal:
        inherited["engine"].run()
    clone, sent = inherited["engine"].clone(), []
    clone.connect("out", sent.append)
    clone.run()
    return str(refusal.value), sent


def test_a_pool_of_children_uses_what_the_parent_has_used():
    expected = square(None)
    with multiprocessing.get_context("fork").Pool(2) as pool:
        for product in pool.map_async(square, range(4)).get(60):
            np.testing.assert_array_equal(product, expected)


def test_an_engine_that_another_thread_was_running_is_refused(monkeypatch):
    graph, program = plait.Graph(), plait.Program()
    program.send(graph.constant(np.float32(5)), "out")
    engine, meeting = plait.Engine(graph, program), threading.Barrier(2)
    engine.connect("out", lambda _: (meeting.wait(), meeting.wait()))
    monkeypatch.setitem(inherited, "engine", engine)
    (runner := threading.Thread(target=engine.run)).start()
    meeting.wait()
    try:
        with multiprocessing.get_context("fork").Pool(1) as pool:
            message, sent = pool.apply_async(refusal_and_clone).get(60)
    finally:
        meeting.wait()
        runner.join()
    assert "when the process forked" in message
    assert sent == [5]


def add_a_variable():
    inherited["graph"].variable(np.float32, ())


def test_a_graph_that_another_thread_was_using_is_refused(tmp_path, monkeypatch):
    compiler, pipe = tmp_path / "c++", tmp_path / "pipe"
    compiler.write_text(f"#!/bin/sh\n[ -p '{pipe}' ] && read line < '{pipe}'\nexit 1\n")
    compiler.chmod(0o700)
    os.mkfifo(pipe)
    monkeypatch.setenv("PLAIT_CXX", str(compiler))
    monkeypatch.setitem(inherited, "graph", graph := plait.Graph())
    with ThreadPoolExecutor(1) as other:
        other.submit(graph.add_codelet_source, "struct Slow : plait::Vertex { void compute() {} };")
        with pipe.open("w"), multiprocessing.get_context("fork").Pool(1) as pool:  # once the compiler waits
            pipe.unlink()
            with pytest.raises(plait.MachineError, match="when the process forked"):
                pool.apply_async(add_a_variable).get(60)


def test_a_gpu_that_the_parent_has_only_listed_is_refused(gpu):
    script = f"""
import os, signal, numpy, plait
plait.devices()
if os.fork() == 0:
    signal.alarm(30)
    try:
        plait.matmul(numpy.eye(1), numpy.eye(1), device="{gpu}")
    except plait.MachineError as error:
        print(error)
else:
    print(os.wait()[1])
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60)
    refusal, status = done.stdout.splitlines()
    assert "before a fork" in refusal
    assert status == "0"
