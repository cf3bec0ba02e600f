"""Symmetric nonnegative matrix factorisation, for clustering graphs."""

import math

import numpy as np

from gridfactor.kernels.arrays import Array
from gridfactor.matrix.factor import Factor
from gridfactor.matrix.graph import Degrees, Graph, cluster_links, normalised
from gridfactor.matrix.operator import Operator, row_sums
from gridfactor.models.alternating import errors
from gridfactor.models.loop import History, LeastSquares, Solution
from gridfactor.models.momentum import Momentum
from gridfactor.models.start import WarmStart, require_size, rescale
from gridfactor.solvers.rules import rule_for

_AGAINST_NOISE = 2.0  # the damping without which a sample's noise would swamp the factor


def cluster_labels(factors: Array) -> Array:
    """Each row's largest component, and −1 for a row of zeros."""
    labels = factors.argmax(axis=1)
    return np.where(factors[np.arange(len(labels)), labels] > 0, labels, -1)


def with_degrees(a: Graph, is_normalised: bool) -> tuple[Graph, Degrees]:
    """The graph as it is to be fitted, and its degrees. This one is used up. Collective."""
    degree = row_sums(a)
    require_size(a.grid.world.max(degree.max(initial=0)), a.dtype, "graph")
    return normalised(a, degree) if is_normalised else (a, Degrees(degree, np.ones_like(degree)))


class Symmetric(LeastSquares):
    """Minimises ‖A − HHᵀ‖² over H ≥ 0.

    A·H gives the objective, and is kept for the next iteration. A is symmetric and a vertex has
    one owner, so no transpose is needed.
    """

    def __init__(self, a: Operator, k: int, squared_norm: float, degrees: Degrees) -> None:
        self.h = Factor(a.rows, k, a.dtype)
        self.squared_norm = squared_norm
        self.degrees = degrees
        self.is_empty = degrees.total == 0  # of each owned row, which then stays zero
        self.equations = np.zeros((k, k)), a.room_for(self.h)
        self.objective = math.inf
        self.work_on(a)

    def work_on(self, a: Operator) -> None:
        self.a = a

    def start(self, seed: int, warm_start: WarmStart | None) -> None:
        h = self.h.randomise((seed, 0), 0, 1)
        h.owned[np.flatnonzero(self.is_empty)] = 0
        rescale(self.a, h, h)
        if warm_start:
            warm_start.fill(0, h.axis, {"factors": h.values})
        self.work_on(self.a)
        self.remeasured()

    def remeasured(self) -> float:
        self.equations = self.a.normal_equations(self.h)
        self.objective = self.measure(self.h)
        return self.objective

    def measure(self, h: Factor) -> float:
        """The objective of the factor whose equations are held."""
        return self.squared_norm - self.explained(h)

    def explained(self, h: Factor) -> float:
        """How much of the squared norm it accounts for."""
        gram, ah = self.equations
        return float(2 * ah.inner(h) - np.vdot(gram, gram))

    def is_idle(self, before: float, after: float) -> bool:
        """In a large sparse graph HHᵀ explains so little of A that the objective hardly moves."""
        return abs(before - after) <= 1e-5 * min(before, self.squared_norm - before)

    def solution(self) -> Solution:
        factors = self.h.to_host()
        labels = cluster_labels(factors)
        links = cluster_links(self.a, self.degrees, labels, self.h.k)
        rows = {"factors": factors, "labels": labels}
        return Solution(rows, {}, errors(self.objective, self.squared_norm), links)


class SymNmf(Symmetric):
    """Alternates on ‖A − WHᵀ‖² + gamma·‖W − H‖², from W = H.

    Where gamma is small, W and H can stay far apart for hundreds of iterations while WHᵀ is good
    and HHᵀ is not. So an iteration ends on their mean. That is extrapolated, and
    undone if this raises the objective. If a step without momentum does, gamma is too weak to keep
    it stable, and `damping` times the mean of the Gram matrix's diagonal is added to it. That
    moves no point at which W = H.
    """

    checkpoint_keys = {
        "h": "h",
        "mean": "mean",
        "equations": "equations",
        "objective": "objective",
        "momentum": "momentum",
        "damping": "damping",
    }

    def __init__(
        self, a: Operator, k: int, squared_norm: float, degrees: Degrees, gamma: float, solver: str
    ) -> None:
        self.gamma = gamma
        self.solver = solver
        # With this much, a step is within rounding of H, so more cannot stop the objective rising.
        self.most_damping = 1 / float(np.finfo(a.dtype).eps)
        super().__init__(a, k, squared_norm, degrees)
        self.mean = self.h.blank()  # H before extrapolation
        self._spare = self.h.blank(), self.h.blank()

    def work_on(self, a: Operator) -> None:
        super().work_on(a)
        self.rule = rule_for(self.solver, a, self.h)
        self.momentum = Momentum(0.7)
        self.damping = _AGAINST_NOISE if a.is_noisy else 0.0

    def start(self, seed: int, warm_start: WarmStart | None) -> None:
        super().start(seed, warm_start)
        self.mean.owned[:] = self.h.owned

    def has_converged(self, history: History, tol: float | None) -> bool:
        """A step that was undone says nothing of that, unless no shorter one is left to try."""
        is_retrying = self.momentum.afresh and self.damping < self.most_damping
        return not is_retrying and super().has_converged(history, tol)

    def half_step(self, equations: tuple[Array, Factor], fixed: Factor, out: Factor) -> None:
        """Improve one factor from H, given the other and its equations. Collective."""
        gram, rhs = equations
        gamma = self.gamma + self.damping * np.trace(gram) / fixed.k
        rhs.add(gamma, fixed)
        out.update(self.rule(gram + gamma * np.eye(fixed.k), rhs, self.h, out))

    def step(self) -> float:
        w, h = self._spare
        self.half_step(self.equations, self.h, w)
        self.half_step(self.a.normal_equations(w), w, h)
        if self.a.is_noisy:
            self._spare = w, self.h
            self.h = h
            self.equations = self.a.normal_equations(h)
            self.objective = self.measure(h)
            return self.objective
        w.add(0.5, h, keep=0.5)
        h.update(self.momentum.extrapolate(w, self.mean, h))
        self._spare = self.mean, h
        self.mean = w
        self.equations = self.a.normal_equations(h)
        objective = self.measure(h)
        rounding = 8 * np.finfo(self.a.dtype).eps * abs(self.squared_norm - objective)
        if objective > self.objective + (rounding if self.momentum.afresh else 0):
            self.equations = self.a.normal_equations(self.h)
            if self.momentum.afresh:
                self.damping = min(max(2 * self.damping, 0.1), self.most_damping)
                self.momentum = Momentum(0.7)
            else:
                self.momentum.overshot()
        else:
            self._spare = self._spare[0], self.h
            self.h = h
            self.objective = objective
            self.momentum.succeeded()
        return self.objective


class GaussNewton(Symmetric):
    """Projected Gauss-Newton steps (Eswar and others, 2020), each with one product.

    A step is a few conjugate gradient steps on the entries that are free to move. One that raises
    the objective is undone, and tried again at half the length.
    """

    checkpoint_keys = {
        "h": "h",
        "equations": "equations",
        "objective": "objective",
        "length": "length",
    }

    def __init__(
        self, a: Operator, k: int, squared_norm: float, degrees: Degrees, steps: int
    ) -> None:
        self.steps = steps
        self.length = 1.0
        super().__init__(a, k, squared_norm, degrees)

    def start(self, seed: int, warm_start: WarmStart | None) -> None:
        self.length = 1.0
        super().start(seed, warm_start)

    def _direction(self) -> Factor:
        """X with X·HᵀH + H·XᵀH ≈ A·H − H·HᵀH."""
        (gram, ah) = self.equations
        h = self.h
        r = h.times(-gram)
        r.add(1, ah)
        free = (h.owned > 0) | (r.owned > 0)
        unit = float(np.trace(gram)) or 1.0  # taken out meanwhile, since its cube could overflow
        r.owned *= free / r.owned.dtype.type(unit)
        x = h.blank()
        p = r.copy()
        q = h.blank()
        part = h.blank()
        size = r.inner(r)
        for _ in range(self.steps):
            p.times(gram, q).add(1, h.times(p.gram(other=h), part))
            q.owned *= free
            if (curvature := p.inner(q)) <= 1e-6 * np.trace(gram) / h.k * size:
                break
            x.add(unit * size / curvature, p)
            r.add(-size / curvature, q)
            before = size
            size = r.inner(r)
            p.add(1, r, keep=size / before)
        return x

    def step(self) -> float:
        with self.a.grid.clock("solve"):
            x = self._direction()
        for _ in range(5):
            h = self.h.copy()
            h.add(self.length, x)
            np.maximum(h.owned, 0, out=h.owned)
            self.equations = self.a.normal_equations(h)
            if (objective := self.measure(h)) < self.objective - 1e-13 * self.squared_norm:
                self.h = h
                self.objective = objective
                self.length = min(1.0, 2 * self.length)
                break
            self.length /= 2
        else:
            self.equations = self.a.normal_equations(self.h)
            self.length = 1.0
        return self.objective
