"""HALS (Cichocki and Phan, 2009): coordinate descent with one Gram matrix and many rows."""

from typing import Any

from gridfactor.kernels.arrays import Array
from gridfactor.kernels.jit import inline, kernel
from gridfactor.kernels.simd import (
    Lanes,
    cell,
    each,
    length,
    load,
    maximum,
    prefetch,
    store,
    transpose,
)


@inline
def _load_row(row: int, a: Array, i: int, j: int, line: Lanes) -> Any:
    return load(a, min(i + row, len(a) - 1), j, line)


@inline
def _store_row(row: int, square: Any, a: Array, i: int, j: int) -> int:
    store(a, min(i + row, len(a) - 1), j, square[row])
    return 0


@inline
def _transpose_square(
    source: Array, i: int, j: int, target: Array, u: int, v: int, line: Lanes
) -> None:
    """Copy the square at (i, j) to (u, v), transposed. Rows past the end stand for the last."""
    each(_store_row, line, (transpose(each(_load_row, line, (source, i, j, line))), target, u, v))


@kernel
def sweep(
    system: Any,
    rhs: Array,
    start: Array,
    out: Array,
    sweeps: int,
    buffers: Any,
    tile: Lanes,
    line: Lanes,
) -> None:
    """Lower xᵀGx − 2bᵀx over x ≥ 0 for each row b of `rhs`, from `start` into `out`.

    `system` is G with each row divided by its diagonal entry and that entry cleared, and the
    inverse of the diagonal.
    Rows are transposed a tile at a time, so that each has a vector lane to itself.
    """
    coupling, inverse = system
    x, b = buffers
    k = len(coupling)
    for top in range(0, len(rhs), length(tile)):
        for t in range(0, length(tile), length(line)):
            for c in range(0, len(x), length(line)):
                _transpose_square(start, top + t, c, x, c, t, line)
                _transpose_square(rhs, top + t, c, b, c, t, line)
        for done in range(sweeps):
            for c in range(len(x)):
                # What the next transposes touch is fetched meanwhile, a part for each component.
                if done == 0:
                    prefetch(start, top + length(tile), c * length(tile), tile)
                    prefetch(out, top, c * length(tile), tile)
                if done == sweeps - 1:
                    prefetch(rhs, top + length(tile), c * length(tile), tile)
                if c >= k:
                    continue
                target = inverse[c] * load(b, c, 0, tile)
                for other in range(k):
                    target -= cell(coupling, c, other) * load(x, other, 0, tile)
                store(x, c, 0, maximum(target, 0))
        for t in range(0, length(tile), length(line)):
            for c in range(0, len(x), length(line)):
                _transpose_square(x, c, t, out, top + t, c, line)


@kernel
def extrapolate(new: Array, old: Array, beta: float, keep: float, out: Array, line: Lanes) -> None:
    """out = max(new + beta·(new − old), keep·new): extrapolation (Ang and Gillis, 2019)."""
    for i in range(len(new)):
        for j in range(0, new.shape[1], length(line)):
            x = load(new, i, j, line)
            store(out, i, j, maximum(x + beta * (x - load(old, i, j, line)), keep * x))
