"""A tree of clusters."""

from typing import TYPE_CHECKING, Literal, Unpack

from sklearn.base import ClusterMixin

from gridfactor.analysis import tree
from gridfactor.estimators.methods import Clustering
from gridfactor.estimators.parameters import OfMatrix, Scale
from gridfactor.families.hiernmf import HierarchicalNmf
from gridfactor.io.files import as_text_files
from gridfactor.kernels.arrays import Array
from gridfactor.options.kinds import converted, integer


class HierNMF(ClusterMixin, Clustering):  # type: ignore[misc]
    """Hierarchical clustering of the rows by rank-2 NMF, the best split first, to k leaves.

    Lowers ‖A − WHᵀ‖², where a row of W has weight only for its leaf. A data frame is a table,
    unless `columns` names a triple. The parameters are in docs/options.md.

    Fitted: `row_factors_` (W), `col_factors_` (H), `components_` (Hᵀ), `labels_`, `parents_` (of
    each node), `leaves_` (each cluster's node), `col_nodes_` (each node's topic),
    `relative_error_`, `row_ids_`, `col_ids_`, `history_`, `summary_`.
    """

    _families = (HierarchicalNmf,)
    col_factors_: Array

    if TYPE_CHECKING:

        def __init__(
            self,
            n_components: int = ...,
            *,
            solver: Literal["hals", "bpp"] = ...,
            scale: Scale = ...,
            **shared: Unpack[OfMatrix],
        ) -> None: ...

    @property
    def components_(self) -> Array:
        """Hᵀ."""
        return self.col_factors_.T

    def tree(self, n: int = 8, *, names: object = None, encoding: str | None = None) -> str:
        """The tree as text, with each node's size and n heaviest terms."""
        (names,) = as_text_files(encoding, names)
        return tree.drawn(tree.nodes(self._whole(), converted("n", integer(1), n), names))
