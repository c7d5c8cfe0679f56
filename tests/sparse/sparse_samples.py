import numpy as np
import scipy.sparse as sp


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
