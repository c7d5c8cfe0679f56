"""Hidden Markov models with discrete symbols, against the quicker of hmmlearn's two implementations.

A call takes the symbols, and so looks their likelihoods up too.
"""

import time
from dataclasses import dataclass

import numpy as np

from bench import ours
from bench.harness import Array, Table, Work, race

SYMBOLS = 20


@dataclass(frozen=True)
class Chain:
    task: str
    states: int
    steps: int
    is_left_to_right: bool = False


ROWS = {
    f"hmm-{name}-{states}x{steps}{'-banded' * is_banded}": Chain(task, states, steps, is_banded)
    for task, name in [("mar", "posteriors"), ("map", "viterbi")]
    for states, steps, is_banded in [
        (2, 1_000_000, False),
        (3, 200, False),
        (5, 100_000, False),
        (8, 10_000, False),
        (16, 100_000, False),
        (12, 1000, True),
        (64, 10_000, False),
        (256, 1000, False),
    ]
}


def theirs(
    chain: Chain, start: Array, moves: Array, emissions: Array, symbols: Array, implementation: str
) -> Work:
    from bench.peers import hmm_learn

    model = hmm_learn.chain_model(start, moves, emissions, implementation)
    column = symbols[:, None]
    if chain.task == "mar":
        return lambda: model.predict_proba(column)
    return lambda: np.array([model.decode(column)[0]])


def measure(name: str, threads: int, table: Table) -> None:
    chain = ROWS[name]
    rng = np.random.default_rng(0)
    start, moves = rng.dirichlet(np.ones(chain.states)), rng.dirichlet(np.ones(chain.states), chain.states)
    if chain.is_left_to_right:
        start = np.eye(chain.states)[0]
        moves = np.triu(np.tril(moves, 1))
        moves /= moves.sum(1, keepdims=True)
    emissions = rng.dirichlet(np.ones(SYMBOLS), chain.states)
    symbols = rng.integers(SYMBOLS, size=chain.steps)

    began = time.perf_counter()
    solver = ours.chain_solver(start, moves, chain.steps, chain.task, threads)  # type: ignore[arg-type]
    note = f"builds and compiles in {1e3 * (time.perf_counter() - began):.1f} ms"

    def run_ours() -> Array:
        result = solver.run(unaries=np.log(emissions.T).take(symbols, 0))
        # Equally good paths are common, so Viterbi is judged by its score.
        return np.asarray(result.marginals if chain.task == "mar" else [result.log10_score * np.log(10)])

    peers = [theirs(chain, start, moves, emissions, symbols, each) for each in ("scaling", "log")]
    times, answers = race([run_ours, *peers], seconds=0.3)
    table.add(name, [1e3 * seconds for seconds in times], answers, 1e-7, note)


def run(rows: list[str], threads: int) -> bool:
    table = Table("Hidden Markov chain (ms)", threads, ["Plait", "hmm. scaling", "hmm. log"])
    for name in rows:
        measure(name, threads, table)
    table.summarize()
    return table.agreed
