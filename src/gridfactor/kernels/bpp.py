"""Exact nonnegative least squares by block principal pivoting (Kim and Park, 2011).

Each row solves for its passive set, the unknowns that are taken to be positive, and exchanges those
that break the KKT conditions. Small systems vectorise badly, so several rows are factorised side by
side, one in each lane, and a lane takes the next row as soon as its own is done.
"""

from typing import Any

import numpy as np

from gridfactor.kernels.arrays import Array
from gridfactor.kernels.jit import inline, kernel
from gridfactor.kernels.simd import Lanes, cell, full, length, load, store

_ROW, _SIZE, _FEWEST, _CHANCES, _PIVOTS = range(5)  # what is kept for each lane
STATE = 5


@inline
def _solve_lanes(a: Array, v: Array, d: Array, n: int, tile: Lanes) -> None:
    """Overwrite v with a⁻¹v in each lane, by LDLᵀ. `a` is the lower triangle, row after row."""
    for i in range(n):
        mine = i * (i + 1) // 2
        for j in range(1, i):
            theirs = j * (j + 1) // 2
            total = load(a, mine + j, 0, tile)
            for e in range(j):
                total -= load(a, mine + e, 0, tile) * load(a, theirs + e, 0, tile)
            store(a, mine + j, 0, total)
        pivot = load(a, mine + i, 0, tile)
        z = load(v, i, 0, tile)
        for j in range(i):
            scaled = load(a, mine + j, 0, tile)
            factor = scaled * load(d, j, 0, tile)
            store(a, mine + j, 0, factor)
            pivot -= factor * scaled
            z -= factor * load(v, j, 0, tile)
        store(d, i, 0, 1 / pivot)
        store(v, i, 0, z)
    for i in range(n - 1, -1, -1):
        x = load(v, i, 0, tile) * load(d, i, 0, tile)
        for j in range(i + 1, n):
            x -= load(a, j * (j + 1) // 2 + i, 0, tile) * load(v, j, 0, tile)
        store(v, i, 0, x)


@inline
def _pivot(state: Array, passive: Array, x: Array, gradient: Array, slack: float) -> bool:
    """Exchange the unknowns that are infeasible, and say whether there were any.

    The full exchange rule holds while it keeps lowering their number, with three chances to fail.
    After that the backup rule exchanges only the last, which is slower but cannot cycle.
    """
    infeasible = last = 0
    for c in range(len(passive)):
        if (x[c] if passive[c] else gradient[c]) < -slack:
            infeasible += 1
            last = c
    if infeasible == 0:
        return False
    if infeasible < state[_FEWEST]:
        state[_FEWEST] = infeasible
        state[_CHANCES] = 4
    state[_CHANCES] -= 1
    for c in range(0 if state[_CHANCES] >= 0 else last, last + 1):
        if (x[c] if passive[c] else gradient[c]) < -slack:
            passive[c] = not passive[c]
    return True


@kernel
def solve(
    gram: Array, scale: Array, rhs: Array, xs: Array, buffers: Any, tile: Lanes, width: Lanes
) -> None:
    """Replace each row of `xs`, whose positive entries are the first guess, by its solution.

    `gram` is positive definite, in float64, and has been scaled on both sides by `scale`.
    """
    a, v, d, b, work, passive, members, states = buffers
    k = len(scale)
    waiting = 0
    for t in range(length(tile)):
        states[t, _ROW] = -1
    while True:
        n = -1
        for t in range(length(tile)):
            state = states[t]
            if state[_ROW] < 0 and waiting < len(xs):
                state[_ROW] = waiting
                state[_FEWEST] = k + 1
                state[_PIVOTS] = 0
                for c in range(k):
                    b[t, c] = scale[c] * rhs[waiting, c]
                    passive[t, c] = xs[waiting, c] > 0
                waiting += 1
            size = 0
            if state[_ROW] >= 0:
                for c in range(k):
                    members[t, size] = c
                    size += passive[t, c]
                n = max(n, size)
            state[_SIZE] = size
        if n < 0:
            return
        for i in range(n):
            first = i * (i + 1) // 2
            for j in range(i + 1):
                store(a, first + j, 0, full(a, i == j, tile))
            for t in range(length(tile)):
                v[i, t] = 0
                if i < states[t, _SIZE]:
                    c = cell(members, t, i)
                    v[i, t] = cell(b, t, c)
                    for j in range(i + 1):
                        a[np.uint64(first + j), np.uint64(t)] = cell(gram, c, cell(members, t, j))
        _solve_lanes(a, v, d, n, tile)
        for t in range(length(tile)):
            state = states[t]
            row = states[t, _ROW]
            if row < 0:
                continue
            gradient = -1 * load(b, t, 0, width)
            largest = 0.0
            store(work, 0, 0, full(work, 0, width))
            for i in range(state[_SIZE]):
                work[0, members[t, i]] = v[i, t]
                gradient += v[i, t] * load(gram, members[t, i], 0, width)
                largest = max(largest, abs(v[i, t]))
            store(work, 1, 0, gradient)
            state[_PIVOTS] += 1
            if not _pivot(state, passive[t], work[0], work[1], 1e-13 * largest):
                for c in range(k):
                    xs[row, c] = scale[c] * max(work[0, c], 0)
                state[_ROW] = -1
            elif state[_PIVOTS] > 1000 + 100 * k:  # rounding has made a cycle: keep the guess
                state[_ROW] = -1
