"""Arrays laid out for the kernels: each row starts on a cache line and fills whole lines."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Array = NDArray[Any]

LINE = 64  # bytes in a cache line


def per_line(dtype: DTypeLike) -> int:
    """How many numbers fill a cache line."""
    return LINE // np.dtype(dtype).itemsize


def zeros(rows: int, columns: int, dtype: DTypeLike) -> Array:
    """An aligned array of zeros, with its columns rounded up to whole cache lines."""
    step = per_line(dtype)
    width = -(-columns // step) * step
    raw = np.zeros(rows * width + step, dtype)
    skip = -raw.ctypes.data % LINE // raw.itemsize
    return raw[skip : skip + rows * width].reshape(rows, width)


def offsets(counts: ArrayLike) -> Array:
    """The running total of `counts`, from 0 and in 64 bits."""
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])


def lengths(vectors: Array) -> Array:
    """The length of each row."""
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors))


class Finder:
    """Finds integers among some that are distinct, and in any order."""

    def __init__(self, known: Array) -> None:
        self._order = np.argsort(known, kind="stable").astype(np.int32)
        self._sorted = known[self._order]

    def places(self, wanted: Array) -> Array:
        """The place of each among the known ones, or −1."""
        if len(self._sorted) == 0:
            return np.full(len(wanted), -1, np.int32)
        found = np.searchsorted(self._sorted, wanted).clip(max=len(self._sorted) - 1)
        return np.where(self._sorted[found] == wanted, self._order[found], np.int32(-1))
