"""CG across MPI ranks on this machine: its speed on 2, and the memory of each of 4. It ignores --threads."""

import functools
import math
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import scipy.io

from bench import cluster_rank, matrices, mpi, ours
from bench.harness import Array, Table, race
from bench.peers import petsc

CG = "ranks-cg-128"
MEMORY = "ranks-memory-100"
ROWS = [CG, MEMORY]

PROGRAM = Path(__file__).parents[2] / "build" / "release" / "bin" / "plait"
ROUNDS = 3
# Runs a command, and adds its peak resident KiB to a file.
WITH_PEAK = """
import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[2], sys.argv[2:], os.environ), 0)
print(usage.ru_maxrss, file=open(sys.argv[1], "a"), flush=True)
sys.exit(os.waitstatus_to_exitcode(status))
"""


def launch(ranks: int, *command: str | Path) -> None:
    """With no ranks, there is no launcher."""
    launcher = mpi.launcher(ranks, shares_cores=ranks > len(os.sched_getaffinity(0))) if ranks else []
    subprocess.run([*launcher, *command], env=mpi.environment(), check=True, stdout=subprocess.DEVNULL)


def on_two_ranks(engine: str, folder: Path) -> tuple[float, Array]:
    launch(2, sys.executable, "-m", "mpi4py", "-m", "bench.cluster_rank", engine, folder / "result.npz")
    with np.load(folder / "result.npz") as result:
        return float(result["seconds"]), result["x"]


def cg(folder: Path) -> bool:
    """A whole solve, over its iterations."""
    threaded = ours.cg(*cluster_rank.system(), cluster_rank.ITERATIONS, 2)

    def on_two_threads() -> tuple[float, Array]:
        (seconds,), (answer,) = race([threaded])
        return seconds, answer

    contenders = {ours.NAME: lambda: on_two_ranks("plait", folder), "its 2 threads": on_two_threads}
    if petsc.LIBRARY.exists():
        contenders["PETSc"] = lambda: on_two_ranks("petsc", folder)
    else:
        print("\nskipped the peer PETSc: it was not found when the benchmark was built")
    best, answers = [math.inf] * len(contenders), []
    for _ in range(ROUNDS):
        results = [contender() for contender in contenders.values()]
        best = [min(before, seconds) for before, (seconds, _) in zip(best, results, strict=True)]
        answers = [answer for _, answer in results]
    table = Table("Jacobi CG on 2 ranks, an iteration (ms)", 2, list(contenders))
    table.add(CG, [1e3 * seconds / cluster_rank.ITERATIONS for seconds in best], answers, 1e-9)
    return table.agreed


def memory(folder: Path) -> bool:
    """`plait solve`, from the file to the written answer."""
    scipy.io.mmwrite(folder / "a.mtx", matrices.diffusion(100))
    np.save(folder / "b.npy", np.random.default_rng(1).standard_normal(100**3))
    solve: list[str | Path] = [
        PROGRAM,
        "solve",
        folder / "a.mtx",
        "--rhs",
        folder / "b.npy",
        "-o",
        folder / "x.npy",
    ]
    solve += ["--method", "cg", "--precond", "amg", "--rtol", "1e-10", "--partition", "blocks"]
    peaks, answers = [], []
    for ranks in (4, 0):
        log = folder / f"peaks-{ranks}"
        launch(ranks, sys.executable, "-S", "-c", WITH_PEAK, log, *solve)
        peaks.append(max(map(int, log.read_text().split())) / 1024)
        answers.append(np.load(folder / "x.npy"))
    table = Table("largest peak memory of 4 ranks (MiB)", 1, [ours.NAME, "one process"])
    table.add(MEMORY, peaks, answers, 1e-6, f"{peaks[0] / peaks[1]:.0%} of one process's")
    return table.agreed


@functools.cache
def measure(row: str) -> bool:
    if reason := mpi.absence(PROGRAM):
        print(f"\nskipped {row}: {reason}")
        return True
    with tempfile.TemporaryDirectory() as folder:
        return {CG: cg, MEMORY: memory}[row](Path(folder))


def run(rows: list[str], threads: int) -> bool:
    verdicts = [measure(row) for row in rows]
    return all(verdicts)
