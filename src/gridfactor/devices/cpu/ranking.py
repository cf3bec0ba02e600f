"""Top-n lists on the host's threads."""

import functools

import numpy as np

from gridfactor.devices.sparse import Compressed
from gridfactor.devices.threads import ThreadPool
from gridfactor.kernels import arrays, ranking
from gridfactor.kernels.arrays import Array, lengths
from gridfactor.kernels.dense import tile_shape
from gridfactor.kernels.simd import lanes

_STRIP = 128  # items scored between two checks of whether to go on
_FEW = 3  # queries, up to which each has a pass of its own
_ONE = lanes(1)
_WIDTH = lanes(64)  # sums of bytes that the registers hold


class Shelf:
    """The `allowed` rows of some vectors, in the layouts that searches need, each made once.

    The longest vectors come first, so that a query can stop before the short ones. Laying them out
    for single queries pays only if the shelf `is_lasting`. Threads may share one.
    """

    def __init__(self, vectors: Array, allowed: Array, is_lasting: bool = False) -> None:
        self.vectors = np.ascontiguousarray(vectors)
        self.allowed = allowed.astype(np.int32, copy=False)
        self.is_lasting = is_lasting

    @functools.cached_property
    def is_allowed(self) -> Array:
        """For each vector."""
        return np.bincount(self.allowed, minlength=len(self.vectors)) > 0

    def _strips(self) -> tuple[Array, Array, Array]:
        vectors = self.vectors
        sizes = lengths(vectors)[self.allowed]
        order = np.argsort(-sizes, kind="stable")
        members = np.full((-(-len(sizes) // _STRIP), _STRIP), ranking.NOTHING, np.int32)
        members.flat[: len(sizes)] = self.allowed[order]
        strips = arrays.zeros(len(members) * vectors.shape[1], _STRIP, vectors.dtype)
        strips = strips.reshape(len(members), vectors.shape[1], _STRIP)
        strips[:] = vectors.take(members, axis=0, mode="clip").transpose(0, 2, 1)
        return strips, 1.001 * sizes[order[::_STRIP]], members  # room for rounding

    @functools.cached_property
    def packed(self) -> tuple[Array, Array, Array]:
        """As `ranking.best` takes them."""
        return self._strips()

    @functools.cached_property
    def coded(self) -> tuple[Array, Array, Array, Array]:
        """As `ranking.best_one_by_one` takes them."""
        strips, longest, members = self._strips()
        count, k, _ = strips.shape
        ranges = np.maximum(abs(self.vectors).max(axis=0), 1e-150, dtype=np.float64)
        codes = arrays.zeros(count * -(-k // 2), 2 * _STRIP, np.int8)
        woven = codes.reshape(count, -(-k // 2), _STRIP, 2)
        about = np.column_stack([np.empty(count), 0.001 * longest, longest])
        for lo in range(0, count, 16):  # a run that stays in the cache
            run = slice(lo, lo + 16)
            shares = strips[run] / ranges[:, None]
            about[run, 0] = np.maximum(abs(shares).max(axis=(1, 2)) / 127, 1e-150)
            scales = about[run, 0, None, None]
            rounded = np.rint(shares / scales)
            woven[run, :, :, 0] = rounded[:, 0::2]
            woven[run, : k // 2, :, 1] = rounded[:, 1::2]
            misses = (rounded * scales - shares) * ranges[:, None]
            about[run, 1] += np.sqrt(np.einsum("sci,sci->si", misses, misses).max(axis=1))
        return codes, ranges, about, members


class CpuCandidates:
    """Searches a shelf with a pool's threads."""

    def __init__(self, shelf: Shelf, pool: ThreadPool) -> None:
        self._shelf = shelf
        self._pool = pool

    def _prepared(self, queries: Array, n: int) -> tuple[Array, Array, Array]:
        """The queries as the kernels take them, and room for their items and scores."""
        dtype = self._shelf.vectors.dtype
        shape = len(queries), max(1, n)
        return (
            np.ascontiguousarray(queries, dtype),
            np.empty(shape, np.int32),
            np.empty(shape, dtype),
        )

    def _marks(self) -> Array:
        return np.zeros(len(self._shelf.vectors), np.uint8)

    def best(self, queries: Array, barred: Compressed, n: int) -> tuple[Array, Array]:
        shelf = self._shelf
        count = len(shelf.allowed)
        if len(queries) <= _FEW and not shelf.is_lasting:
            return self.best_among(queries, (np.array([0, count]), shelf.allowed), barred, n)
        indptr, indices, _ = barred
        queries, items, scores = self._prepared(queries, min(n, count))
        dtype = queries.dtype
        if len(queries) <= _FEW:
            k = queries.shape[1]
            room = (
                np.empty((1, _WIDTH.count), np.int32),
                np.zeros(k + k % 2, np.int16),
                self._marks(),
            )
            given = queries, shelf.vectors, shelf.coded, (indptr, indices)
            ranking.best_one_by_one(*given, (items, scores), room, _WIDTH, _ONE)
            return items, scores
        packed = shelf.packed

        def run(lo: int, hi: int) -> None:
            room = arrays.zeros(8, _STRIP, dtype), self._marks()
            mine = indptr[lo:], indices
            out = items[lo:hi], scores[lo:hi]
            these = queries[lo:hi], lengths(queries[lo:hi])
            ranking.best(*these, packed, mine, out, room, *tile_shape(_STRIP, dtype))

        self._pool.map(run, self._pool.spans(len(queries), count // 8, multiple=8))
        return items, scores

    def best_among(
        self, queries: Array, among: tuple[Array, Array], barred: Compressed, n: int
    ) -> tuple[Array, Array]:
        """`best`, of the items that (indptr, indices) lists for each query, or once for all."""
        ends, candidates = among
        most = len(candidates) if len(ends) <= 2 else int(np.diff(ends).max())
        queries, items, scores = self._prepared(queries, min(n, most))
        vectors = self._shelf.vectors
        ranking.best_among(
            queries, vectors, among, barred[:2], (items, scores), self._marks(), _ONE
        )
        return items, scores
