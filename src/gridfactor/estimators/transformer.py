"""Estimators that are scikit-learn transformers."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import validate_data

from gridfactor.errors import InputError
from gridfactor.estimators.methods import Inspectable
from gridfactor.io.fitted import Fitted
from gridfactor.io.read import is_path
from gridfactor.jobs import options
from gridfactor.kernels.arrays import Array


class Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Inspectable):
    """A ≈ WHᵀ, where new rows can be given a W. A data frame is a table unless `columns` is set."""

    components_: Array
    columns: Any
    dtype: Any
    transpose: bool

    def _checked(self, X: Any, reset: bool) -> Any:
        """Check a table's type, shape and names as scikit-learn does. Reading checks its values."""
        if reset:
            self.__dict__.pop("feature_names_in_", None)
        if (
            is_path(X)
            or (self.columns is not None and hasattr(X, "columns"))
            or self.comm is not None
            or self.transpose
            or getattr(self, "missing", None) is not None
        ):
            return X
        try:
            X = validate_data(
                self, X, accept_sparse=("csr", "csc", "coo"), reset=reset, ensure_all_finite=False
            )
        except ValueError as error:
            raise InputError(str(error)) from None
        return X

    def _adopt(self, fitted: Fitted) -> Self:
        super()._adopt(fitted)
        if hasattr(self, "feature_names_in_"):
            fitted.summary["feature_names"] = self.feature_names_in_.tolist()
        if "feature_names" in fitted.summary:
            self.feature_names_in_: Array = np.array(fitted.summary["feature_names"], object)
        self._n_features_out = fitted.options["k"]
        return self

    def _attributes(self, fitted: Fitted) -> dict[str, Any]:
        more = {"components_": fitted.side(1).factors.T, "n_components_": fitted.options["k"]}
        return super()._attributes(fitted) | more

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
        tags.transformer_tags.preserves_dtype = [
            options.choice("float32", "float64").convert(self.dtype)
        ]
        return tags
