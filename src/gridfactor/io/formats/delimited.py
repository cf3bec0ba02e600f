"""Lines of row id, column id and perhaps a value."""

import os
from dataclasses import replace

import numpy as np

from gridfactor.errors import InputError
from gridfactor.io.collect import Collector
from gridfactor.io.events import coded
from gridfactor.io.files import TextFile, partition_of
from gridfactor.io.formats.found import Found
from gridfactor.io.request import Request
from gridfactor.io.text.columns import is_column_name, is_entry_name
from gridfactor.io.text.dialect import SEPARATORS, Dialect, Head
from gridfactor.io.text.records import Fault, Fields, Records, earliest, with_either_quoting
from gridfactor.io.text.sniff import check_leading_comments, sniff, with_decimal_mark
from gridfactor.io.times import as_times, time_fault
from gridfactor.kernels.arrays import Array
from gridfactor.matrix.source import Entries


def _for_part(path: TextFile, dialect: Dialect, sample: list[list[str]]) -> Dialect:
    """The dialect of the first part, from where this part's records begin."""
    head = Head.of(path, 2)
    top, first = next(replace(dialect, header=None).records(head.lines), (len(head.lines), None))
    named = first and (sum(map(is_column_name, first)) > 1 or {*first} == {*(dialect.header or ())})
    if named and first != dialect.header:
        raise InputError(f"{path} has the header {first}, unlike the first part")
    if not named:
        check_leading_comments(path, dialect, head.lines[:top], sample)
    return replace(dialect, start=head.start_of(top))


def _check_first_line(entries: Entries, first: list[str], count: int) -> None:
    """Refuse a first entry that also reads as `rows columns entries` or `vertices edges`."""
    if not all(map(str.isdecimal, first)) or count < 3 or int(first[-1]) != count - 1:
        return
    largest = [entries.labels_of(side, np.array([entries.shape[side] - 1]))[0] for side in (0, 1)]
    if isinstance(largest[0], str) or isinstance(largest[1], str):
        return
    m, n = map(int, first[:2])
    # In a graph, both sides have one list of ids.
    if len(first) == 3 and largest in ([m, n], [max(m, n)] * 2):
        what = "rows, columns and entries"
    elif len(first) == 2 and largest[0] == m and largest[1] <= max(m, n):
        what = "vertices and edges"
    else:
        return
    raise InputError(
        f"{entries.name}: its first line, {' '.join(first)!r}, could count its {what}. Give "
        "--header to pass over it, or --no-header if it is an entry"
    )


def recognises(found: Found) -> bool:
    return True


def read(found: Found, request: Request) -> Entries:
    """Each rank parses its own chunks of each part."""
    name = found.name
    world = request.world
    with request.reading(name):
        request.allow("delimited text", "columns", "header", "encoding")
        paths = found.text_files()
        for key in filter(is_entry_name, partition_of(found.parts[0], name)):
            raise InputError(
                f"{name} keeps the column {key!r} in its folders' names, which only Parquet may"
            )
        first = next((path for path in paths if len(Head.of(path, 3).lines) > 1), paths[0])
        dialect, sample = sniff(first, request.header)
        names = dialect.header
        chosen, time = request.choose(name, names, sample)
        line = sum(len(field) + 1 for row in sample[-20:] for field in row) / len(sample[-20:])
        request.reserve(name, sum(map(os.path.getsize, paths)) / (2 * line))
    events = request.events if chosen[2:] else None
    texts = 3 if events else 2
    labels = chosen[:texts] if time is None else [*chosen[:texts], time]
    numeric = chosen[texts:]

    def check(fields: Fields) -> Fault | None:
        faults = list(map(time_fault, fields.labels[texts:]))
        faults += [events.first_unknown(*coded(fields.labels[2]))] if events else []
        return earliest(request.rule.first_fault(fields.numbers), *faults)

    def values_of(fields: Fields) -> Array | None:
        if events:
            return events.values(*coded(fields.labels[2]))
        return fields.numbers[:, 0] if numeric else None

    def collect(dialect: Dialect, readers: list[Records]) -> Entries:
        collector = Collector(request, from_text=True)
        count = 0
        for path in paths:
            with request.reading(path):
                own = dialect if path is first else _for_part(path, dialect, sample)
            readers.append(Records(path, own, labels=labels, numbers=numeric, check=check))
            for fields in readers[-1].read(world, request.pool):
                rows, columns = fields.labels[:2]
                times = map(as_times, fields.labels[texts:])
                collector.add(rows, columns, values_of(fields), *times)
                count += len(fields.numbers)
        entries = collector.entries(
            name,
            format="delimited",
            separator=SEPARATORS[dialect.separator],
            header=names is not None,
            columns=[names[j] if names else j for j in chosen],
            parts=len(paths),
        )
        if comments := world.count(sum(reader.comments for reader in readers)):
            entries.read_as["comments"] = comments
        if request.header is None and names is None and chosen[:2] == [0, 1]:
            _check_first_line(entries, sample[0], world.count(count))
        return entries

    dialect = with_decimal_mark(dialect, [row[j] for row in sample for j in numeric])
    return with_either_quoting(world, dialect, collect)
