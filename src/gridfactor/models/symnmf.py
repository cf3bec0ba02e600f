"""Symmetric nonnegative matrix factorisation, for clustering graphs."""

import numpy as np

from gridfactor.kernels.arrays import Array
from gridfactor.matrix.factor import Factor
from gridfactor.matrix.graph import cluster_links
from gridfactor.matrix.operator import Operator
from gridfactor.models.loop import Model, Solution
from gridfactor.models.momentum import Momentum
from gridfactor.models.nmf import errors
from gridfactor.solvers.hals import Hals


def cluster_labels(factors: Array) -> Array:
    """Each row's largest component, and −1 for a row of zeros."""
    return np.where(factors.any(axis=1), factors.argmax(axis=1), -1)


class SymNmf(Model):
    """Minimises ‖A − HHᵀ‖² over H ≥ 0, by alternating on ‖A − WHᵀ‖² + gamma·‖W − H‖².

    A is symmetric and a vertex has one owner, so both half-steps use the same product. A·H gives
    the objective, and is kept for the next iteration. Both factors are carried on past their
    updates, and an iteration in which that raises the objective is undone. `scale` is what A was
    normalised by.
    """

    patience = 3

    def __init__(self, a: Operator, h: Factor, gamma: float, scale: Array) -> None:
        self.a, self.gamma, self.scale = a, gamma, scale
        self.squared_norm = a.squared_norm()
        self.rule, self.momentum = Hals.balanced(a, h.k), Momentum(0.7)
        self.w, self.h = h.copy(), h
        self.solved = [h.copy(), h.copy()]  # W and H before carrying on
        self.equations = a.normal_equations(h)
        self.objective = self.squared_norm
        self._spare = h.blank()

    def half_step(self, side: int, start: Factor, fixed: Factor) -> Factor:
        """Improve W (side 0) or H from `start`, given the other's equations. Collective.

        Forms the result's own equations. `_spare` is then `start`, as it was.
        """
        gram, rhs = self.equations

        def pull(lo: int, hi: int) -> None:
            rhs.owned[lo:hi] += self.gamma * fixed.owned[lo:hi]

        rhs.team.map(pull, rhs.spans)
        solved, carried = self._spare, self.solved[side]
        self.rule(gram + self.gamma * np.eye(fixed.k), rhs, start, solved)
        self.momentum.carry(solved, carried, carried)
        self.solved[side], self._spare = solved, start
        self.equations = self.a.normal_equations(carried)
        return carried

    def step(self) -> float:
        self.w = self.half_step(0, self.w, self.h)
        self.h = self.half_step(1, self.h, self.w)
        gram, ah = self.equations
        objective = float(self.squared_norm - 2 * ah.inner(self.h) + np.vdot(gram, gram))
        if objective > self.objective and not self.momentum.afresh:
            self.h, self._spare = self._spare, self.h
            self.w.owned[:] = self.h.owned
            self.equations = self.a.normal_equations(self.h)
            self.momentum.overshot()
        else:
            self.objective = objective
            self.momentum.succeeded()
        return self.objective

    def slack(self, objective: float) -> float:
        """In a large sparse graph HHᵀ explains so little of A that the objective hardly moves."""
        return 1e-5 * min(objective, self.squared_norm - objective)

    def solution(self) -> Solution:
        labels = cluster_labels(self.h.values)
        links = cluster_links(self.a, self.scale, labels, self.h.k)
        rows = {"factors": self.h.values, "labels": labels}
        return Solution(rows, {}, errors(self.objective, self.squared_norm), links)
