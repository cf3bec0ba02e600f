"""Matrices that are already arrays, dense or compressed, in memory or in a file."""

import math
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Literal, Protocol, SupportsInt

import numpy as np

from gridfactor.errors import InputError
from gridfactor.io.request import Request, runs_of
from gridfactor.kernels.arrays import Array, offsets
from gridfactor.matrix.block import Block
from gridfactor.matrix.source import Entries
from gridfactor.matrix.table import StackedTable, Table
from gridfactor.matrix.tensor import Sliceable, Unfolding, unfolded

if TYPE_CHECKING:
    from scipy.sparse import sparray

type Runs = Callable[[int], list[tuple[int, int]]]
"""The ranges to take of so many entries: `runs_of` for all, or `Request.runs` for a rank's."""


class LazyArray(Sliceable, Protocol):
    """A matrix or a tensor in a file, which is read as it is sliced."""

    shape: tuple[int, ...]
    dtype: np.dtype


class _Vector(Protocol):
    """A flat array, in memory or in a file."""

    def __len__(self) -> int: ...

    def __getitem__(self, part: slice, /) -> Array: ...


def _check_real(name: str, shape: tuple[int, ...], dtype: np.dtype, tensor: bool = False) -> None:
    if tensor and len(shape) < 3:
        raise InputError(f"{name} has shape {shape}, and ntf needs 3 or more modes; for 2, use nmf")
    if tensor and 0 in shape[1:]:
        raise InputError(f"{name} is empty: it has shape {shape}")
    if not tensor and len(shape) != 2:
        advice = "; reshape it so that each sample is a row, or use ntf" if len(shape) > 2 else ""
        raise InputError(f"{name} has shape {shape}, and a matrix has two axes{advice}")
    if dtype.kind not in "biuf":
        raise InputError(f"{name} holds {dtype}; only real numbers can be factorised")


def as_table(name: str, array: Array | LazyArray, request: Request, kind: str) -> Table:
    """A matrix, or if one is asked for a tensor, that every rank can slice."""
    _check_real(name, array.shape or (), array.dtype, request.tensor)
    matrix, unfolding = unfolded(array) if request.tensor else (array, None)
    return Table(
        name=name,
        shape=unfolding.matrix if unfolding else (array.shape[0], array.shape[1]),
        rule=request.rule,
        read_as={"format": kind},
        array=matrix,
        unfolding=unfolding,
    )


def no_entries(
    name: str, shape: Iterable[SupportsInt], dtype: np.dtype, request: Request, kind: str
) -> Entries:
    """A sparse matrix that is yet to be filled."""
    sizes = tuple(map(int, shape))
    _check_real(name, sizes, dtype)
    return Entries(
        name=name,
        shape=(sizes[0], sizes[1]),
        rule=request.rule,
        read_as={"format": kind},
        batches=request.batches(),
    )


def add_coordinates(
    entries: Entries, rows: _Vector, columns: _Vector, data: _Vector, runs: Runs
) -> None:
    """Append the entries in `runs`, from arrays that can be sliced."""
    if not len(rows) == len(columns) == len(data):
        raise InputError(f"{entries.name} is damaged: its arrays differ in length")
    for lo, hi in runs(len(data)):
        entries.add(rows[lo:hi], columns[lo:hi], data[lo:hi])


def add_compressed(
    entries: Entries,
    form: Literal["csr", "csc"],
    indptr: Array,
    indices: Any,
    data: Any,
    runs: Runs,
) -> None:
    """`add_coordinates`, for rows ("csr") or columns ("csc") that are compressed."""
    indptr = indptr.astype(np.int64)
    if not Block(indptr, indices, data).has_rows(entries.shape[0 if form == "csr" else 1]):
        raise InputError(f"{entries.name} is damaged: its index pointers do not fit its entries")
    for lo, hi in runs(int(indptr[-1])):
        first, last = np.searchsorted(indptr, [lo, hi - 1], side="right") - 1
        counts = np.diff(indptr[first : last + 2].clip(lo, hi))
        pair = np.repeat(np.arange(first, last + 1, dtype=np.int32), counts), indices[lo:hi]
        rows, columns = pair if form == "csr" else pair[::-1]
        entries.add(rows, columns, data[lo:hi])


def from_sparse(matrix: sparray, request: Request) -> Entries:
    """Take each rank's share of the entries, as a SciPy matrix of the whole shape. Collective."""
    world = request.world
    shapes = world.share([int(size) for size in matrix.shape])
    with world.agree():
        if shapes.count(shapes[0]) < world.size:
            raise InputError(f"each rank's share must have the whole shape, but they have {shapes}")
        entries = no_entries("the matrix", matrix.shape, matrix.dtype, request, "sparse")
        if matrix.format in ("csr", "csc"):
            add_compressed(
                entries, matrix.format, matrix.indptr, matrix.indices, matrix.data, runs_of
            )
        else:
            matrix = matrix.tocoo()
            add_coordinates(entries, matrix.row, matrix.col, matrix.data, runs_of)
    return entries


def from_dense(array: Any, request: Request) -> Table:
    """Take each rank's rows of an array, in rank order. A masked cell is NaN. Collective."""
    name = "the tensor" if request.tensor else "the matrix"
    with request.reading(name):
        has_gaps = np.ma.is_masked(array)
        if has_gaps:
            array = array.astype(np.result_type(array.dtype, np.float32)).filled(np.nan)
        array = np.asarray(array)
        array = array.astype(np.float64) if array.dtype == object else array
    table = from_rows(name, array, request, "dense")
    table.gaps = request.world.any(has_gaps)
    return table


def from_rows(name: str, array: Array, request: Request, kind: str) -> Table:
    """The ranks' arrays, one under another. Collective."""
    world = request.world
    with world.agree():
        _check_real(name, array.shape, array.dtype, request.tensor)
    if world.size == 1:
        return as_table(name, array, request, kind)
    starts = offsets(world.counts(len(array)))
    rest = world.share(array.shape[1:])
    if rest.count(rest[0]) < world.size:
        raise InputError(f"the ranks' rows differ in length: {rest}")
    unfolding = Unfolding.of((int(starts[-1]), *array.shape[1:]))
    each = math.prod(unfolding.sizes(0)[1:])
    return StackedTable(
        name=name,
        shape=unfolding.matrix,
        rule=request.rule,
        read_as={"format": kind},
        array=array.reshape(len(array) * each, unfolding.matrix[1]),
        first=int(starts[world.rank]) * each,
        unfolding=unfolding if request.tensor else None,
    )
