import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from plait import _checks, _core
from plait._arrays import Array, ArrayLike, anywhere, as_dense, in_place
from plait._device_array import is_on_gpu, is_writeable, take
from plait._errors import InputError
from plait._graph import Graph
from plait._handle import call
from plait._keyword_types import CompileKeywords
from plait._options import COMPILE, Unpack, compile_options
from plait._program import Program
from plait._tiles import Overflow, TileMachine, TileProfile, TileStep


@dataclass(frozen=True)
class TensorInfo:
    """A named input or output."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


@dataclass(frozen=True)
class StepProfile:
    """One step of a profiled run. Time and work are totals over the times that it ran."""

    kernel: str
    """A diagnostic, such as "winograd 4x4"."""
    label: str
    start: float
    """Seconds from the start of the run to the first time."""
    seconds: float
    flops: float
    """As the classical algorithm would count them."""
    bytes: float
    """Of operands and results."""
    runs: int


@COMPILE
class Engine:
    """Compiled programs with the memory to run them. Threads take turns at it; a `clone` runs beside it.

    Args:
        programs: One, or several that share the Graph's variables and are run by their positions.
        skip_passes: Compiler passes to leave out. A diagnostic: their names may change.
    """

    __module__ = "plait"

    def __init__(
        self,
        graph: Graph,
        programs: Program | Sequence[Program],
        *,
        skip_passes: Sequence[str] = (),
        **keywords: Unpack[CompileKeywords],
    ) -> None:
        listed = [programs] if isinstance(programs, Program) else _checks.items(programs, "programs")
        listed = [Program._check(program, f"programs[{i}]") for i, program in enumerate(listed)]
        options = compile_options(keywords)
        skipped = [
            _checks.text(name, "the name of a pass") for name in _checks.items(skip_passes, "skip_passes")
        ]
        engine, _ = call(_core.compile, Graph._check(graph, "graph"), listed, options, skipped)
        self._adopt(engine)

    def clone(self) -> "Engine":
        """Shares the plan and weights. Its variables start afresh, and nothing is bound or connected."""
        return Engine._of(self._core.clone())

    @property
    def inputs(self) -> list[TensorInfo]:
        """The name, shape and dtype of each input, in the order in which the Graph declared them."""
        return [TensorInfo(name, tuple(shape), np.dtype(dtype)) for name, shape, dtype in self._core.inputs()]

    @property
    def outputs(self) -> list[TensorInfo]:
        """The name, shape and dtype of each output, in the order in which the Graph declared them."""
        return [
            TensorInfo(name, tuple(shape), np.dtype(dtype)) for name, shape, dtype in self._core.outputs()
        ]

    def output_shape(self, name: str) -> tuple[int, ...]:
        """The shape of an output in the last run.

        If it has a length, `outputs` gives its capacity, and its elements lie densely at the front of the
        bound array.
        """
        with self._turn:
            return tuple(self._core.output_shape(_checks.text(name, "name")))

    def bind_input(self, name: str, array: ArrayLike) -> None:
        """Makes later runs read an input from `array`, in place."""
        self._bind(self._core.bind_input, name, f"input {name!r}", array)

    def bind_output(self, name: str, array: ArrayLike) -> None:
        """Makes later runs write an output to `array`, in place. It must not overlap another bound array."""
        if is_on_gpu(array) and not is_writeable(take(array, f"output {name!r}")):
            raise InputError(f"output {name!r} cannot be bound to an array that is read-only")
        self._bind(self._core.bind_output, name, f"output {name!r}", array)

    def connect(self, stream: str, end: ArrayLike | Callable[[Array], object]) -> None:
        """Gives a stream its other end.

        An array is used in place. It holds the elements of one or more transfers; each transfer takes the
        next part, from run to run, and the first follows the last.

        A function is called at each transfer, on the thread that runs, with a new array that it may keep.
        For `Program.receive` it fills that array in place. What it raises comes out of `run`.
        """
        _checks.text(stream, "stream")
        with self._turn:
            if callable(end):
                transfer = _transfer(stream, end)
                # Only weakly: the garbage collector could not see a cycle that passed through C++.
                self._core.connect_callback(stream, weakref.proxy(transfer))
                self._transfers[stream] = transfer
            else:
                self._core.connect_buffer(stream, in_place(end, f"the buffer of stream {stream!r}"))
                self._transfers.pop(stream, None)

    def read(self, name: str) -> Array:
        """A copy of the tensor named by `Graph.host_read`."""
        with self._turn:
            return self._core.read(_checks.text(name, "name"))

    def write(self, name: str, values: ArrayLike) -> None:
        """Fills the tensor named by `Graph.host_write`. `values` may have any shape of the right size."""
        with self._turn:
            self._core.write(_checks.text(name, "name"), as_dense(values, "values"))

    def run(self, program: int = 0) -> None:
        """Runs a program on the bound arrays.

        After an error the variables hold whatever had been written so far, and the Engine can run again.
        """
        with self._turn:
            self._ready_with_bindings().run(_position(program))

    def evaluate(self, inputs: Mapping[str, ArrayLike] | None = None, program: int = 0) -> dict[str, Array]:
        """Runs a program on `inputs` and returns new arrays. Bindings are neither used nor changed."""
        arrays = {
            _checks.text(name, "the name of an input").encode(): anywhere(value, f"input {name!r}", as_dense)
            for name, value in _checks.mapping({} if inputs is None else inputs, "inputs").items()
        }
        with self._turn:
            results = self._ready().evaluate(arrays, _position(program))
        return {name: results[name.encode()] for name, _, _ in self._core.outputs()}

    def profile(self, program: int = 0) -> list[StepProfile]:
        """Like `run`, but times each step."""
        with self._turn:
            return [StepProfile(*step) for step in self._ready_with_bindings().profile(_position(program))]

    def tile_profile(self) -> TileProfile:
        """The cycles and memory on the Graph's tile machine. Only the `model` device has them."""
        with self._turn:
            machine, steps, tile_bytes, overflows, cycles, summary, tile_cycles, html = (
                self._core.tile_profile()
            )
        return TileProfile(
            TileMachine(*machine),
            [TileStep(*step) for step in steps],
            tile_bytes,
            [Overflow(*overflow) for overflow in overflows],
            cycles,
            summary,
            tile_cycles,
            html,
        )

    def describe(self) -> str:
        """The steps and the memory that they use, as text. A diagnostic: the form may change."""
        return self._core.describe()

    def __copy__(self) -> "Engine":
        raise InputError("an Engine cannot be copied; `clone` makes another with fresh variables")

    @staticmethod
    def _of(core: _core.Engine) -> "Engine":
        engine = object.__new__(Engine)
        engine._adopt(core)
        return engine

    def _adopt(self, engine: _core.Engine) -> None:
        self._core = engine
        self._turn = _core.Lock(is_reentrant=False)
        self._transfers: dict[str, Callable[[Array, bool], None]] = {}
        self._bound_on_gpu: dict[str, object] = {}
        self._printer = _core.Printer(_print)
        engine.print_to(self._printer)

    def _bind(self, bind: Callable[[str, Array], None], name: str, port: str, array: ArrayLike) -> None:
        with self._turn:
            bind(_checks.text(name, "name"), anywhere(array, port, in_place))
            self._bound_on_gpu.pop(port, None)
            if is_on_gpu(array):
                self._bound_on_gpu[port] = array

    def _ready_with_bindings(self) -> _core.Engine:
        """The run must follow what other libraries have done to the bound arrays since the last."""
        for port, array in self._bound_on_gpu.items():
            take(array, port)
        return self._ready()

    def _ready(self) -> _core.Engine:
        """Under the lock. An earlier run may have raised while it printed."""
        self._printer.recover()
        return self._core


def _position(program: object) -> int:
    return _checks.integer(program, "program", _checks.SIZE)


def _print(lines: bytes) -> None:
    print(lines.decode(errors="backslashreplace"), end="")


def _transfer(stream: str, callback: Callable[[Array], object]) -> Callable[[Array, bool], None]:
    def transfer(array: Array, is_incoming: bool) -> None:
        result = callback(array)
        if is_incoming and isinstance(result, np.ndarray) and not np.may_share_memory(result, array):
            raise InputError(
                f"the callback of stream {stream!r} returned an array, which would be ignored; "
                "it must fill the one that it gets, as in `array[...] = values`"
            )

    return transfer
