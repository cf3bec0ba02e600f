"""NMF of the known cells alone, or weighted NMF (Kim and Choi, 2009)."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, Self

from gridfactor.families.base import Data, l1_option, reg_option, rounded
from gridfactor.families.nmf import HELP, masked_option
from gridfactor.families.recommender import Recommender, reg_exponent_option
from gridfactor.options.declaring import option
from gridfactor.options.shared import Inputs

if TYPE_CHECKING:
    from gridfactor.grid.cost import Demand
    from gridfactor.kernels.arrays import Array
    from gridfactor.matrix.sparse import SparseMatrix
    from gridfactor.models.als import Als
    from gridfactor.models.loop import Model
    from gridfactor.models.objective import Objective


@dataclass(frozen=True, kw_only=True)
class MaskedNmf(Recommender):
    """A recommender of ratings whose factors are nonnegative."""

    name = "masked NMF"
    command = "nmf"
    help = HELP
    selected_by = "masked", True
    inputs = Inputs(is_sparse=True, is_feedback=True, has_ratings=True, repeats="last")
    has_parts = True

    loss: Literal["frobenius"] = option("frobenius", "Squared error.")
    masked: bool = masked_option(True)
    reg: float | None = reg_option(None, "0.15 standard deviations")
    reg_exponent: float = reg_exponent_option(1.0)
    l1: float = l1_option()
    solver: Literal["hals"] = option("hals", "The update rule.")
    device: Literal["cpu"] = option("cpu", "Where to iterate.")

    def demand(self) -> Demand:
        return self._direct_demand(self.k)

    def objective(self, mean: float) -> Objective:
        from gridfactor.models.objective import Objective

        assert self.reg is not None
        return Objective(
            is_nonnegative=True, reg=self.reg, reg_exponent=self.reg_exponent, l1=self.l1
        )

    def model(self, a: SparseMatrix, mean: float, column_counts: Array | None = None) -> Als:
        from gridfactor.models import masked

        sweeps = 10 if column_counts is None else 2000
        return masked.MaskedNmf(a, self.k, self.objective(mean), sweeps)

    def build(self, data: Data) -> tuple[Self, Model]:
        from gridfactor.models.objective import moments

        mean, deviation = moments(data.sparse)
        resolved = replace(self, reg=rounded(0.15 * deviation)) if self.reg is None else self
        return resolved, resolved.model(data.sparse, mean)
