"""The time of each token that SmolLM2 generates, after a short text and a long one."""

import statistics
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bench import ours, peers, smollm2
from bench.harness import Array, Table, wait_until_idle
from bench.jobs.networks import Decoder
from bench.transformer_models import MissingError

ROWS = {f"smollm2-{form}-{past}": (form, past) for form in ("optimum", "genai") for past in (16, 2048)}
WAYS = ["run", "stateful"]
BURSTS, BURST_TOKENS = 8, 12


def token_costs(
    path: Path, prompt: list[int], threads: int, text: Sequence[int] = ()
) -> tuple[list[float], list[list[Array]]]:
    """For Plait's two ways, and then each peer: the ms of a token in the median burst, and all the scores.

    Each follows `text`, or else its own likeliest tokens.
    """
    sessions = [ours.session(path, threads), ours.session(path, threads, keeps_caches=True)]
    decoders = [
        Decoder(each)
        for each in [*sessions, *(peer.session(path, threads) for peer in peers.able_to("session"))]
    ]
    scores = [[decoder.read(prompt)] for decoder in decoders]
    bursts: list[list[float]] = [[] for _ in decoders]
    for _ in range(BURSTS):
        for decoder, own, times in zip(decoders, scores, bursts, strict=True):
            wait_until_idle()
            start = time.perf_counter()
            for _ in range(BURST_TOKENS):
                own.append(decoder.read([text[len(own) - 1] if text else int(own[-1].argmax())]))
            times.append(1e3 * (time.perf_counter() - start) / BURST_TOKENS)
    return [statistics.median(times) for times in bursts], scores


def generate(table: Table, row: str, threads: int) -> None:
    form, past = ROWS[row]
    costs, scores = token_costs(
        smollm2.model_path(form), np.random.default_rng(0).integers(10, 9000, past).tolist(), threads
    )
    texts = [np.argmax(each, axis=1) for each in scores]
    for i, way in enumerate(WAYS):
        table.add(f"{row}, {way}", [costs[i], *costs[2:]], [texts[i], *texts[2:]], 0)


def run(rows: list[str], threads: int) -> bool:
    table = Table(
        "changing lengths (ms)", threads, [engine.NAME for engine in [ours, *peers.able_to("session")]]
    )
    for row in rows:
        try:
            generate(table, row, threads)
        except MissingError as error:
            print(f"skipped {row}: {error}")
    table.summarize()
    return table.agreed
