"""Sparse products and conjugate gradients on a GPU."""

from collections.abc import Callable

import cupy
import numpy as np

from gridfactor.devices.sparse import Compressed, Part, RowKernels, SparseRows, State, Systems
from gridfactor.kernels.arrays import Array, offsets
from gridfactor.kernels.cuda import cg, entries
from gridfactor.kernels.cuda.entries import Sum
from gridfactor.kernels.cuda.jit import WARP

_SEGMENT = 512  # the most entries that one warp takes, so that no long row holds up the rest


class _Segments:
    """For `entries.summing`: the further segments of the long rows, then the first of each row."""

    def __init__(self, first: int, starts: Array, ends: Array) -> None:
        further = np.maximum(ends - starts - 1, 0) // _SEGMENT
        long_rows = np.flatnonzero(further)
        bounds = offsets(further[long_rows])
        self.spilled = int(bounds[-1])
        places = np.arange(self.spilled) - np.repeat(bounds[:-1], further[long_rows]) + 1
        rows = np.concatenate([np.repeat(long_rows, further[long_rows]), np.arange(len(starts))])
        starts = starts[rows]
        starts[: self.spilled] += places * _SEGMENT
        counts = np.minimum(ends[rows] - starts, _SEGMENT)
        self.count = len(rows)
        described = (first + rows).astype(np.int32), starts, counts.astype(np.int32)
        self.described = [cupy.asarray(array) for array in described]
        self.long_rows = cupy.asarray(first + long_rows)
        self.bounds = cupy.asarray(bounds)


class CudaRows(SparseRows):
    """The entries go to the GPU when they are first used."""

    def __init__(self, block: Compressed, owned: tuple[int, int], columns: int) -> None:
        super().__init__(block, owned, columns)
        self._entries: list[Array] = []
        self._segments: dict[tuple[Part, Part], _Segments] = {}

    def values_changed(self) -> None:
        self._entries = []

    def _segments_in(self, rows: Part, columns: Part) -> _Segments:
        if (rows, columns) not in self._segments:
            starts, ends = self.bounds(columns)
            if ends is None:
                ends = starts[1:]
                starts = starts[:-1]
            these = self.rows_in(rows)
            self._segments[rows, columns] = _Segments(these.start, starts[these], ends[these])
        return self._segments[rows, columns]

    def sum(
        self,
        kind: Sum,
        rows: Part,
        columns: Part,
        panel: Array,
        given: Array,
        out: Array,
        add: bool = False,
        is_implicit: bool = False,
        alpha_or_mean: float = 0.0,
    ) -> cupy.ndarray:
        """Write a sum over each row's entries to `out`. Returns each segment's loss, if any."""
        self._entries = self._entries or [cupy.asarray(self.indices), cupy.asarray(self.values)]
        segments = self._segments_in(rows, columns)
        dtype = panel.dtype
        width = 1 if kind is Sum.CURVATURE else panel.shape[1]
        spill = cupy.empty((segments.spilled, width), dtype)
        losses = cupy.empty(segments.count if kind is Sum.RESIDUAL else 0, np.float64)
        entries.summing(kind, is_implicit, dtype, panel.shape[1])(
            segments.count,
            *segments.described,
            segments.spilled,
            *self._entries,
            dtype.type(alpha_or_mean),
            panel,
            given,
            out,
            add,
            spill,
            losses,
        )
        warps = -(-len(segments.long_rows) * width // WARP)
        entries.add_spills(warps, segments.long_rows, segments.bounds, spill, out, width)
        return losses

    def multiply(
        self,
        rows: Part,
        columns: Part,
        panel: Array,
        out: Array,
        add: bool,
        transposed: SparseRows | None,
    ) -> None:
        self.sum(Sum.PRODUCT, rows, columns, panel, panel, out, add)

    def row_kernels(self, systems: Systems) -> RowKernels:
        return _CudaRowKernels(self, systems)


class _CudaRowKernels(RowKernels):
    """Whole rows too take their steps one by one, since that lets many warps share a long row."""

    def __init__(self, block: CudaRows, systems: Systems) -> None:
        self._block = block
        self._systems = systems

    def _over_entries(self, kind: Sum, given: Array, out: Array, rows: Part) -> cupy.ndarray:
        systems = self._systems
        return self._block.sum(
            kind,
            rows,
            Part.ALL,
            systems.panel,
            given,
            out,
            False,
            systems.is_implicit,
            systems.alpha_or_mean,
        )

    def _over_rows(self, kernel: Callable[..., None], state: State, *more: object) -> float:
        count, width = state[0].shape
        parts = cupy.empty(count, np.float64)
        systems = self._systems
        kernel(count, *systems.diagonal, *state, np.float64(systems.eps), parts, width, *more)
        return float(parts.sum())

    def residuals(self, xs: Array, out: Array, rows: Part) -> float:
        return float(self._over_entries(Sum.RESIDUAL, xs, out, rows).sum())

    def products(self, ps: Array, out: Array, rows: Part) -> None:
        self._over_entries(Sum.MATRIX_TIMES, ps, out, rows)

    def curvatures(self, ps: Array, out: Array, rows: Part) -> None:
        self._over_entries(Sum.CURVATURE, ps, out, rows)

    def begin(self, state: State) -> float:
        return self._over_rows(cg.begin, state)

    def advance(self, state: State, products: Array, moves: Array, relaxation: float) -> float:
        return self._over_rows(cg.advance, state, products, False, moves, np.float64(relaxation))

    def conclude(self, state: State, curvatures: Array, moves: Array, relaxation: float) -> float:
        return self._over_rows(cg.advance, state, curvatures, True, moves, np.float64(relaxation))

    def follow(self, xs: Array, ps: Array, moves: Array) -> None:
        xs += moves[:, None] * ps
