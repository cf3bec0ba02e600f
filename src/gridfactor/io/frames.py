"""Polars frames, in memory or scanned from files, as lists of entries or as tables."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Unpack

import numpy as np
import polars as pl

from gridfactor.errors import EmptyInput, InputError
from gridfactor.grid.group import Group
from gridfactor.io.collect import Coded, Collector, Labels
from gridfactor.io.ids import as_integers
from gridfactor.io.indexes import UNNAMED, NotedIndex
from gridfactor.io.labelled import labelled_table, starts_with_row_names
from gridfactor.io.request import Request
from gridfactor.io.times import as_times, time_fault
from gridfactor.kernels.arrays import Array
from gridfactor.matrix.ids import as_ids, as_text, text_array
from gridfactor.matrix.source import BATCH, Entries, ReadAs
from gridfactor.matrix.table import Table
from gridfactor.matrix.words import Words

if TYPE_CHECKING:
    import pandas as pd

SAMPLE = 100  # rows by which the columns are chosen


class _RowError(ValueError):
    """The number of a row, and what is wrong with it."""


def _factorised(column: pl.Series) -> tuple[list[object], Array]:
    """The distinct values, and each element's place among them."""
    if column.dtype in (pl.String, pl.Categorical, pl.Enum):
        categories = pl.Categories.random()
        coded = column.cast(pl.String).cast(pl.Categorical(categories))
        return categories.to_series().to_list(), coded.to_physical().to_numpy()
    if column.dtype.is_numeric():
        distinct, codes = np.unique(column.to_numpy(), return_inverse=True)
        return distinct.tolist(), codes
    places: dict[object, int] = {}
    codes = np.array([places.setdefault(value, len(places)) for value in column.to_list()], int)
    return list(places), codes


def _labels(name: str, column: pl.Series) -> Labels:
    """A column of ids: integers if it holds whole numbers, and otherwise text."""
    if column.dtype.is_nested():
        raise InputError(f"{name}: the ids must be numbers or text, not {column.dtype}")
    if column.has_nulls():
        raise _RowError(int(column.is_null().to_numpy().argmax()), "an id is missing")
    if column.dtype.is_numeric():
        integers = column.cast(pl.Int64, strict=False)
        if not integers.has_nulls() and (
            column.dtype.is_integer() or np.array_equal(integers.to_numpy(), column.to_numpy())
        ):
            return integers.to_numpy()
    distinct, codes = _factorised(column)
    texts = [as_text(label) if label == label else "" for label in distinct]
    if "" in texts:
        raise _RowError(int(np.argmax(codes == texts.index(""))), "an id is missing")
    if "\0" in "".join(texts):
        raise InputError(f"{name}: the ids must be numbers, or text without NUL characters")
    return Coded(Words.of_texts(texts), codes)


def _numbers(name: str, column: pl.Series) -> Array:
    """A column as floats, with NaN for null."""
    if column.dtype in (pl.Float32, pl.Float64):
        return column.to_numpy()
    try:
        is_plain = column.dtype.is_numeric() or column.dtype == pl.Boolean
        return (column if is_plain else column.cast(pl.String)).cast(pl.Float64).to_numpy()
    except pl.exceptions.PolarsError:
        raise InputError(f"{name}: the column {column.name!r} does not hold numbers") from None


def _times(column: pl.Series) -> Array:
    if column.dtype.is_temporal():
        column = column.cast(pl.Datetime("us")).to_physical().cast(pl.Float64) / 1e6
    times = (
        column.cast(pl.Float64).to_numpy()
        if column.dtype.is_numeric()
        else Words.of_texts(map(as_text, column.to_list()))
    )
    if fault := time_fault(times):
        raise _RowError(*fault)
    return as_times(times)


def sample_of(columns: Sequence[pd.Series | pl.Series]) -> list[list[str]]:
    """The first rows of some pandas or polars columns, as text."""
    heads = (column.head(SAMPLE) for column in columns)
    return [
        ["" if value is None else as_text(value) for value in row]
        for row in zip(*heads, strict=True)
    ]


class FrameEntries:
    """Takes the rows of frames whose columns have these names and this sample as entries."""

    def __init__(
        self, name: str, names: list[str], sample: list[list[str]], request: Request
    ) -> None:
        if not sample:
            raise EmptyInput(f"{name} is empty")
        numbered = ([f"{prefix}{j}" for j in range(len(names))] for prefix in ("", "_c", "column_"))
        self._chosen, self._time = request.choose(
            name, None if names in numbered else names, sample
        )
        self._name = name
        self._names = names
        self._request = request
        self._collector = Collector(request)

    @property
    def needed(self) -> list[int]:
        """The positions of the columns that `add` takes, in its order."""
        return self._chosen if self._time is None else [*self._chosen, self._time]

    def _values(self, part: str, column: pl.Series) -> Array:
        if (events := self._request.events) is None:
            return _numbers(part, column)
        distinct, codes = _factorised(column.cast(pl.String).fill_null(""))
        names = list(map(as_text, distinct))
        if fault := events.first_unknown(names, codes):
            raise _RowError(*fault)
        return events.values(names, codes)

    def add(self, columns: list[pl.Series], part: str, first: int) -> None:
        """Check and append a batch, which begins at row `first` of `part`."""
        try:
            rows, others = (_labels(part, column) for column in columns[:2])
            values = self._values(part, columns[2]) if len(self._chosen) > 2 else None
            if values is not None and (fault := self._request.rule.first_fault(values)):
                raise _RowError(*fault)
            times = None if self._time is None else _times(columns[-1])
        except _RowError as error:
            raise InputError(f"{part}, row {first + error.args[0]}: {error.args[1]}") from None
        self._collector.add(rows, others, values, times)

    def entries(
        self, integers: tuple[bool, bool] = (True, True), **read_as: Unpack[ReadAs]
    ) -> Entries:
        """All that was added. Collective."""
        read_as["columns"] = [self._names[j] for j in self._chosen]
        return self._collector.entries(self._name, integers, **read_as)


def frame_table(
    name: str, frame: pl.DataFrame, request: Request, kind: str, index: NotedIndex
) -> Table:
    """The ranks' frames as a table, one under another. Collective.

    The index names the rows; or else the first column may.
    """
    # Operations on a whole frame would need polars' threads, which a forked process lacks.
    levels = [column for column in frame.get_columns() if column.name in index.columns]
    columns = [column for column in frame.get_columns() if column.name not in index.columns]
    if len(columns) > 1 and all(one.name == UNNAMED and one.dtype.is_integer() for one in levels):
        top = [as_text(value) for value in columns[0].head(SAMPLE) if value is not None]
        if starts_with_row_names([column.name for column in columns], top, request):
            levels = columns[:1]
            columns = columns[1:]
    with request.world.agree():
        labels = [column.to_list() for column in levels]
        rows = None if index.numbers is None else np.array(index.numbers, np.int64)
        if labels:
            rows = as_ids(labels[0] if len(labels) == 1 else zip(*labels, strict=True))
        is_narrow = all(column.dtype == pl.Float32 for column in columns)
        cells = np.empty((frame.height, len(columns)), np.float32 if is_narrow else np.float64, "F")
        for j, column in enumerate(columns):
            cells[:, j] = _numbers(name, column)
    names = [column.name for column in columns]
    is_numbered = names == [f"column_{j}" for j in range(len(names))]  # polars' own names
    ids = None if is_numbered else as_integers(Group(), text_array(map(as_text, names)))
    return labelled_table(name, cells, rows, ids, request, kind)


@contextlib.contextmanager
def scanning(name: str, request: Request) -> Iterator[None]:
    """`request.reading`, for polars' errors too."""
    with request.reading(name):
        try:
            yield
        except pl.exceptions.PolarsError as error:
            raise InputError(f"cannot read {name}: {str(error).splitlines()[0]}") from None


def _scanned_table(
    name: str, scans: Sequence[pl.LazyFrame], request: Request, kind: str, index: NotedIndex
) -> Table:
    """The files' rows as one table, of which each rank reads a range. Collective."""
    world = request.world
    with scanning(name, request):
        request.allow("a table", "missing", layout="table")
        whole = pl.concat(scans)
        count = whole.select(pl.len()).collect().item()
        lo, hi = (count * rank // world.size for rank in (world.rank, world.rank + 1))
        frame = whole.slice(lo, hi - lo).collect()
    numbers = index.numbers[lo:hi] if index.numbers and len(index.numbers) == count else None
    return frame_table(name, frame, request, kind, replace(index, numbers=numbers))


def _scanned_entries(
    name: str, scans: dict[str, pl.LazyFrame], request: Request, kind: str
) -> Entries:
    """The rows of the named files as entries, which the ranks take in runs, in turn. Collective."""
    world = request.world
    with scanning(name, request):
        request.allow(kind.capitalize(), "columns")
        counts = {part: scan.select(pl.len()).collect().item() for part, scan in scans.items()}
        fullest = next((part for part in scans if counts[part]), next(iter(scans)))
        top = scans[fullest].head(SAMPLE).collect()
        top = top.drop(UNNAMED, strict=False)
        taker = FrameEntries(name, top.columns, sample_of(top.get_columns()), request)
        request.reserve(name, sum(counts.values()))
        needed = [top.columns[j] for j in taker.needed]
        step = min(BATCH, sum(counts.values()) // world.size + 1)
        runs = [(part, lo) for part, count in counts.items() for lo in range(0, count, step)]
        for part, lo in runs[world.rank :: world.size]:
            rows = scans[part].select(pl.selectors.by_name(needed)).slice(lo, step).collect()
            taker.add([rows[column] for column in needed], part, lo)
    return taker.entries(format=kind, parts=len(scans))


def scanned(
    name: str, scans: dict[str, pl.LazyFrame], request: Request, kind: str, index: NotedIndex
) -> Entries | Table:
    """The named files as entries, unless a table is asked for or they are a pivot. Collective."""
    if request.layout == "table" or (index.is_pivot and not request.columns):
        return _scanned_table(name, list(scans.values()), request, kind, index)
    return _scanned_entries(name, scans, request, kind)
