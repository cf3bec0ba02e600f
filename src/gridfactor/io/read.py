"""The one way in for every kind of input."""

import os
import stat
from typing import Any

import h5py

from gridfactor.errors import InputError
from gridfactor.io import arrays
from gridfactor.io.files import PathLike, is_gzip, open_bytes, reading
from gridfactor.io.request import Request
from gridfactor.matrix.source import Entries
from gridfactor.matrix.table import Table

_UNUSABLE = "an object of type "


def is_path(data: Any) -> bool:
    """Whether `data` names a file."""
    return isinstance(data, str | os.PathLike)


def _form(data: Any) -> str:
    """What the ranks must have in common."""
    if is_path(data):
        return os.fspath(data)
    if hasattr(data, "tocoo"):
        return "a sparse matrix"
    if not (hasattr(data, "__array__") or isinstance(data, list | tuple)):
        return _UNUSABLE + type(data).__name__
    return (
        f"a frame with columns {list(map(str, data.columns))}"
        if hasattr(data, "columns")
        else "an array"
    )


def read(data: Any, request: Request) -> Entries | Table:
    """Read a path, or take this rank's share of a matrix or frame. Collective.

    The readers of text are imported on demand, since polars is slow to load.
    """
    forms = request.world.share(_form(data))
    if forms.count(forms[0]) < len(forms):
        given = " and ".join(dict.fromkeys(forms))
        raise InputError(f"all ranks must give the same path, or shares of one kind, not {given}")
    if forms[0].startswith(_UNUSABLE):
        raise InputError(f"the input must be a path, a matrix or a data frame, not {forms[0]}")
    if is_path(data):
        return _read_file(data, request)
    if hasattr(data, "tocoo"):
        return arrays.from_sparse(data, request)
    if hasattr(data, "columns") and (request.triples or request.columns or request.usual_columns):
        from gridfactor.io.triples import read_frame

        return read_frame(data, request)
    return arrays.from_dense(data, request)


def _read_file(path: PathLike, request: Request) -> Entries | Table:
    """Tell the format by the contents, not the name."""
    with request.world.agree(), reading(path):
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise InputError(f"cannot read {path}: it is a folder or a pipe, not a file")
        with open_bytes(path) as file:
            magic = file.read(32)
        readers: dict[bytes, Any] = {
            b"\x93NUMPY": arrays.read_npy,
            b"PK\x03\x04": arrays.read_npz,
            b"\x89HDF": arrays.read_hdf5,
        }
        reader = next((read for start, read in readers.items() if magic.startswith(start)), None)
        if reader and is_gzip(path):
            raise InputError(f"{path} is a compressed binary file: decompress it first")
        reader = arrays.read_hdf5 if h5py.is_hdf5(path) else reader
        source = reader(path, request) if reader else None
    if source is not None:
        return source
    from gridfactor.io import market, triples

    if b"%matrixmarket" in magic[:18].lower():
        return market.read_market(path, request)
    return triples.read_delimited(path, request)
