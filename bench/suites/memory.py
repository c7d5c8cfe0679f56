"""The peak memory of fresh processes, which load ResNet-50 and run it, or have Piper repeat a sentence."""

from bench import cold_start, ours, peers, speech
from bench.harness import Table, in_fresh_process
from bench.networks import network_path
from bench.suites.networks import IMAGE, TOLERANCE
from bench.transformer_models import MissingError, download

ROWS = ["cold-start", "piper"]
ROUNDS = 3
SPEECH_TOLERANCE = 1e-3


def run_cold_start(threads: int) -> bool:
    engines = [ours, *peers.able_to("network")]
    path = network_path("resnet50")
    for engine in engines:
        engine.network(path, IMAGE, threads)  # whatever it must convert or read from disk, it does now
    rounds = [
        [in_fresh_process(cold_start, engine, path, IMAGE, threads) for engine in engines]
        for _ in range(ROUNDS)
    ]
    by_engine = list(zip(*rounds, strict=True))
    answers = [result.answer for result in rounds[0]]
    peaks = [min(result.peak_bytes for result in results) / 2**20 for results in by_engine]
    waits = [min(result.seconds for result in results) * 1e3 for results in by_engine]

    table = Table("resnet50 cold start", threads, [engine.NAME for engine in engines])
    table.add("peak resident memory (MiB)", peaks, answers, TOLERANCE)
    table.add("load to first result (ms)", waits, answers, TOLERANCE)
    return table.agreed


def run_piper(threads: int) -> bool:
    try:
        path, settings = (download(speech.REPOSITORY, speech.VOICE + suffix) for suffix in ("", ".json"))
    except MissingError as error:
        print(f"skipped piper: {error}")
        return True
    engines = [ours, *(peer for peer in peers.able_to("model") if peer.NAME == "ONNX Runtime")]
    table = Table(f"piper, {speech.REPEATS} times", threads, [engine.NAME for engine in engines])
    for name, phonemes in speech.SENTENCES.items():
        ids = speech.phoneme_ids(settings, phonemes)
        results = [in_fresh_process(speech, engine, path, ids, threads) for engine in engines]
        answers = [result.answer for result in results]
        peaks = [result.peak_bytes / 2**20 for result in results]
        times = [result.seconds * 1e3 for result in results]
        table.add(f"{name}: peak resident memory (MiB)", peaks, answers, SPEECH_TOLERANCE)
        table.add(f"{name}: mean time (ms)", times, answers, SPEECH_TOLERANCE)
    return table.agreed


def run(rows: list[str], threads: int) -> bool:
    agreed = [{"cold-start": run_cold_start, "piper": run_piper}[row](threads) for row in rows]
    return all(agreed)
