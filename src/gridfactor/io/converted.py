"""The file that `convert` writes: an input as it was read, in arrays that any rank can slice."""

import json
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from gridfactor.errors import InputError
from gridfactor.grid.axis import Axis, cut
from gridfactor.grid.grid import Grid
from gridfactor.grid.group import Group
from gridfactor.io.files import PathLike, reason
from gridfactor.io.hdf5 import DAMAGE, NewFile, StoredFile, open_any, put, read_ids
from gridfactor.io.request import Request
from gridfactor.io.root import written_by_root
from gridfactor.kernels.arrays import Array
from gridfactor.matrix.source import Entries
from gridfactor.matrix.table import Table

MARK, VERSION = "gridfactor_matrix_version", 1


def _narrowest(grid: Grid, parts: list[Array]) -> type:
    """float32, if that loses nothing on any rank. Collective."""
    exact = all(np.array_equal(part.astype(np.float32), part) for part in parts)
    return np.float64 if grid.world.any(not exact) else np.float32


def write(grid: Grid, source: Entries | Table, path: PathLike) -> int:
    """Write entries in their order, repeats included, or a dense matrix. Collective.

    `grid` has one column. Returns the number of values.
    """
    world, runs = grid.world, dict[str, list[Array]]()
    if isinstance(source, Table):
        rows, columns = (Axis(grid, side, cut(source.shape[side], grid)) for side in (0, 1))
        block = source.block(rows, columns)
        kind, parts = (
            _narrowest(grid, [block]),
            1 + source.shape[0] * source.shape[1] // (world.size << 22),
        )
        runs["matrix"] = [
            part if rank == world.rank else part[:0]
            for rank in range(world.size)
            for part in np.array_split(block, parts)
        ]
    else:
        source.level(world)
        runs = dict(
            zip(
                ("rows", "columns", "values"),
                map(list, zip(*source.batches, strict=True)),
                strict=True,
            )
        )
        if world.any(source.times):
            runs["times"] = source.times + [np.empty(0)] * (len(source.batches) - len(source.times))
        kind = _narrowest(grid, runs["values"])
    with written_by_root(world, path, NewFile) as write:
        about = {MARK: VERSION, "shape": source.shape, "read_as": json.dumps(source.understood)}
        write(lambda file: file.attrs.update(about))
        for name, ids in zip(("row_ids", "col_ids"), source.ids or (), strict=False):
            write(put, name, len(ids), 0, ids)
        for name, arrays in runs.items():
            length, first = world.count(sum(map(len, arrays))), 0
            for array in arrays:
                part = world.gather(array.astype(kind) if name in ("values", "matrix") else array)
                write(put, name, length, first, part)
                first += len(part)
    return length * (source.shape[1] if isinstance(source, Table) else 1)


def check(path: Path, world: Group) -> None:
    """Refuse an HDF5 file that is a damaged one of ours. Collective."""
    with world.agree():
        try:
            with open_any(path) as file:
                is_ours = MARK in file.attrs
        except DAMAGE as error:
            raise InputError(f"cannot read {path}: it is damaged ({reason(error)})") from None
    if is_ours:
        with StoredFile(path, "matrix", "restore it from a copy, or convert it again").open(world):
            pass


def read(path: Path, file: h5py.File, request: Request, table: Any) -> Entries | Table:
    """This rank's part of the file. `table` makes a `Table` of a dataset."""
    if file.attrs[MARK] > VERSION:
        raise InputError(
            f"{path} has format version {file.attrs[MARK]}: it needs a newer gridfactor"
        )
    request.allow("a converted file", "missing", timed="times" in file)
    understood = json.loads(file.attrs["read_as"]) | {"format": "converted"}
    understood = {
        name: understood[name] for name in ("format", "columns", "gaps") if name in understood
    }
    ids = (read_ids(file["row_ids"]), read_ids(file["col_ids"])) if "row_ids" in file else None
    if "matrix" in file:
        source: Entries | Table = table(file["matrix"])
        source.ids, source.understood = ids, understood
        return source
    with file:
        m, n = map(int, file.attrs["shape"])
        source = Entries(
            name=str(path),
            shape=(m, n),
            rule=request.rule,
            ids=ids,
            understood=understood,
            batches=request.batches(),
        )
        request.reserve(str(path), len(file["values"]))
        for lo, hi in request.runs(len(file["values"])):
            source.add(file["rows"][lo:hi], file["columns"][lo:hi], file["values"][lo:hi])
            source.times += [] if request.time_column is None else [file["times"][lo:hi]]
    if request.graph and ids:
        source.join_sides()
    return source
