"""Calls a function in a fresh process, which imports only what that function needs."""

import ctypes
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import TypeVar

from bench import mpi

Result = TypeVar("Result")


def uses_ranks(engine: ModuleType | None) -> bool:
    return getattr(engine, "USES_RANKS", False)


def in_fresh_process(
    call: Callable[[], Result], cores: int, engine: ModuleType | None = None, **variables: str
) -> list[Result]:
    """What each process returns: there is one, or an MPI rank for each core if the engine uses ranks.

    The processes are held to that many cores, which is what some libraries size their pools by.
    Their environment gains the variables, and the engine's own.
    """
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    launcher = mpi.launcher(cores, shares_cores=cores > len(allowed)) if uses_ranks(engine) else []
    # Replies are files, since some engines write to the standard output.
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "request").write_bytes(pickle.dumps(call))
        subprocess.run(
            [*launcher, sys.executable, "-m", __name__, folder],
            env=mpi.environment() | getattr(engine, "ENVIRONMENT", {}) | variables,
            preexec_fn=lambda: os.sched_setaffinity(0, allowed),
            cwd=Path(__file__).parents[1],
            check=True,
        )
        return [pickle.loads(reply.read_bytes()) for reply in Path(folder).glob("reply-*")]


def peak_resident_bytes() -> int:
    # Not getrusage, whose figure starts from that of the parent process.
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return 1024 * int(status["VmHWM"].split()[0])


def reset_peak() -> int:
    """Returns the resident bytes, once the heap has given back what it can."""
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    return peak_resident_bytes()


if __name__ == "__main__":
    result = pickle.loads(Path(sys.argv[1], "request").read_bytes())()
    Path(sys.argv[1], f"reply-{os.getpid()}").write_bytes(pickle.dumps(result))
