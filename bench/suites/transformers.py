"""Transformers at batch 1, with trained weights. A number in a row's name is its length in tokens."""

import statistics
from functools import partial
from timeit import timeit

from bench import ours, peers
from bench.harness import ROUNDS, Table, race
from bench.transformer_models import MissingError, example_inputs, transformer_path

MODELS = {
    "minilm-16": ("minilm", 16),
    "minilm-128": ("minilm", 128),
    "minilm-512": ("minilm", 512),
    "vit": ("vit", 0),
    "distilgpt2-128": ("distilgpt2", 128),
    "bert-128": ("bert", 128),
    "t5-encoder-128": ("t5-encoder", 128),
    "dinov2": ("dinov2", 0),
    "whisper-encoder": ("whisper-encoder", 0),
}
ROWS = [*MODELS, "new-length"]
TOLERANCE = 1e-4
NEW_LENGTHS = [1, 16, 50, 128, 300, 512]


def new_length_costs(threads: int) -> list[float]:
    """In ms, how much longer the first run of a fresh MiniLM takes at each length than the second."""
    model = ours.model(transformer_path("minilm"), threads)
    model(example_inputs("minilm", 5))
    works = [partial(model, example_inputs("minilm", length)) for length in NEW_LENGTHS]
    return [1e3 * (timeit(work, number=1) - timeit(work, number=1)) for work in works]


def describe_new_lengths(threads: int) -> str:
    rounds = [new_length_costs(threads) for _ in range(ROUNDS)]
    costs = [statistics.median(costs) for costs in zip(*rounds, strict=True)]
    parts = [f"{cost:.1f} at {length}" for length, cost in zip(NEW_LENGTHS, costs, strict=True)]
    return f"ms that a new length adds to minilm's first run (median of {ROUNDS}): {', '.join(parts)}"


def run(rows: list[str], threads: int) -> bool:
    engines = [ours, *peers.able_to("model")]
    table = Table("transformers (ms)", threads, [engine.NAME for engine in engines])
    notes = []
    for row in rows:
        try:
            if row not in MODELS:
                notes.append(describe_new_lengths(threads))
                continue
            name, length = MODELS[row]
            path, inputs = transformer_path(name), example_inputs(name, length)
        except MissingError as error:
            notes.append(f"skipped {row}: {error}")
            continue
        times, answers = race([partial(engine.model(path, threads), inputs) for engine in engines])
        table.add(row, [1e3 * seconds for seconds in times], answers, TOLERANCE)
    table.summarize()
    for line in notes:
        print(line)
    return table.agreed
