"""The file that `convert` writes."""

import json

from gridfactor.errors import InputError
from gridfactor.grid.group import Group
from gridfactor.grid.ranges import Ranges
from gridfactor.io.formats.found import Found
from gridfactor.io.formats.hdf5 import dense_table
from gridfactor.io.request import Request
from gridfactor.io.store.converted import MARK, VERSION
from gridfactor.io.store.hdf5 import StoredFile, left_open, read_ids
from gridfactor.io.store.stored_ids import stored_ids
from gridfactor.kernels.arrays import Array
from gridfactor.matrix.source import Entries, ReadAs
from gridfactor.matrix.spread_ids import SpreadIds, packed
from gridfactor.matrix.table import Table


def recognises(found: Found) -> bool:
    return MARK in (found.hdf5_names or ())


def _spread(world: Group, ids: Array) -> SpreadIds:
    ranges = Ranges.even(world, len(ids))
    return SpreadIds(ranges, packed(ids[ranges.mine]))


def read(found: Found, request: Request) -> Entries | Table:
    """Check the file, and read this rank's part."""
    name = found.name
    path = found.parts[0]
    stored = StoredFile(path, "matrix", "restore it from a copy, or convert it again")
    with (
        stored.open(request.world),
        request.world.agree(),
        stored.parsing(),
        left_open(path) as file,
    ):
        if (version := file.attrs[MARK]) > VERSION:
            raise InputError(f"{name} has format version {version}: it needs a newer gridfactor")
        request.allow("a converted file", "missing", timed="times" in file)
        original = json.loads(file.attrs["read_as"])
        read_as = ReadAs(format="converted")
        for key in ("columns", "gaps"):
            if key in original:
                read_as[key] = original[key]
        is_spread = request.leaves_ids_spread and "columns" in read_as and not request.graph
        ids_in = stored_ids if is_spread else read_ids
        row_ids, column_ids = (
            ids_in(file[key]) if key in file else None for key in ("row_ids", "col_ids")
        )
        if "matrix" in file:
            table = dense_table(name, file["matrix"], request)
            table.ids = row_ids, column_ids
            table.read_as = read_as
            return table
        with file:
            m, n = map(int, file.attrs["shape"])
            entries = Entries(
                name=name,
                shape=(m, n),
                rule=request.rule,
                ids=(row_ids, column_ids),
                listed="columns" in read_as,
                read_as=read_as,
                batches=request.batches(),
            )
            request.reserve(name, len(file["values"]))
            for lo, hi in request.runs(len(file["values"])):
                entries.add(file["rows"][lo:hi], file["columns"][lo:hi], file["values"][lo:hi])
                if request.time_column is not None:
                    entries.times.append(file["times"][lo:hi])
            if is_spread:
                rows, columns = (_spread(request.world, entries.labels(side)) for side in (0, 1))
                entries.ids = None, None
                entries.spread_ids = rows, columns
    if request.graph and entries.listed:
        entries.join_sides()
    return entries
