import os
import shutil
import sys
from pathlib import Path

import pytest

TESTS = Path(__file__).parents[1]
CHECKS = TESTS / "cluster/rank_checks"


def run_checks(job, ranks, *names):
    pytest.importorskip("mpi4py")
    path = os.pathsep.join([str(TESTS / "bp"), str(TESTS / "sparse"), *sys.path])
    # With `-m mpi4py`, a failed assertion ends the job.
    out, _ = job.run(ranks, sys.executable, "-m", "mpi4py", CHECKS, *names, PYTHONPATH=path)
    return int(out.split()[0])


@pytest.mark.parametrize("ranks", [1, 2, 3, 5])
def test_from_python(job, ranks):
    assert run_checks(job, ranks) == sum(
        file.read_text().count("\ndef check_") for file in CHECKS.glob("*.py")
    )


def test_the_cost_model_and_multigrid_on_8_ranks(job):
    assert run_checks(job, 8, "cost_model", "multigrid") == 2


FUNNELED = """
import concurrent.futures, mpi4py, plait, scipy.sparse
mpi4py.rc.thread_level = "funneled"
from mpi4py import MPI
matrix = plait.cluster.Matrix(MPI.COMM_WORLD, scipy.sparse.eye_array(2))
print(concurrent.futures.ThreadPoolExecutor().submit(lambda: matrix @ [1, 2]).exception(), matrix @ [1, 2])
"""


def test_a_thread_that_mpi_does_not_allow_is_refused(job):
    pytest.importorskip("mpi4py")
    out, _ = job.run(1, sys.executable, "-c", FUNNELED)
    assert "ask MPI_Init_thread for MPI_THREAD_SERIALIZED [1. 2.]" in out


INTERRUPTED = """
import signal, numpy, plait
ranks = plait.cluster.Communicator()
graph = plait.bp.FactorGraph()
graph.add_variables(200_000, 3)
graph.add_potts(numpy.arange(200_000).reshape(2, -1).T, 1.0)
endless = plait.cluster.Propagation(ranks, *plait.cluster.deal(ranks, graph, "blocks"), iterations=10**12)
if ranks.rank == 1:
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.3)
endless.run()
"""


def test_an_interrupt_on_one_rank_ends_the_job(job):
    launcher = job.start(2, sys.executable, "-c", INTERRUPTED)
    try:
        _, err = launcher.communicate(timeout=120)
    finally:
        launcher.terminate()
    assert launcher.returncode != 0
    assert "KeyboardInterrupt" in err


@pytest.mark.parametrize("ranks", [2, 5])
def test_from_cpp(job, ranks):
    shutil.copytree(TESTS / "compatibility/data", job.folder, dirs_exist_ok=True)
    job.run(ranks, job.plait.parent / "plait_compatibility", "cluster")
