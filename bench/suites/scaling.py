"""Ten times the nodes, entries or factors should cost at most twelve times the time and the memory."""

import functools
import multiprocessing
import tempfile
import time
from collections.abc import Callable
from multiprocessing.pool import Pool
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import plait
from bench import growing
from bench.fresh import peak_resident_bytes

SCALE = 10
MOST_GROWTH = 12
ROUNDS = 9  # with three, a row's growth varies twofold from run to run


def compile_network(model: plait.Model) -> bool:
    return bool(np.all(model.run({"v0": np.zeros((2, 2), np.float32)})["y"] == 1))


def set_up_multigrid(matrix: plait.sparse.Matrix) -> bool:
    solver = plait.sparse.Solver(matrix, method="cg", precond="amg")
    return solver.solve(np.zeros(matrix.shape[0])).status == "converged"


def set_up_propagation(graph: plait.bp.FactorGraph) -> bool:
    return bool(plait.bp.Solver(graph, method="bp", iterations=1, threads=1).run().status == "done")


def set_up_exact(graph: plait.bp.FactorGraph) -> bool:
    return bool(plait.bp.Solver(graph, method="exact", threads=1).run().status == "exact")


Costs = NDArray[np.float64]  # for each stage, milliseconds and MiB
Reader = Callable[[Path], Any]
Compiler = Callable[[Any], bool]
read_network: Reader = functools.partial(plait.load, threads=1)
read_matrix: Reader = functools.partial(plait.sparse.Matrix, threads=1)

# The file, the smaller count, its reader, and what is then compiled and run once.
CASES: dict[str, tuple[Callable[[int], bytes], int, Reader, Compiler | None]] = {
    "grow-onnx-chain": (growing.onnx_chain, 10_000, read_network, compile_network),
    "grow-onnx-views": (growing.onnx_views, 10_000, read_network, compile_network),
    "grow-onnx-lookups": (growing.onnx_lookups, 10_000, read_network, compile_network),
    "grow-onnx-fan": (growing.onnx_fan, 10_000, read_network, compile_network),
    "grow-caffe-chain": (growing.caffe_chain, 10_000, read_network, compile_network),
    "grow-caffe-fan": (growing.caffe_fan, 10_000, read_network, compile_network),
    "grow-mtx-coordinates": (growing.coordinates, 300_000, read_matrix, set_up_multigrid),
    "grow-mtx-gzipped": (growing.gzipped_coordinates, 300_000, read_matrix, None),
    "grow-mtx-array": (growing.dense, 200_000, read_matrix, None),
    "grow-uai": (growing.uai, 50_000, plait.bp.read, set_up_propagation),
    "grow-libdai": (growing.libdai, 10_000, plait.bp.read, set_up_exact),
    "grow-cnf": (growing.cnf, 50_000, plait.bp.read, set_up_propagation),
    "grow-nands": (growing.nands, 50_000, plait.bp.read, None),
    "grow-alist": (growing.alist, 50_000, plait.bp.read, set_up_propagation),
    "grow-bif": (growing.bif, 10_000, plait.bp.read, None),
    "grow-bif-states": (growing.bif_states, 10_000, plait.bp.read, None),
}
ROWS = list(CASES)


def costs(row: str, file: Path) -> tuple[list[tuple[float, float]], bool]:
    """For each stage, its processor time and the rise in peak memory; and whether the answer is right."""
    _, _, read, compile_and_run = CASES[row]
    idle = peak_resident_bytes()
    stages = []

    def measured(work: Callable[[Any], Any], argument: object) -> Any:  # noqa: ANN401
        start = time.process_time()
        result = work(argument)
        stages.append((1e3 * (time.process_time() - start), (peak_resident_bytes() - idle) / 2**20))
        return result

    content = measured(read, file)
    return stages, compile_and_run is None or measured(compile_and_run, content)


def best_costs(pool: Pool, row: str, small: Path, large: Path) -> tuple[Costs, Costs, bool]:
    """A burst reads the large file once or the small one ten times. So the two last about as long, and a
    moment in which the machine is quick favours neither."""
    small_bursts: list[Costs] = []
    large_bursts: list[Costs] = []
    is_right = True
    for _ in range(ROUNDS):
        for bursts, files in [(small_bursts, [small] * SCALE), (large_bursts, [large])]:
            stages, verdicts = zip(*(pool.apply(costs, (row, file)) for file in files), strict=True)
            bursts.append(np.mean(stages, axis=0))
            is_right &= all(verdicts)
    return np.min(small_bursts, axis=0), np.min(large_bursts, axis=0), is_right


@functools.cache  # the number of threads has no bearing
def measure(*rows: str) -> bool:
    # Each trial has a fresh process, whose heap has no room left over from another.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])
    print(f"\n{'ten times the size':<32}{'count':>10}{'ms':>10}{'growth':>8}{'MiB':>10}{'growth':>8}")
    agreed = True
    with tempfile.TemporaryDirectory() as folder, context.Pool(1, maxtasksperchild=1) as pool:
        for row in rows:
            make, count, _, _ = CASES[row]
            files = [Path(folder, "small"), Path(folder, "large")]
            for file, size in zip(files, [count, SCALE * count], strict=True):
                file.write_bytes(make(size))
            small, large, is_right = best_costs(pool, row, *files)
            agreed &= is_right
            for stage, cost, growth in zip(["read", "compile"], large, large / small, strict=False):
                cells = "".join(f"{c:>10.1f}{g:>7.1f}x" for c, g in zip(cost, growth, strict=True))
                notes = f"  past {MOST_GROWTH}x" * bool(max(growth) > MOST_GROWTH) + "  MISMATCH" * (
                    not is_right
                )
                print(f"{f'{row}, {stage}':<32}{SCALE * count:>10,}{cells}{notes}", flush=True)
    return agreed


def run(rows: list[str], threads: int) -> bool:
    return measure(*rows)
