"""PLANC's input and output files."""

import glob
import math
import os
import re
from pathlib import Path

import numpy as np
import polars as pl

from gridfactor.errors import InputError
from gridfactor.io.arrays import as_table
from gridfactor.io.dialect import Dialect
from gridfactor.io.files import TextFile, reading
from gridfactor.io.records import Records, position_faults
from gridfactor.io.request import Request
from gridfactor.kernels.arrays import offsets
from gridfactor.matrix.source import MOST_ROWS, Batch, Entries
from gridfactor.matrix.table import Table


def _blocks(prefix: str, shape: tuple[int, int] | None) -> list[tuple[Path, range, range]]:
    """Each file with its rows and columns: the one file, or the blocks `<prefix><i>_<j>`."""
    if os.path.isfile(prefix):
        return [(Path(prefix), *(range(size) for size in shape or (MOST_ROWS, MOST_ROWS)))]  # type: ignore[list-item]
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
        offsets([size // count + (part < size % count) for part in range(count)])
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
    request.allow("a PLANC tensor")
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


def read_planc(name: str, request: Request) -> Entries | Table:
    """Read column-major float64, or lines of `row column value` counted from 0. Collective."""
    world, rule, shape, understood = request.world, request.rule, request.shape, {"format": "planc"}
    with world.agree(), reading(name):
        if request.tensor:
            return _tensor(name, request)
        request.allow("PLANC's files", "shape", "missing")
        if os.path.isfile(name) and not _is_text(name):
            if shape is None or os.path.getsize(name) != 8 * shape[0] * shape[1]:
                raise InputError(
                    f"{name} holds {os.path.getsize(name) / 8:.12g} values: give its --shape MxN"
                )
            array = np.memmap(name, "<f8", "r", shape=shape, order="F")
            return Table(name=name, shape=shape, rule=rule, understood=understood, array=array)
        blocks = _blocks(name, shape)
    batches, types = (
        [] if shape is None else request.batches(),
        {0: pl.Int64, 1: pl.Int64, 2: pl.Float64},
    )
    for path, rows, columns in blocks:

        def check(
            fields: list[pl.Series], sizes: tuple[int, int] = (len(rows), len(columns))
        ) -> tuple[int, str] | None:
            faults = [*position_faults(fields, sizes, 0), rule.first_fault(fields[2].to_numpy())]
            return min(filter(None, faults), default=None)

        for i, j, values in Records(TextFile(path), Dialect(" ", 3, 0), types, check).read(world):
            batches.append(
                Batch.of(
                    (i + rows.start).to_numpy(),
                    (j + columns.start).to_numpy(),
                    values.to_numpy(),
                    rule.dtype,
                )
            )
    m, n = shape or (
        1 + int(world.max(max(b[side].max(initial=-1) for b in batches))) for side in (0, 1)
    )
    return Entries(name=name, shape=(m, n), rule=rule, understood=understood, batches=batches)
