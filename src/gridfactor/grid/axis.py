"""Who owns which rows of a factor, and the two exchanges between owners and panels."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

import numpy as np

from gridfactor.grid.grid import Grid
from gridfactor.grid.pieces import Pieces
from gridfactor.kernels import arrays
from gridfactor.kernels.arrays import Array


def bands(grid: Grid, side: int) -> Array:
    """The ranks whose pieces make up each band of the rows (side 0) or of the columns (side 1)."""
    ranks = np.arange(grid.world.size).reshape(grid.shape)
    return ranks.T if side else ranks


class Axis:
    """The rows (side 0) or the columns (side 1) of a matrix, in a piece for each rank.

    `owned` and `panel` hold canonical row numbers. A band is the pieces of one grid row (or column)
    end to end, and a rank's panel is its band. Making one is collective.
    """

    def __init__(self, grid: Grid, side: int, pieces: Pieces) -> None:
        self.grid = grid
        self.side = side
        self.pieces = pieces
        self.size = pieces.size
        self.owned = pieces.owned
        self.group = grid.along_column if side else grid.along_row
        self.counts = pieces.sizes[self.peers(grid.world.rank)]
        self._buffer = arrays.zeros(0, 0, np.float32)
        self.panel = self._make_panel()

    def _make_panel(self) -> Array:
        return self.group.allgather(self.owned)

    def peers(self, rank: int) -> Array:
        """The ranks whose pieces make up the band of `rank`."""
        members: Array = bands(self.grid, self.side)[divmod(rank, self.grid.shape[1])[self.side]]
        return members

    @property
    def is_owned_first(self) -> bool:
        """Whether the panel begins with the owned rows, so that `fetching` and `summing` apply."""
        return self.group.size == 1

    def places_of(self, in_band: Array) -> Array:
        """Where these rows of the band are in the panel, or −1."""
        return in_band

    def only(self, chosen: Array) -> tuple[Axis, Array]:
        """The owned rows that are true in `chosen`, with their numbers and owners. Collective.

        Also the place in this panel of each row of the new one, or −1 if it is not here.
        """
        axis = Axis(self.grid, self.side, Pieces.of(self.grid.world, self.owned[chosen]))
        return axis, np.flatnonzero(self.allgather(chosen.astype(np.uint8)))

    def flipped(self) -> Axis:
        """The same pieces on the p × 1 grid in place of 1 × p, or the reverse. Collective."""
        grid = self.grid
        other = replace(
            grid, shape=grid.shape[::-1], along_row=grid.along_column, along_column=grid.along_row
        )
        return Axis(other, self.side, self.pieces)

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
