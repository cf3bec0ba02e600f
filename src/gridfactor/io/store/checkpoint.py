"""The checkpoint file: a tree of plain data as JSON, and its large arrays in canonical order."""

import contextlib
import functools
import hashlib
import json
import os
from typing import NoReturn

import numpy as np

from gridfactor.errors import InputError
from gridfactor.grid.axis import Axis
from gridfactor.grid.group import Group
from gridfactor.grid.ranges import Enquiry, Ranges
from gridfactor.io.files import PathLike
from gridfactor.io.root import in_order, written_by_root
from gridfactor.io.store.hdf5 import NewFile, StoredFile, open_any, put
from gridfactor.kernels.arrays import Array
from gridfactor.matrix.fingerprint import of_cells
from gridfactor.models.state import Owned, State

MARK = "gridfactor_checkpoint_version"
VERSION = 1


def save(world: Group, tree: State, path: PathLike) -> None:
    """Write the tree, and put it in the place of `path` once it is whole. Collective."""
    with written_by_root(world, path, NewFile) as write:
        names: list[str] = []

        def store(owned: Owned) -> dict[str, object]:
            axis = owned.axis
            names.append(name := f"arrays/{len(names)}")
            for run in in_order(world, axis.size, axis.owned, owned.values):
                write(put, name, axis.size, *run)
            return {"dataset": name, "fingerprint": of_cells(axis.grid, axis.owned, owned.values)}

        text = json.dumps(tree, default=store).encode()
        sealed = np.frombuffer(hashlib.sha256(text).digest() + text, np.uint8)
        write(put, "state", len(sealed), 0, sealed)
        write(lambda file: file.attrs.create(MARK, VERSION))


class _Node(dict[str, object]):
    """A part of the tree, in which a missing key is damage."""

    def __init__(self, items: dict[str, object], stored: StoredFile) -> None:
        super().__init__(items)
        self._stored = stored

    def __missing__(self, key: str) -> NoReturn:
        raise self._stored.damaged()


def _owned_rows(stored: StoredFile, about: State, axis: Axis) -> Array:
    """Each rank reads a range of an array's rows, and sends them to their owners. Collective."""
    world = axis.grid.world
    ranges = Ranges.even(world, axis.size)
    with world.agree(), stored.parsing(), open_any(stored.path) as file:
        if len(file[about["dataset"]]) != axis.size:
            raise stored.damaged()
        stored_rows = file[about["dataset"]][ranges.mine]
    rows = Enquiry(ranges, axis.owned).fetch(stored_rows)
    if of_cells(axis.grid, axis.owned, rows) != about["fingerprint"]:
        raise stored.damaged()
    return rows


def load(world: Group, path: PathLike) -> State | None:
    """The tree, or None if there is no file. Each array is a collective function of its axis."""
    if not world.any(os.path.exists(path)):
        return None
    stored = StoredFile(path, "checkpoint", "delete it to start afresh")
    with stored.open(world) as file, world.agree(), stored.parsing():
        if MARK not in file.attrs:
            raise InputError(f"{path} is not a checkpoint, and is left as it is")
        if file.attrs[MARK] > VERSION:
            raise InputError(
                f"{path} has format version {file.attrs[MARK]}: it needs a newer gridfactor"
            )
        sealed = file["state"][()].tobytes()
        if hashlib.sha256(sealed[32:]).digest() != sealed[:32]:
            raise stored.damaged()

    def revive(items: dict[str, object]) -> object:
        if items.keys() == {"dataset", "fingerprint"}:
            return functools.partial(_owned_rows, stored, items)
        return _Node(items, stored)

    tree: _Node = json.loads(sealed[32:], object_hook=revive)
    return tree


def remove(world: Group, path: PathLike) -> None:
    """Delete a checkpoint whose model has been saved. Collective."""
    with world.agree(), contextlib.suppress(OSError):
        if world.rank == 0:
            os.unlink(os.path.realpath(path))
