"""Alternating least squares for implicit and explicit feedback.

With biases, a row of X is (factors, bias, 1) and a row of Y is (factors, 1, bias), so that a
prediction is one inner product and each half-step holds one column fixed.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from gridfactor.devices.sparse import Systems
from gridfactor.kernels import arrays, sparse
from gridfactor.kernels.arrays import Array
from gridfactor.matrix.factor import Factor
from gridfactor.matrix.sparse import SparseMatrix
from gridfactor.models.basis import Basis
from gridfactor.models.loop import Model, Numbers, Solution
from gridfactor.models.objective import Counts, Objective, counts_of, moments
from gridfactor.models.start import WarmStart, spectral_start
from gridfactor.solvers.rows import ConjugateGradients, RowProblems, RowSolver

if TYPE_CHECKING:
    from gridfactor.models.priors import Prior

_SETTLING = 2  # iterations with large moves


class Side:
    """One factor, and the entries by its rows, whose columns count along the panel of `across`."""

    checkpoint_keys = {"factor": "factor"}

    def __init__(
        self, a: SparseMatrix, k: int, side: int, objective: Objective, counts: Counts, ghosts: bool
    ) -> None:
        pool = a.grid.pool
        device = a.grid.device
        a = objective.for_solver(a, (counts[side], counts[1 - side]))
        self.entries = a.held
        self.counts = weight = counts[side]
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
        self.scales = np.ones(self.factor.k)
        self.scales[self.free] = objective.scales(k)
        self.prior: Prior | None = None
        self._shift: float | None = None

    def prior_ridge(self) -> Array:
        """The weight of each row's prior. A row without entries takes no part in the fit."""
        return np.where(self.counts > 0, self.ridge.astype(np.float64), 0)

    def shift(self, basis: Basis) -> float:
        """Adapt any prior, and give this rank's part of what it adds to the penalty. Collective."""
        if self.prior and self._shift is None:
            self._shift = self.prior.adapt(self.factor.values, basis.change[self.free])
        return self._shift or 0

    def solve_with_prior(self, solver: RowSolver, problems: RowProblems, basis: Basis) -> float:
        """As the solver does, but that the loss has the plain penalty. Collective."""
        assert self.prior is not None
        x = self.factor
        self.shift(basis)
        pull = x.blank()
        pull.assign(self.prior.pull(basis.change[self.free]))
        before = x.inner(pull)
        loss = solver(replace(problems, pull=pull.owned))
        self._shift = None
        return loss + 2 * (x.inner(pull) - before) / x.world.size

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

    def __init__(
        self,
        a: SparseMatrix,
        k: int,
        objective: Objective,
        solver: RowSolver,
        column_counts: Array | None = None,
    ) -> None:
        """If `a` has only some of a model's rows, give the owned columns' counts in the whole."""
        self.a = a
        self.k = k
        self.objective = objective
        self.solver = solver
        self.iteration = 0
        # Conjugate gradients keep each rank's copies of a factor's rows up to date as they go.
        self.has_ghosts = isinstance(solver, ConjugateGradients)
        self._are_ghosts_stale = True
        counts = counts_of(a) if column_counts is None else (a.row_counts(), column_counts)
        self.rows = Side(a.by_side(0), k, 0, objective, counts, self.has_ghosts)
        self.columns = Side(a.by_side(1), k, 1, objective, counts, self.has_ghosts)
        self.long_side = self.columns if a.shape[0] >= a.shape[1] else self.rows
        self.basis = Basis(self.rows.factor.k)
        # Balancing could raise a penalty that weighs rows unequally, unless rounding swamps that.
        is_negligible = objective.ridge(np.array(a.shape)).max() < float(np.finfo(a.dtype).eps)
        self.balancing = objective.is_implicit and (objective.reg_exponent == 0 or is_negligible)
        self.is_penalised = objective.reg > 0 or objective.l1 > 0

    def set_prior(self, side: int, make: Callable[[Array], Prior]) -> None:
        """Draw the rows (0) or the columns (1) towards make(ridge). That is for the CPU only."""
        chosen = (self.rows, self.columns)[side]
        chosen.prior = make(chosen.prior_ridge())
        self.balancing = False

    def start(self, seed: int, warm_start: WarmStart | None) -> None:
        x = self.rows.factor
        y = self.columns.factor.randomise((seed, 1), *self.start_range(), self.k)
        y.values[np.flatnonzero(self.columns.counts == 0), : self.k] = 0
        if warm_start:
            for number, side in enumerate((self.rows, self.columns)):
                side.factor.scale_columns(side.scales)
                warm_start.fill(number, side.factor.axis, side.arrays(side.factor.values))
                side.factor.scale_columns(1 / side.scales)
                if side.prior:
                    side.factor.values[np.ix_(side.counts == 0, side.free)] = 0
        elif self.objective.is_implicit:
            spectral_start(self.a, x, y, (self.rows.counts, self.columns.counts))

    def start_range(self) -> tuple[float, float]:
        """Between which numbers the column factors start. Collective."""
        spread = 1 if self.objective.is_implicit else moments(self.a)[1] / self.objective.unit
        size = 0.5 * math.sqrt(spread / self.k)
        return -size, size

    def half_step(self, updated: Side, fixed: Side) -> float:
        """Improve one factor given the other. Collective.

        Returns this rank's part of the objective, less the fixed factor's penalty and any `shift`.
        The rows are solved in the eigenbasis of the fixed factor's Gram matrix: there its product
        is a scaling, and so is the inverse of what a row's matrix would be if its entries fell at
        random.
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
        mean = self.objective.mean / self.objective.unit
        alpha_or_mean = self.objective.alpha if self.objective.is_implicit else mean
        systems = Systems(self.objective.is_implicit, alpha_or_mean, panel, diagonal)
        is_long = updated is self.long_side
        is_settled = self.iteration > _SETTLING
        relaxation = 1.0
        if self.objective.is_implicit and is_settled and not is_long:
            # After the first large moves the rows keep to one direction, so they are over-relaxed.
            relaxation = min(1 + 0.2 * (self.iteration - _SETTLING), 1.6)
        with x.world.clock("solve"):
            problems = RowProblems(
                updated.entries, systems, x, n, relaxation, is_long and is_settled
            )
            if updated.prior is None:
                return self.solver(problems)
            return updated.solve_with_prior(self.solver, problems, self.basis)

    def step(self) -> float:
        if self.has_ghosts and self._are_ghosts_stale:  # after the start, or a checkpoint
            self.rows.factor.refresh()
            self.columns.factor.refresh()
            self._are_ghosts_stale = False
        self.iteration += 1
        self.half_step(self.rows, self.columns)
        loss = self.half_step(self.columns, self.rows)
        loss += self.rows.penalty(self.basis)
        loss += self.rows.shift(self.basis) + self.columns.shift(self.basis)
        return self.rows.factor.world.sum(loss) * self.objective.unit**2

    def finish(self, objective: float) -> float:
        """Give each component equal norms in both factors, if nothing else has set its scale."""
        if not (self.balancing or self.is_penalised):
            self.basis.balance_components(self.rows.factor, self.columns.factor, self.k)
        return objective

    def solution(self) -> Solution:
        back = self.basis.turn_back()
        numbers = Numbers() if self.objective.is_implicit else Numbers(mean=self.objective.mean)
        solution = Solution({}, {}, numbers)
        for number, side in enumerate((self.rows, self.columns)):
            found = (solution.rows, solution.columns)[number]
            values = side.factor.times(back * side.scales).to_host()
            values[side.counts == 0] = 0  # and not what rounding has left of the ones
            if side.prior:
                side.shift(self.basis)
                scales = side.scales[side.free]
                found["priors"] = means = (side.prior.means() * scales).astype(values.dtype)
                values[np.ix_(side.counts == 0, side.free)] = means[side.counts == 0]
                solution.feature_weights[number] = side.prior.weights * scales
            found |= side.arrays(values)
        return solution
