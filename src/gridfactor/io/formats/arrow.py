"""Arrow IPC, as a file (which Feather is) or as a stream: one, or parts."""

import json
import os
from pathlib import Path

from gridfactor.errors import InputError
from gridfactor.io.files import is_packed, partition_of
from gridfactor.io.forks import require_polars
from gridfactor.io.formats.found import Found
from gridfactor.io.indexes import NotedIndex
from gridfactor.io.request import Request
from gridfactor.matrix.source import Entries
from gridfactor.matrix.table import Table

_FILE = b"ARROW1\0\0"
_MESSAGE = b"\xff\xff\xff\xff"  # and then its length, which at the end of a stream is 0


def _is_stream(path: Path) -> bool:
    """Whether a part is a stream. Refuses one that does not end as it must."""
    if is_packed(path):
        raise InputError(f"{path} is a compressed binary file: decompress it first")
    with open(path, "rb") as file:
        is_stream = file.read(4) == _MESSAGE
        file.seek(max(0, os.path.getsize(path) - 8))
        if not file.read().endswith(_MESSAGE + bytes(4) if is_stream else b"ARROW1"):
            raise InputError(f"cannot read {path}: it is cut short, or is not Arrow")
    return is_stream


def _pandas_metadata(path: Path) -> str | None:
    """What pandas has noted in the schema, which is the first message. Polars does not tell."""
    with open(path, "rb") as file:
        marker, length = file.read(16).removeprefix(_FILE)[:8].partition(_MESSAGE)[1:]
        schema = file.read(int.from_bytes(length, "little")) if marker else b""
    start = schema.find(b'{"index_columns"')
    if start < 0:
        return None
    return json.dumps(json.JSONDecoder().raw_decode(schema[start:].decode(errors="replace"))[0])


def recognises(found: Found) -> bool:
    return found.start.startswith((_FILE, _MESSAGE))


def read(found: Found, request: Request) -> Entries | Table:
    """Each rank reads its runs of a file's rows, or all of a stream."""
    require_polars("reading Arrow")
    import polars as pl

    from gridfactor.io import frames

    scans = {}
    with frames.scanning(found.name, request):
        for part in found.parts:
            if _is_stream(part):
                scan = pl.read_ipc_stream(part).lazy()
            else:
                scan = pl.scan_ipc(part, glob=False, hive_partitioning=False)
            scans[str(part)] = scan.with_columns(
                pl.lit(value, pl.String).alias(key)
                for key, value in partition_of(part, found.name).items()
            )
        index = NotedIndex.of(_pandas_metadata(found.parts[0]))
    return frames.scanned(found.name, scans, request, "arrow", index)
