"""Times Plait on an NVIDIA GPU beside PyTorch, and through PyTorch beside cuSPARSE and cuBLAS.

usage: python -m bench.gpu [--device cuda] [--quick] [--out FOLDER]

Both sides read and write arrays that are already on the device, and wait for their results. PyTorch replays
its networks as CUDA graphs, with TF32 off. With any other device it works on the CPU, which checks this
script and means nothing as a comparison.
"""

import argparse
import functools
import sys
import tempfile
import traceback
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

import plait
from bench import matrices, results, torch_network
from bench.harness import Array, Table, Work, race
from bench.suites.bp import grid_pairs

PRODUCTS = 20
ITERATIONS = 200
SWEEPS = 200


class Contest:
    def __init__(self, device: str, quick: bool) -> None:
        self.device, self.quick = device, quick
        self.torch_device = torch.device(device if device.startswith("cuda") else "cpu")
        if self.torch_device.index is not None:
            torch.cuda.set_device(self.torch_device)

    def tensor(self, array: Array) -> torch.Tensor:
        return torch.from_numpy(array).to(self.torch_device)

    def timed(self, work: Callable[[], object]) -> Work:
        """`work`, waited for. It has no answer, since fetching one would be timed."""

        def wait() -> Array:
            work()
            if self.torch_device.type == "cuda":
                torch.cuda.synchronize(self.torch_device)
            return np.empty(0)

        return wait

    def graphed(self, work: Callable[[], torch.Tensor]) -> Callable[[], torch.Tensor]:
        if self.torch_device.type != "cuda":
            return work
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda.synchronize()
            for _ in range(3):
                work()  # cuDNN picks its algorithms outside the capture
            torch.cuda.synchronize()
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            result = work()

        def replay() -> torch.Tensor:
            graph.replay()
            return result

        return replay

    def add_engine(
        self,
        table: Table,
        label: str,
        engine: plait.Engine,
        inputs: list[torch.Tensor],
        theirs: Callable[[], torch.Tensor],
        tolerance: float,
    ) -> None:
        expected = theirs().clone()
        result = torch.zeros_like(expected)
        for port, tensor in zip(engine.inputs, inputs, strict=True):
            engine.bind_input(port.name, tensor)
        engine.bind_output(engine.outputs[0].name, result)
        engine.run()
        times, _ = race([self.timed(engine.run), self.timed(theirs)])
        answers = [each.cpu().numpy() for each in (result, expected)]
        table.add(label, [1e3 * seconds for seconds in times], answers, tolerance)

    def networks(self) -> Table:
        table = Table("GPU networks (ms)", 1, ["Plait", "PyTorch"])
        for make in (torch_network.resnet50, torch_network.minilm):
            for batch in [2] if self.quick else [1, 32]:
                self.add_network(table, f"{make.__name__}, batch {batch}", make(batch, self.torch_device))
        return table

    def add_network(self, table: Table, label: str, network: torch_network.Network) -> None:
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "network.onnx")
            file.write_bytes(network.model.SerializeToString())
            engine = plait.load(file, device=self.device).compile(network.inputs)
        inputs = [self.tensor(array) for array in network.inputs.values()]
        self.add_engine(table, label, engine, inputs, self.graphed(lambda: network.in_torch(*inputs)), 1e-4)

    def matmuls(self) -> Table:
        table = Table("GPU matmul (ms)", 1, ["Plait", "cuBLAS"])
        for dtype, tolerance in [("float32", 1e-5), ("float16", 1e-3)]:
            for size in [200] if self.quick else [1024, 4096]:
                factors = np.random.default_rng(0).standard_normal((2, size, size)).astype(dtype)
                a, b = map(self.tensor, factors)
                graph, program = plait.Graph(), plait.Program()
                graph.output("c", program.matmul(*(graph.input(name, dtype, a.shape) for name in "ab")))
                engine = plait.Engine(graph, program, device=self.device)
                theirs = functools.partial(torch.mm, a, b, out=torch.empty_like(a))
                self.add_engine(table, f"{dtype}, {size}", engine, [a, b], theirs, tolerance)
        return table

    def csr(self, matrix: matrices.Csr) -> torch.Tensor:
        parts = (matrix.indptr.astype(np.int32), matrix.indices.astype(np.int32), matrix.data)
        return torch.sparse_csr_tensor(*map(self.tensor, parts), size=matrix.shape)

    def products(self) -> Table:
        table = Table("GPU sparse product (ms)", 1, ["Plait", "cuSPARSE"])
        for make, size, quick_size in [
            (matrices.grid_7, 200, 20),
            (matrices.grid_27, 128, 12),
            (matrices.mesh, 500_000, 2000),
            (matrices.power_law, 2_000_000, 5000),
        ]:
            self.add_product(table, make.__name__, make(quick_size if self.quick else size))
        return table

    def add_product(self, table: Table, name: str, matrix: matrices.Csr) -> None:
        x = np.random.default_rng(0).standard_normal(matrix.shape[1])
        ours, theirs = plait.sparse.Matrix(matrix, device=self.device), self.csr(matrix)
        source, result = (plait.sparse.Vector(x, device=self.device) for _ in range(2))
        their_source, their_result = self.tensor(x), self.tensor(x.copy())

        def multiply_theirs() -> None:
            for _ in range(PRODUCTS):
                torch.mv(theirs, their_source, out=their_result)

        def multiply_ours() -> None:
            for _ in range(PRODUCTS):
                ours.vmult(result, source)

        times, _ = race([self.timed(multiply_ours), self.timed(multiply_theirs)])
        answers = [result.read(), their_result.cpu().numpy()]
        table.add(name, [1e3 * seconds / PRODUCTS for seconds in times], answers, 1e-12)

    def cg(self) -> Table:
        """Jacobi-preconditioned. The peer's loop never looks at its residual, and so never waits."""
        table = Table("GPU CG iteration (ms)", 1, ["Plait", "cuSPARSE"])
        matrix = matrices.diffusion(12 if self.quick else 200)
        iterations = 10 if self.quick else ITERATIONS
        b = self.tensor(np.ones(matrix.shape[0]))
        solver = plait.sparse.Solver(
            matrix, method="cg", precond="jacobi", rtol=0, max_iter=iterations, device=self.device
        )
        theirs, inverse_diagonal = self.csr(matrix), self.tensor(1 / matrix.diagonal())

        solutions: list[Any] = [None, None]

        def our_solve() -> None:
            solutions[0] = solver.solve(b).x

        def their_loop() -> None:
            r = b.clone()
            x, z = torch.zeros_like(r), inverse_diagonal * r
            p, rho = z.clone(), torch.dot(r, z)
            for _ in range(iterations):
                q = torch.mv(theirs, p)
                alpha = rho / torch.dot(p, q)
                x.addcmul_(alpha, p)
                r.addcmul_(alpha, q, value=-1)
                torch.mul(inverse_diagonal, r, out=z)
                rho, before = torch.dot(r, z), rho
                torch.addcmul(z, rho / before, p, out=p)
            solutions[1] = x

        times, _ = race([self.timed(our_solve), self.timed(their_loop)])
        answers = [np.asarray(solutions[0]), solutions[1].cpu().numpy()]
        table.add("diffusion", [1e3 * seconds / iterations for seconds in times], answers, 1e-6)
        return table

    def bp(self) -> Table:
        """The peer is a copy of the bytes that a sweep must move, so the ratio is a share of bandwidth."""
        table = Table("GPU BP sweep (ms)", 1, ["Plait", "copy"])
        side, sweeps = (32, 20) if self.quick else (2048, SWEEPS)
        pairs, rng = grid_pairs(side), np.random.default_rng(0)
        graph = plait.bp.FactorGraph()
        graph.add_variables(side**2, 2)
        graph.add_tables(pairs, rng.standard_normal((len(pairs), 2, 2), np.float32), "logs")
        unaries = rng.standard_normal((side**2, 2))

        def propagate(device: str, dtype: str, count: int) -> Work:
            solver = plait.bp.Solver(
                graph, method="bp", schedule="parallel", iterations=count, dtype=dtype, device=device
            )
            return lambda: solver.run(unaries=unaries).marginals

        for dtype in ["float32", "float64"]:
            # A factor has a table of four, and two messages, each read twice and written once, and an index
            # for each direction of each. A variable has a unary, and a belief that is written and read.
            width = np.dtype(dtype).itemsize
            moved = len(pairs) * (10 * width + 4 * 4) + side**2 * 3 * width
            source, copy = (self.tensor(np.zeros(moved // 2, np.uint8)) for _ in range(2))
            copies = self.timed(lambda a=copy, b=source: [a.copy_(b) for _ in range(sweeps)])  # type: ignore[misc]
            # The difference of two runs leaves out the transfers of unaries and marginals.
            (once, twice, copying), answers = race(
                [*(propagate(self.device, dtype, n * sweeps) for n in (1, 2)), copies]
            )
            costs = [1e3 * (twice - once) / sweeps, 1e3 * copying / sweeps]
            table.add(f"binary grid, {dtype}", costs, [answers[0], propagate("cpu", dtype, sweeps)()], 1e-4)
        return table


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--quick", action="store_true", help="tiny problems, to check the answers alone")
    parser.add_argument("--out", type=Path, default=Path("results"), help="where results.md and .json go")
    args = parser.parse_args()

    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
    torch.backends.cudnn.benchmark = True
    warnings.simplefilter("ignore", plait.ConvergenceWarning)
    warnings.filterwarnings("error", ".*(runs on the host|could not record a graph)")
    results.CURRENT.folder = args.out
    results.CURRENT.setting = [
        *(f"{d.name}: {d.description}" for d in plait.devices()),
        f"PyTorch {torch.__version__}",
    ]
    print("\n".join(results.CURRENT.setting))
    contest = Contest(args.device, args.quick)
    has_failed = False
    for part in (contest.networks, contest.matmuls, contest.cg, contest.bp, contest.products):
        try:
            with torch.no_grad():
                has_failed |= not part().agreed
        except (plait.Error, RuntimeError, RuntimeWarning):  # time on a GPU is dear, so the rest still run
            traceback.print_exc()
            has_failed = True
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
