"""Least squares with a different system for each row, by forming its matrix. For the CPU only."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from gridfactor.devices.cpu.sparse import CpuRowKernels, CpuRows
from gridfactor.devices.sparse import Part
from gridfactor.kernels import arrays, cholesky
from gridfactor.kernels.arrays import Array
from gridfactor.kernels.dense import band_tile
from gridfactor.kernels.simd import lanes
from gridfactor.solvers.rows import RowProblems

_BATCH_BYTES = 1 << 24  # of normal equations that are exchanged at a time


def _kernels(rows: RowProblems) -> CpuRowKernels:
    assert isinstance(rows.entries, CpuRows)
    return rows.entries.row_kernels(rows.systems)


def _noise(dtype: np.dtype) -> float:
    return 4 * float(np.finfo(dtype).eps)


class Direct(ABC):
    """A solver that forms each row's matrix, and finds a correction to the last solution."""

    @abstractmethod
    def correct(self, panel: Array, problem: tuple[Any, ...]) -> float:
        """Update some rows, given the first arguments of `cholesky.correct`. Returns the gain."""

    def __call__(self, rows: RowProblems) -> float:
        x = rows.x
        n = rows.unknowns
        width = x.owned.shape[1]
        dtype = x.owned.dtype
        kernels = _kernels(rows)
        panel = rows.systems.panel
        diagonal = rows.systems.diagonal
        residuals = x.blank()
        partial = x.axis.panel_for(residuals.owned)  # the same room: a row is read, then written
        loss = kernels.residuals(x.axis.allgather(x.owned), partial, Part.ALL)
        x.axis.reduce_scatter(partial, residuals.owned)
        state = x.owned, residuals.owned, x.blank().owned, np.empty(len(x.owned))
        loss += kernels.begin(state)

        def room(count: int) -> Array:
            return arrays.zeros(count * width, width, dtype).reshape(count, width, width)

        def form(lo: int, out: Array) -> None:
            ys = arrays.zeros(cholesky.BATCH, width, dtype)
            cholesky.form(kernels.entries, panel, lo, out, n, ys, lanes(width), *band_tile(dtype))

        def correct(lo: int, matrices: Array) -> float:
            return self.correct(panel, (matrices, diagonal, lo, x.owned, residuals.owned, n))

        def whole_rows(lo: int, hi: int) -> float:
            matrices = room(max(1, (1 << 17) // width**2))
            gain = 0.0
            for top in range(lo, hi, len(matrices)):
                form(top, matrices[: hi - top])
                gain += correct(top, matrices[: hi - top])
            return gain

        group = x.axis.group
        pool = x.pool
        if group.size == 1:
            return loss - sum(pool.map(whole_rows, kernels.spans(n, by_row=n)))
        # Each round takes a few rows from every owner's piece, so that all have work.
        sizes = x.axis.counts
        starts = arrays.offsets(x.axis.counts)
        step = max(1, _BATCH_BYTES // (width * width * dtype.itemsize * group.size))
        partial = room(step * group.size)
        summed = room(step)
        for top in range(0, sizes.max(), step):
            counts = np.clip(sizes - top, 0, step)
            places = arrays.offsets(counts)
            pool.map(
                form,
                [
                    (
                        int(starts[owner]) + top + lo,
                        partial[places[owner] + lo : places[owner] + hi],
                    )
                    for owner in range(group.size)
                    for lo, hi in pool.spans(int(counts[owner]), width * width)
                ],
            )
            mine = int(counts[group.rank])
            group.reduce_scatter(partial[: places[-1]], counts, summed[:mine])
            spans = pool.spans(mine, width * width)
            loss -= sum(pool.map(correct, [(top + lo, summed[lo:hi]) for lo, hi in spans]))
        return loss


class Cholesky(Direct):
    """The exact solution. Being found as a correction, its rounding does not stay."""

    def __call__(self, rows: RowProblems) -> float:
        if rows.x.axis.group.size > 1:
            return super().__call__(rows)
        panel = rows.systems.panel
        kernels = _kernels(rows)
        n = rows.unknowns
        width = panel.shape[1]
        dtype = panel.dtype

        def run(lo: int, hi: int) -> float:
            matrix, *room = (
                arrays.zeros(count, width, dtype)
                for count in (width, max(cholesky.BATCH, width), 4)
            )
            problem = (
                kernels.entries,
                panel,
                rows.systems.diagonal,
                rows.x.owned,
                n,
                (matrix[None], *room),
            )
            return float(
                cholesky.solve(*problem, _noise(dtype), lo, hi, lanes(width), *band_tile(dtype))
            )

        return sum(rows.x.pool.map(run, kernels.spans(n, by_row=n // 2)))

    def correct(self, panel: Array, problem: tuple[Any, ...]) -> float:
        work = arrays.zeros(4, panel.shape[1], panel.dtype)
        return float(cholesky.correct(*problem, work, _noise(panel.dtype), *band_tile(panel.dtype)))


@dataclass(frozen=True)
class NonnegativeSweeps(Direct):
    """HALS with a matrix for each row: coordinate descent over x ≥ 0, with l1·Σx added."""

    l1: float
    sweeps: int

    def correct(self, panel: Array, problem: tuple[Any, ...]) -> float:
        return float(cholesky.descend(*problem, self.l1, self.sweeps, lanes(panel.shape[1])))
