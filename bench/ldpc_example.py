"""The codes of examples/ldpc, which is a folder of scripts and not a package."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "examples" / "ldpc"))

import codes

__all__ = ["codes"]
