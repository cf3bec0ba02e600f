"""Clusters from content and links."""

from typing import TYPE_CHECKING, Literal, Self, Unpack

from gridfactor.estimators.methods import Clustering
from gridfactor.estimators.parameters import OfMatrix, Scale
from gridfactor.families.jointnmf import JointNmf
from gridfactor.kernels.arrays import Array


class JointNMF(Clustering):
    """Joint nonnegative factorisation of the things' features X and of their graph S.

    Minimises ‖X − HWᵀ‖² + alpha·‖S − HHᵀ‖² over W, H ≥ 0, for S made symmetric and normalised. The
    parameters are in docs/options.md, and those for reading and scaling apply to X.

    Fitted: `row_factors_` (H), `col_factors_` (W), `components_` (Wᵀ), `labels_`,
    `relative_error_`, `row_ids_`, `col_ids_`, `history_`, `summary_`.
    """

    _families = (JointNmf,)
    col_factors_: Array
    labels_: Array

    if TYPE_CHECKING:

        def __init__(
            self,
            n_components: int = ...,
            *,
            alpha: float | None = ...,
            normalize: Literal["degree", "none"] = ...,
            solver: Literal["hals", "bpp"] = ...,
            restarts: int = ...,
            scale: Scale = ...,
            **shared: Unpack[OfMatrix],
        ) -> None: ...

    def fit(self, X: object, graph: object) -> Self:  # type: ignore[override]
        """Fit to features and a graph, matched by id. Each is given as to any other estimator.

        A frame of features is a table, unless `columns` is set; a frame for the graph lists edges.
        """
        return self._fit(X, graph)

    def fit_predict(self, X: object, graph: object) -> Array:
        """Fit, and return the cluster of each of `row_ids_`."""
        return self.fit(X, graph).labels_

    @property
    def components_(self) -> Array:
        """Wᵀ."""
        return self.col_factors_.T
