"""Writes down the English speech in a WAV file, with Whisper from the Hugging Face hub.

pip install huggingface_hub scipy tokenizers
python transcribe.py speech.wav
"""

import argparse

import numpy as np
import scipy.io.wavfile
import scipy.signal
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

import plait

REPOSITORY = "Xenova/whisper-tiny"
RATE, WINDOW, HOP, BANDS, SECONDS = 16_000, 400, 160, 80, 30
PROMPT = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]
MOST_TOKENS = 224

Signal = NDArray[np.float64]


def read_sound(path: str) -> Signal:
    """One channel at Whisper's rate, with its peak at 1."""
    rate, samples = scipy.io.wavfile.read(path)
    sound = samples.mean(axis=1) if samples.ndim == 2 else samples
    sound = scipy.signal.resample_poly(sound - sound.mean(), RATE, rate)
    return np.asarray(sound / (np.abs(sound).max() or 1))


def mel_filters() -> Signal:
    """Triangles of equal area on Slaney's scale, which is linear up to 1 kHz and logarithmic above."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(RATE / 2000) / step, BANDS + 2)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp(step * (mels - 15)))
    frequencies = np.fft.rfftfreq(WINDOW, 1 / RATE)
    triangles = np.lib.stride_tricks.sliding_window_view(edges, 3)
    return np.array([np.interp(frequencies, each, [0, 2 / (each[2] - each[0]), 0]) for each in triangles])


def log_mel(sound: Signal) -> NDArray[np.float32]:
    padded = np.pad(np.pad(sound, (0, SECONDS * RATE - len(sound))), WINDOW // 2, "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, WINDOW)[:-1:HOP]
    power = np.abs(np.fft.rfft(frames * np.hanning(WINDOW + 1)[:-1])) ** 2
    levels = np.log10(np.maximum(mel_filters() @ power.T, 1e-10))
    return np.asarray((np.maximum(levels, levels.max() - 8) + 4) / 4, np.float32)


class Transcriber:
    def __init__(self) -> None:
        self.tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
        self.encoder = plait.load(hf_hub_download(REPOSITORY, "onnx/encoder_model.onnx"))
        self.decoder = plait.load(hf_hub_download(REPOSITORY, "onnx/decoder_model_merged.onnx")).stateful()

    def transcribe(self, sound: Signal) -> str:
        """Of up to 30 seconds, with the likeliest token at each step."""
        heard = self.encoder.run({"input_features": log_mel(sound)[None]})["last_hidden_state"]
        end = self.tokenizer.token_to_id("<|endoftext|>")  # the tokens after it are not text
        tokens = unread = [self.tokenizer.token_to_id(word) for word in PROMPT]
        self.decoder.reset()
        while len(tokens) < MOST_TOKENS and tokens[-1] != end:
            logits = self.decoder.run({"input_ids": np.array([unread]), "encoder_hidden_states": heard})[
                "logits"
            ]
            unread = [int(logits[0, -1, : end + 1].argmax())]
            tokens = tokens + unread
        return str(self.tokenizer.decode(tokens[len(PROMPT) :]).strip())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file")
    sound = read_sound(parser.parse_args().file)
    transcriber = Transcriber()
    for start in range(0, len(sound), SECONDS * RATE):
        print(transcriber.transcribe(sound[start : start + SECONDS * RATE]), flush=True)


if __name__ == "__main__":
    main()
