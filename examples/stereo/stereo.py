"""Finds depth from two pictures as the likeliest labelling of a grid, and draws it: near is bright.

With no pictures, it makes a pair of random dots in which a disc floats over a square. It needs Pillow.
"""

import argparse
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

import plait

Array = NDArray[Any]

# A pixel pays for how unlike its match it is, and neighbours for how far their disparities differ. Both costs
# are capped, so that occlusions and the edges of objects are affordable.
DATA_WEIGHT, DATA_CAP = 0.07, 15
SMOOTHNESS_CAP = 1.7


def random_dots(height: int = 120, width: int = 160) -> tuple[Array, Array, Array]:
    """The left and right pictures, and the true disparities."""
    y, x = np.indices((height, width))
    truth = np.full((height, width), 2)
    truth[20:100, 30:110] = 6
    truth[np.hypot(y - 60, x - 100) < 28] = 11
    rng = np.random.default_rng(0)
    right = rng.uniform(0, 255, (height, width))
    return right[y, np.maximum(x - truth, 0)] + rng.normal(0, 4, right.shape), right, truth


def data_costs(left: Array, right: Array, labels: int) -> Array:
    """[height, width, labels]: a pixel at x on the left lies at x - disparity on the right."""
    columns = np.maximum(np.arange(left.shape[1])[:, None] - np.arange(labels), 0)
    costs: Array = DATA_WEIGHT * np.minimum(np.abs(left[:, :, None] - right[:, columns]), DATA_CAP)
    return costs


def match(costs: Array, iterations: int | None) -> plait.bp.Result:
    height, width, labels = costs.shape
    graph = plait.bp.FactorGraph()
    pixels = graph.add_variables(height * width, labels).reshape(height, width)
    for first, second in [(pixels[:, :-1], pixels[:, 1:]), (pixels[:-1], pixels[1:])]:
        graph.add_truncated_linear(np.stack([first.ravel(), second.ravel()], 1), slope=1, cap=SMOOTHNESS_CAP)
    solver = plait.bp.Solver(graph, task="map", method="trws", iterations=iterations)
    return solver.run(unaries=-costs.reshape(-1, labels))


def read_grey(path: str) -> Array:
    return np.asarray(Image.open(path).convert("L"), float)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pictures", nargs="*", metavar="LEFT RIGHT", help="a rectified pair")
    parser.add_argument("-o", "--output", default="depth.png")
    parser.add_argument("--labels", type=int, default=16, help="the number of disparities (default: 16)")
    parser.add_argument(
        "--iterations", type=int, help="(default: until the energy is within 1%% of the best)"
    )
    parser.add_argument("--truth", help="true disparities, scaled as the output is, and 0 where unknown")
    args = parser.parse_args()
    if len(args.pictures) not in (0, 2) or not 2 <= args.labels <= 256:
        parser.error("give two pictures or none, and from 2 to 256 labels")
    scale = 256 // args.labels

    truth = read_grey(args.truth) / scale if args.truth else None
    if args.pictures:
        left, right = map(read_grey, args.pictures)
    else:
        left, right, truth = random_dots()
    if left.shape != right.shape or (truth is not None and truth.shape != left.shape):
        parser.error("the pictures must be of one size")

    result = match(data_costs(left, right, args.labels), args.iterations)
    disparities = result.assignment.reshape(left.shape)
    energy, least = -np.log(10) * np.array([result.log10_score, result.log10_bound])
    Image.fromarray((scale * disparities).astype(np.uint8)).save(args.output)
    print(f"wrote {args.output} after {result.iterations} iterations")
    print(f"energy {energy:.0f}, and none is below {least:.0f}")
    if truth is not None:
        wrong = np.mean(np.abs(disparities - truth)[truth > 0] > 1)
        print(f"{wrong:.2%} of known pixels are off by more than 1")


if __name__ == "__main__":
    main()
