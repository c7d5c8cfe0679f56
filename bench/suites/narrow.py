"""Networks in int8, 4 bits and float16, and float32 ones under `reduced` math, beside ONNX Runtime.

Rounding makes engines differ, so each answer is measured against that of the float32 model.
"""

from functools import partial

import numpy as np

from bench import ours, peers, smollm2
from bench.harness import Table, difference, race
from bench.jobs.networks import Decoder
from bench.suites import lengths
from bench.transformer_models import MissingError

FORMS = {
    "minilm-16": ["dynamic", "4bit", "float16", "reduced"],
    "minilm-128": ["dynamic", "qdq", "4bit", "float16", "reduced"],
    "minilm-512": ["reduced"],
    "resnet50": ["qdq", "qoperator", "float16"],
    "mobilenet_v2": ["qdq", "qoperator", "float16"],
    "squeezenet": ["qdq"],
}
ROWS = [f"{name}-{form}" for name, forms in FORMS.items() for form in forms] + ["smollm2-4bit"]
REDUCED_TOLERANCE = 2e-3
# Of ONNX Runtime's distance from the float32 answer.
MOST_DISTANCE = 1.5


def add_row(table: Table, row: str, threads: int) -> None:
    from bench import narrow_models  # which imports the quantiser

    model, form = row.rsplit("-", 1)
    name, _, length = model.partition("-")
    (peer,) = peers.able_to("session")
    original, inputs = narrow_models.original(name), narrow_models.inputs_for(name, int(length or 0))
    path = original if form == "reduced" else narrow_models.narrow_path(name, form)
    models = [
        ours.model(path, threads, "reduced" if form == "reduced" else "fast"),
        peer.model(path, threads),
    ]
    times, answers = race([partial(each, inputs) for each in models])
    exact = peer.model(original, threads)(inputs)
    distance, theirs = (difference([answer, exact]) for answer in answers)
    tolerance = REDUCED_TOLERANCE if form == "reduced" else MOST_DISTANCE * theirs
    table.record(row, [1e3 * seconds for seconds in times], distance, tolerance, f"theirs {theirs:.1e}")


def add_generation(table: Table, threads: int) -> None:
    path = smollm2.model_path("4bit")
    rng = np.random.default_rng(0)
    prompt, text = (rng.integers(10, 9000, n).tolist() for n in (16, lengths.BURSTS * lengths.BURST_TOKENS))
    (peer,) = peers.able_to("session")
    original = Decoder(peer.session(smollm2.model_path("genai"), threads))
    exact = np.array([original.read(tokens) for tokens in [prompt, *([token] for token in text)]])
    del original

    costs, scores = lengths.token_costs(path, prompt, threads, text)
    distances = [difference([np.array(each), exact]) for each in scores]
    for i, way in enumerate(lengths.WAYS):
        table.record(
            f"a token, {way}",
            [costs[i], costs[2]],
            distances[i],
            MOST_DISTANCE * distances[2],
            f"theirs {distances[2]:.1e}",
        )


def title_of(row: str) -> str:
    if row.startswith("smollm2"):
        return "SmolLM2 in 4 bits (ms)"
    return "reduced math (ms)" if row.endswith("reduced") else "narrow numbers (ms)"


def run(rows: list[str], threads: int) -> bool:
    agreed = True
    for title in dict.fromkeys(map(title_of, rows)):
        table = Table(title, threads, [engine.NAME for engine in [ours, *peers.able_to("session")]])
        for row in [row for row in rows if title_of(row) == title]:
            try:
                if row.startswith("smollm2"):
                    add_generation(table, threads)
                else:
                    add_row(table, row, threads)
            except MissingError as error:
                print(f"skipped {row}: {error}")
        table.summarize()
        agreed &= table.agreed
    return agreed
