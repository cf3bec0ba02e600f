"""Least squares with a different system for each row, by conjugate gradients or directly.

The arithmetic is in `kernels.cg` and `kernels.cholesky`. Where rows are split over ranks, each
sum over a row's entries is followed by a reduce-scatter to the row's owner.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gridfactor.grid.team import Span
from gridfactor.kernels import arrays, cg, cholesky
from gridfactor.kernels.arrays import Array
from gridfactor.kernels.dense import band_tile
from gridfactor.kernels.simd import lanes
from gridfactor.matrix.factor import Factor

_BATCH_BYTES = 1 << 24  # of normal equations that are exchanged at a time


@dataclass
class RowProblems:
    """The problems of one half-step, in the terms of `kernels.cg`.

    `x` holds the starting points and receives the solutions; its first `unknowns` columns change.
    Conjugate gradients move each row `reach` times as far as they otherwise would.
    """

    entries: tuple[Array, Array, Array, bool, Any]
    panel: Array
    diagonal: tuple[Array, Array, Array]
    x: Factor
    unknowns: int
    reach: float = 1.0

    def __post_init__(self) -> None:
        self.axis, self.team = self.x.axis, self.x.team
        self.width = lanes(self.panel.shape[1])
        self.eps = float(np.finfo(self.panel.dtype).eps)
        self.tile = band_tile(self.panel.dtype)

    def spans(self, passes: int, by_row: int = 8) -> list[Span]:
        """Runs of rows, for about that many passes over the entries and `by_row` more for a row."""
        cost = passes * (16 + self.panel.shape[1])
        return self.team.spans_by_entries(self.entries[0], cost, by_row=by_row)

    def over_entries(self, kernel: Callable[..., float], given: Factor, out: Factor) -> float:
        """Run a kernel that sums over each row's entries. Collective; exchanges a panel twice."""
        arguments = self.entries, self.panel, self.axis.allgather(given.owned)
        partial = self.axis.panel_for(out.owned)  # the same room: a row is read, then written
        parts = self.team.map(
            lambda *span: kernel(*arguments, partial, *span, self.width), self.spans(1)
        )
        self.axis.reduce_scatter(partial, out.owned)
        return float(sum(parts))

    def over_rows(self, kernel: Callable[..., float], *arguments: Any) -> float:
        """Run a kernel on the owned rows."""

        def run(lo: int, hi: int) -> float:
            return kernel(self.diagonal, *arguments, 16 * self.eps, lo, hi, self.width)

        return float(sum(self.team.map(run, self.x.spans)))

    def begin(self, r: Factor, p: Factor) -> tuple[float, tuple[Array, ...]]:
        """Set the residuals and first directions. Returns the loss and the kernels' state."""
        state = self.x.owned, r.owned, p.owned, np.empty(len(r.owned))
        loss = self.over_entries(cg.residuals, self.x, r)
        return loss + self.over_rows(cg.begin, state), state


RowSolver = Callable[[RowProblems], float]
"""Improves `x`, and returns this rank's part of the loss after that. Collective."""


@dataclass(frozen=True)
class ConjugateGradients:
    """A few preconditioned steps from the last solution."""

    steps: int

    def __call__(self, rows: RowProblems) -> float:
        x = rows.x
        if rows.axis.group.size == 1:
            problem = rows.entries, rows.panel, rows.diagonal, x.owned
            how = self.steps, rows.reach, 16 * rows.eps
            runs = [(*problem, *how, *span, rows.width) for span in rows.spans(self.steps + 1)]
            return sum(rows.team.map(cg.solve, runs))
        p, q = x.blank(), x.blank()
        loss, state = rows.begin(x.blank(), p)
        for _ in range(self.steps):
            rows.over_entries(cg.products, p, q)
            loss -= rows.over_rows(cg.advance, state, q.owned, rows.reach)
        return loss


class Direct(ABC):
    """A solver that forms each row's matrix, and finds a correction to the last solution."""

    @abstractmethod
    def correct(self, rows: RowProblems, problem: tuple[Any, ...]) -> float:
        """Update some rows, given the first arguments of `cholesky.correct`. Returns the gain."""

    def __call__(self, rows: RowProblems) -> float:
        x, n = rows.x, rows.unknowns
        width, dtype, tile = x.owned.shape[1], x.owned.dtype, rows.tile
        residuals = x.blank()
        loss, _ = rows.begin(residuals, x.blank())

        def room(count: int) -> Array:
            return arrays.zeros(count * width, width, dtype).reshape(count, width, width)

        def form(lo: int, out: Array) -> None:
            ys = arrays.zeros(cholesky.BATCH, width, dtype)
            cholesky.form(rows.entries, rows.panel, lo, out, n, ys, rows.width, *tile)

        def correct(lo: int, matrices: Array) -> float:
            return self.correct(rows, (matrices, rows.diagonal, lo, x.owned, residuals.owned, n))

        def whole_rows(lo: int, hi: int) -> float:
            matrices, gain = room(max(1, (1 << 17) // width**2)), 0.0
            for top in range(lo, hi, len(matrices)):
                form(top, matrices[: hi - top])
                gain += correct(top, matrices[: hi - top])
            return gain

        group, team = rows.axis.group, rows.team
        if group.size == 1:
            return loss - sum(team.map(whole_rows, rows.spans(n, by_row=n)))
        # Each round takes a few rows from every owner's piece, so that all have work.
        sizes, starts = rows.axis.counts, arrays.offsets(rows.axis.counts)
        step = max(1, _BATCH_BYTES // (width * width * dtype.itemsize * group.size))
        partial, summed = room(step * group.size), room(step)
        for top in range(0, sizes.max(), step):
            counts = np.clip(sizes - top, 0, step)
            places = arrays.offsets(counts)
            team.map(
                form,
                [
                    (
                        int(starts[owner]) + top + lo,
                        partial[places[owner] + lo : places[owner] + hi],
                    )
                    for owner in range(group.size)
                    for lo, hi in team.spans(int(counts[owner]), width * width)
                ],
            )
            mine = int(counts[group.rank])
            group.reduce_scatter(partial[: places[-1]], counts, summed[:mine])
            spans = team.spans(mine, width * width)
            loss -= sum(team.map(correct, [(top + lo, summed[lo:hi]) for lo, hi in spans]))
        return loss


class Cholesky(Direct):
    """The exact solution. Being found as a correction, its rounding does not stay."""

    def __call__(self, rows: RowProblems) -> float:
        if rows.axis.group.size > 1:
            return super().__call__(rows)
        width, dtype, n = rows.panel.shape[1], rows.panel.dtype, rows.unknowns

        def run(lo: int, hi: int) -> float:
            matrix, *room = (
                arrays.zeros(count, width, dtype)
                for count in (width, max(cholesky.BATCH, width), 4)
            )
            problem = (
                rows.entries,
                rows.panel,
                rows.diagonal,
                rows.x.owned,
                n,
                (matrix[None], *room),
            )
            return float(cholesky.solve(*problem, 4 * rows.eps, lo, hi, rows.width, *rows.tile))

        return sum(rows.team.map(run, rows.spans(n, by_row=n // 2)))

    def correct(self, rows: RowProblems, problem: tuple[Any, ...]) -> float:
        work = arrays.zeros(4, rows.panel.shape[1], rows.panel.dtype)
        return float(cholesky.correct(*problem, work, 4 * rows.eps, *rows.tile))


@dataclass(frozen=True)
class NonnegativeSweeps(Direct):
    """HALS with a matrix for each row: coordinate descent over x ≥ 0, with l1·Σx added."""

    l1: float
    sweeps: int

    def correct(self, rows: RowProblems, problem: tuple[Any, ...]) -> float:
        return float(cholesky.descend(*problem, self.l1, self.sweeps, rows.width))
