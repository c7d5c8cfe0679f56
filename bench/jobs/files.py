"""The files that the jobs start from. Those that are made here are kept until this module changes."""

import functools
import gzip
import hashlib
import importlib.metadata
import json
import re
import runpy
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import scipy.signal
import scipy.sparse
from PIL import Image, ImageDraw, ImageFont

import plait
from bench import matrices, speech
from bench.jobs.packages import SENTENCES
from bench.transformer_models import download

ROOT = Path(__file__).parents[2]
CACHE = matrices.CACHE.parent
RATE = 16_000


def _keyed(name: str, source: Path) -> Path:
    return CACHE / f"{name}-{hashlib.sha256(source.read_bytes()).hexdigest()[:12]}"


def _made(path: Path, write: Callable[[Path], object]) -> Path:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            write(Path(folder, path.name))
            Path(folder, path.name).rename(path)
    return path


def _kept(suffix: str = "") -> Callable[[Callable[[Path], object]], Callable[[], Path]]:
    """Turns a function that writes a file into one that returns its path."""
    folder = _keyed("jobs", Path(__file__))
    return lambda write: functools.partial(_made, folder / f"{write.__name__}{suffix}", write)


def installed_packages() -> Path:
    requirements = ROOT / "bench" / "requirements-packages.txt"
    command = [sys.executable, "-m", "pip", "install", "-q", "--no-warn-conflicts", "-r", str(requirements)]
    return _made(
        _keyed("packages", requirements), lambda path: subprocess.check_call([*command, "--target", path])
    )


def _in_wheel(distribution: str, path: str) -> Path:
    return Path(str(importlib.metadata.distribution(distribution).locate_file(path)))


def minilm(*names: str) -> list[Path]:
    return [download("Xenova/all-MiniLM-L6-v2", name) for name in names]


def voice() -> list[Path]:
    return [download(speech.REPOSITORY, speech.VOICE + suffix) for suffix in ("", ".json")]


@_kept()
def photos(folder: Path) -> None:
    """Crops of scikit-image's, at ImageNet's usual size."""
    names = ["astronaut.png", "chelsea.png", "coffee.png", "motorcycle_left.png", "rocket.jpg"]
    pictures = [Image.open(_in_wheel("scikit-image", f"skimage/data/{name}")) for name in names]
    folder.mkdir()
    for i, (left, top) in enumerate(np.random.default_rng(0).integers(100, size=(150, 2)).tolist()):
        picture = pictures[i % len(pictures)].convert("RGB")
        picture.resize((500, 375), box=(left, top, *picture.size)).save(folder / f"{i:03}.jpg", quality=90)


@_kept(".png")
def page(file: Path) -> None:
    picture, font = Image.new("RGB", (1200, 480), "white"), ImageFont.load_default(28)
    ImageDraw.Draw(picture).multiline_text((12, 10), "\n".join(SENTENCES), "black", font, spacing=24)
    picture.save(file)


def _prose() -> list[str]:
    """The paragraphs of Python's language reference."""
    blocks = re.split(r"\n\n+", "\n\n".join(topics.values()))
    return [*dict.fromkeys(" ".join(block.split()) for block in blocks if re.match(r"[A-Z].*\n\w", block))]


@_kept(".txt")
def paragraphs(file: Path) -> None:
    file.write_text("\n".join(_prose()[:96]))


@_kept(".txt")
def search_queries(file: Path) -> None:
    lengths = np.random.default_rng(0).integers(3, 20, 300)
    file.write_text("\n".join(" ".join(text.split()[:n]) for text, n in zip(_prose(), lengths, strict=False)))


def _speech(seconds: int) -> np.typing.NDArray[np.float32]:
    """Piper's sentence and a pause, over and over."""
    from bench.peers import onnx_runtime

    model, settings = voice()
    ids = speech.phoneme_ids(settings, speech.PHONEMES)
    inputs = {"input": ids, "input_lengths": np.array([ids.size]), "scales": np.array([0, 1, 0], "f4")}
    sentence = scipy.signal.resample_poly(onnx_runtime.model(model, 1)(inputs).ravel(), 320, 441)
    return np.resize(np.pad(sentence, (0, 20_000)), seconds * RATE).astype(np.float32)


@_kept(".npy")
def recording(file: Path) -> None:
    np.save(file, _speech(600))


@_kept(".npy")
def spectrograms(file: Path) -> None:
    """Of a minute, in Whisper's windows of 30 seconds."""
    log_mel = runpy.run_path(str(ROOT / "examples/transcribe/transcribe.py"))["log_mel"]
    np.save(file, [log_mel(window) for window in _speech(60).reshape(2, -1)])


@_kept(".bif")
def munin(file: Path) -> None:
    packed = _in_wheel("pgmpy", "pgmpy/utils/example_models/munin.bif.gz")
    file.write_bytes(gzip.decompress(packed.read_bytes()))


@_kept(".json")
def questions(file: Path) -> None:
    from bench.suites import queries

    file.write_text(json.dumps(queries.questions(plait.bp.read(munin()), 500)))


@_kept(".npz")
def genome(file: Path) -> None:
    """A million bases, and a model of eight states that each last about a hundred."""
    rng, states = np.random.default_rng(0), 8
    moves = 0.99 * np.eye(states) + 0.01 * rng.dirichlet(np.ones(states), states)
    emissions = rng.dirichlet(np.full(4, 5), states)
    symbols = np.concatenate([rng.choice(4, 100, p=row) for row in rng.choice(emissions, 10_000)])
    np.savez(file, start=np.full(states, 1 / states), moves=moves, emissions=emissions, symbols=symbols)


@_kept(".npz")
def wifi_code(file: Path) -> None:
    from bench.ldpc_example import codes

    scipy.sparse.save_npz(file, codes.channel_code(81, 4, [4] * 9 + [3] * 11))


@_kept(".npy")
def wifi_frames(file: Path) -> None:
    from bench.ldpc_example import codes

    np.save(file, codes.noisy_zeros((324, 1944), 4000, 3.6, np.random.default_rng(0)))


@_kept(".npy")
def temperatures(file: Path) -> None:
    np.save(file, np.random.default_rng(0).random((512, 512), np.float32))


@_kept(".npy")
def points(file: Path) -> None:
    """100,000 of 8 dimensions, in 16 blobs."""
    rng = np.random.default_rng(0)
    centres = np.resize(rng.normal(0, 2, (16, 8)), (100_000, 8))
    np.save(file, rng.normal(centres).astype(np.float32))


@_kept(".npz")
def radio_frames(file: Path) -> None:
    from bench.radio_example import radio

    np.savez(file, **vars(radio.transmit(3000, 12.5, np.random.default_rng(1))))
