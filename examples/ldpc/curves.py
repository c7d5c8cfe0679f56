"""Prints and plots the error rates of a channel code, and of surface codes with circuit noise.

It needs SciPy, stim and Matplotlib.

usage: python curves.py [CODE.alist|CODE.qc] [--decibels X...] [--frames N] [-o FILE]
"""

import argparse
from pathlib import Path

import codes
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from plait.bp import Decoder

NOISES = [0.001, 0.002, 0.004, 0.007, 0.01]
BATCH = 2000


def batches(frames: int) -> list[int]:
    return [min(BATCH, frames - done) for done in range(0, frames, BATCH)]


def frame_error_rate(decoder: Decoder, decibels: float, frames: int) -> float:
    rng = np.random.default_rng(1)
    received = (codes.noisy_zeros(decoder.shape, count, decibels, rng) for count in batches(frames))
    return sum(int(decoder.decode(llr).bits.any(axis=1).sum()) for llr in received) / frames


def logical_error_rate(distance: int, noise: float, shots: int) -> float:
    circuit = codes.surface_code(distance, noise)
    faults = codes.faults_of(circuit)
    decoder = Decoder(faults.detectors, osd=True)
    sampler = circuit.compile_detector_sampler(seed=1)
    errors = 0
    for count in batches(shots):
        syndromes, flips = sampler.sample(count, separate_observables=True)
        errors += faults.logical_errors(decoder.decode(faults.llr, syndromes).bits, flips)
    return errors / shots


def show(axes: Axes, name: str, places: list[float], rates: list[float]) -> None:
    print(f"{name:12}", *(f"{rate:9.2e}" for rate in rates), flush=True)
    axes.plot(places, [rate or np.nan for rate in rates], "o-", label=name)
    axes.legend()


def main() -> None:
    parser = argparse.ArgumentParser(description="The error rates of a channel code and of surface codes.")
    parser.add_argument("code", nargs="?", type=Path, help="by default, one of 648 bits and rate 1/2")
    parser.add_argument("--decibels", type=float, nargs="+", default=[0.5, 1, 1.5, 2, 2.5], help="Eb/N0")
    parser.add_argument("--frames", type=int, default=20_000, help="at each point")
    parser.add_argument("-o", dest="output", type=Path, default="error_rates.svg", help="the plot")
    args = parser.parse_args()
    if args.frames < 1:
        parser.error("--frames must be 1 or more")

    figure = Figure((10, 4), layout="constrained")
    channel, circuit = (figure.add_subplot(1, 2, place, yscale="log") for place in (1, 2))
    channel.set(xlabel="Eb/N0 (dB)", ylabel="frame error rate")
    circuit.set(xlabel="physical error rate", ylabel="logical errors in a shot", xscale="log")

    matrix = args.code or codes.channel_code(27, 12, [8] * 3 + [4] * 2 + [3] * 7)
    decoders = {"min-sum": Decoder(matrix), "sum-product": Decoder(matrix, "sum_product")}
    print(f"{'Eb/N0':12}", *(f"{each:9}" for each in args.decibels))
    for name, decoder in decoders.items():
        show(channel, name, args.decibels, [frame_error_rate(decoder, x, args.frames) for x in args.decibels])
    print(f"{'noise':12}", *(f"{each:9}" for each in NOISES))
    for distance in (3, 5):
        rates = [logical_error_rate(distance, noise, args.frames) for noise in NOISES]
        show(circuit, f"distance-{distance}", NOISES, rates)
    figure.savefig(args.output)
    print("wrote", args.output)


if __name__ == "__main__":
    main()
