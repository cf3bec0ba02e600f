"""A sparse matrix on the grid."""

import numpy as np
from numpy.typing import DTypeLike

from gridfactor.devices.sparse import Part, SparseRows
from gridfactor.grid.axis import Axis
from gridfactor.kernels import arrays, dense, sparse
from gridfactor.kernels.arrays import Array
from gridfactor.kernels.simd import lanes
from gridfactor.matrix.block import Block, look_up
from gridfactor.matrix.factor import Factor
from gridfactor.matrix.operator import StoredMatrix
from gridfactor.matrix.source import Batch

_GATHER_COST = 6  # dense multiply-adds that take as long as one sparse one


class _Layout:
    """A block by its rows, on the host and as the device holds it."""

    def __init__(self, block: Block, rows: Axis, columns: Axis) -> None:
        self.block = block
        owned = len(rows.owned), len(columns.owned)
        self.held = rows.grid.device.hold(block, owned, len(columns.panel))


class SparseMatrix(StoredMatrix):
    """`block` has a row for each of `rows.panel`, and its columns count along `columns.panel`."""

    def __init__(self, rows: Axis, columns: Axis, block: Block) -> None:
        super().__init__(rows, columns, block.values.dtype)
        self.block = block
        self._by_rows = _Layout(block, rows, columns)
        self._by_columns: _Layout | None = None
        self._whole: dict[int, SparseMatrix] = {}

    @property
    def stored(self) -> Array:
        return self.block.values

    @property
    def held(self) -> SparseRows:
        """The block on the device."""
        return self._by_rows.held

    def transposed(self) -> SparseMatrix:
        if self._by_columns is None:
            with self.grid.clock("distribute"):
                block = self.block.transposed(self.grid.pool, len(self.columns.panel))
            self._by_columns = _Layout(block, self.columns, self.rows)
        other = SparseMatrix(self.columns, self.rows, self._by_columns.block)
        other._by_rows = self._by_columns
        other._by_columns = self._by_rows
        return other

    def by_side(self, side: int) -> SparseMatrix:
        """The matrix (0) or its transpose (1), with whole rows if `regroup` has made them so."""
        return self._whole.get(side) or (self.transposed() if side else self)

    def regroup(self) -> None:
        """On a grid of one row or column, give the owners of the split side its whole rows too.

        Collective; each entry travels once more.
        """
        world = self.grid.world
        side = 1 if self.rows.group.size == 1 else 0
        split = self.by_side(side)
        rows = split.rows
        columns = split.columns.flipped()
        indptr, indices, values = split.block
        del split
        self._by_columns = None if side else self._by_columns
        counts = np.diff(indptr[arrays.offsets(rows.counts)])
        lengths = world.alltoall(np.diff(indptr), rows.counts).reshape(world.size, len(rows.owned))
        indices = world.alltoall(indices, counts)
        values = world.alltoall(values, counts)
        ends = arrays.offsets(lengths.sum(axis=1))
        for rank, first in enumerate(arrays.offsets(columns.counts)[:-1]):
            indices[ends[rank] : ends[rank + 1]] += np.int32(first)
        by_row = np.arange(lengths.size).reshape(lengths.shape).T.ravel()
        block = Block(arrays.offsets(lengths.ravel()), indices, values)
        block = block.take(self.grid.pool, by_row, np.arange(columns.size, dtype=np.int32))
        block = block._replace(indptr=block.indptr[:: world.size].copy())
        self._whole[side] = SparseMatrix(rows.flipped(), columns, block)

    def work(self) -> float:
        return _GATHER_COST * self.count()

    def _multiply_part(
        self, rows: Part, columns: Part, panel: Array, out: Array, add: bool
    ) -> None:
        transposed = self._by_columns.held if self._by_columns else None
        with self.grid.clock("product"):
            self.held.multiply(rows, columns, panel, out, add, transposed)

    def _multiply_block(self, panel: Array, out: Array, k: int) -> None:
        self._multiply_part(Part.ALL, Part.ALL, panel, out, add=False)

    def multiply(self, f: Factor, out: Factor) -> Factor:
        """out = A·F. Collective; works on the owned rows while the ghosts are on their way."""
        rows = self.rows
        columns = self.columns
        if not (rows.is_owned_first and columns.is_owned_first):
            return super().multiply(f, out)
        panel = columns.panel_for(f.owned)
        partial = rows.panel_for(out.owned)
        fetches = columns.group.size > 1
        sums = rows.group.size > 1
        with columns.fetching(f.owned, panel):
            if sums:
                self._multiply_part(Part.GHOSTS, Part.OWNED, f.owned, partial, add=False)
            if fetches:
                self._multiply_part(Part.OWNED, Part.OWNED, f.owned, out.owned, add=False)
        if fetches and sums:
            self._multiply_part(Part.GHOSTS, Part.GHOSTS, panel, partial, add=True)
        with rows.summing(partial, out.owned):
            if fetches:
                self._multiply_part(Part.OWNED, Part.GHOSTS, panel, out.owned, add=True)
            else:
                self._multiply_part(Part.OWNED, Part.OWNED, f.owned, out.owned, add=False)
        return out

    def multiply_columns(self, places: Array, rows: Array, out: Array) -> None:
        block = tuple(self.transposed().block)
        pool = self.grid.pool
        width = rows.shape[1]
        spans = pool.spans_by_entries(self.block.indptr, width, each=1)
        pool.map(
            lambda *span: sparse.spread_product(block, places, rows, out, *span, lanes(width)),
            spans,
        )

    def squared_norm(self) -> float:
        pool = self.grid.pool
        runs = [(self.stored[lo:hi],) * 2 for lo, hi in pool.spans(len(self.stored), 1)]
        return self.grid.world.sum(sum(pool.map(dense.inner, runs)))

    def largest(self) -> float:
        return self.grid.world.max(self.stored.max(initial=0))

    def scaled(self, by_row: Array, by_column: Array) -> SparseMatrix:
        pool = self.grid.pool
        for block, scales in (
            (self.block, (by_row, by_column)),
            (self._by_columns.block if self._by_columns else None, (by_column, by_row)),
        ):
            if block:
                pool.map(
                    sparse.scale,
                    [
                        (tuple(block), *scales, *span)
                        for span in pool.spans_by_entries(block.indptr, 1)
                    ],
                )
        self.values_changed()
        return self

    def values_changed(self) -> None:
        """Note that the values of both layouts have been changed in place."""
        self.known_row_sums = None
        for layout in filter(None, (self._by_rows, self._by_columns)):
            layout.held.values_changed()

    def with_values(self, values: Array) -> SparseMatrix:
        """The same entries with other values."""
        return SparseMatrix(self.rows, self.columns, self.block._replace(values=values))

    def copy(self) -> SparseMatrix:
        return self.with_values(self.stored.copy())

    def pattern(self) -> SparseMatrix:
        """[A > 0], with a byte for each value. It serves only to `multiply`."""
        return self.with_values(self.stored > 0)

    def take_rows(self, chosen: Array) -> SparseMatrix:
        columns = np.arange(len(self.columns.panel), dtype=np.int32)
        rows, places = self.rows.only(chosen)
        return SparseMatrix(rows, self.columns, self.block.take(self.grid.pool, places, columns))

    def sum_by_row(self, partial: Array, dtype: DTypeLike) -> Array:
        """Add up a number for each row of the block into one for each owned row. Collective."""
        partial = np.asarray(partial, dtype)
        if self.rows.group.size == 1:
            return partial
        owned = np.empty(len(self.rows.owned), partial.dtype)
        self.rows.reduce_scatter(partial, owned)
        return owned

    def row_counts(self) -> Array:
        """The number of entries in each owned row. Collective."""
        return self.sum_by_row(np.diff(self.block.indptr), np.int64)

    def row_squares(self) -> Array:
        """The sum of each owned row's squares. Collective."""
        rows, _, values = self.block.batch(np.arange(len(self.rows.panel)))
        return self.sum_by_row(
            np.bincount(rows, values.astype(float) ** 2, len(self.rows.panel)), np.float64
        )

    def batch(self) -> Batch:
        """This rank's entries, by canonical row and column."""
        rows, columns, values = self.block.batch(self.rows.panel)
        return Batch(rows, look_up(self.columns.panel, columns), values)
