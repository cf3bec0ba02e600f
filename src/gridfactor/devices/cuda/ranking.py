"""Top-n lists on a GPU."""

import cupy
import numpy as np

from gridfactor.devices.sparse import Compressed
from gridfactor.kernels.arrays import Array
from gridfactor.kernels.cuda import ranking

_SCORES = 1 << 30  # bytes at a time


class CudaCandidates:
    """Every item is scored, for a batch of queries in one matrix product."""

    def __init__(self, vectors: Array, allowed: Array) -> None:
        self._items = np.append(allowed, -1).astype(np.int32)  # place −1 is item −1
        self._vectors = cupy.asarray(vectors[allowed])
        places = np.full(len(vectors), -1, np.int32)
        places[allowed] = np.arange(len(allowed))
        self._places = cupy.asarray(places)

    def best(self, queries: Array, barred: Compressed, n: int) -> tuple[Array, Array]:
        count = len(self._vectors)
        dtype = self._vectors.dtype
        n = max(1, min(n, count))
        nothing = dtype.type(-np.inf)
        places = cupy.full((len(queries), n), -1, np.int32)
        found = cupy.full((len(queries), n), nothing, dtype)
        held = cupy.asarray(queries, dtype, order="C")
        indptr = cupy.asarray(barred[0])
        indices = cupy.asarray(barred[1])
        step = max(1, _SCORES // (dtype.itemsize * max(count, 1)))
        for lo in range(0, len(queries) if count else 0, step):
            hi = min(lo + step, len(queries))
            scores = cupy.dot(held[lo:hi], self._vectors.T)
            ranking.bar(hi - lo, indptr[lo : hi + 1], indices, self._places, scores, count, nothing)
            peaks = cupy.empty((hi - lo, -(-count // ranking.STRIP)), dtype)
            ranking.best(hi - lo, scores, count, peaks, nothing, n, places[lo:hi], found[lo:hi])
        return self._items[places.get()], found.get()
