"""Tensors."""

from typing import TYPE_CHECKING, Literal, Unpack

from sklearn.utils.validation import check_is_fitted

from gridfactor.estimators.methods import Clustering
from gridfactor.estimators.parameters import Common
from gridfactor.families.ntf import Ntf
from gridfactor.kernels.arrays import Array


class NTF(Clustering):
    """Nonnegative CP decomposition of a dense tensor of 3 or more modes.

    Minimises ‖T − Σ_c a_c ∘ b_c ∘ …‖², plus reg·‖F‖² + l1·ΣF for each mode's factor F ≥ 0. With
    `comm`, a rank's share is the next slices of mode 0. The parameters are in docs/options.md.

    Fitted: `factors_` (one for each mode), `relative_error_`, `history_`, `summary_`.
    """

    _families = (Ntf,)

    if TYPE_CHECKING:

        def __init__(
            self,
            n_components: int = ...,
            *,
            reg: float = ...,
            l1: float = ...,
            solver: Literal["hals", "bpp", "mu", "admm"] = ...,
            **shared: Unpack[Common],
        ) -> None: ...

    @property
    def factors_(self) -> list[Array]:
        """Each mode's factor, of its size × k. With `comm`, this rank's range of rows of each."""
        check_is_fitted(self)
        return [self._fitted.side(mode).factors for mode in range(len(self.summary_["shape"]))]
