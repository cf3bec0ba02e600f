"""Parts and topics."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_non_negative, validate_data

from gridfactor.errors import InputError
from gridfactor.estimators.methods import Clustering, Updatable
from gridfactor.io.fitted import Fitted
from gridfactor.io.read import is_path
from gridfactor.jobs import options
from gridfactor.kernels.arrays import Array


class NMF(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Clustering, Updatable):
    """Nonnegative matrix factorisation.

    Minimises ‖A − WHᵀ‖² + reg·(‖W‖² + ‖H‖²) + l1·(ΣW + ΣH) over W, H ≥ 0. A data frame is a table,
    unless `columns` names a triple. The parameters are in docs/options.md.

    Fitted: `row_factors_` (W), `col_factors_` (H), `components_` (Hᵀ), `reconstruction_err_`,
    `relative_error_`, `row_ids_`, `col_ids_`, `history_`, `summary_`.
    """

    _variant = options.NMF

    def __init__(
        self,
        n_components: int = 16,
        *,
        reg: float = 0.0,
        l1: float = 0.0,
        start: str = "nndsvd",
        solver: str = "hals",
        max_iter: int = 200,
        tol: float = 1e-5,
        init: Any = None,
        dtype: Any = "float32",
        random_state: Any = 0,
        n_threads: int | None = None,
        comm: Any = None,
        grid: Any = None,
        columns: Any = None,
        header: bool | None = None,
        dataset: str | None = None,
        min_value: float | None = None,
    ) -> None:
        self._keep(locals())

    def _checked(self, X: Any, reset: bool) -> Any:
        """Check a table as scikit-learn does. A rank's share is checked with the others'."""
        if reset:
            self.__dict__.pop("feature_names_in_", None)
        if (
            is_path(X)
            or (self.columns is not None and hasattr(X, "columns"))
            or self.comm is not None
        ):
            return X
        try:
            X = validate_data(self, X, accept_sparse=("csr", "csc", "coo"), reset=reset)
            if self.min_value is None:
                check_non_negative(X, "NMF")
        except ValueError as error:
            raise InputError(str(error)) from None
        return X

    def _adopt(self, fitted: Fitted) -> Self:
        super()._adopt(fitted)
        if hasattr(self, "feature_names_in_"):
            fitted.summary["feature_names"] = self.feature_names_in_.tolist()
        if "feature_names" in fitted.summary:
            self.feature_names_in_: Array = np.array(fitted.summary["feature_names"], object)
        self.components_, self.reconstruction_err_ = self.col_factors_.T, self.error_
        self.n_components_ = self._n_features_out = fitted.options["k"]
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """Fit, and return W."""
        return self.fit(X).row_factors_.copy()

    def transform(self, X: Any, **reading: Any) -> Array:
        """The best W for the rows of `X`, with H as it is. Columns with ids are matched by id."""
        with self._use() as use:
            return use.transform(self._checked(X, reset=False), reading)

    def inverse_transform(self, X: Any) -> Array:
        """WHᵀ for the given W."""
        self._whole()
        return check_array(X, accept_sparse=True) @ self.components_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        tags.transformer_tags.preserves_dtype = [
            options.choice("float32", "float64").convert(self.dtype)
        ]
        return tags
