from pathlib import Path

import onnxruntime

from bench.harness import Array, Work

NAME = "ONNX Runtime"


def version() -> str:
    return str(onnxruntime.__version__)


def network(path: Path, image: Array, threads: int) -> Work:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    inputs = {session.get_inputs()[0].name: image}
    return lambda: session.run(None, inputs)[0]
