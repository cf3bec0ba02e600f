"""Compressed sparse rows (CSR) on one rank."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gridfactor.devices.threads import ThreadPool
from gridfactor.errors import InputError
from gridfactor.kernels import sparse
from gridfactor.kernels.arrays import Array, offsets
from gridfactor.matrix.source import Batch


def look_up(table: Array, keys: Array, out: Array | None = None) -> Array:
    """table[keys] for keys that are known to be in range."""
    out = np.empty(len(keys), table.dtype) if out is None else out
    sparse.look_up(table, keys, out)
    return out


class Block(NamedTuple):
    """Row i has the columns indices[indptr[i]:indptr[i + 1]]. Offsets are int64, columns int32."""

    indptr: Array
    indices: Array
    values: Array

    @classmethod
    def from_batches(cls, pool: ThreadPool, batches: Sequence[Batch], rows: int) -> Block:
        """Sort entries into rows, keeping their order within each. Needs at least one batch."""
        count = _sorters(pool, sum(len(batch.rows) for batch in batches), rows)
        groups = [group.tolist() for group in np.array_split(np.arange(len(batches)), count)]

        def place(number: int, *room: Array) -> None:
            for b in groups[number]:
                sparse.scatter(tuple(batches[b]), *room)

        keys = [[batches[b].rows for b in group] for group in groups]
        return _counting_sort(pool, keys, place, rows, batches[0].values.dtype)

    def transposed(self, pool: ThreadPool, columns: int) -> Block:
        """The transpose. Its rows are sorted, and repeats of a pair keep their order."""
        count = _sorters(pool, len(self.indices), columns)
        cuts = np.searchsorted(self.indptr, np.linspace(0, len(self.indices), count + 1)).tolist()

        def place(number: int, *room: Array) -> None:
            sparse.scatter_transposed(tuple(self), cuts[number], cuts[number + 1], *room)

        keys = [[part] for part in np.split(self.indices, self.indptr[cuts[1:-1]])]
        return _counting_sort(pool, keys, place, columns, self.values.dtype)

    def take(self, pool: ThreadPool, rows: Array, names: Array) -> Block:
        """The given rows, with column j renamed to names[j]. A negative one is empty."""
        rows = rows.astype(np.int32)
        indptr = offsets(np.where(rows >= 0, self.indptr[rows + 1] - self.indptr[rows], 0))
        out = Block(indptr, np.empty(indptr[-1], np.int32), np.empty(indptr[-1], self.values.dtype))
        spans = pool.spans_by_entries(indptr, 1)
        if not all(
            pool.map(
                lambda *span: sparse.take_rows(tuple(self), rows, names, tuple(out), *span), spans
            )
        ):
            raise InputError("the model's training entries are damaged")
        return out

    def above(self, other: Block) -> Block:
        """These rows, and then the other's."""
        return Block(
            np.concatenate([self.indptr, self.indptr[-1] + other.indptr[1:]]),
            np.concatenate([self.indices, other.indices]),
            np.concatenate([self.values, other.values]),
        )

    def beside(self, other: Block) -> Block:
        """Each row's columns followed by those of the other's row. The values mean nothing."""
        places = np.repeat(self.indptr[1:], np.diff(other.indptr))
        indices = np.insert(self.indices, places, other.indices)
        return Block(self.indptr + other.indptr, indices, indices)

    @classmethod
    def empty(cls, rows: int) -> Block:
        """Rows without entries."""
        return cls(np.zeros(rows + 1, np.int64), np.empty(0, np.int32), np.empty(0, np.float32))

    def has_rows(self, count: int) -> bool:
        """Whether arrays from outside have that many rows, which lie within the entries."""
        indptr = self.indptr
        ordered = len(indptr) == count + 1 and indptr[0] == 0 and (indptr[1:] >= indptr[:-1]).all()
        return bool(ordered and indptr[-1] <= len(self.indices) == len(self.values))

    def row(self, i: int) -> tuple[Array, Array]:
        """The columns and values of one row."""
        part = slice(self.indptr[i], self.indptr[i + 1])
        return self.indices[part], self.values[part]

    def batch(self, names: Array) -> Batch:
        """The entries, with row i named names[i]."""
        return Batch(np.repeat(names, np.diff(self.indptr)), self.indices, self.values)


def _sorters(pool: ThreadPool, entries: int, rows: int) -> int:
    """How many threads sort. Each needs a counter for every row."""
    return max(1, min(pool.size, entries // max(rows, 1 << 17)))


def _counting_sort(
    pool: ThreadPool,
    keys: list[list[Array]],
    place: Callable[..., None],
    rows: int,
    dtype: np.dtype,
) -> Block:
    """Count each part's keys, then have place(part, cursors, indices, values) fill in its share."""
    cursors = np.zeros((len(keys), rows), np.int64)

    def count(number: int) -> None:
        for part in keys[number]:
            sparse.tally(part, cursors[number])

    pool.map(count, [(number,) for number in range(len(keys))])
    indptr = offsets(cursors.sum(axis=0))
    cursors[:] = indptr[:-1] + cursors.cumsum(axis=0) - cursors
    block = Block(indptr, np.empty(indptr[-1], np.int32), np.empty(indptr[-1], dtype))
    pool.map(place, [(n, cursors[n], block.indices, block.values) for n in range(len(keys))])
    return block
