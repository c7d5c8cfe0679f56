"""Vision networks at batch 1."""

import numpy as np

from bench import networks, ours, peers
from bench.harness import Table, race

ROWS = networks.NAMES
TOLERANCE = 1e-4
IMAGE = np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)


def run(rows: list[str], threads: int) -> bool:
    engines = [ours, *peers.able_to("network")]
    table = Table("networks (ms)", threads, [engine.NAME for engine in engines])
    for name in rows:
        path = networks.network_path(name)
        times, answers = race([engine.network(path, IMAGE, threads) for engine in engines])
        table.add(name, [1e3 * seconds for seconds in times], answers, TOLERANCE)
    table.summarize()
    return table.agreed
