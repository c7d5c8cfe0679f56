"""plait.jit beside jax.jit on the same functions, beside loops that Numba compiles, and beside NumPy.

Each race has a fresh process that is held to as many cores as threads, which is what JAX sizes its pool by.
"""

import functools
import importlib.util
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import plait
from bench import ours
from bench.array_programs import PROGRAMS, Tensor, forces, normal, uniform
from bench.fresh import in_fresh_process, peak_resident_bytes
from bench.harness import Array, Table, Work, heading, race

# The side of the grid, and the steps in a run.
STENCILS = {"slices-in-cache": (256, 200), "slices-in-memory": (2048, 10)}
BODIES = 2048
TURNS = 100_000
# Single functions of NumPy, which leave nothing to fuse. A small one shows what a call costs.
FUNCTIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "add": lambda x: x + x,
    "any": lambda x: (x >= 2).any(),
    "max": np.max,
    "argmax": np.argmax,
    "sort": np.sort,
    "argsort": np.argsort,
    "power": lambda x: abs(x) ** x,
}
FUNCTION_ROWS = {f"jit-{name}-{size}": (FUNCTIONS[name], size) for name in FUNCTIONS for size in (100, 10**6)}
LOOPS = [*STENCILS, "n-body"]
ROWS = [*PROGRAMS, *LOOPS, "n-body-memory", "scalar-loop", *FUNCTION_ROWS]

Outcome = tuple[list[float], list[Array]]


def race_jax(names: list[str], threads: int) -> list[tuple[list[float], Outcome]]:
    """For each program, the seconds to the first result, and the race. JAX's arguments are its own arrays."""
    import jax

    from bench.peers import jax_arrays

    def contenders(function: Callable[..., Tensor], arguments: tuple[Array, ...]) -> list[Work]:
        own = [jax.numpy.asarray(each).block_until_ready() for each in arguments]
        by_plait, by_jax = (engine.array_compiler(threads)(function) for engine in (ours, jax_arrays))
        return [lambda: by_plait(*arguments), lambda: np.asarray(by_jax(*own))]

    for work in contenders(lambda xp, x: xp.exp(x).sum(), (normal(8),)):
        work()  # starts the runtime, which is no part of any program's wait
    outcomes = []
    for name in names:
        works = contenders(PROGRAMS[name].function, PROGRAMS[name].make_arguments())
        outcomes.append(([seconds_for(work) for work in works], race(works)))
    return outcomes


def seconds_for(work: Work) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def jacobi(u: Tensor, steps: int) -> Tensor:
    def step(u: Tensor) -> Tensor:
        u[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
        return u

    return plait.iterate(step, u, steps)


def race_numba(names: list[str], threads: int) -> list[Outcome]:
    import numba

    compiled = numba.njit(parallel=threads > 1, fastmath=True, error_model="numpy")
    rows = numba.prange
    single = np.float32

    def jacobi_loops(start: Array, steps: int) -> Array:
        u, v = start.copy(), start.copy()
        for _ in range(steps):
            for i in rows(1, u.shape[0] - 1):
                for j in range(1, u.shape[1] - 1):
                    v[i, j] = single(0.25) * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])
            u, v = v, u
        return u

    def force_loops(position: Array, mass: Array) -> Array:
        x, y, z = position[:, 0].copy(), position[:, 1].copy(), position[:, 2].copy()
        result = np.empty_like(position)
        for i in rows(len(mass)):
            fx = fy = fz = single(0)
            for j in range(len(mass)):
                dx, dy, dz = x[j] - x[i], y[j] - y[i], z[j] - z[i]
                square = dx * dx + dy * dy + dz * dz + single(0.01)
                weight = mass[j] / (square * np.sqrt(square))
                fx, fy, fz = fx + dx * weight, fy + dy * weight, fz + dz * weight
            result[i, 0], result[i, 1], result[i, 2] = fx, fy, fz
        return result

    cases: dict[str, tuple[Any, Any, tuple[Any, ...]]] = {
        name: (jacobi, compiled(jacobi_loops), (uniform(side, side), steps))
        for name, (side, steps) in STENCILS.items()
    }
    cases["n-body"] = (
        functools.partial(forces, np),
        compiled(force_loops),
        (normal(BODIES, 3), uniform(BODIES)),
    )
    outcomes = []
    for function, loops, arguments in (cases[name] for name in names):
        works: list[Work] = [
            functools.partial(each, *arguments) for each in (plait.jit(function, threads=threads), loops)
        ]
        for work in works:
            work()
        outcomes.append(race(works))
    return outcomes


def memory_for_forces(bodies: int, threads: int) -> int:
    """What compiling and running add to the peak of a process that has done both for a few bodies."""
    compiled = plait.jit(functools.partial(forces, np), threads=threads)
    compiled(normal(64, 3), uniform(64))
    before = peak_resident_bytes()
    compiled(normal(bodies, 3), uniform(bodies))
    return peak_resident_bytes() - before


def beside_jax(names: list[str], threads: int) -> bool:
    outcomes = dict(
        zip(names, in_fresh_process(functools.partial(race_jax, names, threads), threads)[0], strict=True)
    )
    agreed = True
    for title, is_first in {"array program (ms)": False, "time to first result (ms)": True}.items():
        table = Table(title, threads, [ours.NAME, "JAX"])
        for name, (waits, (times, answers)) in outcomes.items():
            costs = [1e3 * seconds for seconds in (waits if is_first else times)]
            table.add(name, costs, answers, PROGRAMS[name].tolerance, PROGRAMS[name].note)
        table.summarize()
        agreed &= table.agreed
    return agreed


def beside_numba(names: list[str], threads: int) -> bool:
    table = Table("slices and loops (ms)", threads, [ours.NAME, "Numba"])
    for name, (times, answers) in zip(
        names, in_fresh_process(functools.partial(race_numba, names, threads), threads)[0], strict=True
    ):
        note = "{0} x {0}, {1} steps".format(*STENCILS[name]) if name in STENCILS else f"{BODIES:,} bodies"
        table.add(name, [1e3 * seconds for seconds in times], answers, 1e-4, note)
    return table.agreed


def beside_numpy(names: list[str], threads: int) -> bool:
    table = Table("single functions (us)", threads, [ours.NAME, "NumPy"])
    for name in names:
        function, size = FUNCTION_ROWS[name]
        x = np.random.default_rng(size).permutation(np.linspace(-2, 2, size, dtype=np.float32))  # no ties
        times, answers = race(
            [functools.partial(each, x) for each in (plait.jit(function, threads=threads), function)]
        )
        table.add(name, [1e6 * seconds for seconds in times], answers, 1e-5)
    return table.agreed


def scalar_loop(threads: int) -> bool:
    def spring(x: Tensor, v: Tensor) -> Tensor:
        def step(x: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
            v = v - 0.001 * x
            return x + 0.001 * v, v

        return plait.iterate(step, (x, v), TURNS)[0]

    compiled, start = plait.jit(spring, threads=threads), (np.float64(1), np.float64(0))
    (seconds,), (answer,) = race([lambda: compiled(*start)])
    agreed = bool(np.isclose(answer, spring(*start), 1e-9))
    print(f"\n{heading('a turn of a scalar loop (ns)', threads):<46}{seconds / TURNS * 1e9:>10.1f}")
    if not agreed:
        print("MISMATCH")
    return agreed


def run(rows: list[str], threads: int) -> bool:
    agreed = True
    for peer, known, compare in [("jax", list(PROGRAMS), beside_jax), ("numba", LOOPS, beside_numba)]:
        if not (names := [row for row in rows if row in known]):
            continue
        if importlib.util.find_spec(peer) is None:
            print(f"skipped the rows beside {peer}, which is not installed")
        else:
            agreed &= compare(names, threads)
    if "n-body-memory" in rows:
        print(f"\n{heading('memory for forces (MiB)', threads)}")
        for bodies in (BODIES, 2 * BODIES):
            added = in_fresh_process(functools.partial(memory_for_forces, bodies, threads), threads)[0]
            print(f"{f'{bodies:,} bodies':<46}{added / 2**20:>10.1f}")
    if "scalar-loop" in rows:
        agreed &= scalar_loop(threads)
    if names := [row for row in rows if row in FUNCTION_ROWS]:
        agreed &= beside_numpy(names, threads)
    return agreed
