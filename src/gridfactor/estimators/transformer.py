"""Estimators that are scikit-learn transformers."""

import warnings
from typing import TYPE_CHECKING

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
from gridfactor.kernels.arrays import Array
from gridfactor.matrix.ids import are_positions
from gridfactor.options.kinds import choice

if TYPE_CHECKING:
    import pandas as pd

type Output = Array | pd.DataFrame  # lazy, so that reading a signature does not need pandas


class Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Inspectable):  # type: ignore[misc]
    """A ≈ WHᵀ, where new rows can be given a W. A data frame is a table unless `columns` is set."""

    components_: Array
    columns: object
    dtype: object
    transpose: bool

    def _checked(self, X: object, is_later: bool = False) -> object:
        """Check a plain matrix's type and shape as scikit-learn does. Reading checks its values."""
        has_labels = is_path(X) or is_frame(X) or is_anndata(X)
        if has_labels or np.ma.isMaskedArray(X) or self.comm is not None:
            return X
        try:
            matrix = check_array(X, ("csr", "csc", "coo"), ensure_all_finite=False, estimator=self)
        except ValueError as error:
            raise InputError(str(error)) from None
        if is_later and not self.transpose and matrix.shape[1] != self.n_features_in_:
            raise InputError(
                f"X has {matrix.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        return matrix

    def _attributes(self, fitted: Fitted) -> dict[str, object]:
        columns = fitted.side(1)
        k = fitted.family.k
        more: dict[str, object] = {
            "components_": columns.factors.T,
            "n_components_": k,
            "_n_features_out": k,
        }
        if columns.ids.dtype == object and not fitted.is_listed:
            more["feature_names_in_"] = columns.ids
        return super()._attributes(fitted) | more

    def _as_output(self, w: Array, ids: Array | None, X: object) -> Output:
        """W, with the ids as its index if `set_output` has asked for pandas."""
        chosen = getattr(self, "_sklearn_output_config", {})
        if chosen.get("transform", get_config()["transform_output"]) != "pandas":
            return w
        import pandas as pd

        if is_pandas(X) and len(X) == len(w) and self.columns is None and not self.transpose:
            return pd.DataFrame(w, X.index)
        return pd.DataFrame(w, ids)

    def fit_transform(self, X: object, y: object = None) -> Output:
        """Fit, and return W."""
        self.fit(X)
        ids = None if are_positions(self.row_ids_) else self.row_ids_
        return self._as_output(self.row_factors_.copy(), ids, X)

    def transform(self, X: object, **reading: object) -> Output:
        """The best W for the rows of `X`, with H as it is. Columns with labels go by label."""
        with self._use() as use:
            rows, has_ids = use.transform(self._checked(X, is_later=True), reading, warnings.warn)
        return self._as_output(rows.factors, rows.ids if has_ids else None, X)

    def inverse_transform(self, X: object) -> Array:
        """WHᵀ for the given W."""
        self._whole()
        return np.asarray(check_array(X, accept_sparse=True) @ self.components_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = [choice("float32", "float64").convert(self.dtype)]
        return tags
