"""Runs the fuzzer: as the preset `asan` builds it to replay, and as `fuzz` does to explore.

With no arguments, it replays the findings and the samples in every target. Given a target, it looks for more
findings, for five minutes unless the options that follow, which are libFuzzer's, say otherwise.
"""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import executables
import onnx
import seeds

ROOT = Path(__file__).parents[2]
FINDINGS = ROOT / "tests/fuzz/findings"
SAMPLES = [ROOT / "examples", ROOT / "tests/formats/data", ROOT / "tests/nn/data", ROOT / "tests/poplar"]
SAMPLES.append(Path(onnx.__file__).parent / "backend/test/data")
WRITERS_OF_FILES = ["tests/bp", "tests/cli", "tests/nn", "tests/sparse/test_matrix_market.py"]


def fuzzer(build, target, corpus, *options):
    folders = [folder / target for folder in (corpus, FINDINGS) if (folder / target).is_dir()]
    megabytes = 513 if target == "array" else 256  # a vector in coordinates may rightly come to 512 MiB
    bounds = ["-timeout=30", f"-malloc_limit_mb={megabytes}", f"-max_len={seeds.LARGEST}"]
    program = build / "bin/plait_fuzz"
    return [program, f"--target={target}", f"-artifact_prefix={build}/{target}-", *bounds, *options, *folders]


def replay():
    def passes(target):
        command = fuzzer(ROOT / "build/asan", target, Path(corpus), "-runs=0")
        done = subprocess.run(command, stderr=subprocess.PIPE, errors="replace")
        print(f"{target}: {done.stderr if done.returncode else done.stderr.splitlines()[-1]}", flush=True)
        return done.returncode == 0

    with tempfile.TemporaryDirectory() as corpus, ThreadPoolExecutor(os.cpu_count()) as pool:
        seeds.gather(Path(corpus), SAMPLES)
        return all(list(pool.map(passes, seeds.TARGETS)))


def explore(target, *options):
    """The corpus begins with the files that the tests write, and is kept for the next time."""
    build = ROOT / "build/fuzz"
    corpus = build / "corpus"
    if not corpus.exists():
        with tempfile.TemporaryDirectory() as written:
            pytest = [sys.executable, "-m", "pytest", "-q", "--numprocesses=auto", f"--basetemp={written}"]
            subprocess.run([*pytest, *WRITERS_OF_FILES], cwd=ROOT, check=True)
            saving = {**os.environ, "PLAIT_SAVED_EXECUTABLES": written}
            subprocess.run([ROOT / "build/release/bin/plait_poplar_tests"], env=saving, check=True)
            executables.split_all(Path(written))
            seeds.gather(corpus, [*SAMPLES, Path(written)])
    return subprocess.run(fuzzer(build, target, corpus, "-max_total_time=300", *options)).returncode == 0


if __name__ == "__main__":
    sys.exit(0 if (explore(*sys.argv[1:]) if sys.argv[1:] else replay()) else 1)
