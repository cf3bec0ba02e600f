"""Estimators that are scikit-learn transformers."""

from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_array

from gridfactor.errors import InputError
from gridfactor.estimators.methods import Inspectable
from gridfactor.io.indexes import is_pandas
from gridfactor.io.objects import is_anndata, is_frame
from gridfactor.io.read import is_path
from gridfactor.io.store.fitted import Fitted
from gridfactor.jobs import options
from gridfactor.kernels.arrays import Array
from gridfactor.matrix.ids import are_positions


class Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Inspectable):
    """A ≈ WHᵀ, where new rows can be given a W. A data frame is a table unless `columns` is set."""

    components_: Array
    columns: Any
    dtype: Any
    transpose: bool

    def _checked(self, X: Any, is_later: bool = False) -> Any:
        """Check a plain matrix's type and shape as scikit-learn does. Reading checks its values."""
        has_labels = is_path(X) or is_frame(X) or is_anndata(X)
        if has_labels or np.ma.isMaskedArray(X) or self.comm is not None:
            return X
        try:
            X = check_array(X, ("csr", "csc", "coo"), ensure_all_finite=False, estimator=self)
        except ValueError as error:
            raise InputError(str(error)) from None
        if is_later and not self.transpose and X.shape[1] != self.n_features_in_:
            raise InputError(
                f"X has {X.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        return X

    def _attributes(self, fitted: Fitted) -> dict[str, Any]:
        columns, k = fitted.side(1), fitted.options["k"]
        more = {"components_": columns.factors.T, "n_components_": k, "_n_features_out": k}
        if columns.ids.dtype == object and not fitted.is_listed:
            more["feature_names_in_"] = columns.ids
        return super()._attributes(fitted) | more

    def _as_output(self, w: Array, ids: Array | None, X: Any) -> Any:
        """W, with the ids as its index if `set_output` has asked for pandas."""
        chosen = getattr(self, "_sklearn_output_config", {})
        if chosen.get("transform", get_config()["transform_output"]) != "pandas":
            return w
        import pandas as pd

        has_its_rows = is_pandas(X) and len(X) == len(w) and self.columns is None
        if has_its_rows and not self.transpose:
            return pd.DataFrame(w, X.index)
        return pd.DataFrame(w, ids)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fit, and return W."""
        self.fit(X)
        ids = None if are_positions(self.row_ids_) else self.row_ids_
        return self._as_output(self.row_factors_.copy(), ids, X)

    def transform(self, X: Any, **reading: Any) -> Any:
        """The best W for the rows of `X`, with H as it is. Columns with labels go by label."""
        with self._use() as use:
            return self._as_output(*use.transform(self._checked(X, is_later=True), reading), X)

    def inverse_transform(self, X: Any) -> Array:
        """WHᵀ for the given W."""
        self._whole()
        return check_array(X, accept_sparse=True) @ self.components_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = [
            options.choice("float32", "float64").convert(self.dtype)
        ]
        return tags
