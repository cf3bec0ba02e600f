"""Recommenders."""

from typing import TYPE_CHECKING, Literal, Unpack

import polars as pl

from gridfactor.estimators.base import as_parameter
from gridfactor.estimators.methods import Recommending
from gridfactor.estimators.parameters import OfRecommender
from gridfactor.families.als_explicit import ExplicitAls
from gridfactor.families.als_implicit import ImplicitAls
from gridfactor.jobs.searches import configure_search
from gridfactor.jobs.tune import tune


class _Als(Recommending):
    def tune(
        self, X: object, *, n_components: object = None, reg: object = None, alpha: object = None
    ) -> pl.DataFrame:
        """Search on held-out entries, set the best parameters, and return the trials. Does not fit.

        Each argument is a list to try. Without one, a parameter keeps its value, or is searched if
        that is None. With `comm` it is collective.
        """
        lists = {"k": n_components, "reg": reg, "alpha": alpha}
        given = self._given() | {
            name: values for name, values in lists.items() if values is not None
        }
        best, trials = tune(X, configure_search(self._command(), given, as_parameter), self.comm)
        self.set_params(**{self._options()[name].parameter: v for name, v in best.point.items()})
        return pl.DataFrame([trial.as_row() for trial in trials])


class ImplicitALS(_Als):
    """Matrix factorisation of implicit feedback, such as plays or purchases.

    Minimises Σ c·(p − xᵀy)² over all cells, with p = [r > 0] and c = 1 + alpha·|r| (or with log
    confidence 1 + alpha·log(1 + |r|/epsilon)), plus reg · Σ count^reg_exponent · ‖row‖² over the
    rows of both factors. A data frame is (row id, column id[, value]). The parameters are in
    docs/options.md.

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
            confidence: Literal["linear", "log"] = ...,
            epsilon: float = ...,
            solver: Literal["cg", "cholesky"] = ...,
            cg_steps: int | None = ...,
            **shared: Unpack[OfRecommender],
        ) -> None: ...


class ExplicitALS(_Als):
    """Matrix factorisation of ratings.

    Minimises Σ (r − mean − row bias − column bias − xᵀy)² over the known cells, plus
    reg · Σ count^reg_exponent · (‖row‖² + bias²) over the rows of both factors. A data frame is
    (row id, column id, rating). The parameters are in docs/options.md.

    Fitted: as `ImplicitALS`, and `mean_`, `row_biases_`, `col_biases_`.
    """

    _families = (ExplicitAls,)
    _fixed = {"feedback": "explicit"}

    if TYPE_CHECKING:

        def __init__(
            self,
            n_components: int = ...,
            *,
            biases: bool = ...,
            solver: Literal["cg", "cholesky"] = ...,
            cg_steps: int | None = ...,
            **shared: Unpack[OfRecommender],
        ) -> None: ...
