"""Clusters of a graph."""

from typing import Any

from sklearn.base import ClusterMixin

from gridfactor.estimators.methods import ChoosingK
from gridfactor.jobs import options
from gridfactor.kernels.arrays import Array


class SymNMF(ClusterMixin, ChoosingK):
    """Symmetric nonnegative matrix factorisation of a graph or a similarity matrix.

    Minimises ‖A − HHᵀ‖² over H ≥ 0, for A made symmetric and normalised. `reg` weighs ‖W − H‖² in
    the problem that is alternated on. A data frame is a square table, unless `columns` names an
    edge list. The parameters are in docs/options.md.

    Fitted: `row_factors_` (H), `labels_` (−1 for a row of zeros), `relative_error_`, `row_ids_`,
    `history_`, `summary_`.
    """

    _variants = (options.SYMNMF,)

    def __init__(
        self,
        n_components: int = 8,
        *,
        normalize: str = "degree",
        reg: float | None = None,
        solver: str = "hals",
        cg_steps: int = 5,
        restarts: int = 1,
        sketch: str = "none",
        hypergraph: bool = False,
        max_iter: int = 500,
        tol: float | None = None,
        init: Any = None,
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
        shape: Any = None,
        encoding: str | None = None,
        transpose: bool = False,
        min_value: float | None = None,
    ) -> None:
        self._keep(locals())

    @property
    def components_(self) -> Array:
        """Hᵀ."""
        return self.row_factors_.T

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """Fit, and return H."""
        return self.fit(X).row_factors_.copy()
