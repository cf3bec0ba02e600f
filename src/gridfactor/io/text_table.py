"""A dense matrix as delimited text, with or without names for its rows and columns."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from gridfactor.errors import InputError
from gridfactor.io.columns import INDEX, as_number, is_column_name
from gridfactor.io.dialect import SEPARATORS, Dialect, sniff_table, with_decimal_mark
from gridfactor.io.files import TextFile, reading
from gridfactor.io.records import GAPS, Records
from gridfactor.io.request import Request
from gridfactor.kernels.arrays import offsets
from gridfactor.matrix.ids import sorted_names
from gridfactor.matrix.table import StackedTable, Table


def _is_word(field: str) -> bool:
    return field not in GAPS and as_number(field) is None


def _layout(path: TextFile, header: bool | None) -> tuple[Dialect, list[str] | None, range]:
    """The dialect, the columns' names if there are any, and which fields hold numbers."""
    dialect, rows = sniff_table(path)
    (_, first), body = rows[0], [row for _, row in rows[1:]] or [rows[0][1]]
    if header is None:
        unnamed_corner = first[0] == "" and all(row[0] for row in body)
        header = len(first) < dialect.fields or unnamed_corner or any(map(_is_word, first[1:]))
        header |= _is_word(first[0]) and not any(_is_word(row[0]) for row in body)
        # Rising numbers may be years or wavelengths, and 0, 1, 2, … are a data frame's columns.
        numbers = [as_number(field) or 0 for field in first[1:]]
        rising = len(numbers) > 1 and (np.diff(numbers) > 0).all() and _is_word(first[0])
        if not header and (
            rising or (len(first) > 2 and first == list(map(str, range(len(first)))))
        ):
            raise InputError(
                f"{path}: cannot tell whether the first row names the columns. "
                "Give --header or --no-header"
            )
    if header and len(rows) < 2:
        raise InputError(f"{path} is empty: it has a header and no entries")
    names = [""] * (dialect.fields - len(first)) + first if header else None
    corner = names is not None and (
        bool(INDEX.fullmatch(names[0]))
        or names[0].lower().endswith(("id", "name"))
        or (_is_word(names[0]) and (is_column_name(names[0]) or not any(map(_is_word, names[1:]))))
    )
    skip = int(corner or 2 * sum(_is_word(row[0]) for row in body) > len(body))
    end = dialect.fields - all(
        row[-1] == "" for row in [first, *body]
    )  # a separator ends each line
    dialect = with_decimal_mark(dialect, [field for row in body[:50] for field in row[skip:]])
    return replace(dialect, start=rows[header][0]), names and names[skip:end], range(skip, end)


def read_table(name: str, parts: list[Path], request: Request) -> Table:
    """Read a table, in which an empty cell is NaN. Collective; each rank parses its own chunks."""
    world, path = request.world, TextFile(parts[0], request.encoding)
    with world.agree(), reading(name):
        request.allow("a table", "header", "encoding", "missing")
        if len(parts) > 1:
            raise InputError(f"a table is one file, and {name} is {len(parts)}")
        dialect, names, fields = _layout(path, request.header)
    types = dict.fromkeys(range(fields.start), pl.String) | dict.fromkeys(fields, pl.Float64)
    chunks, numbers, labels, m = [], [], [], 0
    for columns in Records(path, dialect, types, lambda _: None, gaps=True).read(world):
        starts = offsets(world.counts(len(columns[0]))) + m
        chunks.append(pl.DataFrame(columns[fields.start :]).to_numpy(order="c"))
        numbers.append(np.arange(starts[world.rank], starts[world.rank + 1]))
        if fields.start:
            labels += [
                label.strip() for part in world.share(columns[0].to_list()) for label in part
            ]
        m = int(starts[-1])
    with world.agree():
        (row_ids, row_places), (column_ids, column_places) = (
            sorted_names(given, size, f"{name} has two {what}s named")
            for given, size, what in ((labels or None, m, "row"), (names, len(fields), "column"))
        )
    # Each rank ends with a range of the rows, in canonical order.
    places, cuts = row_places[np.concatenate(numbers)], m * np.arange(world.size + 1) // world.size
    order, counts = np.argsort(places), np.diff(np.searchsorted(np.sort(places), cuts))
    cells = world.alltoall(np.concatenate(chunks)[np.ix_(order, np.argsort(column_places))], counts)
    return StackedTable(
        name=name,
        shape=(m, len(fields)),
        rule=request.rule,
        first=int(cuts[world.rank]),
        gaps=True,
        array=cells[np.argsort(world.alltoall(places[order], counts))],
        ids=(row_ids, column_ids) if labels or names else None,
        understood={
            "format": "table",
            "separator": SEPARATORS[dialect.separator],
            "header": bool(names),
            "row_names": bool(labels),
        },
    )
