"""Starts MPI jobs that stay on this machine, for the benchmark and the tests.

usage: mpi.py RANKS COMMAND...
"""

import os
import shutil
import sys
from pathlib import Path

SETTINGS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    # Shared memory, in the way that containers allow, and loopback for the launcher.
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
    "OMPI_MCA_osc": "sm",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    # The launcher would wait a second between its signals to the ranks of a job that has failed.
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
    "OPENBLAS_NUM_THREADS": "1",
}


def absence(program: Path) -> str | None:
    """Why that build of `plait` cannot run across ranks, if it cannot."""
    if shutil.which("mpirun") is None:
        return "there is no mpirun"
    if not (program.parents[1] / "lib" / "libplait-mpi.so").exists():
        return "Plait was built without MPI or METIS"
    return None


def launcher(ranks: int, *, shares_cores: bool) -> list[str]:
    """A rank that waits spins, unless it is told that others need its core."""
    return ["mpirun", "-n", str(ranks), "--mca", "mpi_yield_when_idle", str(int(shares_cores))]


def environment() -> dict[str, str]:
    return {**os.environ, **SETTINGS}


if __name__ == "__main__":
    os.execvpe("mpirun", [*launcher(int(sys.argv[1]), shares_cores=True), *sys.argv[2:]], environment())
