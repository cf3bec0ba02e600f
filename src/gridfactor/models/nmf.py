"""Nonnegative matrix factorisation."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from gridfactor.kernels.arrays import Array
from gridfactor.matrix.factor import Factor
from gridfactor.matrix.operator import Operator
from gridfactor.models.loop import LeastSquares, Solution
from gridfactor.models.momentum import Momentum
from gridfactor.solvers.bpp import block_pivoting
from gridfactor.solvers.rules import Rule, rule_for


@dataclass(frozen=True)
class Penalty:
    """reg·‖F‖² + l1·ΣF, on each factor."""

    reg: float
    l1: float

    def of(self, f: Factor, gram: Array) -> float:
        """The penalty on F, given FᵀF. Collective."""
        total = float(f.world.allreduce(f.owned.sum(dtype=np.float64))) if self.l1 else 0.0
        return self.reg * float(np.trace(gram)) + self.l1 * total


def half_step(
    a: Operator, h: Factor, penalty: Penalty, rule: Rule, start: Factor, out: Factor
) -> tuple[Array, Factor]:
    """Improve W in ‖A − WHᵀ‖² + penalty, from `start` into `out`. Collective.

    Returns HᵀH and A·H − l1/2.
    """
    gram, rhs = a.normal_equations(h)
    if penalty.l1:
        rhs.values[:] -= penalty.l1 / 2
    rule(gram + penalty.reg * np.eye(h.k), rhs, start, out)
    return gram, rhs


class Nmf(LeastSquares):
    """Minimises ‖A − WHᵀ‖² + penalty over W, H ≥ 0.

    Each half-step sees the other factor carried on past its update. An iteration that would raise
    the objective is undone, so `w` and `h` are always the best pair so far.
    """

    kept = "w", "h", "w_solved", "h_ahead", "momentum", "objective", "iteration"

    def __init__(
        self,
        a: Operator,
        w: Factor,
        h: Factor,
        squared_norm: float,
        penalty: Penalty,
        solver: str,
        seed: int,
    ) -> None:
        self.squared_norm, self.penalty, self.solver, self.seed = (
            squared_norm,
            penalty,
            solver,
            seed,
        )
        self.w, self.h = w, h
        self.w_solved, self.h_ahead = w.copy(), h.copy()  # W before, and H after, carrying on
        self.objective, self.iteration = math.inf, 0
        self._spare = w.blank(), w.blank(), h.blank()
        self._work_on(a)

    def _work_on(self, a: Operator) -> None:
        self.a, self.at = a, a.transposed()
        self.rules = [rule_for(self.solver, matrix, self.w.k) for matrix in (self.a, self.at)]
        self.momentum = Momentum(0.5, keep=0.3 * (self.solver == "mu"))

    def switch_to(self, a: Operator) -> float:
        self._work_on(a)
        self.h_ahead.owned[:] = self.h.owned
        equations = half_step(a, self.h, self.penalty, self.rules[0], self.w, self.w)
        self.objective = self._objective(self.h, *equations, self.w)
        return self.objective

    def _objective(self, fixed: Factor, gram: Array, rhs: Factor, solved: Factor) -> float:
        """The objective, from what `half_step` returned and its result."""
        own = solved.gram()
        fit = np.vdot(gram + self.penalty.reg * np.eye(len(gram)), own) - 2 * rhs.inner(solved)
        return float(self.squared_norm + fit + self.penalty.of(fixed, gram))

    def _revive(self) -> bool:
        """Point the components that have died in new directions, and say if there were any."""
        sizes = self.h_ahead.gram().diagonal()
        dead = sizes == 0
        if dead.any():
            typical = math.sqrt(sizes.max() / self.a.shape[1])
            fresh = self.h.blank().randomise((self.seed, 3, self.iteration), 0, 1).values
            self.h_ahead.values[:, dead] = typical * fresh[:, dead] ** 4
        return bool(dead.any())

    def step(self) -> float:
        w_solved, w, h = self._spare
        self.iteration += 1
        # A penalty may rightly hold a component at zero, so the attempts thin out.
        revived = self.iteration.bit_count() == 1 and self._revive()
        half_step(self.a, self.h_ahead, self.penalty, self.rules[0], self.w, w_solved)
        self.momentum.carry(w_solved, self.w_solved, w)
        equations = half_step(self.at, w, self.penalty, self.rules[1], self.h_ahead, h)
        objective = self._objective(w, *equations, h)
        # A plain step can rise only by rounding, and undoing it would repeat it for ever.
        if objective > self.objective and (revived or not self.momentum.afresh):
            self.h_ahead.owned[:] = self.h.owned
            self.momentum.overshot()
            return self.objective
        self.momentum.carry(h, self.h, self.h_ahead)
        self.momentum.succeeded()
        self._spare = self.w_solved, self.w, self.h
        self.w_solved, self.w, self.h, self.objective = w_solved, w, h, objective
        return objective

    def finish(self, objective: float) -> float:
        """Solve W exactly, so that it is what projecting A on H gives."""
        equations = half_step(self.a, self.h, self.penalty, block_pivoting, self.w, self.w)
        self.objective = self._objective(self.h, *equations, self.w)
        return self.objective

    def solution(self) -> Solution:
        w, h = self.w, self.h
        misfit = self.objective - self.penalty.of(w, w.gram()) - self.penalty.of(h, h.gram())
        return Solution(
            {"factors": w.values}, {"factors": h.values}, errors(misfit, self.squared_norm)
        )


def errors(misfit: float, squared_norm: float) -> dict[str, Any]:
    """The Frobenius error and its share of ‖A‖, from the squares of both."""
    error = math.sqrt(max(misfit, 0))
    return {"error": error, "relative_error": error / math.sqrt(squared_norm)}


def project(a: Operator, h: Factor, penalty: Penalty) -> Factor:
    """The best W for a given H. Collective."""
    w = Factor(a.rows, h.k, a.dtype)
    half_step(a, h, penalty, block_pivoting, w, w)
    return w


def unshrunk(w: Factor, h: Factor, penalty: Penalty) -> Factor:
    """U such that `project` takes UHᵀ back to W: W as if without the penalty. Collective."""
    pull = w.blank()
    pull.values[:] = penalty.reg * w.values + penalty.l1 / 2 * (w.values > 0)
    u = pull.times(np.linalg.pinv(h.gram(), rtol=1e-6, hermitian=True))
    u.owned += w.owned
    return u
