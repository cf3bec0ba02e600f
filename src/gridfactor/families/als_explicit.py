"""ALS of ratings, with biases (Koren, Bell and Volinsky, 2009; Zhou and others, 2008)."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, Self

from gridfactor.families.base import Data, k_option, reg_option, rounded
from gridfactor.families.recommender import (
    AlternatingLeastSquares,
    feedback_option,
    reg_exponent_option,
)
from gridfactor.options.declaring import option
from gridfactor.options.shared import Inputs

if TYPE_CHECKING:
    from gridfactor.grid.cost import Demand
    from gridfactor.models.als import Objective
    from gridfactor.models.loop import Model


@dataclass(frozen=True, kw_only=True)
class ExplicitAls(AlternatingLeastSquares):
    """Only the known cells count."""

    name = "explicit ALS"
    selected_by = "feedback", "explicit"
    inputs = Inputs(
        is_signed=True,
        is_sparse=True,
        is_feedback=True,
        has_ratings=True,
        frames_list_entries=True,
        repeats="last",
    )
    searched = ("reg",)

    k: int = k_option(32)
    feedback: Literal["implicit", "explicit"] = feedback_option("explicit")
    reg: float | None = reg_option(None, "1.25 standard deviations")
    reg_exponent: float = reg_exponent_option(0.5)
    biases: bool = option(True, "Fit a bias for each row and column.")

    def demand(self) -> Demand:
        return self._demand(self.k + 2 if self.biases else self.k)

    def objective(self, mean: float) -> Objective:
        from gridfactor.models.als import Objective

        assert self.reg is not None
        return Objective(
            mean=mean, has_biases=self.biases, reg=self.reg, reg_exponent=self.reg_exponent
        )

    def build(self, data: Data) -> tuple[Self, Model]:
        from gridfactor.models.als import moments

        mean, deviation = moments(data.sparse)
        resolved = replace(self, reg=rounded(1.25 * deviation)) if self.reg is None else self
        return resolved, resolved.model(data.sparse, mean)
