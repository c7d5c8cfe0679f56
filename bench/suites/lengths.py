"""Models whose shapes change: each token that SmolLM2 generates, and whole jobs from a cold start."""

import statistics
import time
from pathlib import Path

import numpy as np

from bench import changing_jobs, export_jobs, ours, peers, speech
from bench.changing_jobs import Decoder
from bench.harness import Table, in_fresh_process, wait_until_idle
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
BURSTS, BURST_TOKENS = 8, 12
COLD_STARTS = 3


def exported(name: str) -> Path:
    if not export_jobs.exported_path(name).exists():
        raise MissingError(f"`python -m bench.export_jobs {name}` has not been run")
    return export_jobs.exported_path(name)


def generate(table: Table, row: str, threads: int) -> None:
    """The mean time of a token, in the median burst. Each engine follows its own likeliest tokens."""
    name, past = GENERATION[row]
    path = exported(name)
    sessions = [ours.session(path, threads), ours.session(path, threads, keeps_caches=True)]
    decoders = [
        Decoder(each)
        for each in [*sessions, *(peer.session(path, threads) for peer in peers.able_to("session"))]
    ]
    prompt = np.random.default_rng(0).integers(10, 9000, past).tolist()
    texts = [[int(decoder.read(prompt).argmax())] for decoder in decoders]
    bursts: list[list[float]] = [[] for _ in decoders]
    for _ in range(BURSTS):
        for decoder, text, times in zip(decoders, texts, bursts, strict=True):
            wait_until_idle()
            start = time.perf_counter()
            for _ in range(BURST_TOKENS):
                text.append(int(decoder.read(text[-1:]).argmax()))
            times.append(1e3 * (time.perf_counter() - start) / BURST_TOKENS)
    costs = [statistics.median(times) for times in bursts]
    for i, way in enumerate(["run", "stateful"]):
        table.add(f"{row}, {way}", [costs[i], *costs[2:]], [np.array(t) for t in [texts[i], *texts[2:]]], 0)


def start_cold(table: Table, row: str, threads: int) -> None:
    name = row.removeprefix("cold-")
    files, tolerance = JOBS[name]
    paths = [download(*file) for file in files] or [exported(name)]
    job, engines = getattr(changing_jobs, name), [ours, *peers.able_to("session")]
    rounds = [
        [in_fresh_process(changing_jobs, engine, paths, job, threads) for engine in engines]
        for _ in range(COLD_STARTS)
    ]
    best = [min(results, key=lambda result: result.seconds) for results in zip(*rounds, strict=True)]
    peaks = " and ".join(f"{result.peak_bytes >> 20}" for result in best)
    table.add(
        row,
        [1e3 * result.seconds for result in best],
        [result.answer for result in best],
        tolerance,
        f"{peaks} MiB",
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
