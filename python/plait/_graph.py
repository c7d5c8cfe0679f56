from collections.abc import Callable, Sequence

from numpy.typing import DTypeLike

from plait import _checks, _core
from plait._arrays import ArrayLike, as_dense, dtype_name
from plait._codelets import codelet_options
from plait._compute_set import ComputeSet
from plait._handle import Handle
from plait._tensor import Tensor
from plait._tiles import TileMachine, check_machine


class Graph(Handle[_core.Graph]):
    """The tensors, codelets and compute sets of a computation.

    Args:
        machine: What tile numbers refer to, and the `model` device models. By default `TileMachine.mk2()`.
    """

    __module__ = "plait"

    def __init__(self, machine: TileMachine | None = None) -> None:
        self._core = _core.Graph() if machine is None else _core.Graph(check_machine(machine))
        self._lock = _core.Lock(is_reentrant=True)

    @property
    def machine(self) -> TileMachine:
        return TileMachine(*self._core.machine())

    def variable(self, dtype: DTypeLike, shape: _checks.Integers, name: str = "") -> Tensor:
        """A tensor that is zero at first, and keeps its value from run to run. The name is for messages."""
        shape = _checks.integers(shape, "shape")
        return self._tensor(_core.Graph.variable, dtype_name(dtype), shape, _checks.text(name, "name"))

    def input(self, name: str, dtype: DTypeLike, shape: _checks.Integers) -> Tensor:
        """A tensor whose elements the caller gives to an Engine under `name`."""
        shape = _checks.integers(shape, "shape")
        return self._tensor(_core.Graph.input, _checks.text(name, "name"), dtype_name(dtype), shape)

    def constant(self, value: ArrayLike, name: str = "") -> Tensor:
        """A copy of `value` as it is now."""
        return self._tensor(_core.Graph.constant, as_dense(value, "value"), _checks.text(name, "name"))

    def arange(self, start: int, stop: int | None = None, step: int = 1) -> Tensor:
        """An int64 constant with the integers of `range(start, stop, step)`, or of `range(start)`."""
        if stop is None:
            start, stop = 0, start
        bounds = _checks.integer(start, "start"), _checks.integer(stop, "stop")
        return self._tensor(_core.Graph.arange, *bounds, _checks.integer(step, "step"))

    def output(self, name: str, value: Tensor) -> None:
        """Hands `value` to the caller under `name` at the end of each run."""
        self._call(_core.Graph.output, _checks.text(name, "name"), Tensor._check(value, "value"))

    def host_read(self, name: str, tensor: Tensor) -> None:
        """Lets `Engine.read` reach `tensor` under `name`, between runs."""
        self._call(_core.Graph.host_read, _checks.text(name, "name"), Tensor._check(tensor, "tensor"))

    def host_write(self, name: str, tensor: Tensor) -> None:
        """Lets `Engine.write` reach `tensor` under `name`, between runs."""
        self._call(_core.Graph.host_write, _checks.text(name, "name"), Tensor._check(tensor, "tensor"))

    def add_codelets(self, file: _checks.Path, *, flags: Sequence[str] = (), checked: bool = False) -> None:
        """Compiles the vertex classes in a C++ file, or loads those that `compile_codelets` has compiled.

        Args:
            flags: Arguments for the C++ compiler, one to an entry, such as "-DSIZE=4". No shell sees them.
            checked: Makes an index outside a Vector an error at run time, at some cost in speed.
        """
        self._call(
            _core.Graph.add_codelets, _checks.path(file, "add_codelets"), codelet_options(flags, checked)
        )

    def add_codelet_source(self, source: str, *, flags: Sequence[str] = (), checked: bool = False) -> None:
        """Like `add_codelets`, from the text of a C++ file."""
        self._call(
            _core.Graph.add_codelet_source, _checks.text(source, "source"), codelet_options(flags, checked)
        )

    def compute_set(self, name: str = "") -> ComputeSet:
        """A set with no vertices yet. The name is for messages and profiles."""
        return ComputeSet._of(self._call(_core.Graph.compute_set, _checks.text(name, "name")), self._lock)

    def set_tile(self, tensor: Tensor, tile: int) -> None:
        """Places the elements of any view on a tile. A later call overrides an earlier one."""
        tile = _checks.integer(tile, "tile", _checks.INT)
        self._call(_core.Graph.set_tile, Tensor._check(tensor, "tensor"), tile)

    def map_linearly(self, tensor: Tensor, least_per_tile: int = 1, grain: int = 1) -> None:
        """Spreads the elements evenly over the first tiles, in order.

        Each tile but the last gets a whole multiple of `grain`, and at least `least_per_tile`.
        """
        sizes = _checks.integer(least_per_tile, "least_per_tile"), _checks.integer(grain, "grain")
        self._call(_core.Graph.map_linearly, Tensor._check(tensor, "tensor"), *sizes)

    def tile_mapping(self, tensor: Tensor) -> list[list[range]]:
        """For each tile, the row-major positions that lie on it. Elements that have no tile are left out."""
        tiles = self._call(_core.Graph.tile_mapping, Tensor._check(tensor, "tensor"))
        return [[range(begin, end) for begin, end in tile] for tile in tiles]

    def _tensor(self, method: Callable[..., _core.Tensor], *arguments: object) -> Tensor:
        return Tensor._of(self._call(method, *arguments), self._lock)
