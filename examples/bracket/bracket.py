"""A steel bracket in three-dimensional elasticity: assembled, solved, solved with a new rib, and drawn.

It is bolted to a wall, and a load hangs from the end of its shelf. The picture shows it bent, and coloured by
von Mises stress.
"""

import argparse
import itertools
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import plait

Array = NDArray[Any]

STEEL, ALUMINIUM, POISSON = 210e9, 69e9, 0.3  # Young's moduli are in pascals
LENGTH, LOAD = 0.12, 2000.0  # metres and newtons
CORNERS = np.array(list(itertools.product((0, 1), repeat=3)))


def strain_matrix(point: Array, side: float) -> Array:
    """From the 24 displacements of a cube's corners to the six strains at a point of it."""
    weights = np.where(CORNERS, point, 1 - point)
    slopes = [(2 * CORNERS[:, axis] - 1) * np.delete(weights, axis, 1).prod(1) / side for axis in range(3)]
    strains = np.zeros((6, 8, 3))
    for row, (i, j) in enumerate([(0, 0), (1, 1), (2, 2), (0, 1), (1, 2), (0, 2)]):
        strains[row, :, i], strains[row, :, j] = slopes[j], slopes[i]
    return strains.reshape(6, 24)


def hooke() -> Array:
    """From strains to stresses, for a Young's modulus of 1."""
    shear = 1 / (2 * (1 + POISSON))
    law = np.diag(shear * np.repeat([2.0, 1.0], 3))
    law[:3, :3] += 2 * shear * POISSON / (1 - 2 * POISSON)
    return law


class Bracket:
    """Cubes that make a plate on the wall, a shelf, and a rib under that."""

    def __init__(self, cells: int) -> None:
        x, y, z = (np.indices((cells, cells // 2, cells)) + 0.5) / cells
        is_rib = (abs(y - 0.25) < 0.07) & (z > x + 0.15) & (np.hypot(x - 0.3, z - 0.68) > 0.11)
        self.cubes = np.argwhere((x < 0.12) | (z > 0.88) | is_rib)
        self.side = LENGTH / cells
        lattice, nodes = np.unique(
            (self.cubes[:, None] + CORNERS).reshape(-1, 3), axis=0, return_inverse=True
        )
        self.points, self.nodes = self.side * lattice, nodes.reshape(-1, 8)
        self.unknowns = (3 * self.nodes[:, :, None] + np.arange(3)).reshape(-1, 24)
        self.is_free = np.repeat(lattice[:, 0] > 0, 3)
        self.tip = (lattice[:, 0] == cells) & (lattice[:, 2] == cells)
        self.is_rib = ((x > 0.12) & (z < 0.88))[tuple(self.cubes.T)]

    def stiffness(self, moduli: Array) -> plait.sparse.Matrix:
        """Given each cube's Young's modulus. The rows of the bolted nodes are those of the identity."""
        gauss = [strain_matrix(0.5 + (corner - 0.5) / np.sqrt(3), self.side) for corner in CORNERS]
        cube = sum(strains.T @ hooke() @ strains for strains in gauss) * self.side**3 / 8
        rows, columns = np.broadcast_arrays(self.unknowns[:, :, None], self.unknowns[:, None, :])
        values = np.where(
            self.is_free[rows] & self.is_free[columns], moduli[:, None, None] * cube, rows == columns
        )
        shape = (len(self.is_free), len(self.is_free))
        return plait.sparse.Matrix.from_triplets(rows.ravel(), columns.ravel(), values.ravel(), shape)

    def load(self) -> Array:
        return np.outer(self.tip / self.tip.sum(), [0, 0, -LOAD]).ravel()

    def von_mises(self, moduli: Array, displacements: Array) -> Array:
        law = hooke() @ strain_matrix(np.full(3, 0.5), self.side)
        stress = moduli * (law @ displacements[self.unknowns].T)
        differences = stress[:3] - np.roll(stress[:3], 1, axis=0)
        return np.asarray(np.sqrt((differences**2).sum(0) / 2 + 3 * (stress[3:] ** 2).sum(0)))

    def draw(self, displacements: Array, stress: Array) -> str:
        """As SVG, from below. The largest displacement is drawn as a twentieth of the length."""
        moved = self.points + displacements.reshape(-1, 3) * LENGTH / 20 / abs(displacements).max()
        screen = moved / LENGTH @ np.array([[400, -80], [-260, -130], [0, -420]]) + [170, 600]
        taken = set(map(tuple, self.cubes))
        faces = {(1, 0, 0): [4, 5, 7, 6], (0, 1, 0): [2, 3, 7, 6], (0, 0, -1): [0, 2, 6, 4]}
        shapes = []
        for cube in np.argsort(self.cubes @ [1, 1, -1]):
            hue = 240 * (1 - min(1, stress[cube] / np.quantile(stress, 0.99)))
            for shade, (normal, corners) in enumerate(faces.items()):
                if tuple(self.cubes[cube] + normal) not in taken:
                    outline = " ".join(f"{x:.1f},{y:.1f}" for x, y in screen[self.nodes[cube, corners]])
                    colour = f"hsl({hue:.0f},80%,{58 - 9 * shade}%)"
                    shapes.append(f'<polygon points="{outline}" fill="{colour}" stroke="{colour}"/>')
        return "\n".join(
            ['<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 620 640">', *shapes, "</svg>"]
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=Path("bracket.svg"))
    parser.add_argument("--cells", type=int, default=40, help="along the shelf")
    args = parser.parse_args()
    bracket = Bracket(args.cells)

    def solve(name: str, guess: Array | None = None) -> Array:
        solution = solver.solve(bracket.load(), guess)
        sag = -1e3 * solution.x[2::3][bracket.tip].mean()
        print(f"{name}: the tip sags by {sag:.5f} mm ({solution.iterations} iterations; {solution.note})")
        return solution.x

    moduli = np.full(len(bracket.cubes), STEEL)
    solver = plait.sparse.Solver(bracket.stiffness(moduli), precond="amg", coordinates=bracket.points)
    x = solve("steel")

    moduli[bracket.is_rib] = ALUMINIUM
    solver.update(bracket.stiffness(moduli), "refresh")
    x = solve("with an aluminium rib", x)

    stress = bracket.von_mises(moduli, x)
    args.output.write_text(bracket.draw(x, stress))
    print(f"wrote {args.output}: {len(x)} unknowns, and up to {stress.max() / 1e6:.0f} MPa")


if __name__ == "__main__":
    main()
