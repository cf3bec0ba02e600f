"""The unconstrained baseline."""

from typing import TYPE_CHECKING, Literal, Unpack

import numpy as np

from gridfactor.estimators.parameters import Device, Init, OfMatrix, Scale
from gridfactor.estimators.transformer import Transformer
from gridfactor.families.svd import Svd
from gridfactor.io.store.fitted import Fitted


class SVD(Transformer):
    """Truncated singular value decomposition, by randomised power iterations. A is not centred.

    Minimises ‖A − XYᵀ‖², with X = U·diag(s) and Y = V. The parameters are in docs/options.md.

    Fitted: `row_factors_` (X), `col_factors_` (Y), `components_` (Yᵀ), `singular_values_`,
    `relative_error_`, `row_ids_`, `col_ids_`, `history_`, `summary_`.
    """

    _families = (Svd,)

    if TYPE_CHECKING:

        def __init__(
            self,
            n_components: int = ...,
            *,
            solver: Literal["randomized"] = ...,
            scale: Scale = ...,
            init: Init = ...,
            device: Device = ...,
            **shared: Unpack[OfMatrix],
        ) -> None: ...

    def _attributes(self, fitted: Fitted) -> dict[str, object]:
        values = np.array(fitted.numbers["singular_values"])
        return super()._attributes(fitted) | {"singular_values_": values}
