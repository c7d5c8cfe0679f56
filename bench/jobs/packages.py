"""Jobs of others' packages, unchanged, on whatever stands in for ONNX Runtime."""

import importlib
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from bench.harness import Array, Work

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


def package(name: str, engine: ModuleType, threads: int) -> Any:  # noqa: ANN401
    """Its sessions have that many threads unless it chooses. ONNX Runtime would take all the machine's."""
    library = importlib.import_module("plait.onnxruntime" if engine.NAME == "Plait" else "onnxruntime")
    sys.modules["onnxruntime"] = library
    construct = library.InferenceSession.__init__

    def with_threads(self: object, model: object, sess_options: Any, **others: object) -> None:  # noqa: ANN401
        sess_options.intra_op_num_threads = sess_options.intra_op_num_threads or threads
        construct(self, model, sess_options, **others)

    library.InferenceSession.__init__ = with_threads
    return importlib.import_module(name)


def read_page(engine: ModuleType, threads: int, page: Path) -> Work:
    ocr = package("rapidocr", engine, threads)
    reader, settings = ocr.RapidOCR, {"Global.log_level": "error"}
    if engine.NAME == "OpenVINO":  # for which RapidOCR has a back end of its own
        config: Any = importlib.import_module("rapidocr.inference_engine.openvino.device_config")
        config.CPUConfig.get_config = lambda _: engine.settings(threads)
        for stage in ("Det", "Cls", "Rec"):
            (model,) = Path(ocr.__file__).parent.glob(f"models/*_{stage.lower()}_*.onnx")
            settings |= {f"{stage}.engine_type": ocr.EngineType.OPENVINO, f"{stage}.model_path": str(model)}
    return lambda: np.array([*"\n".join(reader(params=settings)(page).txts).encode()])


def speak_with_piper(engine: ModuleType, threads: int, voice: Path, _settings: Path) -> Work:
    tts = package("piper", engine, threads)

    def work() -> Array:
        without_noise = tts.SynthesisConfig(noise_scale=0, noise_w_scale=0)
        chunks = tts.PiperVoice.load(voice).synthesize(" ".join(SENTENCES), without_noise)
        return np.concatenate([chunk.audio_float_array for chunk in chunks])

    return work


def find_speech(engine: ModuleType, threads: int, sound: Path) -> Work:
    vad = package("faster_whisper.vad", engine, threads)

    def work() -> Array:
        spans = vad.get_speech_timestamps(np.load(sound), min_silence_duration_ms=200)
        return np.array([(span["start"], span["end"]) for span in spans])

    return work


def embed_with_fastembed(engine: ModuleType, threads: int, texts: Path, model: Path, *_others: Path) -> Work:
    embedding = package("fastembed", engine, threads).TextEmbedding
    kinds = importlib.import_module("fastembed.common.model_description")
    source, folder = kinds.ModelSource(hf="minilm"), model.parents[1]
    embedding.add_custom_model("minilm", kinds.PoolingType.MEAN, True, source, 384, f"onnx/{model.name}")

    def work() -> Array:
        lines = texts.read_text().splitlines()
        return np.array([*embedding("minilm", specific_model_path=str(folder)).embed(lines)])

    return work
