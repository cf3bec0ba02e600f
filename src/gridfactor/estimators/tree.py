"""A tree of clusters."""

from typing import Any

from sklearn.base import ClusterMixin

from gridfactor.analysis import tree
from gridfactor.estimators.methods import Clustering
from gridfactor.io.files import as_text_files
from gridfactor.jobs import options
from gridfactor.kernels.arrays import Array


class HierNMF(ClusterMixin, Clustering):
    """Hierarchical clustering of the rows by rank-2 NMF, the best split first, to k leaves.

    Lowers ‖A − WHᵀ‖², where a row of W has weight only for its leaf. A data frame is a table,
    unless `columns` names a triple. The parameters are in docs/options.md.

    Fitted: `row_factors_` (W), `col_factors_` (H), `components_` (Hᵀ), `labels_`, `parents_` (of
    each node), `leaves_` (each cluster's node), `col_nodes_` (each node's topic),
    `relative_error_`, `row_ids_`, `col_ids_`, `history_`, `summary_`.
    """

    _variants = (options.TREE,)
    col_factors_: Array

    def __init__(
        self,
        n_components: int = 8,
        *,
        solver: str = "hals",
        max_iter: int = 200,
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

    @property
    def components_(self) -> Array:
        """Hᵀ."""
        return self.col_factors_.T

    def tree(self, n: int = 8, *, names: Any = None, encoding: str | None = None) -> str:
        """The tree as text, with each node's size and n heaviest terms."""
        (names,) = as_text_files(encoding, names)
        return tree.drawn(
            tree.nodes(self._whole(), options.converted("n", options.integer(1), n), names)
        )
