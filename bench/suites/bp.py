"""Sum-product on grids with random tables: the parallel schedule, no damping, and no time for compiling.

A call takes new unaries and returns marginals. Its time is divided by its sweeps.
A note gives the cost of damping.
"""

from dataclasses import dataclass

import numpy as np

import plait
from bench import peers
from bench.harness import Array, Table, Work, race

SWEEPS = 50


@dataclass(frozen=True)
class Grid:
    side: int
    states: int
    dtype: str


ROWS = {
    f"bp-grid-{side}x{side}-{states}-states-{name}": Grid(side, states, dtype)
    for side, states in [(256, 2), (64, 16)]
    for name, dtype in [("f32", "float32"), ("f64", "float64")]
}


def grid_pairs(side: int) -> Array:
    cells = np.arange(side**2).reshape(side, side)
    neighbours = [(cells[:, :-1], cells[:, 1:]), (cells[:-1], cells[1:])]
    return np.concatenate([np.stack([a.ravel(), b.ravel()], 1) for a, b in neighbours])


def ours(pairs: Array, tables: Array, unaries: Array, dtype: str, threads: int, damping: float = 0) -> Work:
    graph = plait.bp.FactorGraph()
    graph.add_variables(*unaries.shape)
    graph.add_tables(pairs, tables, "logs")
    solver = plait.bp.Solver(
        graph,
        method="bp",
        schedule="parallel",
        iterations=SWEEPS,
        dtype=dtype,
        threads=threads,
        damping=damping,
    )
    return lambda: solver.run(unaries=unaries).marginals


def run(rows: list[str], threads: int) -> bool:
    others = peers.able_to("sum_product")
    table = Table("BP sweep (ms)", threads, ["Plait", *(peer.NAME for peer in others)])
    built: dict[tuple[int, int], list[Work]] = {}
    for name in rows:
        grid = ROWS[name]
        pairs = grid_pairs(grid.side)
        rng = np.random.default_rng(0)
        tables = rng.standard_normal((len(pairs), grid.states, grid.states), np.float32)
        unaries = rng.standard_normal((grid.side**2, grid.states), np.float32)
        # The peers work in float32 on every row.
        if (grid.side, grid.states) not in built:
            built[grid.side, grid.states] = [
                peer.sum_product(pairs, tables, unaries, SWEEPS) for peer in others
            ]
        times, answers = race(
            [ours(pairs, tables, unaries, grid.dtype, threads), *built[grid.side, grid.states]]
        )
        speed = f"{2 * len(pairs) * SWEEPS / times[0] / 1e6:6.0f} M messages/s"
        (plain, damped), _ = race(
            [ours(pairs, tables, unaries, grid.dtype, threads, share) for share in (0, 0.5)], 0.3
        )
        speed += f", {damped / plain:.2f}x the time with damping"
        table.add(name, [1e3 * seconds / SWEEPS for seconds in times], answers, 1e-5, speed)
    table.summarize()
    return table.agreed
