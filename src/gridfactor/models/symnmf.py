"""Symmetric nonnegative matrix factorisation, for clustering graphs."""

import numpy as np

from gridfactor.kernels.arrays import Array
from gridfactor.matrix.factor import Factor
from gridfactor.matrix.operator import Operator
from gridfactor.models.loop import Model, Solution
from gridfactor.models.nmf import errors
from gridfactor.solvers.hals import Hals


def cluster_labels(factors: Array) -> Array:
    """Each row's largest component, and −1 for a row of zeros."""
    return np.where(factors.any(axis=1), factors.argmax(axis=1), -1)


class SymNmf(Model):
    """Minimises ‖A − HHᵀ‖² over H ≥ 0, by alternating on ‖A − WHᵀ‖² + gamma·‖W − H‖².

    A is symmetric and a vertex has one owner, so both half-steps use the same product. A·H gives
    the objective, and is kept for the next iteration.
    """

    patience = 3

    def __init__(self, a: Operator, h: Factor, gamma: float) -> None:
        self.a, self.gamma = a, gamma
        self.squared_norm = a.squared_norm()
        self.rule = Hals.balanced(a, h.k)
        self.w, self.h = h.copy(), h
        self.equations = a.normal_equations(h)
        self.objective = self.squared_norm

    def half_step(self, updated: Factor, fixed: Factor) -> None:
        """Improve one factor, given the other's equations, and form its own. Collective."""
        gram, rhs = self.equations

        def pull(lo: int, hi: int) -> None:
            rhs.owned[lo:hi] += self.gamma * fixed.owned[lo:hi]

        rhs.team.map(pull, rhs.spans)
        self.rule(gram + self.gamma * np.eye(fixed.k), rhs, updated, updated)
        self.equations = self.a.normal_equations(updated)

    def step(self) -> float:
        self.half_step(self.w, self.h)
        self.half_step(self.h, self.w)
        gram, ah = self.equations
        self.objective = float(self.squared_norm - 2 * ah.inner(self.h) + np.vdot(gram, gram))
        return self.objective

    def solution(self) -> Solution:
        rows = {"factors": self.h.values, "labels": cluster_labels(self.h.values)}
        return Solution(rows, {}, errors(self.objective, self.squared_norm))
