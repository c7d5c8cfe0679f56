"""Jobs that call an engine on ONNX files."""

from pathlib import Path
from types import ModuleType

import numpy as np

from bench.harness import Array, Session, Work

WHISPER_PROMPT, WHISPER_END = [50258, 50259, 50359, 50363], 50257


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


def look_at_photos(
    engine: ModuleType, threads: int, model: Path, photos: Path, *, port: str, side: int, count: int, top: int
) -> Work:
    """One at a time. The model takes numbers from 0 to `top`."""
    from PIL import Image

    def pixels(file: Path) -> Array:
        picture = np.asarray(Image.open(file).resize((side, side), Image.Resampling.BILINEAR))
        return picture.transpose(2, 0, 1)[None].astype(np.float32, order="C") * np.float32(top / 255)

    def work() -> Array:
        run = engine.model(model, threads)
        return np.array([run({port: pixels(file)}) for file in sorted(photos.iterdir())[:count]])

    return work


def embed(
    engine: ModuleType, threads: int, model: Path, vocabulary: Path, texts: Path, *, batch: int
) -> Work:
    """The mean of each line's tokens. Lines of like length share a batch, as in sentence-transformers."""
    from tokenizers import Tokenizer

    def work() -> Array:
        run, tokenizer = engine.model(model, threads), Tokenizer.from_file(str(vocabulary))
        tokenizer.enable_padding()
        tokenizer.enable_truncation(256)
        lines, vectors = texts.read_text().splitlines(), []
        if batch > 1:
            lines.sort(key=len, reverse=True)
        for start in range(0, len(lines), batch):
            ids = np.array([line.ids for line in tokenizer.encode_batch(lines[start : start + batch])])
            mask = np.sign(ids)
            tokens = run({"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)})
            vectors.append(tokens.mean(axis=1, where=mask[..., None] == 1))
        return np.concatenate(vectors)

    return work


def transcribe(engine: ModuleType, threads: int, encoder: Path, decoder: Path, spectrograms: Path) -> Work:
    """Whisper, with the likeliest token at each step."""

    def work() -> Array:
        listen, session, text = engine.model(encoder, threads), engine.session(decoder, threads), []
        for features in np.load(spectrograms):
            heard = listen({"input_features": features[None]})
            writer, unread = Decoder(session, {"encoder_hidden_states": heard}), WHISPER_PROMPT
            while unread != [WHISPER_END] and writer.length < 224:
                unread = [int(writer.read(unread)[: WHISPER_END + 1].argmax())]
                text += unread
        return np.array(text)

    return work


def speak_with_kokoro(engine: ModuleType, threads: int, model: Path) -> Work:
    """Two sentences of 20 and 35 phonemes.

    The answer is their lengths and median magnitudes. The model reads the phases of rounding noise, so
    engines give other waves, with other spikes.
    """
    rng = np.random.default_rng(0)
    voice = {"style": rng.normal(0, 0.1, (1, 256)).astype(np.float32), "speed": np.ones(1, np.float32)}
    sentences = [np.pad(rng.integers(43, 70, (1, n)), [(0, 0), (1, 1)]) for n in (20, 35)]

    def work() -> Array:
        run = engine.model(model, threads)
        waves = [run({"input_ids": ids, **voice}) for ids in sentences]
        return np.array([[wave.size, np.median(abs(wave))] for wave in waves])

    return work


def generate(
    engine: ModuleType, threads: int, model: Path, vocabulary: Path, text: Path, *, prompt: int, reply: int
) -> Work:
    """The best score at each step. The reply follows the text, so that engines which round apart do alike."""
    from tokenizers import Tokenizer

    def work() -> Array:
        tokens = Tokenizer.from_file(str(vocabulary)).encode(text.read_text()).ids[: prompt + reply]
        writer = Decoder(engine.session(model, threads))
        steps = [tokens[:prompt], *([token] for token in tokens[prompt:])]
        return np.array([writer.read(step).max() for step in steps])

    return work
