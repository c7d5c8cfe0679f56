"""Graph programs in C++: building a large one, the cost of a step, and a stencil beside OpenMP."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench import ours
from bench.harness import BURST_SECONDS, ROUNDS, Array, Table, difference, heading

PROGRAM = Path(__file__).parents[2] / "build" / "release" / "bin" / "graph_bench"
VERTICES = 100_000
REPEATS = 100_000
# The side of the grid, and the steps in a run. The two grids take 0.5 MiB, and 128 MiB.
STENCILS = {"stencil-in-cache": (256, 500), "stencil-in-memory": (4096, 4)}
ROWS = ["build-vertices", "repeat-step", *STENCILS]


@dataclass(frozen=True)
class Burst:
    set_up_seconds: float
    set_up_bytes: float
    run_seconds: float
    answer: Array


def burst(workload: str, start: Array, steps: int, threads: int) -> Burst:
    """Each has its own process, so that no contender's threads spin while another is timed."""
    command = [PROGRAM, workload, len(start), steps, threads, BURST_SECONDS]
    output = subprocess.check_output(list(map(str, command)), input=start.tobytes())
    figures, _, answer = output.partition(b"\n")
    seconds, peak, best = map(float, figures.split())
    return Burst(seconds, peak, best, np.frombuffer(answer, np.float32).reshape(start.shape))


def random(*shape: int) -> Array:
    return np.random.default_rng(0).random(shape, np.float32)


def verdict(result: Burst, expected: Array) -> str:
    return "" if difference([result.answer, expected]) == 0 else "  MISMATCH"


def build_vertices(threads: int) -> bool:
    """Three mapping calls go with each vertex. The first round warms the codelet cache."""
    starts = [random(count, 4) for count in (VERTICES, 10 * VERTICES)]
    rounds = [[burst("many-vertices", start, 1, threads) for start in starts] for _ in range(ROUNDS)]
    print(f"\n{heading('build and compile', threads):<32}{'seconds':>10}{'peak MiB':>14}")
    costs, faults = [], []
    for start, results in zip(starts, zip(*rounds, strict=True), strict=True):
        seconds = min(result.set_up_seconds for result in results)
        peak = min(result.set_up_bytes for result in results) / 2**20
        costs.append((seconds, peak))
        faults.append(verdict(results[0], 2 * start))
        print(f"{f'{len(start):,} vertices':<32}{seconds:>10.3f}{peak:>14.1f}{faults[-1]}")
    time_growth, memory_growth = np.divide(costs[1], costs[0])
    print(f"{'growth':<32}{time_growth:>9.1f}x{memory_growth:>13.1f}x", flush=True)
    return not any(faults)


def repeat_step(threads: int) -> bool:
    print(f"\n{heading('step in a Repeat (ns)', threads)}")
    start, faults = np.arange(4, dtype=np.float32), []
    for label, workload in {"4 vertices": "repeated-vertex", "add and copy": "repeated-op"}.items():
        results = [burst(workload, start, REPEATS, threads) for _ in range(ROUNDS)]
        nanoseconds = min(result.run_seconds for result in results) / REPEATS * 1e9
        faults.append(verdict(results[0], start + REPEATS))
        print(f"{label:<32}{nanoseconds:>10.1f}{faults[-1]}", flush=True)
    return not any(faults)


def stencils(rows: list[str], threads: int) -> bool:
    table = Table("heat step (us)", threads, [ours.NAME, "OpenMP"])
    for name in rows:
        side, steps = STENCILS[name]
        start = random(side, side)
        times, answers = [np.inf, np.inf], [start, start]
        for _ in range(ROUNDS):
            for i, workload in enumerate(["plait-stencil", "openmp-stencil"]):
                result = burst(workload, start, steps, threads)
                times[i], answers[i] = min(times[i], result.run_seconds / steps), result.answer
        # The same operations in the same order give the same bits.
        table.add(name, [1e6 * seconds for seconds in times], answers, 0, f"{side} x {side}")
    return table.agreed


def run(rows: list[str], threads: int) -> bool:
    agreed = True
    if "build-vertices" in rows:
        agreed &= build_vertices(threads)
    if "repeat-step" in rows:
        agreed &= repeat_step(threads)
    if grids := [row for row in rows if row in STENCILS]:
        agreed &= stencils(grids, threads)
    return agreed
