"""A dense matrix as it is read, before it is laid out on a grid."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from gridfactor.devices.threads import ThreadPool
from gridfactor.grid.axis import Axis
from gridfactor.grid.group import Group
from gridfactor.kernels.arrays import Array, offsets
from gridfactor.matrix.source import BATCH, Entries, Source


class LazyMatrix(Protocol):
    """Stands for a matrix that is read a block at a time."""

    def __getitem__(self, part: tuple[slice, slice], /) -> Array: ...


@dataclass(kw_only=True)
class Table(Source):
    """A dense matrix that every rank can slice: an array, a mapped file or an HDF5 dataset."""

    array: Array | LazyMatrix
    first: int = 0  # the number of `array`'s first row
    gaps: bool = False  # whether NaN stands for a cell that was left empty
    missing: float | None = None  # a value that stands for that too

    def block(self, rows: Axis, columns: Axis, transposed: bool = False) -> Array:
        """This rank's block of the matrix or of its transpose, on axes from `cut`. Collective."""
        bands = (columns.panel, rows.panel) if transposed else (rows.panel, columns.panel)
        with rows.grid.world.agree():
            block = self._read(rows.grid.pool, *bands)
        return np.ascontiguousarray(block.T) if transposed else block

    def _read(
        self, pool: ThreadPool, rows: Array, columns: Array, out: Array | None = None
    ) -> Array:
        """Check and copy the cells in these rising rows and columns, unless `array` will serve."""
        array = self.array
        shape = len(rows), len(columns)
        if (
            out is None
            and type(array) is np.ndarray
            and array.dtype == self.rule.dtype
            and array.flags.c_contiguous
            and array.shape == shape
        ):
            out = array
        block = np.empty(shape, self.rule.dtype) if out is None else out

        def copy(top: int, left: int, these: Array, those: Array) -> None:
            first = these[0] - self.first
            part = np.asarray(array[first : first + len(these), those[0] : those[-1] + 1])
            self.check(part, lambda e: (these[e // len(those)], those[e % len(those)]))
            if block is not array:
                block[top : top + len(these), left : left + len(those)] = part

        jobs = [
            (top + lo, left, these[lo:hi], those)
            for top, these in _runs(rows)
            for left, those in _runs(columns)
            for lo, hi in pool.spans(len(these), len(those))
        ]
        pool.map(copy, jobs)
        return block

    def own_rows(self, world: Group) -> tuple[int, int]:
        """The range of `array`'s rows that this rank answers for."""
        m = self.shape[0]
        return m * world.rank // world.size, m * (world.rank + 1) // world.size

    def whole(self, world: Group) -> Table:
        """A table that any one rank can read all of. Collective."""
        return self

    def has_gaps(self, world: Group) -> bool:
        """Whether some cell is known to be missing. Collective."""
        return self.missing is not None or (
            self.gaps and world.any(np.isnan(self.array[:, :]).any())
        )

    def transposed(self) -> Table:
        """The same cells, with rows and columns swapped."""
        return _Transposed(
            name=self.name,
            shape=self.shape[::-1],
            rule=self.rule,
            ids=self.ids[::-1],
            read_as=self.read_as,
            array=self.array,
            gaps=self.gaps,
            missing=self.missing,
            table=self,
        )

    def entries(self, world: Group, keep_zeros: bool, skip_nan: bool = False) -> Entries:
        """The cells as entries. Collective."""
        with world.agree():
            return self.own_entries(world, keep_zeros, skip_nan)

    def own_entries(self, world: Group, keep_zeros: bool, skip_nan: bool = False) -> Entries:
        """This rank's part of `entries`."""
        out = Entries(
            name=self.name,
            shape=self.shape,
            rule=self.rule,
            ids=self.ids,
            read_as=self.read_as,
            batches=[],
        )
        lo, hi = self.own_rows(world)
        step = max(1, BATCH // self.shape[1])
        for top in range(lo, hi, step):
            part = np.asarray(self.array[top : min(top + step, hi), :])
            kept = np.ones_like(part, bool) if keep_zeros else part != 0
            if self.missing is not None:
                kept &= part != self.missing
            rows, columns = np.nonzero(kept & (part == part) if skip_nan else kept)
            out.add(rows + (self.first + top), columns, part[rows, columns])
        return out


def _band(axis: Axis, rank: int) -> Array:
    """The panel of `rank`, on an axis that is cut in ranges."""
    ends = offsets(axis.pieces.sizes)
    return np.concatenate([np.arange(ends[peer], ends[peer + 1]) for peer in axis.peers(rank)])


def _runs(band: Array) -> list[tuple[int, Array]]:
    """The runs of consecutive numbers in a band, each with its place in the band."""
    runs = np.split(band, np.flatnonzero(np.diff(band) != 1) + 1) if len(band) else []
    return list(zip(offsets([len(run) for run in runs]).tolist(), runs, strict=False))


@dataclass(kw_only=True)
class StackedTable(Table):
    """A dense matrix of which `array` is only this rank's rows."""

    array: Array

    def own_rows(self, world: Group) -> tuple[int, int]:
        return 0, len(self.array)

    def whole(self, world: Group) -> Table:
        array = world.allgather(self.array.astype(np.float64) if world.size > 1 else self.array)
        return replace(Table(**vars(self)), array=array, first=0)

    def block(self, rows: Axis, columns: Axis, transposed: bool = False) -> Array:
        world = rows.grid.world
        wanted = []
        for rank in range(world.size):
            bands = [_band(axis, rank) for axis in (rows, columns)]
            these, those = bands[::-1] if transposed else bands
            lo, hi = np.searchsorted(these, [self.first, self.first + len(self.array)])
            wanted.append((these[lo:hi], those))
        sizes = np.array([len(these) * len(those) for these, those in wanted])
        shape = len(rows.panel), len(columns.panel)
        if not world.any(sizes[world.rank] < shape[0] * shape[1]):
            return super().block(rows, columns, transposed)  # every rank has its block already
        sent = np.empty(sizes.sum(), self.rule.dtype)
        with world.agree():
            for (these, those), part in zip(wanted, np.split(sent, sizes.cumsum()), strict=False):
                self._read(rows.grid.pool, these, those, part.reshape(len(these), len(those)))
        flat = world.alltoall(sent, sizes)
        return flat.reshape(shape[::-1]).T.copy() if transposed else flat.reshape(shape)


@dataclass(kw_only=True)
class _Transposed(Table):
    table: Table

    def whole(self, world: Group) -> Table:
        return self.table.whole(world).transposed()

    def block(self, rows: Axis, columns: Axis, transposed: bool = False) -> Array:
        return self.table.block(rows, columns, not transposed)

    def entries(self, world: Group, keep_zeros: bool, skip_nan: bool = False) -> Entries:
        return self.table.entries(world, keep_zeros, skip_nan).transposed()
