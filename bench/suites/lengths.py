"""Models whose shapes change: each token that SmolLM2 generates, and whole jobs from a cold start."""

import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from bench import changing_jobs, export_jobs, ours, peers, speech
from bench.changing_jobs import Decoder
from bench.cold_start import ColdStart
from bench.harness import Array, Table, in_fresh_process, wait_until_idle
from bench.transformer_models import MissingError, download

GENERATION = {
    f"{name}-{past}": (name, past) for name in ("smollm2-optimum", "smollm2-genai") for past in (16, 2048)
}
# The files of each job, and the tolerance of its answer.
JOBS = {
    "whisper": (
        [("Xenova/whisper-tiny", f"onnx/{part}.onnx") for part in ("encoder_model", "decoder_model_merged")],
        1e-3,
    ),
    "piper": ([(speech.REPOSITORY, speech.VOICE)], 1e-3),
    "kokoro": ([("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx")], 0),
    "ssdlite": ([], 1e-3),
    "minilm": ([("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")], 1e-4),
}
ROWS = [*GENERATION, *(f"cold-{name}" for name in JOBS)]
WAYS = ["run", "stateful"]
BURSTS, BURST_TOKENS = 8, 12
COLD_STARTS = 3


def exported(name: str) -> Path:
    if not export_jobs.exported_path(name).exists():
        raise MissingError(f"`python -m bench.export_jobs {name}` has not been run")
    return export_jobs.exported_path(name)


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
    name, past = GENERATION[row]
    costs, scores = token_costs(
        exported(name), np.random.default_rng(0).integers(10, 9000, past).tolist(), threads
    )
    texts = [np.argmax(each, axis=1) for each in scores]
    for i, way in enumerate(WAYS):
        table.add(f"{row}, {way}", [costs[i], *costs[2:]], [texts[i], *texts[2:]], 0)


def cold_starts(job: Callable[..., Array], paths: list[Path], threads: int) -> list[ColdStart]:
    """The quickest of a few, for Plait and then each peer."""
    engines = [ours, *peers.able_to("session")]
    rounds = [
        [in_fresh_process(changing_jobs, engine, paths, job, threads) for engine in engines]
        for _ in range(COLD_STARTS)
    ]
    return [min(results, key=lambda result: result.seconds) for results in zip(*rounds, strict=True)]


def describe_peaks(results: list[ColdStart]) -> str:
    return " and ".join(f"{result.peak_bytes >> 20}" for result in results) + " MiB"


def start_cold(table: Table, row: str, threads: int) -> None:
    name = row.removeprefix("cold-")
    files, tolerance = JOBS[name]
    best = cold_starts(
        getattr(changing_jobs, name), [download(*file) for file in files] or [exported(name)], threads
    )
    table.add(
        row,
        [1e3 * each.seconds for each in best],
        [each.answer for each in best],
        tolerance,
        describe_peaks(best),
    )


def run(rows: list[str], threads: int) -> bool:
    table = Table(
        "changing lengths (ms)", threads, [engine.NAME for engine in [ours, *peers.able_to("session")]]
    )
    for row in rows:
        try:
            (generate if row in GENERATION else start_cold)(table, row, threads)
        except MissingError as error:
            print(f"skipped {row}: {error}")
    table.summarize()
    return table.agreed
