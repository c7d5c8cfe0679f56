"""Eight threads on one core should take under twice the time of one thread, and none once they are idle."""

import functools
import os
import time
from collections.abc import Callable

import numpy as np

from bench import matrices, ours
from bench.harness import Array, Work
from bench.networks import network_path
from bench.suites import bp
from bench.suites.networks import IMAGE

CROWD = 8
MOST_SLOWDOWN = 2
SECONDS = 1.0
IDLE_SECONDS = 0.5


def propagation(threads: int) -> Work:
    pairs, rng = bp.grid_pairs(128), np.random.default_rng(0)
    tables, unaries = rng.standard_normal((len(pairs), 2, 2)), rng.standard_normal((128**2, 2))
    return bp.ours(pairs, tables, unaries, "float64", threads)


# Brief steps, so that waiting at their barriers would show.
CASES: dict[str, Callable[[int], Work]] = {
    "crowded-network": lambda threads: ours.network(network_path("shufflenet"), IMAGE, threads),
    "crowded-solve": lambda threads: ours.cg(matrices.poisson(40), np.ones(40**3), 50, threads),
    "crowded-inference": propagation,
}
ROWS = list(CASES)


def timed(work: Work) -> tuple[Array, Array]:
    """The answer, and a run's mean ms by the clock and of the processor. The best would hide stalls."""
    answer, runs = work(), 0
    start = np.array([time.perf_counter(), time.process_time()])
    while time.perf_counter() < start[0] + SECONDS:
        work()
        runs += 1
    return answer, 1e3 * ([time.perf_counter(), time.process_time()] - start) / runs


def idle_share() -> float:
    time.sleep(0.1)
    start = time.process_time()
    time.sleep(IDLE_SECONDS)
    return (time.process_time() - start) / IDLE_SECONDS


@functools.cache  # the number of threads has no bearing
def measure(*rows: str) -> bool:
    print(f"\non one core (ms)      1 thread  {CROWD} threads  slowdown  in CPU    idle")
    agreed, cores = True, os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})  # the threads that it starts inherit this
    try:
        for row in rows:
            works = [CASES[row](threads) for threads in (1, CROWD)]
            (first, alone), (second, crowded) = map(timed, works)
            slowdown, in_cpu = crowded / alone
            same = np.array_equal(first, second)
            agreed &= same
            notes = f"  past {MOST_SLOWDOWN}x" * bool(slowdown > MOST_SLOWDOWN) + "  MISMATCH" * (not same)
            times = f"{alone[0]:>10.2f}{crowded[0]:>11.2f}{slowdown:>9.2f}x{in_cpu:>7.2f}x"
            print(f"{row:<20}{times}{idle_share():>8.2%}{notes}", flush=True)
    finally:
        os.sched_setaffinity(0, cores)
    return agreed


def run(rows: list[str], threads: int) -> bool:
    return measure(*rows)
