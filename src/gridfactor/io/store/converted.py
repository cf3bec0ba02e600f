"""Writing the file of `convert`: an input as it was read, in arrays that any rank can slice."""

import json

import numpy as np

from gridfactor.grid.axis import Axis
from gridfactor.grid.grid import Grid
from gridfactor.grid.pieces import cut
from gridfactor.io.files import PathLike
from gridfactor.io.root import written_by_root
from gridfactor.io.store.hdf5 import NewFile, put
from gridfactor.kernels.arrays import Array
from gridfactor.matrix.source import Entries
from gridfactor.matrix.table import Table

MARK = "gridfactor_matrix_version"
VERSION = 2


def _narrowest(grid: Grid, parts: list[Array]) -> type:
    """float32, if that loses nothing on any rank. Collective."""
    exact = all(np.array_equal(part.astype(np.float32), part) for part in parts)
    return np.float64 if grid.world.any(not exact) else np.float32


def write(grid: Grid, source: Entries | Table, path: PathLike) -> int:
    """Write entries in their order, repeats included, or a dense matrix. Collective.

    `grid` has one column. Returns the number of values.
    """
    world = grid.world
    if isinstance(source, Table):
        rows, columns = (Axis(grid, side, cut(source.shape[side], grid)) for side in (0, 1))
        block = source.block(rows, columns)
        kind = _narrowest(grid, [block])
        parts = 1 + source.shape[0] * source.shape[1] // (world.size << 22)
        runs = {
            "matrix": [
                part if rank == world.rank else part[:0]
                for rank in range(world.size)
                for part in np.array_split(block, parts)
            ]
        }
    else:
        source.pad_batches(world)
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
        about = {MARK: VERSION, "shape": source.shape, "read_as": json.dumps(source.read_as)}
        write(lambda file: file.attrs.update(about))
        for name, ids in zip(("row_ids", "col_ids"), source.ids, strict=True):
            if ids is not None:
                write(put, name, len(ids), 0, ids)
        for name, arrays in runs.items():
            length = world.count(sum(map(len, arrays)))
            first = 0
            for array in arrays:
                part = world.gather(array.astype(kind) if name in ("values", "matrix") else array)
                write(put, name, length, first, part)
                first += len(part)
    return length * source.shape[1] if isinstance(source, Table) else length
