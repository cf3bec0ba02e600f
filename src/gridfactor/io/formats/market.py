"""Matrix Market files."""

import os
from dataclasses import dataclass

import numpy as np

from gridfactor.errors import InputError
from gridfactor.io.files import PathLike
from gridfactor.io.formats.found import Found
from gridfactor.io.request import Request
from gridfactor.io.text.dialect import Dialect, Head
from gridfactor.io.text.records import Fault, Fields, Records, earliest, position_fault
from gridfactor.kernels.arrays import Array, offsets
from gridfactor.matrix.source import Batch, Entries

_MIRROR = {"general": 0, "symmetric": 1, "hermitian": 1, "skew-symmetric": -1}


@dataclass(frozen=True)
class _Header:
    """`mirror` is the sign of an entry's image across the diagonal, or 0 if it has none."""

    shape: tuple[int, int]
    count: int
    has_coordinates: bool
    has_values: bool
    mirror: int
    dialect: Dialect


def _header(path: PathLike) -> _Header:
    head = Head.of(path)
    lines = head.lines
    words = lines[0].lower().split()[1:]
    if len(words) != 4 or words[0] != "matrix" or words[3] not in _MIRROR:
        raise InputError(f"{path}, line 1: not a Matrix Market banner for a matrix")
    _, layout, kind, symmetry = words
    if kind == "complex":
        raise InputError(f"{path} holds complex numbers; only real matrices can be factorised")
    has_coordinates = layout == "coordinate"
    is_real = kind in ("real", "double", "integer", "unsigned-integer")
    if not (is_real and layout in ("array", "coordinate")) and (layout, kind) != (
        "coordinate",
        "pattern",
    ):
        raise InputError(f"{path}, line 1: unknown Matrix Market type '{layout} {kind}'")
    body = [n for n, line in enumerate(lines) if n and line.strip() and line.lstrip()[0] != "%"]
    sizes = lines[body[0]].split() if body else []
    if len(sizes) != (3 if has_coordinates else 2) or not all(map(str.isdecimal, sizes)):
        line = body[0] + 1 if body else len(lines)
        raise InputError(f"{path}, line {line}: expected the matrix's size")
    m, n, *declared = map(int, sizes)
    mirror = _MIRROR[symmetry]
    if mirror and m != n:
        raise InputError(f"{path} is declared {symmetry}, but is not square")
    # Some collections call a file a pattern although its lines have weights.
    has_values = is_real or any(len(lines[number].split()) == 3 for number in body[1:2])
    fields = (3 if has_values else 2) if has_coordinates else 1
    count = declared[0] if declared else m * (m + mirror) // 2 if mirror else m * n
    dialect = Dialect(" ", fields=fields, start=head.start_of(body[0] + 1))
    return _Header(
        shape=(m, n),
        count=count,
        has_coordinates=has_coordinates,
        has_values=has_values,
        mirror=mirror,
        dialect=dialect,
    )


def _array_cells(numbers: Array, m: int, mirror: int) -> tuple[Array, Array]:
    """The cells of an array file's values, which go down each column or its lower part."""
    if not mirror:
        return numbers % m, numbers // m
    skip = 1 if mirror < 0 else 0  # a skew-symmetric file leaves out the diagonal
    starts = offsets(np.arange(m - skip, 0, -1))
    columns = np.searchsorted(starts, numbers, side="right") - 1
    return numbers - starts[columns] + columns + skip, columns


def recognises(found: Found) -> bool:
    return any("%matrixmarket" in line[:16].lower() for line in found.lines[:1])


def read(found: Found, request: Request) -> Entries:
    """Each rank parses its own chunks."""
    world = request.world
    rule = request.rule
    with request.reading(found.name):
        request.allow("a Matrix Market file", "encoding")
        path = found.text_file("a Matrix Market file")
        header = _header(path)
        entries = Entries(
            name=found.name,
            shape=header.shape,
            rule=rule,
            read_as={"format": "matrix-market"},
            batches=request.batches(),
        )
        request.reserve(found.name, min(header.count, 20 * os.path.getsize(path)))
    mirror = header.mirror

    def check(fields: Fields) -> Fault | None:
        values = fields.numbers[:, -1]
        return earliest(
            position_fault(fields.numbers, header.shape, 1) if header.has_coordinates else None,
            rule.first_fault(values) if header.has_values else None,
            rule.first_fault(-values) if header.has_values and mirror < 0 else None,
        )

    count = 0
    sides = np.zeros(2, np.bool_)  # whether there are entries above the diagonal, and below
    records = Records(path, header.dialect, numbers=range(header.dialect.fields), check=check)
    for _, numbers in records.read(world, request.pool):
        starts = offsets(world.counts(len(numbers))) + count
        count = int(starts[-1])
        if header.has_coordinates:
            rows = numbers[:, 0] - 1
            columns = numbers[:, 1] - 1
        else:
            mine = np.arange(starts[world.rank], starts[world.rank + 1])
            rows, columns = _array_cells(mine, header.shape[0], mirror)
        values = numbers[:, -1] if header.has_values else np.ones(len(rows))
        batch = Batch.of(rows, columns, values, rule.dtype)
        if mirror:
            sides |= (rows < columns).any(), (rows > columns).any()
            image = batch.where(rows != columns)
            image = Batch(image.columns, image.rows, mirror * image.values)
            batch = Batch(*map(np.concatenate, zip(batch, image, strict=True)))
        entries.batches.append(batch)
    if count != header.count:
        raise InputError(f"{path} has {count} entries, where its header promises {header.count}")
    if world.allreduce(sides, np.int64).all():
        raise InputError(
            f"{path} is declared symmetric, but has entries on both sides of the diagonal"
        )
    return entries
