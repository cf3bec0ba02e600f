"""Entries with ids: delimited text and data frames."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from gridfactor.errors import InputError
from gridfactor.io.columns import THOUSANDS
from gridfactor.io.dialect import SEPARATORS, sniff
from gridfactor.io.files import PathLike, reading
from gridfactor.io.ids import as_integers, number_ids
from gridfactor.io.records import Records
from gridfactor.io.request import Request
from gridfactor.kernels.arrays import Array
from gridfactor.kernels.sparse import tally
from gridfactor.matrix.source import BATCH, Batch, Entries


def _entries(
    name: str,
    batches: list[Batch],
    times: list[Array],
    labels: list[pl.Series],
    request: Request,
    **understood: Any,
) -> Entries:
    ids = number_ids(request.world, request.team, batches, labels, request.graph)
    shape = len(ids[0]), len(ids[1])
    return Entries(
        name=name,
        shape=shape,
        rule=request.rule,
        ids=ids,
        understood=understood,
        batches=batches,
        times=times,
    )


def _as_times(text: pl.Series) -> pl.Series:
    """Numbers or ISO dates, as numbers in the same order, and null for anything else."""
    text = text.str.strip_chars()
    times = text.cast(pl.Float64, strict=False).fill_nan(None).replace([-np.inf, np.inf], None)
    for form in ("%Y-%m-%d", "%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%d %H:%M", "%Y-%m-%d %H:%M:%S%.f%#z"):
        if times.has_nulls():
            dates = text.str.replace("T", " ").str.to_datetime(form, strict=False)
            times = times.fill_null(dates.dt.epoch("us") / 1e6)
    return times


def read_delimited(path: PathLike, request: Request) -> Entries:
    """Read lines of (row id, column id[, value]). Collective; each rank parses its own part."""
    world, rule = request.world, request.rule
    with world.agree(), reading(path):
        request.allow("delimited text", "columns", "header")
        dialect, names, sample = sniff(path, request.header)
        chosen, time = request.choose(str(path), names, sample)
    seen = [row[j] for row in sample for j in chosen[2:]]
    if dialect.separator != "," and any("," in v and not THOUSANDS.fullmatch(v) for v in seen):
        dialect = replace(dialect, decimal_comma=True)
    # Ids are read as text, into one dictionary for each side.
    known = pl.Categories.random(), pl.Categories.random()
    types = dict(zip(chosen, [*map(pl.Categorical, known), pl.Float64], strict=False))
    types |= {} if time is None else {time: pl.String}
    anchors = [pl.Series(dtype=pl.Categorical(side)) for side in known]  # keep the codes alive

    def check(columns: list[pl.Series]) -> tuple[int, str] | None:
        faults = [rule.first_fault(column.to_numpy()) for column in columns[2 : len(chosen)]]
        for column in columns[len(chosen) :]:
            faults += [
                (e, f"{column[e]!r} is not a time")
                for e in _as_times(column).is_null().arg_true()[:1]
            ]
        for side, column in zip(known, columns, strict=False):
            if len(blank := (side.to_series().str.strip_chars() == "").arg_true()):
                missing = column.to_physical().is_in(blank.implode()).arg_true()
                faults += [(e, "an id is missing") for e in missing[:1]]
        if names and len(chosen) == 2 and names[chosen[0]] in known[0].to_series():
            again = columns[0].cast(pl.String) == names[chosen[0]]
            again &= columns[1].cast(pl.String) == names[chosen[1]]
            faults += [(e, "the header is repeated") for e in again.arg_true()[:1]]
        return min(filter(None, faults), default=None)

    batches, times = [], []
    for fields in Records(path, dialect, types, check).read(world):
        rows, columns = (column.to_physical().to_numpy() for column in fields[:2])
        values = fields[2].to_numpy() if len(chosen) > 2 else np.ones(len(rows), rule.dtype)
        batches.append(Batch.of(rows, columns, values, rule.dtype))
        times += [_as_times(column).to_numpy() for column in fields[len(chosen) :]]

    def labels_in_use(side: int) -> pl.Series:
        """A parse that was given up leaves words in the dictionary that are no ids."""
        labels = known[side].to_series().str.strip_chars()
        counts = np.zeros(len(labels), np.int64)
        for batch in batches:
            tally(batch[side], counts)
        return labels.scatter(np.flatnonzero(counts == 0), None)

    labels = [as_integers(world, side) for side in request.team.map(labels_in_use, [(0,), (1,)])]
    del anchors
    return _entries(
        str(path),
        batches,
        times,
        labels,
        request,
        format="delimited",
        separator=SEPARATORS[dialect.separator],
        header=names is not None,
        columns=[names[j] if names else j for j in chosen],
    )


def _encode(column: Any, name: str) -> tuple[Array, pl.Series]:
    """A frame's column of ids as its distinct values, and each row's position among those."""
    if isinstance(column, pl.Series):
        column = column if column.dtype.is_numeric() else column.cast(pl.String)
        distinct = column.unique().drop_nulls().sort()
        missing = column.has_nulls() or (column.dtype.is_float() and column.is_nan().any())
        codes, values = distinct.search_sorted(column).to_numpy(), distinct.to_numpy()
    else:
        codes, distinct = column.factorize()
        missing, values = (codes < 0).any(), np.asarray(distinct.infer_objects())
    if missing:
        raise InputError(f"the data frame's column {name!r} has a missing id")
    if values.dtype.kind == "M":
        values = np.datetime_as_string(values, "us")
    if values.dtype.kind in "iuf":
        with np.errstate(invalid="ignore"):
            whole = values.astype(np.int64)
        if (whole == values).all():
            return codes, pl.Series(whole)
    labels = pl.Series([str(value) for value in values], dtype=pl.String)
    if labels.str.contains("\0", literal=True).any():
        raise InputError(f"the data frame's column {name!r} has an id with a NUL character")
    return codes, labels


def read_frame(frame: Any, request: Request) -> Entries:
    """Take a pandas or polars frame of (row id, column id[, value]) on each rank. Collective."""
    world, rule, name = request.world, request.rule, "the data frame"
    names = [str(column) for column in frame.columns]
    series = (
        frame.get_columns() if isinstance(frame, pl.DataFrame) else [c for _, c in frame.items()]
    )
    mine = [
        [str(value) for value in row] for row in zip(*(c.head(100) for c in series), strict=True)
    ]
    sample = [row for rows in world.share(mine) for row in rows]
    batches, times = [], []
    with world.agree():
        request.allow("a data frame", "columns")
        if not sample:
            raise InputError(f"{name} is empty")
        named = names != [str(j) for j in range(len(names))]
        chosen, time = request.choose(name, names if named else None, sample)
        if time is not None:
            codes, distinct = _encode(series[time], names[time])
            when = _as_times(distinct.cast(pl.String)).to_numpy()[codes]
            if np.isnan(when).any():
                raise InputError(f"{name}'s column {names[time]!r} does not hold times")
        (rows, row_labels), (columns, column_labels) = (
            _encode(series[j], names[j]) for j in chosen[:2]
        )
        values = np.ones(len(rows), rule.dtype)
        for j in chosen[2:]:
            try:
                values = np.asarray(series[j].to_numpy(), np.float64)
            except (TypeError, ValueError):
                raise InputError(f"{name}'s column {names[j]!r} does not hold numbers") from None
            if fault := rule.first_fault(values):
                raise InputError(f"{name}, row {fault[0]}: {fault[1]}")
    # With several ranks a share stays one batch, so that the order of the entries is by rank.
    step = BATCH if world.size == 1 else max(1, len(rows))
    for lo in range(0, len(rows), step):
        part = slice(lo, lo + step)
        batches.append(Batch.of(rows[part], columns[part], values[part], rule.dtype))
        times += [] if time is None else [when[part]]
    labels = [row_labels, column_labels]
    return _entries(
        name, batches, times, labels, request, format="frame", columns=[names[j] for j in chosen]
    )
