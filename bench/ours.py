"""Plait, in the form of a peer."""

from pathlib import Path
from typing import Literal

import plait
from bench.harness import Array, Model, Work

NAME = "Plait"


def version() -> str:
    return f"{plait.__version__} ({next(d.description for d in plait.devices() if d.name == 'cpu')})"


def network(path: Path, image: Array, threads: int) -> Work:
    model = plait.load(path, threads=threads)
    inputs, output = {model.inputs[0].name: image}, model.outputs[0].name
    return lambda: model.run(inputs)[output]


def model(path: Path, threads: int) -> Model:
    loaded = plait.load(path, threads=threads)
    output = loaded.outputs[0].name
    return lambda inputs: loaded.run(inputs)[output]


def matmul(a: Array, b: Array, math: Literal["strict", "fast"], threads: int) -> Work:
    return lambda: plait.matmul(a, b, math=math, threads=threads)
