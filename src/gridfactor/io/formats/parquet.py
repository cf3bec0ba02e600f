"""Parquet: one file, or parts as Spark writes them."""

import json
from typing import Any

from gridfactor.errors import InputError
from gridfactor.io.files import is_packed, partition_of
from gridfactor.io.forks import require_polars
from gridfactor.io.formats.found import Found
from gridfactor.io.request import Request
from gridfactor.matrix.source import Entries
from gridfactor.matrix.table import Table


def pandas_axes(metadata: str | bytes | None) -> tuple[list[str], bool]:
    """From what pandas notes in a file: the columns of its index, and whether it was a pivot."""
    noted: dict[str, Any] = json.loads(metadata or "{}")
    index = [column for column in noted.get("index_columns", ()) if isinstance(column, str)]
    is_pivot = any(level.get("name") for level in noted.get("column_indexes", ()))
    return index, is_pivot and bool(index)


def recognises(found: Found) -> bool:
    return found.start.startswith(b"PAR1")


def read(found: Found, request: Request) -> Entries | Table:
    """Each rank reads its runs of rows. Folders named `key=value` hold further columns."""
    require_polars("reading Parquet")
    import polars as pl

    from gridfactor.io import frames

    with frames.scanning(found.name, request):
        if is_packed(found.parts[0]):
            raise InputError(f"{found.name} is a compressed binary file: decompress it first")
        scans = {
            str(part): pl.scan_parquet(part, glob=False, hive_partitioning=False).with_columns(
                pl.lit(value, pl.String).alias(key)
                for key, value in partition_of(part, found.name).items()
            )
            for part in found.parts
        }
        with open(found.parts[0], "rb") as file:
            index, is_pivot = pandas_axes(pl.read_parquet_metadata(file).get("pandas"))
    if request.layout == "table" or (is_pivot and not request.columns):
        return frames.scanned_table(found.name, list(scans.values()), request, "parquet", index)
    return frames.scanned_entries(found.name, scans, request, "parquet")
