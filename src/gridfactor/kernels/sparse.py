"""Building compressed rows from entries, and multiplying by them."""

from typing import Any

import numpy as np

from gridfactor.kernels.arrays import Array
from gridfactor.kernels.jit import inline, kernel
from gridfactor.kernels.simd import Lanes, at, dot, full, load, prefetch, store

SUM, LAST, LARGEST = range(3)  # what becomes of a repeated pair
_AHEAD = 24  # entries


@inline
def _end(starts: Array, ends: Array | None, i: int) -> int:
    return at(starts, i + 1) if ends is None else at(ends, i)


@inline
def _ahead(starts: Array, ends: Array | None, i: int, e: int) -> int:
    """Roughly the entry that comes `_AHEAD` after entry `e` of row `i`, among those of a part."""
    later = e + _AHEAD
    if ends is not None:
        last = len(starts) - 1
        for row in (i, min(i + 1, last)):
            skipped = at(starts, min(row + 1, last)) - at(ends, row)
            later += max(skipped, 0) if later >= at(ends, row) else 0
    return later


@inline
def _fetched(panel: Array, indices: Array, e: int, later: int, width: Lanes) -> Any:
    prefetch(panel, at(indices, min(later, len(indices) - 1)), 0, width)
    return load(panel, at(indices, e), 0, width)


@inline
def gathered(panel: Array, indices: Array, e: int, width: Lanes) -> Any:
    """The panel row of entry `e`. Also starts to fetch the row of a later entry."""
    return _fetched(panel, indices, e, e + _AHEAD, width)


@kernel
def product(part: Any, panel: Array, out: Array, add: bool, lo: int, hi: int, width: Lanes) -> None:
    """out[lo:hi] = part[lo:hi] · panel, or with `add` that much more.

    `part` is (starts, ends, indices, values): some of the entries of each row of a block. For all
    of them it is (indptr, None, indices, values), which is quicker.
    """
    starts, ends, indices, values = part
    for i in range(lo, hi):
        if add and at(starts, i) == _end(starts, ends, i):
            continue
        total = load(out, i, 0, width) if add else full(out, 0, width)
        for e in range(at(starts, i), _end(starts, ends, i)):
            total += at(values, e) * _fetched(panel, indices, e, _ahead(starts, ends, i, e), width)
        store(out, i, 0, total)


@kernel
def add_transposed_product(
    part: Any, rows: Array, out: Array, lo: int, hi: int, width: Lanes
) -> None:
    """out += part[lo:hi]ᵀ · rows[lo:hi]."""
    starts, ends, indices, values = part
    for i in range(lo, hi):
        row = load(rows, i, 0, width)
        for e in range(at(starts, i), _end(starts, ends, i)):
            total = _fetched(out, indices, e, _ahead(starts, ends, i, e), width)
            store(out, at(indices, e), 0, total + at(values, e) * row)


@kernel
def ratio_product(
    block: Any, rows: Array, panel: Array, out: Array, ratios: Array, lo: int, hi: int, width: Lanes
) -> None:
    """out[lo:hi] = (block / (rows · panelᵀ))[lo:hi] · panel, keeping those rows' ratios."""
    indptr, indices, values = block
    for i in range(lo, hi):
        x = load(rows, i, 0, width)
        total = full(out, 0, width)
        for e in range(indptr[i], indptr[i + 1]):
            y = gathered(panel, indices, e, width)
            ratio = at(values, e) / (dot(x, y) + values.dtype.type(1e-12) * at(values, e))
            ratios[np.uint64(e - indptr[lo])] = ratio
            total += ratio * y
        store(out, i, 0, total)


@kernel
def spread_product(
    block: Any, rows: Array, panel: Array, out: Array, lo: int, hi: int, width: Lanes
) -> None:
    """out[lo:hi] = (block[rows]ᵀ · panel)[lo:hi], reading no other rows of the sorted block."""
    indptr, indices, values = block
    for i in range(lo, hi):
        store(out, i, 0, full(out, 0, width))
    for t in range(len(rows)):
        first = indptr[rows[t]]
        last = indptr[rows[t] + 1]
        later = rows[min(t + 8, len(rows) - 1)]
        for e in range(indptr[later], min(indptr[later] + 16, indptr[later + 1])):
            if lo <= at(indices, e) < hi:
                prefetch(out, at(indices, e), 0, width)
        y = load(panel, t, 0, width)
        end = last
        while first < end:
            middle = (first + end) // 2
            first, end = (middle + 1, end) if at(indices, middle) < lo else (first, middle)
        while first < last and at(indices, first) < hi:
            prefetch(out, min(at(indices, min(first + 16, last - 1)), hi - 1), 0, width)
            i = at(indices, first)
            store(out, i, 0, load(out, i, 0, width) + at(values, first) * y)
            first += 1


@kernel
def squared_overlaps(
    block: Any, other: Any, sums: Array, touched: Array, lo: int, hi: int
) -> float:
    """‖block[lo:hi] · other‖² for positive entries, by the row-wise product of Gustavson (1978).

    `sums`, the sparse accumulator, is a row of zeros.
    """
    total = 0.0
    for i in range(lo, hi):
        count = 0
        for e in range(block[0][i], block[0][i + 1]):
            j = block[1][e]
            value = np.float64(block[2][e])
            for f in range(other[0][j], other[0][j + 1]):
                touched[count] = column = other[1][f]
                count += sums[column] == 0
                sums[column] += max(value * other[2][f], 1e-300)
        for column in touched[:count]:
            total += sums[column] ** 2
            sums[column] = 0
    return total


@kernel
def find_column(block: Any, column: int, out: Array) -> None:
    """For each sorted row, the place of its first entry in this column or a later one."""
    indptr, indices, _ = block
    for i in range(len(out)):
        e = indptr[i]
        while e < indptr[i + 1] and at(indices, e) < column:
            e += 1
        out[i] = e


@kernel
def tally(keys: Array, counts: Array) -> None:
    """Add the number of times that each key occurs to `counts`."""
    for key in keys:
        counts[key] += 1


@kernel
def mark(keys: Array, marks: Array) -> None:
    """marks[keys] = True, without NumPy's copy of the keys in 64 bits."""
    for key in keys:
        marks[np.uint64(key)] = True


@kernel
def look_up(table: Array, keys: Array, out: Array) -> None:
    """out = table[keys], without NumPy's copy of the keys in 64 bits."""
    for e in range(len(keys)):
        out[e] = at(table, keys[e])


@kernel
def scatter(entries: Any, cursors: Array, indices: Array, values: Array) -> None:
    """Append each (row, column, value) to its row, which next has room at cursors[row]."""
    rows, columns, given = entries
    for e in range(len(rows)):
        place = cursors[rows[e]]
        cursors[rows[e]] = place + 1
        indices[place] = columns[e]
        values[place] = given[e]


@kernel
def scatter_by(keys: Array, entries: Any, cursors: Array, out: Any) -> None:
    """Copy each (row, column, value) to the run of its key, which next has room at cursors[key]."""
    for e in range(len(keys)):
        place = cursors[keys[e]]
        cursors[keys[e]] = place + 1
        out[0][place] = entries[0][e]
        out[1][place] = entries[1][e]
        out[2][place] = entries[2][e]


@kernel
def scatter_transposed(
    block: Any, lo: int, hi: int, cursors: Array, indices: Array, values: Array
) -> None:
    """Append the entries of rows lo to hi to their columns."""
    indptr, columns, given = block
    for i in range(lo, hi):
        for e in range(indptr[i], indptr[i + 1]):
            place = cursors[at(columns, e)]
            cursors[at(columns, e)] = place + 1
            indices[place] = i
            values[place] = at(given, e)


@kernel
def compact(block: Any, rule: int, floor: float, keep_zeros: bool) -> tuple[int, int, int]:
    """Merge repeated pairs in sorted rows, then drop values under `floor`, and zeros, in place.

    Returns how many entries were merged away, too low, and zero.
    """
    indptr, indices, values = block
    merged = low = zero = kept = e = 0
    for i in range(1, len(indptr)):
        end = indptr[i]
        while e < end:
            column = indices[e]
            value = values[e]
            e += 1
            while e < end and indices[e] == column:
                if rule == SUM:
                    value += values[e]
                elif rule == LAST or values[e] > value:
                    value = values[e]
                merged += 1
                e += 1
            if value < floor:
                low += 1
            elif value == 0 and not keep_zeros:
                zero += 1
            else:
                indices[kept] = column
                values[kept] = value
                kept += 1
        indptr[i] = kept
    return merged, low, zero


@kernel
def take_rows(block: Any, rows: Array, names: Array, out: Any, lo: int, hi: int) -> bool:
    """Copy row rows[t] to row t of `out` for t from lo to hi, renaming column j to names[j].

    Returns False, having stopped, at a column that has no name.
    """
    old_indptr, old_indices, old_values = block
    indptr, indices, values = out
    for t in range(lo, hi):
        shift = old_indptr[rows[t]] - indptr[t]
        for e in range(np.uint64(indptr[t]), np.uint64(indptr[t + 1])):
            column = at(old_indices, np.int64(e) + shift)
            if not 0 <= column < len(names):
                return False
            indices[e] = at(names, column)
            values[e] = at(old_values, np.int64(e) + shift)
    return True


@kernel
def scale(block: Any, by_row: Array, by_column: Array, lo: int, hi: int) -> None:
    """Multiply entry (i, j) of rows lo to hi by by_row[i] · by_column[j], in place."""
    indptr, indices, values = block
    for i in range(lo, hi):
        for e in range(indptr[i], indptr[i + 1]):
            values[e] *= by_row[i] * at(by_column, at(indices, e))


@kernel
def absolute_row_sums(block: Any, out: Array, lo: int, hi: int) -> None:
    """out[i] = Σ |block[i]| for rows lo to hi."""
    indptr, _, values = block
    for i in range(lo, hi):
        total = 0.0
        for e in range(indptr[i], indptr[i + 1]):
            total += abs(at(values, e))
        out[i] = total
