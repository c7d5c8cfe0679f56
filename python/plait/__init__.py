"""Plait compiles numerical programs whose structure is known before the data, and runs them fast.

Arrays come in as NumPy or DLPack, without a copy if they are dense, aligned and in the machine's byte
order. Results are new NumPy arrays. Calls release the GIL, and objects may be shared between threads.
"""

from plait import _core, bp, cluster, onnx_backend, report, sparse
from plait._codelets import compile_codelets
from plait._compute_set import ComputeSet, VertexRef
from plait._devices import devices, missing_devices
from plait._engine import Engine
from plait._errors import ConvergenceWarning, Error, InputError, MachineError
from plait._graph import Graph
from plait._jit import iterate, jit
from plait._matmul import matmul
from plait._model import Model, StatefulModel, load
from plait._program import Program
from plait._session import InferenceSession
from plait._tensor import Tensor, concat
from plait._tiles import TileMachine

__all__ = [
    "ComputeSet",
    "ConvergenceWarning",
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
    "report",
    "sparse",
]
__version__: str = _core.version()
