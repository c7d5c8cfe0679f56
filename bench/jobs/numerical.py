"""Jobs of simulation, inference, decoding and array programming."""

import functools
import json
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

from bench import array_programs
from bench.harness import Array, Work

if TYPE_CHECKING:
    from bench.simulations.trial import Contender


def _is_ours(engine: ModuleType) -> bool:
    return bool(engine.NAME == "Plait")


def simulate(_engine: ModuleType, threads: int, system: Path, toy: Path, *, contender: "Contender") -> Work:
    """MKL and PETSc load at their first call, so each solver starts on a toy, which is not timed."""
    from bench.simulations.system import System

    def solve(file: Path) -> Array:
        system = System.read(file)
        solver = contender.set_up(system, threads)
        if system.weights is None or system.terms is None:
            return np.asarray(solver.solve(system.b))
        x = solver.solve(system.b[:, 0])
        for weights, b in zip(system.weights[1:], system.b.T[1:], strict=True):
            solver.update(weights @ system.terms)
            x = solver.solve(b)
        return np.asarray(x)

    solve(toy)
    return lambda: solve(system)


def diagnose(engine: ModuleType, threads: int, network: Path, questions: Path, **options: str) -> Work:
    """Each question is a target and some observations."""
    read = engine.bayesian_network_reader(threads, **options)

    def work() -> Array:
        ask = read(network)
        return np.concatenate([ask(*question) for question in json.loads(questions.read_text())])

    return work


def segment(engine: ModuleType, threads: int, file: Path, **options: str) -> Work:
    """The posteriors of a hidden Markov model."""
    posteriors = engine.hidden_markov_posteriors(threads, **options)
    return lambda: posteriors(**np.load(file))


def decode(engine: ModuleType, threads: int, code: Path, received: Path) -> Work:
    """Whether each frame is lost. The word of zeros was sent."""
    import scipy.sparse

    from bench.suites.decoding import MAX_ITER
    from plait.bp import Decoder

    def work() -> Array:
        matrix, llr = scipy.sparse.load_npz(code), np.load(received)
        bits = (
            Decoder(matrix).decode(llr).bits if _is_ours(engine) else engine.min_sum(matrix, llr, MAX_ITER)()
        )
        return np.asarray(bits.any(axis=1))

    return work


def match_stereo(engine: ModuleType, threads: int, *_pictures: Path, row: str) -> Work:
    """The energy of the disparities."""
    import plait.bp  # noqa: F401
    from bench.suites import labelling

    def work() -> Array:
        job = labelling.ROWS[row]
        terms = labelling.data_costs(job), labelling.smoothness_of(job)
        match = labelling.ours(job, *terms, threads) if _is_ours(engine) else engine.expand_labels(*terms)
        return np.array(labelling.energy_of(match(), *terms))

    return work


def diffuse(engine: ModuleType, threads: int, grid: Path) -> Work:
    """5,000 steps, with a look at the grid after each 50."""
    advance = engine.array_compiler(threads)(array_programs.heat)

    def work() -> Array:
        u, middles = np.load(grid), []
        for _ in range(100):
            u = advance(u)
            middles.append(np.asarray(u)[len(u) // 2].copy())
        return np.array(middles)

    return work


def cluster(engine: ModuleType, threads: int, points: Path) -> Work:
    centres_of = engine.array_compiler(threads)(functools.partial(array_programs.k_means, steps=30))
    return lambda: np.asarray(centres_of(np.load(points)))


def receive(engine: ModuleType, threads: int, recording: Path) -> Work:
    """Whether each frame is lost."""
    import plait.bp  # noqa: F401
    from bench.radio_example import radio, receiver

    def work() -> Array:
        frames = radio.Frames(**np.load(recording))
        bits, _ = (receiver.Receiver() if _is_ours(engine) else engine.radio_receiver(threads))(frames)
        return np.asarray(frames.lost(bits))

    return work
