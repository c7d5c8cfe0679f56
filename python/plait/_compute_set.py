from collections.abc import Sequence

import numpy as np

from plait import _checks, _core
from plait._arrays import ArrayLike, as_dense
from plait._handle import Handle
from plait._tensor import Tensor, tensor_list


class VertexRef(Handle[_core.VertexRef]):
    """One vertex, as `ComputeSet.add` returns it."""

    __module__ = "plait"

    def connect(self, field: str, tensors: Tensor | Sequence[Tensor]) -> None:
        """Binds a field to a tensor. A scalar takes one element, and a Vector a tensor of rank 1.

        A vector of scalars or of vectors gets an entry for each position of the tensor's first axis, or for
        each tensor of a list.
        """
        if not isinstance(tensors, Tensor):
            tensors = tensor_list(tensors, "tensors")
        self._call(_core.VertexRef.connect, _checks.text(field, "field"), tensors)

    def set(self, field: str, value: float | ArrayLike) -> None:
        """The initial value of a plain field, be it a scalar or a Vector, converted to its type."""
        array = as_dense(np.asarray(value) if isinstance(value, (int, float)) else value, "value")
        self._call(_core.VertexRef.set, _checks.text(field, "field"), array)

    def set_tile(self, tile: int) -> None:
        """Places the vertex on a tile of the Graph's machine."""
        self._call(_core.VertexRef.set_tile, _checks.integer(tile, "tile", _checks.INT))

    def set_cycles(self, cycles: int) -> None:
        """For the `model` device: the cycles that one worker spends on it."""
        self._call(_core.VertexRef.set_cycles, _checks.integer(cycles, "cycles"))


class ComputeSet(Handle[_core.ComputeSet]):
    """Vertices that run in parallel. None may write an element that one on another tile reads or writes."""

    __module__ = "plait"

    def add(self, vertex_class: str, /, **connections: Tensor) -> VertexRef:
        """Adds a vertex of a class from the Graph's codelets, such as "Dot" or "Scale<float>".

        Each keyword binds the field of that name, as `VertexRef.connect` does.
        """
        pairs = [
            [_checks.text(field, "a field"), Tensor._check(tensor, field)]
            for field, tensor in connections.items()
        ]
        vertex = self._call(_core.ComputeSet.add, _checks.text(vertex_class, "vertex_class"), pairs)
        return VertexRef._of(vertex, self._lock)
