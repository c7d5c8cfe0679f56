"""Jobs whose shapes change from call to call, and the fresh process that runs one from its files."""

import importlib
import pickle
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from bench.cold_start import ColdStart, peak_resident_bytes
from bench.harness import Array, Session

Load = Callable[[Path], Session]


class Decoder:
    """Hands a language model its caches back, as ONNX Runtime's users do, unless the session keeps them."""

    def __init__(self, session: Session, given: dict[str, Array] | None = None) -> None:
        self.session, self.given, self.length = session, given or {}, 0
        self.past = {
            name: np.zeros((1, shape[1], 0, shape[3]), np.float32)
            for name, shape in session.inputs.items()
            if name.startswith("past")
        }

    def read(self, tokens: list[int]) -> Array:
        """The scores of the next token."""
        end = self.length + len(tokens)
        known = {
            "input_ids": np.array([tokens]),
            "attention_mask": np.ones((1, end), np.int64),
            "position_ids": np.arange(self.length, end)[None],
            "use_cache_branch": np.array([self.length > 0]),
            **self.given,
            **self.past,
        }
        outputs = self.session.run({name: known[name] for name in self.session.inputs})
        for name in self.past:
            present = outputs[name.replace("past_key_values", "present")]
            self.past[name] = present if present.size else self.past[name]
        self.length = end
        return np.asarray(outputs["logits"][0, -1])


def whisper(load: Load, paths: list[Path]) -> Array:
    """The encoder on noise, and 30 tokens."""
    encoder, decoder = map(load, paths)
    features = np.random.default_rng(0).uniform(-1, 1, (1, 80, 3000)).astype(np.float32)
    heard = encoder.run({"input_features": features})["last_hidden_state"]
    writer = Decoder(decoder, {"encoder_hidden_states": heard})
    logits = writer.read([50258, 50259, 50359, 50363])
    for _ in range(30):
        logits = writer.read([int(logits.argmax())])
    return logits


def first_token(load: Load, paths: list[Path]) -> Array:
    """After a prompt of 16."""
    return Decoder(load(paths[0])).read(np.random.default_rng(0).integers(10, 9000, 16).tolist())


def piper(load: Load, paths: list[Path]) -> Array:
    """Ten sentences of 20 to 100 phonemes, with the noise turned off."""
    session, rng = load(paths[0]), np.random.default_rng(0)
    for length in rng.integers(40, 200, 10):
        ids = rng.integers(14, 60, (1, length)) * (np.arange(length) % 2)
        scales = np.array([0, 1, 0], np.float32)
        sound = session.run({"input": ids, "input_lengths": np.array([length]), "scales": scales})["output"]
    return sound


def kokoro(load: Load, paths: list[Path]) -> Array:
    """Four sentences of 20 to 60 phonemes.

    The answer is their lengths. The model reads the phases of rounding noise, so engines give other waves.
    """
    session, rng = load(paths[0]), np.random.default_rng(0)
    voice = {"style": rng.normal(0, 0.1, (1, 256)).astype(np.float32), "speed": np.ones(1, np.float32)}
    sentences = [np.pad(rng.integers(43, 70, (1, n)), [(0, 0), (1, 1)]) for n in rng.integers(20, 60, 4)]
    return np.array(
        [np.isfinite(session.run({"input_ids": ids, **voice})["waveform"]).sum() for ids in sentences]
    )


def ssdlite(load: Load, paths: list[Path]) -> Array:
    """30 pictures of noise."""
    session, rng = load(paths[0]), np.random.default_rng(0)
    for _ in range(30):
        scores = session.run({"image": rng.random((3, 320, 320), np.float32)})["scores"]
    return scores


def minilm(load: Load, paths: list[Path]) -> Array:
    """150 queries of 4 to 63 tokens."""
    session, rng = load(paths[0]), np.random.default_rng(0)
    for length in rng.integers(4, 64, 150):
        ids = rng.integers(1000, 20000, (1, length))
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        vectors = session.run(inputs)["last_hidden_state"]
    return vectors


def main() -> None:
    module, paths, job, threads = pickle.load(sys.stdin.buffer)
    engine = importlib.import_module(module)
    start = time.perf_counter()
    answer = job(lambda path: engine.session(path, threads), paths)
    seconds = time.perf_counter() - start
    Path(sys.argv[1]).write_bytes(pickle.dumps(ColdStart(seconds, peak_resident_bytes(), answer)))
