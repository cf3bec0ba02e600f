"""Top-n lists on the host's threads."""

import numpy as np

from gridfactor.devices.sparse import Compressed
from gridfactor.devices.threads import ThreadPool
from gridfactor.kernels import arrays, ranking
from gridfactor.kernels.arrays import Array, lengths
from gridfactor.kernels.dense import tile_shape

_STRIP = 128  # items scored between two checks of whether to go on


class CpuCandidates:
    """The longest vectors are scored first, so that a query can stop before the short ones."""

    def __init__(self, vectors: Array, allowed: Array, pool: ThreadPool) -> None:
        self._items = len(vectors)
        self._count = len(allowed)
        self._pool = pool
        sizes = lengths(vectors)[allowed]
        order = np.argsort(-sizes, kind="stable")
        members = np.full((-(-len(allowed) // _STRIP), _STRIP), ranking.NOTHING, np.int32)
        members.flat[: len(allowed)] = allowed[order]
        strips = arrays.zeros(len(members) * vectors.shape[1], _STRIP, vectors.dtype)
        strips = strips.reshape(len(members), vectors.shape[1], _STRIP)
        strips[:] = vectors.take(members, axis=0, mode="clip").transpose(0, 2, 1)
        self._packed = strips, 1.001 * sizes[order[::_STRIP]], members  # room for rounding

    def best(self, queries: Array, barred: Compressed, n: int) -> tuple[Array, Array]:
        indptr, indices, _ = barred
        dtype = self._packed[0].dtype
        n = max(1, min(n, self._count))
        queries = np.ascontiguousarray(queries, dtype)
        items = np.empty((len(queries), n), np.int32)
        scores = np.empty((len(queries), n), dtype)

        def run(lo: int, hi: int) -> None:
            room = arrays.zeros(8, _STRIP, dtype), np.zeros(self._items, np.uint8)
            mine = indptr[lo:], indices
            out = items[lo:hi], scores[lo:hi]
            these = queries[lo:hi], lengths(queries[lo:hi])
            ranking.best(*these, self._packed, mine, out, room, *tile_shape(_STRIP, dtype))

        self._pool.map(run, self._pool.spans(len(queries), self._count // 8, multiple=8))
        items[items == ranking.NOTHING] = -1
        return items, scores
