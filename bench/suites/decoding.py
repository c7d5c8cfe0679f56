"""Decoding with early stopping, from float LLRs to bits: channel codes, and surface codes with circuit noise.

A row's difference is by how many standard deviations Plait loses more frames than the peer.
"""

import functools
from dataclasses import dataclass

import numpy as np

import plait
from bench import peers
from bench.harness import Array, Table, Work, race
from bench.ldpc_example import codes

MAX_ITER = 30
MOST_DEVIATIONS = 2


@dataclass(frozen=True)
class Channel:
    size: int
    rows: int
    degrees: list[int]
    decibels: float
    frames: int
    is_shuffled: bool = False
    """Whether the bits are in an order that hides the code's structure, as in a random code."""


CHANNELS = {
    "ldpc-648-rate-1/2": Channel(27, 12, [8] * 3 + [4] * 2 + [3] * 7, 2.0, 2048),
    "ldpc-1944-rate-5/6": Channel(81, 4, [4] * 9 + [3] * 11, 3.6, 1024),
    "ldpc-8000-shuffled": Channel(200, 20, [6] * 6 + [3] * 14, 1.6, 256, is_shuffled=True),
    "ldpc-64800-shuffled": Channel(360, 90, [8] * 36 + [3] * 54, 1.4, 64, is_shuffled=True),
}
# The distance, the noise and the shots.
CIRCUITS = {
    "surface-3-noise-0.001": (3, 0.001, 20_000),
    "surface-3-noise-0.005": (3, 0.005, 10_000),
    "surface-5-noise-0.001": (5, 0.001, 2000),
    "surface-5-noise-0.005": (5, 0.005, 1000),
}
ROWS = [*CHANNELS, *CIRCUITS]


def excess(losses: list[int]) -> float:
    ours, best = losses[0], min(losses[1:], default=losses[0])
    return float(max(ours - best, 0) / max(ours + best, 1) ** 0.5)


def in_batches(decoder: plait.bp.Decoder, llr: Array, size: int) -> Work:
    if size == len(llr):
        return lambda: decoder.decode(llr).bits
    return lambda: np.concatenate(
        [decoder.decode(llr[at : at + size]).bits for at in range(0, len(llr), size)]
    )


def run_channels(rows: list[str], threads: int) -> bool:
    others = peers.able_to("min_sum")
    table = Table("LDPC frame (us)", threads, ["Plait", *(peer.NAME for peer in others)])
    for name in rows:
        row, rng = CHANNELS[name], np.random.default_rng(1)
        matrix = codes.channel_code(row.size, row.rows, row.degrees)
        if row.is_shuffled:
            matrix = matrix[:, rng.permutation(matrix.shape[1])].sorted_indices()
        llr = codes.noisy_zeros(matrix.shape, row.frames, row.decibels, rng)
        decoder = plait.bp.Decoder(matrix, max_iter=MAX_ITER, threads=threads)
        ours = [in_batches(decoder, llr, size) for size in (row.frames, 1)]
        times, answers = race([*ours, *(peer.min_sum(matrix, llr, MAX_ITER) for peer in others)], 0.3)
        together, alone, *theirs = (1e6 * seconds / row.frames for seconds in times)
        losses = [int(bits.any(axis=1).sum()) for bits in answers[1:]]
        note = f"{matrix.shape[1] / together:.0f} Mb/s; {alone:.3g} us alone; lost {losses} of {row.frames}"
        table.record(name, [together, *theirs], excess(losses), MOST_DEVIATIONS, note)
    table.summarize()
    return table.agreed


def run_circuits(rows: list[str], threads: int) -> bool:
    """A peer is timed at order 0, and its errors are counted at order 7 too."""
    others = peers.able_to("ordered_statistics")
    table = Table("BP+OSD shot (us)", threads, ["Plait", *(peer.NAME for peer in others)])
    for name in rows:
        distance, noise, shots = CIRCUITS[name]
        circuit = codes.surface_code(distance, noise)
        faults = codes.faults_of(circuit)
        detected, flips = circuit.compile_detector_sampler(seed=1).sample(shots, separate_observables=True)
        syndromes = detected.astype(np.uint8)
        decoder = plait.bp.Decoder(faults.detectors, max_iter=MAX_ITER, osd=True, threads=threads)
        quick, thorough = (
            [peer.ordered_statistics(faults.detectors, faults.llr, MAX_ITER, order) for peer in others]
            for order in (0, 7)
        )
        ours = functools.partial(decode_shots, decoder, faults.llr, syndromes)
        times, answers = race([ours, *(functools.partial(decode, syndromes) for decode in quick)], 0.3)
        answers += [decode(syndromes) for decode in thorough]
        errors = [faults.logical_errors(bits, flips) for bits in answers]
        costs = [1e6 * seconds / shots for seconds in times]
        table.record(name, costs, excess(errors), MOST_DEVIATIONS, f"logical errors {errors} in {shots}")
    table.summarize()
    return table.agreed


def decode_shots(decoder: plait.bp.Decoder, llr: Array, syndromes: Array) -> Array:
    return np.asarray(decoder.decode(llr, syndromes).bits)


def run(rows: list[str], threads: int) -> bool:
    parts = [(run_channels, set(CHANNELS)), (run_circuits, set(CIRCUITS))]
    verdicts = [part(own, threads) for part, known in parts if (own := [row for row in rows if row in known])]
    return all(verdicts)
