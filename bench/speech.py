"""A voice of Piper's, and something for it to say."""

import json
from pathlib import Path

import numpy as np

from bench.harness import Array

REPOSITORY = "rhasspy/piper-voices"
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
PHONEMES = "ðə bˈɜːtʃ kənˈuː slˈɪd ɔnðə smˈuːð plˈæŋks, ænd ðə bˈɔɪ ɡlˈuːd ðə ʃˈiːt."  # noqa: RUF001


def phoneme_ids(settings: Path, phonemes: str) -> Array:
    """With the marks for the beginning and the end, and padding between symbols, as Piper has them."""
    ids = json.loads(settings.read_text(encoding="utf-8"))["phoneme_id_map"]
    return np.array([[ids[symbol][0] for symbol in "_".join(f"^{phonemes}$")]])
