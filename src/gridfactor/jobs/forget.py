"""Taking users and items out of a recommender."""

from dataclasses import replace

import numpy as np

from gridfactor.analysis.filters import known_places
from gridfactor.analysis.recommend import require_recommender
from gridfactor.errors import InputError
from gridfactor.grid.ranges import Ranges
from gridfactor.io.selections import read_ids
from gridfactor.io.store.fitted import Fitted, Share, Side
from gridfactor.io.store.summary import Summary
from gridfactor.jobs.fit import Watchers
from gridfactor.jobs.open_model import OpenModel
from gridfactor.jobs.refresh import swept
from gridfactor.kernels.arrays import Array
from gridfactor.matrix.source import Entries, ValueRule


def _gone(side: Side, given: object, noun: str, watchers: Watchers) -> Array:
    """The rising numbers of the rows that are named."""
    labels = [] if given is None else read_ids(given, side.index, noun)
    places = known_places(side.index, labels, f"the {noun}s to forget", watchers.warn)
    gone = np.unique(places[places >= 0])
    if len(gone) == side.size:
        raise InputError(f"that would forget every {noun}")
    return gone


def forget(use: OpenModel, users: object, items: object, watchers: Watchers) -> Fitted:
    """A new model, spread over the ranks, without their ids, factors and entries. Collective.

    If it has its entries, the others are then solved again from those that remain.
    """
    old = use.fitted
    world = use.world
    require_recommender(old, "forget")
    if users is None and items is None:
        raise InputError("name the users or the items to forget")
    with world.agree():
        gone_users = _gone(old.rows, users, "user", watchers)
        gone_items = _gone(old.side(1), items, "item", watchers)
    mine = np.setdiff1d(Ranges.even(world, old.rows.size).numbers(), gone_users)
    numbers = (mine - np.searchsorted(gone_users, mine)).astype(np.int32)
    rows = Side(
        old.rows.ids[mine], old.rows.rows(mine), Share(numbers, old.shape[0] - len(gone_users))
    )
    kept = np.setdiff1d(old.side(1).held, gone_items)
    columns = Side(old.side(1).ids[kept], old.side(1).rows(kept))
    fitted = replace(old, rows=rows, columns=columns.share_of(world), world=world)
    if old.entries:
        places = np.full(old.shape[1], -1, np.int32)
        places[kept] = columns.held
        with world.agree():
            batch = old.entries.of(use.pool, mine).batch(numbers)
        batch = batch._replace(columns=places[batch.columns])
        entries = Entries(
            name="what is left",
            shape=fitted.shape,
            rule=ValueRule(rows.factors.dtype),
            batches=[batch.where(batch.columns >= 0)],
        )
        del batch
        fitted = swept(use, rows, columns, entries, 1, watchers.callbacks)
    before = old.summary.get("forgotten", [0, 0])
    summary = Summary(
        shape=list(fitted.shape),
        entries=world.count(fitted.rows.arrays["counts"].sum()),
        forgotten=[before[0] + len(gone_users), before[1] + len(gone_items)],
    )
    return replace(fitted, summary=old.summary | summary)
