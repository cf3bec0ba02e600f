"""The model file: plain HDF5, as docs/model-file.md describes it."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from gridfactor.errors import InputError
from gridfactor.io.files import PathLike, reading
from gridfactor.io.fitted import Fitted, Known, Side
from gridfactor.io.root import written_by_root
from gridfactor.kernels.arrays import Array
from gridfactor.matrix.block import Block

FORMAT_VERSION = 1

_DATASETS = {
    "row": {"factors": "row_factors", "biases": "row_biases", "labels": "labels"},
    "col": {"factors": "col_factors", "biases": "col_biases"},
}
_NUMBERS = ("mean", "error", "relative_error")


def _create(path: Path) -> h5py.File:
    return h5py.File(path, "w", locking=False)  # locks fail on NFS and Lustre


def _put(file: h5py.File, name: str, length: int, first: int, rows: Array) -> None:
    kind = h5py.string_dtype() if rows.dtype == object else rows.dtype
    if name not in file:
        file.create_dataset(name, (length, *rows.shape[1:]), kind)
    file[name][first : first + len(rows)] = rows


def _describe(file: h5py.File, fitted: Fitted) -> None:
    options = {name: value for name, value in fitted.options.items() if value is not None}
    file.attrs.update(options | fitted.numbers)
    file.attrs.update(
        format_version=FORMAT_VERSION, model=fitted.model, summary=json.dumps(fitted.summary)
    )
    for name, values in fitted.history.items():
        file[f"history/{name}"] = values


def save(fitted: Fitted, path: PathLike) -> None:
    """Write the model, and put it in the place of `path` once it is whole.

    Collective. Rank 0 writes, and holds a bounded run of the others' rows at a time.
    """
    world = fitted.world
    with written_by_root(world, path, _create) as write:
        write(_describe, fitted)
        for prefix, held in (("row", fitted.rows), ("col", fitted.columns)):
            side = held or fitted.rows  # a graph's columns are its rows
            write(_put, f"{prefix}_ids", len(side.ids), 0, side.ids)
            for name in side.arrays if held else ():
                for run in side.in_order(world, name):
                    write(_put, _DATASETS[prefix][name], len(side.ids), *run)
        if fitted.known:
            indptr, runs = fitted.known.in_order(world, fitted.shape[0])
            write(_put, "entries/indptr", len(indptr), 0, indptr)
            for first, block in runs:
                write(_put, "entries/indices", indptr[-1], first, block.indices)
                write(_put, "entries/data", indptr[-1], first, block.values)


@contextlib.contextmanager
def _open(path: PathLike) -> Iterator[h5py.File]:
    with reading(path):
        with open(path, "rb"):  # for the system's own word on a file that cannot be opened
            if not h5py.is_hdf5(path):
                raise InputError(f"{path} is not a gridfactor model: it is not an HDF5 file")
        with h5py.File(path, "r", locking=False) as file:
            if "format_version" not in file.attrs or "row_factors" not in file:
                raise InputError(f"{path} is an HDF5 file, but not a gridfactor model")
            if (version := file.attrs["format_version"]) > FORMAT_VERSION:
                raise InputError(
                    f"{path} has format version {version}: it needs a newer gridfactor"
                )
            yield file


def _attributes(file: h5py.File) -> tuple[str, dict[str, Any], dict[str, float], dict[str, Any]]:
    """The model's name, options, numbers and summary."""
    options = {name: np.asarray(value).tolist() for name, value in file.attrs.items()}
    del options["format_version"]
    numbers = {name: options.pop(name) for name in _NUMBERS if name in options}
    model, summary = options.pop("model"), json.loads(options.pop("summary"))
    return model, options, numbers, summary


def describe(path: PathLike) -> dict[str, Any]:
    """The summary of the fit that made a model file, without reading its arrays."""
    with _open(path) as file:
        return _attributes(file)[3] | {"format_version": int(file.attrs["format_version"])}


def _side(file: h5py.File, prefix: str) -> Side:
    stored = file[f"{prefix}_ids"]
    ids = stored.asstr()[()] if stored.dtype == object else stored[()]
    arrays = {name: file[key][()] for name, key in _DATASETS[prefix].items() if key in file}
    if any(len(array) != len(ids) for array in arrays.values()):
        raise ValueError("its arrays differ in length")
    return Side(ids, np.arange(len(ids), dtype=np.int32), arrays)


def _known(file: h5py.File, rows: Side, columns: Side) -> Known:
    """The training entries, checked because the kernels trust them."""
    kinds = {"indptr": np.int64, "indices": np.int32, "data": rows.factors.dtype}
    block = Block(
        *(file[f"entries/{name}"][()].astype(kind, copy=False) for name, kind in kinds.items())
    )
    indptr, indices, values = block
    whole = len(indptr) == len(rows.ids) + 1 and indptr[0] == 0 and (np.diff(indptr) >= 0).all()
    inside = 0 <= indices.min(initial=0) <= indices.max(initial=0) < len(columns.ids)
    if not (whole and inside and indptr[-1] == len(indices) == len(values)):
        raise ValueError("its entries are damaged")
    return Known(block, rows.held, columns.held)


def load(path: PathLike) -> Fitted:
    """Read a whole model into this process."""
    with _open(path) as file:
        model, options, numbers, summary = _attributes(file)
        rows, columns = _side(file, "row"), _side(file, "col") if "col_factors" in file else None
        history = {name: values[()] for name, values in file["history"].items()}
        known = _known(file, rows, columns) if columns and "entries" in file else None
        return Fitted(model, options, rows, columns, numbers, history, summary, known)
