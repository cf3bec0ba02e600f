"""What a device does with a block of a sparse matrix."""

import enum
import functools
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from gridfactor.kernels import sparse
from gridfactor.kernels.arrays import Array

type Compressed = tuple[Array, Array, Array]
"""(indptr, indices, values) on the host."""

type State = tuple[Array, Array, Array, Array]
"""Each owned row's solution, residual, direction, and the rᵀz at which it stops."""


class Part(enum.Enum):
    """Of a panel. The first two are for one that begins with the owned rows."""

    OWNED = enum.auto()
    GHOSTS = enum.auto()
    ALL = enum.auto()

    def of(self, owned: int, count: int) -> slice:
        """These rows of a panel with `count` in all."""
        return slice(owned if self is Part.GHOSTS else 0, owned if self is Part.OWNED else count)


class SparseRows(ABC):
    """A block by its sorted rows. Each row's entries in owned columns come before the others."""

    def __init__(self, block: Compressed, owned: tuple[int, int], columns: int) -> None:
        self.indptr, self.indices, self.values = block
        self.shape = len(self.indptr) - 1, columns
        self.owned = owned

    def rows_in(self, part: Part) -> slice:
        """The rows of this part."""
        return part.of(self.owned[0], self.shape[0])

    @functools.cached_property
    def _middles(self) -> Array:
        middles = np.empty(self.shape[0], np.int64)
        sparse.find_column((self.indptr, self.indices, self.values), self.owned[1], middles)
        return middles

    def bounds(self, columns: Part) -> tuple[Array, Array | None]:
        """Where each row's entries in these columns start and end, or for all (indptr, None)."""
        if columns is Part.ALL or (columns is Part.OWNED and self.owned[1] == self.shape[1]):
            return self.indptr, None
        if columns is Part.OWNED:
            return self.indptr[:-1], self._middles
        return self._middles, self.indptr[1:]

    @abstractmethod
    def values_changed(self) -> None:
        """Note that the host has changed the values."""

    @abstractmethod
    def multiply(
        self,
        rows: Part,
        columns: Part,
        panel: Array,
        out: Array,
        add: bool,
        transposed: SparseRows | None,
    ) -> None:
        """Set or add to some rows of `out` the product of these parts of the block and the panel.

        `transposed` is the same block by its columns, if that is at hand.
        """

    @abstractmethod
    def row_kernels(self, systems: Systems) -> RowKernels:
        """Conjugate gradients on the least-squares problem of each row."""


@dataclass(frozen=True)
class Systems:
    """What defines each row's problem beside its entries, in the terms of `kernels.cg`."""

    is_implicit: bool
    alpha_or_mean: float
    panel: Array
    diagonal: tuple[Array, Array, Array]

    @property
    def eps(self) -> float:
        """The relative size under which a residual is only rounding."""
        return 16 * float(np.finfo(self.panel.dtype).eps)


class RowKernels(ABC):
    """The kernels of `kernels.cg`, on all rows of a part, or given a `State` on the owned ones."""

    def solve(self, xs: Array, pulls: Array | None, steps: int, relaxation: float) -> float | None:
        """All steps on whole rows, and the loss; or None, if they are to be taken one by one."""
        return None

    @abstractmethod
    def residuals(self, xs: Array, out: Array, rows: Part) -> float:
        """Write the entries' part of each residual, and return their part of the loss."""

    @abstractmethod
    def products(self, ps: Array, out: Array, rows: Part) -> None:
        """Write the entries' part of each row's matrix times its direction."""

    @abstractmethod
    def curvatures(self, ps: Array, out: Array, rows: Part) -> None:
        """Write the entries' part of the curvature along each row's direction."""

    @abstractmethod
    def begin(self, state: State) -> float:
        """Complete the residuals and set the first directions. Returns Σ xᵀDx."""

    @abstractmethod
    def advance(self, state: State, products: Array, moves: Array, relaxation: float) -> float:
        """Take one step on each row, and write how far it moved. Returns the fall in the loss."""

    @abstractmethod
    def conclude(self, state: State, curvatures: Array, moves: Array, relaxation: float) -> float:
        """`advance` for the last step."""

    @abstractmethod
    def follow(self, xs: Array, ps: Array, moves: Array) -> None:
        """Move copies of rows as their owners have moved them."""
