"""Taking new entries, rows and columns into a fitted model."""

from dataclasses import replace
from typing import Any

import numpy as np

from gridfactor.errors import InputError
from gridfactor.grid.axis import Axis
from gridfactor.grid.grid import Grid
from gridfactor.io.indexes import has_row_names, is_pandas
from gridfactor.io.store.fitted import Fitted, Known, Side
from gridfactor.jobs.fit import Watchers, fit_source
from gridfactor.jobs.matching import NOUNS, mismatch, places_in
from gridfactor.jobs.options import Options
from gridfactor.jobs.recipes import recommender
from gridfactor.jobs.use import Use
from gridfactor.kernels.arrays import Array
from gridfactor.matrix.block import Block
from gridfactor.matrix.factor import Factor
from gridfactor.matrix.ids import as_integer
from gridfactor.matrix.lowrank import LowRank
from gridfactor.matrix.source import Batch, Entries
from gridfactor.matrix.sparse import SparseMatrix, distribute
from gridfactor.models import kl, nmf
from gridfactor.models.alternating import Penalty
from gridfactor.models.loop import iterate
from gridfactor.models.start import Earlier

_ROUNDS = 2  # of solving new columns and then the rows again, since each depends on the other


def _grown(side: Side, labels: Array, sort: bool) -> tuple[Side, Array, Array]:
    """The side with zeros for new ids, and the places in it of its old rows and of `labels`."""
    ids, moved, places = side.index.with_others(labels, sort)
    old = np.full(len(ids), -1)
    old[moved] = side.held
    arrays = {name: side.pick(name, old) for name in side.arrays}
    return Side(ids, np.arange(len(ids), dtype=np.int32), arrays), moved, places


def _numbered(chosen: Array, size: int) -> Array:
    """For each of `size` numbers, its place among the chosen, or −1."""
    places = np.full(size, -1, np.int32)
    places[chosen] = np.arange(len(chosen))
    return places


class _Update:
    """One update: the grown model, the new entries in its numbering, and what they touch."""

    def __init__(self, use: Use, grid: Grid, new: Entries, options: Options) -> None:
        self.use, self.grid, self.options, old = use, grid, options, use.fitted
        self.rows, self.moved_rows, i = _grown(old.rows, new.labels(0), old.is_listed)
        self.columns, self.moved_columns, j = _grown(old.side(1), new.labels(1), old.is_listed)
        self.shape = len(self.rows.ids), len(self.columns.ids)
        batches = [Batch(i[b.rows], j[b.columns], b.values) for b in new.batches]
        self.new = replace(new, shape=self.shape, ids=(None, None), batches=batches)
        marks = [np.zeros(size, np.int32) for size in self.shape]
        for batch in batches:
            marks[0][batch.rows], marks[1][batch.columns] = 1, 1
        self.touched, columns = (
            np.flatnonzero(grid.world.allreduce(m, np.int32, "max")).astype(np.int32) for m in marks
        )
        self.fresh = columns[self.columns.is_unlearnt(columns, old.has_ratings)]
        if len(self.touched) == 0:
            raise InputError(f"{new.name} has no entries")

    def spread(self, shape: tuple[int, int], batches: list[Batch]) -> SparseMatrix:
        """Entries on the grid, merged as the model's were."""
        entries = replace(self.new, shape=shape, batches=list(batches))
        return distribute(self.grid, entries, self.use.recipe.merge(self.options))[0]

    def store(self, side: Side, rows: Array, axis: Axis, owned: dict[str, Array]) -> None:
        """Write solved rows into a side. Row t of `axis` is rows[t], or is not wanted if −1."""
        world, mine = self.grid.world, rows[axis.owned]
        for name, array in owned.items():
            side.arrays[name][world.allgather(mine[mine >= 0])] = world.allgather(array[mine >= 0])

    def _solve(self, a: SparseMatrix, side: Side, rows: Array, other: Side) -> None:
        """Solve exactly the rows of `side` whose entries `a` holds."""
        earlier = Earlier((rows, other.held), (side.arrays, other.arrays), fresh=0)
        mean = self.use.fitted.numbers.get("mean", 0)
        model = recommender(a, self.options, earlier, mean, exact=True)
        model.half_step(model.rows, model.columns)
        self.store(side, rows, a.rows, model.solution().rows)

    def recommender(self) -> Known | None:
        """Solve the touched users and the new items. Returns all the entries, if they are kept."""
        old, world, team, (m, n) = self.use.fitted, self.grid.world, self.grid.team, self.shape
        before, past = (
            _numbered(self.moved_rows, m)[self.touched],
            Batch.of([], [], [], self.new.rule.dtype),
        )
        if old.known:
            i, j, values = old.known.of(team, before).batch(np.arange(len(before), dtype=np.int32))
            past = Batch(i, self.moved_columns[j], values)
        elif old.rows.pick("counts", before).any():
            raise InputError(
                "the model was saved without its training entries, so it can take in only new users"
            )
        users, items = _numbered(self.touched, m), _numbered(self.fresh, n)
        batches = [batch._replace(rows=users[batch.rows]) for batch in self.new.batches]
        by_user = self.spread(
            (len(self.touched), n), [past.where(slice(world.rank, None, world.size)), *batches]
        )
        merged = Batch(*map(world.allgather, by_user.batch()))
        self._solve(by_user, self.rows, self.touched, self.columns)
        if len(self.fresh):
            i, j, values = (mine := by_user.batch()).where(items[mine.columns] >= 0)
            by_item = self.spread((len(self.fresh), m), [Batch(items[j], self.touched[i], values)])
            for _ in range(_ROUNDS):
                self._solve(by_item, self.columns, self.fresh, self.rows)
                self._solve(by_user, self.rows, self.touched, self.columns)
        block = Block.from_batches(team, [merged], len(self.touched))
        self.rows.arrays["counts"][self.touched] = np.diff(block.indptr)
        self.columns.arrays["counts"] += np.bincount(merged.columns, minlength=n) - np.bincount(
            past.columns, minlength=n
        )
        if old.known is None:
            return None
        rows = self.moved_rows[old.known.rows]
        kept = np.flatnonzero(users[rows] < 0)
        block = old.known.block.take(team, kept, self.moved_columns[old.known.columns], then=block)
        return Known(block, np.concatenate([rows[kept], self.touched]), self.columns.held)

    def nonnegative(self, sweeps: int, watchers: Watchers) -> None:
        """Solve the touched rows and the new columns, with the model standing in for its data."""
        delta, k = self.spread(self.shape, self.new.batches), self.options["k"]
        penalty = Penalty(self.options["reg"], self.options["l1"])
        w, h = Factor(delta.rows, k, delta.dtype), Factor(delta.columns, k, delta.dtype)
        w.values[:], h.values[:] = (
            self.rows.factors[w.axis.owned],
            self.columns.factors[h.axis.owned],
        )
        old_rows = np.isin(self.touched, self.moved_rows).any()
        if old_rows and self.options["scale"]:
            raise InputError("a model of scaled values can take in only new rows")
        self.use.rescale(delta, self.columns)
        if self.options["loss"] == "kl":
            if sweeps or len(self.fresh) or old_rows:
                raise InputError(
                    "KL NMF can take in only new rows, in known columns, without sweeps"
                )
            places = np.where(np.isin(self.rows.held, self.touched), self.rows.held, -1)
            return self.store(
                self.rows, places, w.axis, {"factors": kl.project(delta, h, penalty).values}
            )
        a = LowRank(nmf.unshrunk(w, h, penalty), h.copy(), delta)
        steps: list[tuple[LowRank, Factor, Factor, Array]] = [
            (a, h, w, self.touched),
            (a.transposed(), w, h, self.fresh),
        ]
        for matrix, fixed, updated, rows in steps * _ROUNDS * (len(self.fresh) > 0) + steps[:1]:
            wanted = np.isin(updated.axis.owned, rows)
            updated.owned[wanted] = nmf.project(matrix, fixed, penalty).owned[wanted]
        if sweeps:
            model = nmf.Nmf(
                a, [w, h], a.squared_norm(), penalty, self.options["solver"], self.options["seed"]
            )
            iterate(model, sweeps, 0, watchers.callbacks)
            w, h = model.factors
        for side, f in ((self.rows, w), (self.columns, h)):
            self.store(side, side.held, f.axis, {"factors": f.values})


def _check_and_label(fitted: Fitted, new: Entries) -> None:
    """Number unlabelled rows after an NMF model's own, and refuse what does not match."""
    ids = fitted.rows.ids
    if new.ids[0] is None and not fitted.is_recommender:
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


def _check_index(use: Use, frame: Any, new: Entries) -> None:
    """Refuse a pandas table whose index may be the model's ids, or what a filter has left."""
    is_by_index = new.ids[0] is not None and not new.listed and new.shape[1] == frame.shape[1]
    is_doubtful = is_by_index and not has_row_names(frame)
    if use.world.any(is_doubtful and (use.fitted.rows.index.find(frame.index) >= 0).any()):
        raise InputError(
            "the frame's index has no name, and has numbers that are ids of the model. To add to "
            "those rows, name it, as with rename_axis('id'); for new rows, reset_index(drop=True)"
        )


def _swept(use: Use, fitted: Fitted, new: Entries, options: Options, watchers: Watchers) -> Fitted:
    """A recommender after further iterations on all its entries."""
    assert fitted.known is not None
    mine = fitted.rows.held[use.world.rank :: use.world.size]
    ids, batch = (fitted.rows.ids, fitted.side(1).ids), fitted.known.of(use.team, mine).batch(mine)
    source = replace(new, shape=fitted.shape, ids=ids, batches=[batch])
    return fit_source(
        use.world, use.device, fitted.model, source, options, fitted, watchers
    ).gathered()


def update(use: Use, data: Any, reading: Options, sweeps: int, watchers: Watchers) -> Fitted:
    """A new whole model that has taken in `data`. The old one is not changed. Collective."""
    old, world, options = use.fitted, use.world, use.options(reading)
    old.require(old.model in ("als", "nmf"), "update", "an als or nmf model")
    if sweeps and old.is_recommender and old.known is None:
        raise InputError("sweeps need the training entries, and the model was saved without")
    new = use.entries(data, options)
    if is_pandas(data) and not old.is_recommender:
        _check_index(use, data, new)
    _check_and_label(old, new)
    count = new.count(world)
    with Grid.open(world, use.team, (world.size, 1)) as grid:
        work, known = _Update(use, grid, new, options), None
        if old.is_recommender:
            known = work.recommender()
        else:
            work.nonnegative(sweeps, watchers)
    for side in (work.rows, work.columns):
        if not all(np.isfinite(array.sum()) for array in side.arrays.values()):
            raise InputError(f"the numbers overflowed: the values in {new.name} are too large")
    fitted = replace(old, rows=work.rows, columns=work.columns, known=known)
    if sweeps and old.is_recommender:
        swept = _swept(use, fitted, new, options | {"max_iter": sweeps, "tol": 0}, watchers)
        fitted = replace(fitted, rows=swept.rows, columns=swept.columns, numbers=swept.numbers)
    record = {
        "input": new.name,
        "entries": count,
        "new_rows": work.shape[0] - old.shape[0],
        "new_columns": work.shape[1] - old.shape[1],
        "solved_rows": len(work.touched),
        "sweeps": sweeps,
    }
    total = (
        fitted.rows.arrays["counts"].sum() if old.is_recommender else old.summary["entries"] + count
    )
    updates = [*old.summary.get("updates", ()), record]
    return replace(
        fitted,
        summary=old.summary
        | {"shape": list(work.shape), "entries": int(total), "updates": updates},
    )
