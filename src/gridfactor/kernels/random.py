"""Random numbers that are a function of (key, row, column), so that any rank can draw them."""

from typing import Any

import numpy as np

from gridfactor.kernels.arrays import Array
from gridfactor.kernels.jit import inline, kernel
from gridfactor.kernels.simd import Lanes, dot, load


def key(*seed: int) -> np.uint64:
    """The key of the stream that these numbers name."""
    return np.uint64(np.random.SeedSequence(seed).generate_state(1, np.uint64)[0])


@inline
def _mix(state: Any, counter: int) -> Any:
    """The SplitMix64 generator's output number `counter` (Steele, Lea and Flood, 2014)."""
    z = state + np.uint64(counter + 1) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@inline
def uniform(stream: Any, row: int, column: int) -> float:
    """A number in [0, 1)."""
    return float(_mix(_mix(stream, row), column) >> np.uint64(11)) * 2.0**-53


@kernel
def fill_uniform(stream: Any, rows: Array, k: int, low: float, high: float, out: Array) -> None:
    """Fill out[t, :k] with the numbers of row rows[t], spread evenly from low to high."""
    for t in range(len(rows)):
        for j in range(k):
            out[t, j] = low + (high - low) * uniform(stream, rows[t], j)


@kernel
def draw_neighbours(
    stream: Any,
    first: int,
    indptr: Array,
    groups: int,
    focus: float,
    loops: bool,
    drawn_by: Array,
    out: Array,
) -> None:
    """Draw distinct columns for rows from `first` on, column j with a chance near 1 / (j + c).

    Row or column i is in group i % groups, and a share `focus` of the draws is moved into the
    row's own group. `drawn_by` has a place for each column, filled with −1.
    """
    n = len(drawn_by)
    flat = 1 + n / 1000
    for t in range(len(indptr) - 1):
        row = first + t
        draws = 0
        if not loops:
            drawn_by[row] = row
        for e in range(indptr[t], indptr[t + 1]):
            inside = uniform(stream, row, draws) < focus
            for attempt in range(1 << 40):
                draws += 1
                u = uniform(stream, row, draws)
                # A long row uses up the popular columns, and at last its whole group.
                j = int(flat * ((1 + n / flat) ** u - 1) if attempt < 8 else u * n)
                if inside and attempt < 32:
                    j += row % groups - j % groups
                if j < n and drawn_by[j] != row:
                    break
            draws += 1
            drawn_by[j] = row
            out[e] = j


@kernel
def pair_uniform(stream: Any, rows: Array, columns: Array, out: Array) -> None:
    """The number of each (row, column)."""
    for e in range(len(out)):
        out[e] = uniform(stream, rows[e], columns[e])


@kernel
def keep_by_leverage(
    stream: Any,
    rows: Array,
    f: Array,
    solved: Array,
    kept: Array,
    probabilities: Array,
    width: Lanes,
) -> int:
    """Leverage-score sampling, where `solved` is a multiple of F·(FᵀF)⁺.

    Row t is kept with the probability f[t]·solved[t], up to 1. Returns how many are kept.
    """
    count = 0
    for t in range(len(f)):
        kept[count] = t
        probabilities[count] = min(1, dot(load(f, t, 0, width), load(solved, t, 0, width)))
        count += uniform(stream, rows[t], 0) < probabilities[count]
    return count


@kernel
def digest(rows: Array, columns: Array, bits: Array) -> Any:
    """A sum of hashes of (row, column, the value's bits), which wraps around."""
    total = np.uint64(0)
    for e in range(len(bits)):
        total += _mix(_mix(np.uint64(bits[e]), rows[e]), columns[e])
    return total
