"""The modules of examples/receiver, which is a folder of scripts and not a package."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "examples" / "receiver"))

import radio
import receiver

__all__ = ["radio", "receiver"]
