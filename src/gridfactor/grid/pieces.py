"""Choosing which rank owns which rows."""

import heapq
import math
from dataclasses import dataclass

import numpy as np

from gridfactor.grid.grid import Grid
from gridfactor.grid.group import Group
from gridfactor.grid.ranges import Ranges
from gridfactor.kernels.arrays import Array, offsets

_LONGEST = 16  # rows for each rank that are placed one by one


@dataclass(frozen=True)
class Pieces:
    """The canonical numbers of this rank's rows, and how many rows each rank has."""

    owned: Array
    sizes: Array

    @classmethod
    def of(cls, world: Group, owned: Array) -> Pieces:
        """From each rank's own rows. Collective."""
        return cls(owned, world.counts(len(owned)))

    @property
    def size(self) -> int:
        """How many rows there are in all."""
        return int(self.sizes.sum())


def cut(count: int, grid: Grid) -> Pieces:
    """A range of rows for each rank."""
    each, longer = divmod(count, grid.world.size)
    sizes = np.where(np.arange(grid.world.size) < longer, each + 1, each)
    return Pieces(Ranges(grid.world, offsets(sizes)).numbers(), sizes)


def _turns(world: Group, falling: Array) -> Array:
    """The place of each of these degrees among all ranks': largest first, and then by rank."""
    firsts = np.flatnonzero(np.diff(falling, prepend=-1))
    counts = np.diff(firsts, append=len(falling))
    order = np.argsort(-world.allgather(falling[firsts]), kind="stable")
    starts = np.empty(len(order), np.int64)
    starts[order] = offsets(world.allgather(counts)[order])[:-1]
    mine = Ranges(world, offsets(world.counts(len(firsts)))).mine
    turns: Array = np.repeat(starts[mine] - firsts, counts) + np.arange(len(falling))
    return turns


def _to_lightest(degrees: Array, hands: int) -> Array:
    """For each row, longest first, the hand with the fewest entries so far: LPT (Graham, 1969)."""
    loads = [(0, hand) for hand in range(hands)]
    chosen = []
    for degree in degrees.tolist():
        load, hand = loads[0]
        heapq.heapreplace(loads, (load + degree + 1, hand))
        chosen.append(hand)
    return np.array(chosen, np.int64)


def deal(degrees: Array, grid: Grid) -> Pieces:
    """Rows for each rank, longest first, dealt so that all get about as many entries. Collective.

    `degrees` has this rank's range of the rows, and the ranges follow the ranks. Each of the
    longest goes to the rank that has least. The deal of the rest turns back at the end of each
    round. It runs along the grid's diagonals, so that the heaviest rows fall in different bands on
    both axes.
    """
    world = grid.world
    size = world.size
    rows, columns = grid.shape
    order = np.argsort(-degrees, kind="stable").astype(np.int32)
    if size == 1:
        return Pieces.of(world, order)
    ranges = Ranges(world, offsets(world.counts(len(degrees))))
    turns = _turns(world, degrees[order])
    longest = np.zeros(min(_LONGEST * size, ranges.size), np.int64)
    mine = turns[: np.searchsorted(turns, len(longest))]
    longest[mine] = degrees[order[: len(mine)]]
    hands = (turns - len(longest)) % (2 * size)
    hands = np.minimum(hands, 2 * size - 1 - hands)
    hands[: len(mine)] = _to_lightest(world.allreduce(longest, np.int64), size)[mine]
    ranks = hands % rows * columns + (hands + hands // math.lcm(rows, columns)) % columns
    by_rank = np.argsort(ranks.astype(np.min_scalar_type(size)), kind="stable")
    counts = np.bincount(ranks, minlength=size)
    owned = world.alltoall(order[by_rank] + np.int32(ranges.mine.start), counts)
    return Pieces.of(
        world, owned[np.argsort(world.alltoall(turns[by_rank], counts), kind="stable")]
    )
