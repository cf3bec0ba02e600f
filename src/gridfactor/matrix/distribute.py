"""How entries get to their ranks."""

import math
from dataclasses import dataclass

import numpy as np

from gridfactor.grid import memory
from gridfactor.grid.axis import Axis, bands
from gridfactor.grid.grid import Grid
from gridfactor.grid.halo import Halo
from gridfactor.grid.pieces import Pieces, deal
from gridfactor.grid.ranges import Enquiry, Ranges
from gridfactor.kernels import bits, sparse
from gridfactor.kernels.arrays import Array, offsets
from gridfactor.matrix.block import Block, look_up
from gridfactor.matrix.source import Batch, Entries
from gridfactor.matrix.sparse import SparseMatrix


@dataclass(frozen=True)
class Merge:
    """What becomes of repeated pairs, and which entries are kept after that."""

    rule: int = sparse.SUM
    floor: float | None = None
    keep_zeros: bool = False

    def without_floor(self) -> Merge:
        """The same, keeping what the floor would drop."""
        return self if self.floor is None else Merge(self.rule, keep_zeros=True)

    def apply(self, block: Block) -> tuple[Block, tuple[int, int, int]]:
        """Compact a block of sorted rows in place. Counts what was merged, too low, and zero."""
        floor = -math.inf if self.floor is None else float(block.values.dtype.type(self.floor))
        left_out = sparse.compact(tuple(block), self.rule, floor, self.keep_zeros)
        kept = block.indptr[-1]
        return Block(block.indptr, block.indices[:kept], block.values[:kept]), left_out


def _counted(grid: Grid, left_out: tuple[int, int, int]) -> dict[str, int]:
    counts = grid.world.allreduce(left_out, np.int64).tolist()
    return dict(zip(("merged", "below_min_value", "zeros"), counts, strict=True))


def filtered(a: SparseMatrix, merge: Merge) -> tuple[SparseMatrix, dict[str, int]]:
    """What the floor leaves of a matrix that was merged without it, and what it drops.

    Collective.
    """
    if merge.floor is None:
        return a, {}
    block, left_out = merge.apply(Block(*map(np.copy, a.block)))
    dropped = {name: count for name, count in _counted(a.grid, left_out).items() if count}
    return SparseMatrix(a.rows, a.columns, block), dropped


class _Subset:
    """The numbers below `size` that occur among some keys. It takes a bit and a half for each."""

    def __init__(self, size: int, keys: list[Array]) -> None:
        self._words = np.zeros(-(-size // 64), np.uint64)
        for part in keys:
            bits.add(part, self._words)
        self._before = offsets(np.bitwise_count(self._words)).astype(np.int32)
        self.members = np.empty(self._before[-1], np.int32)
        bits.members(self._words, self.members)

    def places(self, keys: Array) -> Array:
        """Where these keys are in `members`."""
        out = np.empty_like(keys)
        bits.places(self._words, self._before, keys, out)
        return out


class _Mentioned:
    """The rows, or columns, that this rank's entries have, and its line to their homes.

    Where there are several entries for each row, it is quicker to take all rows as mentioned.
    Making it and its `degrees` and `destinations` are collective.
    """

    def __init__(self, grid: Grid, entries: Entries, side: int) -> None:
        self._grid = grid
        self._side = side
        self._keys = keys = [batch[side] for batch in entries.batches]
        self._ranges = Ranges.even(grid.world, size := entries.shape[side])
        is_few = grid.world.size > 1 and 4 * size > sum(map(len, keys))
        self._subset = _Subset(size, keys) if is_few else None
        numbers = self._subset.members if self._subset else np.arange(size, dtype=np.int32)
        self._count = len(numbers)
        self._enquiry = Enquiry(self._ranges, numbers)

    def places(self, keys: Array) -> Array:
        """Where these rows are among those that are mentioned."""
        return self._subset.places(keys) if self._subset else keys

    def tally(self) -> Array:
        """How many entries each mentioned row has here."""
        counts = np.zeros(self._count, np.int64)
        for keys in self._keys:
            sparse.tally(self.places(keys), counts)
        return counts

    def degrees(self, tally: Array) -> Array:
        """The sum of the ranks' tallies, for this rank's range of the rows."""
        count = self._ranges.mine.stop - self._ranges.mine.start
        return np.bincount(self._enquiry.asked, self._enquiry.send(tally), count).astype(np.int64)

    def destinations(self, pieces: Pieces) -> tuple[Array, Array]:
        """For each mentioned row, its band and its place in that band."""
        self._keys = []  # or they could not be freed as they are sent
        world = self._grid.world
        members = bands(self._grid, self._side)
        band_of, first_of = np.empty((2, world.size), np.int32)
        band_of[members] = np.arange(len(members))[:, None]
        first_of[members] = pieces.sizes[members].cumsum(axis=1) - pieces.sizes[members]
        owners = Enquiry(self._ranges, pieces.owned)
        band, place = np.empty((2, len(owners.asked)), np.int32)
        band[owners.asked] = np.repeat(band_of, owners.counts)
        mine = first_of[world.rank] + np.arange(len(pieces.owned), dtype=np.int32)
        place[owners.asked] = owners.send(mine)
        return self._enquiry.fetch(band), self._enquiry.fetch(place)


def _degrees(grid: Grid, sides: list[_Mentioned]) -> list[Array]:
    tallies = grid.pool.map(_Mentioned.tally, [(side,) for side in sides])
    return [side.degrees(tally) for side, tally in zip(sides, tallies, strict=True)]


def degrees(grid: Grid, entries: Entries) -> list[Array]:
    """How many entries each row has, and each column, in `Ranges.even`. Collective."""
    return _degrees(grid, [_Mentioned(grid, entries, side) for side in (0, 1)])


def distribute(
    grid: Grid,
    entries: Entries,
    merge: Merge,
    graph: bool = False,
    owners: tuple[Pieces | None, Pieces | None] | None = None,
    halos: bool = False,
) -> tuple[SparseMatrix, dict[str, int]]:
    """Send the entries to their ranks, emptying `entries`. Also returns what was left out.

    Rows and columns are dealt, alike for a `graph`, unless they have `owners` already. With
    `halos`, the panels have only the rows that the block touches.
    Collective; each entry travels once.
    """
    entries.pad_batches(grid.world)
    batches = entries.batches
    pool = grid.pool
    sides = [_Mentioned(grid, entries, side) for side in (0, 1)]
    of_rows, of_columns = owners or (None, None)
    if of_rows is None or of_columns is None:
        by_row, by_column = _degrees(grid, sides)
        of_rows = of_rows or deal(by_row + by_column if graph else by_row, grid)
        of_columns = of_columns or (of_rows if graph else deal(by_column, grid))
        del by_row, by_column
    _route(grid, batches, sides, (of_rows, of_columns))
    del sides
    rows = _axis(grid, 0, of_rows, batches, halos)
    columns = _axis(grid, 1, of_columns, batches, halos)
    # Files mostly list a row's entries together, which makes the first of these sorts cheap.
    block = Block.from_batches(pool, batches, len(rows.panel))
    batches.clear()
    memory.give_back(3 * block.indices.nbytes)
    block = block.transposed(pool, len(columns.panel))
    block, left_out = merge.apply(block)
    return SparseMatrix(columns, rows, block).transposed(), _counted(grid, left_out)


def _axis(grid: Grid, side: int, pieces: Pieces, batches: list[Batch], is_halo: bool) -> Axis:
    """A band, or the part of it that the entries touch, along which they are then numbered."""
    if not is_halo or grid.shape[1 - side] == 1:
        return Axis(grid, side, pieces)
    keys = [batch[side] for batch in batches]
    touched = _Subset(int(pieces.sizes[bands(grid, side)].sum(axis=1).max()), keys)
    halo = Halo(grid, side, pieces, touched.members)
    places = halo.places_of(touched.members)
    grid.pool.map(lambda part: look_up(places, touched.places(part), part), [(k,) for k in keys])
    return halo


def _route(
    grid: Grid, batches: list[Batch], sides: list[_Mentioned], owners: tuple[Pieces, Pieces]
) -> None:
    """Replace each batch by this rank's share of it and of its peers, numbered along the bands."""
    row_bands, row_places = sides[0].destinations(owners[0])
    column_bands, column_places = sides[1].destinations(owners[1])
    first_ranks = row_bands * np.int32(grid.shape[1])

    def renumber(number: int) -> Array | None:
        i, j, values = batches[number]
        i = sides[0].places(i)
        j = sides[1].places(j)
        batch = Batch(look_up(row_places, i), look_up(column_places, j), values)
        if grid.world.size == 1:
            batches[number] = batch
            return None
        ranks = look_up(first_ranks, i) + look_up(column_bands, j)
        counts = np.zeros(grid.world.size, np.int64)
        sparse.tally(ranks, counts)
        batches[number] = out = Batch(*map(np.empty_like, batch))
        sparse.scatter_by(ranks, tuple(batch), counts.cumsum() - counts, tuple(out))
        return counts

    for number, counts in enumerate(grid.pool.map(renumber, [(n,) for n in range(len(batches))])):
        if counts is not None:
            batches[number] = Batch(*(grid.world.alltoall(a, counts) for a in batches[number]))
