"""Implicit-feedback ALS (Hu, Koren and Volinsky, 2008)."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, Self

from gridfactor.errors import InputError
from gridfactor.families.base import Data, k_option, reg_option, rounded
from gridfactor.families.recommender import AlternatingLeastSquares, feedback_option
from gridfactor.options.declaring import option
from gridfactor.options.kinds import real
from gridfactor.options.shared import Inputs

if TYPE_CHECKING:
    from gridfactor.grid.cost import Demand
    from gridfactor.matrix.sparse import SparseMatrix
    from gridfactor.models.als import Objective
    from gridfactor.models.loop import Model


@dataclass(frozen=True, kw_only=True)
class ImplicitAls(AlternatingLeastSquares):
    """Every cell counts, and those with entries count more."""

    name = "implicit ALS"
    inputs = Inputs(is_signed=True, is_sparse=True, is_feedback=True, frames_list_entries=True)
    searched = "reg", "alpha"

    k: int = k_option(64)
    feedback: Literal["implicit", "explicit"] = feedback_option("implicit")
    reg: float | None = reg_option(None, "from the data")
    alpha: float | None = option(
        None, "How fast confidence grows with the value.", real(0), automatic="from the data"
    )
    confidence: Literal["linear", "log"] = option(
        "linear", "Confidence is 1 + alpha·|r|, or 1 + alpha·log(1 + |r|/epsilon)."
    )
    epsilon: float | None = option(
        1.0,
        "Scale of the values in log confidence.",
        real(0, above=True),
        needs=("confidence", "log"),
    )

    def demand(self) -> Demand:
        return self._demand(self.k, value_copies=2 if self.epsilon else 0)

    def objective(self, mean: float) -> Objective:
        from gridfactor.models.als import Objective

        assert self.alpha is not None and self.reg is not None
        return Objective(
            is_implicit=True,
            alpha=self.alpha,
            epsilon=self.epsilon,
            reg=self.reg,
            reg_exponent=self.reg_exponent,
        )

    def _resolved(self, a: SparseMatrix) -> Self:
        from gridfactor.models.als import mean_strength

        count = a.count()
        cells = a.shape[0] * a.shape[1]
        strength = mean_strength(a, self.epsilon)
        if not strength > 1e-30:
            raise InputError("the values, over epsilon if there is one, are too small: scale them")
        # The sparser the matrix, the more an entry must weigh.
        usual = rounded(0.6 * math.sqrt(cells / count) / strength)
        alpha = usual if self.alpha is None else self.alpha
        # About the least that the confidences' largest singular value can be. A plain ridge of
        # that size would shrink the factors to zero.
        pull = (1 + alpha * strength) * count / math.sqrt(cells)
        typical = (count / math.sqrt(cells)) ** self.reg_exponent
        usual = rounded(min(0.2 * pull, 2.5 * math.sqrt(pull)) / typical)
        return replace(self, alpha=alpha, reg=usual if self.reg is None else self.reg)

    def build(self, data: Data) -> tuple[Self, Model]:
        resolved = self._resolved(data.sparse) if None in (self.alpha, self.reg) else self
        return resolved, resolved.model(data.sparse, mean=0)
