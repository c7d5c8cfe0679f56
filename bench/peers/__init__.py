"""A module per peer, with `NAME`, `version()`, and a function for each kind of work that it can do.

Such a function does the set-up and returns the work to be timed. `bench.ours` has them all. A peer that
cannot be imported, or whose `version()` fails, is skipped.
"""

import functools
import importlib
import pkgutil
from types import ModuleType


@functools.cache
def survey() -> tuple[list[ModuleType], list[str]]:
    """The peers that are present, and a line about each, present or not."""
    present, lines = [], []
    for module in pkgutil.iter_modules(__path__):
        try:
            peer = importlib.import_module(f"{__name__}.{module.name}")
            lines.append(f"{peer.NAME} {peer.version()}")
            present.append(peer)
        except Exception as error:  # each library has its own way to be missing
            lines.append(f"skipped the peer {module.name}: {type(error).__name__}: {error}")
    return present, lines


def able_to(work: str) -> list[ModuleType]:
    return [peer for peer in survey()[0] if hasattr(peer, work)]
