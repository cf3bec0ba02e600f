"""All that the least-squares models ask of a matrix."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from gridfactor.grid.axis import Axis
from gridfactor.kernels.arrays import Array
from gridfactor.matrix.factor import Factor


class Operator(ABC):
    """An m × n matrix A on a grid, known through its products."""

    is_noisy = False
    """Whether `normal_equations` gives a new estimate at each call."""

    checkpoint_keys: ClassVar[Mapping[str, str]] = {}
    """The attributes that change as it is used."""

    def __init__(self, rows: Axis, columns: Axis, dtype: np.dtype) -> None:
        self.rows = rows
        self.columns = columns
        self.dtype = dtype
        self.grid = rows.grid
        self.shape = (rows.size, columns.size)
        self._rhs: Factor | None = None
        self.known_row_sums: Array | None = None

    @abstractmethod
    def transposed(self) -> Operator:
        """Aᵀ, on the same ranks. No entry leaves its rank."""

    @abstractmethod
    def squared_norm(self) -> float:
        """‖A‖². Collective."""

    @abstractmethod
    def work(self) -> float:
        """The cost of a product with one column, in dense multiply-adds. Collective."""

    @abstractmethod
    def multiply(self, f: Factor, out: Factor) -> Factor:
        """out = A·F. Collective."""

    def room_for(self, f: Factor) -> Factor:
        """Room for A·F, which the next product uses again."""
        if self._rhs is None or self._rhs.k != f.k:
            self._rhs = Factor(self.rows, f.k, self.dtype)
        return self._rhs

    def product(self, f: Factor) -> Factor:
        """A·F, in `room_for(f)`. Collective."""
        return self.multiply(f, self.room_for(f))

    def normal_equations(self, f: Factor) -> tuple[Array, Factor]:
        """FᵀF and `product(f)`, which define min ‖A − XFᵀ‖ over X. Collective."""
        return f.gram(), self.product(f)


class StoredMatrix(Operator):
    """A matrix of which each rank holds one block."""

    @property
    @abstractmethod
    def stored(self) -> Array:
        """This rank's values, flat."""

    @abstractmethod
    def _multiply_block(self, panel: Array, out: Array, k: int) -> None:
        """out = block · panel, both padded from k columns."""

    @abstractmethod
    def multiply_columns(self, places: Array, rows: Array, out: Array) -> None:
        """out = block[:, places] · rows."""

    @abstractmethod
    def transposed(self) -> StoredMatrix: ...

    @abstractmethod
    def scaled(self, by_row: Array, by_column: Array) -> StoredMatrix:
        """The matrix with its block's rows and columns scaled. This one may not be used again."""

    @abstractmethod
    def copy(self) -> StoredMatrix:
        """A matrix that can be `scaled` without using up this one."""

    @abstractmethod
    def take_rows(self, chosen: Array) -> StoredMatrix:
        """The rows that their owners have marked in `chosen`, each staying on its ranks."""

    def multiply(self, f: Factor, out: Factor) -> Factor:
        """out = A·F. Collective; allgathers n·k/C numbers and reduce-scatters m·k/R."""
        panel = self.columns.allgather(f.owned)
        partial = self.rows.panel_for(out.owned)
        with self.grid.clock("product"):
            self._multiply_block(panel, partial, f.k)
        self.rows.reduce_scatter(partial, out.owned)
        return out

    def count(self) -> int:
        """How many values are stored on all ranks. Collective."""
        return self.grid.world.count(len(self.stored))

    @abstractmethod
    def largest(self) -> float:
        """The largest value, or 0. Collective."""


def row_sums(a: Operator) -> Array:
    """The sum of each owned row. Collective."""
    if a.known_row_sums is not None:
        return a.known_row_sums
    ones = Factor(a.columns, 1, a.dtype)
    ones.values[:] = 1
    return a.product(ones).to_host()[:, 0].astype(np.float64)
