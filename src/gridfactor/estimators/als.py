"""Recommenders."""

import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal, Unpack

import polars as pl

from gridfactor.analysis.clusters import factor_table
from gridfactor.estimators.base import as_parameter
from gridfactor.estimators.parameters import OfAls
from gridfactor.estimators.recommending import Recommending
from gridfactor.families.als_explicit import ExplicitAls
from gridfactor.families.als_implicit import ImplicitAls
from gridfactor.io.tables import stacked
from gridfactor.jobs.searches import configure_search
from gridfactor.jobs.tune import tune
from gridfactor.kernels.arrays import Array


class _Als(Recommending):
    user_features: object
    item_features: object

    def _features(self) -> tuple[object, object]:
        return self.user_features, self.item_features

    def transform(
        self, X: object, *, as_frame: bool = False, **reading: object
    ) -> Array | pl.DataFrame:
        """The factors of the users in `X`, from their entries there alone. The model stays.

        They are in the order that a fit would give them. `as_frame` adds their ids and any biases.
        """
        with self._use() as use:
            rows, _ = use.transform(X, reading, warnings.warn)
        return stacked(factor_table(rows)) if as_frame else rows.factors

    def tune(self, X: object, *, n_components: object = None, **lists: object) -> pl.DataFrame:
        """Search on held-out entries, set the best parameters, and return the trials. Does not fit.

        `n_components`, `reg`, and for implicit feedback `alpha`, `reg_exponent` and
        `count_exponent`, may each be given a list to try. Without one, a parameter keeps its value,
        or is searched if that is None. With `comm` it is collective.
        """
        given = self._given() | {
            name: values
            for name, values in (lists | {"k": n_components}).items()
            if values is not None
        }
        search = configure_search(self._command(), given, as_parameter)
        best, trials = tune(X, search, self.comm, given_features=self._features())
        self.set_params(**{self._options()[name].parameter: v for name, v in best.point.items()})
        return pl.DataFrame([trial.as_row() for trial in trials])


class ImplicitALS(_Als):
    """Matrix factorisation of implicit feedback, such as plays or purchases.

    Minimises Σ c·(p − xᵀy)² over all cells, with p = [r > 0] and c = 1 + alpha·|r| (or with log
    confidence 1 + alpha·log(1 + |r|/epsilon)), plus reg · Σ count^reg_exponent · ‖row‖² over the
    rows of both factors. Unless `alpha` or `reg` is given, confidence is logarithmic, and falls
    with the counts of an entry's user and item. A data frame is (row id, column id[, value]). The
    parameters are in docs/options.md.

    Fitted: `row_factors_`, `col_factors_`, `row_ids_`, `col_ids_`, `history_`, `summary_`.
    """

    _families = (ImplicitAls,)
    _fixed = {"feedback": "implicit"}

    if TYPE_CHECKING:

        def __init__(
            self,
            n_components: int = ...,
            *,
            alpha: float | None = ...,
            count_exponent: float | None = ...,
            confidence: Literal["linear", "log"] | None = ...,
            epsilon: float = ...,
            half_life: float | None = ...,
            event_weights: Mapping[str, float] | str | None = ...,
            **shared: Unpack[OfAls],
        ) -> None: ...


class ExplicitALS(_Als):
    """Matrix factorisation of ratings.

    Minimises Σ (r − mean − row bias − column bias − xᵀy)² over the known cells, plus
    reg · Σ count^reg_exponent · (rating_unit·‖row‖² + bias²) over the rows of both factors. A data
    frame is (row id, column id, rating). The parameters are in docs/options.md.

    Fitted: as `ImplicitALS`, and `mean_`, `row_biases_`, `col_biases_`.
    """

    _families = (ExplicitAls,)
    _fixed = {"feedback": "explicit"}

    if TYPE_CHECKING:

        def __init__(
            self,
            n_components: int = ...,
            *,
            rating_unit: float | None = ...,
            biases: bool = ...,
            **shared: Unpack[OfAls],
        ) -> None: ...
