"""Nonnegative matrix factorisation of the known cells alone."""

import math

import numpy as np

from gridfactor.devices.sparse import Systems
from gridfactor.kernels import arrays
from gridfactor.matrix.sparse import SparseMatrix
from gridfactor.models.als import Als, Side
from gridfactor.models.loop import Solution
from gridfactor.models.objective import Objective, moments
from gridfactor.solvers.direct import NonnegativeSweeps
from gridfactor.solvers.rows import RowProblems


class MaskedNmf(Als):
    """Minimises ‖M ∘ (A − WHᵀ)‖² + ALS's penalty + l1·(ΣW + ΣH) over W, H ≥ 0.

    This is explicit ALS with no mean or biases, and a solver that keeps each row nonnegative.
    """

    def __init__(self, a: SparseMatrix, k: int, objective: Objective, sweeps: int) -> None:
        super().__init__(a, k, objective, NonnegativeSweeps(objective.l1, sweeps))
        self.mean = moments(a)[0]

    def start_range(self) -> tuple[float, float]:
        return 0, 2 * math.sqrt(self.mean / self.k)

    def half_step(self, updated: Side, fixed: Side) -> float:
        x = updated.factor
        y = fixed.factor
        spectrum = arrays.zeros(3, x.k, x.owned.dtype)
        spectrum[1:, : x.k] = 1
        diagonal = spectrum, updated.ridge, updated.weight
        systems = Systems(False, 0, updated.across.allgather(y.owned), diagonal)
        with x.world.clock("solve"):
            loss = self.solver(RowProblems(updated.entries, systems, x, x.k))
        total = x.owned.sum(dtype=np.float64) + y.owned.sum(dtype=np.float64)
        return loss + self.objective.l1 * float(total)

    def solution(self) -> Solution:
        rows, columns = (side.arrays(side.factor.to_host()) for side in (self.rows, self.columns))
        return Solution(rows, columns, {"fallback": self.mean})
