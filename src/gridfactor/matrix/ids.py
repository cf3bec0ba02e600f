"""Finding ids among others. Ids are sorted, and are int64 or text."""

import re
from typing import Any

import numpy as np

from gridfactor.kernels.arrays import Array

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")


def _as_integer(label: Any) -> int | None:
    """The integer that is written exactly as `label`."""
    text = str(label)
    return int(text) if _INTEGER.fullmatch(text) and -(2**63) <= int(text) < 2**63 else None


def positions(known: Array, wanted: Any) -> Array:
    """The place of each wanted id among the known, or −1. The number 7 and the text `7` match."""
    wanted = wanted if isinstance(wanted, np.ndarray) else np.array(list(wanted), object)
    valid = np.ones(len(wanted), bool)
    if known.dtype == object:
        wanted = np.array([str(label) for label in wanted], object)
    elif wanted.dtype.kind != "i":
        numbers = [_as_integer(label) for label in wanted]
        valid = np.array([number is not None for number in numbers], bool)
        wanted = np.array([number or 0 for number in numbers], np.int64)
    places = np.searchsorted(known, wanted).clip(max=len(known) - 1)
    return np.where(valid & (known[places] == wanted), places, -1).astype(np.int32)
