"""NumPy's mutable arrays and their views, on top of tensors that never change.

An assignment gives a Storage a new value. Its views look that up when they are next read.
"""

import bisect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from plait._errors import InputError
from plait._jit.trace import ACTIVE, Core, DType, Line, Shape, current, escaped, users_line

Box: TypeAlias = tuple[range, ...]
"""The positions along each axis."""

# A write that crosses more pieces than this joins them first, or rows and then columns would make n * n.
_MOST_CROSSED = 4


class Window(NamedTuple):
    """What basic indexing and transposing select from a Storage."""

    box: Box
    axes: tuple[int | None, ...]
    """For each of its own axes, the Storage's, or None for a new one. Those left out have one position."""

    @staticmethod
    def whole(shape: Shape) -> "Window":
        return Window(tuple(map(range, shape)), tuple(range(len(shape))))

    @property
    def shape(self) -> Shape:
        return tuple([1 if axis is None else len(self.box[axis]) for axis in self.axes])

    @property
    def order(self) -> list[int]:
        """The Storage's axes that have several positions, as the Window orders them."""
        return [axis for axis in self.axes if axis is not None and len(self.box[axis]) != 1]

    def read(self, storage: "Storage") -> Core:
        core, order = storage.read(self.box), self.order
        if order != sorted(order):
            core = core.permute((*order, *(axis for axis in range(len(self.box)) if axis not in order)))
        return core if self.axes == tuple(range(len(self.box))) else core.reshape(self.shape)

    def write(self, storage: "Storage", value: Core) -> None:
        order = self.order
        if order != sorted(order):
            value = value.reshape(tuple(len(self.box[axis]) for axis in order))
            value = value.permute(tuple(order.index(axis) for axis in sorted(order)))
        storage.write(self.box, value.reshape(tuple(map(len, self.box))))

    def is_contiguous(self, shape: Shape) -> bool:
        """Whether it runs through consecutive elements of a row-major array of `shape`."""
        order = self.order
        if not order:
            return True
        inner = range(order[0] + 1, len(shape))
        is_whole_within = all(self.box[axis] == range(shape[axis]) for axis in inner)
        return order == sorted(order) and self.box[order[0]].step == 1 and is_whole_within


@dataclass
class _Pieces:
    """A value cut along an axis. Writes gather here, so that a run of them costs one concat."""

    axis: int
    starts: list[int]
    """Of each part, and the end of the last."""
    parts: list["Core | _Pieces"]


class Storage:
    def __init__(self, core: Core, dtype: DType, shape: Shape) -> None:
        self.trace = current()
        self.scope = self.trace.scope
        self.dtype, self.shape = dtype, shape
        self.is_row_major = self.trace.is_row_major
        """False if NumPy's order in memory may be another, which decides whether a reshape is a view."""
        self.has_gaps = False
        """Whether NumPy would hold other elements between these, as between the real parts of an array."""
        self.version = 0
        self.root = self
        self._value: Core | _Pieces = core
        self._rivals: list[tuple[Storage, str]] = []
        self._fault = ""
        self._line: Line | None = None  # of the last assignment

    def may_alias(self, other: "Storage", fault: str) -> None:
        """NumPy may or may not share their memory. Once one is written, reading the other raises `fault`."""
        self.root._rivals.append((other.root, fault))
        other.root._rivals.append((self.root, fault))

    def check_readable(self) -> None:
        if not self.root.scope.is_open or ACTIVE.get() is not self.trace:
            raise escaped()
        if self.root._fault:
            raise InputError(self.root._fault)

    def read(self, box: Box | None = None) -> Core:
        self.check_readable()
        node, inner = self._value, box
        while isinstance(node, _Pieces):
            if inner is None or (found := _part_holding(node, inner)) is None:
                node = self._value = self._joined(self._value)
                inner = box
            else:
                node, inner = found
        return node if inner is None else select(node, inner)

    def write(self, box: Box, value: Core) -> None:
        self.check_readable()
        if self.root.scope is not self.trace.scope:
            raise InputError(
                "a step of plait.iterate cannot assign to an array from outside it; "
                "make that array a part of the state"
            )
        if not all(box):
            return
        for axis, positions in enumerate(box):
            if positions.step < 0:
                value = value.flip(axis)
        box = tuple(positions[::-1] if positions.step < 0 else positions for positions in box)
        self._line = users_line()
        self._store(box, value)
        self.version += 1
        self._spoil_rivals()

    def _store(self, box: Box, value: Core) -> None:
        """Along an axis with a stride, the new elements are interleaved with the old ones between them."""
        strided = [axis for axis, positions in enumerate(box) if positions.step > 1 and len(positions) > 1]
        if not strided:
            box = tuple(range(positions[0], positions[-1] + 1) for positions in box)
            self._value = self._put(self._value, self.shape, box, value)
            return
        axis = strided[-1]
        positions, step = box[axis], box[axis].step
        count = min(len(positions), (self.shape[axis] - positions.start) // step)  # of whole strides
        span = replaced(box, axis, range(positions.start, positions.start + count * step))
        before, after = tuple(map(len, box[:axis])), tuple(map(len, box[axis + 1 :]))
        old = Storage.read(self, span).reshape((*before, count, step, *after)).slice(axis + 1, 1, step, 1)
        new = value.slice(axis, 0, count, 1).reshape((*before, count, 1, *after))
        self._store(span, self.trace.concat([new, old], axis + 1).reshape(tuple(map(len, span))))
        if count < len(positions):
            self._store(replaced(box, axis, positions[count:]), value.slice(axis, count, count + 1, 1))

    def _spoil_rivals(self) -> None:
        left = [self]
        while left:
            storage = left.pop()
            for rival, fault in storage._rivals:
                if rival is not self and not rival._fault:
                    rival._fault = fault
                    left.append(rival)

    def _joined(self, node: Core | _Pieces) -> Core:
        if not isinstance(node, _Pieces):
            return node
        return self.trace.concat([self._joined(part) for part in node.parts], node.axis, self._line)

    def _put(self, node: Core | _Pieces, shape: Shape, box: Box, value: Core) -> Core | _Pieces:
        partial = [axis for axis, extent in enumerate(shape) if len(box[axis]) < extent]
        if not partial:
            return value
        if not isinstance(node, _Pieces):
            node = _Pieces(partial[0], [0, shape[partial[0]]], [node])
        axis, starts, parts = node.axis, node.starts, node.parts
        begin, end = box[axis].start, box[axis].stop
        first, last = self._cut(node, begin), self._cut(node, end)
        if partial == [axis] or last - first > _MOST_CROSSED:
            crossed = _Pieces(axis, [], parts[first:last])
            parts[first:last] = [value if partial == [axis] else self._joined(crossed)]
            del starts[first + 1 : last]
            last = first + 1
        for i in range(first, last):
            length = starts[i + 1] - starts[i]
            piece = value.slice(axis, starts[i] - begin, starts[i + 1] - begin, 1)
            parts[i] = self._put(
                parts[i], replaced(shape, axis, length), replaced(box, axis, range(length)), piece
            )
        return node

    def _cut(self, node: _Pieces, position: int) -> int:
        """Has a part start at `position`, and returns its number."""
        i = bisect.bisect_left(node.starts, position)
        if node.starts[i] != position:
            part, begin, end = self._joined(node.parts[i - 1]), node.starts[i - 1], node.starts[i]
            bounds = (0, position - begin), (position - begin, end - begin)
            node.parts[i - 1 : i] = [part.slice(node.axis, low, high, 1) for low, high in bounds]
            node.starts.insert(i, position)
        return i


class Derived(Storage):
    """A view that a Window cannot express. `read` gives its value, and `write`, if it has one, stores it."""

    def __init__(self, base: Storage, read: Callable[[], Core], write: Callable[[Core], None] | None) -> None:
        value = read()
        super().__init__(value, base.dtype, tuple(value.shape()))
        self.root = base.root
        self.is_row_major = write is not None
        self._read, self._write = read, write
        self._source_version, self._read_in = self.root.version, self.scope

    def read(self, box: Box | None = None) -> Core:
        self._refresh()
        return super().read(box)

    def write(self, box: Box, value: Core) -> None:
        if self._write is None:
            raise InputError("this view is read-only; assign to a .copy() of it")
        self._refresh()
        super().write(box, value)
        self._write(super().read())

    def _refresh(self) -> None:
        if self._source_version != self.root.version or not self._read_in.is_open:
            self._value = self._read()
            self._source_version, self._read_in = self.root.version, self.trace.scope


def replaced(values: Sequence[Any], position: int, value: object) -> tuple[Any, ...]:
    return (*values[:position], value, *values[position + 1 :])


def select(core: Core, box: Box) -> Core:
    for axis, (positions, extent) in enumerate(zip(box, core.shape(), strict=True)):
        if not positions:
            core = core.slice(axis, 0, 0, 1)
        elif positions != range(extent):
            low, high = sorted((positions[0], positions[-1]))
            core = core.slice(axis, low, high + 1, abs(positions.step) if low < high else 1)
            core = core.flip(axis) if positions.step < 0 else core
    return core


def _part_holding(node: _Pieces, box: Box) -> tuple[Core | _Pieces, Box] | None:
    """The one part in which the box lies, and where."""
    if math.prod(map(len, box)) == 0:
        return None
    positions = box[node.axis]
    i = bisect.bisect_right(node.starts, positions[0]) - 1
    begin = node.starts[i]
    if not begin <= positions[-1] < node.starts[i + 1]:
        return None
    moved = range(positions.start - begin, positions.stop - begin, positions.step)
    return node.parts[i], replaced(box, node.axis, moved)
