"""NumPy's .npz: a matrix from scipy.sparse.save_npz, or dense arrays from numpy.savez."""

import contextlib
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import IO

import numpy as np

from gridfactor.errors import InputError
from gridfactor.io.arrays import add_compressed, add_coordinates, as_table, no_entries
from gridfactor.io.formats.found import Found
from gridfactor.io.request import Request
from gridfactor.kernels.arrays import Array
from gridfactor.matrix.source import Entries
from gridfactor.matrix.table import Table


class _Member:
    """A flat array in a .npz file, read a slice at a time."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        if np.lib.format.read_magic(file)[0] == 1:
            shape, _, self.dtype = np.lib.format.read_array_header_1_0(file)
        else:
            shape, _, self.dtype = np.lib.format.read_array_header_2_0(file)
        self._length = int(np.prod(shape))
        self._start = file.tell()

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, part: slice) -> Array:
        self._file.seek(self._start + part.start * self.dtype.itemsize)
        count = part.stop - part.start
        return np.frombuffer(self._file.read(count * self.dtype.itemsize), self.dtype, count)


def recognises(found: Found) -> bool:
    return found.start.startswith(b"PK\x03\x04")


def _dense(name: str, arrays: np.lib.npyio.NpzFile, request: Request) -> Table:
    request.allow("a .npz file", "dataset", "missing", tensor=True)
    wanted = request.dataset or (arrays.files[0] if len(arrays.files) == 1 else "")
    if wanted not in arrays.files:
        raise InputError(f"{name}: give --dataset, one of {', '.join(arrays.files[:20])}")
    return as_table(name, arrays[wanted], request, "npz")


def _sparse(
    path: Path, arrays: np.lib.npyio.NpzFile, member: Callable[[str], _Member], request: Request
) -> Entries:
    request.allow("a sparse .npz file")
    name = str(path)
    form = arrays["format"].astype(str).item()
    data = member("data")
    entries = no_entries(name, arrays["shape"], data.dtype, request, "npz")
    request.reserve(name, len(data))
    if form in ("csr", "csc"):
        add_compressed(entries, form, arrays["indptr"], member("indices"), data, request.runs)
    elif "row" in arrays:
        add_coordinates(entries, member("row"), member("col"), data, request.runs)
    else:  # the rare forms cannot be sliced
        import scipy.sparse

        whole = scipy.sparse.load_npz(path).tocoo()
        add_coordinates(entries, whole.row, whole.col, whole.data, request.runs)
    return entries


def read(found: Found, request: Request) -> Entries | Table:
    """Read this rank's part of a sparse matrix, or all of a dense one."""
    with request.reading(found.name), contextlib.ExitStack() as stack:
        path = found.binary_file("a .npz file")
        archive = stack.enter_context(zipfile.ZipFile(path))
        if not all(name.endswith(".npy") for name in archive.namelist()):
            raise InputError(f"{path} is a zip of several files: unpack it, and name what to read")
        arrays = stack.enter_context(np.load(path))
        if "format" not in arrays:
            return _dense(found.name, arrays, request)

        def member(name: str) -> _Member:
            return _Member(stack.enter_context(archive.open(f"{name}.npy")))

        return _sparse(path, arrays, member, request)
