"""Clusters from content and links."""

from typing import Any, Self

from gridfactor.estimators.methods import Clustering
from gridfactor.jobs import options
from gridfactor.kernels.arrays import Array


class JointNMF(Clustering):
    """Joint nonnegative factorisation of the things' features X and of their graph S.

    Minimises ‖X − HWᵀ‖² + alpha·‖S − HHᵀ‖² over W, H ≥ 0, for S made symmetric and normalised. The
    parameters are in docs/options.md, and those for reading and scaling apply to X.

    Fitted: `row_factors_` (H), `col_factors_` (W), `components_` (Wᵀ), `labels_`,
    `relative_error_`, `row_ids_`, `col_ids_`, `history_`, `summary_`.
    """

    _variants = (options.JOINT,)
    col_factors_: Array
    labels_: Array

    def __init__(
        self,
        n_components: int = 8,
        *,
        alpha: float | None = None,
        normalize: str = "degree",
        solver: str = "hals",
        restarts: int = 1,
        max_iter: int = 500,
        tol: float | None = None,
        dtype: Any = "float32",
        random_state: Any = 0,
        checkpoint: Any = None,
        checkpoint_every: float = 600.0,
        time_limit: Any = None,
        n_threads: int | None = None,
        comm: Any = None,
        grid: Any = None,
        dataset: str | None = None,
        layout: str | None = None,
        columns: Any = None,
        header: bool | None = None,
        shape: Any = None,
        encoding: str | None = None,
        transpose: bool = False,
        scale: str | None = None,
        min_value: float | None = None,
    ) -> None:
        self._keep(locals())

    def fit(self, X: Any, graph: Any) -> Self:  # type: ignore[override]
        """Fit to features and a graph, matched by id. Each is given as to any other estimator.

        A frame of features is a table, unless `columns` is set; a frame for the graph lists edges.
        """
        return self._fit(X, graph)

    def fit_predict(self, X: Any, graph: Any) -> Array:
        """Fit, and return the cluster of each of `row_ids_`."""
        return self.fit(X, graph).labels_

    @property
    def components_(self) -> Array:
        """Wᵀ."""
        return self.col_factors_.T
