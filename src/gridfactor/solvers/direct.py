"""Least squares with a different system for each row, by its normal equations. For the CPU only."""

from dataclasses import dataclass

import numpy as np

from gridfactor.devices.cpu.sparse import CpuRowKernels, CpuRows
from gridfactor.devices.sparse import Part
from gridfactor.kernels import arrays, cholesky
from gridfactor.kernels.arrays import Array
from gridfactor.kernels.dense import band_tile
from gridfactor.kernels.simd import lanes
from gridfactor.solvers.rows import RowProblems

_BATCH_BYTES = 1 << 24  # of normal equations that are exchanged at a time


def _noise(dtype: np.dtype) -> float:
    return 4 * float(np.finfo(dtype).eps)


class Direct:
    """A solver that forms each row's matrix, and finds a correction to the last solution."""

    @property
    def descent(self) -> tuple[float, int] | None:
        """The (l1, sweeps) of coordinate descent, or None for a Cholesky factorisation."""
        return None

    def __call__(self, rows: RowProblems) -> float:
        assert isinstance(rows.entries, CpuRows)
        is_fused = rows.x.axis.group.size == 1 and rows.pull is None
        solve = self._whole_rows if is_fused else self._split_rows
        return solve(rows, rows.entries.row_kernels(rows.systems))

    def _whole_rows(self, rows: RowProblems, kernels: CpuRowKernels) -> float:
        """Form and solve each row while its entries are in the cache."""
        n = rows.unknowns
        width = rows.x.owned.shape[1]
        dtype = rows.x.owned.dtype
        problem = kernels.entries, rows.systems.panel, rows.systems.diagonal, rows.x.owned, n
        method = None if self.descent else _noise(dtype), self.descent

        def run(lo: int, hi: int) -> float:
            counts = width, max(cholesky.BATCH, width), 4
            matrix, ys, work = (arrays.zeros(count, width, dtype) for count in counts)
            room = matrix[None], ys, work
            return float(
                cholesky.solve(*problem, room, *method, lo, hi, lanes(width), *band_tile(dtype))
            )

        return sum(rows.x.pool.map(run, kernels.spans(n, by_row=n // 2)))

    def _split_rows(self, rows: RowProblems, kernels: CpuRowKernels) -> float:
        """Sum each row's residual and matrix at its owner, and solve it there. Collective."""
        x = rows.x
        n = rows.unknowns
        width = x.owned.shape[1]
        dtype = x.owned.dtype
        residuals = x.blank().owned
        partial = x.axis.panel_for(residuals)  # the same room: a row is read, then written
        loss = kernels.residuals(x.axis.allgather(x.owned), partial, Part.ALL)
        x.axis.reduce_scatter(partial, residuals)
        if rows.pull is not None:
            residuals += rows.pull
        loss += kernels.begin((x.owned, residuals, x.blank().owned, np.empty(len(x.owned))))

        def room(count: int) -> Array:
            return arrays.zeros(count * width, width, dtype).reshape(count, width, width)

        def form(lo: int, out: Array) -> None:
            ys = arrays.zeros(cholesky.BATCH, width, dtype)
            tiling = lanes(width), *band_tile(dtype)
            cholesky.form(kernels.entries, rows.systems.panel, lo, out, n, ys, *tiling)

        def correct(lo: int, matrices: Array) -> float:
            problem = matrices, rows.systems.diagonal, lo, x.owned, residuals[lo:], n
            if self.descent:
                return float(cholesky.descend(*problem, *self.descent, lanes(width)))
            work = arrays.zeros(4, width, dtype)
            return float(cholesky.correct(*problem, work, _noise(dtype), *band_tile(dtype)))

        # Each round takes a few rows from every owner's piece, so that all have work.
        group = x.axis.group
        starts = arrays.offsets(x.axis.counts)
        step = max(1, _BATCH_BYTES // (width * width * dtype.itemsize * group.size))
        partial = room(step * group.size)
        summed = room(step) if group.size > 1 else partial
        for top in range(0, x.axis.counts.max(), step):
            counts = np.clip(x.axis.counts - top, 0, step)
            places = arrays.offsets(counts)
            jobs = [
                (int(starts[owner]) + top + lo, partial[places[owner] + lo : places[owner] + hi])
                for owner in range(group.size)
                for lo, hi in x.pool.spans(int(counts[owner]), width * width)
            ]
            x.pool.map(form, jobs)
            mine = int(counts[group.rank])
            if group.size > 1:
                group.reduce_scatter(partial[: places[-1]], counts, summed[:mine])
            spans = x.pool.spans(mine, width * width)
            loss -= sum(x.pool.map(correct, [(top + lo, summed[lo:hi]) for lo, hi in spans]))
        return loss


class Cholesky(Direct):
    """The exact half-step of ALS (Hu, Koren and Volinsky, 2008).

    The solution is found as a correction, so its rounding does not stay. Short rows that are whole
    on one rank use the dual (Woodbury) form.
    """


@dataclass(frozen=True)
class NonnegativeSweeps(Direct):
    """HALS with a matrix for each row: coordinate descent over x ≥ 0, with l1·Σx added."""

    l1: float
    sweeps: int

    @property
    def descent(self) -> tuple[float, int]:
        return self.l1, self.sweeps
