"""Parquet: one file, or parts as Spark writes them."""

from gridfactor.errors import InputError
from gridfactor.io.files import is_packed, partition_of
from gridfactor.io.forks import require_polars
from gridfactor.io.formats.found import Found
from gridfactor.io.indexes import NotedIndex
from gridfactor.io.request import Request
from gridfactor.matrix.source import Entries
from gridfactor.matrix.table import Table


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
            index = NotedIndex.of(pl.read_parquet_metadata(file).get("pandas"))
    return frames.scanned(found.name, scans, request, "parquet", index)
