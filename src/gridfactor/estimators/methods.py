"""What estimators do with a fitted model. Tables are polars frames, as the commands print them."""

import warnings
from collections.abc import Sequence
from typing import Self

import numpy as np
import polars as pl
from sklearn.base import clone

from gridfactor.analysis import clusters, recommend
from gridfactor.analysis.clusters import ClusterSummary
from gridfactor.analysis.evaluate import Metrics
from gridfactor.devices.cpu import Cpu
from gridfactor.devices.threads import ThreadPool
from gridfactor.errors import InputError
from gridfactor.estimators.base import Estimator, as_parameter
from gridfactor.estimators.locks import locks_of
from gridfactor.grid.group import Group
from gridfactor.io.files import PathLike, as_text_files
from gridfactor.io.root import check_output
from gridfactor.io.tables import stacked
from gridfactor.jobs import choose_k, results
from gridfactor.jobs.fit import Watchers
from gridfactor.jobs.searches import FITS, WIDTHS, configure_choice
from gridfactor.jobs.update import update
from gridfactor.options.kinds import CUTOFFS, converted, integer, side_number
from gridfactor.options.shared import check_further

_COUNT = integer(1)
THIS_THREAD = Cpu(ThreadPool())
"""For a request that is too small to start threads for."""


def as_ids(given: object) -> object:
    """One id as a list. A string is an id here, and only a Path is a file of them."""
    return [given] if isinstance(given, str) else given


def is_one(given: object) -> bool:
    """Whether this is a single id, by itself or in a list."""
    if isinstance(given, (list, tuple)) and len(given) == 1:
        given = given[0]
    return isinstance(given, (int, str, np.integer)) and not isinstance(given, bool)


def as_count(n: object) -> int:
    """The length of a list."""
    return converted("n", _COUNT, n)


class Inspectable(Estimator):
    """Methods for every model. They run in this process, on the whole model."""

    def similar(
        self,
        items: object = None,
        n: int = 10,
        *,
        users: object = None,
        side: str | None = None,
        allow: object = None,
        deny: object = None,
        names: object = None,
        encoding: str | None = None,
    ) -> pl.DataFrame:
        """The nearest columns to `items` or rows to `users`, or to each of a whole side.

        They are chosen only from those in `allow`, and never from those in `deny`.
        """
        if (items is not None) + (users is not None) + (side is not None) > 1:
            raise InputError("give one of items, users and side")
        number, ids = (0, users) if users is not None else (side_number(side) if side else 1, items)
        ids, allow, deny, names = as_text_files(
            encoding, as_ids(ids), as_ids(allow), as_ids(deny), names
        )
        wanted = recommend.Wanted(as_count(n), allow, deny, names)
        if items is not None and is_one(ids) and self.device == "cpu":
            neighbours = recommend.Neighbours(THIS_THREAD, self._prepared(), number, ids, wanted)
            return neighbours.frame(slice(None))
        with self._ranking() as use:
            return stacked(
                recommend.similar(use.world, use.device, self._prepared(), number, ids, wanted)
            )

    def evaluate(
        self,
        test: object,
        n: int | Sequence[int] | None = None,
        *,
        include_seen: bool = False,
        side: str | None = None,
        **reading: object,
    ) -> Metrics:
        """A recommender's metrics on test entries, or else those of the clusters against labels.

        `n` is the length of the lists, or several. `reading` is options for reading the test
        entries, such as `columns` or `min_value`.
        """
        with self._ranking() as use:
            return use.evaluate(
                test,
                reading,
                None if n is None else converted("n", CUTOFFS, n),
                include_seen,
                None if side is None else side_number(side),
            )

    def export(self, path: PathLike, side: str = "rows") -> None:
        """Write one factor and its ids, as .parquet, .csv, .tsv or .npy."""
        with self._use() as use:
            results.export(use, side_number(side), path, self._files.all())

    def report(
        self,
        path: PathLike,
        *,
        side: str = "columns",
        names: object = None,
        image_shape: object = None,
        graph: object = None,
        encoding: str | None = None,
    ) -> None:
        """Write one self-contained page about the model."""
        with self._use() as use:
            check_output(use.world, path, names, graph, *self._files.all())
            results.report(use, path, side_number(side), names, image_shape, graph, encoding)


class Updatable(Inspectable):
    """Models that can take in more data."""

    def partial_fit(
        self,
        X: object,
        y: object = None,
        *,
        sweeps: int | None = None,
        user_features: object = None,
        item_features: object = None,
        **reading: object,
    ) -> Self:
        """Take in new entries, rows and columns; or fit, if there is no model yet.

        `sweeps` is the iterations over the whole model: by default one for a recommender that has
        its entries, and else none. Without any, only rows with new entries and new columns are
        solved. With `comm` it is collective, and leaves the model whole on every rank.
        """
        sweeps = None if sweeps is None else converted("sweeps", integer(0), sweeps)
        features = user_features, item_features
        if not hasattr(self, "_fitted"):
            return self._fit_first(X, reading, features)
        with locks_of(self).changing, self.gather()._use(self.comm) as use:
            X = X if use.fitted.is_recommender else self._checked(X, is_later=True)
            self._adopt(update(use, X, reading, sweeps, Watchers(), features).gathered())
        self._files = self._files.after_changing(X, *features)
        return self

    def _fit_first(
        self, X: object, reading: dict[str, object], features: tuple[object, object]
    ) -> Self:
        """Fit with these options for reading, and leave the parameters as they are."""
        check_further(reading)
        reading |= dict(zip(("user_features", "item_features"), features, strict=True))
        given = {name: value for name, value in reading.items() if value is not None}
        first = clone(self).set_params(**given).fit(X)
        self._files = first._files
        return self._adopt(first._fitted)


class Clustering(Inspectable):
    """Models with nonnegative factors."""

    def clusters(
        self, side: str = "rows", *, names: object = None, encoding: str | None = None
    ) -> pl.DataFrame:
        """Each row's or column's cluster: columns id, cluster and strength."""
        (names,) = as_text_files(encoding, names)
        return stacked(clusters.clusters(self._whole(), side_number(side), names))

    def cluster_summary(self, side: str = "rows") -> ClusterSummary:
        """The clusters' sizes, and for a graph its modularity and their conductances."""
        return clusters.cluster_summary(self._whole(), side_number(side))

    def topics(
        self,
        n: int = 10,
        *,
        side: str = "columns",
        names: object = None,
        encoding: str | None = None,
    ) -> pl.DataFrame:
        """The n heaviest terms of each component: columns topic, term and weight."""
        (names,) = as_text_files(encoding, names)
        return clusters.topics(self._whole(), side_number(side), as_count(n), names)


class ChoosingK(Clustering):
    """Models for which k can be suggested."""

    def tune(
        self,
        X: object,
        *,
        n_components: object = range(2, 11),
        fits: int = FITS,
        plot: PathLike | None = None,
    ) -> pl.DataFrame:
        """Set `n_components` to the most fitting of those listed, and return the trials.

        It goes by the error and the stability of `fits` perturbed fits for each, and draws them in
        the file `plot`. Does not fit. With `comm` it is collective.
        """
        family = configure_choice(self._command(), self._given(), as_parameter)
        ks = converted("n_components", WIDTHS, n_components)
        fits = converted("fits", integer(2, 100), fits)
        if plot is not None:
            choose_k.check_plot(plot)
            check_output(Group(self.comm), plot, X)
        found = choose_k.choose_k(family, X, ks, fits, self.comm)
        if plot is not None:
            choose_k.write_plot(Group(self.comm), found, plot)
        if found["doubt"]:
            warnings.warn(f"k = {found['k']} is suggested, but {found['doubt']}", stacklevel=2)
        self.set_params(n_components=found["k"])
        return pl.DataFrame(found["trials"])
