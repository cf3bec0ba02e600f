"""Sums over the entries of sparse rows: products, and the passes of conjugate gradients.

A warp takes one segment, which is a row or a part of a long one. Its lanes form groups as wide as
a cache line, and each group gathers the panel row of another entry. The parts of a long row are
added up afterwards in a fixed order, so that a fit can be repeated to the last bit.
"""

import enum
import functools
from collections.abc import Callable
from typing import Any

import cupy
import numpy as np
from cupyx import jit

from gridfactor.kernels import formulas
from gridfactor.kernels.arrays import Array, per_line
from gridfactor.kernels.cuda.jit import (
    ALL_LANES,
    WARP,
    in_rawkernel,
    lane_sum,
    rawkernel,
    registers,
    this_lane,
    this_warp,
)

_IN_FLIGHT = 16  # numbers that a lane loads before it uses the first

_implicit_terms = in_rawkernel(formulas.implicit_terms)


class Sum(enum.Enum):
    """What is summed over a row's entries, each with a panel row y. x is the row that is given."""

    PRODUCT = enum.auto()  # value·y
    RESIDUAL = enum.auto()  # and the loss
    MATRIX_TIMES = enum.auto()  # weight·(xᵀy)·y
    CURVATURE = enum.auto()  # weight·(xᵀy)², a single number


@functools.cache
def _term(kind: Sum, is_implicit: bool, dtype: np.dtype) -> Any:
    """From an entry's value and xᵀy: the multiple of y, and the single number."""
    number = dtype.type

    @in_rawkernel
    def term(value: Any, alpha_or_mean: Any, fit: Any) -> Any:
        weight = number(1)
        if is_implicit:
            weight = alpha_or_mean * cupy.abs(value)
        if kind == Sum.PRODUCT:
            return value, number(0)
        elif kind != Sum.RESIDUAL:
            return weight * fit, weight * fit * fit
        elif is_implicit:
            return _implicit_terms(number(value > 0), weight, fit)
        else:
            miss = value - alpha_or_mean - fit
            return miss, miss * miss

    return term


@functools.cache
def summing(kind: Sum, is_implicit: bool, dtype: np.dtype, width: int) -> Callable[..., None]:
    """The kernel for panels of this padded width.

    Segment s has counts[s] entries from starts[s], in row rows[s]. Those below `spilled` go to
    spill[s], and the others to their row of `out`. A residual's loss goes to losses[s].
    """
    number = dtype.type
    lanes = per_line(dtype)
    term = _term(kind, is_implicit, dtype)
    lines = width // lanes
    groups = WARP // lanes
    batch = next(count for count in (4, 2, 1) if count == 1 or count * lines <= _IN_FLIGHT)

    @rawkernel
    def run(
        rows: Array,
        starts: Array,
        counts: Array,
        spilled: int,
        indices: Array,
        values: Array,
        alpha_or_mean: Any,
        panel: Array,
        given: Array,
        out: Array,
        add: bool,
        spill: Array,
        losses: Array,
    ) -> None:
        s = this_warp()
        if s >= len(rows):
            return
        lane = this_lane()
        column = lane & (lanes - 1)
        group = lane // lanes
        row = np.int64(rows[s])
        start = starts[s]
        count = counts[s]
        x = registers(dtype, lines)
        ys = registers(dtype, batch * lines)
        total = registers(dtype, lines)
        single = number(0)
        for n in jit.range(lines, unroll=True):
            total[n] = 0
            x[n] = 0
            if kind != Sum.PRODUCT:
                x[n] = given[row * width + column + n * lanes]

        for first in range(0, count, WARP):
            # Each lane fetches one entry for the warp. Past the end, the last stands in.
            e = start + min(first + lane, count - 1)
            index = indices[e]
            value = number(values[e])
            fetched = min(count - first, WARP)
            for done in range(0, fetched, batch * groups):
                for b in jit.range(batch, unroll=True):
                    j = jit.shfl_sync(ALL_LANES, index, done + b * groups + group)
                    for n in jit.range(lines, unroll=True):
                        ys[b * lines + n] = panel[np.int64(j) * width + column + n * lanes]
                for b in jit.range(batch, unroll=True):
                    t = done + b * groups + group
                    fit = number(0)
                    if kind != Sum.PRODUCT:
                        for n in jit.range(lines, unroll=True):
                            fit += x[n] * ys[b * lines + n]
                        fit = lane_sum(fit, 1, lanes)
                    multiple, part = term(jit.shfl_sync(ALL_LANES, value, t), alpha_or_mean, fit)
                    single += part if t < fetched else 0
                    multiple = multiple if t < fetched else 0
                    for n in jit.range(lines, unroll=True):
                        total[n] += multiple * ys[b * lines + n]

        if kind == Sum.RESIDUAL:
            losses[s] = lane_sum(single, lanes, WARP)
        if kind == Sum.CURVATURE:
            single = lane_sum(single, lanes, WARP)
            if s < spilled:
                spill[s] = single
            else:
                out[row] = single
        else:
            for n in jit.range(lines, unroll=True):
                single = lane_sum(total[n], lanes, WARP)
                if group == 0 and s < spilled:
                    spill[s * width + column + n * lanes] = single
                elif group == 0:
                    place = row * width + column + n * lanes
                    out[place] = out[place] + single if add else single

    return run


@rawkernel
def add_spills(rows: Array, bounds: Array, spill: Array, out: Array, width: int) -> None:
    """Add spill[bounds[t]:bounds[t + 1]] to out[rows[t]]. A thread takes one number of that."""
    thread = this_warp() * WARP + this_lane()
    t = thread // width
    if t < len(rows):
        column = thread - t * width
        total = out[rows[t] * width + column]
        for s in range(bounds[t], bounds[t + 1]):
            total += spill[s * width + column]
        out[rows[t] * width + column] = total
