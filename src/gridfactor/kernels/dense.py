"""Products of a large dense matrix with a narrow one.

BLAS copies the large matrix into a packed form first, which takes as long as the arithmetic when
k is small. These kernels read it once, where it lies.
"""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gridfactor.kernels.arrays import LINE, Array, per_line, zeros
from gridfactor.kernels.jit import inline, kernel, reordering_kernel
from gridfactor.kernels.simd import (
    Lanes,
    cell,
    dot,
    each,
    full,
    lanes,
    length,
    load,
    prefetch,
    register_bytes,
    store,
    times,
)

HEIGHTS = 24  # a multiple of every tile's
_CACHED = 1 << 17  # bytes of the narrow matrix that a product works on at a time


def _is_wide() -> bool:
    return register_bytes() >= 32 * LINE


def band_tile(dtype: DTypeLike) -> tuple[Lanes, Lanes]:
    """The rows and columns of a tile of sums, of which the vector registers have room for three."""
    line = per_line(dtype)
    return (lanes(8), lanes(line)) if _is_wide() else (lanes(4), lanes(line // 2))


def tile_shape(columns: int, dtype: DTypeLike) -> tuple[Lanes, Lanes]:
    """The tile that covers so many columns with least left over.

    One that is a cache line wide is among the choices. So none passes the columns' padding, and
    that for whole lines divides them.
    """
    line = per_line(dtype)
    tiles = [(8, 2 * line), (8, 3 * line), (8, line)]
    if not _is_wide():
        tiles = [(6, line), (4, 3 * line // 2)]
    height, width = min(tiles, key=lambda tile: -columns % tile[1])
    return lanes(height), lanes(width)


@inline
def _blank(_row: int, c: Array, width: Lanes) -> Any:
    return full(c, 0, width)


@inline
def _add_outer(row: int, sums: Any, a: Array, i: int, e: int, vector: Any) -> Any:
    return sums[row] + cell(a, min(i + row, len(a) - 1), e) * vector


@inline
def _add_to(row: int, sums: Any, sign: int, c: Array, i: int, j: int, width: Lanes) -> int:
    if i + row < len(c):
        store(c, i + row, j, load(c, i + row, j, width) + sign * sums[row])
    return 0


@inline
def _put(row: int, sums: Any, c: Array, i: int, j: int) -> int:
    if i + row < len(c):
        store(c, i + row, j, sums[row])
    return 0


@inline
def _tile(i: int, j: int, a: Array, b: Array, lo: int, hi: int, tile: Any, ahead: Any) -> Any:
    """The tile of a[:, lo:hi] · b[lo:hi] whose corner is (i, j).

    Meanwhile it fetches the cells of `a` that lie `ahead` (rows, columns), unless that is None,
    from 8 rows in turn: no tile is higher.
    """
    height, width = tile
    sums = each(_blank, height, (b, width))
    for e in range(lo, hi):
        if ahead is not None:
            prefetch(a, i + ahead[0] + (e & 7), e + ahead[1], height)
        sums = each(_add_outer, height, (sums, a, i, e, load(b, e, j, width)))
    return sums


@inline
def add_tile(
    c: Array, i: int, j: int, sign: int, a: Array, b: Array, lo: int, hi: int, tile: Any, ahead: Any
) -> None:
    """Add sign · a[:, lo:hi] · b[lo:hi] to the tile of `c` whose corner is (i, j)."""
    each(_add_to, tile[0], (_tile(i, j, a, b, lo, hi, tile, ahead), sign, c, i, j, tile[1]))


@inline
def add_band(a: Array, i: int, n: int, sign: int, ys: Array, count: int, tile: Any) -> None:
    """Add sign · ys[:count]ᵀ·ys[:count] to a tile's rows of `a` from i, in columns i to n.

    Tiles go two or three abreast where they can, which saves loads.
    """
    height, strip = tile
    step = length(strip)
    j = i // step * step
    while j < n:
        left = (n - 1 - j) // step + 1
        abreast = 2 if left == 4 else min(left, 3)
        if abreast == 3:
            add_tile(a, i, j, sign, ys.T, ys, 0, count, (height, times(strip, 3)), None)
        elif abreast == 2:
            add_tile(a, i, j, sign, ys.T, ys, 0, count, (height, times(strip, 2)), None)
        else:
            add_tile(a, i, j, sign, ys.T, ys, 0, count, tile, None)
        j += abreast * step


@kernel
def _product(a: Array, b: Array, c: Array, n: int, ahead: Any, height: Lanes, width: Lanes) -> None:
    """c[:, :n] = a · b[:, :n]. A few rows of b at a time stay in the cache."""
    tile = height, width
    depth = max(64, _CACHED // b.itemsize // n)
    for lo in range(0, max(1, len(b)), depth):
        hi = min(lo + depth, len(b))
        for i in range(0, len(c), length(height)):
            for j in range(0, n, length(width)):
                if lo == 0:
                    each(_put, height, (_tile(i, j, a, b, 0, hi, tile, ahead), c, i, j))
                else:
                    add_tile(c, i, j, 1, a, b, lo, hi, tile, ahead)


@kernel
def _product_in_place(a: Array, b: Array, room: Array, height: Lanes, width: Lanes) -> None:
    """a = a · b. `room` has a tile's rows."""
    for i in range(0, len(a), length(height)):
        rows = min(length(height), len(a) - i)
        for j in range(0, a.shape[1], length(width)):
            for row in range(length(height)):
                store(room, row, j, load(a, i + min(row, rows - 1), j, width))
        for j in range(0, a.shape[1], length(width)):
            for row in range(length(height)):
                prefetch(a, i + 2 * length(height) + row, j, width)
            each(_put, height, (_tile(0, j, room, b, 0, len(b), (height, width), None), a, i, j))


def multiply(a: Array, b: Array, out: Array, n: int) -> None:
    """out = a[:, :len(b)] · b, where b and out are padded from n columns. `out` may be `a`."""
    if out is a:
        _product_in_place(a, b, zeros(8, a.shape[1], a.dtype), *tile_shape(b.shape[1], b.dtype))
        return
    # Only wide registers outrun the processor's own fetching of the next rows.
    height, width = tile_shape(n, b.dtype)
    _product(a, b, out, n, (8, 0) if _is_wide() else None, height, width)
    out[:, n + -n % width.count :] = 0


@kernel
def weighted_squares(a: Array, centre: Array, weights: Array, width: Lanes) -> float:
    """Σ weights[i]·‖a[i] − centre[0]‖²."""
    total = 0.0
    for i in range(len(a)):
        row = load(a, i, 0, width) - load(centre, 0, 0, width)
        total += np.float64(weights[i]) * dot(row, row)
    return total


@kernel
def add_transposed_product(
    a: Array, b: Array, c: Array, first: int, last: int, n: int, height: Lanes, width: Lanes
) -> None:
    """c[first:last, :n] += a[:, first:last]ᵀ · b[:, :n]. `first` is a multiple of `height`."""
    depth = 32
    tile = height, width
    for lo in range(0, len(a), depth):
        hi = min(lo + depth, len(a))
        for i in range(first, last, length(height)):
            add_tile(c, i, 0, 1, a.T, b, lo, hi, tile, (48, 0))  # fetching a few lines along
            for j in range(length(width), n, length(width)):
                add_tile(c, i, j, 1, a.T, b, lo, hi, tile, None)


@kernel
def _gram(a: Array, n: int, c: Array, height: Lanes, line: Lanes) -> None:
    """c[:n, :n] = (aᵀ·a)[:n, :n], from zeros."""
    depth = 64
    for lo in range(0, len(a), depth):
        for i in range(0, n, length(height)):
            if i % 16 == 0:
                for e in range(lo + depth, lo + 2 * depth):
                    prefetch(a, e, i, times(line, 2))
            add_band(c, i, n, 1, a[lo:], min(depth, len(a) - lo), (height, line))
    for i in range(n):
        for j in range(i):
            c[i, j] = cell(c, j, i)


def cross(a: Array, b: Array, m: int, n: int) -> Array:
    """a[:, :m]ᵀ · b[:, :n] for padded rows. BLAS is the quicker only once they are wide."""
    if a.dtype != b.dtype or b.shape[1] > 64:
        out: Array = a.T @ b
    elif a is b:
        _gram(a, n, out := zeros(n, n, a.dtype), *band_tile(a.dtype))
    else:
        out = zeros(m, n, b.dtype)
        add_transposed_product(a, b, out, 0, m, n, *tile_shape(n, b.dtype))
    return out[:m, :n]


@reordering_kernel
def inner(a: Array, b: Array) -> float:
    """Σ a·b over two flat arrays, in float64."""
    total = 0.0
    for i in range(len(a)):
        total += np.float64(a[i]) * np.float64(b[i])
    return total


@kernel
def add_multiple(factor: float, x: Array, keep: float, out: Array, line: Lanes) -> None:
    """out = keep·out + factor·x, for padded rows."""
    for i in range(len(x)):
        for j in range(0, x.shape[1], length(line)):
            store(out, i, j, keep * load(out, i, j, line) + factor * load(x, i, j, line))


@reordering_kernel
def survey(a: Array, down: Array, across: Array, room: Array) -> tuple[float, float]:
    """The sum of squares and the largest of a[i, j]·down[i]·across[j]. `room` is a row of zeros."""
    squares = 0.0
    for i in range(len(a)):
        row = a[i]
        total = a.dtype.type(0)
        by_row = down[i]
        for j in range(len(row)):
            value = row[j] * across[j] * by_row
            total += value * value
            room[j] = value if value > room[j] else room[j]
        squares += total
    largest = 0.0
    for value in room:
        largest = max(largest, value)
    return squares, largest
