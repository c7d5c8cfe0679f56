import numpy as np
import scipy.sparse as sp
from scipy.spatial import Delaunay, cKDTree


def poisson(side, dimensions=2):
    line = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    matrix = line
    for _ in range(dimensions - 1):
        matrix = sp.kronsum(matrix, line)
    return sp.csr_array(matrix).sorted_indices()


def convection(side):
    drift = sp.diags_array([-0.6, 0.6], offsets=[-1, 0], shape=(side * side, side * side))
    return sp.csr_array(poisson(side) + drift).sorted_indices()


def scattered(rows, cols, per_row, seed=0):
    """`per_row` may be an array. Repeats are summed."""
    rng = np.random.default_rng(seed)
    row = np.repeat(np.arange(rows), per_row)
    entries = rng.standard_normal(len(row)), (row, rng.integers(0, cols, len(row)))
    return sp.csr_array(entries, shape=(rows, cols))


def vectors(*shape, dtype=np.float64, seed=1):
    rng = np.random.default_rng(seed)
    values = rng.standard_normal(shape)
    return (values + 1j * rng.standard_normal(shape) if np.dtype(dtype).kind == "c" else values).astype(dtype)


def residual(matrix, x, b):
    return np.linalg.norm(b - matrix @ x) / np.linalg.norm(b)


def stokes(side):
    """On a staggered grid, with one pressure left out. Also returns the field of each unknown."""
    slope, same = sp.diags_array([1.0, -1], offsets=[0, 1], shape=(side - 1, side)), sp.eye_array(side)
    across, along = poisson(side, 1), poisson(side - 1, 1)
    viscous = sp.block_diag([sp.kronsum(across, along), sp.kronsum(along, across)])
    divergence = sp.csr_array(sp.hstack([sp.kron(slope.T, same), sp.kron(same, slope.T)]))[1:]
    fields = np.repeat([0, 1, 2], [side * (side - 1), side * (side - 1), side * side - 1])
    return sp.csr_array(sp.block_array([[viscous, divergence.T], [divergence, None]])), fields


def lattice(*sides):
    """A free solid of springs between nearby points of a jittered lattice. Also returns the points."""
    points = np.indices(sides).reshape(len(sides), -1).T
    first, second = cKDTree(points).query_pairs(1.5, output_type="ndarray").T
    points = points + np.random.default_rng(0).uniform(-0.2, 0.2, points.shape)
    along, axes = points[second] - points[first], np.arange(len(sides))
    columns = np.hstack([len(sides) * ends[:, None] + axes for ends in (first, second)])
    stretch = sp.csr_array(
        (np.hstack([-along, along]).ravel(), columns.ravel(), np.arange(0, columns.size + 1, 2 * len(sides)))
    )
    return sp.csr_array(stretch.T @ stretch).sorted_indices(), points


def beam(*sides):
    """The same without the points at one end, which is thus clamped."""
    matrix, points = lattice(*sides)
    held = len(points) // sides[0]
    return matrix[held * len(sides) :][:, held * len(sides) :], points[held:]


def rigid_body_modes(points):
    turns = (
        [np.cross(axis, points) for axis in np.eye(3)]
        if points.shape[1] == 3
        else [points @ [[0, 1], [-1, 0]]]
    )
    shifts = [np.broadcast_to(axis, points.shape) for axis in np.eye(points.shape[1])]
    return np.column_stack([mode.ravel() for mode in shifts + turns])


def insulated(side):
    """Poisson's equation with Neumann's condition, whose null space is the constants."""
    matrix = poisson(side)
    return sp.csr_array(matrix - sp.diags_array(matrix.sum(axis=1)))


def triangles(side, contrast=1.0, stretch=1.0):
    """Linear elements on jittered points, with checkered conductivities and cells `stretch` times as long."""
    grid = np.indices((side, side)).reshape(2, -1).T
    is_inner = ((grid > 0) & (grid < side - 1)).all(axis=1)
    points = grid + np.random.default_rng(0).uniform(-0.3, 0.3, grid.shape) * is_inner[:, None]
    cells = Delaunay(points).simplices
    corners = (points * [stretch, 1])[cells]
    edges = np.roll(corners, 1, axis=1) - np.roll(corners, 2, axis=1)
    board = contrast ** np.random.default_rng(1).random((5, 5))
    weights = board[tuple((5 * points[cells].mean(axis=1) / side).astype(int).T)] / abs(
        np.linalg.det(edges[:, :2])
    )
    blocks = weights[:, None, None] * edges @ edges.swapaxes(1, 2)
    matrix = sp.csr_array((blocks.ravel(), (np.repeat(cells, 3, axis=1).ravel(), np.tile(cells, 3).ravel())))
    return matrix[is_inner][:, is_inner].sorted_indices()
