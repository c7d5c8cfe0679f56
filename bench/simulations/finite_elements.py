"""Systems that scikit-fem assembles. Each function takes a factor on the cells along each side of its mesh.

A symmetric matrix is left as assembly makes it, which may be symmetric only to rounding.
"""

import dataclasses
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse
import skfem as fem  # type: ignore[import-not-found, import-untyped, unused-ignore]
from scipy.sparse.csgraph import reverse_cuthill_mckee

from bench.harness import Array
from bench.matrices import Csr, canonical
from bench.simulations import meshes, reference
from bench.simulations.system import Kind, System, grounded, row_of_each_entry, with_values

Basis: TypeAlias = Any
Mesh: TypeAlias = Any
Coefficient: TypeAlias = Array | float
"""A constant, or a value at each quadrature point."""

VACUUM_PERMITTIVITY = 8.854e-12


def _mesh(scale: float, *cells: int) -> Mesh:
    points, simplices = meshes.box(*(scale * count for count in cells))
    return (fem.MeshTri if len(cells) == 2 else fem.MeshTet)(points.T.copy(), simplices.T.copy())


def _linear(mesh: Mesh) -> Basis:
    return fem.Basis(mesh, mesh.elem())


def _places(basis: Basis) -> Array:
    """Of the quadrature points, by axis, cell and point."""
    return np.asarray(basis.global_coordinates())


def _dot(u: Array, v: Array) -> Array:
    return np.asarray(np.einsum("i...,i...", u, v))


def _stiffness(basis: Basis, conductivity: Coefficient = 1.0) -> Csr:
    return fem.BilinearForm(lambda u, v, _: conductivity * _dot(u.grad, v.grad)).assemble(basis)


def _mass(basis: Basis) -> Csr:
    return fem.BilinearForm(lambda u, v, _: u * v).assemble(basis)


def _load(basis: Basis, density: Coefficient = 1.0) -> Array:
    return np.asarray(fem.LinearForm(lambda v, _: density * v).assemble(basis))


def _spot(places: Array, x: float, y: float, radius: float) -> Array:
    return np.asarray(np.exp(-((places[0] - x) ** 2 + (places[1] - y) ** 2) / radius**2))


def _side(basis: Basis, axis: int, at: float) -> Array:
    """The unknowns on a side of the box."""
    return np.asarray(basis.get_dofs(lambda x: x[axis] == at).all())


def _boundary(basis: Basis) -> Array:
    return np.asarray(basis.get_dofs().all())


def _mask(size: int, chosen: Array) -> Array:
    return np.isin(np.arange(size), chosen)


def _condensed(matrix: Csr, kind: Kind, b: Array, fixed: Array, field: Array | None = None) -> System:
    """Without the unknowns that are fixed at zero."""
    free = ~_mask(len(b), fixed)
    return reference.solved(matrix[free][:, free], kind, b[free], None if field is None else field[free])


def _diffusion(basis: Basis, conductivity: Coefficient = 1.0) -> System:
    return _condensed(_stiffness(basis, conductivity), "definite", _load(basis), _boundary(basis))


def _renumbered(system: System) -> System:
    """Mixes the unknowns of edges with those of vertices, so that a block of rows is a region of the mesh."""
    order = reverse_cuthill_mckee(system.matrix, symmetric_mode=True)
    matrix = canonical(system.matrix[order][:, order])
    return System(matrix, system.kind, system.b[order], system.x[order], system.field[order])


def p1_2d(scale: float) -> System:
    return _diffusion(_linear(_mesh(scale, 400, 400)))


def p2_2d(scale: float) -> System:
    return _renumbered(_diffusion(fem.Basis(_mesh(scale, 160, 160), fem.ElementTriP2())))


def p1_3d(scale: float) -> System:
    return _diffusion(_linear(_mesh(scale, 31, 31, 31)))


def p2_3d(scale: float) -> System:
    return _renumbered(_diffusion(fem.Basis(_mesh(scale, 15, 15, 15), fem.ElementTetP2(), intorder=2)))


def jumps(scale: float) -> System:
    """A board of 8 x 8 materials, whose conductivities span six orders of magnitude."""
    basis = _linear(_mesh(scale, 316, 316))
    materials = 10 ** np.random.default_rng(0).uniform(0, 6, (8, 8))
    squares = (8 * _places(basis).mean(axis=2, keepdims=True)).astype(int)
    return _diffusion(basis, materials[tuple(squares)])


def anisotropy(scale: float) -> System:
    """It conducts 1,000 times better along fibres that lie at 30 degrees."""
    basis = _linear(_mesh(scale, 316, 316))
    fibre = np.array([np.cos(np.pi / 6), np.sin(np.pi / 6)])
    along = fem.BilinearForm(lambda u, v, _: _dot(fibre, u.grad) * _dot(fibre, v.grad)).assemble(basis)
    return _condensed(_stiffness(basis) + 999 * along, "definite", _load(basis), _boundary(basis))


def stretched(scale: float) -> System:
    """A boundary layer, whose cells at the wall are about 400 times as long as they are high."""
    mesh = _mesh(scale, 316, 316)
    return _diffusion(_linear(mesh.morphed(None, lambda p: np.expm1(8 * p[1]) / np.expm1(8))))


def neumann(scale: float) -> System:
    """A source and a sink in an insulated square. The matrix is singular."""
    basis = _linear(_mesh(scale, 316, 316))
    source, sink = (_load(basis, _spot(_places(basis), x, y, 0.1)) for x, y in [(0.2, 0.3), (0.7, 0.8)])
    matrix = canonical(_stiffness(basis))
    tied = reference.solved(grounded(matrix), "definite", source / source.sum() - sink / sink.sum())
    return dataclasses.replace(tied, matrix=matrix, x=tied.x - tied.x.mean(), floats=True)


def _boundary_values(basis: Basis) -> Array:
    x, y = basis.doflocs
    return np.asarray(np.sin(3 * x) + y)


def penalty(scale: float) -> System:
    """Boundary values are imposed by 1e30 on the diagonal, as FreeFEM does."""
    basis = _linear(_mesh(scale, 316, 316))
    weights = 1e30 * _mask(basis.N, _boundary(basis))
    matrix = _stiffness(basis) + scipy.sparse.diags_array(weights)
    return reference.solved(matrix, "definite", _load(basis, 10.0) + weights * _boundary_values(basis))


def zeroed_rows(scale: float) -> System:
    """Boundary rows become those of the identity, with their zeros stored. The columns stay."""
    basis = _linear(_mesh(scale, 499, 499))
    fixed = _mask(basis.N, _boundary(basis))
    matrix = canonical(_stiffness(basis))
    rows = row_of_each_entry(matrix)
    matrix = with_values(matrix, np.where(fixed[rows], matrix.indices == rows, matrix.data))
    return reference.solved(matrix, "general", np.where(fixed, _boundary_values(basis), _load(basis, 10.0)))


def many_loads(scale: float) -> System:
    """Poisson's equation, with a source at each of 64 places in turn."""
    basis = _linear(_mesh(scale, 244, 244))
    centres = np.random.default_rng(0).uniform(0.1, 0.9, (64, 2))
    sources = np.stack([_spot(basis.doflocs, x, y, 0.05) + 1e-3 for x, y in centres], axis=1)
    return _condensed(_stiffness(basis), "definite", _mass(basis) @ sources, _boundary(basis))


def si_capacitor(scale: float) -> System:
    """Electrostatics in SI units. Entries of about 1e-10 lie beside the identity rows of two electrodes."""
    basis = _linear(_mesh(scale, 316, 316))
    is_silicon = _spot(_places(basis).mean(axis=2, keepdims=True), 0.5, 0.4, 0.3) > 0.5
    matrix = _stiffness(basis, VACUUM_PERMITTIVITY * np.where(is_silicon, 11.7, 3.9))
    live = _mask(basis.N, _side(basis, 1, 1)) & (basis.doflocs[0] < 0.5)
    fixed = live | _mask(basis.N, _side(basis, 1, 0))
    volts = 5.0 * live
    free, identity = (scipy.sparse.diags_array(mask.astype(float)) for mask in (~fixed, fixed))
    b = np.where(fixed, volts, -matrix @ volts)
    return reference.solved(free @ matrix @ free + identity, "definite", b)


def _elasticity(basis: Basis, young: Coefficient, poisson: float) -> Csr:
    shear = young / (2 * (1 + poisson))
    lame = 2 * shear * poisson / (1 - 2 * poisson)

    def work(u: Basis, v: Basis, _: object) -> Array:
        shearing = np.einsum("ij...,ij...", u.grad + u.grad.swapaxes(0, 1), v.grad)
        return np.asarray(shear * shearing + lame * np.trace(u.grad) * np.trace(v.grad))

    return fem.BilinearForm(work).assemble(basis)


def si_piezo(scale: float) -> System:
    """A ceramic under its own weight, in SI units: its stiffness is 1e19 times its permittivity."""
    scalar = _linear(_mesh(scale, 200, 100))
    vector = scalar.with_element(fem.ElementVector(scalar.elem))

    def coupling(u: Basis, v: Basis, _: object) -> Array:
        """PZT-5A, poled along y."""
        (xx, xy), (yx, yy) = u.grad
        return np.asarray(12.3 * (xy + yx) * v.grad[0] + (15.8 * yy - 5.4 * xx) * v.grad[1])

    charge = fem.BilinearForm(coupling).assemble(vector, scalar)
    dielectric = _stiffness(scalar, 900 * VACUUM_PERMITTIVITY)
    matrix = scipy.sparse.bmat([[_elasticity(vector, 6e10, 0.33), charge.T], [charge, -dielectric]], "csr")
    weight = np.kron(_load(scalar, 7750 * 9.81), [0, -1])
    fixed = np.concatenate([_side(vector, 0, 0), vector.N + _side(scalar, 1, 0)])
    field = np.concatenate([np.arange(vector.N) % 2, np.full(scalar.N, 2)])
    return _condensed(matrix, "symmetric", np.concatenate([weight, scalar.zeros()]), fixed, field)


def _solid(scalar: Basis, young: Coefficient, order: Array) -> System:
    """Clamped at one end, and loaded askew by its own weight. `order` lists the nodes."""
    basis = scalar.with_element(fem.ElementVector(scalar.elem))
    order = order[scalar.doflocs[0, order] > 0]
    free = (3 * order[:, None] + np.arange(3)).ravel()
    load = np.kron(_load(scalar, 7850 * 9.81), [0, 0.3, -1])
    system = reference.solved(_elasticity(basis, young, 0.3)[free][:, free], "definite", load[free], free % 3)
    return dataclasses.replace(system, points=scalar.doflocs.T[order])


def cantilever(scale: float) -> System:
    """A steel beam of linear elements."""
    mesh = _mesh(scale, 60, 13, 13)
    return _solid(fem.Basis(mesh, mesh.elem(), intorder=1), 2.1e11, np.arange(mesh.nvertices))


def laminate(scale: float) -> System:
    """A block of linear elements, in layers of steel and of a resin that is 60 times as soft."""
    mesh = _mesh(scale, 36, 24, 24)
    basis = fem.Basis(mesh, mesh.elem(), intorder=1)
    is_steel = (5 * _places(basis)[2]).astype(int) % 2 == 0
    return _solid(basis, np.where(is_steel, 2.1e11, 3.5e9), np.arange(mesh.nvertices))


def beam_p2(scale: float) -> System:
    """A steel beam of quadratic elements."""
    basis = fem.Basis(_mesh(scale, 28, 7, 7), fem.ElementTetP2(), intorder=2)
    return _solid(basis, 2.1e11, reverse_cuthill_mckee(_mass(basis), symmetric_mode=True))


def plate(scale: float) -> System:
    """A clamped Kirchhoff plate of Morley's elements. The fields are deflections and slopes."""
    basis = fem.Basis(_mesh(scale, 121, 121), fem.ElementTriMorley(), intorder=2)
    poisson = 0.3

    def bending(u: Basis, v: Basis, _: object) -> Array:
        curvatures = np.einsum("ij...,ij...", u.hess, v.hess)
        return np.asarray((1 - poisson) * curvatures + poisson * np.trace(u.hess) * np.trace(v.hess))

    matrix, field = fem.BilinearForm(bending).assemble(basis), _mask(basis.N, basis.facet_dofs).astype(int)
    return _condensed(matrix, "definite", _load(basis), _boundary(basis), field)


def stokes(scale: float) -> System:
    """Taylor-Hood elements in a stirred box with an open side. The fields are velocities and pressure."""
    velocity = fem.Basis(_mesh(scale, 94, 94), fem.ElementVector(fem.ElementTriP2()))
    pressure = velocity.with_element(fem.ElementTriP1())
    viscous = fem.BilinearForm(lambda u, v, _: np.einsum("ij...,ij...", u.grad, v.grad)).assemble(velocity)
    divergence = fem.BilinearForm(lambda u, q, _: -np.trace(u.grad) * q).assemble(velocity, pressure)
    matrix = scipy.sparse.bmat([[viscous, divergence.T], [divergence, None]], "csr")
    force = fem.LinearForm(lambda v, w: np.sin(3 * w.x[1]) * v[0] + w.x[0] * v[1]).assemble(velocity)
    walls = np.concatenate([_side(velocity, axis, at) for axis, at in [(0, 0), (1, 0), (1, 1)]])
    field = np.concatenate([np.arange(velocity.N) % 2, np.full(pressure.N, 2)])
    return _condensed(matrix, "symmetric", np.concatenate([force, pressure.zeros()]), walls, field)


def stokes_3d(scale: float) -> System:
    """The same in a cube."""
    scalar = fem.Basis(_mesh(scale, 12, 12, 12), fem.ElementTetP2(), intorder=2)
    pressure = scalar.with_element(fem.ElementTetP1())
    x, y, z = scalar.doflocs
    order = reverse_cuthill_mckee(_mass(scalar), symmetric_mode=True)
    free = order[((x > 0) & (y > 0) & (y < 1) & (z > 0) & (z < 1))[order]]
    viscous = scipy.sparse.kron(_stiffness(scalar)[free][:, free], scipy.sparse.eye_array(3), "csr")
    slope = fem.BilinearForm(lambda u, q, w: -u.grad[w.axis] * q)
    divergence: Csr = sum(
        scipy.sparse.kron(slope.assemble(scalar, pressure, axis=axis)[:, free], np.eye(3)[[axis]], "csr")
        for axis in range(3)
    )
    matrix = scipy.sparse.bmat([[viscous, divergence.T], [divergence, None]], "csr")
    force = (_mass(scalar) @ np.column_stack([np.sin(3 * y), x, x * y]))[free].ravel()
    field = np.concatenate([np.arange(len(force)) % 3, np.full(pressure.N, 3)])
    return reference.solved(matrix, "symmetric", np.concatenate([force, pressure.zeros()]), field)


def convection(scale: float) -> System:
    """A source in a vortex at a Peclet number of 1e5, stabilised by SUPG."""
    basis = _linear(_mesh(scale, 316, 316))
    diffusivity = 1e-5
    x, y = 2 * _places(basis) - 1
    wind = np.array([y * (1 - x**2), -x * (1 - y**2)])
    cell = np.sqrt(2 * basis.dx.sum(axis=1, keepdims=True))
    delay = 1 / np.hypot(2 * np.hypot(*wind) / cell, 12 * diffusivity / cell**2)

    def upwind(v: Basis) -> Array:
        return np.asarray(v + delay * _dot(wind, v.grad))

    transport = fem.BilinearForm(lambda u, v, _: _dot(wind, u.grad) * upwind(v)).assemble(basis)
    source = _spot(_places(basis), 0.3, 0.4, 0.1)
    b = fem.LinearForm(lambda v, _: source * upwind(v)).assemble(basis)
    return _condensed(_stiffness(basis, diffusivity) + transport, "general", b, _boundary(basis))


def helmholtz(scale: float) -> System:
    """A source in a square with absorbing sides, at 16 cells to the wavelength. It is complex symmetric."""
    mesh = _mesh(scale, 244, 244)
    basis, k = _linear(mesh), 2 * np.pi * 244 * scale / 16
    matrix = _stiffness(basis) - k**2 * _mass(basis) - 1j * k * _mass(fem.FacetBasis(mesh, basis.elem))
    b = _load(basis, _spot(_places(basis), 0.3, 0.4, 1 / k))
    return reference.solved(matrix, "symmetric", b.astype(complex))


def heat(scale: float) -> System:
    """100 steps of backward Euler. A torch crosses a sheet, and leaves it up to 100 times as conductive."""
    steps, step, zones = 100, 1e-3, np.linspace(0.1, 0.9, 9)
    basis = _linear(_mesh(scale, 200, 200))
    free = ~_mask(basis.N, _boundary(basis))
    inertia = _mass(basis)[free][:, free] / step
    cold = canonical(inertia + _stiffness(basis)[free][:, free])
    entries = row_of_each_entry(cold), cold.indices
    gains = [_stiffness(basis, _spot(_places(basis), x, 0.5, 0.1))[free][:, free] for x in zones]
    terms = np.array([cold.data, *(canonical(gain)[entries] for gain in gains)])
    path = np.linspace(0.1, 0.9, steps)
    weights = np.column_stack([np.ones(steps), 55 / (1 + np.exp(20 * (zones - path[:, None])))])

    factors = reference.factorize(cold, "definite")
    b, x = (np.empty((cold.shape[0], steps), order="F") for _ in range(2))
    temperature = np.zeros(cold.shape[0])
    for i, torch in enumerate(path):
        matrix = with_values(cold, weights[i] @ terms)
        factors.update(matrix.data)
        b[:, i] = inertia @ temperature + _load(basis, _spot(_places(basis), torch, 0.5, 0.05))[free]
        x[:, i] = temperature = reference.refined(factors, matrix, b[:, i])
    first = with_values(cold, weights[0] @ terms)
    return System(first, "definite", b, x, np.zeros(len(b), int), terms=terms, weights=weights)
