"""A Newton step in the transient analysis of a chip, by modified nodal analysis."""

import numpy as np
import scipy.sparse

from bench.harness import Array
from bench.simulations import reference
from bench.simulations.system import System

TIME_STEP = 1e-11
SUPPLY_VOLTS = 1.2
DOMAINS = 4
LEAVING = 0.6
"""The chance that a wire which leaves a module leaves its parent too. It makes Rent's exponent about 1/4."""
GROUND, VOLTAGE, CURRENT = 0, 0, 1


class _Netlist:
    """Each method stamps an array of devices. The first unknown is the ground, which the system omits."""

    def __init__(self) -> None:
        self.rng = np.random.default_rng(0)
        self._field = [VOLTAGE]
        self._entries: list[Array] = []
        self._sources: list[Array] = []

    def unknowns(self, count: int, field: int = VOLTAGE) -> Array:
        self._field += [field] * count
        return np.arange(len(self._field) - count, len(self._field))

    def between(self, least: float, most: float, count: int) -> Array:
        return np.exp(self.rng.uniform(np.log(least), np.log(most), count))

    def _stamp(self, rows: tuple[Array, Array], columns: tuple[Array, Array], values: Array) -> None:
        for i, j in np.ndindex(2, 2):
            self._entries.append(np.array([rows[i], columns[j], values if i == j else -values]))

    def conductance(self, a: Array, b: Array, siemens: Array) -> None:
        self._stamp((a, b), (a, b), siemens)

    def capacitor(self, a: Array, b: Array, farads: Array) -> None:
        """Backward Euler makes it a conductance, and a current for the charge that it had."""
        self.conductance(a, b, farads / TIME_STEP)
        current = farads / TIME_STEP * self.rng.uniform(0, SUPPLY_VOLTS, len(a))
        self._sources += [np.array([a, current]), np.array([b, -current])]

    def transistor(self, drain: Array, gate: Array, source: Array) -> None:
        """Linearised, somewhere between off and on."""
        count = len(drain)
        self._stamp((drain, source), (gate, source), self.between(1e-9, 5e-4, count))
        self.conductance(drain, source, self.between(1e-9, 5e-4, count))
        self.capacitor(gate, source, self.between(1e-16, 5e-16, count))

    def voltage_source(self, plus: Array, volts: float, control: Array | None = None) -> None:
        """To the ground. With a control, it adds the voltage there."""
        ones, ground = np.ones(len(plus)), np.full(len(plus), GROUND)
        branch = self.unknowns(len(plus), CURRENT)
        self._stamp((plus, ground), (branch, ground), ones)
        self._stamp((branch, ground), (plus, ground if control is None else control), ones)
        self._sources.append(np.array([branch, volts * ones]))

    def system(self) -> System:
        rows, columns, values = np.concatenate(self._entries, axis=1)
        matrix = scipy.sparse.csr_array((values, (rows.astype(int), columns.astype(int))))
        places, amounts = np.concatenate(self._sources, axis=1)
        b = np.bincount(places.astype(int), amounts, len(self._field))
        return reference.solved(matrix[1:, 1:], "general", b[1:], np.array(self._field[1:]))


def _drivers(gates: int, rng: np.random.Generator) -> Array:
    """For each gate, another. Modules are runs of 2, 4, 8... gates, and most wires stay in small ones."""
    half = 2 ** np.minimum(rng.geometric(1 - LEAVING, gates) - 1, gates.bit_length() - 1)
    return np.asarray((np.arange(gates) ^ (half + rng.integers(half))) % gates)


def circuit(scale: float) -> System:
    """NAND gates and their RC wires, on a few supply nets. The fields are voltages and branch currents."""
    gates = round(33_400 * scale**2)
    chip = _Netlist()
    rails = []
    for volts in (SUPPLY_VOLTS, 0):
        pins, nets = chip.unknowns(DOMAINS), chip.unknowns(DOMAINS)
        chip.voltage_source(pins, volts)
        chip.conductance(pins, nets, chip.between(5, 20, DOMAINS))
        rails.append(nets[np.arange(gates) * DOMAINS // gates])
    high, low = rails

    output, stack, wire = chip.unknowns(3 * gates).reshape(gates, 3).T
    first, second = (wire[_drivers(gates, chip.rng)] for _ in range(2))
    chip.transistor(output, first, high)
    chip.transistor(output, second, high)
    chip.transistor(output, first, stack)
    chip.transistor(stack, second, low)
    for node in (output, stack, wire):
        chip.capacitor(node, np.full(gates, GROUND), chip.between(1e-15, 1e-14, gates))

    # One wire in 80 is driven through an ideal buffer.
    start = output.copy()
    start[::80] = chip.unknowns(len(output[::80]))
    chip.voltage_source(start[::80], 0, control=output[::80])
    chip.conductance(start, wire, chip.between(1e-3, 1, gates))
    return chip.system()
