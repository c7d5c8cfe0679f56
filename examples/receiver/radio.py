"""The transmitter and the channel, in NumPy: coded 16-QAM on OFDM, through eight taps that fade quickly.

The fading leaks each carrier into all the others. The receiver is told what reaches the nearest few.

usage: radio.py FOLDER writes 2,000 frames there, for the receiver in C++.
"""

import functools
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

CARRIERS = 144
BITS = 4 * CARRIERS
FFT_SIZE = 160  # the other carriers are a guard band
TAPS = 8
DOPPLER = 0.25  # the largest shift, in carrier spacings
REACH = 2  # the neighbours on each side whose share of a carrier is known
UNIT = 10**-0.5  # each axis of a symbol is 1 or 3 times this, for a mean power of 1


@dataclass(frozen=True)
class Frames:
    bits: Array
    """What was sent: uint8 [frames, BITS]."""
    received: Array
    """complex64 [frames, CARRIERS + 2 REACH]."""
    channel: Array
    """complex64 [frames, CARRIERS, 2 REACH + 1]: at [f, k, d], from symbol k to `received[f, k + d]`."""
    noise: Array
    """float32 [frames]: the power of the noise, with the mean of the leaks from further off."""

    def lost(self, decoded: Array) -> Array:
        """Whether each frame has a wrong bit."""
        return np.asarray(np.any(decoded != self.bits, axis=1))

    def write(self, folder: Path) -> None:
        """Writes the bare elements of each array to a file of its name, and likewise the code's checks."""
        folder.mkdir(parents=True, exist_ok=True)
        for name, array in {**vars(self), "checks": parity_checks().astype(np.int64)}.items():
            array.tofile(folder / name)


@functools.cache
def parity_checks() -> Array:
    """The six bits of each check of a random (3,6) LDPC code, in which no two checks share two bits."""
    rng = np.random.default_rng(0)
    layers = [np.arange(BITS).reshape(-1, 6)]
    have_met = np.zeros((BITS, BITS), bool)
    while len(layers) < 3:
        have_met[layers[-1][:, :, None], layers[-1][:, None, :]] = True
        np.fill_diagonal(have_met, False)
        order = rng.permutation(BITS)
        layer = order.reshape(-1, 6)
        while clashes := np.flatnonzero(have_met[layer[:, :, None], layer[:, None, :]].any(2)).tolist():
            pair = [clashes[0], int(rng.integers(BITS))]
            order[pair] = order[pair[::-1]]
        layers.append(layer)
    return np.concatenate(layers)


@functools.cache
def _generator() -> Array:
    """A basis of the code, by Gauss-Jordan elimination modulo 2."""
    rows = np.zeros((len(parity_checks()), BITS), bool)
    np.put_along_axis(rows, parity_checks(), True, axis=1)
    pivots = []
    for i, row in enumerate(rows):
        pivots.append(row.argmax())
        rows[rows[:, pivots[-1]] & (np.arange(len(rows)) != i)] ^= row
    is_used = rows.any(axis=1)
    basis = np.eye(BITS, dtype=np.float32)
    basis[:, np.array(pivots)[is_used]] = rows[is_used].T
    return np.delete(basis, np.array(pivots)[is_used], axis=0)


def _fading(count: int, rng: np.random.Generator) -> Array:
    """Each tap's gain at each sample, by Clarke's model: rays that arrive from all sides.

    Each frame's taps are scaled to a power of 1, so the SNR is the frame's own.
    """
    rays = 8
    shifts = DOPPLER * np.cos(np.pi * (np.arange(rays) + 0.5) / rays)
    gains = _complex_noise(rng, (count, TAPS, rays), 1)
    taps = gains @ np.exp(2j * np.pi * np.outer(shifts, np.arange(FFT_SIZE)) / FFT_SIZE)
    return np.asarray(taps * np.sqrt(FFT_SIZE) / np.linalg.norm(taps, axis=(1, 2), keepdims=True))


def _complex_noise(rng: np.random.Generator, shape: tuple[int, ...], power: float) -> Array:
    return np.asarray(rng.normal(0, np.sqrt(power / 2), (*shape, 2)).view(complex)[..., 0])


def transmit(count: int, snr_db: float, rng: np.random.Generator) -> Frames:
    """Random code words, each through a channel of its own."""
    bits = rng.integers(2, size=(count, len(_generator()))).astype(np.float32) @ _generator() % 2
    # Each axis carries two bits: its sign, and whether it is an outer level.
    axes = UNIT * (1 - 2 * bits[:, 0::2]) * (1 + 2 * bits[:, 1::2])
    carriers = np.zeros((count, FFT_SIZE), complex)
    carriers[:, REACH : REACH + CARRIERS] = axes[:, 0::2] + 1j * axes[:, 1::2]

    taps, signal = _fading(count, rng), np.fft.ifft(carriers)
    # The cyclic prefix makes each delay a rotation.
    heard = np.sum([taps[:, delay] * np.roll(signal, delay, axis=1) for delay in range(TAPS)], axis=0)
    thermal = 10 ** (-snr_db / 10)
    received = np.fft.fft(heard) + _complex_noise(rng, heard.shape, thermal)

    spectra = np.fft.fft(taps, norm="forward")
    near = spectra[:, :, np.arange(-REACH, REACH + 1)]
    phases = np.exp(-2j * np.pi * np.outer(REACH + np.arange(CARRIERS), np.arange(TAPS)) / FFT_SIZE)
    far_leaks = np.sum(abs(spectra[:, :, REACH + 1 : -REACH]) ** 2, axis=(1, 2))
    return Frames(
        bits.astype(np.uint8),
        received[:, : CARRIERS + 2 * REACH].astype(np.complex64),
        (phases @ near).astype(np.complex64, order="C"),
        (thermal + far_leaks).astype(np.float32),
    )


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: radio.py FOLDER")
    transmit(2000, 12.5, np.random.default_rng(1)).write(Path(sys.argv[1]))
