"""Writes python/plait/_keyword_types.py from the tables of options in the built `plait` package.

usage: keyword_types.py
"""

import enum
import json
from pathlib import Path

import numpy as np

from plait import _core, _options
from plait._core.bp import Rule, Scale

TARGET = Path(__file__).parents[1] / "python/plait/_keyword_types.py"
HEAD = '''"""The options' types, for type checkers. Do not edit: tools/keyword_types.py writes this."""

from typing import Literal, TypedDict

from numpy.typing import DTypeLike

'''


def name_of(kind: type) -> str:
    """An enumeration is named with its library, as in BpMethod."""
    if issubclass(kind, enum.Enum):
        return kind.__module__.removeprefix(_core.__name__).lstrip(".").title() + kind.__name__
    return "DTypeLike" if kind is np.dtype else kind.__name__


def source() -> str:
    sets = {name: each for name, each in vars(_options).items() if isinstance(each, _options.Keywords)}
    kinds = [option.type for keywords in sets.values() for option in keywords.options.values()]
    text = HEAD
    for kind in dict.fromkeys([*kinds, Rule, Scale]):
        if issubclass(kind, enum.Enum):
            text += f"{name_of(kind)} = Literal{json.dumps(list(kind.__members__))}\n"
    for name, keywords in sets.items():
        text += f"\n\nclass {name.title().replace('_', '')}Keywords(TypedDict, total=False):\n"
        text += "".join(
            f"    {key}: {name_of(option.type)} | None\n" for key, option in keywords.options.items()
        )
    return text


if __name__ == "__main__":
    TARGET.write_text(source())
