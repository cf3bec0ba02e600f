"""UCI's bag of words: the numbers of documents, words and entries, and then the entries from 1."""

import os

import numpy as np

from gridfactor.errors import InputError
from gridfactor.io.arrays import no_entries
from gridfactor.io.formats.found import Found
from gridfactor.io.request import Request
from gridfactor.io.text.dialect import Dialect, Head
from gridfactor.io.text.records import Fault, Fields, Records, earliest, position_fault
from gridfactor.matrix.source import Batch, Entries


def recognises(found: Found) -> bool:
    lines = found.lines
    return len(lines) > 3 and all(map(str.isdecimal, lines[:3])) and len(lines[3].split()) == 3


def read(found: Found, request: Request) -> Entries:
    """Documents as rows. Each rank parses its own chunks."""
    name = found.name
    m, n, promised = map(int, found.lines[:3])
    with request.reading(name):
        request.allow("a UCI bag of words", "encoding")
        path = found.text_file("a UCI bag of words")
        head = Head.of(path, 4)
        entries = no_entries(name, (m, n), np.dtype(float), request, "bag-of-words")
        request.reserve(name, min(promised, 20 * os.path.getsize(path)))

    def check(fields: Fields) -> Fault | None:
        numbers = fields.numbers
        return earliest(position_fault(numbers, (m, n), 1), request.rule.first_fault(numbers[:, 2]))

    records = Records(
        path,
        Dialect(" ", fields=3, start=head.start_of(len(head.lines) - 1)),
        numbers=range(3),
        check=check,
    )
    count = 0
    for _, numbers in records.read(request.world, request.pool):
        rows, columns, values = numbers.T
        entries.batches.append(Batch.of(rows - 1, columns - 1, values, request.rule.dtype))
        count += len(numbers)
    if (count := request.world.count(count)) != promised:
        raise InputError(f"{name} has {count} entries, where its UCI header promises {promised}")
    return entries
