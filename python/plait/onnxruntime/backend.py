"""`plait.onnx_backend`, under the name that ONNX Runtime gives its own."""

from plait.onnx_backend import is_compatible, prepare, supports_device
from plait.onnx_backend import run_model as run

__all__ = ["is_compatible", "prepare", "run", "supports_device"]
