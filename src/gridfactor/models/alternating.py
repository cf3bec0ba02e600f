"""Nonnegative least squares on each factor in turn: what NMF and NTF share."""

import math
from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from gridfactor.kernels.arrays import Array
from gridfactor.matrix.factor import Factor, Update
from gridfactor.matrix.operator import Operator
from gridfactor.models.loop import LeastSquares, Numbers, Solution
from gridfactor.models.momentum import Momentum
from gridfactor.solvers.bpp import block_pivoting
from gridfactor.solvers.rules import Rule, rule_for

_BALANCE_EVERY = 8  # iterations, in which a scale cannot drift far
_UNBALANCED = 2.5  # a rescaling that is worth another exact solve


@dataclass(frozen=True)
class Penalty:
    """reg·‖F‖² + l1·ΣF, on each factor."""

    reg: float = 0
    l1: float = 0

    def of(self, *factors: Factor) -> float:
        """The penalty on these factors. Collective."""
        total = 0.0
        for f in factors:
            total += self.reg * f.inner(f) if self.reg else 0
            total += self.l1 * f.world.sum(f.owned.sum(dtype=np.float64)) if self.l1 else 0
        return total

    def balancing_scales(self, factors: list[Factor]) -> Array:
        """For each factor, scales for its columns that keep the product of all. Collective.

        They make a component's norms equal. With l1 they go towards equal slopes of the penalty in
        the logarithm of the scale, and never past. So the penalty does not rise.
        """
        slopes = np.array([f.column_norms() for f in factors]) ** 2
        if self.l1:
            sums = np.array([f.column_sums() for f in factors])
            slopes = 2 * self.reg * slopes + self.l1 * sums
        logs = np.log(np.where(slopes.all(axis=0), slopes, 1))  # a dead component stays as it is
        scales: Array = np.exp((logs.mean(axis=0) - logs) / 2)
        return scales


def improve(
    equations: tuple[Array, Factor],
    penalty: Penalty,
    rule: Rule,
    start: Factor,
    out: Factor,
    *then: Update,
) -> tuple[Array, Factor]:
    """Improve W in ‖A − WHᵀ‖² + penalty, from `start` into `out`, given HᵀH and A·H.

    Each run of rows gets the updates in `then` straight after. Returns the equations with the
    penalty in them.
    """
    gram, rhs = equations
    if penalty.l1:
        rhs.values[:] -= penalty.l1 / 2
    gram = gram + penalty.reg * np.eye(len(gram))
    out.update(rule(gram, rhs, start, out), *then)
    return gram, rhs


def explained(equations: tuple[Array, Factor], w: Factor) -> float:
    """‖A‖² less the objective that these equations state for W. Collective."""
    gram, rhs = equations
    return float(2 * rhs.inner(w) - np.vdot(gram, w.gram()))


def errors(misfit: float, squared_norm: float) -> Numbers:
    """The Frobenius error and its share of ‖A‖, from the squares of both."""
    error = math.sqrt(max(misfit, 0))
    return {"error": error, "relative_error": error / math.sqrt(squared_norm)}


class Alternating(LeastSquares):
    """Minimises a squared error, quadratic in each of some nonnegative factors, + penalty.

    Each update sees the other factors extrapolated past theirs (Ang and Gillis, 2019). An iteration
    that would raise the objective is undone, so `factors` are always the best so far.
    """

    checkpoint_keys = {
        "factors": "factors",
        "solved": "solved",
        "ahead": "ahead",
        "momentum": "momentum",
        "objective": "objective",
        "iteration": "iteration",
    }

    def __init__(
        self,
        a: Operator,
        factors: list[Factor],
        squared_norm: float,
        penalty: Penalty,
        solver: str,
        seed: int,
    ) -> None:
        """`factors` are zeros. The `seed` is for reviving dead components."""
        self.squared_norm = squared_norm
        self.penalty = penalty
        self.solver = solver
        self.seed = seed
        self.factors = factors
        self.solved = [f.blank() for f in factors[:-1]]  # all but the last, before extrapolation
        self.ahead = factors[-1].blank()  # the last, after it
        self.objective = math.inf
        self.iteration = 0
        self._spare = [f.blank() for f in self.solved], [f.blank() for f in factors]
        self.work_on(a)

    def start_from(self, factors: list[Factor]) -> None:
        """Take these factors as the first."""
        self.factors = factors
        for twin, f in zip([*self.solved, self.ahead], factors, strict=True):
            twin.owned[:] = f.owned

    @abstractmethod
    def equations(self, mode: int, factors: list[Factor]) -> tuple[Array, Factor]:
        """The Gram matrix and right-hand side of one factor, given the others.

        The modes are asked for in turn, from 0.
        """

    def work_on(self, a: Operator) -> None:
        self.a = a
        self.at = a.transposed()
        self.rules = [rule_for(self.solver, a, f) for f in self.factors]
        self.momentum = Momentum(0.5, keep=0.3 if self.solver == "mu" else 0.0)

    def _settle_first(self, rule: Rule) -> float:
        first, *others = self.factors
        equations = improve(self.equations(0, self.factors), self.penalty, rule, first, first)
        self.objective = self.squared_norm - explained(equations, first) + self.penalty.of(*others)
        return self.objective

    def remeasured(self) -> float:
        self.ahead.owned[:] = self.factors[-1].owned
        return self._settle_first(self.rules[0])

    def _revive(self) -> bool:
        """Point the components that have died in new directions, and say if there were any."""
        sizes = self.ahead.gram().diagonal()
        dead = np.flatnonzero(sizes == 0)
        if len(dead):
            typical = math.sqrt(sizes.max() / self.ahead.axis.size)
            for mode, f in enumerate([self.ahead, *self.factors[1:-1]]):
                fresh = f.blank().randomise((self.seed, 3 + 10 * mode, self.iteration), 0, 1).values
                f.values[:, dead] = typical * fresh[:, dead] ** 4
        return len(dead) > 0

    def _balance(self) -> None:
        """Even out each component's scale between the factors, and stop its drift.

        The error does not feel that scale, so no overshoot checks the momentum along it, which
        grows geometrically once beta is over a half.
        """
        before = self.penalty.of(*self.factors)
        scales = self.penalty.balancing_scales(self.factors)
        for f, twin, scale in zip(self.factors, [*self.solved, self.ahead], scales, strict=True):
            f.scale_columns(scale)
            # The next move is measured from the twin, so with the same norms it adds no scale.
            wanted = f.column_norms()
            found = twin.column_norms()
            twin.scale_columns(np.divide(wanted, found, out=scale, where=wanted * found > 0))
        self.objective += self.penalty.of(*self.factors) - before

    def step(self) -> float:
        (solved, factors) = self._spare
        penalty = self.penalty
        if self.iteration > 0 and self.iteration % _BALANCE_EVERY == 0:
            self._balance()
        self.iteration += 1
        # A penalty may rightly hold a component at zero, so the attempts thin out.
        revived = self.iteration.bit_count() == 1 and self._revive()
        now = [*self.factors[:-1], self.ahead]
        for mode, out in enumerate(solved):
            extrapolate = self.momentum.extrapolate(out, self.solved[mode], factors[mode])
            improve(
                self.equations(mode, now), penalty, self.rules[mode], now[mode], out, extrapolate
            )
            now[mode] = factors[mode]
        *others, last = factors
        equations = improve(
            self.equations(len(others), now), penalty, self.rules[-1], self.ahead, last
        )
        objective = self.squared_norm - explained(equations, last) + penalty.of(*others)
        # A plain step can rise only by rounding, and undoing it would repeat it for ever.
        if objective > self.objective and (revived or not self.momentum.afresh):
            self.ahead.owned[:] = self.factors[-1].owned
            self.momentum.overshot()
            return self.objective
        self.ahead.update(self.momentum.extrapolate(last, self.factors[-1], self.ahead))
        self.momentum.succeeded()
        self._spare = self.solved, self.factors
        self.solved = solved
        self.factors = factors
        self.objective = objective
        return objective

    def finish(self, objective: float) -> float:
        """Solve the first factor exactly, so that it is what projecting A on the others gives."""
        self._balance()
        self._settle_first(block_pivoting)
        # If components are redundant, that can move weight to one that had next to none.
        if self.penalty.balancing_scales(self.factors).max() > _UNBALANCED:
            self._balance()
            self._settle_first(block_pivoting)
        return self.objective

    def solution(self) -> Solution:
        rows, columns = self.factors[:2]
        numbers = errors(self.objective - self.penalty.of(*self.factors), self.squared_norm)
        return Solution({"factors": rows.to_host()}, {"factors": columns.to_host()}, numbers)
