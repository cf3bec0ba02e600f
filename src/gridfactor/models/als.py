"""Alternating least squares for implicit and explicit feedback.

With biases, a row of X is (factors, bias, 1) and a row of Y is (factors, 1, bias), so that a
prediction is one inner product and each half-step holds one column fixed.
"""

import math
from dataclasses import dataclass

import numpy as np

from gridfactor.devices.sparse import Systems
from gridfactor.kernels import arrays, sparse
from gridfactor.kernels.arrays import Array
from gridfactor.matrix.factor import Factor
from gridfactor.matrix.sparse import SparseMatrix
from gridfactor.models.basis import Basis
from gridfactor.models.loop import Model, Solution
from gridfactor.models.start import WarmStart, spectral_start
from gridfactor.solvers.rows import ConjugateGradients, RowProblems, RowSolver

_SETTLING = 2  # iterations with large moves


@dataclass(frozen=True, kw_only=True)
class Objective:
    """A weighted squared error, + reg · Σ count^reg_exponent · ‖row‖² + l1 · Σ over both factors.

    With implicit feedback every cell counts. An entry's confidence is 1 + alpha·|r|, or given
    `epsilon` 1 + alpha·log(1 + |r| / epsilon). Otherwise only ratings count, less their `mean`.
    """

    is_implicit: bool = False
    alpha: float = 0.0
    epsilon: float | None = None
    mean: float = 0.0
    has_biases: bool = False
    is_nonnegative: bool = False
    reg: float
    reg_exponent: float
    l1: float = 0.0

    def ridge(self, counts: Array) -> Array:
        """The weight of the penalty on rows with so many entries."""
        return self.reg * counts.astype(np.float64) ** self.reg_exponent

    def terms(self, values: Array) -> tuple[Array, Array]:
        """Each entry's multiple of yyᵀ in its row's normal equations, and of y on their right."""
        if not self.is_implicit:
            return np.ones(len(values)), values - self.mean
        weights = self.alpha * strength(values, self.epsilon)
        return weights, np.where(values > 0, 1 + weights, 0)


def strength(values: Array, epsilon: float | None) -> Array:
    """What alpha multiplies."""
    return np.abs(values) if epsilon is None else np.log1p(np.abs(values) / epsilon)


def mean_strength(a: SparseMatrix, epsilon: float | None) -> float:
    """The mean over the entries of what alpha multiplies. Collective."""

    def part(lo: int, hi: int) -> float:
        return float(strength(a.stored[lo:hi], epsilon).sum(dtype=np.float64))

    parts = a.grid.pool.map(part, a.grid.pool.spans(len(a.stored), 1))
    return a.grid.world.sum(sum(parts)) / a.count()


class Side:
    """One factor, and the entries by its rows, whose columns count along the panel of `across`."""

    checkpoint_keys = {"factor": "factor"}

    def __init__(
        self, a: SparseMatrix, k: int, side: int, objective: Objective, ghosts: bool
    ) -> None:
        pool = a.grid.pool
        device = a.grid.device
        values = a.stored
        if objective.epsilon is not None:
            given = values
            values = np.empty_like(values)

            def take_logs(lo: int, hi: int) -> None:
                np.copysign(
                    strength(given[lo:hi], objective.epsilon), given[lo:hi], out=values[lo:hi]
                )

            pool.map(take_logs, pool.spans(len(values), 1))
            a = a.with_values(values)
        self.entries = a.held
        self.counts = weight = a.row_counts()
        if objective.is_implicit:
            sums = np.zeros(len(a.rows.panel))
            spans = pool.spans_by_entries(a.block.indptr, 1)
            pool.map(lambda *span: sparse.absolute_row_sums(tuple(a.block), sums, *span), spans)
            weight = objective.alpha * a.sum_by_row(sums, np.float64)
        self.weight = device.put((weight / a.shape[1]).astype(a.dtype))
        self.ridge = device.put(objective.ridge(self.counts).astype(a.dtype))
        self.across = a.columns
        self.factor = Factor(a.rows, k + 2 if objective.has_biases else k, a.dtype, ghosts)
        self.free = np.arange(k)
        if objective.has_biases:
            self.free = np.append(self.free, k + side)
            self.factor.values[:, k + 1 - side] = 1

    def arrays(self, values: Array) -> dict[str, Array]:
        """Views of the factors and biases in values like those of the side's factor."""
        held = self.factor.k - len(self.free)
        biases = {"biases": values[:, self.free[-1]]} if held else {}
        return {"factors": values[:, : self.factor.k - 2 * held]} | biases

    def penalty(self, basis: Basis) -> float:
        """This rank's part of the factor's penalty."""
        rows = self.factor.owned
        k = self.factor.k
        device = self.factor.device
        ones = arrays.zeros(1, k, rows.dtype)  # where the held 1 now lies, which bears no penalty
        ones[0, :k] = np.delete(basis.change, self.free, axis=0).sum(axis=0)
        centre = device.put(ones)
        runs = [(rows[lo:hi], centre, self.ridge[lo:hi]) for lo, hi in self.factor.spans]
        return sum(device.pool.map(device.weighted_squares, runs))


class Als(Model):
    """Minimises an `Objective` over each factor in turn."""

    checkpoint_keys = {
        "rows": "rows",
        "columns": "columns",
        "basis": "basis",
        "iteration": "iteration",
    }

    def __init__(self, a: SparseMatrix, k: int, objective: Objective, solver: RowSolver) -> None:
        self.a = a
        self.k = k
        self.objective = objective
        self.solver = solver
        self.iteration = 0
        # Conjugate gradients keep each rank's copies of a factor's rows up to date as they go.
        self.has_ghosts = isinstance(solver, ConjugateGradients)
        self._are_ghosts_stale = True
        self.rows = Side(a.by_side(0), k, 0, objective, self.has_ghosts)
        self.columns = Side(a.by_side(1), k, 1, objective, self.has_ghosts)
        self.long_side = self.columns if a.shape[0] >= a.shape[1] else self.rows
        self.basis = Basis(self.rows.factor.k)
        # Balancing could raise a penalty that weighs rows unequally, unless rounding swamps that.
        is_negligible = objective.ridge(np.array(a.shape)).max() < float(np.finfo(a.dtype).eps)
        self.balancing = objective.is_implicit and (objective.reg_exponent == 0 or is_negligible)
        self.is_penalised = objective.reg > 0 or objective.l1 > 0

    def start(self, seed: int, warm_start: WarmStart | None) -> None:
        x = self.rows.factor
        y = self.columns.factor.randomise((seed, 1), *self.start_range(), self.k)
        y.values[np.flatnonzero(self.columns.counts == 0), : self.k] = 0
        if warm_start:
            for number, side in enumerate((self.rows, self.columns)):
                warm_start.fill(number, side.factor.axis, side.arrays(side.factor.values))
        elif self.objective.is_implicit:
            spectral_start(self.a, x, y, (self.rows.counts, self.columns.counts))

    def start_range(self) -> tuple[float, float]:
        """Between which numbers the column factors start. Collective."""
        size = 0.5 * math.sqrt((1 if self.objective.is_implicit else moments(self.a)[1]) / self.k)
        return -size, size

    def half_step(self, updated: Side, fixed: Side) -> float:
        """Improve one factor given the other. Collective.

        Returns this rank's part of the objective, less the fixed factor's penalty. The rows are
        solved in the eigenbasis of the fixed factor's Gram matrix: there its product is a scaling,
        and so is the inverse of what a row's matrix would be if its entries fell at random.
        """
        x = updated.factor
        y = fixed.factor
        n = len(updated.free)
        balancing = self.balancing and updated is self.rows
        eigenvalues = self.basis.diagonalise(x, y, updated.free, balancing)
        spectrum = arrays.zeros(3, x.k, x.owned.dtype)
        floored = np.maximum(eigenvalues, 0)
        floored += np.finfo(x.owned.dtype).eps * floored.max()
        spectrum[0, :n] = floored if self.objective.is_implicit else 0
        spectrum[1, :n] = floored
        spectrum[2, :n] = 1
        diagonal = x.device.put(spectrum), updated.ridge, updated.weight
        panel = y.panel if self.has_ghosts else updated.across.allgather(y.owned)
        alpha_or_mean = self.objective.alpha if self.objective.is_implicit else self.objective.mean
        systems = Systems(self.objective.is_implicit, alpha_or_mean, panel, diagonal)
        is_long = updated is self.long_side
        is_settled = self.iteration > _SETTLING
        relaxation = 1.0
        if self.objective.is_implicit and is_settled and not is_long:
            # After the first large moves the rows keep to one direction, so they are over-relaxed.
            relaxation = min(1 + 0.2 * (self.iteration - _SETTLING), 1.6)
        with x.world.clock("solve"):
            return self.solver(
                RowProblems(updated.entries, systems, x, n, relaxation, is_long and is_settled)
            )

    def step(self) -> float:
        if self.has_ghosts and self._are_ghosts_stale:  # after the start, or a checkpoint
            self.rows.factor.refresh()
            self.columns.factor.refresh()
            self._are_ghosts_stale = False
        self.iteration += 1
        self.half_step(self.rows, self.columns)
        loss = self.half_step(self.columns, self.rows)
        return self.rows.factor.world.sum(loss + self.rows.penalty(self.basis))

    def finish(self, objective: float) -> float:
        """Give each component equal norms in both factors, if nothing else has set its scale."""
        if not (self.balancing or self.is_penalised):
            self.basis.balance_components(self.rows.factor, self.columns.factor, self.k)
        return objective

    def solution(self) -> Solution:
        back = self.basis.turn_back()
        rows, columns = (
            side.arrays(side.factor.times(back).to_host()) for side in (self.rows, self.columns)
        )
        for side, found in ((self.rows, rows), (self.columns, columns)):
            for array in found.values():
                array[side.counts == 0] = 0  # and not what rounding has left of the ones
        return Solution(
            rows, columns, {} if self.objective.is_implicit else {"mean": self.objective.mean}
        )


def moments(a: SparseMatrix) -> tuple[float, float]:
    """The mean and standard deviation of the stored values. Collective."""
    count = max(a.count(), 1)
    mean = a.grid.world.sum(a.stored.sum(dtype=np.float64)) / count
    return mean, math.sqrt(max(a.squared_norm() / count - mean * mean, 0))
