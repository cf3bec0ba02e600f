"""A whole model in one file: ridge-penalised least squares over all cells, of any sign."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gridfactor.families.base import Data, Family, k_option, rounded
from gridfactor.grid.cost import Demand
from gridfactor.matrix.factor import Factor
from gridfactor.matrix.operator import Operator
from gridfactor.models.loop import Model, Solution
from gridfactor.models.start import WarmStart
from gridfactor.options.declaring import option
from gridfactor.options.kinds import real
from gridfactor.options.shared import Inputs


def solve(a: Operator, fixed: Factor, shrink: float, out: Factor) -> float:
    """Set `out` to the best factor, given the other. Returns the part of ‖A‖² that it explains."""
    gram, rhs = a.normal_equations(fixed)
    return rhs.times(np.linalg.inv(gram + shrink * np.eye(fixed.k)), out).inner(rhs)


class RidgeModel(Model):
    """Minimises ‖A − XYᵀ‖² + shrink·(‖X‖² + ‖Y‖²)."""

    checkpoint_keys = {"x": "x", "y": "y"}

    def __init__(self, a: Operator, k: int, shrink: float) -> None:
        self.a = a
        self.at = a.transposed()
        self.shrink = shrink
        self.squared_norm = a.squared_norm()
        self.x = Factor(a.rows, k, a.dtype)
        self.y = Factor(a.columns, k, a.dtype)

    def start(self, seed: int, warm_start: WarmStart | None) -> None:
        self.y.randomise((seed, 0), -1, 1)

    def step(self) -> float:
        solve(self.a, self.y, self.shrink, self.x)
        explained = solve(self.at, self.x, self.shrink, self.y)
        return self.squared_norm - explained + self.shrink * self.x.inner(self.x)

    def solution(self) -> Solution:
        return Solution({"factors": self.x.to_host()}, {"factors": self.y.to_host()})


@dataclass(frozen=True, kw_only=True)
class Ridge(Family):
    """A low-rank fit whose singular values are shrunk."""

    name = "ridge"
    command = "ridge"
    help = "Fit a low-rank matrix with a ridge penalty."
    inputs = Inputs(is_signed=True)
    is_nonnegative = False

    k: int = k_option(3)
    shrink: float | None = option(
        None, "Weight of the penalty.", real(0, above=True), automatic="a tenth of the norm"
    )

    def demand(self) -> Demand:
        return Demand(self.k, copies=2, for_row=2 * self.k**2, is_product=True)

    def build(self, data: Data) -> tuple[Self, Model]:
        shrink = self.shrink or rounded(0.1 * data.matrix.squared_norm() ** 0.5)
        return replace(self, shrink=shrink), RidgeModel(data.matrix, self.k, shrink)
