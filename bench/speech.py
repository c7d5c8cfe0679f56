"""The process that the memory suite measures on Piper, whose speech has another length in each run."""

import importlib
import json
import pickle
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.cold_start import peak_resident_bytes
from bench.harness import Array, Model

REPOSITORY = "rhasspy/piper-voices"
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
REPEATS = 40

_PHONEMES = "ðə bˈɜːtʃ kənˈuː slˈɪd ɔnðə smˈuːð plˈæŋks, ænd ðə bˈɔɪ ɡlˈuːd ðə ʃˈiːt."  # noqa: RUF001
SENTENCES = {"short": "həlˈoʊ wˈɜːld.", "medium": _PHONEMES, "long": " ".join([_PHONEMES] * 3)}  # noqa: RUF001


@dataclass(frozen=True)
class Speech:
    seconds: float
    peak_bytes: int
    answer: Array
    """With the noise turned off, so that engines can be compared."""


def phoneme_ids(settings: Path, phonemes: str) -> Array:
    """With the marks for the beginning and the end, and padding between symbols, as Piper has them."""
    ids = json.loads(settings.read_text(encoding="utf-8"))["phoneme_id_map"]
    return np.array([[ids[symbol][0] for symbol in "_".join(f"^{phonemes}$")]])


def main() -> None:
    module, path, ids, threads = pickle.load(sys.stdin.buffer)
    model: Model = importlib.import_module(module).model(path, threads)

    def say(*scales: float) -> Array:
        lengths = np.array([ids.shape[1]])
        return model({"input": ids, "input_lengths": lengths, "scales": np.array(scales, np.float32)})

    start = time.perf_counter()
    for _ in range(REPEATS):
        say(0.667, 1, 0.8)  # Piper's defaults for the noise of the sound, the pace, and the noise of the pace
    seconds = (time.perf_counter() - start) / REPEATS
    Path(sys.argv[1]).write_bytes(pickle.dumps(Speech(seconds, peak_resident_bytes(), say(0, 1, 0))))
