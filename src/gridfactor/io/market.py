"""Matrix Market files."""

import os

import numpy as np
import polars as pl

from gridfactor.errors import InputError
from gridfactor.io.dialect import Dialect, head, newline_of, start_of
from gridfactor.io.files import PathLike, reading
from gridfactor.io.records import Records, position_faults
from gridfactor.io.request import Request
from gridfactor.kernels.arrays import Array, offsets
from gridfactor.matrix.source import Batch, Entries

_MIRROR = {"general": 0, "symmetric": 1, "hermitian": 1, "skew-symmetric": -1}


def _banner(path: PathLike) -> tuple[str, str, int, list[int], Dialect]:
    """The layout, the kind of value, the sign of mirrored entries, the sizes and the dialect."""
    lines = head(path)
    words = lines[0].lower().split()[1:]
    if len(words) != 4 or words[0] != "matrix" or words[3] not in _MIRROR:
        raise InputError(f"{path}, line 1: not a Matrix Market banner for a matrix")
    _, layout, kind, symmetry = words
    if kind == "complex":
        raise InputError(f"{path} holds complex numbers; only real matrices can be factorised")
    fields = {"coordinate": 3, "array": 1}.get(layout, 0) - (kind == "pattern")
    if fields < 1 or kind not in ("real", "double", "integer", "unsigned-integer", "pattern"):
        raise InputError(f"{path}, line 1: unknown Matrix Market type '{layout} {kind}'")
    body = [n for n, line in enumerate(lines) if n and line.strip() and line.lstrip()[0] != "%"]
    sizes = lines[body[0]].split() if body else []
    if len(sizes) != 2 + (layout == "coordinate") or not all(map(str.isdecimal, sizes)):
        raise InputError(
            f"{path}, line {body[0] + 1 if body else len(lines)}: expected the matrix's size"
        )
    if _MIRROR[symmetry] and int(sizes[0]) != int(sizes[1]):
        raise InputError(f"{path} is declared {symmetry}, but is not square")
    dialect = Dialect(" ", fields, start_of(lines, body[0] + 1), newline=newline_of(lines))
    return layout, kind, _MIRROR[symmetry], list(map(int, sizes)), dialect


def _array_cells(numbers: Array, m: int, mirror: int) -> tuple[Array, Array]:
    """The cells of an array file's values, which go down each column or its lower part."""
    if not mirror:
        return numbers % m, numbers // m
    skip = int(mirror < 0)
    starts = offsets(np.arange(m - skip, 0, -1))
    columns = np.searchsorted(starts, numbers, side="right") - 1
    return numbers - starts[columns] + columns + skip, columns


def read_market(path: PathLike, request: Request) -> Entries:
    """Read a real Matrix Market file. Collective; each rank parses its own part."""
    world, rule = request.world, request.rule
    with world.agree(), reading(path):
        request.allow("a Matrix Market file")
        layout, kind, mirror, (m, n, *declared), dialect = _banner(path)
    entries = Entries(
        name=str(path),
        shape=(m, n),
        rule=rule,
        understood={"format": "matrix-market"},
        batches=request.batches(),
    )
    expected = declared[0] if declared else m * (m + mirror) // 2 if mirror else m * n
    with world.agree():
        request.reserve(str(path), min(expected, 20 * os.path.getsize(path)))
    kinds = [pl.Int64] * 2 * (layout == "coordinate") + [pl.Float64] * (kind != "pattern")

    def check(fields: list[pl.Series]) -> tuple[int, str] | None:
        faults = position_faults(fields, (m, n) if declared else (), 1)
        for sign in {1, mirror or 1} if kind != "pattern" else ():
            faults += filter(None, [rule.first_fault(sign * fields[-1].to_numpy())])
        return min(faults, default=None)

    found, sides = 0, np.zeros(2, np.int64)
    for fields in Records(path, dialect, dict(enumerate(kinds)), check).read(world):
        counts = offsets(world.counts(len(fields[0]))) + found
        found = int(counts[-1])
        if declared:
            rows, columns = fields[0].to_numpy() - 1, fields[1].to_numpy() - 1
        else:
            rows, columns = _array_cells(np.arange(*counts[world.rank : world.rank + 2]), m, mirror)
        values = np.ones(len(rows)) if kind == "pattern" else fields[-1].to_numpy()
        batch = Batch.of(rows, columns, values, rule.dtype)
        if mirror:
            sides += (rows < columns).any(), (rows > columns).any()
            image = batch.where(rows != columns)
            image = Batch(image.columns, image.rows, mirror * image.values)
            batch = Batch(*map(np.concatenate, zip(batch, image, strict=True)))
        entries.batches.append(batch)
    if found != expected:
        raise InputError(f"{path} has {found} entries, where its header promises {expected}")
    if world.allreduce(sides, np.int64).all():
        raise InputError(
            f"{path} is declared symmetric, but has entries on both sides of the diagonal"
        )
    return entries
