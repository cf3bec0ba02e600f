"""Coordinate descent, as in `kernels.hals`. A cache line's worth of lanes takes a row."""

import functools
from collections.abc import Callable

import numpy as np
from cupyx import jit

from gridfactor.kernels.arrays import Array, per_line
from gridfactor.kernels.cuda.jit import WARP, lane_sum, rawkernel, registers, this_lane, this_warp


@functools.cache
def sweeping(dtype: np.dtype, width: int) -> Callable[..., None]:
    """The kernel for rows of this padded width.

    `system` is the coupling of the k components in padded rows, and then the inverse diagonal.
    """
    number = dtype.type
    lanes = per_line(dtype)
    lines = width // lanes
    groups = WARP // lanes
    unroll = lines if lines <= 16 else 1  # the code grows with its square

    @rawkernel
    def sweep(system: Array, k: int, rhs: Array, start: Array, out: Array, sweeps: int) -> None:
        column = this_lane() & (lanes - 1)
        mine = (this_warp() * groups + this_lane() // lanes) * width
        # A group past the end still takes part in the warp's sums, on the last row.
        first = min(mine, len(out) - width) + column
        x = registers(dtype, lines)
        b = registers(dtype, lines)
        for n in jit.range(lines, unroll=unroll):
            x[n] = start[first + n * lanes]
            b[n] = rhs[first + n * lanes] * system[k * width + column + n * lanes]
        for _ in range(sweeps):
            for line in jit.range(lines, unroll=unroll):
                for owner in range(min(lanes, k - line * lanes)):
                    coupling = (line * lanes + owner) * width + column
                    pull = number(0)
                    for n in jit.range(lines, unroll=unroll):
                        pull += system[coupling + n * lanes] * x[n]
                    target = b[line] - lane_sum(pull, 1, lanes)
                    if column == owner:
                        x[line] = target if target > 0 else 0
        if mine < len(out):
            for n in jit.range(lines, unroll=unroll):
                out[first + n * lanes] = x[n]

    return sweep
