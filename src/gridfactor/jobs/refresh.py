"""Bringing a recommender's factors up to date with its entries."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gridfactor.errors import InputError
from gridfactor.families.recommender import Arrays, Recommender
from gridfactor.grid.grid import Grid
from gridfactor.grid.pieces import Pieces
from gridfactor.io.store.fitted import Fitted, Side, TrainingEntries
from gridfactor.jobs.growth import Grown
from gridfactor.jobs.open_model import OpenModel
from gridfactor.jobs.problem import Owners, laid_out, merge_of, require_entries
from gridfactor.kernels.arrays import Array, Finder
from gridfactor.matrix.block import Block
from gridfactor.matrix.decay import decayed
from gridfactor.matrix.distribute import distribute, filtered
from gridfactor.matrix.source import Batch, Entries
from gridfactor.matrix.sparse import SparseMatrix
from gridfactor.models.loop import Callback, iterate

_ROUNDS = 2  # of solving new items and then the users again, since each depends on the other


def swept(
    use: OpenModel,
    rows: Side,
    columns: Side,
    entries: Entries,
    sweeps: int,
    callbacks: Sequence[Callback],
) -> Fitted:
    """The model with these sides, after further iterations on these entries. Collective.

    Each rank gives its share of the rows, and all the columns.
    """
    old = use.fitted
    family = replace(old.family, grid=None)
    assert isinstance(family, Recommender)
    owners = Pieces.of(use.world, rows.held), None
    with laid_out(use.world, use.device, entries, family, owners=owners) as problem:
        require_entries(problem)
        mine = problem.data.matrix.columns.owned
        model = family.resumed(problem.data, rows.arrays, columns.rows(mine))
        iterate(model, sweeps, 0, callbacks)
        solution = model.solution()
        family.complete(problem.data, solution)
    return replace(
        old,
        rows=Side.from_owned(rows.ids, solution.rows, rows.held, rows.size),
        columns=Side.from_owned(columns.ids[mine], solution.columns, mine, columns.size),
        numbers=old.numbers | solution.numbers,
        entries=problem.training_entries(),
        world=use.world,
    )


class Refresh:
    """Takes new entries into a grown recommender. Collective throughout."""

    def __init__(self, use: OpenModel, grown: Grown) -> None:
        self.use = use
        self.grown = grown
        assert isinstance(use.fitted.family, Recommender)
        self.family = use.fitted.family
        self.merge = merge_of(self.family)

    def _past(self, rows: Array) -> Block:
        """The entries of these old rows, by the new columns and as old as they now are."""
        old = self.use.fitted
        if old.entries is None:
            return Block.empty(len(rows))
        renamed = replace(old.entries, columns=self.grown.moved[old.entries.columns])
        block = renamed.of(self.use.pool, rows)
        if self.family.half_life and (now := self.grown.new.latest_time):
            age = now - old.numbers["latest_time"]
            block = block._replace(values=decayed(block.values, age, self.family.half_life))
        return block

    def by_sweeps(self, sweeps: int, callbacks: Sequence[Callback]) -> Fitted:
        """Iterate over all users and items."""
        grown = self.grown
        batches = [self._past(grown.before).batch(grown.rows.held), *grown.new.batches]
        entries = replace(grown.new, batches=batches)
        del batches  # which laying out frees as it goes
        return swept(self.use, grown.rows, grown.columns, entries, sweeps, callbacks)

    def _spread(
        self, grid: Grid, shape: tuple[int, int], batches: list[Batch], owners: Owners = None
    ) -> SparseMatrix:
        entries = replace(self.grown.new, shape=shape, batches=batches)
        return distribute(grid, entries, self.merge.without_floor(), owners=owners)[0]

    def _solve(self, a: SparseMatrix, side: Arrays, rows: Array, fixed: Arrays) -> None:
        """Solve exactly these rows of a whole `side`, given the owned rows of the other."""
        world = self.use.world
        mine = rows[a.rows.owned]
        start = {name: array[mine] for name, array in side.items()}
        mean = self.use.fitted.numbers.get("mean", 0)
        for name, array in self.family.solve_rows(a, mean, start, fixed).items():
            side[name][world.allgather(mine)] = world.allgather(array)

    def _solve_users(self, by_user: SparseMatrix, users: Arrays) -> None:
        grown = self.grown
        items = grown.columns.rows(by_user.columns.owned)
        self._solve(by_user, users, np.arange(len(grown.touched)), items)
        for name, array in users.items():
            grown.rows.arrays[name][grown.turn >= 0] = array[grown.turn[grown.turn >= 0]]

    def _solve_new_items(self, by_user: SparseMatrix, users: Arrays) -> None:
        grown = self.grown
        world = self.use.world
        i, j, values = by_user.batch()
        batch = Batch(Finder(grown.fresh).places(j), grown.touched[i], values)
        # On one row of ranks, the entries go to the users, who stay where they are.
        with Grid.open(world, self.use.pool, (1, world.size)) as across:
            shape = len(grown.fresh), grown.shape[0]
            batches = [batch.where(batch.rows >= 0)]
            by_item = self._spread(across, shape, batches, (None, grown.owners))
            for _ in range(_ROUNDS):
                self._solve(by_item, grown.columns.arrays, grown.fresh, grown.rows.arrays)
                self._solve_users(by_user, users)

    def _solve_touched(self, grid: Grid) -> Block:
        """Returns all the entries of the touched users."""
        grown = self.grown
        world = self.use.world
        count = len(grown.touched)
        items = grown.shape[1]
        turns = world.allgather(grown.turn[grown.turn >= 0])
        users = {
            name: world.allgather(array[grown.turn >= 0])[np.argsort(turns)]
            for name, array in grown.rows.arrays.items()
        }
        if self.use.fitted.entries is None and users["counts"].any():
            raise InputError(
                "the model was saved without its training entries, so it can take in only new users"
            )
        past = self._past(grown.touched_before)
        past = past._replace(values=past.values.astype(grown.new.rule.dtype, copy=False))
        numbers = np.arange(count, dtype=np.int32)
        finder = Finder(grown.touched)
        batches = [past.batch(numbers).where(slice(world.rank, None, world.size))]
        batches += [batch._replace(rows=finder.places(batch.rows)) for batch in grown.new.batches]
        seen = self._spread(grid, (count, items), batches)
        by_user, _ = filtered(seen, self.merge)
        block = Block.from_batches(grid.pool, [Batch(*map(world.allgather, seen.batch()))], count)
        now, before = (self.merge.apply(Block(*map(np.copy, one)))[0] for one in (block, past))
        users["counts"][:] = np.diff(now.indptr)
        grown.columns.arrays["counts"] += np.bincount(now.indices, minlength=items)
        grown.columns.arrays["counts"] -= np.bincount(before.indices, minlength=items)
        self._solve_users(by_user, users)
        if len(grown.fresh):
            self._solve_new_items(by_user, users)
        return block

    def where_touched(self) -> Fitted:
        """Solve only the users who have new entries, and the items that had none."""
        grown = self.grown
        world = self.use.world
        pool = self.use.pool
        is_touched = grown.turn >= 0
        columns = grown.columns.held
        touched = None
        if len(grown.touched):
            with Grid.open(world, pool, (world.size, 1)) as grid:
                touched = self._solve_touched(grid).take(pool, grown.turn[is_touched], columns)
        entries = None
        if self.use.fitted.entries:
            block = self._past(grown.before[~is_touched])
            rows = np.concatenate([grown.rows.held[~is_touched], grown.rows.held[is_touched]])
            entries = TrainingEntries(block.above(touched) if touched else block, rows, columns)
        return replace(
            self.use.fitted,
            rows=grown.rows,
            columns=grown.columns.share_of(world),
            entries=entries,
            world=world,
        )
