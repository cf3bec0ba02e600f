"""The n largest of each row of scores. A warp takes one row."""

from typing import Any

import numpy as np
from cupyx import jit

from gridfactor.kernels.arrays import Array
from gridfactor.kernels.cuda.jit import (
    ALL_LANES,
    WARP,
    in_rawkernel,
    rawkernel,
    this_lane,
    this_warp,
)

STRIP = 256  # scores of which the largest is kept at hand


@in_rawkernel
def _largest(values: Array, first: Any, count: int, nothing: Any) -> Any:
    """The largest of `count` values from `first`, and the lowest place among them that has it."""
    best = nothing
    where = 0
    for t in range(this_lane(), count, WARP):
        value = values[first + t]
        if value > best:
            best = value
            where = t
    apart = 1
    while apart < WARP:
        value = jit.shfl_xor_sync(ALL_LANES, best, apart)
        t = jit.shfl_xor_sync(ALL_LANES, where, apart)
        if value > best or (value == best and t < where):
            best = value
            where = t
        apart *= 2
    return best, where


@rawkernel
def bar(
    indptr: Array, indices: Array, places: Array, scores: Array, count: int, nothing: Any
) -> None:
    """Put `nothing` in each row of `count` scores at places[its indices], unless that is −1."""
    row = this_warp()
    if row < len(indptr) - 1:
        for e in range(indptr[row] + this_lane(), indptr[row + 1], WARP):
            if places[indices[e]] >= 0:
                scores[row * count + places[indices[e]]] = nothing


@rawkernel
def best(
    scores: Array, count: int, peaks: Array, nothing: Any, n: int, places: Array, found: Array
) -> None:
    """Write each row's n largest scores in order, and their places; of equals, the lower place.

    Past the last that is more than `nothing`, the place is −1. This uses up `scores`. `peaks` is
    room for the largest of each strip, so that taking a score reads only those and one strip.
    """
    row = this_warp()
    if row * n >= len(places):
        return
    strips = (count + STRIP - 1) // STRIP
    for strip in range(strips):
        first = row * count + strip * STRIP
        peak, where = _largest(scores, first, min(STRIP, count - strip * STRIP), nothing)
        peaks[row * strips + strip] = peak
    for t in range(n):
        jit.syncwarp()
        peak, strip = _largest(peaks, row * strips, strips, nothing)
        first = row * count + strip * STRIP
        length = min(STRIP, count - strip * STRIP)
        peak, where = _largest(scores, first, length, nothing)
        found[row * n + t] = peak
        places[row * n + t] = strip * STRIP + where if peak > nothing else np.int32(-1)
        jit.syncwarp()
        scores[first + where] = nothing
        jit.syncwarp()
        peak, where = _largest(scores, first, length, nothing)
        peaks[row * strips + strip] = peak
