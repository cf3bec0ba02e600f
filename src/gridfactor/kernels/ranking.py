"""Exact maximum inner product search: the n best items for each query.

Items are pruned by their length, as in LEMP (Teflioudi, Gemulla and Mykytiuk, 2015).
"""

from typing import Any

import numpy as np

from gridfactor.kernels.arrays import Array
from gridfactor.kernels.dense import add_tile
from gridfactor.kernels.jit import inline, kernel, reordering_kernel
from gridfactor.kernels.simd import Lanes, any_reaches, full, length, load, store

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
            for place in range(n):
                scores[top + t, place] = -np.inf
                items[top + t, place] = NOTHING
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
            heap = scores[top + t]
            heap_items = items[top + t]
            for last in range(n - 1, 0, -1):
                score = heap[last]
                item = heap_items[last]
                heap[last] = heap[0]
                heap_items[last] = heap_items[0]
                _replace_worst(heap, heap_items, last, score, item)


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
