"""The model file: plain HDF5, as docs/model-file.md describes it."""

import contextlib
import json
from collections.abc import Callable, Iterator
from typing import cast

import h5py
import numpy as np
from numpy.typing import DTypeLike

from gridfactor.errors import InputError
from gridfactor.families import Family, select
from gridfactor.grid.group import Group
from gridfactor.io.files import PathLike
from gridfactor.io.root import Write, in_order, written_by_root
from gridfactor.io.store.fitted import FeatureWeights, Fitted, Side, TrainingEntries
from gridfactor.io.store.hdf5 import NewFile, StoredFile, put, read_ids
from gridfactor.io.store.stored_ids import stored_ids
from gridfactor.io.store.summary import Summary
from gridfactor.kernels.arrays import Array
from gridfactor.matrix.block import Block
from gridfactor.matrix.ids import made_distinct, text_array
from gridfactor.models.loop import Numbers

FORMAT_VERSION = 2

_ARRAYS = "factors", "biases", "counts", "labels", "idf", "nodes", "priors"


def _prefix(side: int) -> str:
    return ("row", "col")[side] if side < 2 else f"mode{side}"


def _dataset(prefix: str, array: str) -> str:
    return "labels" if (prefix, array) == ("row", "labels") else f"{prefix}_{array}"


def _describe(file: h5py.File, fitted: Fitted) -> None:
    file.attrs.update({**fitted.family.stored(), **fitted.numbers})
    file.attrs.update(
        format_version=FORMAT_VERSION,
        model=fitted.family.command,
        summary=json.dumps(fitted.summary),
    )
    for name, values in fitted.history.items():
        file[f"history/{name}"] = values
    if fitted.links is not None:
        file["cluster_links"] = fitted.links


def _save_entries(write: Write, fitted: Fitted, entries: TrainingEntries) -> None:
    total = fitted.world.count(entries.block.indptr[-1])
    first = 0
    for row, block in entries.in_order(fitted.world, fitted.shape):
        write(put, "entries/indptr", fitted.shape[0] + 1, row, first + block.indptr)
        write(put, "entries/indices", total, first, block.indices)
        write(put, "entries/data", total, first, block.values)
        first += len(block.indices)


def save(fitted: Fitted, path: PathLike) -> None:
    """Write the model, and put it in the place of `path` once it is whole.

    Collective. Rank 0 writes, and holds a bounded run of the others' rows at a time.
    """
    world = fitted.world
    with written_by_root(world, path, NewFile) as write:
        write(_describe, fitted)
        for number, features in fitted.features.items():
            for name, array in features._asdict().items():
                write(put, f"{_prefix(number)}_features/{name}", len(array), 0, array)
        for number, held in enumerate((fitted.rows, fitted.columns, *fitted.further)):
            prefix = _prefix(number)
            side = held or fitted.rows  # a graph's columns are its rows
            for name, array in ({"ids": side.ids} | (side.arrays if held else {})).items():
                for run in in_order(world, side.size, side.held, array):
                    write(put, _dataset(prefix, name), side.size, *run)
        if fitted.entries:
            _save_entries(write, fitted, fitted.entries)


def save_once(world: Group, fitted: Fitted, path: PathLike) -> None:
    """Save a model that every rank has whole. Collective."""
    with world.agree():
        if world.rank == 0:
            save(fitted, path)


def _stored(path: PathLike) -> StoredFile:
    return StoredFile(path, "model", "restore it from a copy, or fit it again")


def _check_kind(file: h5py.File, path: PathLike) -> None:
    if "format_version" not in file.attrs or "row_factors" not in file:
        raise InputError(f"{path} is an HDF5 file, but not a gridfactor model")
    if (version := file.attrs["format_version"]) > FORMAT_VERSION:
        raise InputError(f"{path} has format version {version}: it needs a newer gridfactor")


def _attributes(file: h5py.File) -> tuple[Family, Numbers]:
    """The model's options, and its numbers."""
    values = {name: np.asarray(value).tolist() for name, value in file.attrs.items()}
    family = select(values["model"], values).restore(values)
    others = {"format_version", "model", "summary", *family.declared()}
    return family, cast(Numbers, {name: values[name] for name in values if name not in others})


def describe(path: PathLike) -> Summary:
    """The summary of the fit that made a model file."""
    stored = _stored(path)
    with stored.open(Group()) as file, stored.parsing():
        _check_kind(file, path)
        summary: Summary = json.loads(file.attrs["summary"])
        return summary | Summary(format_version=int(file.attrs["format_version"]))


def _side(
    file: h5py.File, prefix: str, read: Callable[[h5py.Dataset], Array], is_lazy: bool = False
) -> Side:
    ids = (stored_ids if is_lazy else read_ids)(file[f"{prefix}_ids"])
    arrays = {name: read(file[key]) for name in _ARRAYS if (key := _dataset(prefix, name)) in file}
    if any(len(array) != len(ids) for array in arrays.values()):
        raise ValueError("its arrays differ in length")
    return Side(ids, arrays)


def _entries(
    file: h5py.File, rows: Side, columns: Side, read: Callable[[h5py.Dataset], Array]
) -> TrainingEntries:
    """The training entries. Their columns are checked as they are used."""
    kinds: dict[str, DTypeLike] = {
        "indptr": np.int64,
        "indices": np.int32,
        "data": rows.factors.dtype,
    }
    block = Block(
        *(read(file[f"entries/{name}"]).astype(kind, copy=False) for name, kind in kinds.items())
    )
    if not block.has_rows(len(rows.ids)):
        raise ValueError("its entries are damaged")
    return TrainingEntries(block, None, columns.held)


def _read(stored: StoredFile, file: h5py.File, leaves_row_ids: bool) -> Fitted:
    _check_kind(file, stored.path)
    read = stored.array
    family, numbers = _attributes(file)
    summary = json.loads(file.attrs["summary"])
    rows = _side(file, "row", read, leaves_row_ids and "columns" in summary["read_as"])
    columns = _side(file, "col", read) if "col_factors" in file else None
    if columns and "feature_names" in summary:  # version 1 kept a frame's names only here
        columns.ids = made_distinct(text_array(summary.pop("feature_names")))[0]
    history = {name: values[()] for name, values in file["history"].items()}
    entries = _entries(file, rows, columns, read) if columns and "entries" in file else None
    links = file["cluster_links"][()] if "cluster_links" in file else None
    further = [_side(file, _prefix(mode), read) for mode in range(2, len(summary["shape"]))]
    features = {
        side: FeatureWeights(read_ids(file[key]["names"]), file[key]["weights"][()])
        for side in (0, 1)
        if (key := f"{_prefix(side)}_features") in file
    }
    return Fitted(
        family=family,
        rows=rows,
        columns=columns,
        numbers=numbers,
        history=history,
        summary=summary,
        entries=entries,
        links=links,
        further=further,
        features=features,
    )


def load(path: PathLike) -> Fitted:
    """A whole model, in memory."""
    stored = _stored(path)
    with stored.open(Group(), whole=True) as file, stored.parsing():
        return _read(stored, file, leaves_row_ids=False)


@contextlib.contextmanager
def mapped(path: PathLike, world: Group, leaves_row_ids: bool = False) -> Iterator[Fitted]:
    """A whole model on every rank, whose arrays are read as they are used. Collective.

    With `leaves_row_ids`, so are the rows' ids if they are sorted, but only within the block.
    """
    stored = _stored(path)
    with stored.open(world) as file:
        with world.agree(), stored.parsing():
            fitted = _read(stored, file, leaves_row_ids)
        yield fitted
