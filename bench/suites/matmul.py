"""Dense products, called as users call them: each call returns a new array. Sizes are m x k x n."""

from dataclasses import dataclass
from types import ModuleType

import numpy as np

from bench import ours, peers
from bench.harness import Array, Table, Work, race


@dataclass(frozen=True)
class Product:
    a: tuple[int, ...]
    b: tuple[int, ...]
    dtype: type[np.floating] = np.float32
    math: str = "strict"
    transposed: str = ""
    """Which of "a" and "b" lie in memory as their transposes."""
    is_constant: bool = False
    """Whether b is known beforehand, as weights are."""

    def operand(self, rng: np.random.Generator, name: str, shape: tuple[int, ...]) -> Array:
        values = rng.standard_normal(shape, np.float32).astype(self.dtype, copy=False)
        return np.asfortranarray(values) if name in self.transposed else values

    def work(self, engine: ModuleType, a: Array, b: Array, threads: int) -> Work:
        work: Work = (
            engine.constant_matmul(a, b, threads)
            if self.is_constant
            else engine.matmul(a, b, self.math, threads)
        )
        return work


SKINNY = [(16, 2048, 2048), (2048, 2048, 16), (2048, 16, 2048), (64, 16384, 64)]
CONSTANT = [(16, 1024, 1024), (128, 768, 3072), (1024, 1024, 1024)]
ROWS = {
    **{f"f32-strict-{n}": Product((n, n), (n, n)) for n in (64, 128, 256, 512, 1024, 2048, 4096)},
    # Below these, fast math runs the same plan as strict.
    **{f"f32-fast-{n}": Product((n, n), (n, n), math="fast") for n in (2048, 4096)},
    **{f"f64-strict-{n}": Product((n, n), (n, n), np.float64) for n in (64, 256, 1024, 4096)},
    **{f"f32-skinny-{m}x{k}x{n}": Product((m, k), (k, n)) for m, k, n in SKINNY},
    **{f"f64-skinny-{m}x{k}x{n}": Product((m, k), (k, n), np.float64) for m, k, n in SKINNY[:2]},
    **{f"f32-constant-{m}x{k}x{n}": Product((m, k), (k, n), is_constant=True) for m, k, n in CONSTANT},
    "f64-constant-128x768x3072": Product((128, 768), (768, 3072), np.float64, is_constant=True),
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
        times, answers = race([product.work(engine, a, b, threads) for engine in engines])
        depth = a.shape[-1]
        # Rounding errors add up like a random walk along the depth.
        tolerance = 2 * np.sqrt(depth) * np.finfo(product.dtype).eps
        speed = f"{2 * depth * answers[0].size / times[0] / 1e9:6.1f} GFLOP/s"
        table.add(name, [1e3 * seconds for seconds in times], answers, tolerance, speed)
    table.summarize()
    return table.agreed
