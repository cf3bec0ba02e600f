"""Entries with ids, from data frames and Parquet files."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from gridfactor.errors import InputError
from gridfactor.io.collect import Collector
from gridfactor.io.files import partition_of
from gridfactor.io.request import Request
from gridfactor.matrix.source import BATCH, Entries


def _as_polars(column: Any) -> pl.Series:
    """A pandas column as a polars one, without the need for pyarrow."""
    if isinstance(column, pl.Series):
        return column
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biufM":
        values = column.to_numpy()
        return pl.Series(
            values.astype("M8[us]") if values.dtype.kind == "M" else values, nan_to_null=True
        )
    codes, distinct = column.factorize()
    values = np.asarray(distinct.infer_objects())
    kinds = (
        pl.Series(values)
        if values.dtype.kind in "biuf"
        else pl.Series(list(map(str, values)), dtype=pl.String)
    )
    return kinds.extend_constant(None, 1).gather(codes)


def _add(
    collector: Collector, name: str, columns: list[pl.Series], valued: bool, first: int
) -> None:
    """Check and append some rows of a table, of which the first is row `first`."""
    for side, ids in enumerate(columns[:2]):
        ids = ids.fill_nan(None) if ids.dtype.is_float() else ids
        if (
            ids.dtype.is_float()
            and (ids.cast(pl.Int64, strict=False) == ids).fill_null(False).all()
        ):
            ids = ids.cast(pl.Int64)
        elif ids.dtype.is_float():  # as whole numbers are written in any other batch
            ids = ids.cast(pl.String).str.strip_suffix(".0")
        if ids.dtype.is_nested() or (
            ids.dtype == pl.String and ids.str.contains("\0", literal=True).any()
        ):
            raise InputError(f"{name}: the ids must be numbers, or text without NUL characters")
        columns[side] = (
            ids if ids.dtype.is_integer() else ids.cast(pl.String).cast(collector.sides[side].type)
        )
    if valued:
        try:
            plain = columns[2].dtype.is_numeric() or columns[2].dtype == pl.Boolean
            columns[2] = (columns[2] if plain else columns[2].cast(pl.String)).cast(pl.Float64)
        except pl.exceptions.PolarsError:
            raise InputError(f"{name}: the column of values does not hold numbers") from None
    if fault := collector.first_fault(columns):
        raise InputError(f"{name}, row {first + fault[0]}: {fault[1]}")
    collector.add(columns)


def _choose(
    name: str, names: list[str], sample: list[list[str]], request: Request
) -> tuple[list[int], list[int]]:
    """The positions of the ids and value, and of all the columns that are needed."""
    if not sample:
        raise InputError(f"{name} is empty")
    named = names not in ([f"{prefix}{j}" for j in range(len(names))] for prefix in ("", "_c"))
    chosen, time = request.choose(name, names if named else None, sample)
    return chosen, chosen if time is None else [*chosen, time]


def _sample(columns: Any) -> list[list[str]]:
    return [
        [str(value) for value in row] for row in zip(*(c.head(100) for c in columns), strict=True)
    ]


def read_frame(frame: Any, request: Request) -> Entries:
    """Take a pandas or polars frame of (row id, column id[, value]) on each rank. Collective."""
    world, name, names = request.world, "the data frame", [str(column) for column in frame.columns]
    series = (
        frame.get_columns() if isinstance(frame, pl.DataFrame) else [c for _, c in frame.items()]
    )
    sample = [row for rows in world.share(_sample(series)) for row in rows]
    with world.agree():
        request.allow("a data frame", "columns")
        chosen, needed = _choose(name, names, sample, request)
        columns, collector = (
            [_as_polars(series[j]) for j in needed],
            Collector(request, len(chosen) > 2),
        )
        # With several ranks a share stays one batch, so that the order of the entries is by rank.
        step = BATCH if world.size == 1 else max(1, len(frame))
        for lo in range(0, len(frame), step):
            _add(
                collector, name, [column[lo : lo + step] for column in columns], len(chosen) > 2, lo
            )
    rows, others = (len(frame) == 0 or column.dtype.is_numeric() for column in columns[:2])
    return collector.entries(
        name, (rows, others), format="frame", columns=[names[j] for j in chosen]
    )


def read_parquet(name: str, parts: list[Path], request: Request) -> Entries:
    """Read the rows of Parquet files, which the ranks take in runs, in turn. Collective."""
    world = request.world
    with world.agree():
        request.allow("Parquet", "columns")
        try:
            scans = [
                pl.scan_parquet(part, glob=False, hive_partitioning=False).with_columns(
                    pl.lit(value).alias(key) for key, value in partition_of(part, name).items()
                )
                for part in parts
            ]
            counts = [scan.select(pl.len()).collect().item() for scan in scans]
            top = scans[int(np.argmax(np.array(counts) > 0))].head(100).collect()
            top = top.drop("__index_level_0__", strict=False)  # where pandas keeps its index
            chosen, needed = _choose(name, top.columns, _sample(top), request)
            request.reserve(name, sum(counts))
            collector, step = (
                Collector(request, len(chosen) > 2),
                min(BATCH, sum(counts) // world.size + 1),
            )
            runs = [(p, lo) for p, count in enumerate(counts) for lo in range(0, count, step)]
            for p, lo in runs[world.rank :: world.size]:
                rows = (
                    scans[p]
                    .select(pl.selectors.by_name([top.columns[j] for j in needed]))
                    .slice(lo, step)
                    .collect()
                )
                _add(
                    collector,
                    str(parts[p]),
                    [rows[top.columns[j]] for j in needed],
                    len(chosen) > 2,
                    lo,
                )
        except pl.exceptions.PolarsError as error:
            raise InputError(f"cannot read {name}: {str(error).splitlines()[0]}") from None
    return collector.entries(
        name, format="parquet", columns=[top.columns[j] for j in chosen], parts=len(parts)
    )
