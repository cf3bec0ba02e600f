"""Implicit-feedback ALS (Hu, Koren and Volinsky, 2008)."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, Self

from gridfactor.errors import InputError
from gridfactor.families.base import Data, k_option, reg_option, rounded
from gridfactor.families.recommender import (
    AlternatingLeastSquares,
    feedback_option,
    reg_exponent_option,
)
from gridfactor.options.declaring import option
from gridfactor.options.kinds import real
from gridfactor.options.shared import Inputs

if TYPE_CHECKING:
    from gridfactor.grid.cost import Demand
    from gridfactor.matrix.sparse import SparseMatrix
    from gridfactor.models.loop import Model
    from gridfactor.models.objective import Objective

_REG_EXPONENT = 0.3
_EPSILON = 0.01  # times the typical value


@dataclass(frozen=True, kw_only=True)
class ImplicitAls(AlternatingLeastSquares):
    """Every cell counts, and those with entries count more."""

    name = "implicit ALS"
    inputs = Inputs(is_signed=True, is_sparse=True, is_feedback=True, frames_list_entries=True)
    searched = "reg", "alpha"
    tried = {"count_exponent": (0, 0.15, 0.5), "reg_exponent": (0, 0.6)}

    k: int = k_option(64)
    feedback: Literal["implicit", "explicit"] = feedback_option("implicit")
    reg: float | None = reg_option(None, "from the data")
    alpha: float | None = option(
        None, "How fast confidence grows with the value.", real(0), automatic="from the data"
    )
    reg_exponent: float | None = reg_exponent_option(
        None, f"{_REG_EXPONENT}, or 0 if alpha or reg is given"
    )
    count_exponent: float | None = option(
        None,
        "An entry's weight is divided by its user's and its item's counts to this power.",
        real(0, 1),
        automatic="from the data, or 0 if alpha or reg is given",
    )
    confidence: Literal["linear", "log"] | None = option(
        None,
        "Confidence is 1 + alpha·|r|, or 1 + alpha·log(1 + |r|/epsilon).",
        automatic="log with epsilon from the data, or linear if alpha or reg is given",
    )
    epsilon: float | None = option(
        1.0,
        "Scale of the values in log confidence.",
        real(0, above=True),
        needs=("confidence", "log"),
    )

    @property
    def _is_plain(self) -> bool:
        return self.alpha is not None or self.reg is not None

    def demand(self) -> Demand:
        has_copies = self.epsilon or self.count_exponent or not self._is_plain
        return self._demand(self.k, value_copies=2 if has_copies else 0)

    def objective(self, mean: float) -> Objective:
        from gridfactor.models.objective import Objective

        return Objective(
            is_implicit=True,
            alpha=self.alpha or 0,
            epsilon=self.epsilon,
            count_exponent=self.count_exponent or 0,
            reg=self.reg or 0,
            reg_exponent=self.reg_exponent or 0,
        )

    def _liked_value(self, a: SparseMatrix) -> float:
        """The value with the mean strength."""
        from gridfactor.models.objective import mean_of

        strength = mean_of(a, self.objective(0).strength)
        liked = strength if self.epsilon is None else self.epsilon * math.expm1(strength)
        return 1 if self.half_life else max(liked, self.min_value or 0)

    def _shaped(self, a: SparseMatrix) -> Self:
        """The options with the form of the objective settled."""
        import numpy as np

        from gridfactor.models.objective import mean_of, occupied

        form: dict[str, object] = {"count_exponent": 0.0, "reg_exponent": 0.0}
        if not self._is_plain:
            length = a.count() / math.sqrt(math.prod(occupied(a)))
            damping = round(0.85 / max(math.log(length), 1.7), 2)
            form = {"count_exponent": damping, "reg_exponent": _REG_EXPONENT}
        if self.confidence is None and self._is_plain:
            form["confidence"] = "linear"
        elif self.confidence is None:
            # A few huge counts hardly move the geometric mean.
            typical = math.exp(mean_of(a, lambda values: np.log(np.abs(values))))
            is_deliberate = self.half_life or self.event_weights  # and so not to be flattened
            epsilon = 1.0 if is_deliberate else rounded(_EPSILON * typical)
            form |= {"confidence": "log", "epsilon": epsilon}
        return self.with_values(
            {name: v for name, v in form.items() if getattr(self, name) is None}
        )

    def _weighted(self, a: SparseMatrix, is_plain: bool) -> Self:
        """The options with alpha and reg settled, once they are `_shaped`."""
        from gridfactor.models.objective import counts_of, mean_of, occupied

        objective = self.objective(0)
        count = a.count()
        cells = math.prod(a.shape if is_plain else occupied(a))
        strength = mean_of(objective.for_solver(a, counts_of(a)), abs)
        if not strength > 1e-30:
            raise InputError("the values, over epsilon if there is one, are too small: scale them")
        # The sparser the matrix, the more an entry must weigh.
        usual = rounded((0.6 if is_plain else 1.6) * math.sqrt(cells / count) / strength)
        alpha = usual if self.alpha is None else self.alpha
        # About the least that the confidences' largest singular value can be. A plain ridge of
        # that size would shrink the factors to zero.
        pull = (1 + alpha * strength) * count / math.sqrt(cells)
        typical = (count / math.sqrt(cells)) ** objective.reg_exponent
        usual = min(0.2 * pull, 2.5 * math.sqrt(pull)) * (1 if is_plain else 1.5) / typical
        return replace(self, alpha=alpha, reg=rounded(usual) if self.reg is None else self.reg)

    def build(self, data: Data) -> tuple[Self, Model]:
        resolved = self._shaped(data.sparse)
        if None in (self.alpha, self.reg):
            resolved = resolved._weighted(data.sparse, self._is_plain)
        return resolved, resolved._fitting(data, mean=0)
