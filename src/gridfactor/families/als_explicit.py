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
from gridfactor.options.kinds import real
from gridfactor.options.shared import Inputs

if TYPE_CHECKING:
    from gridfactor.grid.cost import Demand
    from gridfactor.models.loop import Model
    from gridfactor.models.objective import Objective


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
    reg: float | None = reg_option(None, "1, with the unit from the data")
    reg_exponent: float = reg_exponent_option(0.5)
    rating_unit: float | None = option(
        None,
        "Ratings are fitted as multiples of this, so that reg means the same on any scale.",
        real(0, above=True),
        automatic="from the data, or 1 if reg is given",
    )
    biases: bool = option(True, "Fit a bias for each row and column.")

    def demand(self) -> Demand:
        is_plain = self.reg is not None and self.rating_unit in (None, 1)
        return self._demand(self.k + 2 if self.biases else self.k, 0 if is_plain else 2)

    def objective(self, mean: float) -> Objective:
        from gridfactor.models.objective import Objective

        assert self.reg is not None
        return Objective(
            mean=mean,
            unit=self.rating_unit or 1,
            has_biases=self.biases,
            reg=self.reg,
            reg_exponent=self.reg_exponent,
        )

    def build(self, data: Data) -> tuple[Self, Model]:
        from gridfactor.models.objective import moments, occupied

        mean, deviation = moments(data.sparse)
        resolved = self
        if self.reg is None:
            rows, columns = occupied(data.sparse)
            # Noise has singular values up to √rows + √columns, and the penalty must outweigh it.
            noise = (rows / columns) ** 0.25 + (columns / rows) ** 0.25
            weight = rounded(0.54 * noise * (deviation or abs(mean) or 1))
            unit = self.rating_unit or weight
            resolved = replace(self, reg=rounded(weight / unit), rating_unit=unit)
        return resolved, resolved._fitting(data, mean)
