"""Plait compiles numerical programs whose structure is known before the data, and runs them fast.

Arrays come in as NumPy or DLPack, without a copy if they are dense, aligned and in the machine's byte
order. Results are new NumPy arrays, or DeviceArrays if any argument is on a GPU. Calls release the GIL, and
objects may be shared between threads.
"""

import importlib as _importlib
import os as _os
import sys as _sys
import typing as _typing

from plait import _core
from plait._errors import ConvergenceWarning, Error, InputError, MachineError

if _typing.TYPE_CHECKING:
    from plait import bp, cluster, onnx_backend, onnxruntime, report, sparse
    from plait._codelets import compile_codelets
    from plait._compute_set import ComputeSet, VertexRef
    from plait._device_array import DeviceArray
    from plait._devices import devices, missing_devices
    from plait._engine import Engine
    from plait._graph import Graph
    from plait._jit import iterate, jit
    from plait._matmul import matmul
    from plait._model import Model, StatefulModel, load
    from plait._program import Program
    from plait._tensor import Tensor, concat
    from plait._tiles import TileMachine
    from plait.onnxruntime import InferenceSession

__all__ = [
    "ComputeSet",
    "ConvergenceWarning",
    "DeviceArray",
    "Engine",
    "Error",
    "Graph",
    "InferenceSession",
    "InputError",
    "MachineError",
    "Model",
    "Program",
    "StatefulModel",
    "Tensor",
    "TileMachine",
    "VertexRef",
    "bp",
    "cluster",
    "compile_codelets",
    "concat",
    "devices",
    "iterate",
    "jit",
    "load",
    "matmul",
    "missing_devices",
    "onnx_backend",
    "onnxruntime",
    "report",
    "sparse",
]
__version__: str = _core.version()

# NVIDIA's wheels may be in any of these.
_core.set_package_folders([_os.fsencode(folder) for folder in _sys.path if str(folder).startswith("/")])

# Importing every module takes longer than many a whole job, so each waits until it is used.
_HOMES = {
    "ComputeSet": "_compute_set",
    "DeviceArray": "_device_array",
    "Engine": "_engine",
    "Graph": "_graph",
    "InferenceSession": "onnxruntime",
    "Model": "_model",
    "Program": "_program",
    "StatefulModel": "_model",
    "Tensor": "_tensor",
    "TileMachine": "_tiles",
    "VertexRef": "_compute_set",
    "compile_codelets": "_codelets",
    "concat": "_tensor",
    "devices": "_devices",
    "iterate": "_jit",
    "jit": "_jit",
    "load": "_model",
    "matmul": "_matmul",
    "missing_devices": "_devices",
}

if not _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'plait' has no attribute {name!r}")
        module = _importlib.import_module(f"plait.{_HOMES.get(name, name)}")
        return globals().setdefault(name, getattr(module, name) if name in _HOMES else module)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
