"""Whole jobs with default settings, from files to an answer, beside the best peer that a user would pick."""

import importlib
import os
import statistics
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bench import ours, peers, results, smollm2
from bench.fresh import in_fresh_process
from bench.harness import Array, Table, Work, difference
from bench.jobs import Outcome, files, measure, networks, numerical, packages
from bench.networks import network_path
from bench.simulations import cache, contenders
from bench.simulations.trial import Contender
from bench.suites import decoding, labelling, simulations
from bench.transformer_models import MissingError, download

FEWEST_ROUNDS, MOST_ROUNDS = 2, 3
ENOUGH_SECONDS = 1.5
"""Of timed work on a job, after which no further round starts."""
NEAR = 1.1
"""A peer that takes this many times the quickest peer's time is not run again."""


class Side(NamedTuple):
    name: str
    module: str
    """The engine."""
    work: partial[Work]


def relative_difference(ours: Array, theirs: Array) -> float:
    return difference([ours, theirs])


@dataclass(frozen=True)
class Job:
    sides: list[Side]
    """Plait is the first."""
    files: Callable[[], list[Path]]
    tolerance: float
    error: Callable[[Array, Array], float] = relative_difference
    """Of Plait's answer, given a peer's."""


ORT = {"ONNX Runtime": "onnx_runtime"}
ORT_AND_OPENVINO = ORT | {"OpenVINO": "open_vino"}


def against(rivals: dict[str, str], work: Callable[..., Work], **options: object) -> list[Side]:
    """The rivals are names, and modules of `bench.peers`."""
    modules = {ours.NAME: ours.__name__} | {name: f"{peers.__name__}.{each}" for name, each in rivals.items()}
    return [Side(name, module, partial(work, **options)) for name, module in modules.items()]


def against_methods(name: str, module: str, work: Callable[..., Work], *methods: str) -> list[Side]:
    rivals = [against({f"{name}'s {method}": module}, work, method=method)[1] for method in methods]
    return [*against({}, work), *rivals]


def vision(
    model: Callable[[], Path], port: str, count: int, tolerance: float, side: int = 224, top: int = 1
) -> Job:
    sides = against(ORT_AND_OPENVINO, networks.look_at_photos, port=port, side=side, count=count, top=top)
    return Job(sides, lambda: [model(), files.photos()], tolerance)


def quantised_resnet() -> Path:
    from bench import narrow_models  # which imports the quantiser

    return narrow_models.narrow_path("resnet50", "qdq")


def embedding(texts: Callable[[], Path], batch: int) -> Job:
    sides = against(ORT_AND_OPENVINO, networks.embed, batch=batch)
    return Job(sides, lambda: [*files.minilm("onnx/model.onnx", "tokenizer.json"), texts()], 1e-4)


def fastembed_files() -> list[Path]:
    settings = [f"{name}.json" for name in ("tokenizer", "tokenizer_config", "special_tokens_map", "config")]
    return [files.paragraphs(), *files.minilm("onnx/model_quantized.onnx", *settings)]


def whisper_files() -> list[Path]:
    parts = "encoder_model", "decoder_model_merged"
    return [*(download("Xenova/whisper-tiny", f"onnx/{part}.onnx") for part in parts), files.spectrograms()]


def generation(form: str, prompt: int, reply: int, tolerance: float) -> Job:
    return Job(
        against(ORT, networks.generate, prompt=prompt, reply=reply),
        lambda: [
            smollm2.model_path(form),
            download(smollm2.REPOSITORY, "tokenizer.json"),
            files.paragraphs(),
        ],
        tolerance,
    )


def simulation(system: str, *others: Contender) -> Job:
    sides = [
        Side(each.name, each.module, partial(numerical.simulate, contender=each))
        for each in [contenders.AUTO, *contenders.PEERS[system], *others]
    ]
    scales = 1, simulations.WARM_UP_SCALE
    return Job(sides, lambda: [cache.file_of(system, scale) for scale in scales], simulations.TOLERANCE)


def losing_frames(sides: list[Side], paths: Callable[[], list[Path]]) -> Job:
    return Job(sides, paths, decoding.MOST_DEVIATIONS, lambda *lost: decoding.excess([*map(np.sum, lost)]))


JOBS = {
    "resnet50": vision(lambda: network_path("resnet50"), "gpu_0/data_0", 32, 1e-4),
    "mobilenet_v2": vision(lambda: network_path("mobilenet_v2"), "image", 150, 1e-4),
    "yolox": vision(
        lambda: files.installed_packages() / "ddddocr/common_det.onnx", "images", 32, 1e-4, 416, 255
    ),
    "rapidocr": Job(against(ORT_AND_OPENVINO, packages.read_page), lambda: [files.page()], 0),
    "minilm-paragraphs": embedding(files.paragraphs, 32),
    "minilm-queries": embedding(files.search_queries, 1),
    "whisper": Job(against(ORT, networks.transcribe), whisper_files, 0),
    "piper": Job(against(ORT, packages.speak_with_piper), files.voice, 1e-3),
    "kokoro": Job(
        against(ORT, networks.speak_with_kokoro),
        lambda: [download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx")],
        0.2,
        lambda ours, theirs: float(abs(ours / theirs - 1).max()) if (ours == theirs)[:, 0].all() else np.inf,
    ),
    "silero-vad": Job(against(ORT, packages.find_speech), lambda: [files.recording()], 0),
    "smollm2": generation("genai", 100, 50, 1e-4),
    # Engines round integers apart, by about as much as each is from the float32 model.
    "smollm2-4bit": generation("4bit", 200, 100, 0.1),
    "resnet50-int8": vision(quantised_resnet, "gpu_0/data_0", 64, 0.1),
    "fastembed-int8": Job(against(ORT, packages.embed_with_fastembed), fastembed_files, 0.1),
    "poisson": simulation("p1-2d"),
    "elasticity": simulation("cantilever"),
    "stokes": simulation("stokes"),
    "circuit": simulation("circuit"),
    "time-steps": simulation("heat", contenders.PARDISO),
    # pyAgrum's reader rounds to float32.
    "diagnosis": Job(
        against_methods("pyAgrum", "py_agrum", numerical.diagnose, "LazyPropagation", "VariableElimination"),
        lambda: [files.munin(), files.questions()],
        1e-5,
    ),
    "genome-hmm": Job(
        against_methods("hmmlearn", "hmm_learn", numerical.segment, "scaling"),
        lambda: [files.genome()],
        1e-7,
    ),
    "stereo": Job(
        against(
            {"GCO": "gco_wrapper"},
            numerical.match_stereo,
            row="labelling-motorcycle-32-linear",
        ),
        lambda: labelling.pictures_of("motorcycle"),
        0.01,
        lambda ours, theirs: max(float(ours / theirs) - 1, 0),
    ),
    "heat-stencil": Job(
        against({"JAX": "jax_arrays"}, numerical.diffuse), lambda: [files.temperatures()], 1e-4
    ),
    # A point that is almost as near to two centres may go to either.
    "k-means": Job(against({"JAX": "jax_arrays"}, numerical.cluster), lambda: [files.points()], 1e-2),
    "ldpc": losing_frames(
        against({"ldpc": "ldpc_package"}, numerical.decode), lambda: [files.wifi_code(), files.wifi_frames()]
    ),
    "receiver": losing_frames(
        against({"SciPy+ORT": "glued_receiver"}, numerical.receive), lambda: [files.radio_frames()]
    ),
}
ROWS = [f"job-{name}" for name in JOBS]


def run_once(side: Side, paths: list[Path], threads: int) -> Outcome:
    # Every side starts from bytecode, as after an installation.
    variables = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(files.CACHE / "bytecode")}
    if side.work.func.__module__ == packages.__name__:
        variables["PYTHONPATH"] = os.pathsep.join(
            [str(files.installed_packages()), os.getenv("PYTHONPATH", "")]
        )
    call = partial(measure, side.work, side.module, threads, paths)
    ranks = in_fresh_process(
        call, threads, importlib.import_module(side.module), ORT_DISABLE_TELEMETRY="1", **variables
    )
    seconds, peaks, answers = zip(*ranks, strict=True)
    return Outcome(max(seconds), sum(peaks), answers[0])


def best_outcomes(sides: list[Side], run: Callable[[Side], Outcome]) -> dict[str, Outcome]:
    """The quickest run of each side, with Plait first and the best peer next. They take turns."""
    runs: dict[str, list[Outcome]] = {side.name: [] for side in sides}

    def best(name: str) -> Outcome:
        return min(runs[name], key=lambda outcome: outcome.seconds)

    own, *rivals = sides
    for rounds in range(1, MOST_ROUNDS + 1):
        for side in [own, *rivals]:
            runs[side.name].append(run(side))
        quickest = min(best(side.name).seconds for side in rivals)
        rivals = [side for side in rivals if best(side.name).seconds < NEAR * quickest]
        spent = sum(outcome.seconds for outcomes in runs.values() for outcome in outcomes)
        if rounds >= FEWEST_ROUNDS and spent > ENOUGH_SECONDS:
            break
    return {
        name: best(name) for name in sorted(runs, key=lambda name: (name != own.name, best(name).seconds))
    }


def add_row(table: Table, name: str, threads: int) -> None:
    job, present = JOBS[name], {engine.__name__ for engine in [ours, *peers.survey()[0]]}
    if len(sides := [side for side in job.sides if side.module in present]) == 1:
        raise MissingError("it has no peer here")
    outcomes = best_outcomes(sides, partial(run_once, paths=job.files(), threads=threads))
    own, *theirs = outcomes.values()
    error = float(np.max([job.error(own.answer, each.answer) for each in theirs]))
    note = ", ".join(f"{peer} {results.figure(each.seconds)}" for peer, each in [*outcomes.items()][1:])
    peaks = [each.peak_bytes / 2**20 for each in (own, theirs[0])]
    table.record(name, [own.seconds, theirs[0].seconds], error, job.tolerance, note, peaks)


def run(rows: list[str], threads: int) -> bool:
    table, finished = Table(results.JOBS, threads, [ours.NAME, "best peer"]), True
    for name in (row.removeprefix("job-") for row in rows):
        try:
            add_row(table, name, threads)
        except MissingError as error:
            print(f"skipped {name}: {error}")
        except subprocess.CalledProcessError:
            print(f"FAILED: {name}")
            finished = False
    table.summarize()
    table.summarize_by("mean without ldpc and receiver", statistics.geometric_mean, ["ldpc", "receiver"])
    return finished and table.agreed
