from pathlib import Path

import onnxruntime

from bench.harness import Array, Model, Session, Work

NAME = "ONNX Runtime"


def version() -> str:
    return str(onnxruntime.__version__)


def _session(path: Path, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def model(path: Path, threads: int) -> Model:
    loaded = _session(path, threads)
    return lambda inputs: loaded.run(None, inputs)[0]


def session(path: Path, threads: int) -> Session:
    loaded = _session(path, threads)
    outputs = [port.name for port in loaded.get_outputs()]
    shapes = {port.name: port.shape for port in loaded.get_inputs()}
    return Session(lambda inputs: dict(zip(outputs, loaded.run(None, inputs), strict=True)), shapes)


def network(path: Path, image: Array, threads: int) -> Work:
    loaded = _session(path, threads)
    inputs = {loaded.get_inputs()[0].name: image}
    return lambda: loaded.run(None, inputs)[0]
