"""Turning columns of ids, values and times into entries, whatever file they came from."""

from typing import Any

import numpy as np
import polars as pl

from gridfactor.io.ids import as_integers, number_ids
from gridfactor.io.request import Request
from gridfactor.kernels.arrays import Array
from gridfactor.kernels.sparse import tally
from gridfactor.matrix.block import look_up
from gridfactor.matrix.source import Batch, Entries

_RUN_ON = r"\t.*\n.*\t"
_DIRECT = 1 << 24  # integer ids under this are their own codes


def as_times(text: pl.Series) -> pl.Series:
    """Numbers or ISO dates, as numbers in the same order, and null for anything else."""
    text = text.cast(pl.String).str.strip_chars()
    times = text.cast(pl.Float64, strict=False).fill_nan(None).replace([-np.inf, np.inf], None)
    for form in ("%Y-%m-%d", "%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%d %H:%M", "%Y-%m-%d %H:%M:%S%.f%#z"):
        if times.has_nulls():
            dates = text.str.replace("T", " ").str.to_datetime(form, strict=False)
            times = times.fill_null(dates.dt.epoch("us") / 1e6)
    return times


class _Dictionary:
    """The codes of one side's ids, batch by batch: small integers as they are, others as text."""

    def __init__(self) -> None:
        self.words = pl.Categories.random()
        self.type = pl.Categorical(self.words)
        self._anchor = pl.Series(dtype=self.type)  # polars forgets codes that no column holds
        self._uses = {True: np.zeros(0, np.int64), False: np.zeros(0, np.int64)}
        self._direct: list[bool] = []

    def encode(self, column: pl.Series) -> Array:
        """The next batch's codes."""
        numbers = column.to_numpy() if column.dtype.is_integer() else None
        direct = (
            numbers is not None and 0 <= numbers.min(initial=0) <= numbers.max(initial=0) < _DIRECT
        )
        if numbers is None or not direct:
            column = column if column.dtype == self.type else column.cast(pl.String).cast(self.type)
            numbers = column.to_physical().to_numpy()
        codes, uses = numbers.astype(np.int32), self._uses[direct]
        if (needed := int(codes.max(initial=0)) + 1) > len(uses):
            self._uses[direct] = uses = np.pad(uses, (0, 2 * needed - len(uses)))
        tally(codes, uses)
        self._direct.append(direct)
        return codes

    def labels(self) -> pl.Series:
        """The ids in use, as text. A parse that was given up leaves words that are no ids."""
        words = self.words.to_series().gather(np.flatnonzero(self._uses[False])).str.strip_chars()
        return pl.concat(
            [pl.Series(words.name, np.flatnonzero(self._uses[True])).cast(pl.String), words]
        )

    def tables(self, numbers: Array) -> list[Array]:
        """For each batch, what its codes become, given the number of each of `labels`."""
        tables = {direct: np.zeros(len(uses), np.int32) for direct, uses in self._uses.items()}
        first = np.count_nonzero(self._uses[True])
        tables[True][self._uses[True] > 0], tables[False][self._uses[False] > 0] = (
            numbers[:first],
            numbers[first:],
        )
        return [tables[direct] for direct in self._direct]


class Collector:
    """Takes lists of columns: two of ids, then any of values, then any of times."""

    def __init__(self, request: Request, valued: bool) -> None:
        self.request, self.sides = request, (_Dictionary(), _Dictionary())
        self._values, self._times = slice(2, 2 + valued), slice(2 + valued, None)
        self.batches = request.batches()
        self.times: list[Array] = []

    def first_fault(self, columns: list[pl.Series]) -> tuple[int, str] | None:
        """The first record that cannot be taken, and why."""
        faults = [
            self.request.rule.first_fault(column.to_numpy()) for column in columns[self._values]
        ]
        for column in columns[self._times]:
            faults += [
                (e, f"{column[e]!r} is not a time")
                for e in as_times(column).is_null().arg_true()[:1]
            ]
        for side, column in zip(self.sides, columns, strict=False):
            missing = column.is_null()
            if column.dtype == side.type and side.words.to_series().str.contains(_RUN_ON).any():
                joined = column.cast(pl.String).str.contains(_RUN_ON).arg_true()
                faults += [
                    (e, "a stray quote makes one field of several lines") for e in joined[:1]
                ]
            if column.dtype == side.type and len(
                blank := (side.words.to_series().str.strip_chars() == "").arg_true()
            ):
                missing |= column.to_physical().is_in(blank.implode()).fill_null(True)
            faults += [(e, "an id is missing") for e in missing.arg_true()[:1]]
        return min(filter(None, faults), default=None)

    def add(self, columns: list[pl.Series]) -> None:
        """Append a batch."""
        dtype = self.request.rule.dtype
        rows, others = self.request.team.map(
            _Dictionary.encode, list(zip(self.sides, columns, strict=False))
        )
        values = [column.to_numpy() for column in columns[self._values]] or [
            np.ones(len(rows), dtype)
        ]
        self.batches.append(Batch.of(rows, others, values[0], dtype))
        self.times += [as_times(column).to_numpy() for column in columns[self._times]]

    def entries(
        self, name: str, integers: tuple[bool, bool] = (True, True), **understood: Any
    ) -> Entries:
        """All that was added. Ids become integers on the sides where they may. Collective."""
        world, batches = self.request.world, self.batches
        labels = [
            as_integers(world, side.labels(), may)
            for side, may in zip(self.sides, integers, strict=True)
        ]
        ids, numbers = number_ids(world, labels, self.request.graph)
        tables = [side.tables(mine) for side, mine in zip(self.sides, numbers, strict=True)]

        def renumber(number: int) -> None:
            for side in (0, 1):
                look_up(tables[side][number], batches[number][side], out=batches[number][side])

        self.request.team.map(renumber, [(number,) for number in range(len(batches))])
        return Entries(
            name=name,
            shape=(len(ids[0]), len(ids[1])),
            rule=self.request.rule,
            ids=ids,
            understood=understood,
            batches=batches,
            times=self.times,
        )
