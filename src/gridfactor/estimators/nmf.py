"""Parts and topics."""

from typing import Any

from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from gridfactor.estimators.methods import ChoosingK, Recommending
from gridfactor.estimators.transformer import Transformer
from gridfactor.jobs import options


class NMF(Transformer, ChoosingK, Recommending):
    """Nonnegative matrix factorisation.

    Minimises ‖A − WHᵀ‖², or with loss="kl" the divergence, plus reg·(‖W‖² + ‖H‖²) + l1·(ΣW + ΣH),
    over W, H ≥ 0. With `masked` only known cells count, and the model is a recommender. A data
    frame is a table, unless `columns` names a triple. The parameters are in docs/options.md; None
    takes the default for the loss.

    Fitted: `row_factors_` (W), `col_factors_` (H), `components_` (Hᵀ), `reconstruction_err_`,
    `relative_error_`, `row_ids_`, `col_ids_`, `history_`, `summary_`.
    """

    _variants = options.MODELS["nmf"]
    masked: bool
    error_: float

    def __init__(
        self,
        n_components: int = 16,
        *,
        loss: str = "frobenius",
        masked: bool = False,
        reg: float | None = None,
        l1: float = 0.0,
        reg_exponent: float = 1.0,
        start: str = "nndsvd",
        solver: str | None = None,
        sketch: str = "none",
        max_iter: int = 200,
        tol: float | None = None,
        init: Any = None,
        holdout: float | None = None,
        holdout_by: str = "random",
        time_column: Any = None,
        keep_entries: bool = True,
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
        scale: str | None = None,
        min_value: float | None = None,
    ) -> None:
        self._keep(locals())

    # scikit-learn would take any estimator with this method for a predictor of targets.
    predict = available_if(lambda self: self.masked)(Recommending.predict)

    @property
    def reconstruction_err_(self) -> float:
        """‖A − WHᵀ‖, for the Frobenius loss without a mask."""
        return self.error_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only, tags.input_tags.allow_nan = True, bool(self.masked)
        return tags
