"""A matrix as it is read, before it is laid out on a grid."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from gridfactor.errors import InputError
from gridfactor.grid.group import Group
from gridfactor.kernels.arrays import Array
from gridfactor.kernels.sparse import tally
from gridfactor.matrix.ids import Index, as_ids, made_distinct
from gridfactor.matrix.spread_ids import SpreadIds
from gridfactor.matrix.tensor import Unfolding

MOST_ROWS = 2**31 - 1
_LONGEST = 1 << 14  # entries of a row, which then touches every rank
BATCH = 1 << 21  # entries handled at a time


@dataclass(frozen=True)
class ValueRule:
    """The values that a model can take."""

    dtype: np.dtype
    nonnegative: bool = False

    def first_fault(self, values: Array) -> tuple[int, str] | None:
        """The flat position of the first value that breaks the rule, and what is wrong with it."""
        # Sums of squares of values past this would overflow.
        most = np.float64(1e15 if self.dtype == np.float32 else 1e100)
        least = np.float64(0) if self.nonnegative else -most
        if values.size == 0 or (values.min() >= least and values.max() <= most):
            return None
        place = int(np.argmin((values >= least) & (values <= most)))
        value = values.flat[place]
        if np.isnan(value):
            return place, "the value is NaN"
        if np.isinf(value):
            return place, "the value is infinite"
        if value < 0 and self.nonnegative:
            why = "Negative values in data do not suit this model"  # scikit-learn seeks these words
            return place, f"the value {value:g} is negative. {why}: clip them to 0 first"
        remedy = "use float64 or scale the data" if self.dtype == np.float32 else "scale the data"
        return place, f"the value {value:g} is too large for {self.dtype}: {remedy}"


class Batch(NamedTuple):
    """Entries, with row and column numbers as int32."""

    rows: Array
    columns: Array
    values: Array

    @classmethod
    def of(cls, rows: ArrayLike, columns: ArrayLike, values: ArrayLike, dtype: np.dtype) -> Batch:
        """The entries in the types that the kernels take. Copies only to convert."""
        rows, columns = (np.require(index, np.int32, ["C", "W"]) for index in (rows, columns))
        return cls(rows, columns, np.require(values, dtype, ["C", "W"]))

    def mirrored(self) -> Batch:
        """The entries of the transpose."""
        return Batch(self.columns, self.rows, self.values)

    def where(self, keep: Array | slice) -> Batch:
        """The entries that `keep` selects."""
        return Batch(*(np.ascontiguousarray(array[keep]) for array in self))


class Tally(list[Batch]):
    """Stands in for a list of batches, and only counts their entries, by row and by column."""

    def __init__(self, batches: Iterable[Batch] = ()) -> None:
        super().__init__()
        self.entries = 0
        self._counts: list[Array] = [np.zeros(0, np.int32), np.zeros(0, np.int32)]
        for batch in batches:
            self.append(batch)

    def append(self, batch: Batch) -> None:
        self.entries += len(batch.rows)
        for side, counts in enumerate(self._counts):
            if (size := int(batch[side].max(initial=0)) + 1) > len(counts):
                self._counts[side] = np.pad(counts, (0, 2 * size - len(counts)))
            tally(batch[side], self._counts[side])

    def renumber(self, side: int, numbers: Array) -> None:
        """Give row or column i of a side the number numbers[i]."""
        size = min(len(numbers), len(self._counts[side]))
        self._counts[side] = np.bincount(numbers[:size], self._counts[side][:size]).astype(np.int32)

    def transposed(self) -> Tally:
        """The same counts, with rows and columns swapped."""
        other = Tally()
        other.entries = self.entries
        other._counts = self._counts[::-1]
        return other

    def lengths(self, both_ways: bool) -> tuple[Array, Array]:
        """How many rows have 0, 1, 2, … entries, and how many columns. Very long ones are alike."""
        rows, columns = self._counts
        if both_ways:
            size = max(len(rows), len(columns))
            rows = columns = np.add(*(np.pad(c, (0, size - len(c))) for c in self._counts))
        return np.bincount(rows.clip(max=_LONGEST)), np.bincount(columns.clip(max=_LONGEST))


class ReadAs(TypedDict, total=False):
    """How an input was read. Summaries and converted files store it as JSON."""

    format: str
    separator: str  # by name, such as "comma"
    header: bool
    row_names: bool  # whether a table's first column has ids
    columns: list[str | int]  # of a list's two ids and any value, by name or position
    parts: int  # files
    comments: int  # lines passed over among the entries
    repeated: int  # labels that were given a suffix
    other_features: int  # 10x features of other types, which were left out
    totals: str  # the margins that were taken off a table
    gaps: bool  # whether the entries are the known cells of a table


@dataclass(kw_only=True)
class Source:
    """`ids` are the labels of the rows and of the columns, or None for a side that has none.

    A source is `listed` if it is a list of entries, which has no order but that of its sorted ids.
    `name` is for messages, and `read_as` tells the summary how the input was taken.
    A list that is read to be fitted has `spread_ids` in place of `ids`.
    """

    name: str
    shape: tuple[int, int]
    rule: ValueRule
    ids: tuple[Array | None, Array | None] = (None, None)
    spread_ids: tuple[SpreadIds, SpreadIds] | None = None
    listed: bool = False
    read_as: ReadAs = field(default_factory=ReadAs)
    unfolding: Unfolding | None = None  # of the tensor that this matrix is

    def __post_init__(self) -> None:
        m, n = self.shape
        if min(m, n) < 1:
            raise InputError(f"{self.name} is empty: it has {m} rows and {n} columns")
        if max(m, n) > MOST_ROWS:
            raise InputError(f"{self.name} is {m} × {n}; the limit is {MOST_ROWS} on each side")

    def labels(self, side: int) -> Array:
        """The ids of the rows (side 0) or columns (side 1)."""
        assert self.spread_ids is None
        ids = self.ids[side]
        return np.arange(self.shape[side]) if ids is None else ids

    def labels_of(self, side: int, numbers: Array) -> Array:
        """The ids of the rows or columns that this rank numbers. Collective."""
        if self.spread_ids:
            return self.spread_ids[side].take(numbers)
        ids = self.ids[side]
        return numbers.astype(np.int64) if ids is None else ids[numbers]

    def gather_ids(self) -> None:
        """Give every rank all the ids. Collective."""
        if self.spread_ids:
            rows, columns = self.spread_ids
            row_ids = rows.whole()
            self.ids = row_ids, row_ids if columns is rows else columns.whole()
            self.spread_ids = None

    def name_sides(
        self, rows: Collection[object] | None, columns: Collection[object] | None
    ) -> None:
        """Take labels of any kind, in the matrix's order, as its ids. A side may have None."""
        found: list[Array | None] = [None, None]
        for side, (labels, size) in enumerate(zip((rows, columns), self.shape, strict=True)):
            if labels is not None:
                if len(labels) != size:
                    raise InputError(f"{self.name} is damaged: its names do not fit its matrix")
                found[side], repeats = made_distinct(as_ids(labels))
                if repeats:
                    self.read_as["repeated"] = self.read_as.get("repeated", 0) + repeats
        self.ids = found[0], found[1]

    def check(self, values: Array, place: Callable[[int], tuple[int, int]]) -> None:
        """Refuse values that break the rule. `place` turns a flat position into (row, column)."""
        if fault := self.rule.first_fault(values):
            row, column = place(fault[0])
            if self.unfolding:
                raise InputError(
                    f"{self.name}, cell {self.unfolding.cell(row, column)}: {fault[1]}"
                )
            row = self.labels(0)[row]
            column = self.labels(1)[column]
            raise InputError(f"{self.name}, row {row}, column {column}: {fault[1]}")


@dataclass(kw_only=True)
class Entries(Source):
    """This rank's share of a sparse matrix.

    In the input's order come every rank's first batch, then every rank's second, and so on.
    """

    batches: list[Batch]
    times: list[Array] = field(default_factory=list)  # of each batch's entries, if asked for
    latest_time: float | None = None  # to which the values have decayed

    def add(self, rows: Array, columns: Array, values: Array) -> None:
        """Check entries and append them as a batch."""
        for side, index in enumerate((rows, columns)):
            if len(index) and not 0 <= index.min() <= index.max() < self.shape[side]:
                raise InputError(f"{self.name} has an entry outside its shape {self.shape}")
        self.check(values, lambda e: (rows[e], columns[e]))
        self.batches.append(Batch.of(rows, columns, values, self.rule.dtype))

    def count(self, world: Group) -> int:
        """How many entries all the ranks have. Collective."""
        return world.count(sum(len(batch.rows) for batch in self.batches))

    def pad_batches(self, world: Group) -> None:
        """Add empty batches, so that all ranks have the same number, at least one. Collective."""
        most = max(1, int(world.max(len(self.batches))))
        self.batches += [Batch.of([], [], [], self.rule.dtype)] * (most - len(self.batches))

    def whole(self, world: Group) -> Entries:
        """All the entries, on every rank. Collective."""
        self.pad_batches(world)
        return replace(
            self, batches=[Batch(*map(world.allgather, batch)) for batch in self.batches]
        )

    def transposed(self) -> Entries:
        """The same entries, with rows and columns swapped."""
        batches = [batch.mirrored() for batch in self.batches]
        return replace(
            self,
            shape=self.shape[::-1],
            ids=self.ids[::-1],
            spread_ids=None if self.spread_ids is None else self.spread_ids[::-1],
            batches=batches,
        )

    def rename(self, ids: tuple[Array, Array], rows: Array, columns: Array) -> None:
        """Take other ids, among which row i is rows[i] and column j is columns[j]."""
        for number, (i, j, values) in enumerate(self.batches):
            self.batches[number] = Batch(rows[i], columns[j], values)
        self.ids = ids
        self.shape = len(ids[0]), len(ids[1])

    def join_sides(self) -> None:
        """Give the rows and the columns one list of ids, as a graph has."""
        ids, rows, columns = Index(self.labels(0)).with_others(self.labels(1), sort=True)
        self.rename((ids, ids), rows, columns)

    def keep_columns(self, ids: Array, places: Array) -> None:
        """Make `ids` the columns. Column j becomes places[j], or is dropped if that is −1."""
        renamed = (batch._replace(columns=places[batch.columns]) for batch in self.batches)
        self.batches = [batch.where(batch.columns >= 0) for batch in renamed]
        self.ids = self.ids[0], ids
        self.shape = self.shape[0], len(ids)
