"""Clustering things by their content and their links at once (Du, Drake and Park, 2019)."""

from gridfactor.kernels.arrays import Array
from gridfactor.matrix.factor import Factor
from gridfactor.matrix.graph import Degrees
from gridfactor.matrix.operator import Operator
from gridfactor.matrix.sparse import SparseMatrix
from gridfactor.models.alternating import explained
from gridfactor.models.loop import Solution
from gridfactor.models.start import WarmStart
from gridfactor.models.symnmf import SymNmf
from gridfactor.solvers.rules import rule_for


class Joint(SymNmf):
    """Minimises ‖X − HWᵀ‖² + alpha·‖S − HHᵀ‖² over W, H ≥ 0. X and S have the same rows.

    This is SymNMF on S in which each of the two copies of H answers for half of the first term,
    and W is solved for each H that is tried. `squared_norm` is ‖X‖² + alpha·‖S‖².
    """

    checkpoint_keys = {**SymNmf.checkpoint_keys, "w": "w"}

    def __init__(
        self,
        x: SparseMatrix,
        s: Operator,
        k: int,
        squared_norm: float,
        degrees: Degrees,
        alpha: float,
        gamma: float,
        solver: str,
    ) -> None:
        self.x = x
        self.xt = x.transposed()
        self.alpha = alpha
        self.w = Factor(x.columns, k, x.dtype)
        self._tried = self.w.blank()
        self._w_rule = rule_for(solver, x, self.w)
        super().__init__(s, k, squared_norm, degrees, gamma, solver)
        self.is_empty &= x.row_counts() == 0

    def start(self, seed: int, warm_start: WarmStart | None) -> None:
        self.w.owned[:] = 0
        super().start(seed, warm_start)
        self.w, self._tried = self._tried, self.w

    def explained(self, h: Factor) -> float:
        equations = self.equations[0], self.xt.product(h)
        self._tried.update(self._w_rule(*equations, self.w, self._tried))
        return explained(equations, self._tried) + self.alpha * super().explained(h)

    def half_step(self, equations: tuple[Array, Factor], fixed: Factor, out: Factor) -> None:
        gram, rhs = equations
        content_gram, content = self._content
        share = 0.5 / self.alpha
        rhs.add(share, content)
        super().half_step((gram + share * content_gram, rhs), fixed, out)

    def step(self) -> float:
        self._content: tuple[Array, Factor] = self.x.normal_equations(self.w)
        before = self.h
        objective = super().step()
        if self.h is not before:
            self.w, self._tried = self._tried, self.w
        return objective

    def solution(self) -> Solution:
        solution = super().solution()
        solution.columns["factors"] = self.w.values
        return solution
