"""A dense matrix on the grid."""

import numpy as np

from gridfactor.grid.axis import Axis
from gridfactor.grid.grid import Grid
from gridfactor.grid.pieces import cut
from gridfactor.kernels import dense
from gridfactor.kernels.arrays import Array
from gridfactor.matrix.operator import StoredMatrix
from gridfactor.matrix.table import Table


class DenseMatrix(StoredMatrix):
    """The block is `array`, or with `flipped` its transpose, scaled by any `scales` on each side.

    `array` may be the caller's own, and is never changed. `held` is the same on the device.
    """

    def __init__(
        self,
        rows: Axis,
        columns: Axis,
        array: Array,
        flipped: bool = False,
        scales: tuple[Array, Array] | None = None,
        held: Array | None = None,
    ) -> None:
        super().__init__(rows, columns, array.dtype)
        self.array = array
        self.flipped = flipped
        self.scales = scales
        self._held = self.grid.device.put(array) if held is None else held
        self._surveyed: tuple[float, float] | None = None

    @classmethod
    def from_table(cls, grid: Grid, table: Table) -> DenseMatrix:
        """Read this rank's block. Collective."""
        rows, columns = (Axis(grid, side, cut(table.shape[side], grid)) for side in (0, 1))
        return cls(rows, columns, table.block(rows, columns))

    @property
    def stored(self) -> Array:
        return self.array.ravel()

    def transposed(self) -> DenseMatrix:
        return DenseMatrix(
            self.columns,
            self.rows,
            self.array,
            flipped=not self.flipped,
            scales=self.scales[::-1] if self.scales else None,
            held=self._held,
        )

    def work(self) -> float:
        return self.shape[0] * self.shape[1]

    def _survey(self) -> tuple[float, float]:
        """‖A‖² and the largest value, from one pass. Collective."""
        if self._surveyed is None:
            a = self.array
            world = self.grid.world
            scales = self.scales[::-1] if self.scales and self.flipped else self.scales
            down, across = scales or (np.ones(len(a), a.dtype), np.ones(a.shape[1], a.dtype))
            parts = self.grid.pool.map(
                lambda lo, hi: dense.survey(a[lo:hi], down[lo:hi], across, np.zeros_like(across)),
                self.grid.pool.spans(len(a), a.shape[1] // 4),
            )
            squares, largest = np.array([(0.0, 0.0), *parts]).T
            self._surveyed = (world.sum(squares.sum()), world.max(largest.max()))
        return self._surveyed

    def squared_norm(self) -> float:
        return self._survey()[0]

    def largest(self) -> float:
        return self._survey()[1]

    def multiply_columns(self, places: Array, rows: Array, out: Array) -> None:
        part = self.array.take(places, axis=0 if self.flipped else 1)
        scales = (self.scales[0], self.scales[1][places]) if self.scales else None
        chosen = DenseMatrix(self.rows, self.columns, part, flipped=self.flipped, scales=scales)
        chosen._multiply_block(rows, out, rows.shape[1])

    def _multiply_block(self, panel: Array, out: Array, k: int) -> None:
        device = self.grid.device
        if self.scales:
            panel = panel * device.put(self.scales[1])[:, None]
        device.dense_product(self._held, self.flipped, panel, out, k)
        if self.scales:
            out *= device.put(self.scales[0])[:, None]

    def scaled(self, by_row: Array, by_column: Array) -> DenseMatrix:
        if self.scales:
            by_row = by_row * self.scales[0]
            by_column = by_column * self.scales[1]
        return DenseMatrix(
            self.rows,
            self.columns,
            self.array,
            flipped=self.flipped,
            scales=(by_row, by_column),
            held=self._held,
        )

    def copy(self) -> DenseMatrix:
        return self

    def take_rows(self, chosen: Array) -> DenseMatrix:
        assert self.scales is None
        rows, places = self.rows.only(chosen)
        array = self.array.take(places, axis=1 if self.flipped else 0)
        return DenseMatrix(rows, self.columns, array, flipped=self.flipped)
