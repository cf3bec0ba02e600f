"""Exact maximum inner product search: the n best items for each query.

Items are pruned by their length, as in LEMP (Teflioudi, Gemulla and Mykytiuk, 2015).
"""

from typing import Any

import numpy as np

from gridfactor.kernels.arrays import Array
from gridfactor.kernels.dense import add_tile
from gridfactor.kernels.jit import inline, kernel, reordering_kernel
from gridfactor.kernels.simd import (
    Lanes,
    add_pairs,
    any_reaches,
    at,
    dot,
    full,
    length,
    load,
    store,
)

NOTHING = 2**31 - 1  # the item in a place that is not filled


@inline
def _is_worse(score: float, item: int, other_score: float, other: int) -> bool:
    return score < other_score or (score == other_score and item > other)


@inline
def _replace_worst(scores: Array, items: Array, size: int, score: float, item: int) -> None:
    """Put an item in the place of the root of a heap that has its worst there."""
    place = 0
    while 2 * place + 1 < size:
        child = 2 * place + 1
        right = 2 * place + 2
        if right < size and _is_worse(scores[right], items[right], scores[child], items[child]):
            child = right
        if not _is_worse(scores[child], items[child], score, item):
            break
        scores[place] = scores[child]
        items[place] = items[child]
        place = child
    scores[place] = score
    items[place] = item


@inline
def _clear(scores: Array, items: Array) -> None:
    for place in range(len(scores)):
        scores[place] = -np.inf
        items[place] = NOTHING


@inline
def _sort(scores: Array, items: Array) -> None:
    """Turn a heap into a list, best first."""
    for last in range(len(scores) - 1, 0, -1):
        score = scores[last]
        item = items[last]
        scores[last] = scores[0]
        items[last] = items[0]
        _replace_worst(scores, items, last, score, item)
    for place in range(len(items)):
        if items[place] == NOTHING:
            items[place] = -1


@kernel
def best(
    queries: Array,
    lengths: Array,
    packed: Any,
    barred: Any,
    out: Any,
    room: Any,
    height: Lanes,
    width: Lanes,
) -> None:
    """Fill `out` (items, scores) with each query's best, in order; of equals, the lower item.

    Places that are left over get item −1.

    `packed` is the items' vectors as columns, in strips from the longest down, with each strip's
    longest length and its items. A query is done once no later item is long enough to matter.
    `barred` lists items to leave out for each query. `room` is a tile of scores as wide as a strip,
    and a byte of zeros for each item, whose bits bar it from the tile's queries.
    """
    strips, longest, members = packed
    indptr, indices = barred
    items, scores = out
    tile, marks = room
    n = items.shape[1]
    k = strips.shape[1]
    for top in range(0, len(queries), length(height)):
        count = min(length(height), len(queries) - top)
        for t in range(count):
            for e in range(indptr[top + t], indptr[top + t + 1]):
                marks[indices[e]] |= 1 << t
            _clear(scores[top + t], items[top + t])
        for s in range(len(strips)):
            hopeful = False
            for t in range(count):
                hopeful |= lengths[top + t] * longest[s] >= scores[top + t, 0]
            if not hopeful:
                break
            for j in range(0, tile.shape[1], length(width)):
                for t in range(count):
                    store(tile, t, j, full(tile, 0, width))
                add_tile(tile, 0, j, 1, queries[top:], strips[s], 0, k, (height, width), None)
                for t in range(count):
                    if not any_reaches(load(tile, t, j, width), scores[top + t, 0]):
                        continue
                    heap = scores[top + t]
                    heap_items = items[top + t]
                    for c in range(j, j + length(width)):
                        item = members[s, c]
                        score = tile[t, c]
                        better = item != NOTHING and _is_worse(heap[0], heap_items[0], score, item)
                        if better and not marks[item] >> t & 1:
                            _replace_worst(heap, heap_items, n, score, item)
        for e in range(indptr[top], indptr[top + count]):
            marks[indices[e]] = 0
        for t in range(count):
            _sort(scores[top + t], items[top + t])


@inline
def _offer(
    query: Array, vectors: Array, item: int, scores: Array, items: Array, one: Lanes
) -> None:
    """Score an item, in the order of operations that `best` has, and keep it if it is good."""
    score = full(query, 0, one)
    for c in range(len(query)):
        score += at(query, c) * load(vectors, item, c, one)
    total = dot(score, full(query, 1, one))
    if _is_worse(scores[0], items[0], total, item):
        _replace_worst(scores, items, len(scores), total, item)


@inline
def _mark(marks: Array, indices: Array, lo: int, hi: int, value: int) -> None:
    for e in range(lo, hi):
        marks[indices[e]] = value


@kernel
def best_among(
    queries: Array, vectors: Array, among: Any, barred: Any, out: Any, marks: Array, one: Lanes
) -> None:
    """`best`, of the items that `among` lists for each query, or in its only row for all.

    `marks` is a byte of zeros for each item.
    """
    ends, candidates = among
    indptr, indices = barred
    items, scores = out
    for t in range(len(queries)):
        row = t if len(ends) > 2 else 0
        _mark(marks, indices, indptr[t], indptr[t + 1], 1)
        _clear(scores[t], items[t])
        for e in range(ends[row], ends[row + 1]):
            if not marks[candidates[e]]:
                marks[candidates[e]] = 1  # it may be listed again
                _offer(queries[t], vectors, candidates[e], scores[t], items[t], one)
        _mark(marks, indices, indptr[t], indptr[t + 1], 0)
        _mark(marks, candidates, ends[row], ends[row + 1], 0)
        _sort(scores[t], items[t])


@inline
def _in_steps(query: Array, ranges: Array, weights: Array) -> tuple[float, float]:
    """Write query·ranges in whole steps, as fine as sums of bytes allow. Gives step and ‖query‖."""
    largest = squares = 0.0
    for c in range(len(query)):
        largest = max(largest, abs(query[c] * ranges[c]))
        squares += np.float64(query[c]) ** 2
    step = max(largest, 1e-300) / min(2**15 - 1, 2**31 // (128 * len(weights)))
    for c in range(len(query)):
        weights[c] = np.rint(query[c] * ranges[c] / step)
    return step, np.sqrt(squares)


@kernel
def best_one_by_one(
    queries: Array,
    vectors: Array,
    coded: Any,
    barred: Any,
    out: Any,
    room: Any,
    width: Lanes,
    one: Lanes,
) -> None:
    """`best`, for too few queries to share a pass over the vectors, which memory then limits.

    In `coded` the strips are bytes, with each two rows woven into one. A byte stands for its
    multiple of its component's range and its strip's scale. Each strip also has the lengths of its
    longest error and vector. Only items that may matter by their bytes are scored exactly.
    `room` is a row of int32 sums, even room for a query as int16, and a zero for each item.
    """
    codes, ranges, strips, members = coded
    indptr, indices = barred
    items, scores = out
    sums, weights, marks = room
    pairs = len(weights) // 2
    for t in range(len(queries)):
        heap = scores[t]
        step, size = _in_steps(queries[t], ranges, weights)
        _mark(marks, indices, indptr[t], indptr[t + 1], 1)
        _clear(heap, items[t])
        for s in range(len(members)):
            scale, error, longest = strips[s]
            if size * longest < heap[0]:
                break
            for j in range(0, members.shape[1], length(width)):
                rough = full(sums, 0, width)
                for c in range(pairs):
                    rough = add_pairs(codes, s * pairs + c, 2 * j, weights, 2 * c, rough)
                # A weight is off by up to half a step, and multiplies a byte.
                least = (heap[0] - size * error) / step / scale - 128 * pairs
                level = np.int32(min(max(least, -(2.0**31)), 2.0**31 - 1))
                if not any_reaches(rough, level):
                    continue
                store(sums, 0, 0, rough)
                for c in range(length(width)):
                    item = members[s, j + c]
                    if sums[0, c] >= level and item != NOTHING and not marks[item]:
                        _offer(queries[t], vectors, item, heap, items[t], one)
        _mark(marks, indices, indptr[t], indptr[t + 1], 0)
        _sort(heap, items[t])


@reordering_kernel
def pair_products(x: Array, y: Array, rows: Array, columns: Array, out: Array) -> None:
    """Add x[rows[e]] · y[columns[e]] to out[e], wherever neither number is negative."""
    for e in range(len(out)):
        if rows[e] >= 0 and columns[e] >= 0:
            left = x[rows[e]]
            right = y[columns[e]]
            total = 0.0
            for c in range(len(left)):
                total += left[c] * right[c]
            out[e] += total
