"""Tensors and Programs that NumPy follows, so that what they should give is known without Plait."""

import math
from dataclasses import dataclass

import numpy as np

import plait


class InexactError(Exception):
    """A value has grown so large that the order of a sum might matter."""


@dataclass(frozen=True)
class View:
    """A Tensor, and the cell of the Memory for each of its elements."""

    tensor: plait.Tensor
    cells: np.ndarray

    shape = property(lambda self: self.cells.shape)
    size = property(lambda self: self.cells.size)
    rank = property(lambda self: self.cells.ndim)

    def __getitem__(self, key):
        return View(self.tensor[key], np.asarray(self.cells[key]))

    def reshape(self, shape):
        return View(self.tensor.reshape(shape), self.cells.reshape(shape))

    def permute(self, order):
        return View(self.tensor.permute(order), self.cells.transpose(order))

    def broadcast_to(self, shape):
        return View(self.tensor.broadcast_to(shape), np.broadcast_to(self.cells, shape))


def concat(parts, axis):
    tensor = plait.concat([part.tensor for part in parts], axis)
    return View(tensor, np.concatenate([part.cells for part in parts], axis))


class Memory:
    """Every element of a Graph, as a float64."""

    LARGEST = 400
    """A sum of a hundred products of such numbers is still exact in float32."""

    def __init__(self):
        self._values, self._is_writable = np.zeros(0), np.zeros(0, bool)

    def hold(self, tensor, values=0, is_writable=True):
        cells = self._values.size + np.arange(tensor.size).reshape(tensor.shape)
        self._values = np.append(self._values, np.broadcast_to(values, tensor.shape))
        self._is_writable = np.append(self._is_writable, np.full(tensor.size, is_writable))
        return View(tensor, np.asarray(cells))

    def can_write(self, view):
        return self._is_writable[view.cells].all() and np.unique(view.cells).size == view.size

    def __getitem__(self, view):
        return np.asarray(self._values[view.cells])

    def __setitem__(self, view, values):
        values = np.asarray(values, np.float64)
        if np.abs(values[np.isfinite(values)]).max(initial=0) > self.LARGEST:
            raise InexactError
        self._values[view.cells] = values.reshape(view.shape)


class Block:
    """A Program, and for each of its statements a function that does the same to the Memory."""

    def __init__(self, memory):
        self.program, self.effects, self._memory = plait.Program(), [], memory

    def op(self, result, function, *operands):
        """`result` has just been appended to the program, and is `function` of `operands`."""
        view = self._memory.hold(result)
        self.assign(view, function, *operands)
        return view

    def assign(self, view, function, *operands):
        def effect():
            self._memory[view] = function(*(self._memory[operand] for operand in operands))

        self.effects.append(effect)

    def copy(self, source, into):
        self.program.copy(source.tensor, into.tensor)
        self.assign(into, np.copy, source)

    def run(self):
        with np.errstate(invalid="ignore"):
            for effect in self.effects:
                effect()


def matmul(a, b):
    """BLAS may skip a zero, and so lose a NaN."""
    return (a[..., None] * b[..., None, :, :]).sum(-2)


def windows(x, kernel, stride, padding):
    """[batch, channels, rows, columns, kernel, kernel], of an image that keeps its size at stride 1."""
    padded = np.pad(x, [(0, 0), (0, 0), *[(kernel // 2,) * 2] * 2], constant_values=padding)
    return np.lib.stride_tricks.sliding_window_view(padded, (kernel,) * 2, (2, 3))[:, :, ::stride, ::stride]


def conv(x, weights, stride, is_depthwise):
    patches = windows(x, weights.shape[-1], stride, 0)
    if is_depthwise:
        return (patches * weights[:, :, None]).sum((4, 5))
    return (patches[:, None] * weights[:, :, None, None]).sum((2, 5, 6))


def max_pool(x, stride):
    return windows(x, 3, stride, -math.inf).max((4, 5))
