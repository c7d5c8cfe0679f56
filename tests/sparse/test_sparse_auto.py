"""What `auto` chooses, and when it thinks again."""

import numpy as np
import pytest
import scipy.sparse as sp
from sparse_samples import poisson, residual, vectors

from plait.sparse import Solver

pytestmark = pytest.mark.filterwarnings("error::plait.ConvergenceWarning")

SIDE = 26
SIZE = SIDE**3
NO_ROOM_FOR_FACTORS = {"max_memory": 24 * 2**20}


def cube():
    return poisson(SIDE, 3)


def slab():
    """Too long for Jacobi, and too thick for a factorisation."""
    return sp.csr_array(sp.kronsum(poisson(22), poisson(260, 1)))


def tried(solution):
    return [(each.method, each.precond) for each in solution.attempts]


def with_zeroed_rows(matrix):
    is_fixed = np.arange(matrix.shape[0]) < 22**2
    return sp.diags_array(1.0 * ~is_fixed) @ matrix + sp.diags_array(1.0 * is_fixed)


def drifting(matrix, speed):
    return matrix + speed * (sp.triu(matrix, 1) - sp.tril(matrix, -1))


def indefinite(matrix):
    shifted = matrix + sp.eye_array(matrix.shape[0])
    return sp.block_array([[shifted, matrix], [matrix, -shifted]])


def diffusion(conductances):
    """On the cube, with a conductance for each cell."""
    edges = (
        sp.diags_array(np.sqrt(conductances))
        @ (6 * sp.eye_array(SIZE) - cube())
        @ sp.diags_array(np.sqrt(conductances))
    )
    return sp.csr_array(sp.diags_array(edges.sum(axis=1) + 1e-4) - edges).sorted_indices()


CHOICES = {
    "small": (lambda: poisson(40), "direct", "none"),
    "plate": (lambda: poisson(120) @ poisson(120), "direct", "none"),
    "cube": (cube, "cg", "jacobi"),
    "dominant": (lambda: cube() + 3 * sp.eye_array(SIZE), "cg", "jacobi"),
    "mass": (lambda: abs(cube()) + 0.5 * sp.eye_array(SIZE), "cg", "jacobi"),
    "short step": (lambda: sp.eye_array(300**2) + 5 * poisson(300), "cg", "jacobi"),
    "advection": (lambda: drifting(cube(), 0.3) - cube() + sp.eye_array(SIZE), "bicgstab", "jacobi"),
    "wave": (lambda: sp.eye_array(SIZE) + 0.5j * cube(), "bicgstab", "jacobi"),
    "slab": (slab, "cg", "amg"),
    "zeroed rows": (lambda: with_zeroed_rows(slab()), "cg", "amg"),
    "nearly symmetric": (lambda: drifting(slab(), 0.03), "bicgstab", "amg"),
    "complex": (lambda: slab() + 0.01j * sp.eye_array(22**2 * 260), "bicgstab", "amg"),
    "convection": (lambda: drifting(poisson(44, 3), 0.9), "bicgstab", "ilu0"),
    "indefinite": (lambda: indefinite(poisson(34, 3)), "minres", "jacobi"),
}


@pytest.mark.parametrize("name", CHOICES)
def test_the_first_choice_goes_by_cost_symmetry_and_diagonal(name):
    make, *choice = CHOICES[name]
    source = sp.csr_array(make())
    b = source @ vectors(source.shape[0])
    solution = Solver(source).solve(b)
    assert tried(solution) == [tuple(choice)]
    assert residual(source, solution.x, b) <= 1e-8


def test_many_right_hand_sides_are_worth_a_factorisation():
    assert set(tried(Solver(cube()).solve(vectors(SIZE, 100)))) == {("direct", "none")}
    solver = Solver(cube())
    methods = [solver.solve(vectors(SIZE, seed=seed)).method for seed in range(60)]
    assert (methods[0], methods[-1]) == ("cg", "direct")


@pytest.mark.parametrize("threads", [1, 3])
def test_a_slow_iteration_is_left_for_a_factorisation(threads):
    source, x = sp.csr_array(cube() - 2.01 * sp.eye_array(SIZE)), vectors(SIZE)
    solution = Solver(source, threads=threads).solve(source @ x)
    *left, last = solution.attempts
    assert (last.method, left[-1].note) == ("direct", "left for a factorisation, which seemed quicker")
    assert sum(each.iterations for each in left) < 1000
    np.testing.assert_allclose(solution.x, x, atol=1e-8)


def test_jacobi_is_left_for_multigrid_where_it_proves_slow():
    source = diffusion(np.exp(3 * np.repeat(vectors(SIDE**2), SIDE)))
    solution = Solver(source, **NO_ROOM_FOR_FACTORS).solve(vectors(SIZE))
    assert tried(solution) == [("cg", "jacobi"), ("cg", "amg")]


def test_auto_falls_back_and_remembers_what_worked():
    solver, b = Solver(cube(), max_iter=2), vectors(SIZE)
    *failures, last = solver.solve(b).attempts
    assert ({each.status for each in failures}, last.method) == ({"max_iter"}, "direct")
    assert len(solver.solve(b).attempts) == 1


@pytest.mark.parametrize("precond", ["keep", "rebuild"])
def test_auto_chooses_again_for_values_that_need_it(precond):
    solver, b = Solver(cube(), **NO_ROOM_FOR_FACTORS), vectors(SIZE)
    assert solver.solve(b).method == "cg"
    solver.update(sp.csr_array(drifting(cube(), 0.9)), precond)
    methods = [each.method for each in solver.solve(b).attempts]
    assert (methods[0], methods[-1]) == ("cg" if precond == "keep" else "bicgstab", "bicgstab")


def test_a_preconditioner_is_refreshed_once_the_iterations_grow():
    field, b = vectors(SIZE), vectors(SIZE, seed=2)
    steps = [diffusion(np.exp(strength * field)) for strength in np.linspace(0, 1.5, 8)]

    def last_iterations(precond):
        solver = Solver(steps[0], method="cg", precond=precond)
        for source in steps:
            solver.update(source.data)
            solution = solver.solve(b)
            assert residual(source, solution.x, b) <= 1e-8
        return solution.iterations

    fresh = Solver(steps[-1], method="cg", precond="amg").solve(b).iterations
    assert last_iterations("auto") <= 2.5 * fresh < last_iterations("amg") / 2
