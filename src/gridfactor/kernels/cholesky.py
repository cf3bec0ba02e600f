"""Direct solves of the row problems that `cg` describes, from their normal equations.

A matrix here is square, as wide as a factor row. Only the tiles that reach its upper triangle are
used. `tile` is `dense.band_tile`.
"""

from typing import Any

import numpy as np

from gridfactor.kernels.arrays import Array
from gridfactor.kernels.cg import entry_residual, entry_weight, row_diagonal
from gridfactor.kernels.dense import add_band
from gridfactor.kernels.jit import inline, kernel
from gridfactor.kernels.simd import Lanes, cell, dot, full, length, load, store
from gridfactor.kernels.sparse import gathered

BATCH = 64  # entries whose panel rows are multiplied at a time
_SHORT = 0.7  # entries for each unknown, under which a row is solved in the dual form


@kernel
def solve_in_place(a: Array, n: int, work: Array, eps: float, tile: Any) -> float:
    """Solve a[:n, :n]·x = work[0, :n] into work[1], and return xᵀax. Overwrites a and `work`.

    An unknown that depends on the earlier ones to within `eps` is given 0, so a singular system
    has a definite answer. `work` has four rows.
    """
    height = length(tile[0])
    strip = tile[1]
    step = length(strip)
    end = -(-n // step) * step
    gain = 0.0
    for i in range(n):
        work[3, i] = eps * a[i, i]
    # Factorise a = UᵀU a few rows at a time, solving Uᵀz = work[0] into work[2] on the way.
    for top in range(0, n, height):
        left = top // step * step
        add_band(a, top, n, -1, a, top, tile)
        for i in range(top, min(top + height, n)):
            pivot = cell(a, i, i)
            for e in range(top, i):
                pivot -= cell(a, e, i) * cell(a, e, i)
            scale = a.dtype.type(1) / np.sqrt(pivot) if pivot > work[3, i] else a.dtype.type(0)
            z = work[0, i] * scale
            for j in range(left, end, step):
                u = load(a, i, j, strip)
                for e in range(top, i):
                    u -= cell(a, e, i) * load(a, e, j, strip)
                u *= scale
                store(a, i, j, u)
                store(work, 0, j, load(work, 0, j, strip) - z * u)
            work[2, i] = z
            work[3, i] = scale
            gain += z * z
    for j in range(0, end, step):
        store(work, 1, j, full(work, 0, strip))
    for i in range(n - 1, -1, -1):
        # The latest unknowns are read one by one: a vector would wait for them to be stored.
        beyond = (i // step + 1) * step
        known = full(work, 0, strip)
        for j in range(beyond, end, step):
            known += load(a, i, j, strip) * load(work, 1, j, strip)
        rest = work[2, i] - dot(known, full(work, 1, strip))
        for j in range(min(beyond, n) - 1, i, -1):
            rest -= cell(a, i, j) * cell(work, 1, j)
        work[1, i] = rest * work[3, i]
    return gain


@inline
def _gather(entries: Any, first: int, count: int, panel: Array, ys: Array, width: Lanes) -> None:
    """Copy some entries' panel rows to `ys`, scaled so that ysᵀ·ys is their part of a matrix."""
    for e in range(count):
        weight = np.sqrt(entry_weight(entries, first + e))
        store(ys, e, 0, weight * gathered(panel, entries[1], first + e, width))


@kernel
def form(
    entries: Any,
    panel: Array,
    lo: int,
    out: Array,
    n: int,
    ys: Array,
    width: Lanes,
    height: Lanes,
    strip: Lanes,
) -> None:
    """Write the entries' part of the matrix of row lo + t to out[t], for n unknowns."""
    indptr = entries[0]
    for t in range(len(out)):
        a = out[t]
        for i in range(len(a)):
            store(a, i, 0, full(a, 0, width))
        for first in range(indptr[lo + t], indptr[lo + t + 1], len(ys)):
            count = min(len(ys), indptr[lo + t + 1] - first)
            _gather(entries, first, count, panel, ys, width)
            for i in range(0, n, length(height)):
                add_band(a, i, n, 1, ys, count, (height, strip))


@inline
def _correct(
    a: Array, diagonal: Any, i: int, xs: Array, n: int, work: Array, eps: float, tile: Any
) -> float:
    """Move row i of `xs` to its solution, given its entries' matrix and its residual in work[0]."""
    spectrum, ridge, _ = diagonal
    trace = a.dtype.type(0)
    for j in range(n):
        trace += a[j, j]
    # Damping at the level of rounding keeps noise from steering the unknowns that a singular
    # system leaves open. It shortens a correction, and so does not move the solution.
    shared = ridge[i] + eps * trace / n
    for j in range(n):
        a[j, j] += spectrum[0, j] + shared + 2 * eps * a[j, j]
    gain: float = solve_in_place(a, n, work, eps, tile)
    for j in range(n):
        xs[i, j] += work[1, j]
    return gain


@kernel
def correct(
    matrices: Array,
    diagonal: Any,
    lo: int,
    xs: Array,
    rs: Array,
    n: int,
    work: Array,
    eps: float,
    height: Lanes,
    strip: Lanes,
) -> float:
    """Move row lo + t of `xs` to its solution, given matrices[t] and the residual rs[t].

    Returns the fall in the loss.
    """
    gain = 0.0
    for t in range(len(matrices)):
        for j in range(0, work.shape[1], length(strip)):
            store(work, 0, j, load(rs, t, j, strip))
        gain += _correct(matrices[t], diagonal, lo + t, xs, n, work, eps, (height, strip))
    return gain


@inline
def _dual_correction(
    entries: Any,
    i: int,
    panel: Array,
    r: Any,
    inverse: Any,
    room: Any,
    eps: float,
    width: Lanes,
    tile: Any,
) -> Any:
    """Row i's correction by the dual form (Woodbury, 1950), which has an unknown for each entry.

    `inverse` is that of D. Also returns False if D is so weak beside the entries that the answer
    would be lost in rounding.
    """
    indptr = entries[0]
    ys, a, work = room
    n = indptr[i + 1] - indptr[i]
    size = 0.0
    _gather(entries, indptr[i], n, panel, ys, width)
    for e in range(n):
        scaled = inverse * load(ys, e, 0, width)
        for f in range(e // length(tile[1]) * length(tile[1]), n, length(tile[1])):
            store(a, e, f, full(a, 0, tile[1]))
        for f in range(e, n):
            a[e, np.uint64(f)] = dot(scaled, load(ys, f, 0, width))
        size += a[e, e]
        a[e, e] += 1
        work[0, e] = dot(scaled, r)
    if not size * eps < 1e-3:
        return r, False
    solve_in_place(a, n, work, eps, tile)
    for e in range(n):
        r -= cell(work, 1, e) * load(ys, e, 0, width)
    return inverse * r, True


@kernel
def descend(
    matrices: Array,
    diagonal: Any,
    lo: int,
    xs: Array,
    rs: Array,
    n: int,
    l1: float,
    sweeps: int,
    width: Lanes,
) -> float:
    """As `correct`, but over x ≥ 0 and with l1·Σx added, by sweeps of coordinate descent.

    Returns the fall in the loss less that term. A row stops once its sweeps gain next to nothing.
    """
    gain = 0.0
    for t in range(len(matrices)):
        a = matrices[t]
        i = lo + t
        first = 0.0
        for j in range(n):
            a[j, j] += diagonal[1][i]
            for c in range(j):
                a[j, c] = cell(a, c, j)
        for _ in range(sweeps):
            moved = 0.0
            for c in range(n):
                r = cell(rs, t, c)
                curvature = cell(a, c, c)
                step = max((r - l1 / 2) / curvature, -xs[i, c]) if curvature > 0 else -xs[i, c]
                if step != 0:
                    xs[i, c] = max(xs[i, c] + step, 0)
                    store(rs, t, 0, load(rs, t, 0, width) - step * load(a, c, 0, width))
                    gain += step * (2 * r - step * curvature)
                    moved += step * step * curvature
            first = max(first, moved)
            if moved <= 1e-16 * first:
                break
    return gain


@kernel
def solve(
    entries: Any,
    panel: Array,
    diagonal: Any,
    xs: Array,
    n: int,
    room: Any,
    eps: float | None,
    descent: tuple[float, int] | None,
    lo: int,
    hi: int,
    width: Lanes,
    height: Lanes,
    strip: Lanes,
) -> float:
    """Solve whole rows lo to hi of `xs`, each while it is in the cache, and return their loss.

    Give `eps` to solve as `correct` does, or else `descent`, the (l1, sweeps) of `descend`. The
    branch of the one that is None is not compiled.
    """
    matrix, ys, work = room
    tile = height, strip
    total = 0.0
    for i in range(lo, hi):
        x = load(xs, i, 0, width)
        d, _ = row_diagonal(diagonal, i, width)
        r, loss = entry_residual(entries, i, panel, x, width)
        r -= d * x
        total += loss + dot(x, d * x)
        if eps is not None and entries[0][i + 1] - entries[0][i] < _SHORT * n:
            inverse = load(diagonal[0], 2, 0, width) / (d + 1e-30)
            move, is_sound = _dual_correction(
                entries, i, panel, r, inverse, (ys, matrix[0], work), eps, width, tile
            )
            if is_sound and dot(move, move) < np.inf:
                store(xs, i, 0, x + move)
                total -= dot(r, move)
                continue
        form(entries, panel, i, matrix, n, ys[:BATCH], width, height, strip)
        store(work, 0, 0, r)
        if eps is not None:
            total -= _correct(matrix[0], diagonal, i, xs, n, work, eps, tile)
        if descent is not None:
            total -= descend(matrix, diagonal, i, xs, work, n, descent[0], descent[1], width)
    return total
