"""Clustering things by their content and their links at once (Du, Drake and Park, 2019)."""

from gridfactor.kernels.arrays import Array
from gridfactor.matrix.factor import Factor
from gridfactor.matrix.graph import Degrees
from gridfactor.matrix.operator import Operator
from gridfactor.models.alternating import explained
from gridfactor.models.loop import Solution
from gridfactor.models.symnmf import SymNmf
from gridfactor.solvers.rules import rule_for


class Joint(SymNmf):
    """Minimises ‖X − HWᵀ‖² + alpha·‖S − HHᵀ‖² over W, H ≥ 0. X and S have the same rows.

    This is SymNMF on S in which each of the two copies of H answers for half of the first term,
    and W is solved for each H that is tried. `squared_norm` is ‖X‖² + alpha·‖S‖².
    """

    kept = (*SymNmf.kept, "w")

    def __init__(
        self,
        x: Operator,
        s: Operator,
        h: Factor,
        squared_norm: float,
        degrees: Degrees,
        alpha: float,
        gamma: float,
        solver: str,
    ) -> None:
        self.x, self.xt, self.alpha = x, x.transposed(), alpha
        self.w = Factor(x.columns, h.k, x.dtype)
        self._tried, self._w_rule = self.w.blank(), rule_for(solver, x, self.w)
        super().__init__(s, h, squared_norm, degrees, gamma, solver)
        self.w, self._tried = self._tried, self.w

    def explained(self, h: Factor) -> float:
        equations = self.equations[0], self.xt.product(h)
        self._tried.update(self._w_rule(*equations, self.w, self._tried))
        return explained(equations, self._tried) + self.alpha * super().explained(h)

    def half_step(self, equations: tuple[Array, Factor], fixed: Factor, out: Factor) -> None:
        (gram, rhs), (content_gram, content), share = equations, self._content, 0.5 / self.alpha
        rhs.add(share, content)
        super().half_step((gram + share * content_gram, rhs), fixed, out)

    def step(self) -> float:
        self._content: tuple[Array, Factor] = self.x.normal_equations(self.w)
        before, objective = self.h, super().step()
        if self.h is not before:
            self.w, self._tried = self._tried, self.w
        return objective

    def solution(self) -> Solution:
        solution = super().solution()
        solution.columns["factors"] = self.w.values
        return solution
