"""Parity-check matrices to decode: of a channel code, and of a quantum circuit's noise."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
import stim
from numpy.typing import NDArray

Array = NDArray[Any]


def ones_at(rows: Array, columns: Array, shape: tuple[int, int]) -> scipy.sparse.csr_matrix:
    return scipy.sparse.csr_matrix((np.ones(len(rows), np.uint8), (rows, columns)), shape)


def channel_code(size: int, rows: int, degrees: list[int]) -> scipy.sparse.csr_matrix:
    """A quasi-cyclic code in the manner of Wi-Fi's, with no cycle of length 4.

    Args:
        size: Of each block.
        rows: Of blocks. As many columns of blocks hold the parity bits, in a staircase.
        degrees: The number of checks on the bits of each column of data.
    """
    rng = np.random.default_rng(0)
    base = np.full((rows, rows + len(degrees)), -1)
    base[[0, rows // 2, -1], 0] = 1, 0, 1
    for column in range(1, rows):
        base[column - 1 : column + 1, column] = 0
    for column, degree in enumerate(degrees, rows):
        for row in np.argsort((base >= 0).sum(axis=1) + rng.random(rows))[:degree]:
            closing = (base[:, [column]] - base + base[row]) % size
            taken = closing[(base[:, [column]] >= 0) & (base >= 0) & (base[row] >= 0)]
            base[row, column] = rng.choice(np.setdiff1d(np.arange(size), taken))
    i, j = (index[:, None] for index in np.nonzero(base >= 0))
    k = np.arange(size)
    shape = rows * size, base.shape[1] * size
    return ones_at((i * size + k).ravel(), (j * size + (k + base[i, j]) % size).ravel(), shape)


def noisy_zeros(shape: tuple[int, int], frames: int, decibels: float, rng: np.random.Generator) -> Array:
    """The LLRs of the word of zeros, which stands for all, sent by BPSK at this Eb/N0."""
    checks, bits = shape
    mean = 4 * (1 - checks / bits) * 10 ** (decibels / 10)
    return np.asarray(mean + (2 * mean) ** 0.5 * rng.standard_normal((frames, bits), np.float32))


def surface_code(distance: int, noise: float) -> stim.Circuit:
    """A memory of as many rounds as its distance, in which every operation fails with this probability."""
    return stim.Circuit.generated(
        "surface_code:rotated_memory_z",
        distance=distance,
        rounds=distance,
        after_clifford_depolarization=noise,
        before_round_data_depolarization=noise,
        before_measure_flip_probability=noise,
        after_reset_flip_probability=noise,
    )


class Faults(NamedTuple):
    """A column for each way in which a circuit can fail."""

    detectors: scipy.sparse.csr_matrix
    observables: scipy.sparse.csr_matrix
    llr: Array

    def logical_errors(self, bits: Array, flips: Array) -> int:
        """The shots in which the faults that a decoder has found flip other observables than the true did."""
        return int(np.any(bits @ self.observables.T % 2 != flips, axis=1).sum())


def faults_of(circuit: stim.Circuit) -> Faults:
    chances: dict[tuple[stim.DemTarget, ...], float] = {}
    for error in circuit.detector_error_model(flatten_loops=True).flattened():
        if error.type == "error":
            chances[tuple(error.targets_copy())] = error.args_copy()[0]

    def matrix(is_detector: bool, rows: int) -> scipy.sparse.csr_matrix:
        places = [
            (target.val, column)
            for column, targets in enumerate(chances)
            for target in targets
            if target.is_relative_detector_id() == is_detector
        ]
        row, column = np.array(places, int).reshape(-1, 2).T
        return ones_at(row, column, (rows, len(chances)))

    p = np.array(list(chances.values()))
    return Faults(
        matrix(True, circuit.num_detectors), matrix(False, circuit.num_observables), np.log(1 / p - 1)
    )
