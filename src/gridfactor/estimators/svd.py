"""The unconstrained baseline."""

from typing import Any

import numpy as np

from gridfactor.estimators.transformer import Transformer
from gridfactor.io.store.fitted import Fitted
from gridfactor.jobs import options


class SVD(Transformer):
    """Truncated singular value decomposition, by randomised power iterations. A is not centred.

    Minimises ‖A − XYᵀ‖², with X = U·diag(s) and Y = V. The parameters are in docs/options.md.

    Fitted: `row_factors_` (X), `col_factors_` (Y), `components_` (Yᵀ), `singular_values_`,
    `relative_error_`, `row_ids_`, `col_ids_`, `history_`, `summary_`.
    """

    _variants = (options.SVD,)

    def __init__(
        self,
        n_components: int = 16,
        *,
        solver: str = "randomized",
        max_iter: int = 100,
        tol: float | None = None,
        init: Any = None,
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
        shape: Any = None,
        encoding: str | None = None,
        transpose: bool = False,
        scale: str | None = None,
        min_value: float | None = None,
    ) -> None:
        self._keep(locals())

    def _attributes(self, fitted: Fitted) -> dict[str, Any]:
        values = np.array(fitted.numbers["singular_values"])
        return super()._attributes(fitted) | {"singular_values_": values}
