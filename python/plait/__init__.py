"""Plait compiles numerical programs whose structure is known before the data, and runs them fast.

Arrays come in as NumPy or DLPack, without a copy if they are dense, aligned and in the machine's byte
order. Results are new NumPy arrays. Calls release the GIL, and objects may be shared between threads.
"""

from plait import _core
from plait._devices import devices
from plait._errors import Error, InputError, MachineError
from plait._matmul import matmul
from plait._model import Model, load

__all__ = ["Error", "InputError", "MachineError", "Model", "devices", "load", "matmul"]
__version__: str = _core.version()
