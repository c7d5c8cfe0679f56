"""Plait, in the form of a peer."""

import functools
import warnings
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Literal

import numpy as np

import plait
import plait.bp
import plait.sparse  # now, and not within a timing
from bench.array_programs import Function
from bench.harness import Array, Ask, Model, Session, Work
from plait import load

if TYPE_CHECKING:  # they import SciPy, which would count in a job's memory
    from bench.matrices import Csr
    from bench.simulations.system import Kind, System

NAME = "Plait"


def version() -> str:
    return f"{plait.__version__} ({next(d.description for d in plait.devices() if d.name == 'cpu')})"


def network(path: Path, image: Array, threads: int) -> Work:
    model = load(path, threads=threads)
    inputs, output = {model.inputs[0].name: image}, model.outputs[0].name
    return lambda: model.run(inputs)[output]


def model(path: Path, threads: int, math: Literal["fast", "reduced"] = "fast") -> Model:
    loaded = load(path, threads=threads, math=math)
    output = loaded.outputs[0].name
    return lambda inputs: loaded.run(inputs)[output]


def session(path: Path, threads: int, *, keeps_caches: bool = False) -> Session:
    loaded = load(path, threads=threads)
    runner = loaded.stateful() if keeps_caches else loaded
    return Session(runner.run, {port.name: port.shape for port in runner.inputs})


def array_compiler(threads: int) -> Callable[[Function], Function]:
    from scipy.special import erf

    from plait import iterate, jit

    library = SimpleNamespace(**{**vars(np), "fft": np.fft}, iterate=iterate, erf=erf)
    return lambda function: jit(functools.partial(function, library), threads=threads)


def bayesian_network_reader(threads: int) -> Callable[[Path], Ask]:
    return lambda file: plait.bp.Solver(plait.bp.read(file), threads=threads).query


def chain_solver(
    start: Array, moves: Array, length: int, task: Literal["mar", "map"], threads: int
) -> plait.bp.Solver:
    graph = plait.bp.FactorGraph()
    steps = graph.add_variables(length, len(start))
    graph.add_tables([0], start)
    graph.add_tables(np.c_[steps[:-1], steps[1:]], moves)
    return plait.bp.Solver(graph, task=task, threads=threads)


def hidden_markov_posteriors(threads: int) -> Callable[..., Array]:
    def posteriors(start: Array, moves: Array, emissions: Array, symbols: Array) -> Array:
        solver = chain_solver(start, moves, len(symbols), "mar", threads)
        return np.asarray(solver.run(unaries=np.log(emissions.T).take(symbols, 0)).marginals)

    return posteriors


def matmul(a: Array, b: Array, math: Literal["strict", "fast"], threads: int) -> Work:
    return lambda: plait.matmul(a, b, math=math, threads=threads)


def constant_matmul(a: Array, b: Array, threads: int) -> Work:
    graph, program = plait.Graph(), plait.Program()
    graph.output("product", program.matmul(graph.input("a", a.dtype, a.shape), graph.constant(b)))
    engine = plait.Engine(graph, program, threads=threads)
    return lambda: engine.evaluate({"a": a})["product"]


def sparse_product(matrix: "Csr", x: Array, threads: int) -> Work:
    compiled = plait.sparse.Matrix(matrix, threads=threads)
    return lambda: compiled @ x


def cg(matrix: "Csr", b: Array, iterations: int, threads: int) -> Work:
    warnings.simplefilter("ignore", plait.ConvergenceWarning)
    solver = plait.sparse.Solver(
        matrix, method="cg", precond="jacobi", rtol=0, max_iter=iterations, threads=threads
    )
    return lambda: solver.solve(b).x


def multigrid(matrix: "Csr", b: Array, threads: int) -> Work:
    return lambda: plait.sparse.Solver(matrix, method="cg", precond="amg", threads=threads).solve(b).x


class SparseSolver:
    """With the method `auto`, each solve starts from the last answer, as a time step does."""

    def __init__(
        self, matrix: "Csr", method: Literal["auto", "direct"], threads: int, points: Array | None = None
    ) -> None:
        self._solver = plait.sparse.Solver(matrix, method=method, coordinates=points, threads=threads)
        self._keeps_guess = method == "auto"
        self._guess: Array | None = None

    def update(self, values: Array) -> None:
        self._solver.update(values)

    def solve(self, b: Array) -> Array:
        x = self._solver.solve(b, self._guess).x
        if self._keeps_guess:
            self._guess = x
        return x


def sparse_solver(system: "System", threads: int, knows_points: bool = False) -> SparseSolver:
    """By default it is told nothing but the matrix."""
    return SparseSolver(system.matrix, "auto", threads, system.points if knows_points else None)


def factorize(matrix: "Csr", kind: "Kind", threads: int) -> SparseSolver:
    return SparseSolver(matrix, "direct", threads)
