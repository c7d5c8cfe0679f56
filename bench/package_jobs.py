"""The process that the drop_in suite times: another's package, from its import to its result.

usage: package_jobs.py plait|onnxruntime JOB REPLY FILE...
"""

import importlib
import pickle
import sys
import time
from pathlib import Path
from typing import Any

SENTENCES = [
    "The birch canoe slid on the smooth planks.",
    "Glue the sheet to the dark blue background.",
    "It is easy to tell the depth of a well, if you have a long rope and a stone.",
    "These days a chicken leg is a rare dish.",
    "Rice is often served in round bowls.",
    "The juice of lemons makes fine punch, and the box was thrown beside the parked truck.",
    "Four hours of steady work faced us.",
    "A large size in stockings is hard to sell.",
]

Answer = str | list[float]


def package(name: str) -> Any:  # noqa: ANN401
    return importlib.import_module(name)


def rapidocr(page: Path) -> Answer:
    return "\n".join(package("rapidocr").RapidOCR()(page).txts)


def piper(voice: Path, _settings: Path) -> Answer:
    tts = package("piper")
    without_noise = tts.SynthesisConfig(noise_scale=0, noise_w_scale=0)
    chunks = tts.PiperVoice.load(voice).synthesize(" ".join(SENTENCES[:4]), without_noise)
    return [sample for chunk in chunks for sample in chunk.audio_float_array[::16].tolist()]


def faster_whisper_vad(sound: Path) -> Answer:
    vad = package("faster_whisper.vad")
    spans = vad.get_speech_timestamps(package("numpy").load(sound), min_silence_duration_ms=200)
    return [span[end] for span in spans for end in ("start", "end")]


def magika(*files: Path) -> Answer:
    return " ".join(
        f"{each.output.label} {each.score:.2f}" for each in package("magika").Magika().identify_paths(files)
    )


def ddddocr(*captchas: Path) -> Answer:
    reader = package("ddddocr").DdddOcr(show_ad=False)
    return " ".join(reader.classification(file.read_bytes()) for file in captchas)


def fastembed(tokenizer: Path, *_others: Path) -> Answer:
    embedding, kinds = package("fastembed").TextEmbedding, package("fastembed.common.model_description")
    embedding.add_custom_model("minilm", kinds.PoolingType.MEAN, True, kinds.ModelSource(hf="minilm"), 384)
    vectors = embedding("minilm", specific_model_path=str(tokenizer.parent)).embed(SENTENCES * 4)
    return [number for vector in vectors for number in vector.tolist()]


def main() -> None:
    engine, job, reply, *files = sys.argv[1:]
    start = time.perf_counter()
    if engine == "plait":
        sys.modules["onnxruntime"] = package("plait.onnxruntime")
    answer = globals()[job](*map(Path, files))
    seconds = time.perf_counter() - start
    assert (
        "libonnxruntime" in (maps := Path("/proc/self/maps").read_text()) or "pybind11_state" in maps
    ) == (engine != "plait")
    Path(reply).write_bytes(pickle.dumps((seconds, answer)))


if __name__ == "__main__":
    main()
