"""Taking new entries, rows and columns into a fitted model."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from gridfactor.errors import InputError
from gridfactor.families import FAMILIES, Family
from gridfactor.families.base import Addition
from gridfactor.families.recommender import Recommender
from gridfactor.grid.grid import Grid
from gridfactor.grid.group import Group
from gridfactor.grid.pieces import Pieces
from gridfactor.grid.ranges import Ranges
from gridfactor.io.ids import number_ids
from gridfactor.io.indexes import has_row_names, is_pandas
from gridfactor.io.store.fitted import Fitted, Share, Side, TrainingEntries
from gridfactor.io.store.summary import Summary, UpdateRecord
from gridfactor.jobs.fit import Watchers, fit_source
from gridfactor.jobs.matching import NOUNS, mismatch, places_in
from gridfactor.jobs.open_model import OpenModel
from gridfactor.jobs.problem import merge_of
from gridfactor.kernels.arrays import Array, Finder
from gridfactor.matrix.block import Block
from gridfactor.matrix.distribute import distribute
from gridfactor.matrix.factor import Factor
from gridfactor.matrix.ids import as_integer, like
from gridfactor.matrix.source import Batch, Entries
from gridfactor.matrix.sparse import SparseMatrix
from gridfactor.matrix.spread_ids import packed
from gridfactor.models.start import OwnedStart

if TYPE_CHECKING:
    import pandas as pd

_ROUNDS = 2  # of solving new columns and then the rows again, since each depends on the other

type Arrays = dict[str, Array]


def _grown(side: Side, labels: Array, sort: bool) -> tuple[Side, Array, Array]:
    """The side with zeros for new ids, and the places in it of its old rows and of `labels`."""
    ids, moved, places = side.index.with_others(labels, sort)
    old = np.full(len(ids), -1)
    old[moved] = side.held
    return Side(ids, {name: side.pick(name, old) for name in side.arrays}), moved, places


class _GrownRows:
    """This rank's share of the rows, with zeros for new ids. Making it is collective.

    `before` is the old number of each row of `side`, or −1. `places` and `old_places` are the new
    and the old numbers of `labels`.
    """

    def __init__(self, world: Group, old: Side, labels: Array, sort: bool) -> None:
        fresh, appended = old.index.extended(labels)
        known = Ranges.even(world, old.size)
        added = Ranges.even(world, len(fresh))
        ids = old.ids[known.mine]
        ids = np.concatenate(
            [ids if ids.dtype == fresh.dtype else like(fresh, ids), fresh[added.mine]]
        )
        mine = np.concatenate([known.numbers(), old.size + added.numbers()])
        numbers = number_ids(world, packed(ids))[1] if sort else mine
        here = Finder(mine).places(appended)
        self.places = world.allreduce(np.append(numbers, -1)[here], np.int32, "max")
        self.old_places = np.where(appended < old.size, appended, -1)
        order = np.argsort(numbers, kind="stable")
        self.before = np.where(mine < old.size, mine, -1)[order]
        arrays = {name: old.pick(name, self.before) for name in old.arrays}
        self.side = Side(ids[order], arrays, Share(numbers[order], old.size + len(fresh)))


def _numbered(chosen: Array, size: int) -> Array:
    """For each of `size` numbers, its place among the chosen, or −1."""
    places = np.full(size, -1, np.int32)
    places[chosen] = np.arange(len(chosen))
    return places


class _Update:
    """One update: the grown model, the new entries in its numbering, and what they touch.

    Each rank has a share of the rows, and all of the columns and of the touched rows.
    """

    def __init__(self, use: OpenModel, grid: Grid, new: Entries, family: Family) -> None:
        self.use = use
        self.grid = grid
        self.family = family
        old = use.fitted
        world = grid.world
        grown = _GrownRows(world, old.rows, new.labels(0), old.is_listed)
        self.rows = grown.side
        self.before = grown.before
        self.owners = Pieces.of(world, self.rows.held)
        self.columns, self.moved_columns, j = _grown(old.side(1), new.labels(1), old.is_listed)
        self.shape = self.rows.size, self.columns.size
        batches = [Batch(grown.places[b.rows], j[b.columns], b.values) for b in new.batches]
        self.new = replace(new, shape=self.shape, ids=(None, None), batches=batches)
        marks = [np.zeros(size, np.int32) for size in new.shape]
        for batch in new.batches:
            marks[0][batch.rows] = 1
            marks[1][batch.columns] = 1
        rows, columns = (np.flatnonzero(world.allreduce(m, np.int32, "max")) for m in marks)
        if len(rows) == 0:
            raise InputError(f"{new.name} has no entries")
        self.touched, firsts = np.unique(grown.places[rows], return_index=True)
        self.touched_before = grown.old_places[rows[firsts]]
        self._touched = Finder(self.touched)
        self.turn = self._touched.places(self.rows.held)  # each own row's place in `touched`
        columns = np.unique(j[columns])
        self.fresh = columns[self.columns.is_unlearnt(columns, old.has_ratings)]

    def spread(
        self,
        grid: Grid,
        shape: tuple[int, int],
        batches: list[Batch],
        owners: tuple[Pieces | None, Pieces | None] | None = None,
    ) -> SparseMatrix:
        """Entries on a grid, merged as the model's were."""
        entries = replace(self.new, shape=shape, batches=list(batches))
        return distribute(grid, entries, merge_of(self.family), owners=owners)[0]

    def _solve(self, a: SparseMatrix, side: Arrays, rows: Array, fixed: Arrays) -> None:
        """Solve exactly these rows of a whole `side`, given the owned rows of the other."""
        world = self.grid.world
        mine = rows[a.rows.owned]
        start = OwnedStart({name: array[mine] for name, array in side.items()}, fixed)
        assert isinstance(self.family, Recommender)
        model = self.family.model(a, self.use.fitted.numbers.get("mean", 0), is_exact=True)
        model.start(self.family.seed, start)
        model.half_step(model.rows, model.columns)
        for name, array in model.solution().rows.items():
            side[name][world.allgather(mine)] = world.allgather(array)

    def _solve_users(self, by_user: SparseMatrix, users: Arrays) -> None:
        items = {name: array[by_user.columns.owned] for name, array in self.columns.arrays.items()}
        self._solve(by_user, users, np.arange(len(self.touched)), items)
        for name, array in users.items():
            self.rows.arrays[name][self.turn >= 0] = array[self.turn[self.turn >= 0]]

    def recommender(self) -> TrainingEntries | None:
        """Solve the touched users and the new items. Returns this rank's entries, if kept."""
        old = self.use.fitted
        world = self.grid.world
        pool = self.grid.pool
        m, n = self.shape
        count = len(self.touched)
        past = Batch.of([], [], [], self.new.rule.dtype)
        users = {name: old.rows.pick(name, self.touched_before) for name in old.rows.arrays}
        if old.entries:
            i, j, values = old.entries.of(pool, self.touched_before).batch(
                np.arange(count, dtype=np.int32)
            )
            past = Batch(i, self.moved_columns[j], values)
        elif users["counts"].any():
            raise InputError(
                "the model was saved without its training entries, so it can take in only new users"
            )
        batches = [
            batch._replace(rows=self._touched.places(batch.rows)) for batch in self.new.batches
        ]
        batches.insert(0, past.where(slice(world.rank, None, world.size)))
        by_user = self.spread(self.grid, (count, n), batches)
        merged = Batch(*map(world.allgather, by_user.batch()))
        block = Block.from_batches(pool, [merged], count)
        users["counts"][:] = np.diff(block.indptr)
        self._solve_users(by_user, users)
        if len(self.fresh):
            items = _numbered(self.fresh, n)
            i, j, values = (mine := by_user.batch()).where(items[mine.columns] >= 0)
            # On one row of ranks, the entries go to the users, who stay where they are.
            with Grid.open(world, pool, (1, world.size)) as across:
                entries = [Batch(items[j], self.touched[i], values)]
                by_item = self.spread(across, (len(self.fresh), m), entries, (None, self.owners))
                for _ in range(_ROUNDS):
                    self._solve(by_item, self.columns.arrays, self.fresh, self.rows.arrays)
                    self._solve_users(by_user, users)
        self.columns.arrays["counts"] += np.bincount(merged.columns, minlength=n)
        self.columns.arrays["counts"] -= np.bincount(past.columns, minlength=n)
        return self._all_entries(old.entries, block) if old.entries else None

    def _all_entries(self, known: TrainingEntries, touched: Block) -> TrainingEntries:
        pool = self.grid.pool
        columns = self.columns.held
        is_touched = self.turn >= 0
        renamed = replace(known, columns=self.moved_columns[known.columns])
        changed = touched.take(pool, self.turn[is_touched], columns)
        block = renamed.of(pool, self.before[~is_touched], then=changed)
        rows = np.concatenate([self.rows.held[~is_touched], self.rows.held[is_touched]])
        return TrainingEntries(block, rows, columns)

    def factors_alone(self, sweeps: int, watchers: Watchers) -> None:
        """Update a model that does not keep its entries."""
        world = self.grid.world
        delta = self.spread(self.grid, self.shape, self.new.batches, (self.owners, None))
        w, h = (Factor(axis, self.family.k, delta.dtype) for axis in (delta.rows, delta.columns))
        w.assign(self.rows.factors)
        h.assign(self.columns.factors[h.axis.owned])
        addition = Addition(
            entries=delta,
            w=w,
            h=h,
            is_touched=self.turn >= 0,
            is_new_column=np.isin(h.axis.owned, self.fresh),
            has_old_rows=bool((self.touched_before >= 0).any()),
            has_new_columns=len(self.fresh) > 0,
        )
        if addition.has_old_rows and self.family.scale:
            raise InputError("a model of scaled values can take in only new rows")
        self.use.rescale(delta, self.columns)
        w, h = self.family.take_in(addition, sweeps, watchers.callbacks)
        self.rows.factors[:] = w.values
        self.columns.factors[world.allgather(h.axis.owned)] = world.allgather(h.values)


def _check_and_label(fitted: Fitted, new: Entries) -> None:
    """Number unlabelled rows after the model's own, and refuse what does not match."""
    if new.ids[0] is None and not fitted.is_recommender:
        ids = fitted.rows.ids[:]
        numbers = (
            [len(ids) - 1, *filter(None, map(as_integer, ids))] if ids.dtype == object else ids
        )
        new.ids = np.max(numbers) + 1 + np.arange(new.shape[0]), new.ids[1]
    for side, noun in enumerate(NOUNS):
        if new.ids[side] is None and new.shape[side] < fitted.shape[side]:
            raise InputError(
                f"{new.name} has the shape {new.shape}. Its {noun} go by position, so it needs at "
                f"least the model's {fitted.shape[side]} {noun}"
            )
    rows, columns = (mismatch(fitted, new, side, places_in(fitted, new, side)) for side in (0, 1))
    if columns and (rows or not fitted.is_recommender):
        raise columns


def _check_index(use: OpenModel, frame: pd.DataFrame, new: Entries) -> None:
    """Refuse a pandas table whose index may be the model's ids, or what a filter has left."""
    is_by_index = new.ids[0] is not None and not new.listed and new.shape[1] == frame.shape[1]
    is_doubtful = is_by_index and not has_row_names(frame)
    if use.world.any(is_doubtful and (use.fitted.rows.index.find(frame.index) >= 0).any()):
        raise InputError(
            "the frame's index has no name, and has numbers that are ids of the model. To add to "
            "those rows, name it, as with rename_axis('id'); for new rows, reset_index(drop=True)"
        )


def _swept(
    use: OpenModel, fitted: Fitted, new: Entries, family: Family, watchers: Watchers
) -> Fitted:
    """A recommender after further iterations on all its entries."""
    fitted = fitted.gathered()
    assert fitted.entries is not None
    mine = fitted.rows.held[use.world.rank :: use.world.size]
    ids = (fitted.rows.ids, fitted.side(1).ids)
    batch = fitted.entries.of(use.pool, mine).batch(mine)
    source = replace(new, shape=fitted.shape, ids=ids, batches=[batch])
    return fit_source(use.world, use.device, family, source, fitted, watchers)


def update(
    use: OpenModel, data: object, reading: Mapping[str, object], sweeps: int, watchers: Watchers
) -> Fitted:
    """A new model, spread over the ranks, that has taken in `data`. Collective."""
    old = use.fitted
    world = use.world
    family = use.family(reading)
    commands = " or ".join(dict.fromkeys(each.command for each in FAMILIES if each.can_be_updated))
    old.require(family.can_be_updated, "update", f"an {commands} model")
    if sweeps and old.is_recommender and old.entries is None:
        raise InputError("sweeps need the training entries, and the model was saved without")
    new = use.entries(data, family)
    if is_pandas(data) and not old.is_recommender:
        _check_index(use, data, new)
    _check_and_label(old, new)
    count = new.count(world)
    with Grid.open(world, use.pool, (world.size, 1)) as grid:
        work = _Update(use, grid, new, family)
        known = None
        if old.is_recommender:
            known = work.recommender()
        else:
            work.factors_alone(sweeps, watchers)
    arrays = *work.rows.arrays.values(), *work.columns.arrays.values()
    if world.any(not all(np.isfinite(array.sum()) for array in arrays)):
        raise InputError(f"the numbers overflowed: the values in {new.name} are too large")
    columns = work.columns.share_of(world)
    fitted = replace(old, rows=work.rows, columns=columns, entries=known, world=world)
    if sweeps and old.is_recommender:
        swept = _swept(use, fitted, new, replace(family, max_iter=sweeps, tol=0), watchers)
        fitted = replace(fitted, rows=swept.rows, columns=swept.columns, numbers=swept.numbers)
    record: UpdateRecord = {
        "input": new.name,
        "entries": count,
        "new_rows": work.shape[0] - old.shape[0],
        "new_columns": work.shape[1] - old.shape[1],
        "solved_rows": len(work.touched),
        "sweeps": sweeps,
    }
    total = (
        world.count(fitted.rows.arrays["counts"].sum())
        if old.is_recommender
        else old.summary["entries"] + count
    )
    updates = [*old.summary.get("updates", ()), record]
    return replace(
        fitted,
        summary=old.summary | Summary(shape=list(work.shape), entries=int(total), updates=updates),
    )
