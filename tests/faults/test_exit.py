"""Python exits cleanly, whatever a daemon thread is doing in Plait."""

import subprocess
import sys

import pytest

SCRIPT = """
import threading, time, numpy as np, plait
started = threading.Event()
def callback(*arguments):
    started.set()
    time.sleep(0)
def work():
    while True:
        {}
threading.Thread(target=work, daemon=True).start()
started.wait()
"""

WORK = {
    "computing": "plait.matmul(np.ones((64, 64)), np.ones((64, 64))); started.set()",
    "in a stream": """
        graph, body, program = plait.Graph(), plait.Program(), plait.Program()
        body.send(graph.variable("f", 4), "out")
        program.repeat(2**40, body)
        engine = plait.Engine(graph, program)
        engine.connect("out", callback)
        engine.run()""",
    "in a solver's progress": """
        matrix = plait.sparse.Matrix(np.diag(np.arange(1.0, 300)))
        solver = plait.sparse.Solver(matrix, method="cg", precond="none")
        while True:
            solver.solve(np.ones(299), progress=callback)""",
}


@pytest.mark.parametrize("work", WORK.values(), ids=WORK)
def test_exit_is_clean(work):
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT.format(work)], capture_output=True, text=True, timeout=60
    )
    assert (done.returncode, done.stderr) == (0, "")
