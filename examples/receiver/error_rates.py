"""Prints the receiver's frame error rate against SNR, with each stage switched off in turn, and plots it.

usage: python error_rates.py [-o FILE.svg] [--frames N] [--device NAME]
"""

import argparse
import math
from pathlib import Path

import numpy as np
import radio
from receiver import Receiver, Stages

SNRS_DB = (8, 10, 12, 14, 16, 18)
VARIANTS = {
    "no decoder": (Stages(decoder=False), "#68717c"),
    "no CG": (Stages(equaliser=False), "#c9303c"),
    "no network": (Stages(network=None), "#d9730d"),
    "no loop": (Stages(rounds=1), "#2a8a5a"),
    "all stages": (Stages(), "#2b6cb8"),
}


def plot(rates: dict[str, list[float]], frames: int) -> str:
    """SVG. A point at which no frame was lost is left out."""
    decades = max(math.ceil(math.log10(frames)), 1)

    def x(snr_db: float) -> float:
        return round(60 + 430 * (snr_db - SNRS_DB[0]) / (SNRS_DB[-1] - SNRS_DB[0]), 1)

    def y(rate: float) -> float:
        return round(40 - 280 * math.log10(rate) / decades, 1)

    def text(left: float, top: float, words: object, anchor: str = "start", colour: str = "#1c2128") -> str:
        return f'<text x="{left}" y="{top}" text-anchor="{anchor}" fill="{colour}">{words}</text>'

    shapes = ['<rect width="600" height="370" fill="white"/>', text(275, 360, "SNR (dB)", "middle")]
    shapes.append(text(60, 24, f"Frame error rate, of {frames:,} frames at each point"))
    for snr_db in SNRS_DB:
        shapes += [
            f'<path d="M{x(snr_db)} 40v280" stroke="#dde1e6"/>',
            text(x(snr_db), 338, snr_db, "middle"),
        ]
    for rate in (10.0**-power for power in range(decades + 1)):
        shapes += [
            f'<path d="M60 {y(rate)}h430" stroke="#dde1e6"/>',
            text(52, y(rate) + 4, f"{rate:g}", "end"),
        ]
    for row, (name, (_, colour)) in enumerate(VARIANTS.items()):
        points = [(x(snr_db), y(rate)) for snr_db, rate in zip(SNRS_DB, rates[name], strict=True) if rate > 0]
        path = " ".join(f"{left},{top}" for left, top in points)
        shapes.append(f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="2"/>')
        shapes += [f'<circle cx="{left}" cy="{top}" r="3" fill="{colour}"/>' for left, top in points]
        shapes.append(text(504, 48 + 22 * row, name, colour=colour))
    head = '<svg xmlns="http://www.w3.org/2000/svg" width="600" height="370" style="font: 13px sans-serif">'
    return "\n".join([head, *shapes, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description="The radio receiver's frame error rates.")
    parser.add_argument("-o", dest="output", type=Path, default="receiver.svg", help="the plot")
    parser.add_argument("--frames", type=int, default=1000, help="at each SNR")
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()
    if args.frames < 1:
        parser.error("--frames must be 1 or more")

    receivers = {name: Receiver(stages, args.device) for name, (stages, _) in VARIANTS.items()}
    rates: dict[str, list[float]] = {name: [] for name in VARIANTS}
    rng = np.random.default_rng(1)
    print("SNR (dB)", *(f"{name:>11}" for name in VARIANTS))
    for snr_db in SNRS_DB:
        lost = dict.fromkeys(VARIANTS, 0)
        for done in range(0, args.frames, 1000):
            frames = radio.transmit(min(args.frames - done, 1000), snr_db, rng)
            for name, receiver in receivers.items():
                lost[name] += int(frames.lost(receiver(frames)[0]).sum())
        for name, count in lost.items():
            rates[name].append(count / args.frames)
        print(f"{snr_db:8}", *(f"{rates[name][-1]:11.4f}" for name in VARIANTS), flush=True)
    args.output.write_text(plot(rates, args.frames))
    print("wrote", args.output)


if __name__ == "__main__":
    main()
