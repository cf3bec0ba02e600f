"""Recommendations, neighbours and predictions, as tables in the user's own ids."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from gridfactor.analysis.ranking import Ranker, in_turns, is_cold, run_length, scores_of, turns
from gridfactor.devices.device import Device
from gridfactor.devices.threads import ThreadPool
from gridfactor.errors import InputError
from gridfactor.families.recommender import Recommender
from gridfactor.grid.group import Group
from gridfactor.io.store.fitted import Fitted, Side, TrainingEntries
from gridfactor.io.tables import Table, series, to_root
from gridfactor.io.text.columns import as_number
from gridfactor.io.text.lists import is_mapping, read_ids, read_texts
from gridfactor.kernels.arrays import Array, lengths
from gridfactor.matrix.block import Block
from gridfactor.matrix.ids import Index, like
from gridfactor.matrix.source import Entries, ValueRule
from gridfactor.models.shares import Shares

_REASONS = 3


def require_recommender(fitted: Fitted, task: str) -> None:
    """Refuse a model that has no users and items."""
    fitted.require(fitted.is_recommender, task, "a recommender")


def required(index: Index, wanted: Iterable[object], what: str) -> Array:
    """The places of ids that the model must know."""
    wanted = list(wanted)
    places = index.find(wanted)
    if (places < 0).any():
        unknown = [str(wanted[i]) for i in np.flatnonzero(places < 0)]
        more = f" (nor {len(unknown) - 1} more)" if len(unknown) > 1 else ""
        raise InputError(f"the model has no {what} {unknown[0]!r}{more}")
    return places


def seen_by(fitted: Fitted, pool: ThreadPool, rows: Array) -> Block:
    """The training entries of these users."""
    if fitted.entries is None:
        raise InputError(
            "the model was saved without its training entries, so it does not know what its users "
            "have seen. Fit it with keep-entries on, or give include-seen"
        )
    return fitted.entries.of(pool, rows)


def _as_known(index: Index, wanted: list[object]) -> tuple[Array, Array]:
    """Labels as the model writes them, if it has them, and their places there or −1."""
    places = index.find(wanted)
    labels = like(index.ids, wanted)
    if labels.dtype == index.ids.dtype:
        labels[places >= 0] = index.ids[places[places >= 0]]
    return labels, places


def _allowed(index: Index, allow: object, deny: object) -> Array:
    """The items that the two lists leave. Ids that the model does not have are passed over."""
    kept = np.full(len(index.ids) + 1, allow is None)
    for name, given, value in (("allow", allow, True), ("deny", deny, False)):
        if given is not None:
            places = index.find(read_ids(given, index))
            if value and len(places) and (places < 0).all():
                raise InputError(f"the model has none of the items in the {name} list")
            kept[places] = value
    return np.flatnonzero(kept[:-1])


def _new_user(fitted: Fitted, items: object) -> Block:
    """The entries of a user who has these items, as a list or with their values as a mapping."""
    given = (
        dict(items.items())
        if is_mapping(items)
        else dict.fromkeys(read_ids(items, fitted.side(1).index))
    )
    if not given:
        raise InputError("a new user needs at least one item")
    columns, first = np.unique(required(fitted.side(1).index, given, "item"), return_index=True)
    values = np.array(
        [fitted.numbers["liked_value"] if v is None else as_number(str(v)) for v in given.values()],
        float,
    )
    if fault := ValueRule(fitted.rows.factors.dtype).first_fault(values):
        raise InputError(f"item {list(given)[fault[0]]!r}: {fault[1]}")
    return Block(
        np.array([0, len(columns)]), columns, values[first].astype(fitted.rows.factors.dtype)
    )


def _shares(fitted: Fitted) -> Shares:
    assert isinstance(fitted.family, Recommender)
    return fitted.family.shares(fitted.side(1).arrays, fitted.numbers.get("mean", 0))


def _with_reasons(
    frame: pl.DataFrame, problem: Shares, past: Block, best: Array, shown: Array
) -> pl.DataFrame:
    """Add the past items that led to each row of the table."""
    reasons = [
        problem.reasons(*past.row(t), items[items >= 0], _REASONS) for t, items in enumerate(best)
    ]
    for number, why in enumerate(np.vstack([np.empty((0, _REASONS), int), *reasons]).T, 1):
        column = series(shown[why]).scatter(np.flatnonzero(why < 0), None)
        frame = frame.with_columns(column.alias(f"because_{number}"))
    return frame


def _with_newcomer(fitted: Fitted, entries: Block) -> Fitted:
    """The model with one user, called `new`, who has these entries."""
    row = _shares(fitted).of(entries.indices, entries.values).sum(axis=0)[None]
    k = fitted.family.k
    arrays = {"factors": row[:, :k], "counts": np.diff(entries.indptr)}
    arrays |= {"biases": row[:, k]} if "biases" in fitted.rows.arrays else {}
    return replace(
        fitted,
        rows=Side(np.array(["new"], object), arrays),
        entries=TrainingEntries(entries, None, fitted.side(1).held),
    )


def recommend(
    world: Group,
    device: Device,
    fitted: Fitted,
    users: object = None,
    n: int = 10,
    items: object = None,
    include_seen: bool = False,
    allow: object = None,
    deny: object = None,
    names: object = None,
    explain: bool = False,
) -> Table:
    """The n best items for `users`, for all, or for a new user who has `items`. Collective."""
    require_recommender(fitted, "recommend")
    ids = fitted.side(1).ids
    pool = device.host_pool
    with world.agree():
        if users is not None and items is not None:
            raise InputError("give either users or the items of a new user, not both")
        titles = None if names is None else read_texts(names, fitted, 1)[0]
        fitted = fitted if items is None else _with_newcomer(fitted, _new_user(fitted, items))
        if explain and fitted.entries is None:
            raise InputError(
                "explaining needs the training entries, and the model was saved without"
            )
        ranker = Ranker(fitted, device, _allowed(fitted.side(1).index, allow, deny))
        known = fitted.rows
        labels = known.ids
        rows = None
        if users is not None:
            labels, rows = _as_known(known.index, read_ids(users, known.index))

    def rows_in(part: slice) -> Array:
        return np.arange(*part.indices(len(labels))) if rows is None else rows[part]

    step = run_length(fitted, n)
    problem = _shares(fitted) if explain else None
    parts = turns(world, len(labels), step)
    has_cold = world.any(any(is_cold(fitted, rows_in(part)).any() for part in parts))
    shown = (
        ids
        if titles is None
        else np.where(np.equal(titles, np.array(None)), ids.astype(str), titles)
    )

    def make(part: slice) -> pl.DataFrame:
        these = rows_in(part)
        cold = is_cold(fitted, these)
        seen = Block.empty(len(these)) if include_seen else seen_by(fitted, pool, these)
        best, scores = ranker.for_users(these, seen, n)
        who, place = np.nonzero(best >= 0)
        chosen = best[who, place]
        columns = {"user": labels[part][who], "item": ids[chosen], "score": scores[who, place]}
        columns |= {} if titles is None else {"title": titles[chosen]}
        columns |= {"popular": cold[who]} if has_cold else {}
        frame = pl.DataFrame({name: series(values) for name, values in columns.items()})
        if problem is None:
            return frame
        return _with_reasons(
            frame, problem, seen_by(fitted, pool, np.where(cold, -1, these)), best, shown
        )

    return in_turns(world, parts, make)


def similar(
    world: Group,
    device: Device,
    fitted: Fitted,
    side: int,
    ids: object = None,
    n: int = 10,
    names: object = None,
) -> Table:
    """The n rows or columns with the largest cosine to each of `ids`. Collective."""
    known = fitted.side(side)
    nouns = ("user", "item") if fitted.is_recommender else ("row", "column")
    what = (*nouns, "index")[min(side, 2)] if fitted.columns else "vertex"
    with world.agree():
        rows = (
            known.held if ids is None else required(known.index, read_ids(ids, known.index), what)
        )
        titles = None if names is None else read_texts(names, fitted, side)[0]
    sizes = lengths(known.factors)
    unit = known.factors / np.where(sizes > 0, sizes, 1)[:, None]
    candidates = device.candidates(unit, np.flatnonzero(sizes))
    rows = rows[sizes[rows] > 0]

    def make(part: slice) -> pl.DataFrame:
        these = rows[part]
        best, scores = candidates.best(
            unit[these], Block(np.arange(len(these) + 1), these, these), n
        )
        who, place = np.nonzero(best >= 0)
        columns = {
            what: known.ids[these[who]],
            "similar": known.ids[best[who, place]],
            "score": scores[who, place],
        }
        columns |= {} if titles is None else {"title": titles[best[who, place]]}
        return pl.DataFrame({name: series(values) for name, values in columns.items()})

    return in_turns(world, turns(world, len(rows), run_length(fitted, n)), make)


def predict(
    world: Group, pool: ThreadPool, fitted: Fitted, pairs: Entries
) -> Iterator[pl.DataFrame]:
    """The score of each pair, in the input's order. Collective."""
    users = pairs.labels(0)
    items = pairs.labels(1)
    rows = fitted.rows.index.find(users)
    columns = fitted.side(1).index.find(items)
    pairs.pad_batches(world)
    for i, j, _ in pairs.batches:
        scores = scores_of(fitted, pool, rows[i], columns[j]).astype(fitted.rows.factors.dtype)
        frame = pl.DataFrame({"user": series(users[i]), "item": series(items[j]), "score": scores})
        if min(rows.min(), columns.min()) < 0:
            frame = frame.with_columns(known=(rows[i] >= 0) & (columns[j] >= 0))
        yield to_root(world, frame)


def as_pairs(fitted: Fitted, users: object, items: object) -> pl.DataFrame:
    """A frame of pairs, from two lists of one length or from one id and a list."""
    sides = [
        _as_known(index, read_ids(given, index))[0]
        for index, given in ((fitted.rows.index, users), (fitted.side(1).index, items))
    ]
    if len(sides[0]) != len(sides[1]) and 1 not in map(len, sides):
        raise InputError(f"there are {len(sides[0])} users and {len(sides[1])} items to pair")
    return pl.DataFrame(
        dict(zip(("user", "item"), map(series, np.broadcast_arrays(*sides)), strict=True))
    )
