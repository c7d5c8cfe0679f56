from pathlib import Path

import onnxruntime

from bench.harness import Array, Model, Work

NAME = "ONNX Runtime"


def version() -> str:
    return str(onnxruntime.__version__)


def _session(path: Path, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def model(path: Path, threads: int) -> Model:
    session = _session(path, threads)
    return lambda inputs: session.run(None, inputs)[0]


def network(path: Path, image: Array, threads: int) -> Work:
    session = _session(path, threads)
    inputs = {session.get_inputs()[0].name: image}
    return lambda: session.run(None, inputs)[0]
