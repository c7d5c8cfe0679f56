"""ONNX Runtime's Python interface, on Plait. It also works as `sys.modules["onnxruntime"]`.

docs/onnxruntime.md says what each option does here, and where results differ.
"""

from plait import _core
from plait.onnxruntime import _errors, capi
from plait.onnxruntime._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from plait.onnxruntime._providers import get_all_providers, get_available_providers, get_device
from plait.onnxruntime._session import InferenceSession, ModelMetadata, NodeArg
from plait.onnxruntime._values import IOBinding, OrtDevice, OrtValue

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtDevice",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "capi",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_version_string",
    "preload_dlls",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_seed",
]

__version__ = "1.32.0"
"""The release of ONNX Runtime whose interface this is. Packages compare it with the one that they need."""


def get_version_string() -> str:
    return __version__


def get_build_info() -> str:
    return f"Plait {_core.version()}, with the interface of ONNX Runtime {__version__}"


def set_default_logger_severity(severity: int) -> None:
    """Plait keeps no log."""


def set_default_logger_verbosity(verbosity: int) -> None:
    """Plait keeps no log."""


def disable_telemetry_events() -> None:
    """Plait has no telemetry."""


def enable_telemetry_events() -> None:
    """Plait has no telemetry."""


def preload_dlls(
    cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None
) -> None:
    """Plait loads CUDA's libraries when it opens the device."""


def set_seed(seed: int) -> None:
    """Is refused, since it would change the answers of a model that draws random numbers."""
    raise _errors.NotImplemented("set_seed is not supported: random operators draw new numbers at each run")
