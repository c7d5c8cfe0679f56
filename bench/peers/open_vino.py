"""OpenVINO, held to float32: on some processors it would choose bfloat16 by itself."""

import sys
from pathlib import Path

from bench.harness import Array, Model, Work

# OpenVINO reports each import through this package, and does without it if it cannot be imported.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import openvino  # noqa: E402

NAME = "OpenVINO"


def version() -> str:
    return str(openvino.get_version()).partition("-")[0]


def settings(threads: int) -> dict[str, object]:
    return {
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
    }


def _request(path: Path, threads: int) -> openvino.InferRequest:
    return openvino.Core().compile_model(path, "CPU", settings(threads)).create_infer_request()


def model(path: Path, threads: int) -> Model:
    request = _request(path, threads)
    return lambda inputs: request.infer(inputs, share_inputs=True)[0]


def network(path: Path, image: Array, threads: int) -> Work:
    request = _request(path, threads)
    return lambda: request.infer([image], share_inputs=True)[0]
