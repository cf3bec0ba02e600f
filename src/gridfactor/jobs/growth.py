"""A model with room for the users, items or other rows and columns of new entries."""

from dataclasses import replace

import numpy as np

from gridfactor.grid.group import Group
from gridfactor.grid.pieces import Pieces
from gridfactor.grid.ranges import Ranges
from gridfactor.io.ids import number_ids
from gridfactor.io.store.fitted import Fitted, Share, Side
from gridfactor.kernels.arrays import Array, Finder
from gridfactor.matrix.ids import like
from gridfactor.matrix.source import Batch, Entries
from gridfactor.matrix.spread_ids import packed


def _arrays(fitted: Fitted, side: int, old: Array) -> dict[str, Array]:
    """These rows of a side. A new one (−1) has zeros, but for any prior."""
    arrays = fitted.side(side).rows(old)
    return arrays | ({"priors": fitted.priors_of(side, old)} if "priors" in arrays else {})


class Grown:
    """The model with zeros for new ids, the new entries in its numbering, and what they touch.

    Each rank has a share of the `rows`, with the old number of each in `before` (or −1); and all of
    the `columns`, to which the old ones have `moved`. `places` are the numbers of the entries' own
    rows and columns. Making it is collective.
    """

    def __init__(self, world: Group, old: Fitted, new: Entries) -> None:
        self.old = old
        self.world = world
        row_places, old_places = self._grow_rows(new.labels(0))
        column_places = self._grow_columns(new.labels(1))
        self.places = row_places, column_places
        self.owners = Pieces.of(world, self.rows.held)
        self.shape = self.rows.size, self.columns.size
        batches = [
            Batch(row_places[b.rows], column_places[b.columns], b.values) for b in new.batches
        ]
        self.new = replace(new, shape=self.shape, ids=(None, None), batches=batches)
        marks = [np.zeros(size, np.int32) for size in new.shape]
        for batch in new.batches:
            marks[0][batch.rows] = 1
            marks[1][batch.columns] = 1
        rows, columns = (np.flatnonzero(world.allreduce(m, np.int32, "max")) for m in marks)
        self.touched, firsts = np.unique(row_places[rows], return_index=True)
        self.touched_before = old_places[rows[firsts]]
        self.turn = Finder(self.touched).places(self.rows.held)  # of each own row, in `touched`
        columns = np.unique(column_places[columns])
        is_fresh = self.columns.is_unlearnt(columns, old.has_ratings)
        if "priors" in self.columns.arrays:
            is_fresh |= self.columns.arrays["counts"][columns] == 0
        self.fresh = columns[is_fresh]  # the columns that have their first entries

    def _grow_rows(self, labels: Array) -> tuple[Array, Array]:
        """Returns the new number of each label, and its old one."""
        world = self.world
        old = self.old.rows
        fresh, appended = old.index.extended(labels)
        known = Ranges.even(world, old.size)
        added = Ranges.even(world, len(fresh))
        ids = old.ids[known.mine]
        ids = np.concatenate(
            [ids if ids.dtype == fresh.dtype else like(fresh, ids), fresh[added.mine]]
        )
        mine = np.concatenate([known.numbers(), old.size + added.numbers()])
        numbers = number_ids(world, packed(ids))[1] if self.old.is_listed else mine
        here = Finder(mine).places(appended)
        places = world.allreduce(np.append(numbers, -1)[here], np.int32, "max")
        order = np.argsort(numbers, kind="stable")
        self.before = np.where(mine < old.size, mine, -1)[order]
        share = Share(numbers[order], old.size + len(fresh))
        self.rows = Side(ids[order], _arrays(self.old, 0, self.before), share)
        return places, np.where(appended < old.size, appended, -1)

    def _grow_columns(self, labels: Array) -> Array:
        old = self.old.side(1)
        ids, self.moved, places = old.index.with_others(labels, self.old.is_listed)
        before = np.full(len(ids), -1)
        before[self.moved] = old.held
        self.columns = Side(ids, _arrays(self.old, 1, before))
        return places

    def set_priors(self, side: int, labels: Array, means: Array) -> None:
        """Give new prior means to the entries' rows or columns with these numbers."""
        held = (self.rows, self.columns)[side]
        places = Finder(held.held).places(self.places[side][labels])
        means = means[places >= 0]
        places = places[places >= 0]
        held.arrays["priors"][places] = means
        is_cold = held.arrays["counts"][places] == 0
        k = self.old.family.k
        held.factors[places[is_cold]] = means[is_cold, :k]
        if "biases" in held.arrays:
            held.arrays["biases"][places[is_cold]] = means[is_cold, k]
