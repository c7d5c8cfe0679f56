"""Dense products, called as users call them: each call returns a new array."""

from dataclasses import dataclass

import numpy as np

from bench import ours, peers
from bench.harness import Array, Table, race


@dataclass(frozen=True)
class Product:
    a: tuple[int, ...]
    b: tuple[int, ...]
    dtype: type[np.floating] = np.float32
    math: str = "strict"
    transposed: str = ""
    """Which of "a" and "b" lie in memory as their transposes."""

    def operand(self, rng: np.random.Generator, name: str, shape: tuple[int, ...]) -> Array:
        values = rng.standard_normal(shape).astype(self.dtype)
        return np.asfortranarray(values) if name in self.transposed else values


SIZES = [256, 512, 1024, 2048, 4096]
ROWS = {
    **{f"f32-{math}-{n}": Product((n, n), (n, n), math=math) for math in ("strict", "fast") for n in SIZES},
    **{f"f64-strict-{n}": Product((n, n), (n, n), np.float64) for n in (256, 1024)},
    "f32-transposed-a-1024": Product((1024, 1024), (1024, 1024), transposed="a"),
    "f32-transposed-b-1024": Product((1024, 1024), (1024, 1024), transposed="b"),
    "f32-batched-64x128": Product((64, 128, 128), (64, 128, 128)),
    "f32-matrix-vector-4096": Product((4096, 4096), (4096,)),
    "f32-vector-matrix-4096": Product((4096,), (4096, 4096)),
}


def run(rows: list[str], threads: int) -> bool:
    engines = [ours, *peers.able_to("matmul")]
    table = Table("matmul (ms)", threads, [engine.NAME for engine in engines])
    for name in rows:
        product = ROWS[name]
        rng = np.random.default_rng(0)
        a, b = product.operand(rng, "a", product.a), product.operand(rng, "b", product.b)
        times, answers = race([engine.matmul(a, b, product.math, threads) for engine in engines])
        depth = a.shape[-1]
        # Rounding errors add up like a random walk along the depth.
        tolerance = 2 * np.sqrt(depth) * np.finfo(product.dtype).eps
        speed = f"{2 * depth * answers[0].size / times[0] / 1e9:6.1f} GFLOP/s"
        table.add(name, [1e3 * seconds for seconds in times], answers, tolerance, speed)
    table.summarize()
    return table.agreed
