"""What estimators of users and items do with a fitted model."""

from collections.abc import Iterable
from typing import Self

import numpy as np
import polars as pl

from gridfactor.analysis import recommend
from gridfactor.analysis.visits import NO_ENTRIES, Visit
from gridfactor.errors import InputError
from gridfactor.estimators.locks import locks_of
from gridfactor.estimators.methods import THIS_THREAD, Updatable, as_count, as_ids, is_one
from gridfactor.io.files import as_text_files
from gridfactor.io.selections import read_ids
from gridfactor.io.store.fitted import Fitted
from gridfactor.io.tables import stacked
from gridfactor.jobs.fit import Watchers
from gridfactor.jobs.forget import forget
from gridfactor.jobs.open_model import OpenModel
from gridfactor.jobs.update import update
from gridfactor.kernels.arrays import Array
from gridfactor.matrix.ids import like, unique
from gridfactor.matrix.source import Batch, Entries, ValueRule

type Observed = dict[object, tuple[Visit, ...]]


def _checked_ids(known: Array, labels: Iterable[object], noun: str) -> list[object]:
    """Labels that can join the known ids as they are."""
    labels = list(labels)
    for label in labels:
        if (
            isinstance(label, bool)
            or not isinstance(label, int | str | np.integer)
            or not str(label).strip()
        ):
            raise InputError(f"{label!r} cannot be the id of any {noun}")
    if like(known, labels).dtype != known.dtype:
        raise InputError(
            f"the ids of the model's {noun}s are integers, and not all of {labels} are"
        )
    return labels


def _as_entries(fitted: Fitted, observed: Observed) -> Entries:
    visits = [(user, visit) for user, theirs in observed.items() for visit in theirs]
    users, rows = unique(like(fitted.rows.ids, [user for user, v in visits for _ in v.items]))
    items, columns = unique(like(fitted.side(1).ids, [item for _, v in visits for item in v.items]))
    dtype = fitted.rows.factors.dtype
    return Entries(
        name="what was observed",
        shape=(len(users), len(items)),
        rule=ValueRule(dtype),
        ids=(users, items),
        listed=True,
        batches=[Batch.of(rows, columns, np.concatenate([v.values for _, v in visits]), dtype)],
    )


class Recommending(Updatable):
    """Models whose rows are users and whose columns are items."""

    _observed: Observed | None = None

    def recommend(
        self,
        users: object = None,
        n: int = 10,
        *,
        items: object = None,
        include_seen: bool = False,
        allow: object = None,
        deny: object = None,
        names: object = None,
        encoding: str | None = None,
        explain: bool = False,
    ) -> pl.DataFrame:
        """The n best items for one user, several or all: columns user, item, score and rank.

        `items` is a list, or a mapping to values: those of a new user, or of one user's present
        visit. `allow` and `deny` are lists of items, or for each user a mapping to lists or a frame
        of pairs. `names` is a mapping or a file.
        """
        users, allow, deny, names = as_text_files(
            encoding, as_ids(users), as_ids(allow), as_ids(deny), names
        )
        wanted = recommend.Wanted(as_count(n), allow, deny, names, include_seen, explain)
        if self.device == "cpu" and (items is not None or is_one(users)):
            with locks_of(self).observing:
                catalogue = self._prepared()
                observed = self._observed
            user = None if users is None else read_ids(users, catalogue.fitted.rows.index, "user")
            return recommend.recommend_one(
                THIS_THREAD, catalogue, user, as_ids(items), wanted, observed
            )
        with self._ranking() as use:
            how = use.world, use.device, self._prepared()
            return stacked(recommend.recommend(*how, users, as_ids(items), wanted))

    def predict(self, pairs: object, items: object = None, **reading: object) -> pl.DataFrame:
        """The score of each pair in a frame or file, or of the users `pairs` with `items`."""
        if items is not None:
            pairs = recommend.as_pairs(self._whole(), as_ids(pairs), as_ids(items))
            reading = {"columns": (0, 1), "transpose": False}
        with self._use() as use:
            return stacked(use.predict(pairs, reading))

    def observe(self, user: object, items: object) -> Self:
        """Add one user's events at once: a list of items, or a mapping to values.

        They count in that user's next list. Any call that needs the whole model, such as `save`,
        first takes in all that was observed, as `partial_fit` does with no sweeps.
        """
        with locks_of(self).observing:
            fitted = self._prepared().fitted
            recommend.require_recommender(fitted, "observe")
            users = _checked_ids(fitted.rows.ids, [user], "user")
            (label,), (row,) = recommend.as_known(fitted.rows.index, users)
            if row >= 0 and fitted.entries is None:
                raise InputError(f"{NO_ENTRIES}, and cannot add to that")
            visit = Visit.read(fitted, as_ids(items))
            visit = visit._replace(items=_checked_ids(fitted.side(1).ids, visit.items, "item"))
            if len(visit.items):
                self._observed = observed = self._observed or {}
                observed[label] = *observed.get(label, ()), visit
        return self

    def forget(self, users: object = None, items: object = None) -> Self:
        """Take out these users and items, with their entries, and solve the rest again.

        With `comm` it is collective, and leaves the model whole on every rank.
        """
        with locks_of(self).changing, self.gather()._use(self.comm) as use:
            self._adopt(forget(use, as_ids(users), as_ids(items), Watchers()).gathered())
        self._files = self._files.after_changing()
        return self

    def _whole(self) -> Fitted:
        if self._observed:
            changing, observing = locks_of(self)
            with changing, observing:
                self._take_in_observed()
        return self._settled()

    def _take_in_observed(self) -> None:
        if self._observed:  # unless another thread has done so meanwhile
            with OpenModel.open(self._settled(), None, self.n_threads) as use:
                entries = _as_entries(use.fitted, self._observed)
                self._adopt(update(use, entries, {}, 0, Watchers()).gathered())
            self._observed = None
            self._files = self._files.after_changing()

    def _fit(self, X: object, graph: object = None) -> Self:
        with locks_of(self).changing:
            earlier = self._observed
            super()._fit(X, graph)
            if earlier:  # that belonged to the model which has been replaced
                self._observed = None
        return self
