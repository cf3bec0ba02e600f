"""Taking new entries, rows and columns into a fitted model."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from gridfactor.errors import EmptyInput, InputError
from gridfactor.families import FAMILIES, Family
from gridfactor.families.base import Addition
from gridfactor.grid.grid import Grid
from gridfactor.io.indexes import has_row_names, is_pandas
from gridfactor.io.read import is_path
from gridfactor.io.store.fitted import Fitted
from gridfactor.io.store.summary import Summary, UpdateRecord
from gridfactor.jobs.fit import Watchers
from gridfactor.jobs.growth import Grown
from gridfactor.jobs.matching import NOUNS, mismatch, places_in
from gridfactor.jobs.open_model import OpenModel
from gridfactor.jobs.problem import merge_of
from gridfactor.jobs.refresh import Refresh
from gridfactor.kernels.arrays import Array
from gridfactor.matrix.decay import decay
from gridfactor.matrix.distribute import distribute
from gridfactor.matrix.factor import Factor
from gridfactor.matrix.ids import as_integer
from gridfactor.matrix.source import Entries, ValueRule
from gridfactor.models.loop import Numbers

if TYPE_CHECKING:
    import pandas as pd


def _factors_alone(use: OpenModel, grown: Grown, sweeps: int, watchers: Watchers) -> Fitted:
    """Update a model that does not keep its entries."""
    world = use.world
    family = use.fitted.family
    has_old_rows = bool((grown.touched_before >= 0).any())
    if has_old_rows and family.scale:
        raise InputError("a model of scaled values can take in only new rows")
    with Grid.open(world, use.pool, (world.size, 1)) as grid:
        delta, _ = distribute(grid, grown.new, merge_of(family), owners=(grown.owners, None))
        w, h = (Factor(axis, family.k, delta.dtype) for axis in (delta.rows, delta.columns))
        w.assign(grown.rows.factors)
        h.assign(grown.columns.factors[h.axis.owned])
        addition = Addition(
            entries=delta,
            w=w,
            h=h,
            is_touched=grown.turn >= 0,
            is_new_column=np.isin(h.axis.owned, grown.fresh),
            has_old_rows=has_old_rows,
            has_new_columns=len(grown.fresh) > 0,
        )
        if len(grown.touched):
            use.rescale(delta, grown.columns)
            w, h = family.take_in(addition, sweeps, watchers.callbacks)
    grown.rows.factors[:] = w.values
    grown.columns.factors[world.allgather(h.axis.owned)] = world.allgather(h.values)
    return replace(use.fitted, rows=grown.rows, columns=grown.columns.share_of(world), world=world)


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


def _read(use: OpenModel, data: object, reading: Mapping[str, object]) -> Entries:
    """The new entries, of which there may be none."""
    old = use.fitted
    family: Family = use.family(reading)
    if old.family.half_life:
        family = replace(family, half_life=old.family.half_life, time_column=old.family.time_column)
    try:
        new = use.entries(data, family)
    except EmptyInput:
        return Entries(
            name=str(data) if is_path(data) else "the data frame",
            shape=(1, 1),
            rule=ValueRule(old.rows.factors.dtype),
            ids=(old.rows.ids[:1], old.side(1).ids[:1]),
            batches=[],
        )
    if is_pandas(data) and not old.is_recommender:
        _check_index(use, data, new)
    _check_and_label(old, new)
    if family.half_life:
        decay(use.world, new, family.half_life, old.numbers["latest_time"])
    return new


def _new_priors(
    use: OpenModel, new: Entries, features: tuple[object, object], watchers: Watchers
) -> dict[int, tuple[Array, Array]]:
    """For each side with further features, their ids' numbers in `new`, and their prior means."""
    priors = {}
    for side, data in enumerate(features):
        if data is not None:
            from gridfactor.jobs.features import further_priors

            priors[side] = further_priors(use, new, side, data, watchers.warn)
    return priors


def update(
    use: OpenModel,
    data: object,
    reading: Mapping[str, object],
    sweeps: int | None,
    watchers: Watchers,
    features: tuple[object, object] = (None, None),
) -> Fitted:
    """A new model, spread over the ranks, that has taken in `data`. Collective.

    `data` may be `Entries` already. `features` are those of further users and items.
    """
    old = use.fitted
    world = use.world
    commands = " or ".join(dict.fromkeys(each.command for each in FAMILIES if each.can_be_updated))
    old.require(old.family.can_be_updated, "update", f"an {commands} model")
    if sweeps and old.is_recommender and old.entries is None:
        raise InputError("sweeps need the training entries, and the model was saved without")
    new = data if isinstance(data, Entries) else _read(use, data, reading)
    count = new.count(world)
    if sweeps is None:
        sweeps = 1 if old.entries and count else 0
    priors = _new_priors(use, new, features, watchers)
    grown = Grown(world, old, new)
    for side, (numbers, means) in priors.items():
        grown.set_priors(side, numbers, means)
    if not old.is_recommender:
        fitted = _factors_alone(use, grown, sweeps, watchers)
    elif sweeps:
        fitted = Refresh(use, grown).by_sweeps(sweeps, watchers.callbacks)
    else:
        fitted = Refresh(use, grown).where_touched()
    arrays = *fitted.rows.arrays.values(), *fitted.side(1).arrays.values()
    if world.any(not all(np.isfinite(array.sum()) for array in arrays)):
        raise InputError(f"the numbers overflowed: the values in {new.name} are too large")
    for side, noun in enumerate(NOUNS):
        if fitted.side(side).ids.dtype != old.side(side).ids.dtype:
            watchers.warn(f"{new.name} has text ids for the {noun}, so all of theirs are now text")
    if new.latest_time:
        fitted.numbers = fitted.numbers | Numbers(latest_time=new.latest_time)
    record: UpdateRecord = {
        "input": new.name,
        "entries": count,
        "new_rows": grown.shape[0] - old.shape[0],
        "new_columns": grown.shape[1] - old.shape[1],
        "solved_rows": len(grown.touched),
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
        summary=old.summary | Summary(shape=list(grown.shape), entries=int(total), updates=updates),
    )
