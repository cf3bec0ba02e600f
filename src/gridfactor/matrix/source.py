"""A matrix as it is read, before it is laid out on a grid."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from gridfactor.errors import InputError
from gridfactor.grid.axis import Axis
from gridfactor.grid.group import Group
from gridfactor.kernels.arrays import Array, offsets
from gridfactor.matrix.ids import positions

MOST_ROWS = 2**31 - 1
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
            return place, f"the value {value:g} is negative, and this model needs values ≥ 0"
        remedy = "use float64 or scale the data" if self.dtype == np.float32 else "scale the data"
        return place, f"the value {value:g} is too large for {self.dtype}: {remedy}"


class Batch(NamedTuple):
    """Entries, with row and column numbers as int32."""

    rows: Array
    columns: Array
    values: Array

    @classmethod
    def of(cls, rows: Any, columns: Any, values: Any, dtype: np.dtype) -> "Batch":
        """The entries in the types that the kernels take. Copies only to convert."""
        rows, columns = (np.require(index, np.int32, ["C", "W"]) for index in (rows, columns))
        return cls(rows, columns, np.require(values, dtype, ["C", "W"]))

    def mirrored(self) -> "Batch":
        """The entries of the transpose."""
        return Batch(self.columns, self.rows, self.values)

    def where(self, keep: Array) -> "Batch":
        """The entries that `keep` selects."""
        return Batch(*(array[keep] for array in self))


@dataclass(kw_only=True)
class Source:
    """`ids` are the sorted labels of the rows and columns, or None where these are positions.

    `name` is for messages, and `understood` tells the summary how the input was taken.
    """

    name: str
    shape: tuple[int, int]
    rule: ValueRule
    ids: tuple[Array, Array] | None = None
    understood: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        m, n = self.shape
        if min(m, n) < 1:
            raise InputError(f"{self.name} is empty: it has {m} rows and {n} columns")
        if max(m, n) > MOST_ROWS:
            raise InputError(f"{self.name} is {m} × {n}; the limit is {MOST_ROWS} on each side")

    def labels(self, side: int) -> Array:
        """The ids of the rows (side 0) or columns (side 1)."""
        return np.arange(self.shape[side]) if self.ids is None else self.ids[side]

    def check(self, values: Array, place: Any) -> None:
        """Refuse values that break the rule. `place` turns a flat position into (row, column)."""
        if fault := self.rule.first_fault(values):
            row, column = place(fault[0])
            raise InputError(f"{self.name}, row {row}, column {column}: {fault[1]}")


@dataclass(kw_only=True)
class Entries(Source):
    """This rank's share of a sparse matrix.

    In the input's order come every rank's first batch, then every rank's second, and so on.
    """

    batches: list[Batch]

    def add(self, rows: Array, columns: Array, values: Array) -> None:
        """Check entries and append them as a batch."""
        for side, index in enumerate((rows, columns)):
            if len(index) and not 0 <= index.min() <= index.max() < self.shape[side]:
                raise InputError(f"{self.name} has an entry outside its shape {self.shape}")
        self.check(values, lambda e: (rows[e], columns[e]))
        self.batches.append(Batch.of(rows, columns, values, self.rule.dtype))

    def keep_columns(self, ids: Array) -> None:
        """Make `ids` the columns, dropping the entries of any others."""
        places = positions(ids, self.labels(1))
        renamed = (batch._replace(columns=places[batch.columns]) for batch in self.batches)
        self.batches = [batch.where(batch.columns >= 0) for batch in renamed]
        self.ids, self.shape = (self.labels(0), ids), (self.shape[0], len(ids))


@dataclass(kw_only=True)
class Table(Source):
    """A dense matrix that every rank can slice: an array, a mapped file or an HDF5 dataset."""

    array: Any

    def block(self, rows: Axis, columns: Axis, transposed: bool = False) -> Array:
        """This rank's block of the matrix or of its transpose, on axes from `cut`. Collective."""
        world = rows.grid.world
        bands = rows.band(world.rank), columns.band(world.rank)
        with world.agree():
            block = self._read(*(bands[::-1] if transposed else bands), rows)
        return np.ascontiguousarray(block.T) if transposed else block

    def _read(self, rows: list[Array], columns: list[Array], axis: Axis) -> Array:
        array, dtype, team = self.array, self.rule.dtype, axis.grid.team
        shape = sum(map(len, rows)), sum(map(len, columns))
        usable = type(array) is np.ndarray and array.dtype == dtype and array.flags.c_contiguous
        block = array if usable and shape == self.shape else np.empty(shape, dtype)

        def copy(top: int, left: int, these: Array, those: Array) -> None:
            part = np.asarray(array[these[0] : these[-1] + 1, those[0] : those[-1] + 1])
            self.check(part, lambda e: (these[e // len(those)], those[e % len(those)]))
            if block is not array:
                block[top : top + len(these), left : left + len(those)] = part

        team.map(
            copy,
            [
                (top + lo, left, these[lo:hi], those)
                for top, these in _runs(rows)
                for left, those in _runs(columns)
                for lo, hi in team.spans(len(these), len(those))
            ],
        )
        return block

    def own_rows(self, world: Group) -> tuple[int, int, int]:
        """The range of `array`'s rows that this rank answers for, and the number of the first."""
        lo, hi = (self.shape[0] * rank // world.size for rank in (world.rank, world.rank + 1))
        return lo, hi, lo

    def entries(self, world: Group, keep_zeros: bool) -> Entries:
        """The cells as entries. Collective."""
        out = Entries(
            name=self.name,
            shape=self.shape,
            rule=self.rule,
            ids=self.ids,
            understood=self.understood,
            batches=[],
        )
        lo, hi, first = self.own_rows(world)
        step = max(1, BATCH // self.shape[1])
        with world.agree():
            for top in range(lo, hi, step):
                part = np.asarray(self.array[top : min(top + step, hi)])
                rows, columns = np.nonzero((part != 0) | keep_zeros)
                out.add(rows + (first + top - lo), columns, part[rows, columns])
        return out


def _runs(pieces: list[Array]) -> list[tuple[int, Array]]:
    """The runs of consecutive numbers in a band, each with its place in the band."""
    band = np.concatenate(pieces)
    runs = np.split(band, np.flatnonzero(np.diff(band) != 1) + 1) if len(band) else []
    return list(zip(offsets([len(run) for run in runs]).tolist(), runs, strict=False))


@dataclass(kw_only=True)
class StackedTable(Table):
    """A dense matrix of which `array` is only this rank's rows, from row `first` on."""

    first: int

    def own_rows(self, world: Group) -> tuple[int, int, int]:
        return 0, len(self.array), self.first

    def block(self, rows: Axis, columns: Axis, transposed: bool = False) -> Array:
        world, n = rows.grid.world, self.shape[1]
        with world.agree():
            self.check(self.array, lambda e: (self.first + e // n, e % n))
        parts = []
        for rank in range(world.size):
            bands = [np.concatenate(axis.band(rank)) for axis in (rows, columns)]
            these, those = bands[::-1] if transposed else bands
            these = these[(these >= self.first) & (these < self.first + len(self.array))]
            parts.append(self.array[np.ix_(these - self.first, those)].ravel())
        sent = np.concatenate(parts, dtype=self.rule.dtype, casting="unsafe")
        flat = world.alltoall(sent, np.array([len(part) for part in parts]))
        shape = len(rows.panel), len(columns.panel)
        return flat.reshape(shape[::-1]).T.copy() if transposed else flat.reshape(shape)
