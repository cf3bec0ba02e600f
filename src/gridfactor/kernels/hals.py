"""Coordinate descent for nonnegative least squares with one Gram matrix and many rows."""

from typing import Any

from gridfactor.kernels.arrays import Array
from gridfactor.kernels.jit import kernel
from gridfactor.kernels.simd import Lanes, cell, dot, exceeds, full, length, load, maximum, store


@kernel
def sweep(
    system: Any,
    rhs: Array,
    start: Array,
    out: Array,
    sweeps: int,
    tol: float,
    buffers: Any,
    tile: Lanes,
) -> None:
    """Lower xᵀGx − 2bᵀx over x ≥ 0 for each row b of `rhs`, from `start` into `out`.

    `system` is (G with each row divided by its diagonal entry and that entry then cleared, the
    diagonal, its inverse). A row stops once a sweep moves it by less than `tol` of its length.
    Rows are turned into columns a tile at a time, so that each has a vector lane to itself.
    """
    coupling, diagonal, inverse = system
    x, b = buffers
    k = len(coupling)
    for top in range(0, len(rhs), length(tile)):
        count = min(length(tile), len(rhs) - top)
        for t in range(length(tile)):
            row = top + min(t, count - 1)
            for c in range(k):
                x[c, t], b[c, t] = cell(start, row, c), cell(rhs, row, c)
        active = full(x, 1, tile)
        for _ in range(sweeps):
            moved = size = full(x, 0, tile)
            for c in range(k):
                target = inverse[c] * load(b, c, 0, tile)
                for other in range(k):
                    target -= cell(coupling, c, other) * load(x, other, 0, tile)
                old = load(x, c, 0, tile)
                change = (maximum(target, 0) - old) * active
                new = old + change
                store(x, c, 0, new)
                moved += diagonal[c] * change * change
                size += diagonal[c] * new * new
            active = exceeds(moved, tol * tol * size)
            if dot(active, active) == 0:
                break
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
