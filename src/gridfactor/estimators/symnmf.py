"""Clusters of a graph."""

from typing import TYPE_CHECKING, Literal, Unpack

from sklearn.base import ClusterMixin

from gridfactor.estimators.methods import ChoosingK
from gridfactor.estimators.parameters import Device, Init, OfMatrix
from gridfactor.families.symnmf import HypergraphSymNmf, SymNmf
from gridfactor.kernels.arrays import Array


class SymNMF(ClusterMixin, ChoosingK):  # type: ignore[misc]
    """Symmetric nonnegative matrix factorisation of a graph or a similarity matrix.

    Minimises ‖A − HHᵀ‖² over H ≥ 0, for A made symmetric and normalised. `reg` weighs ‖W − H‖² in
    the problem that is alternated on. A data frame is a square table, unless `columns` names an
    edge list. The parameters are in docs/options.md.

    Fitted: `row_factors_` (H), `labels_` (−1 for a row of zeros), `relative_error_`, `row_ids_`,
    `history_`, `summary_`.
    """

    _families = SymNmf, HypergraphSymNmf

    if TYPE_CHECKING:

        def __init__(
            self,
            n_components: int = ...,
            *,
            hypergraph: bool = ...,
            reg: float | None = ...,
            normalize: Literal["degree", "none"] = ...,
            solver: Literal["hals", "bpp", "gauss-newton"] = ...,
            cg_steps: int = ...,
            sketch: Literal["none", "compress", "sample", "auto"] = ...,
            restarts: int = ...,
            init: Init = ...,
            device: Device = ...,
            **shared: Unpack[OfMatrix],
        ) -> None: ...

    @property
    def components_(self) -> Array:
        """Hᵀ."""
        return self.row_factors_.T

    def fit_transform(self, X: object, y: object = None) -> Array:
        """Fit, and return H."""
        return self.fit(X).row_factors_.copy()
