"""What a recommender minimises, and the statistics of the data from which its defaults follow."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gridfactor.kernels import sparse
from gridfactor.kernels.arrays import Array
from gridfactor.matrix.sparse import SparseMatrix

type Counts = tuple[Array, Array]
"""How many entries each owned row has, and each owned column."""


def _log1p(x: Array) -> Array:
    """log(1 + x), with the sum's rounding made good. NumPy's own is not vectorised on AVX2."""
    if x.dtype != np.float32:
        return np.log1p(x)
    total = 1 + x
    logarithm: Array = np.log(total) - (total - 1 - x) / total
    return logarithm


@dataclass(frozen=True, kw_only=True)
class Objective:
    """A weighted squared error, + reg · Σ count^reg_exponent · ‖row‖² + l1 · Σ over both factors.

    With implicit feedback every cell counts. An entry's confidence is 1 + alpha·|r|, or given
    `epsilon` 1 + alpha·log(1 + |r| / epsilon), with alpha divided by the product of its row's and
    its column's counts to the power `count_exponent` (as in BM25, and in Steck, 2011). Otherwise
    only ratings count, less their `mean`. All this holds of ratings that are divided by `unit`.
    """

    is_implicit: bool = False
    alpha: float = 0.0
    epsilon: float | None = None
    count_exponent: float = 0.0
    mean: float = 0.0
    unit: float = 1.0
    has_biases: bool = False
    is_nonnegative: bool = False
    reg: float
    reg_exponent: float
    l1: float = 0.0

    @property
    def changes_values(self) -> bool:
        """Whether the solvers take other values than the matrix has."""
        return self.epsilon is not None or self.count_exponent != 0 or self.unit != 1

    def ridge(self, counts: Array) -> Array:
        """The weight of the penalty on rows with so many entries."""
        return self.reg * counts.astype(np.float64) ** self.reg_exponent

    def discount(self, counts: Array) -> Array:
        """What the entries of rows with so many are multiplied by."""
        discounts: Array = np.maximum(counts, 1.0) ** -self.count_exponent
        return discounts

    def strength(self, values: Array) -> Array:
        """What alpha multiplies, before any discount."""
        return np.abs(values) if self.epsilon is None else _log1p(np.abs(values) / self.epsilon)

    def scales(self, k: int) -> Array:
        """What takes a row's k factors and any bias back to the ratings' own unit."""
        scales = np.full(k + 1 if self.has_biases else k, self.unit)
        scales[:k] = math.sqrt(self.unit)
        return scales

    def for_solver(self, a: SparseMatrix, counts: Counts) -> SparseMatrix:
        """The matrix with the values that `kernels.cg` takes. Collective."""
        if not self.changes_values:
            return a
        pool = a.grid.pool
        given = a.stored
        values = np.empty_like(given)

        def convert(lo: int, hi: int) -> None:
            if self.is_implicit:
                np.copysign(self.strength(given[lo:hi]), given[lo:hi], out=values[lo:hi])
            else:
                np.divide(given[lo:hi], self.unit, out=values[lo:hi])

        pool.map(convert, pool.spans(len(values), 1))
        if self.count_exponent:
            by_row = a.rows.allgather(self.discount(counts[0]).astype(a.dtype))
            by_column = a.columns.allgather(self.discount(counts[1]).astype(a.dtype))
            block = a.block.indptr, a.block.indices, values
            spans = pool.spans_by_entries(a.block.indptr, 1)
            pool.map(sparse.scale, [(block, by_row, by_column, *span) for span in spans])
        return a.with_values(values)


def counts_of(a: SparseMatrix) -> Counts:
    """Collective."""
    return a.row_counts(), a.by_side(1).row_counts()


def occupied(a: SparseMatrix) -> tuple[int, int]:
    """How many rows have entries, and how many columns. Collective."""
    rows, columns = (a.grid.world.count(np.count_nonzero(counts)) for counts in counts_of(a))
    return rows, columns


def mean_of(a: SparseMatrix, function: Callable[[Array], Array]) -> float:
    """The mean of a function of the stored values. Collective."""

    def part(lo: int, hi: int) -> float:
        return float(function(a.stored[lo:hi]).sum(dtype=np.float64))

    parts = a.grid.pool.map(part, a.grid.pool.spans(len(a.stored), 1))
    return a.grid.world.sum(sum(parts)) / max(a.count(), 1)


def moments(a: SparseMatrix) -> tuple[float, float]:
    """The mean and standard deviation of the stored values. Collective."""
    mean = mean_of(a, np.asarray)
    return mean, math.sqrt(mean_of(a, lambda values: (values - np.float64(mean)) ** 2))
