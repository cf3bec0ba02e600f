"""Coordinate descent for nonnegative least squares with one Gram matrix and many rows."""

from typing import Any

from gridfactor.kernels.arrays import Array
from gridfactor.kernels.jit import kernel
from gridfactor.kernels.simd import Lanes, cell, length, load, maximum, store


@kernel
def sweep(
    system: Any, rhs: Array, start: Array, out: Array, sweeps: int, buffers: Any, tile: Lanes
) -> None:
    """Lower xᵀGx − 2bᵀx over x ≥ 0 for each row b of `rhs`, from `start` into `out`.

    `system` is G with each row divided by its diagonal entry and that entry cleared, and the
    inverse of the diagonal.
    Rows are turned into columns a tile at a time, so that each has a vector lane to itself.
    """
    coupling, inverse = system
    x, b = buffers
    k = len(coupling)
    for top in range(0, len(rhs), length(tile)):
        count = min(length(tile), len(rhs) - top)
        for t in range(length(tile)):
            row = top + min(t, count - 1)
            for c in range(k):
                x[c, t], b[c, t] = cell(start, row, c), cell(rhs, row, c)
        for _ in range(sweeps):
            for c in range(k):
                target = inverse[c] * load(b, c, 0, tile)
                for other in range(k):
                    target -= cell(coupling, c, other) * load(x, other, 0, tile)
                store(x, c, 0, maximum(target, 0))
        for t in range(count):
            for c in range(k):
                out[top + t, c] = cell(x, c, t)


@kernel
def extrapolate(new: Array, old: Array, beta: float, out: Array, line: Lanes) -> None:
    """out = max(new + beta·(new − old), 0)."""
    for i in range(len(new)):
        for j in range(0, new.shape[1], length(line)):
            x = load(new, i, j, line)
            store(out, i, j, maximum(x + beta * (x - load(old, i, j, line)), 0))
