"""PLANC's input and output files."""

import glob
import math
import os
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from gridfactor.errors import InputError
from gridfactor.io.arrays import as_table
from gridfactor.io.files import reading
from gridfactor.io.formats import market, table
from gridfactor.io.formats.found import Found
from gridfactor.io.request import Request
from gridfactor.io.text.dialect import Dialect, Head
from gridfactor.io.text.records import Fault, Fields, Records, earliest, position_fault
from gridfactor.kernels.arrays import offsets
from gridfactor.matrix.source import MOST_ROWS, Batch, Entries
from gridfactor.matrix.table import Table


def _blocks(prefix: str, shape: tuple[int, int] | None) -> list[tuple[Path, range, range]]:
    """Each file with its rows and columns: the one file, or the blocks `<prefix><i>_<j>`."""
    if os.path.isfile(prefix):
        m, n = shape or (MOST_ROWS, MOST_ROWS)
        return [(Path(prefix), range(m), range(n))]
    matches = (
        re.fullmatch(r"(\d+)_(\d+)", name[len(prefix) :])
        for name in glob.glob(glob.escape(prefix) + "*_*")
    )
    places = sorted((int(match[1]), int(match[2])) for match in matches if match)
    if not places:
        raise InputError(f"cannot read {prefix}: there is no such file, and no block {prefix}0_0")
    if shape is None:
        raise InputError("PLANC's block files do not state the matrix's size: give --shape MxN")
    counts = [max(place[side] for place in places) + 1 for side in (0, 1)]
    rows, columns = (
        offsets(
            [size // count + 1 if part < size % count else size // count for part in range(count)]
        )
        for size, count in zip(shape, counts, strict=True)
    )
    return [
        (Path(f"{prefix}{i}_{j}"), range(rows[i], rows[i + 1]), range(columns[j], columns[j + 1]))
        for i, j in np.ndindex(*counts)
    ]


def _is_text(path: str) -> bool:
    with open(path, "rb") as file:
        return not file.read(4096).translate(None, b"0123456789.eE+-nNaAiIfF \t\r\n")


def _tensor(name: str, request: Request) -> Table:
    request.allow("a PLANC tensor", layout="planc", tensor=True)
    with reading(info := Path(name).with_suffix(".info")):
        words = info.read_text("utf-8-sig").split()
    if not words or not all(map(str.isdecimal, words)):
        raise InputError(f"{info} must hold the number of modes, and then their sizes")
    modes, *shape = map(int, words)
    if modes != len(shape) or os.path.getsize(name) != 8 * math.prod(shape):
        values = f"{os.path.getsize(name) / 8:.12g} values"
        raise InputError(
            f"{name} holds {values}, where {info} gives {modes} modes of sizes {shape}"
        )
    return as_table(
        name, np.memmap(name, "<f8", "r", shape=tuple(shape), order="F"), request, "planc"
    )


def _binary(name: str, request: Request) -> Table:
    shape = request.shape
    if shape is None or os.path.getsize(name) != 8 * shape[0] * shape[1]:
        raise InputError(
            f"{name} holds {os.path.getsize(name) / 8:.12g} values: give its --shape MxN"
        )
    return as_table(name, np.memmap(name, "<f8", "r", shape=shape, order="F"), request, "planc")


def _is_dense_text(path: Path, shape: tuple[int, int] | None) -> bool:
    """Whether a file of text has a line for each row. Three numbers on a line may be an entry."""
    widths = {len(line.split()) for line in Head.of(path, 3).lines} - {0}
    if widths != {3}:
        return len(widths) == 1
    if shape and shape[1] == 3:
        with open(path, "rb") as file:
            if sum(1 for line in file if line.strip()) == shape[0]:
                raise InputError(
                    f"{path} could list {shape[0]} entries, or be dense. If it is dense, give "
                    "--layout table; if not, leave out --shape"
                )
    return False


def _sparse(name: str, blocks: list[tuple[Path, range, range]], request: Request) -> Entries:
    rule = request.rule
    shape = request.shape
    batches = [] if shape is None else request.batches()
    for path, rows, columns in blocks:

        def check(
            fields: Fields, sizes: tuple[int, int] = (len(rows), len(columns))
        ) -> Fault | None:
            fault = position_fault(fields.numbers, sizes, 0)
            return earliest(
                None
                if fault is None
                else (fault[0], f"{fault[1]}. If the text is dense, give --layout table"),
                rule.first_fault(fields.numbers[:, 2]),
            )

        records = Records(path, Dialect(" ", fields=3), numbers=range(3), check=check)
        for _, numbers in records.read(request.world, request.pool):
            i, j, values = numbers.T
            batches.append(Batch.of(i + rows.start, j + columns.start, values, rule.dtype))
    m, n = shape or (
        1 + int(request.world.max(max(b[side].max(initial=-1) for b in batches))) for side in (0, 1)
    )
    return Entries(name=name, shape=(m, n), rule=rule, read_as={"format": "planc"}, batches=batches)


def recognises(found: Found) -> bool:
    return found.layout == "planc"


def read(found: Found, request: Request) -> Entries | Table:
    """Read column-major float64, or text: `row column value` from 0, dense, or Matrix Market."""
    name = found.name
    shape = request.shape
    with request.reading(name):
        if request.tensor:
            return _tensor(name, request)
        request.allow("PLANC's files", "shape", "missing", layout="planc")
        is_file = os.path.isfile(name)
        is_market = is_file and market.recognises(found)
        if is_file and not is_market and not _is_text(name):
            return _binary(name, request)
        blocks = _blocks(name, shape)
        is_dense = is_file and not is_market and _is_dense_text(Path(name), shape)
    source: Entries | Table
    if is_market:
        source = market.read(found, replace(request, layout=None, shape=None))
    elif is_dense:
        source = table.read(found, replace(request, layout=None, shape=None, header=False))
    else:
        return _sparse(name, blocks, request)
    if shape not in (None, source.shape):
        raise InputError("{} is {} × {}, which is not its --shape".format(name, *source.shape))
    return source
