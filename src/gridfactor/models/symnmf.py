"""Symmetric nonnegative matrix factorisation, for clustering graphs."""

import numpy as np

from gridfactor.kernels.arrays import Array
from gridfactor.matrix.factor import Factor
from gridfactor.matrix.graph import Degrees, cluster_links
from gridfactor.matrix.operator import Operator
from gridfactor.matrix.sampled import Sampled
from gridfactor.models.loop import LeastSquares, Solution
from gridfactor.models.momentum import Momentum
from gridfactor.models.nmf import errors
from gridfactor.solvers.rules import rule_for

_DAMPING = 2  # times the mean of the Gram matrix's diagonal


def cluster_labels(factors: Array) -> Array:
    """Each row's largest component, and −1 for a row of zeros."""
    labels = factors.argmax(axis=1)
    return np.where(factors[np.arange(len(labels)), labels] > 0, labels, -1)


class Symmetric(LeastSquares):
    """Minimises ‖A − HHᵀ‖² over H ≥ 0.

    A·H gives the objective, and is kept for the next iteration. A is symmetric and a vertex has
    one owner, so no transpose is needed.
    """

    def __init__(self, a: Operator, h: Factor, squared_norm: float, degrees: Degrees) -> None:
        self.h, self.squared_norm, self.degrees = h, squared_norm, degrees
        self.switch_to(a)

    def switch_to(self, a: Operator) -> float:
        self.a, self.momentum, self.noisy = a, Momentum(0.7), isinstance(a, Sampled)
        self.equations = a.normal_equations(self.h)
        self.objective = self.measure(self.h)
        return self.objective

    def measure(self, h: Factor) -> float:
        """The objective of the factor whose equations are held."""
        gram, ah = self.equations
        return float(self.squared_norm - 2 * ah.inner(h) + np.vdot(gram, gram))

    def is_idle(self, before: float, after: float) -> bool:
        """In a large sparse graph HHᵀ explains so little of A that the objective hardly moves."""
        return abs(before - after) <= 1e-5 * min(before, self.squared_norm - before)

    def solution(self) -> Solution:
        labels = cluster_labels(self.h.values)
        links = cluster_links(self.a, self.degrees, labels, self.h.k)
        rows = {"factors": self.h.values, "labels": labels}
        return Solution(rows, {}, errors(self.objective, self.squared_norm), links)


class SymNmf(Symmetric):
    """Alternates on ‖A − WHᵀ‖² + gamma·‖W − H‖².

    Both factors are carried on past their updates, and an iteration in which that raises the
    objective is undone.
    """

    def __init__(
        self,
        a: Operator,
        h: Factor,
        squared_norm: float,
        degrees: Degrees,
        gamma: float,
        solver: str,
    ) -> None:
        self.gamma, self.solver = gamma, solver
        self.w, self._spare = h.copy(), h.blank()
        self.solved = [h.copy(), h.copy()]  # W and H before carrying on
        super().__init__(a, h, squared_norm, degrees)

    def switch_to(self, a: Operator) -> float:
        self.rule = rule_for(self.solver, a, self.h.k)
        return super().switch_to(a)

    def half_step(self, side: int, start: Factor, fixed: Factor) -> Factor:
        """Improve W (side 0) or H from `start`, given the other's equations. Collective.

        Forms the result's own equations. `_spare` is then `start`, as it was.
        """
        gram, rhs = self.equations
        # A sample's noise would swamp the factor, so each of its steps is held nearer the last.
        gamma = self.gamma + self.noisy * _DAMPING * np.trace(gram) / fixed.k
        rhs.add(gamma, fixed)
        solved, carried = self._spare, self.solved[side]
        self.rule(gram + gamma * np.eye(fixed.k), rhs, start, solved)
        if self.noisy:
            solved, carried = carried, solved
        else:
            self.momentum.carry(solved, carried, carried)
        self.solved[side], self._spare = solved, start
        self.equations = self.a.normal_equations(carried)
        return carried

    def step(self) -> float:
        self.w = self.half_step(0, self.w, self.h)
        self.h = self.half_step(1, self.h, self.w)
        objective = self.measure(self.h)
        if objective > self.objective and not (self.momentum.afresh or self.noisy):
            self.h, self._spare = self._spare, self.h
            self.w.owned[:] = self.h.owned
            self.equations = self.a.normal_equations(self.h)
            self.momentum.overshot()
        else:
            self.objective = objective
            self.momentum.succeeded()
        return self.objective


class GaussNewton(Symmetric):
    """Projected Gauss-Newton steps (Eswar and others, 2020), each with one product.

    A step is a few conjugate gradient steps on the entries that are free to move. One that raises
    the objective is undone, and tried again at half the length.
    """

    def __init__(
        self, a: Operator, h: Factor, squared_norm: float, degrees: Degrees, steps: int
    ) -> None:
        self.steps, self.length = steps, 1.0
        super().__init__(a, h, squared_norm, degrees)

    def _direction(self) -> Factor:
        """X with X·HᵀH + H·XᵀH ≈ A·H − H·HᵀH."""
        (gram, ah), h = self.equations, self.h
        r = h.times(-gram)
        r.add(1, ah)
        free = (h.owned > 0) | (r.owned > 0)
        r.owned *= free
        x, p, q, part, size = h.blank(), r.copy(), h.blank(), h.blank(), r.inner(r)
        for _ in range(self.steps):
            p.times(gram, q).add(1, h.times(p.gram(other=h), part))
            q.owned *= free
            if (curvature := p.inner(q)) <= 1e-6 * np.trace(gram) / h.k * size:
                break
            x.add(size / curvature, p)
            r.add(-size / curvature, q)
            before, size = size, r.inner(r)
            p.add(size / before - 1, p)
            p.add(1, r)
        return x

    def step(self) -> float:
        with self.a.grid.clock("solve"):
            x = self._direction()
        for _ in range(8):
            h = self.h.copy()
            h.add(self.length, x)
            np.maximum(h.owned, 0, out=h.owned)
            self.equations = self.a.normal_equations(h)
            if (objective := self.measure(h)) <= self.objective:
                self.h, self.objective, self.length = h, objective, min(1.0, 2 * self.length)
                break
            self.length /= 2
        else:
            self.equations, self.length = self.a.normal_equations(self.h), 1.0
        self.momentum.succeeded()
        return self.objective
