"""Who owns which rows of a factor, and the two exchanges between owners and panels."""

import heapq
import math
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

import numpy as np

from gridfactor.grid.grid import Grid
from gridfactor.kernels import arrays
from gridfactor.kernels.arrays import Array

_LONGEST = 16  # rows for each rank that are placed one by one


def cut(count: int, grid: Grid) -> list[Array]:
    """A range of rows for each rank."""
    return np.array_split(np.arange(count, dtype=np.int32), grid.world.size)


def deal(degrees: Array, grid: Grid) -> list[Array]:
    """Rows for each rank, longest first, dealt so that all get about as many entries.

    Each of the longest goes to the rank that has least. The deal of the rest turns back at the end
    of each round. It runs along the grid's diagonals, so that the heaviest rows fall in different
    bands on both axes.
    """
    (rows, columns), size = grid.shape, grid.world.size
    order = np.argsort(-degrees, kind="stable").astype(np.int32)
    longest, order = np.split(order, [_LONGEST * size])
    loads, heads = [(0, place) for place in range(size)], [list[int]() for _ in range(size)]
    for row in longest.tolist():
        load, place = loads[0]
        heapq.heapreplace(loads, (load + int(degrees[row]) + 1, place))
        heads[place].append(row)
    turn = np.arange(size)
    ranks = turn % rows * columns + (turn + turn // math.lcm(rows, columns)) % columns
    pieces = []
    for place in np.argsort(ranks):
        out, back = order[place :: 2 * size], order[2 * size - 1 - place :: 2 * size]
        piece = np.empty(len(out) + len(back), np.int32)
        piece[::2], piece[1::2] = out, back
        pieces.append(np.concatenate([np.array(heads[place], np.int32), piece]))
    return pieces


class Axis:
    """The rows (side 0) or the columns (side 1) of a matrix, in a piece for each rank.

    `pieces`, `owned` and `panel` hold canonical row numbers. A band is the pieces of one grid row
    (or column) end to end, and a rank's panel is its band.
    """

    def __init__(self, grid: Grid, side: int, pieces: Sequence[Array]) -> None:
        self.grid, self.pieces = grid, pieces
        self.size = sum(map(len, pieces))
        self.group = (grid.along_row, grid.along_column)[side]
        ranks = np.arange(grid.world.size).reshape(grid.shape)
        self._bands = ranks.T if side else ranks
        self.side = side
        self.owned = pieces[grid.world.rank]
        self.counts = np.array([len(piece) for piece in self.band(grid.world.rank)])
        self.panel = np.concatenate(self.band(grid.world.rank))
        self._buffer = arrays.zeros(0, 0, np.float32)

    def band(self, rank: int) -> list[Array]:
        """The pieces that make up the panel of `rank`."""
        band = divmod(rank, self.grid.shape[1])[self.side]
        return [self.pieces[member] for member in self._bands[band]]

    @property
    def is_owned_first(self) -> bool:
        """Whether the panel begins with the owned rows, so that `fetching` and `summing` apply."""
        return self.group.size == 1

    def only(self, chosen: Array) -> tuple[Axis, Array]:
        """The rows that are true in `chosen`, with the numbers and owners that they have here.

        Also the place in this panel of each row of the new one, or −1 if it is not here.
        """
        axis = Axis(self.grid, self.side, [piece[chosen[piece]] for piece in self.pieces])
        return axis, np.flatnonzero(chosen[self.panel])

    def flipped(self) -> Axis:
        """The same pieces on the p × 1 grid in place of the 1 × p grid, or the other way round."""
        grid = self.grid
        other = replace(
            grid, shape=grid.shape[::-1], along_row=grid.along_column, along_column=grid.along_row
        )
        return Axis(other, self.side, self.pieces)

    def directory(self) -> tuple[Array, Array]:
        """For each canonical row, its band and its place in that band."""
        bands, places = np.empty((2, self.size), np.int32)
        for band, members in enumerate(self._bands):
            rows = np.concatenate([self.pieces[member] for member in members])
            bands[rows], places[rows] = band, np.arange(len(rows))
        return bands, places

    def panel_for(self, owned: Array) -> Array:
        """Room for a panel of rows like `owned`, good until the next use of this axis.

        Where a band has a single owner, that is `owned` itself.
        """
        if self.group.size == 1:
            return owned
        if (self._buffer.shape[1], self._buffer.dtype) != (owned.shape[1], owned.dtype):
            self._buffer = self.grid.device.zeros(len(self.panel), owned.shape[1], owned.dtype)
        return self._buffer

    def fetching(self, owned: Array, panel: Array) -> AbstractContextManager[None]:
        """Fill the panel past the owned rows while the block runs. Collective."""
        assert self.is_owned_first
        return nullcontext()

    def summing(self, partial: Array, owned: Array) -> AbstractContextManager[None]:
        """Send off `partial` past the owned rows while the block runs. Collective.

        What the other ranks have sent is then added to `owned`, which the block may have written.
        """
        assert self.is_owned_first
        return nullcontext()

    def allgather(self, owned: Array) -> Array:
        """Owned rows → panel. Collective; receives the panel less the owned rows."""
        if owned.ndim == 1:
            return self.group.allgather(owned)
        panel = self.panel_for(owned)
        if self.group.size > 1:
            with self.grid.clock("exchange"), self.grid.device.for_mpi(owned, panel) as (part, out):
                self.group.allgather_into(part, self.counts, out)
        return panel

    def reduce_scatter(self, partial: Array, owned: Array) -> None:
        """Sum `partial`, from `panel_for(owned)`, into `owned`. Collective; sends as much."""
        if self.group.size > 1:
            buffers = self.grid.device.for_mpi(partial, owned, is_summed=True)
            with self.grid.clock("exchange"), buffers as (terms, out):
                self.group.reduce_scatter(terms, self.counts, out)
