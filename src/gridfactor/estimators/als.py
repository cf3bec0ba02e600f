"""Recommenders."""

from typing import Any

import polars as pl

from gridfactor.estimators.methods import Recommending
from gridfactor.jobs import options
from gridfactor.jobs.searches import resolve_search
from gridfactor.jobs.tune import tune


class _Als(Recommending):
    def tune(
        self, X: Any, *, n_components: Any = None, reg: Any = None, alpha: Any = None
    ) -> pl.DataFrame:
        """Search on held-out entries, set the best parameters, and return the trials. Does not fit.

        Each argument is a list to try. Without one, a parameter keeps its value, or is searched if
        that is None. With `comm` it is collective.
        """
        lists = {"k": n_components, "reg": reg, "alpha": alpha}
        given = self._given() | {
            name: values for name, values in lists.items() if values is not None
        }
        found = tune(X, *resolve_search(given, lambda option: option.parameter), self.comm)
        known = options.declared(*self._variants)
        self.set_params(**{known[name].parameter: found[name] for name in lists if name in found})
        return pl.DataFrame(found["trials"])


class ImplicitALS(_Als):
    """Matrix factorisation of implicit feedback, such as plays or purchases.

    Minimises Σ c·(p − xᵀy)² over all cells, with p = [r > 0] and c = 1 + alpha·|r| (or with log
    confidence 1 + alpha·log(1 + |r|/epsilon)), plus reg · Σ count^reg_exponent · ‖row‖² over the
    rows of both factors. A data frame is (row id, column id[, value]). The parameters are in
    docs/options.md.

    Fitted: `row_factors_`, `col_factors_`, `row_ids_`, `col_ids_`, `history_`, `summary_`.
    """

    _variants = (options.IMPLICIT,)

    def __init__(
        self,
        n_components: int = 64,
        *,
        alpha: float | None = None,
        confidence: str = "linear",
        epsilon: float = 1.0,
        reg: float | None = None,
        reg_exponent: float = 0.0,
        solver: str = "cg",
        cg_steps: int | None = None,
        max_iter: int = 15,
        tol: float = 1e-3,
        keep_entries: bool = True,
        init: Any = None,
        holdout: float | None = None,
        holdout_by: str = "random",
        time_column: Any = None,
        dtype: Any = "float32",
        random_state: Any = 0,
        checkpoint: Any = None,
        checkpoint_every: float = 600.0,
        time_limit: Any = None,
        n_threads: int | None = None,
        device: str = "cpu",
        comm: Any = None,
        grid: Any = None,
        columns: Any = None,
        header: bool | None = None,
        dataset: str | None = None,
        layout: str | None = None,
        missing: float | None = None,
        shape: Any = None,
        encoding: str | None = None,
        transpose: bool = False,
        min_value: float | None = None,
    ) -> None:
        self._keep(locals())


class ExplicitALS(_Als):
    """Matrix factorisation of ratings.

    Minimises Σ (r − mean − row bias − column bias − xᵀy)² over the known cells, plus
    reg · Σ count^reg_exponent · (‖row‖² + bias²) over the rows of both factors. A data frame is
    (row id, column id, rating). The parameters are in docs/options.md.

    Fitted: as `ImplicitALS`, and `mean_`, `row_biases_`, `col_biases_`.
    """

    _variants = (options.EXPLICIT,)

    def __init__(
        self,
        n_components: int = 32,
        *,
        biases: bool = True,
        reg: float | None = None,
        reg_exponent: float = 0.5,
        solver: str = "cg",
        cg_steps: int | None = None,
        max_iter: int = 15,
        tol: float = 1e-3,
        keep_entries: bool = True,
        init: Any = None,
        holdout: float | None = None,
        holdout_by: str = "random",
        time_column: Any = None,
        dtype: Any = "float32",
        random_state: Any = 0,
        checkpoint: Any = None,
        checkpoint_every: float = 600.0,
        time_limit: Any = None,
        n_threads: int | None = None,
        device: str = "cpu",
        comm: Any = None,
        grid: Any = None,
        columns: Any = None,
        header: bool | None = None,
        dataset: str | None = None,
        layout: str | None = None,
        missing: float | None = None,
        shape: Any = None,
        encoding: str | None = None,
        transpose: bool = False,
        min_value: float | None = None,
    ) -> None:
        self._keep(locals())
