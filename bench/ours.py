"""Plait, in the form of a peer."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import plait
from bench.harness import Array, Model, Work

if TYPE_CHECKING:  # it imports SciPy, which would count in the memory suite
    from bench.matrices import Csr

NAME = "Plait"


def version() -> str:
    return f"{plait.__version__} ({next(d.description for d in plait.devices() if d.name == 'cpu')})"


def network(path: Path, image: Array, threads: int) -> Work:
    model = plait.load(path, threads=threads)
    inputs, output = {model.inputs[0].name: image}, model.outputs[0].name
    return lambda: model.run(inputs)[output]


def model(path: Path, threads: int) -> Model:
    loaded = plait.load(path, threads=threads)
    output = loaded.outputs[0].name
    return lambda inputs: loaded.run(inputs)[output]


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
