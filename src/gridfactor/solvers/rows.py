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
from gridfactor.matrix.block import spans_within
from gridfactor.matrix.factor import Factor

USUAL_STEPS = 3
_BATCH_BYTES = 1 << 24  # of normal equations that are exchanged at a time


@dataclass
class RowProblems:
    """The problems of one half-step, in the terms of `kernels.cg`.

    `x` holds the starting points and receives the solutions; its first `unknowns` columns change.
    Conjugate gradients move each row `reach` times as far as they otherwise would.
    `is_settled` says that the rows are long and near their solutions.
    """

    entries: tuple[Array, Array, Array, bool, Any]
    panel: Array
    diagonal: tuple[Array, Array, Array]
    x: Factor
    unknowns: int
    reach: float = 1.0
    is_settled: bool = False

    def __post_init__(self) -> None:
        self.axis, self.team = self.x.axis, self.x.team
        self.width = lanes(self.panel.shape[1])
        self.eps = float(np.finfo(self.panel.dtype).eps)
        self.tile = band_tile(self.panel.dtype)

    def spans(self, passes: int, by_row: int = 8, rows: slice = slice(0, None)) -> list[Span]:
        """Runs of rows, for about that many passes over the entries and `by_row` more for a row."""
        cost = passes * (16 + self.panel.shape[1])
        return spans_within(self.team, self.entries[0], rows, cost, by_row)

    def over_entries(
        self, kernel: Callable[..., float], given: Array, out: Array, rows: slice
    ) -> float:
        """Run a kernel that sums over this block's entries in some rows of the panel."""
        arguments = self.entries, self.panel, given, out
        runs = [(*arguments, *span, self.width) for span in self.spans(1, rows=rows)]
        return float(sum(self.team.map(kernel, runs)))

    def over_rows(self, kernel: Callable[..., float], *arguments: Any) -> float:
        """Run a kernel on the owned rows."""

        def run(lo: int, hi: int) -> float:
            return kernel(self.diagonal, *arguments, 16 * self.eps, lo, hi, self.width)

        return float(sum(self.team.map(run, self.x.spans)))


RowSolver = Callable[[RowProblems], float]
"""Improves `x`, and returns this rank's part of the loss after that. Collective."""


@dataclass(frozen=True)
class ConjugateGradients:
    """Preconditioned steps from the last solution: `steps`, or by default three or one.

    The preconditioner is what a row's matrix would be if its entries fell at random. For a long row
    that is so near the truth that one step does almost what three do.
    """

    steps: int | None = None

    def __call__(self, rows: RowProblems) -> float:
        x, steps = rows.x, self.steps or USUAL_STEPS
        if self.steps is None and rows.is_settled:
            steps = 1
            rows.reach = 1.2  # a single step falls short
        if rows.axis.group.size == 1:
            problem = rows.entries, rows.panel, rows.diagonal, x.owned
            how = steps, rows.reach, 16 * rows.eps
            runs = [(*problem, *how, *span, rows.width) for span in rows.spans(steps + 1)]
            return sum(rows.team.map(cg.solve, runs))
        return self._on_split_rows(rows, steps)

    def _on_split_rows(self, rows: RowProblems, steps: int) -> float:
        """Each step exchanges a panel twice, and work on the owned rows goes on meanwhile.

        `x` has ghosts. They follow their rows from the directions and the steps' lengths.
        """
        axis, x = rows.axis, rows.x
        owned, ghosts = slice(0, len(x.owned)), slice(len(x.owned), len(x.panel))
        r, p = x.room("residuals"), x.room("directions")
        loss = rows.over_entries(cg.residuals, x.panel, r, ghosts)
        with axis.summing(r, r):
            loss += rows.over_entries(cg.residuals, x.panel, r, owned)
        state = x.owned, r, p, np.empty(len(x.owned))
        loss += rows.over_rows(cg.begin, state)
        moves = np.empty(len(x.panel), x.panel.dtype)
        for step in range(1, steps + 1):
            if step < steps:
                measure, move, sums = cg.products, cg.advance, x.room("products")
            else:
                measure, move, sums = cg.curvatures, cg.conclude, np.empty_like(moves)
            with axis.fetching(p, p):
                rows.over_entries(measure, p, sums, owned)
            rows.over_entries(measure, p, sums, ghosts)
            axis.reduce_scatter(sums, sums[owned])
            loss -= rows.over_rows(move, state, sums, moves, rows.reach)
            with axis.fetching(moves, moves):
                pass
            copies = x.panel[ghosts], p[ghosts], moves[ghosts]
            spans = rows.team.spans(len(copies[0]), x.panel.shape[1])
            rows.team.map(cg.follow, [(*copies, *span, rows.width) for span in spans])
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
        partial = rows.axis.panel_for(residuals.owned)  # the same room: a row is read, then written
        loss = rows.over_entries(
            cg.residuals, rows.axis.allgather(x.owned), partial, slice(0, None)
        )
        rows.axis.reduce_scatter(partial, residuals.owned)
        state = x.owned, residuals.owned, x.blank().owned, np.empty(len(x.owned))
        loss += rows.over_rows(cg.begin, state)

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
