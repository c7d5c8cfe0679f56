"""What each rank of a job checks of `plait.cluster`. They share one job, since starting it takes longest."""

import sys
import warnings

import rank_failures
import rank_propagation
import rank_solvers
import rank_traffic
from rank_job import RANK

warnings.simplefilter("error")
chosen = [
    check
    for module in (rank_solvers, rank_traffic, rank_failures, rank_propagation)
    for name, check in vars(module).items()
    if name.startswith("check_") and any(part in name for part in sys.argv[1:] or [""])
]
for check in chosen:
    check()
if RANK == 0:
    print(f"{len(chosen)} checks passed")
