"""Parts and topics."""

from typing import TYPE_CHECKING, Literal, Unpack

from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from gridfactor.estimators.methods import ChoosingK
from gridfactor.estimators.parameters import OfRecommender, Scale
from gridfactor.estimators.recommending import Recommending
from gridfactor.estimators.transformer import Transformer
from gridfactor.families.nmf import Nmf
from gridfactor.families.nmf_kl import KlNmf
from gridfactor.families.nmf_masked import MaskedNmf


class NMF(Transformer, ChoosingK, Recommending):
    """Nonnegative matrix factorisation.

    Minimises ‖A − WHᵀ‖², or with loss="kl" the divergence, plus reg·(‖W‖² + ‖H‖²) + l1·(ΣW + ΣH),
    over W, H ≥ 0. With `masked` only known cells count, and the model is a recommender. A data
    frame is a table, unless `columns` names a triple. The parameters are in docs/options.md; None
    takes the default for the loss.

    Fitted: `row_factors_` (W), `col_factors_` (H), `components_` (Hᵀ), `reconstruction_err_`,
    `relative_error_`, `row_ids_`, `col_ids_`, `history_`, `summary_`.
    """

    _families = Nmf, KlNmf, MaskedNmf
    masked: bool
    error_: float

    if TYPE_CHECKING:

        def __init__(
            self,
            n_components: int = ...,
            *,
            loss: Literal["frobenius", "kl"] = ...,
            masked: bool = ...,
            l1: float = ...,
            start: Literal["nndsvd", "random"] = ...,
            solver: Literal["hals", "bpp", "mu", "admm"] | None = ...,
            sketch: Literal["none", "compress", "auto"] = ...,
            scale: Scale = ...,
            **shared: Unpack[OfRecommender],
        ) -> None: ...

    # scikit-learn would take any estimator with this method for a predictor of targets.
    predict = available_if(lambda self: self.masked)(Recommending.predict)

    @property
    def reconstruction_err_(self) -> float:
        """‖A − WHᵀ‖, for the Frobenius loss without a mask."""
        return self.error_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        tags.input_tags.allow_nan = bool(self.masked)
        return tags
