"""The model file: plain HDF5, as docs/model-file.md describes it."""

import contextlib
import json
from collections.abc import Callable, Iterator
from typing import Any

import h5py
import numpy as np

from gridfactor.errors import InputError
from gridfactor.grid.group import Group
from gridfactor.io.files import PathLike
from gridfactor.io.root import in_order, written_by_root
from gridfactor.io.store.fitted import Fitted, Known, Side
from gridfactor.io.store.hdf5 import NewFile, StoredFile, put, read_ids
from gridfactor.kernels.arrays import Array
from gridfactor.matrix.block import Block
from gridfactor.matrix.ids import made_distinct, text_array

FORMAT_VERSION = 2

_ARRAYS = "factors", "biases", "counts", "labels", "idf", "nodes"
_NUMBERS = (
    "mean",
    "liked_value",
    "fallback",
    "best_seed",
    "singular_values",
    "error",
    "relative_error",
    "parents",
    "leaves",
)


def _prefix(side: int) -> str:
    return ("row", "col")[side] if side < 2 else f"mode{side}"


def _dataset(prefix: str, array: str) -> str:
    return "labels" if (prefix, array) == ("row", "labels") else f"{prefix}_{array}"


def _describe(file: h5py.File, fitted: Fitted) -> None:
    options = {name: value for name, value in fitted.options.items() if value is not None}
    file.attrs.update(options | fitted.numbers)
    file.attrs.update(
        format_version=FORMAT_VERSION, model=fitted.model, summary=json.dumps(fitted.summary)
    )
    for name, values in fitted.history.items():
        file[f"history/{name}"] = values
    if fitted.links is not None:
        file["cluster_links"] = fitted.links


def save(fitted: Fitted, path: PathLike) -> None:
    """Write the model, and put it in the place of `path` once it is whole.

    Collective. Rank 0 writes, and holds a bounded run of the others' rows at a time.
    """
    world = fitted.world
    with written_by_root(world, path, NewFile) as write:
        write(_describe, fitted)
        for number, held in enumerate((fitted.rows, fitted.columns, *fitted.further)):
            prefix, side = _prefix(number), held or fitted.rows  # a graph's columns are its rows
            write(put, f"{prefix}_ids", len(side.ids), 0, side.ids)
            for name in side.arrays if held else ():
                for run in in_order(world, len(side.ids), side.held, side.arrays[name]):
                    write(put, _dataset(prefix, name), len(side.ids), *run)
        if fitted.known:
            indptr, runs = fitted.known.in_order(world, fitted.shape[0])
            write(put, "entries/indptr", len(indptr), 0, indptr)
            for first, block in runs:
                write(put, "entries/indices", indptr[-1], first, block.indices)
                write(put, "entries/data", indptr[-1], first, block.values)


def save_once(world: Group, fitted: Fitted, path: PathLike) -> None:
    """Save a model that every rank has whole. Collective."""
    with world.agree():
        if world.rank == 0:
            save(fitted, path)


def _stored(path: PathLike) -> StoredFile:
    return StoredFile(path, "model", "restore it from a copy, or fit it again")


@contextlib.contextmanager
def _open(stored: StoredFile, world: Group, whole: bool) -> Iterator[h5py.File]:
    """The file, if it is a model. Collective on entering and leaving; the block must not be."""
    path = stored.path
    with stored.open(world, whole) as file, world.agree(), stored.parsing():
        if "format_version" not in file.attrs or "row_factors" not in file:
            raise InputError(f"{path} is an HDF5 file, but not a gridfactor model")
        if (version := file.attrs["format_version"]) > FORMAT_VERSION:
            raise InputError(f"{path} has format version {version}: it needs a newer gridfactor")
        yield file


def _attributes(file: h5py.File) -> tuple[str, dict[str, Any], dict[str, float], dict[str, Any]]:
    """The model's name, options, numbers and summary."""
    options = {name: np.asarray(value).tolist() for name, value in file.attrs.items()}
    del options["format_version"]
    numbers = {name: options.pop(name) for name in _NUMBERS if name in options}
    model, summary = options.pop("model"), json.loads(options.pop("summary"))
    return model, options, numbers, summary


def describe(path: PathLike) -> dict[str, Any]:
    """The summary of the fit that made a model file."""
    with _open(_stored(path), Group(), whole=False) as file:
        return _attributes(file)[3] | {"format_version": int(file.attrs["format_version"])}


def _side(file: h5py.File, prefix: str, read: Callable[[Any], Array]) -> Side:
    ids = read_ids(file[f"{prefix}_ids"])
    arrays = {name: read(file[key]) for name in _ARRAYS if (key := _dataset(prefix, name)) in file}
    if any(len(array) != len(ids) for array in arrays.values()):
        raise ValueError("its arrays differ in length")
    return Side(ids, np.arange(len(ids), dtype=np.int32), arrays)


def _known(file: h5py.File, rows: Side, columns: Side, read: Callable[[Any], Array]) -> Known:
    """The training entries. Their columns are checked as they are used."""
    kinds: dict[str, Any] = {"indptr": np.int64, "indices": np.int32, "data": rows.factors.dtype}
    block = Block(
        *(read(file[f"entries/{name}"]).astype(kind, copy=False) for name, kind in kinds.items())
    )
    if not block.has_rows(len(rows.ids)):
        raise ValueError("its entries are damaged")
    return Known(block, rows.held, columns.held)


def load(path: PathLike, world: Group | None = None) -> Fitted:
    """A whole model, in memory. With `world` it is mapped on every rank, which is collective."""
    stored = _stored(path)
    with _open(stored, world or Group(), whole=world is None) as file:
        read = stored.array
        model, options, numbers, summary = _attributes(file)
        rows = _side(file, "row", read)
        columns = _side(file, "col", read) if "col_factors" in file else None
        if columns and "feature_names" in summary:  # version 1 kept a frame's names only here
            columns.ids = made_distinct(text_array(summary.pop("feature_names")))[0]
        history = {name: values[()] for name, values in file["history"].items()}
        known = _known(file, rows, columns, read) if columns and "entries" in file else None
        links = file["cluster_links"][()] if "cluster_links" in file else None
        further = [_side(file, _prefix(mode), read) for mode in range(2, len(summary["shape"]))]
        return Fitted(
            model, options, rows, columns, numbers, history, summary, known, links, further=further
        )
