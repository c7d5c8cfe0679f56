"""A module per peer, with `NAME`, `version()`, and a function for each kind of work that it can do.

Such a function does the set-up and returns the work to be timed. `bench.ours` has them all.
"""

import sys
from types import ModuleType

from bench.harness import modules_in


def able_to(work: str) -> list[ModuleType]:
    return [peer for peer in modules_in(sys.modules[__name__]).values() if hasattr(peer, work)]
