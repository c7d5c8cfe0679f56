"""Others' packages, unchanged, on `plait.onnxruntime` and on ONNX Runtime, from import to result."""

import functools
import hashlib
import os
import pickle
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy.signal import resample_poly

from bench import ours, package_jobs, speech
from bench.harness import Array, Table
from bench.peers import onnx_runtime
from bench.transformer_models import MissingError, download

ROOT = Path(__file__).parents[2]
REQUIREMENTS = ROOT / "bench" / "requirements-packages.txt"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "plait"
ROUNDS = 7
TOLERANCE = 1e-3
"""For sound and embeddings. Text and times must be equal."""


def written(file: Path, lines: list[str], size: tuple[int, int]) -> Path:
    picture = Image.new("RGB", size, "white")
    ImageDraw.Draw(picture).multiline_text(
        (12, 10), "\n".join(lines), "black", ImageFont.load_default(28), spacing=24
    )
    picture.save(file)
    return file


def voice(_folder: Path) -> list[Path]:
    return [download(speech.REPOSITORY, speech.VOICE + suffix) for suffix in ("", ".json")]


def recording(folder: Path) -> list[Path]:
    """Two minutes of a sentence and a pause, at 16 kHz."""
    model, settings = voice(folder)
    ids = speech.phoneme_ids(settings, speech.SENTENCES["medium"])
    inputs = {"input": ids, "input_lengths": np.array([ids.shape[1]]), "scales": np.array([0, 1, 0], "f4")}
    sentence = resample_poly(onnx_runtime.model(model, 1)(inputs).ravel(), 320, 441)
    np.save(folder / "sound.npy", np.resize(np.pad(sentence, (0, 20_000)), 120 * 16_000).astype(np.float32))
    return [folder / "sound.npy"]


def minilm(_folder: Path) -> list[Path]:
    files = [
        "tokenizer.json",
        "tokenizer_config.json",
        "special_tokens_map.json",
        "config.json",
        "onnx/model.onnx",
    ]
    return [download("Xenova/all-MiniLM-L6-v2", file) for file in files]


# What makes the files of each job.
JOBS: dict[str, Callable[[Path], list[Path]]] = {
    "rapidocr": lambda folder: [written(folder / "page.png", package_jobs.SENTENCES, (1200, 480))],
    "piper": voice,
    "faster_whisper_vad": recording,
    "magika": lambda _: sorted(file for file in (ROOT / "examples").glob("*/*") if file.is_file()),
    "ddddocr": lambda folder: [
        written(folder / f"{code}.png", [code], (120, 50)) for code in ("k7m2", "3xw9", "a8fd", "5npq")
    ],
    "fastembed": minilm,
}
ROWS = [f"drop-in-{job}" for job in JOBS]


def installed_packages() -> Path:
    folder = CACHE / f"packages-{hashlib.sha256(REQUIREMENTS.read_bytes()).hexdigest()[:12]}"
    if not folder.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        partial = Path(tempfile.mkdtemp(dir=CACHE))
        install = [
            "install",
            "--quiet",
            "--no-warn-conflicts",
            "--target",
            str(partial),
            "-r",
            str(REQUIREMENTS),
        ]
        subprocess.run([sys.executable, "-m", "pip", *install], check=True)
        partial.rename(folder)
    return folder


def time_job(engine: str, job: str, files: list[Path]) -> tuple[float, package_jobs.Answer]:
    path = os.pathsep.join([str(installed_packages()), os.environ.get("PYTHONPATH", "")])
    environment = os.environ | {"PYTHONPATH": path, "ORT_DISABLE_TELEMETRY": "1"}
    # Both engines start from bytecode, as after an installation.
    environment |= {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(CACHE / "bytecode")}
    with tempfile.NamedTemporaryFile() as reply:
        # With -P, the modules beside the script cannot hide a package's.
        command = [sys.executable, "-P", package_jobs.__file__, engine, job, reply.name, *map(str, files)]
        if (done := subprocess.run(command, env=environment, capture_output=True, text=True)).returncode:
            raise RuntimeError(f"{job} failed on {engine}:\n{done.stderr}")
        seconds, answer = pickle.load(reply)
    return 1e3 * seconds, answer


def as_array(answer: package_jobs.Answer) -> Array:
    return np.array([*answer.encode()] if isinstance(answer, str) else answer)


@functools.cache
def compare(rows: tuple[str, ...]) -> bool:
    table = Table("packages, import to result (ms)", os.cpu_count() or 1, [ours.NAME, onnx_runtime.NAME])
    for row in rows:
        job = row.removeprefix("drop-in-")
        with tempfile.TemporaryDirectory() as folder:
            try:
                files = JOBS[job](Path(folder))
            except MissingError as error:
                print(f"skipped {row}: {error}")
                continue
            rounds = [
                [time_job(engine, job, files) for engine in ("plait", "onnxruntime")] for _ in range(ROUNDS)
            ]
        costs = [statistics.median(cost for cost, _ in results) for results in zip(*rounds, strict=True)]
        answers = [as_array(answer) for _, answer in rounds[0]]
        table.add(job, costs, answers, TOLERANCE if answers[1].dtype.kind == "f" else 0)
    table.summarize()
    return table.agreed


def run(rows: list[str], _threads: int) -> bool:
    """The packages choose their own threads, so they are timed only once."""
    return compare(tuple(rows))
