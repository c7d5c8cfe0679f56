"""Transformers at batch 1, with trained weights. A number in a row's name is its length in tokens."""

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
ROWS = list(MODELS)
TOLERANCE = 1e-4


def run(rows: list[str], threads: int) -> bool:
    engines = [ours, *peers.able_to("model")]
    table = Table("transformers (ms)", threads, [engine.NAME for engine in engines])
    notes = []
    for row in rows:
        name, length = MODELS[row]
        try:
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
