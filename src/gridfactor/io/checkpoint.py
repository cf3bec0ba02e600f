"""The checkpoint file: a tree of plain data as JSON, and its large arrays in canonical order."""

import contextlib
import functools
import hashlib
import json
import os
from collections.abc import Iterator
from typing import Any

import h5py
import numpy as np

from gridfactor.errors import InputError
from gridfactor.grid.axis import Axis
from gridfactor.grid.group import Group
from gridfactor.io.files import PathLike, reading
from gridfactor.io.hdf5 import NewFile, put
from gridfactor.io.root import in_order, written_by_root
from gridfactor.kernels.arrays import Array
from gridfactor.matrix.fingerprint import of_cells
from gridfactor.models.state import Owned

MARK, VERSION = "gridfactor_checkpoint_version", 1


def save(world: Group, tree: dict[str, Any], path: PathLike) -> None:
    """Write the tree, and put it in the place of `path` once it is whole. Collective."""
    # In this version of HDF5's layout, the library keeps checksums of its own records.
    with written_by_root(world, path, functools.partial(NewFile, libver="v110")) as write:
        names: list[str] = []

        def store(owned: Owned) -> dict[str, Any]:
            axis = owned.axis
            names.append(name := f"arrays/{len(names)}")
            for run in in_order(world, axis.size, axis.owned, owned.values):
                write(put, name, axis.size, *run)
            return {"dataset": name, "fingerprint": of_cells(axis.grid, axis.owned, owned.values)}

        text = json.dumps(tree, default=store).encode()
        sealed = np.frombuffer(hashlib.sha256(text).digest() + text, np.uint8)
        write(put, "state", len(sealed), 0, sealed)
        write(lambda file: file.attrs.create(MARK, VERSION))


def _damaged(path: PathLike) -> InputError:
    return InputError(f"the checkpoint {path} is damaged: delete it to start afresh")


@contextlib.contextmanager
def _open(world: Group, path: PathLike) -> Iterator[Any]:
    """The file, on every rank. Collective at the end of the block, which must not be."""
    with world.agree(), reading(path), open(path, "rb") as raw, contextlib.ExitStack() as stack:
        if raw.read(4) != b"\x89HDF":
            raise InputError(f"{path} is damaged or is not a checkpoint, and is left as it is")
        try:
            yield stack.enter_context(h5py.File(raw, "r"))
        except KeyError, RuntimeError, OSError:
            raise _damaged(path) from None


def _owned_rows(path: PathLike, about: dict[str, Any], axis: Axis) -> Array:
    """Each rank reads a range of an array's rows, and sends them to their owners. Collective."""
    world, owners = axis.grid.world, np.empty(axis.size, np.int32)
    for rank, piece in enumerate(axis.pieces):
        owners[piece] = rank
    mine = slice(*(axis.size * rank // world.size for rank in (world.rank, world.rank + 1)))
    with _open(world, path) as file:
        rows = file[about["dataset"]][mine][np.argsort(owners[mine], kind="stable")]
    rows = world.alltoall(rows, np.bincount(owners[mine], minlength=world.size))
    rows = rows[np.argsort(np.argsort(axis.owned))]
    if of_cells(axis.grid, axis.owned, rows) != about["fingerprint"]:
        raise _damaged(path)
    return rows


def load(world: Group, path: PathLike) -> dict[str, Any] | None:
    """The tree, or None if there is no file. Each array is a collective function of its axis."""
    if not world.any(os.path.exists(path)):
        return None
    with _open(world, path) as file:
        if MARK not in file.attrs:
            raise InputError(f"{path} is not a checkpoint, and is left as it is")
        if file.attrs[MARK] > VERSION:
            raise InputError(
                f"{path} has format version {file.attrs[MARK]}: it needs a newer gridfactor"
            )
        sealed = file["state"][()].tobytes()
        if hashlib.sha256(sealed[32:]).digest() != sealed[:32]:
            raise _damaged(path)

    def revive(node: dict[str, Any]) -> Any:
        is_array = node.keys() == {"dataset", "fingerprint"}
        return functools.partial(_owned_rows, path, node) if is_array else node

    return dict(json.loads(sealed[32:], object_hook=revive))


def remove(world: Group, path: PathLike) -> None:
    """Delete a checkpoint whose model has been saved. Collective."""
    with world.agree(), contextlib.suppress(OSError):
        if world.rank == 0:
            os.unlink(os.path.realpath(path))
