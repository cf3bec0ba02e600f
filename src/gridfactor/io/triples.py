"""Entries with ids, from delimited text."""

import os
from dataclasses import replace
from pathlib import Path

import polars as pl

from gridfactor.errors import InputError
from gridfactor.io.collect import Collector
from gridfactor.io.columns import is_column_name, is_entry_name
from gridfactor.io.dialect import (
    SEPARATORS,
    Dialect,
    head,
    newline_of,
    sniff,
    start_of,
    with_decimal_mark,
)
from gridfactor.io.files import TextFile, partition_of, reading
from gridfactor.io.records import Records
from gridfactor.io.request import Request
from gridfactor.matrix.source import Entries


def _for_part(path: TextFile, dialect: Dialect) -> Dialect:
    """The dialect of the first part, from where this part's records begin."""
    stored = head(path, 2)
    lines = [line.lstrip("\ufeff") for line in stored]
    top, first = next(replace(dialect, header=None).records(lines), (0, None))
    named = first and (sum(map(is_column_name, first)) > 1 or {*first} == {*(dialect.header or ())})
    if named and first != dialect.header:
        raise InputError(f"{path} has the header {first}, unlike the first part")
    skipped = (
        start_of(stored, top + 1)
        if first and first == dialect.header
        else 3 * (stored[:1] != lines[:1])
    )
    return replace(
        dialect, start=skipped, newline=newline_of(stored) if len(stored) > 1 else dialect.newline
    )


def read_delimited(name: str, parts: list[Path], request: Request) -> Entries:
    """Read lines of (row id, column id[, value]). Collective; each rank parses its own chunks."""
    world = request.world
    with world.agree(), reading(name):
        request.allow("delimited text", "columns", "header", "encoding")
        paths = [TextFile(part, request.encoding) for part in parts]
        for key in filter(is_entry_name, partition_of(parts[0], name)):
            raise InputError(
                f"{name} keeps the column {key!r} in its folders' names, which only Parquet may"
            )
        first = next((path for path in paths if len(head(path, 3)) > 1), paths[0])
        dialect, names, sample = sniff(first, request.header)
        chosen, time = request.choose(name, names, sample)
        line = sum(len(field) + 1 for row in sample[-20:] for field in row) / len(sample[-20:])
        request.reserve(name, sum(map(os.path.getsize, paths)) / (2 * line))
    dialect = with_decimal_mark(dialect, [row[j] for row in sample for j in chosen[2:]])
    collector = Collector(request, len(chosen) > 2)
    types = dict(zip(chosen, [*(side.type for side in collector.sides), pl.Float64], strict=False))
    types |= {} if time is None else {time: pl.String}
    # Integers parse twice as fast as text, wherever that cannot change how an id was typed.
    whole = [
        j
        for j in range(dialect.fields)
        if j not in chosen[2:] and all(row[j].isdecimal() for row in sample)
    ]

    def check(columns: list[pl.Series]) -> tuple[int, str] | None:
        if (
            names
            and len(chosen) == 2
            and not any(column.dtype.is_integer() for column in columns[:2])
        ):
            again = columns[0].cast(pl.String) == names[chosen[0]]
            for e in (again & (columns[1].cast(pl.String) == names[chosen[1]])).arg_true()[:1]:
                return e, "the header is repeated"
        return collector.first_fault(columns)

    for path in paths:
        with world.agree(), reading(path):
            own = dialect if path is first else _for_part(path, dialect)
        for columns in Records(path, own, types, check, whole).read(world):
            collector.add(columns)
    return collector.entries(
        name,
        format="delimited",
        separator=SEPARATORS[dialect.separator],
        header=names is not None,
        columns=[names[j] if names else j for j in chosen],
        parts=len(paths),
    )
