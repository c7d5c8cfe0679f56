"""Heats a square plate along part of two edges, and writes its temperatures as a picture.

usage: python heat.py [FILE.pgm]
"""

import sys
from pathlib import Path

import numpy as np

import plait

SIDE, BAND_ROWS, STEPS = 128, 32, 4000
COLD, HOT = 20, 250  # temperatures, which are also the shades of grey in the picture


def diffuse(graph: plait.Graph, before: plait.Tensor, after: plait.Tensor) -> plait.ComputeSet:
    """One time step. Whole rows are contiguous, so each vertex works on the grids in place."""
    bands = graph.compute_set("diffuse")
    for begin in range(1, SIDE - 1, BAND_ROWS):
        end = min(begin + BAND_ROWS, SIDE - 1)
        band = bands.add(
            "Diffuse", before=before[begin - 1 : end + 1].flatten(), after=after[begin:end].flatten()
        )
        band.set("width", SIDE)
    return bands


def main() -> None:
    graph = plait.Graph()
    graph.add_codelets(Path(__file__).with_name("codelets.cpp"))
    start = graph.input("plate", np.float32, (SIDE, SIDE))
    even = graph.variable(np.float32, (SIDE, SIDE), "even")
    odd = graph.variable(np.float32, (SIDE, SIDE), "odd")

    # The two grids take turns, so nothing is copied from one step to the next.
    two_steps = plait.Program()
    two_steps.execute(diffuse(graph, even, odd))
    two_steps.execute(diffuse(graph, odd, even))

    program = plait.Program()
    program.copy(start, even)
    program.copy(start, odd)
    program.repeat(STEPS // 2, two_steps)
    graph.output("pixels", program.cast(program.round(even), np.uint8))

    plate = np.full((SIDE, SIDE), COLD, np.float32)
    heater = slice(SIDE // 4, 3 * SIDE // 4)
    plate[0, heater] = plate[heater, 0] = HOT
    pixels = plait.Engine(graph, program).evaluate({"plate": plate})["pixels"]

    path = Path(sys.argv[1] if len(sys.argv) > 1 else "heat.pgm")
    path.write_bytes(f"P5\n{SIDE} {SIDE}\n255\n".encode() + pixels.tobytes())
    print("wrote", path)


if __name__ == "__main__":
    main()
