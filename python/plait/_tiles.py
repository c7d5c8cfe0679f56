"""Tile machines, and what the `model` device reports about them."""

import numbers
from dataclasses import dataclass, field

from plait import _checks, _core
from plait._errors import InputError


@dataclass(frozen=True)
class TileMachine:
    """Many small processors, each with its own memory, that compute and exchange data by turns.

    The `model` device estimates what a program would cost on one. Others check mappings, and ignore them.
    """

    __module__ = "plait"

    tiles: int = 1472
    bytes_per_tile: int = 624 << 10
    clock_hz: float = 1330e6
    workers: int = 6
    """Hardware threads on each tile, which take turns cycle by cycle."""
    exchange_bytes_per_cycle: int = 4
    """That a tile can send, and also receive."""
    sync_cycles: int = 150
    """The least that a barrier of all tiles costs."""

    @staticmethod
    def mk2() -> "TileMachine":
        """1472 tiles of 624 KiB at 1330 MHz: the default."""
        return TileMachine()

    @staticmethod
    def mk1() -> "TileMachine":
        """1216 tiles of 256 KiB at 1600 MHz."""
        return TileMachine(*_core.mk1())


@dataclass(frozen=True)
class TileStep:
    """A step of a program. Its cycles are for one run."""

    kernel: str
    """A diagnostic, which may change."""
    label: str
    runs: int
    """Since the Engine was made."""
    compute_cycles: int
    exchange_cycles: int
    sync_cycles: int


@dataclass(frozen=True)
class Overflow:
    """A variable's share of a tile that needs more memory than it has."""

    tile: int
    variable: str
    bytes: int


@dataclass(frozen=True)
class TileProfile:
    machine: TileMachine
    steps: list[TileStep]
    tile_bytes: list[int]
    overflows: list[Overflow]
    """By tile, and the largest first."""
    cycles: int
    """Of all runs so far."""
    summary: str
    """All of it for people to read, in the sections Target, Graph, Memory Usage and Execution."""
    tile_cycles: list[int]
    """For each tile, the cycles that it has spent computing in all runs so far."""
    html: str = field(repr=False)
    """A self-contained page that shows how work and memory are balanced over the tiles."""


def check_machine(machine: object) -> tuple[int, int, float, int, int, int]:
    """The machine in the form that the extension takes."""
    if not isinstance(machine, TileMachine):
        raise InputError(f"machine must be a plait.TileMachine, not {type(machine).__name__}")
    if not isinstance(machine.clock_hz, numbers.Real):
        raise InputError(f"clock_hz must be a number, not {machine.clock_hz!r}")
    return (
        _checks.integer(machine.tiles, "tiles", _checks.INT),
        _checks.integer(machine.bytes_per_tile, "bytes_per_tile", _checks.SIZE),
        float(machine.clock_hz),
        _checks.integer(machine.workers, "workers", _checks.INT),
        _checks.integer(machine.exchange_bytes_per_cycle, "exchange_bytes_per_cycle", _checks.INT),
        _checks.integer(machine.sync_cycles, "sync_cycles", _checks.INT),
    )
