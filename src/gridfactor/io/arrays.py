"""Matrices that are already arrays: NumPy and SciPy objects, .npy, .npz and HDF5."""

import contextlib
import zipfile
from typing import Any

import h5py
import numpy as np

from gridfactor.errors import InputError
from gridfactor.io.files import PathLike, reading
from gridfactor.io.request import Request
from gridfactor.kernels.arrays import Array, offsets
from gridfactor.matrix.block import Block
from gridfactor.matrix.source import BATCH, Entries
from gridfactor.matrix.table import StackedTable, Table


def _check_real(name: str, shape: tuple[int, ...], dtype: np.dtype) -> None:
    if len(shape) != 2:
        advice = "; reshape it so that each sample is a row" if len(shape) > 2 else ""
        raise InputError(f"{name} has shape {shape}, and a matrix has two axes{advice}")
    if dtype.kind not in "biuf":
        raise InputError(f"{name} holds {dtype}; only real numbers can be factorised")


def _table(name: str, array: Any, request: Request, kind: str) -> Table:
    _check_real(name, array.shape or (), array.dtype)
    return Table(
        name=name, shape=array.shape, rule=request.rule, understood={"format": kind}, array=array
    )


def _no_entries(name: str, shape: Any, dtype: np.dtype, request: Request, kind: str) -> Entries:
    shape = tuple(int(size) for size in shape)
    _check_real(name, shape, dtype)
    return Entries(
        name=name, shape=shape, rule=request.rule, understood={"format": kind}, batches=[]
    )


def _batches(count: int, rank: int, ranks: int) -> list[tuple[int, int]]:
    """This rank's runs of entries, when the ranks take them in turn."""
    step = min(BATCH, count // ranks + 1)
    return [(lo, min(lo + step, count)) for lo in range(rank * step, count, ranks * step)]


def _add_coordinates(entries: Entries, rows: Any, columns: Any, data: Any, *turn: int) -> None:
    if not len(rows) == len(columns) == len(data):
        raise InputError(f"{entries.name} is damaged: its arrays differ in length")
    for lo, hi in _batches(len(data), *turn):
        entries.add(rows[lo:hi], columns[lo:hi], data[lo:hi])


def _add_compressed(
    entries: Entries, form: str, indptr: Array, indices: Any, data: Any, *turn: int
) -> None:
    indptr = indptr.astype(np.int64)
    if not Block(indptr, indices, data).has_rows(entries.shape[form == "csc"]):
        raise InputError(f"{entries.name} is damaged: its index pointers do not fit its entries")
    for lo, hi in _batches(int(indptr[-1]), *turn):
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
        entries = _no_entries("the matrix", matrix.shape, matrix.dtype, request, "sparse")
        if matrix.format in ("csr", "csc"):
            _add_compressed(
                entries, matrix.format, matrix.indptr, matrix.indices, matrix.data, 0, 1
            )
        else:
            matrix = matrix.tocoo()
            _add_coordinates(entries, matrix.row, matrix.col, matrix.data, 0, 1)
    return entries


def from_dense(array: Any, request: Request) -> Table:
    """Take each rank's rows of a dense matrix, stacked in rank order. Collective."""
    world, name = request.world, "the matrix"
    with world.agree(), reading(name):
        request.allow("an array")
        if np.ma.is_masked(array):
            raise InputError("the matrix has masked cells; give the known ones as a sparse matrix")
        array = np.asarray(array)
        array = array.astype(np.float64) if array.dtype == object else array
        _check_real(name, array.shape, array.dtype)
    if world.size == 1:
        return _table(name, array, request, "dense")
    starts, widths = offsets(world.counts(len(array))), world.counts(array.shape[1])
    if widths.min() < widths.max():
        raise InputError(f"the ranks' rows differ in length: {widths.tolist()}")
    return StackedTable(
        name=name,
        shape=(int(starts[-1]), array.shape[1]),
        rule=request.rule,
        understood={"format": "dense"},
        array=array,
        first=int(starts[world.rank]),
    )


def read_npy(path: PathLike, request: Request) -> Table:
    """Map a .npy file, so that a rank reads only its block."""
    request.allow("a .npy file")
    return _table(str(path), np.load(path, mmap_mode="r"), request, "npy")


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
        entries = _no_entries(str(path), small["shape"], data.dtype, request, "npz")
        if form in ("csr", "csc"):
            _add_compressed(entries, form, small["indptr"], member("indices"), data, *turn)
        elif "row" in small:
            _add_coordinates(entries, member("row"), member("col"), data, *turn)
        else:  # the rare forms cannot be sliced
            import scipy.sparse

            whole = scipy.sparse.load_npz(path).tocoo()
            _add_coordinates(entries, whole.row, whole.col, whole.data, *turn)
    return entries


def _is_compressed(node: Any) -> bool:
    return isinstance(node, h5py.Group) and {"data", "indices", "indptr"} <= set(node)


def _find_matrix(path: PathLike, file: h5py.File, wanted: str | None) -> Any:
    if "format_version" in file.attrs and "row_factors" in file and wanted is None:
        raise InputError(f"{path} is a model, not a matrix")
    names: list[str] = ["/"]
    file.visit(names.append)
    found = [n for n in names if _is_compressed(file[n]) or getattr(file[n], "ndim", 0) == 2]
    if (
        wanted is not None
        and wanted in file
        and (_is_compressed(file[wanted]) or hasattr(file[wanted], "ndim"))
    ):
        return file[wanted]
    if wanted is None and len(found) == 1:
        return file[found[0]]
    if not found:
        raise InputError(f"{path} holds no 2D dataset, and no group of data, indices and indptr")
    problem = "holds several matrices" if wanted is None else f"has no matrix {wanted!r}"
    raise InputError(f"{path} {problem}: give --dataset, one of {', '.join(found[:20])}")


def read_hdf5(path: PathLike, request: Request) -> Table | Entries:
    """Open a 2D dataset, or read this rank's part of a group of compressed rows or columns."""
    request.allow("an HDF5 file", "dataset")
    node = _find_matrix(path, h5py.File(path, "r", locking=False), request.dataset)
    if isinstance(node, h5py.Dataset):
        if node.is_virtual:
            raise InputError(
                f"{path}: {node.name} is virtual, so a moved source would read as zeros"
            )
        return _table(str(path), _Dataset(path, node), request, "hdf5")
    with node.file:
        shape = (
            node["shape"][()]
            if "shape" in node
            else node.attrs.get("shape", node.attrs.get("h5sparse_shape"))
        )
        if shape is None:
            raise InputError(f"{path}: {node.name} has no shape, as a dataset or as an attribute")
        entries = _no_entries(str(path), shape, node["data"].dtype, request, "hdf5")
        stated = str(
            [node.attrs.get(key) for key in ("format", "encoding-type", "h5sparse_format")]
        )
        forms = [f for f in ("csr", "csc") if f in stated] or [
            f
            for f, size in zip(("csr", "csc"), shape, strict=True)
            if len(node["indptr"]) == size + 1
        ]
        if len(forms) != 1:
            raise InputError(f"{path}: {node.name} needs an attribute 'format', csr or csc")
        turn = request.world.rank, request.world.size
        _add_compressed(entries, forms[0], node["indptr"][()], node["indices"], node["data"], *turn)
    return entries


class _Dataset:
    """An HDF5 dataset whose damaged chunks are reported as bad input."""

    def __init__(self, path: PathLike, dataset: h5py.Dataset) -> None:
        self._path, self._dataset = path, dataset
        self.shape, self.dtype = dataset.shape, dataset.dtype

    def __getitem__(self, part: Any) -> Any:
        with reading(self._path):
            return self._dataset[part]
