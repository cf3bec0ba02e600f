"""Alternating least squares for implicit and explicit feedback.

With biases, a row of X is (factors, bias, 1) and a row of Y is (factors, 1, bias), so that a
prediction is one inner product and each half-step holds one column fixed.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gridfactor.kernels import arrays, sparse
from gridfactor.kernels.arrays import Array
from gridfactor.matrix.factor import Factor
from gridfactor.matrix.sparse import SparseMatrix
from gridfactor.models.loop import Model, Solution
from gridfactor.models.start import Earlier
from gridfactor.solvers.rows import RowProblems, RowSolver


@dataclass(frozen=True)
class Feedback:
    """How an entry counts: `encode` writes values in the form that `kernels.cg` takes."""

    implicit: bool
    encode: Callable[[Array, Array], object]
    biases: bool = False
    mean: float = 0.0


def _strength(values: Array, epsilon: float | None) -> Array:
    return np.abs(values) if epsilon is None else np.log1p(np.abs(values) / epsilon)


def mean_strength(a: SparseMatrix, epsilon: float | None) -> float:
    """The mean over the entries of what alpha multiplies. Collective."""

    def part(lo: int, hi: int) -> float:
        return float(_strength(a.stored[lo:hi], epsilon).sum(dtype=np.float64))

    parts = a.grid.team.map(part, a.grid.team.spans(len(a.stored), 1))
    return float(a.grid.world.allreduce(float(sum(parts)))) / a.count()


def implicit_feedback(alpha: float, epsilon: float | None) -> Feedback:
    """Confidence 1 + alpha·|r|, or given `epsilon` 1 + alpha·log(1 + |r| / epsilon)."""

    def encode(values: Array, out: Array) -> None:
        np.copysign(1 + alpha * _strength(values, epsilon), values, out=out)

    return Feedback(True, encode)


def explicit_feedback(mean: float, biases: bool) -> Feedback:
    """Ratings, as departures from `mean`."""
    return Feedback(False, lambda values, out: np.subtract(values, mean, out=out), biases, mean)


class Side:
    """One factor, and the entries by its rows."""

    kept = ("factor",)

    def __init__(
        self, a: SparseMatrix, k: int, side: int, feedback: Feedback, reg: float, exponent: float
    ) -> None:
        team, (indptr, indices, values) = a.grid.team, a.block
        encoded = np.empty_like(values)
        team.map(
            feedback.encode,
            [(values[lo:hi], encoded[lo:hi]) for lo, hi in team.spans(len(values), 1)],
        )
        self.entries = indptr, indices, encoded, feedback.implicit
        self.counts = weight = a.row_counts()
        if feedback.implicit:
            sums = np.zeros(len(indptr) - 1)
            spans = team.spans_by_entries(indptr, 1)
            team.map(lambda *span: sparse.absolute_row_sums(self.entries[:3], sums, *span), spans)
            weight = np.maximum(a.sum_by_row(sums) - self.counts, 0)
        self.weight = (weight / a.shape[1]).astype(a.dtype)
        self.ridge = (reg * self.counts.astype(np.float64) ** exponent).astype(a.dtype)
        self.factor = Factor(a.rows, k + 2 * feedback.biases, a.dtype)
        self.rotated = self.factor.blank()
        self.free = np.arange(k)
        if feedback.biases:
            self.free = np.append(self.free, k + side)
            self.factor.values[:, k + 1 - side] = 1

    def arrays(self) -> dict[str, Array]:
        """Views of the owned factors and biases."""
        values, held = self.factor.values, self.factor.k - len(self.free)
        biases = {"biases": values[:, self.free[-1]]} if held else {}
        return {"factors": values[:, : self.factor.k - 2 * held]} | biases

    def penalty(self) -> float:
        """This rank's part of the factor's penalty."""
        held = self.factor.k - len(self.free)

        def part(lo: int, hi: int) -> float:
            rows = self.factor.values[lo:hi]
            squares = np.einsum("ij,ij->i", rows, rows, dtype=np.float64 if held else None)
            return float((squares - held) @ self.ridge[lo:hi].astype(np.float64))

        return sum(self.factor.team.map(part, self.factor.spans))


class Als(Model):
    """Minimises the feedback's loss + reg · Σ count^exponent · ‖row‖² over both factors' rows."""

    kept = "rows", "columns"

    def __init__(
        self,
        a: SparseMatrix,
        k: int,
        feedback: Feedback,
        reg: float,
        exponent: float,
        solver: RowSolver,
        seed: int,
        earlier: Earlier | None = None,
    ) -> None:
        self.feedback, self.solver = feedback, solver
        self.rows = Side(a, k, 0, feedback, reg, exponent)
        self.columns = Side(a.transposed(), k, 1, feedback, reg, exponent)
        start = Factor(a.columns, k, a.dtype).randomise((seed, 1), *self.start_range(a, k)).values
        self.columns.factor.values[:, :k] = start * (self.columns.counts > 0)[:, None]
        if earlier:
            earlier.fill(0, a.rows, self.rows.arrays())
            earlier.fill(1, a.columns, self.columns.arrays())

    def start_range(self, a: SparseMatrix, k: int) -> tuple[float, float]:
        """Between which numbers the column factors start. Collective."""
        size = 0.5 * math.sqrt((1 if self.feedback.implicit else moments(a)[1]) / k)
        return -size, size

    def half_step(self, updated: Side, fixed: Side) -> float:
        """Improve one factor given the other. Collective.

        Returns this rank's part of the objective, less the fixed factor's penalty. The rows are
        solved in the eigenbasis of the fixed factor's Gram matrix: there its product is a scaling,
        and so is the inverse of what a row's matrix would be if its entries fell at random.
        """
        x, y, free = updated.factor, fixed.factor, updated.free
        n, dtype, implicit = len(free), x.owned.dtype, updated.entries[3]
        gram = np.nan_to_num(y.gram())  # an overflow is reported from the objective
        eigenvalues, eigenvectors = np.linalg.eigh(gram[np.ix_(free, free)])
        basis = np.zeros((x.k, x.k))
        basis[free, :n] = eigenvectors
        basis[np.setdiff1d(np.arange(x.k), free), n:] = 1
        spectrum = arrays.zeros(3, x.k, dtype)
        floored = np.maximum(eigenvalues, 0) + np.finfo(dtype).eps * eigenvalues[-1]
        spectrum[0, :n], spectrum[1, :n], spectrum[2, :n] = implicit * floored, floored, 1

        with x.world.clock("rotate"):
            y.times(basis, out=fixed.rotated)
            x.times(basis, out=updated.rotated)
        panel = y.axis.allgather(fixed.rotated.owned)
        diagonal = spectrum, updated.ridge, updated.weight
        with x.world.clock("solve"):
            loss = self.solver(RowProblems(updated.entries, panel, diagonal, updated.rotated, n))
        with x.world.clock("rotate"):
            updated.rotated.times(basis.T, out=x)
        return loss

    def step(self) -> float:
        self.half_step(self.rows, self.columns)
        loss = self.half_step(self.columns, self.rows)
        return float(self.rows.factor.world.allreduce(loss + self.rows.penalty()))

    def solution(self) -> Solution:
        numbers = {} if self.feedback.implicit else {"mean": self.feedback.mean}
        return Solution(self.rows.arrays(), self.columns.arrays(), numbers)


def moments(a: SparseMatrix) -> tuple[float, float]:
    """The mean and standard deviation of the stored values. Collective."""
    count = max(a.count(), 1)
    mean = float(a.grid.world.allreduce(a.stored.sum(dtype=np.float64))) / count
    return mean, math.sqrt(max(a.squared_norm() / count - mean * mean, 0))
