"""Whole jobs, each of which runs in a fresh process. `bench.suites.jobs` lists them.

A job is a function of an engine's module, the threads and the files. It imports what it needs, and returns
the work to be timed, which starts by opening the files.
"""

import importlib
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from bench.fresh import peak_resident_bytes
from bench.harness import Array, Work


class Outcome(NamedTuple):
    seconds: float
    peak_bytes: int
    answer: Array


def measure(job: Callable[..., Work], engine: str, threads: int, files: list[Path]) -> Outcome:
    work = job(importlib.import_module(engine), threads, *files)
    start = time.perf_counter()
    answer = work()
    return Outcome(time.perf_counter() - start, peak_resident_bytes(), answer)
