"""The one way in for every kind of input."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py

from gridfactor.errors import InputError
from gridfactor.io import arrays, converted
from gridfactor.io.files import decompressor, open_bytes, parts_of, reading
from gridfactor.io.hdf5_matrix import read_hdf5
from gridfactor.io.request import Request
from gridfactor.matrix.source import Entries
from gridfactor.matrix.table import Table

_MAGIC = {b"\x93NUMPY": "npy", b"PK\x03\x04": "npz", b"\x89HDF": "hdf5", b"PAR1": "parquet"}
_BINARY: dict[str, Callable[[Path, Request], Entries | Table]] = {
    "npy": arrays.read_npy,
    "npz": arrays.read_npz,
    "idx": arrays.read_idx,
    "hdf5": read_hdf5,
}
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
    source = _read_files(os.fspath(data), request) if is_path(data) else _take(data, request)
    if request.tensor and source.unfolding is None:
        raise InputError(
            f"{source.name} has two axes, and ntf needs a dense tensor of 3 or more modes"
        )
    if isinstance(source, Table):
        source.missing = request.usual_missing if request.missing is None else request.missing
    elif request.missing is not None and not source.understood.get("dense"):
        raise InputError("missing applies only to a dense matrix")
    return source


def _take(data: Any, request: Request) -> Entries | Table:
    if request.layout is not None:
        raise InputError("layout applies only to files")
    if hasattr(data, "tocoo"):
        return arrays.from_sparse(data, request)
    if hasattr(data, "columns") and (request.triples or request.columns or request.usual_columns):
        from gridfactor.io.frames import read_frame

        return read_frame(data, request)
    return arrays.from_dense(data, request)


def _format(path: Path) -> str:
    """Tell the format by the contents, not the name."""
    with open_bytes(path) as file:
        magic = file.read(32)
    if b"%matrixmarket" in magic[:18].lower():
        return "market"
    if (
        len(magic) > 8
        and magic[:2] == b"\0\0"
        and magic[2] in arrays.IDX_TYPES
        and 0 < magic[3] < 9
    ):
        return "idx"
    kind = next((kind for start, kind in _MAGIC.items() if magic.startswith(start)), None)
    if kind and decompressor(path):
        raise InputError(f"{path} is a compressed binary file: decompress it first")
    return kind or ("hdf5" if h5py.is_hdf5(path) else "text")


def _read_files(name: str, request: Request) -> Entries | Table:
    if request.layout == "planc":
        from gridfactor.io.planc import read_planc

        return read_planc(name, request)
    with request.world.agree(), reading(name):
        parts = parts_of(name)
        kind, *others = dict.fromkeys(map(_format, parts))
        if others or (len(parts) > 1 and kind not in ("text", "parquet")):
            raise InputError(
                f"{name} has {len(parts)} files, and they are not all text or all Parquet"
            )
        if request.layout and kind != "text":
            raise InputError(f"layout applies only to text, and {name} is not")
    if kind == "hdf5":
        converted.check(parts[0], request.world)
    if kind in _BINARY:
        with request.world.agree(), reading(name):
            return _BINARY[kind](parts[0], request)
    if request.tensor:
        raise InputError(
            f"{name} is not a tensor in a .npy or HDF5 file. For PLANC's, give --layout planc"
        )
    from gridfactor.io import frames, market, text_table, triples

    if kind == "market":
        return market.read_market(parts[0], request)
    if request.layout == "table":
        return text_table.read_table(name, parts, request)
    return (frames.read_parquet if kind == "parquet" else triples.read_delimited)(
        name, parts, request
    )
