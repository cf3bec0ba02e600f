"""A number that tells one matrix from another, whatever the grid and the order of its entries."""

from collections.abc import Iterable

import numpy as np

from gridfactor.grid.grid import Grid
from gridfactor.kernels.arrays import Array
from gridfactor.kernels.random import digest
from gridfactor.matrix.block import look_up
from gridfactor.matrix.dense import DenseMatrix
from gridfactor.matrix.operator import StoredMatrix
from gridfactor.matrix.source import Batch
from gridfactor.matrix.sparse import SparseMatrix


def _part(rows: Array, columns: Array, values: Array) -> int:
    return int(
        digest(rows, columns, np.require(values.ravel().view(f"u{values.itemsize}"), None, "W"))
    )


def _total(grid: Grid, parts: Iterable[int]) -> int:
    return sum(grid.world.share(sum(parts))) % 2**64


def of_batches(grid: Grid, batches: Iterable[Batch]) -> int:
    """The fingerprint of all ranks' entries. Collective."""
    return _total(grid, (_part(*batch) for batch in batches))


def of_cells(grid: Grid, rows: Array, array: Array, columns: Array | None = None) -> int:
    """The fingerprint of all ranks' dense blocks, given what they are numbered. Collective."""
    across = (
        np.arange(int(np.prod(array.shape[1:])), dtype=np.int32) if columns is None else columns
    )

    def run(lo: int, hi: int) -> int:
        return _part(np.repeat(rows[lo:hi], len(across)), np.tile(across, hi - lo), array[lo:hi])

    return _total(grid, grid.pool.map(run, grid.pool.spans(len(rows), len(across))))


def of_matrix(a: StoredMatrix) -> int:
    """The fingerprint of a matrix as it was laid out. Collective."""
    if isinstance(a, DenseMatrix):
        return of_cells(a.grid, a.rows.panel, a.array, a.columns.panel)
    assert isinstance(a, SparseMatrix)
    indptr, indices, values = a.block

    def run(lo: int, hi: int) -> int:
        rows = np.repeat(a.rows.panel[lo:hi], np.diff(indptr[lo : hi + 1]))
        part = slice(indptr[lo], indptr[hi])
        return _part(rows, look_up(a.columns.panel, indices[part]), values[part])

    return _total(a.grid, a.grid.pool.map(run, a.grid.pool.spans_by_entries(indptr, 1, each=999)))
