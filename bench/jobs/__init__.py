"""Whole jobs, each of which runs in a fresh process. `bench.suites.jobs` lists them.

A job is a function of an engine's module, the threads and the files. It imports what it needs, and returns
the work to be timed, which starts by opening the files.
"""

import importlib
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bench.fresh import peak_resident_bytes, reset_peak
from bench.harness import Array, Work


class Outcome(NamedTuple):
    seconds: float
    peak_bytes: int
    answer: Array


def _touch_free_memory(files: list[Path]) -> None:
    """A virtual machine may lend its free pages to the host, and then wait 2 ms for each MB of them.

    A job's time would depend on how lately another process had freed some.
    """
    size = sum(each.stat().st_size for file in files for each in file.parent.glob(f"{file.name}*"))
    np.empty((300 << 20) + 2 * size, np.uint8)[::4096] = 0
    reset_peak()


def measure(job: Callable[..., Work], engine: str, threads: int, files: list[Path]) -> Outcome:
    work = job(importlib.import_module(engine), threads, *files)
    _touch_free_memory(files)
    start = time.perf_counter()
    answer = work()
    return Outcome(time.perf_counter() - start, peak_resident_bytes(), answer)
