"""Recommendations, neighbours and predictions, as tables in the user's own ids."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from gridfactor.analysis.catalogue import Catalogue
from gridfactor.analysis.filters import NEWCOMER, NO_FILTERS, Filters, Warn
from gridfactor.analysis.ranking import (
    Ranker,
    Search,
    Users,
    in_turns,
    is_cold,
    run_length,
    scores_of,
    turns,
)
from gridfactor.analysis.visits import NO_ENTRIES, Visit, fitted_part, one_user
from gridfactor.devices.device import Device
from gridfactor.devices.threads import ThreadPool
from gridfactor.errors import InputError
from gridfactor.grid.group import Group
from gridfactor.io.selections import Askers, read_ids
from gridfactor.io.store.fitted import Fitted
from gridfactor.io.tables import Table, frame_of, series, to_root
from gridfactor.io.text.lists import read_texts
from gridfactor.kernels.arrays import Array
from gridfactor.matrix.block import Block
from gridfactor.matrix.ids import Index, like
from gridfactor.matrix.source import Entries

_REASONS = 3
_NEWCOMER = np.array([NEWCOMER], object)


@dataclass(slots=True)
class Wanted:
    """What a request says beside whom it is for, as the user has given it."""

    n: int = 10
    allow: object = None
    deny: object = None
    names: object = None
    include_seen: bool = False
    explain: bool = False
    warn: Warn = field(default=warnings.warn)


def require_recommender(fitted: Fitted, task: str) -> None:
    """Refuse a model that has no users and items."""
    fitted.require(fitted.is_recommender, task, "a recommender")


def required(index: Index, wanted: Array | list[object], what: str) -> Array:
    """The places of ids that the model must know."""
    places = index.find(wanted)
    if np.count_nonzero(places < 0):
        unknown = [str(wanted[i]) for i in np.flatnonzero(places < 0)]
        more = f" (nor {len(unknown) - 1} more)" if len(unknown) > 1 else ""
        raise InputError(f"the model has no {what} {unknown[0]!r}{more}")
    return places


def _require_entries(fitted: Fitted, is_explaining: bool = False) -> None:
    if fitted.entries is None:
        way_out = "do not explain" if is_explaining else "give include-seen"
        raise InputError(f"{NO_ENTRIES}. Fit it with keep-entries on, or {way_out}")


def seen_by(fitted: Fitted, pool: ThreadPool, rows: Array) -> Block:
    """The training entries of these users."""
    _require_entries(fitted)
    assert fitted.entries is not None
    return fitted.entries.of(pool, rows)


def as_known(index: Index, wanted: Iterable[object]) -> tuple[Array, Array]:
    """Labels as the model writes them, if it has them, and their places there or −1."""
    labels = like(index.ids, wanted)
    places = index.find(labels)
    if index.ids.dtype.kind == "O":
        labels[places >= 0] = index.ids[places[places >= 0]]
    return labels, places


def _lists(
    askers: Array, ids: Array, best: Array, scores: Array
) -> tuple[Array, Array, list[Array]]:
    """For each filled place of some lists: which list, which item, and the table's columns."""
    if len(best) == 1 and best[0, -1] >= 0:  # one full list needs no search, which a service feels
        who = np.zeros(best.size, int)
        return (
            who,
            best[0],
            [askers.take(who), ids.take(best[0]), scores[0], np.arange(1, best.size + 1)],
        )
    who, place = (best >= 0).nonzero()
    chosen = best[who, place]
    return who, chosen, [askers[who], ids[chosen], scores[who, place], place + 1]


class _Advice:
    """Makes the table of one request, for `count` users in all."""

    def __init__(
        self, catalogue: Catalogue, device: Device, wanted: Wanted, filters: Filters, count: int
    ) -> None:
        self._catalogue = catalogue
        self._fitted = fitted = catalogue.fitted
        self._wanted = wanted
        self._ranker = Ranker(catalogue, device, count, filters)
        self._titles = None if wanted.names is None else read_texts(wanted.names, fitted, 1)[0]

    def frame(self, users: Users, past: Block, marks_popular: bool) -> pl.DataFrame:
        """The lists of some users, who have these entries."""
        seen = Block.empty(len(users.labels)) if self._wanted.include_seen else past
        best, scores = self._ranker.for_users(users, seen, self._wanted.n)
        who, chosen, lists = _lists(users.labels, self._fitted.side(1).ids, best, scores)
        columns = dict(zip(("user", "item", "score", "rank"), lists, strict=True))
        if self._titles is not None:
            columns["title"] = self._titles[chosen]
        if marks_popular:
            columns["popular"] = users.is_cold[who]
        frame = frame_of(columns)
        return frame.hstack(self._reasons(users, past, best)) if self._wanted.explain else frame

    def _reasons(self, users: Users, past: Block, best: Array) -> list[pl.Series]:
        """The past items that led to each row of the table, and what each adds to its score."""
        reasons = [np.empty((0, _REASONS), int)]
        weights = [np.empty((0, _REASONS))]
        for t, items in enumerate(best):
            entries = Block.empty(1).row(0) if users.is_cold[t] else past.row(t)
            entries = fitted_part(self._fitted, *entries)
            why, how_much = self._catalogue.shares.reasons(*entries, items[items >= 0], _REASONS)
            reasons.append(why)
            weights.append(how_much)
        places = np.vstack(reasons)
        shown = self._fitted.side(1).ids[places]
        if self._titles is not None:
            titles = self._titles[places]
            shown = np.where(np.equal(titles, np.array(None)), shown.astype(str), titles)
        return [
            series(column, f"{name}_{number + 1}").scatter(
                np.flatnonzero(places[:, number] < 0), None
            )
            for name, table in (("because", shown), ("weight", np.vstack(weights)))
            for number, column in enumerate(table.T)
        ]


def _filters(fitted: Fitted, wanted: Wanted) -> Filters:
    if wanted.allow is None and wanted.deny is None:
        return NO_FILTERS
    users = Askers(fitted.rows.index, fitted.summary["read_as"].get("columns", ()))
    return Filters.read(wanted.allow, wanted.deny, fitted.side(1).index, "item", users, wanted.warn)


def recommend_one(
    device: Device,
    catalogue: Catalogue,
    user: Array | list[object] | None,
    items: object,
    wanted: Wanted,
    observed: Mapping[object, Sequence[Visit]] | None = None,
) -> pl.DataFrame:
    """The list of one user, or of a new one, who has any `items` and what was `observed` too."""
    fitted = catalogue.fitted
    require_recommender(fitted, "recommend")
    label, row = _NEWCOMER, -1
    if user is not None:
        if len(user) != 1:
            raise InputError("items can be added to one user only")
        label, rows = as_known(fitted.rows.index, user)
        row = rows.item()
    visits = observed.get(label[0], ()) if observed and user is not None else ()
    if items is not None:
        visits = *visits, Visit.read(fitted, items)
    if row >= 0 and (wanted.explain or not wanted.include_seen):
        _require_entries(fitted, wanted.explain)
    users, past = one_user(catalogue, label, row, visits, wanted.warn)
    advice = _Advice(catalogue, device, wanted, _filters(fitted, wanted), 1)
    return advice.frame(users, past, users.is_cold[0])


def recommend(
    world: Group, device: Device, catalogue: Catalogue, users: object, items: object, wanted: Wanted
) -> Table:
    """The best items for `users` or for all; or for one user or a new one who has `items`.

    With candidates for each user, all users are those who have some. Collective.
    """
    fitted = catalogue.fitted
    require_recommender(fitted, "recommend")
    known = fitted.rows
    with world.agree():
        listed = None if users is None else read_ids(users, known.index, "user")
        if items is not None:
            frame = recommend_one(device, catalogue, listed, items, wanted)
            return [frame if world.rank == 0 else frame.clear()]
        if wanted.explain or not wanted.include_seen:
            _require_entries(fitted, wanted.explain)
        filters = _filters(fitted, wanted)
        if listed is None and filters.allow and filters.allow.askers:
            listed = filters.allow.askers.ids
        labels, rows = (known.ids, None) if listed is None else as_known(known.index, listed)
        advice = _Advice(catalogue, device, wanted, filters, len(labels))

    def rows_in(part: slice) -> Array:
        return np.arange(*part.indices(len(labels))) if rows is None else rows[part]

    parts = turns(world, len(labels), run_length(fitted, wanted.n))
    has_cold = world.any(any(is_cold(fitted, rows_in(part)).any() for part in parts))

    def make(part: slice) -> pl.DataFrame:
        these = rows_in(part)
        past = Block.empty(len(these))
        if wanted.explain or not wanted.include_seen:
            past = seen_by(fitted, device.host_pool, these)
        return advice.frame(Users.of(fitted, labels[part], these), past, has_cold)

    return in_turns(world, parts, make)


class Neighbours:
    """Makes the tables of the rows or columns with the largest cosines to `ids`, or to each."""

    def __init__(
        self, device: Device, catalogue: Catalogue, side: int, ids: object, wanted: Wanted
    ) -> None:
        fitted = catalogue.fitted
        known = fitted.side(side)
        nouns = ("user", "item") if fitted.is_recommender else ("row", "column")
        self._what = what = (*nouns, "index")[min(side, 2)] if fitted.columns else "vertex"
        self._ids = known.ids
        self._n = wanted.n
        self._shelf = shelf = catalogue.directions(side)
        self.rows = shelf.allowed
        if ids is not None:
            rows = required(known.index, read_ids(ids, known.index, what), what)
            self.rows = rows[shelf.is_allowed.take(rows)]
        self._titles = None if wanted.names is None else read_texts(wanted.names, fitted, side)[0]
        filters = Filters.read(wanted.allow, wanted.deny, known.index, what, None, wanted.warn)
        if filters.allow:
            filters = Filters(filters.allow.within(shelf.is_allowed), filters.deny)
        self._search = Search(shelf, device, filters, len(self.rows))

    def frame(self, part: slice) -> pl.DataFrame:
        """The lists of some of `rows`."""
        rows = self.rows[part]
        labels = self._ids.take(rows)
        themselves = Block(np.arange(len(rows) + 1), rows, rows)
        best, scores = self._search.best(
            self._shelf.vectors.take(rows, axis=0), labels, themselves, self._n
        )
        _, chosen, lists = _lists(labels, self._ids, best, scores)
        columns = dict(zip((self._what, "similar", "score", "rank"), lists, strict=True))
        if self._titles is not None:
            columns["title"] = self._titles[chosen]
        return frame_of(columns)


def similar(
    world: Group, device: Device, catalogue: Catalogue, side: int, ids: object, wanted: Wanted
) -> Table:
    """The table of `Neighbours`. Collective."""
    with world.agree():
        neighbours = Neighbours(device, catalogue, side, ids, wanted)
    step = run_length(catalogue.fitted, wanted.n)
    return in_turns(world, turns(world, len(neighbours.rows), step), neighbours.frame)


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
        frame = frame_of({"user": users[i], "item": items[j], "score": scores})
        if min(rows.min(), columns.min()) < 0:
            frame = frame.with_columns(known=(rows[i] >= 0) & (columns[j] >= 0))
        yield to_root(world, frame)


def as_pairs(fitted: Fitted, users: object, items: object) -> pl.DataFrame:
    """A frame of pairs, from two lists of one length or from one id and a list."""
    sides = [
        as_known(side.index, read_ids(given, side.index, noun))[0]
        for side, given, noun in ((fitted.rows, users, "user"), (fitted.side(1), items, "item"))
    ]
    if len(sides[0]) != len(sides[1]) and 1 not in map(len, sides):
        raise InputError(f"there are {len(sides[0])} users and {len(sides[1])} items to pair")
    return frame_of(dict(zip(("user", "item"), np.broadcast_arrays(*sides), strict=True)))
