"""Converts arguments to arrays that the extension takes."""

import numpy as np
from numpy.typing import ArrayLike

from plait._arrays import Array, SupportsDLPack, as_dense
from plait._errors import InputError

Numbers = ArrayLike | SupportsDLPack


def numbers(value: object, name: str) -> Array:
    """An array, a number, or nested lists of numbers."""
    if isinstance(value, (list, tuple, range, int, float)):
        try:
            value = np.asarray(value)
        except ValueError:
            raise InputError(f"the lists in {name} must be of one length") from None
    elif (mask := getattr(value, "_mask", None)) is not None and np.any(mask):
        raise InputError(f"{name} has masked elements; give them values with `filled`")
    return as_dense(value, name)
