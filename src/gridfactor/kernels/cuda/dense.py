"""Passes over padded rows, each of which would be several as array operations."""

import numpy as np

from gridfactor.kernels.arrays import Array
from gridfactor.kernels.cuda.jit import WARP, lane_sum, rawkernel, this_lane, this_warp


@rawkernel
def add_multiple(factor: float, x: Array, keep: float, out: Array) -> None:
    """out = keep·out + factor·x. A thread takes one number."""
    e = this_warp() * WARP + this_lane()
    if e < len(out):
        out[e] = keep * out[e] + factor * x[e]


@rawkernel
def extrapolate(now: Array, old: Array, beta: float, keep: float, out: Array) -> None:
    """out = max(now + beta·(now − old), keep·now). A thread takes one number."""
    e = this_warp() * WARP + this_lane()
    if e < len(out):
        out[e] = max(now[e] + beta * (now[e] - old[e]), keep * now[e])


@rawkernel
def inner(a: Array, b: Array, sums: Array) -> None:
    """Σ a·b in float64, of which each warp writes its share to `sums`."""
    warp = this_warp()
    if warp < len(sums):
        total = np.float64(0)
        for e in range(warp * WARP + this_lane(), len(a), len(sums) * WARP):
            total += np.float64(a[e]) * np.float64(b[e])
        sums[warp] = lane_sum(total, 1, WARP)


@rawkernel
def weighted_squares(a: Array, centre: Array, weights: Array, sums: Array) -> None:
    """Σ weights[i]·‖a[i] − centre‖², of which each warp writes its share to `sums`."""
    warp = this_warp()
    if warp < len(sums):
        total = np.float64(0)
        for i in range(warp, len(weights), len(sums)):
            for j in range(this_lane(), len(centre), WARP):
                apart = a[i * len(centre) + j] - centre[j]
                total += np.float64(weights[i]) * (apart * apart)
        sums[warp] = lane_sum(total, 1, WARP)
