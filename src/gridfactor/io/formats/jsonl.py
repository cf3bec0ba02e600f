"""JSON lines: an object on each line, in one file or in parts."""

import codecs
import glob
import re
from pathlib import Path
from typing import TYPE_CHECKING

from gridfactor.io.files import is_packed, open_bytes, partition_of
from gridfactor.io.forks import require_polars
from gridfactor.io.formats.found import Found
from gridfactor.io.indexes import NotedIndex
from gridfactor.io.request import Request
from gridfactor.matrix.source import Entries
from gridfactor.matrix.table import Table

if TYPE_CHECKING:
    import polars as pl

_OBJECT = re.compile(rb'(\xef\xbb\xbf)?\s*\{[ \t]*"(?:[^"\\\n]|\\.)*"[ \t]*:')


def _start(path: Path) -> bytes:
    """The first bytes, which a compressed part from Spark may lack."""
    with open_bytes(path) as file:
        return file.read(4096)


def _scan(path: Path, is_table: bool) -> pl.LazyFrame:
    """Types go by all the lines, since ids may be numbers at first and text later."""
    import polars as pl

    source: str | bytes = glob.escape(str(path))
    if is_packed(path) or _start(path).startswith(codecs.BOM_UTF8):
        with open_bytes(path) as file:
            source = file.read().removeprefix(codecs.BOM_UTF8)
    schema = dict(pl.scan_ndjson(source, infer_schema_length=None).collect_schema())
    if not is_table:
        # As floats, long ids would be rounded because one id among them has a point.
        schema |= {key: pl.String() for key, kind in schema.items() if kind.is_float()}
    return pl.scan_ndjson(source, schema=schema)


def recognises(found: Found) -> bool:
    start = found.start or next(filter(None, map(_start, found.parts)), b"")
    return _OBJECT.match(start) is not None


def read(found: Found, request: Request) -> Entries | Table:
    """Each rank goes through all the lines for their types, and then reads its runs of them."""
    require_polars("reading JSON lines")
    import polars as pl

    from gridfactor.io import frames

    with frames.scanning(found.name, request):
        scans = {
            str(part): _scan(part, is_table=request.layout == "table").with_columns(
                pl.lit(value, pl.String).alias(key)
                for key, value in partition_of(part, found.name).items()
            )
            for part in filter(_start, found.parts)
        }
    return frames.scanned(found.name, scans, request, "json-lines", NotedIndex())
