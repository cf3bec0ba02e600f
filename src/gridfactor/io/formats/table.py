"""A dense matrix as delimited text, with or without names for its rows and columns."""

from dataclasses import replace

import numpy as np

from gridfactor.errors import EmptyInput, InputError
from gridfactor.grid.group import Group
from gridfactor.io.collect import without_guards
from gridfactor.io.files import TextFile
from gridfactor.io.formats.found import Found
from gridfactor.io.ids import allgather_ids, as_integers
from gridfactor.io.labelled import labelled_table
from gridfactor.io.request import Request
from gridfactor.io.text.columns import as_number, is_word
from gridfactor.io.text.dialect import SEPARATORS, Dialect
from gridfactor.io.text.records import Records, with_either_quoting
from gridfactor.io.text.sniff import sniff_table, with_decimal_mark
from gridfactor.kernels.arrays import Array, offsets
from gridfactor.matrix.ids import Index, text_array
from gridfactor.matrix.table import Table
from gridfactor.matrix.words import Words


def _layout(path: TextFile, request: Request) -> tuple[Dialect, list[str] | None, range]:
    """The dialect, the columns' names if there are any, and which fields hold numbers."""
    dialect, rows = sniff_table(path)
    header = request.header
    _, first = rows[0]
    body = [row for _, row in rows[1:]] or [rows[0][1]]
    if header is None:
        unnamed_corner = first[0] == "" and all(row[0] for row in body)
        header = len(first) < dialect.fields or unnamed_corner or any(map(is_word, first[1:]))
        header |= is_word(first[0]) and not any(is_word(row[0]) for row in body)
        # Rising numbers may be years or wavelengths, and 0, 1, 2, … are a data frame's columns.
        numbers = [as_number(field) or 0 for field in first[1:]]
        rising = len(numbers) > 1 and (np.diff(numbers) > 0).all() and is_word(first[0])
        if not header and (
            rising or (len(first) > 2 and first == list(map(str, range(len(first)))))
        ):
            raise InputError(
                f"{path}: cannot tell whether the first row names the columns. "
                "Give --header or --no-header"
            )
    if header and len(rows) < 2:
        raise EmptyInput(f"{path} is empty: it has a header and no entries")
    names = [""] * (dialect.fields - len(first)) + first if header else None
    skip = 1 if request.takes_as_row_names(names or ["0", "1"], [row[0] for row in body]) else 0
    ends_in_separator = all(row[-1] == "" for row in [first, *body])
    end = dialect.fields - 1 if ends_in_separator else dialect.fields
    dialect = with_decimal_mark(dialect, [field for row in body[:50] for field in row[skip:]])
    dialect = replace(dialect, start=rows[1][0] if header else rows[0][0])
    return dialect, None if names is None else names[skip:end], range(skip, end)


def _as_ids(texts: Array, known: Index | None) -> Array:
    """Names as ids: integers if they all are, unless they are for a model whose ids are text."""
    texts = without_guards(Group(), text_array(map(str.strip, texts)), known)
    return texts if known and known.ids.dtype == object else as_integers(Group(), texts)


def _rows_in_order(request: Request, records: Records) -> tuple[Array, Array]:
    """This rank's range of the rows, and any names of those. Collective."""
    world = request.world
    chunks = []
    numbers = []
    names = []
    m = 0
    for labels, cells in records.read(world, request.pool):
        starts = offsets(world.counts(len(cells))) + m
        m = int(starts[-1])
        chunks.append(cells.copy())  # without the room that was not needed
        numbers.append(np.arange(starts[world.rank], starts[world.rank + 1]))
        for column in labels:
            texts = column.texts() if isinstance(column, Words) else map(str, column.tolist())
            names += allgather_ids(world, text_array(texts)).tolist()
    cells = np.concatenate(chunks)
    places = np.concatenate(numbers)
    cuts = m * np.arange(world.size + 1) // world.size
    if world.size > 1:
        counts = np.diff(np.searchsorted(places, cuts))
        cells = world.alltoall(cells, counts)[np.argsort(world.alltoall(places, counts))]
    ids = _as_ids(text_array(names), request.known[0])
    return cells, ids[cuts[world.rank] : cuts[world.rank + 1]]


def recognises(found: Found) -> bool:
    return found.layout == "table"


def read(found: Found, request: Request) -> Table:
    """Each rank parses its own chunks. An empty cell is NaN."""
    with request.reading(found.name):
        request.allow("a table", "header", "encoding", "missing", layout="table")
        path = found.text_file("a table")
        dialect, names, fields = _layout(path, request)

    def parse(dialect: Dialect, readers: list[Records]) -> tuple[Array, Array]:
        readers.append(
            Records(path, dialect, labels=range(fields.start), numbers=fields, gaps=True)
        )
        return _rows_in_order(request, readers[-1])

    cells, rows = with_either_quoting(request.world, dialect, parse)
    columns = None if names is None else _as_ids(text_array(names), request.known[1])
    table = labelled_table(
        found.name, cells, rows if fields.start else None, columns, request, "table"
    )
    table.read_as |= {
        "separator": SEPARATORS[dialect.separator],
        "header": names is not None,
        "row_names": fields.start > 0,
    }
    return table
