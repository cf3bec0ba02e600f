"""The steps of `kernels.cg` between the sums over entries. A warp takes one row."""

from typing import Any

import numpy as np

from gridfactor.kernels import formulas
from gridfactor.kernels.arrays import Array
from gridfactor.kernels.cuda.jit import (
    WARP,
    in_rawkernel,
    lane_sum,
    rawkernel,
    this_lane,
    this_warp,
)

_step_length = in_rawkernel(formulas.step_length)
_gain = in_rawkernel(formulas.gain)


@in_rawkernel
def _diagonal(spectrum: Array, ridge: Any, weight: Any, j: int, width: int) -> Any:
    """Number j of a row's D, and of the inverse of its preconditioner."""
    free = spectrum[2 * width + j]
    d = spectrum[j] + ridge * free
    return d, free / (d + weight * spectrum[width + j] + 1e-30)


@rawkernel
def begin(
    spectrum: Array,
    ridge: Array,
    weight: Array,
    xs: Array,
    rs: Array,
    ps: Array,
    stops: Array,
    eps: float,
    quadratics: Array,
    width: int,
) -> None:
    """Complete the residuals, set the first directions, and write each row's xᵀDx."""
    i = this_warp()
    if i >= len(stops):
        return
    rz = spectrum[2 * width] * 0
    quadratic = rz
    for j in range(this_lane(), width, WARP):
        d, inverse = _diagonal(spectrum, ridge[i], weight[i], j, width)
        x = xs[i * width + j]
        r = rs[i * width + j] - d * x
        rs[i * width + j] = r
        ps[i * width + j] = inverse * r
        rz += r * (inverse * r)
        quadratic += x * (d * x)
    stops[i] = max(eps * eps * lane_sum(rz, 1, WARP), np.float64(1e-30))
    quadratics[i] = lane_sum(quadratic, 1, WARP)


@rawkernel
def advance(
    spectrum: Array,
    ridge: Array,
    weight: Array,
    xs: Array,
    rs: Array,
    ps: Array,
    stops: Array,
    eps: float,
    gains: Array,
    width: int,
    sums: Array,
    is_last: bool,
    moves: Array,
    relaxation: float,
) -> None:
    """Take one step on each row, and write how far it moved and what that gained.

    `sums` is the entries' part of each row's matrix times its direction, or in the last step only
    of its curvature.
    """
    i = this_warp()
    if i >= len(stops):
        return
    zero = spectrum[2 * width] * 0
    rz = zero
    curvature = zero
    for j in range(this_lane(), width, WARP):
        d, inverse = _diagonal(spectrum, ridge[i], weight[i], j, width)
        r = rs[i * width + j]
        p = ps[i * width + j]
        rz += r * (inverse * r)
        curvature += p * (d * p if is_last else sums[i * width + j] + d * p)
    rz = lane_sum(rz, 1, WARP)
    curvature = lane_sum(curvature, 1, WARP) + (sums[i] if is_last else zero)
    step = _step_length(rz, curvature, stops[i], eps)
    move = zero  # which gives it the rows' type
    move = relaxation * step
    moves[i] = move
    gains[i] = _gain(step, rz, relaxation)

    following = zero
    for j in range(this_lane(), width, WARP):
        p = ps[i * width + j]
        xs[i * width + j] += move * p
        if step != 0 and not is_last:
            d, inverse = _diagonal(spectrum, ridge[i], weight[i], j, width)
            r = rs[i * width + j] - step * (sums[i * width + j] + d * p)
            rs[i * width + j] = r
            following += r * (inverse * r)
    if is_last:
        return
    following = lane_sum(following, 1, WARP)
    for j in range(this_lane(), width, WARP):
        d, inverse = _diagonal(spectrum, ridge[i], weight[i], j, width)
        p = inverse * rs[i * width + j] + following / rz * ps[i * width + j]
        ps[i * width + j] = p if step != 0 else zero
