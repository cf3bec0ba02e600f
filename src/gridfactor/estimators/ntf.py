"""Tensors."""

from typing import Any

from sklearn.utils.validation import check_is_fitted

from gridfactor.estimators.methods import Clustering
from gridfactor.jobs import options
from gridfactor.kernels.arrays import Array


class NTF(Clustering):
    """Nonnegative CP decomposition of a dense tensor of 3 or more modes.

    Minimises ‖T − Σ_c a_c ∘ b_c ∘ …‖², plus reg·‖F‖² + l1·ΣF for each mode's factor F ≥ 0. With
    `comm`, a rank's share is the next slices of mode 0. The parameters are in docs/options.md.

    Fitted: `factors_` (one for each mode), `relative_error_`, `history_`, `summary_`.
    """

    _variants = (options.NTF,)

    def __init__(
        self,
        n_components: int = 16,
        *,
        reg: float = 0.0,
        l1: float = 0.0,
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
    ) -> None:
        self._keep(locals())

    @property
    def factors_(self) -> list[Array]:
        """Each mode's factor, of its size × k. With `comm`, this rank's range of rows of each."""
        check_is_fitted(self)
        return [self._fitted.side(mode).factors for mode in range(len(self.summary_["shape"]))]
