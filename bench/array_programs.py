"""Programs that Plait and JAX both compile. `xp` is NumPy or jax.numpy, with `iterate` and `erf`."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from bench.harness import Array

Library: TypeAlias = Any
Tensor: TypeAlias = Any
Function: TypeAlias = Callable[..., Tensor]


@dataclass(frozen=True)
class Program:
    function: Callable[..., Tensor]
    make_arguments: Callable[[], tuple[Array, ...]]
    note: str
    tolerance: float = 1e-4


def uniform(*shape: int, low: float = 0, high: float = 1) -> Array:
    return np.random.default_rng([*shape, int(100 * abs(low))]).uniform(low, high, shape).astype(np.float32)


def normal(*shape: int) -> Array:
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def heat(xp: Library, u: Tensor) -> Tensor:
    def step(u: Tensor) -> Tensor:
        around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
        return xp.pad(u[1:-1, 1:-1] + 0.2 * (around - 4 * u[1:-1, 1:-1]), 1)

    return xp.iterate(step, u, 50)


def reaction_diffusion(xp: Library, u: Tensor, v: Tensor) -> Tensor:
    """Gray and Scott's model, on a torus."""

    def laplacian(a: Tensor) -> Tensor:
        return xp.roll(a, 1, 0) + xp.roll(a, -1, 0) + xp.roll(a, 1, 1) + xp.roll(a, -1, 1) - 4 * a

    def step(state: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        u, v = state
        reaction = u * v**2
        return u + 0.16 * laplacian(u) - reaction + 0.035 * (1 - u), v + 0.08 * laplacian(
            v
        ) + reaction - 0.1 * v

    return xp.iterate(step, (u, v), 50)[0]


def black_scholes(xp: Library, spot: Tensor, strike: Tensor, years: Tensor) -> Tensor:
    def cdf(x: Tensor) -> Tensor:
        return 0.5 * (1 + xp.erf(x / math.sqrt(2)))

    rate, volatility = 0.03, 0.25
    spread = volatility * xp.sqrt(years)
    d1 = (xp.log(spot / strike) + (rate + 0.5 * volatility**2) * years) / spread
    return spot * cdf(d1) - strike * xp.exp(-rate * years) * cdf(d1 - spread)


def asian_option(xp: Library, noise: Tensor) -> Tensor:
    paths = 100 * xp.exp(xp.cumsum(0.0001 + 0.02 * noise, axis=1))
    return xp.maximum(paths.mean(axis=1) - 100, 0).mean()


def forces(xp: Library, position: Tensor, mass: Tensor) -> Tensor:
    offset = position[None, :, :] - position[:, None, :]
    weight = mass * ((offset**2).sum(axis=-1) + 0.01) ** -1.5
    return (offset * weight[:, :, None]).sum(axis=1)


def k_means(xp: Library, points: Tensor, steps: int = 5) -> Tensor:
    def step(centres: Tensor) -> Tensor:
        nearest = ((points[:, None, :] - centres) ** 2).sum(axis=-1).argmin(axis=1)
        members = (nearest[:, None] == xp.arange(len(centres))).astype(points.dtype)
        return members.T @ points / xp.maximum(members.sum(axis=0), 1)[:, None]

    return xp.iterate(step, points[:16], steps)


def fft_filter(xp: Library, signals: Tensor, gain: Tensor) -> Tensor:
    return xp.fft.irfft(xp.fft.rfft(signals) * gain)


def moving_z_score(xp: Library, x: Tensor) -> Tensor:
    def moving_mean(a: Tensor) -> Tensor:
        totals = xp.cumsum(a, axis=1)
        return (totals[:, 32:] - totals[:, :-32]) / 32

    mean = moving_mean(x)
    return (x[:, 32:] - mean) / xp.sqrt(moving_mean(x**2) - mean**2)


def tiny_network(xp: Library, x: Tensor, first: Tensor, bias: Tensor, second: Tensor) -> Tensor:
    scores = xp.tanh(x @ first + bias) @ second
    weights = xp.exp(scores - scores.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


def logistic_regression(xp: Library, x: Tensor, labels: Tensor) -> Tensor:
    def step(w: Tensor) -> Tensor:
        return w - 0.5 * (x.T @ (1 / (1 + xp.exp(-(x @ w))) - labels)) / len(x)

    return xp.iterate(step, xp.zeros_like(x[0]), 20)


def mandelbrot(xp: Library, real: Tensor, imaginary: Tensor) -> Tensor:
    def step(state: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        x, y, count = state
        is_inside = x * x + y * y < 4
        return (
            xp.where(is_inside, x * x - y * y + real, x),
            xp.where(is_inside, 2 * x * y + imaginary, y),
            count + is_inside,
        )

    return xp.iterate(step, (real, imaginary, xp.zeros_like(real)), 30)[2]


def pendulums(xp: Library, angle: Tensor, speed: Tensor) -> Tensor:
    def step(state: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        angle, speed = state
        speed = speed - 0.01 * xp.sin(angle)
        return angle + 0.01 * speed, speed

    return xp.iterate(step, (angle, speed), 200)[0]


def standardise(xp: Library, x: Tensor) -> Tensor:
    return xp.clip((x - x.mean(axis=0)) / x.std(axis=0), -3, 3)


def life(xp: Library, board: Tensor) -> Tensor:
    def step(board: Tensor) -> Tensor:
        around = sum(xp.roll(board, (i, j), (0, 1)) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j)
        return ((around == 3) | ((board == 1) & (around == 2))).astype(board.dtype)

    return xp.iterate(step, board, 20)


def nearest_neighbours(xp: Library, queries: Tensor, points: Tensor, values: Tensor) -> Tensor:
    distances = (points**2).sum(axis=1) - 2 * queries @ points.T
    return values[xp.argpartition(distances, 5, axis=1)[:, :5]].mean(axis=1)


def sinkhorn(xp: Library, cost: Tensor) -> Tensor:
    def soft_min(a: Tensor, axis: int) -> Tensor:
        least = a.min(axis, keepdims=True)
        return least.squeeze(axis) - 0.1 * xp.log(xp.exp((least - a) / 0.1).sum(axis))

    def step(rows: Tensor) -> Tensor:
        return soft_min(cost - soft_min(cost - rows[:, None], 0), 1)

    return xp.iterate(step, xp.zeros_like(cost[:, 0]), 10)


def lorenz(xp: Library, start: Tensor) -> Tensor:
    """Runge and Kutta's method, on a vector too short for anything but its overheads to count."""

    def slope(s: Tensor) -> Tensor:
        return xp.stack([10 * (s[1] - s[0]), s[0] * (28 - s[2]) - s[1], s[0] * s[1] - 8 / 3 * s[2]])

    def step(s: Tensor) -> Tensor:
        a = slope(s)
        b = slope(s + 0.0005 * a)
        c = slope(s + 0.0005 * b)
        return s + 0.001 / 6 * (a + 2 * b + 2 * c + slope(s + 0.001 * c))

    return xp.iterate(step, start, 1000)


PROGRAMS = {
    "heat": Program(heat, lambda: (uniform(512, 512),), "512 x 512, 50 steps"),
    "reaction-diffusion": Program(
        reaction_diffusion,
        lambda: (uniform(256, 256, low=0.5), uniform(256, 256, high=0.3)),
        "256 x 256, 50 steps",
    ),
    "black-scholes": Program(
        black_scholes,
        lambda: (
            uniform(10**6, low=80, high=120),
            uniform(10**6, low=70, high=130),
            uniform(10**6, low=0.1, high=2),
        ),
        "1,000,000 options",
    ),
    "asian-option": Program(asian_option, lambda: (normal(8192, 252),), "8,192 paths of 252 days"),
    "forces": Program(forces, lambda: (normal(2048, 3), uniform(2048)), "2,048 bodies"),
    # A point that is almost as near to two centres may go to either.
    "k-means": Program(k_means, lambda: (normal(20_000, 8),), "20,000 x 8, 16 centres, 5 steps", 1e-2),
    "fft-filter": Program(fft_filter, lambda: (normal(64, 4096), uniform(2049)), "64 x 4,096"),
    "moving-z-score": Program(moving_z_score, lambda: (normal(256, 2048),), "256 x 2,048"),
    "tiny-network": Program(
        tiny_network,
        lambda: (normal(256, 64), normal(64, 128) / 8, normal(128), normal(128, 10)),
        "64-128-10, batch 256",
    ),
    "logistic-regression": Program(
        logistic_regression, lambda: (normal(10_000, 32), uniform(10_000).round()), "10,000 x 32, 20 steps"
    ),
    # The iteration is chaotic at the set's edge.
    "mandelbrot": Program(
        mandelbrot,
        lambda: (uniform(512, 512, low=-2), uniform(512, 512, low=-1)),
        "512 x 512, 30 steps",
        1e-2,
    ),
    "pendulums": Program(pendulums, lambda: (uniform(10_000, low=-1), normal(10_000)), "10,000, 200 steps"),
    "standardise": Program(standardise, lambda: (normal(8192, 128),), "8,192 x 128"),
    "life": Program(life, lambda: (uniform(512, 512).round().astype(np.uint8),), "512 x 512, 20 steps"),
    "nearest-neighbours": Program(
        nearest_neighbours,
        lambda: (normal(200, 32), normal(5000, 32), normal(5000)),
        "5 of 5,000, 200 queries",
    ),
    "sinkhorn": Program(sinkhorn, lambda: (uniform(500, 500),), "500 x 500, 10 steps"),
    "lorenz": Program(lorenz, lambda: (normal(3),), "3 unknowns, 1,000 steps"),
}
