"""Matrices that are already arrays: NumPy and SciPy objects, .npy, .npz and IDX."""

import contextlib
import math
import zipfile
from typing import Any

import numpy as np

from gridfactor.errors import InputError
from gridfactor.io.files import PathLike, open_bytes, reading
from gridfactor.io.request import Request, runs_of
from gridfactor.kernels.arrays import Array, offsets
from gridfactor.matrix.block import Block
from gridfactor.matrix.source import Entries
from gridfactor.matrix.table import StackedTable, Table
from gridfactor.matrix.tensor import Unfolding, unfolded

IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}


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


def as_table(name: str, array: Any, request: Request, kind: str) -> Table:
    """A matrix, or if one is asked for a tensor, that every rank can slice."""
    _check_real(name, array.shape or (), array.dtype, request.tensor)
    array, unfolding = unfolded(array) if request.tensor else (array, None)
    return Table(
        name=name,
        shape=unfolding.matrix if unfolding else array.shape,
        rule=request.rule,
        understood={"format": kind},
        array=array,
        unfolding=unfolding,
    )


def no_entries(name: str, shape: Any, dtype: np.dtype, request: Request, kind: str) -> Entries:
    shape = tuple(int(size) for size in shape)
    _check_real(name, shape, dtype)
    return Entries(
        name=name,
        shape=shape,
        rule=request.rule,
        understood={"format": kind},
        batches=request.batches(),
    )


def _add_coordinates(entries: Entries, rows: Any, columns: Any, data: Any, *turn: int) -> None:
    if not len(rows) == len(columns) == len(data):
        raise InputError(f"{entries.name} is damaged: its arrays differ in length")
    for lo, hi in runs_of(len(data), *turn):
        entries.add(rows[lo:hi], columns[lo:hi], data[lo:hi])


def add_compressed(
    entries: Entries, form: str, indptr: Array, indices: Any, data: Any, *turn: int
) -> None:
    indptr = indptr.astype(np.int64)
    if not Block(indptr, indices, data).has_rows(entries.shape[form == "csc"]):
        raise InputError(f"{entries.name} is damaged: its index pointers do not fit its entries")
    for lo, hi in runs_of(int(indptr[-1]), *turn):
        first, last = np.searchsorted(indptr, [lo, hi - 1], side="right") - 1
        counts = np.diff(indptr[first : last + 2].clip(lo, hi))
        pair = np.repeat(np.arange(first, last + 1, dtype=np.int32), counts), indices[lo:hi]
        entries.add(pair[form == "csc"], pair[form == "csr"], data[lo:hi])


def from_sparse(matrix: Any, request: Request) -> Entries:
    """Take each rank's share of the entries, as a SciPy matrix of the whole shape. Collective."""
    world = request.world
    shapes = world.share([int(size) for size in matrix.shape])
    with world.agree():
        request.allow("a sparse matrix")
        if shapes.count(shapes[0]) < world.size:
            raise InputError(f"each rank's share must have the whole shape, but they have {shapes}")
        entries = no_entries("the matrix", matrix.shape, matrix.dtype, request, "sparse")
        if matrix.format in ("csr", "csc"):
            add_compressed(entries, matrix.format, matrix.indptr, matrix.indices, matrix.data, 0, 1)
        else:
            matrix = matrix.tocoo()
            _add_coordinates(entries, matrix.row, matrix.col, matrix.data, 0, 1)
    return entries


def from_dense(array: Any, request: Request) -> Table:
    """Take each rank's rows of a dense matrix, stacked in rank order. Collective."""
    world, name = request.world, "the tensor" if request.tensor else "the matrix"
    with world.agree(), reading(name):
        request.allow("an array", "missing")
        if np.ma.is_masked(array):
            raise InputError("the matrix has masked cells; give the known ones as a sparse matrix")
        array = np.asarray(array)
        array = array.astype(np.float64) if array.dtype == object else array
        _check_real(name, array.shape, array.dtype, request.tensor)
    if world.size == 1:
        return as_table(name, array, request, "dense")
    starts, rest = offsets(world.counts(len(array))), world.share(array.shape[1:])
    if rest.count(rest[0]) < world.size:
        raise InputError(f"the ranks' rows differ in length: {rest}")
    unfolding = Unfolding.of((int(starts[-1]), *array.shape[1:]))
    each = math.prod(unfolding.sizes(0)[1:])
    return StackedTable(
        name=name,
        shape=unfolding.matrix,
        rule=request.rule,
        understood={"format": "dense"},
        array=array.reshape(len(array) * each, unfolding.matrix[1]),
        first=int(starts[world.rank]) * each,
        unfolding=unfolding if request.tensor else None,
    )


def read_npy(path: PathLike, request: Request) -> Table:
    """Map a .npy file, so that a rank reads only its block."""
    request.allow("a .npy file", "missing")
    return as_table(str(path), np.load(path, mmap_mode="r"), request, "npy")


class _Member:
    """A flat array in a .npz file, read a slice at a time."""

    def __init__(self, file: Any) -> None:
        self._file, header = file, np.lib.format
        read = (
            header.read_array_header_1_0
            if header.read_magic(file)[0] == 1
            else header.read_array_header_2_0
        )
        shape, _, self.dtype = read(file)
        self._length, self._start = int(np.prod(shape)), file.tell()

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, part: slice) -> Array:
        self._file.seek(self._start + part.start * self.dtype.itemsize)
        count = part.stop - part.start
        return np.frombuffer(self._file.read(count * self.dtype.itemsize), self.dtype, count)


def read_npz(path: PathLike, request: Request) -> Entries:
    """Read this rank's part of a file from scipy.sparse.save_npz."""
    request.allow("a .npz file")
    turn = request.world.rank, request.world.size
    with contextlib.ExitStack() as stack:
        archive = stack.enter_context(zipfile.ZipFile(path))
        if "format.npy" not in archive.namelist():
            raise InputError(f"{path} is a zip file, but not one from scipy.sparse.save_npz")
        small = stack.enter_context(np.load(path))

        def member(name: str) -> _Member:
            return _Member(stack.enter_context(archive.open(f"{name}.npy")))

        form, data = small["format"].astype(str).item(), member("data")
        entries = no_entries(str(path), small["shape"], data.dtype, request, "npz")
        request.reserve(str(path), len(data))
        if form in ("csr", "csc"):
            add_compressed(entries, form, small["indptr"], member("indices"), data, *turn)
        elif "row" in small:
            _add_coordinates(entries, member("row"), member("col"), data, *turn)
        else:  # the rare forms cannot be sliced
            import scipy.sparse

            whole = scipy.sparse.load_npz(path).tocoo()
            _add_coordinates(entries, whole.row, whole.col, whole.data, *turn)
    return entries


def load_idx(path: PathLike) -> Array:
    """The array in an IDX file, as MNIST's are."""
    with open_bytes(path) as file:
        _, _, code, axes = file.read(4)
        shape, dtype = (
            np.frombuffer(file.read(4 * axes), ">u4", axes).tolist(),
            np.dtype(IDX_TYPES[code]),
        )
        raw = file.read()
    if len(raw) != math.prod(shape) * dtype.itemsize:
        raise InputError(f"{path} has {len(raw)} bytes of data, where its header promises {shape}")
    return np.frombuffer(raw, dtype).reshape(shape)


def read_idx(path: PathLike, request: Request) -> Table:
    """Read an IDX file, with an image in each row."""
    request.allow("an IDX file", "missing")
    array = load_idx(path)
    return as_table(
        str(path),
        array.reshape(len(array), -1) if array.ndim > 2 and not request.tensor else array,
        request,
        "idx",
    )
