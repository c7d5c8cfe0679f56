"""Array programs: NumPy code is traced into a Graph and a Program, and compiled.

`function` caches plans, and `binding` traces one. `trace`, `storage`, `traced` and `scalars` are what the
user's code then works on. The other modules fill the tables of `dispatch` with NumPy's functions.
"""

from plait._jit import (  # noqa: F401
    complex_ufuncs,
    creation,
    fourier,
    indexing,
    linalg,
    numerics,
    products,
    real_ufuncs,
    reductions,
    shapes,
    sorting,
    ufuncs,
)
from plait._jit.function import jit
from plait._jit.loop import iterate

__all__ = ["iterate", "jit"]
