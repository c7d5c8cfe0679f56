"""Transformers at batch 1, with trained weights. A number in a row's name is its length in tokens."""

import statistics
import time
from functools import partial

from bench import ours, peers
from bench.harness import Table, race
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
NEW_LENGTHS = [1, *range(8, 513, 36)]


def time_new_lengths(threads: int) -> None:
    """How much longer MiniLM's first run at a length takes than the quicker of its next two."""
    run = ours.model(transformer_path("minilm"), threads)
    run(example_inputs("minilm", 5))
    extras = []
    for length in NEW_LENGTHS:
        inputs = example_inputs("minilm", length)
        times = []
        for _ in range(3):
            start = time.perf_counter()
            run(inputs)
            times.append(1e3 * (time.perf_counter() - start))
        extras.append(times[0] - min(times[1:]))
    print(
        f"a new length of minilm, from 1 to {NEW_LENGTHS[-1]}, adds {statistics.median(extras):.1f} ms "
        f"to the first run (the median of {len(extras)}; the most was {max(extras):.1f} ms)"
    )


def run(rows: list[str], threads: int) -> bool:
    engines = [ours, *peers.able_to("model")]
    table = Table("transformers (ms)", threads, [engine.NAME for engine in engines])
    skipped = []
    for row in rows:
        try:
            if row not in MODELS:
                time_new_lengths(threads)
                continue
            name, length = MODELS[row]
            path, inputs = transformer_path(name), example_inputs(name, length)
        except MissingError as error:
            skipped.append(f"skipped {row}: {error}")
            continue
        times, answers = race([partial(engine.model(path, threads), inputs) for engine in engines])
        table.add(row, [1e3 * seconds for seconds in times], answers, TOLERANCE)
    table.summarize()
    for line in skipped:
        print(line)
    return table.agreed
