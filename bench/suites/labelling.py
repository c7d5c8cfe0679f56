"""Stereo matching with default settings, beside alpha-expansion run until no move helps.

A call goes from the costs to the labels: Plait's builds the graph, chooses the method, compiles and runs.
The difference is how far Plait's energy is above the lowest of the peers', as a share of that.
The peers have one thread and take seconds, so each is timed once.
"""

import functools
import os
import time
from dataclasses import dataclass, replace
from importlib import metadata
from pathlib import Path
from types import ModuleType

import numpy as np
from PIL import Image

import plait
from bench import peers
from bench.harness import Array, Table, Work, race

TSUKUBA = Path(os.environ.get("PLAIT_SHARED", "../shared")) / "data/stereo/tsukuba"
DATA_CAP = 20


@dataclass(frozen=True)
class Stereo:
    scene: str
    shrink: int
    labels: int
    slope: int
    cap: int
    """If it is the slope, the model is Potts's."""
    as_table: bool = False


ROWS = {
    "labelling-tsukuba-16-potts": Stereo("tsukuba", 1, 16, 20, 20),
    "labelling-tsukuba-16-linear": Stereo("tsukuba", 1, 16, 10, 40),
    "labelling-tsukuba-16-table": Stereo("tsukuba", 1, 16, 10, 40, as_table=True),
    "labelling-tsukuba-8-potts": Stereo("tsukuba", 2, 8, 20, 20),
    "labelling-motorcycle-2-potts": Stereo("motorcycle", 8, 2, 15, 15),
    "labelling-motorcycle-16-potts": Stereo("motorcycle", 4, 16, 15, 15),
    "labelling-motorcycle-32-linear": Stereo("motorcycle", 2, 32, 8, 24),
    "labelling-motorcycle-48-potts": Stereo("motorcycle", 2, 48, 15, 15),
}


def pictures_of(scene: str) -> list[Path]:
    """Both are Middlebury's. scikit-image comes with the motorcycle."""
    if scene == "tsukuba":
        return [TSUKUBA / "refImage.pgm", TSUKUBA / "testImage.pgm"]
    folder = Path(str(metadata.distribution("scikit-image").locate_file("skimage/data")))
    return [folder / "motorcycle_left.png", folder / "motorcycle_right.png"]


def data_costs(job: Stereo) -> Array:
    """[height, width, labels], in whole numbers, which some peers need."""
    left, right = (
        np.asarray(Image.open(path).convert("L").reduce(job.shrink), float) for path in pictures_of(job.scene)
    )
    columns = np.maximum(np.arange(left.shape[1])[:, None] - np.arange(job.labels), 0)
    return np.ascontiguousarray(np.minimum(np.abs(left[:, :, None] - right[:, columns]), DATA_CAP))


def smoothness_of(job: Stereo) -> Array:
    labels = np.arange(job.labels, dtype=float)
    return np.asarray(np.minimum(job.slope * np.abs(labels[:, None] - labels), job.cap))


def energy_of(labels: Array, costs: Array, smoothness: Array) -> float:
    labels = labels.reshape(costs.shape[:2]).astype(int)
    return float(
        np.take_along_axis(costs, labels[:, :, None], 2).sum()
        + smoothness[labels[1:], labels[:-1]].sum()
        + smoothness[labels[:, 1:], labels[:, :-1]].sum()
    )


def ours(job: Stereo, costs: Array, smoothness: Array, threads: int) -> Work:
    def match() -> Array:
        graph = plait.bp.FactorGraph()
        pixels = graph.add_variables(costs[..., 0].size, job.labels).reshape(costs.shape[:2])
        for first, second in [(pixels[:, :-1], pixels[:, 1:]), (pixels[:-1], pixels[1:])]:
            pairs = np.stack([first.ravel(), second.ravel()], 1)
            if job.as_table:
                graph.add_tables(pairs, smoothness, "costs")
            elif job.slope == job.cap:
                graph.add_potts(pairs, job.cap)
            else:
                graph.add_truncated_linear(pairs, job.slope, job.cap)
        solver = plait.bp.Solver(graph, task="map", threads=threads)
        return np.asarray(solver.run(unaries=-costs.reshape(-1, job.labels)).assignment)

    return match


@functools.cache
def theirs(peer: ModuleType, job: Stereo) -> tuple[float, float]:
    """The seconds and the energy."""
    costs, smoothness = data_costs(job), smoothness_of(job)
    work = peer.expand_labels(costs, smoothness)
    start = time.perf_counter()
    labels = work()
    return time.perf_counter() - start, energy_of(labels, costs, smoothness)


def run(rows: list[str], threads: int) -> bool:
    others = peers.able_to("expand_labels")
    table = Table("Labelling (ms)", threads, ["Plait", *(peer.NAME for peer in others)])
    for name in rows:
        job = ROWS[name]
        if missing := [path for path in pictures_of(job.scene) if not path.exists()]:
            print(f"skipped {name}: there is no {missing[0]}")
            continue
        costs, smoothness = data_costs(job), smoothness_of(job)
        times, [labels] = race([ours(job, costs, smoothness, threads)])
        rivals = [theirs(peer, replace(job, as_table=False)) for peer in others]
        times += [seconds for seconds, _ in rivals]
        own = energy_of(labels, costs, smoothness)
        excess = own / min((energy for _, energy in rivals), default=own) - 1
        note = f"{costs.shape[1]} x {costs.shape[0]}, energy {excess:+.2%}"
        table.record(name, [1e3 * seconds for seconds in times], max(excess, 0), 0.01, note)
    table.summarize()
    return table.agreed
