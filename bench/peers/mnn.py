"""MNN, in float32. It reads only its own format, so a network is converted once, and that is not timed."""

import os
import subprocess
import sys
from pathlib import Path

import MNN
import numpy as np

from bench.harness import Array, Work

NAME = "MNN"

# The converter itself. Its front door, `mnnconvert`, installs a logging client and reports each use.
_CONVERT = "import sys, _tools; _tools.mnnconvert(sys.argv)"


def version() -> str:
    return str(MNN.version())


def _converted(path: Path) -> Path:
    converted = path.with_suffix(f".{version()}.mnn")
    if not converted.exists() or converted.stat().st_mtime < path.stat().st_mtime:
        partial = converted.with_suffix(f".{os.getpid()}")
        arguments = ["-f", "ONNX", "--modelFile", str(path), "--MNNModel", str(partial)]
        subprocess.run([sys.executable, "-c", _CONVERT, *arguments], check=True, capture_output=True)
        partial.replace(converted)
    return converted


def network(path: Path, image: Array, threads: int) -> Work:
    interpreter = MNN.Interpreter(str(_converted(path)))
    session = interpreter.createSession({"backend": "CPU", "numThread": threads, "precision": "high"})
    source, result = interpreter.getSessionInput(session), interpreter.getSessionOutput(session)

    def on_host(array: Array) -> MNN.Tensor:
        return MNN.Tensor(array.shape, MNN.Halide_Type_Float, array, MNN.Tensor_DimensionType_Caffe)

    given, answer = on_host(image), on_host(np.zeros(result.getShape(), np.float32))

    def work() -> Array:
        source.copyFrom(given)
        interpreter.runSession(session)
        result.copyToHostTensor(answer)
        return np.array(answer.getNumpyData())

    return work
