"""What a reader is asked for."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gridfactor.devices.threads import ThreadPool
from gridfactor.errors import InputError
from gridfactor.grid import memory
from gridfactor.grid.group import Group
from gridfactor.io.events import Events
from gridfactor.io.files import PathLike, reading
from gridfactor.io.text.columns import (
    Choice,
    Names,
    Sample,
    choose_columns,
    is_word,
    names_the_rows,
    time_column,
)
from gridfactor.matrix.ids import Index
from gridfactor.matrix.source import BATCH, Batch, Tally, ValueRule


def runs_of(count: int, rank: int = 0, ranks: int = 1) -> list[tuple[int, int]]:
    """A rank's runs of entries, when the ranks take them in turn."""
    step = min(BATCH, count // ranks + 1)
    return [(lo, min(lo + step, count)) for lo in range(rank * step, count, ranks * step)]


@dataclass(frozen=True)
class Request:
    """With `graph`, rows and columns share their ids. With `triples`, a frame lists entries."""

    world: Group
    pool: ThreadPool
    rule: ValueRule
    graph: bool = False
    triples: bool = False
    columns: Choice = None
    header: bool | None = None
    dataset: str | None = None
    layout: str | None = None
    encoding: str | None = None
    missing: float | None = None
    shape: tuple[int, int] | None = None
    usual_columns: Choice = None  # for a list of entries, unless `columns` is given
    usual_missing: float | None = None  # for a dense matrix, unless `missing` is given
    usual_encoding: str | None = None  # for text, unless `encoding` is given
    known: tuple[Index | None, Index | None] = (None, None)  # the ids of a model that it is for
    ratings: bool = False  # whether a zero in a dense matrix is an entry
    ids_only: bool = False
    tensor: bool = False
    count_only: bool = False  # whether the entries are counted and not kept
    leaves_ids_spread: bool = False  # whether a list's ids may be left in `Source.spread_ids`
    time_column: str | None = None  # "" finds it by its name or contents
    events: Events | None = None  # whose names stand in a list in place of values

    @contextlib.contextmanager
    def reading(self, path: PathLike) -> Iterator[None]:
        """Raise on all ranks what goes wrong with a file in this block, which is not collective."""
        with self.world.agree(), reading(path):
            yield

    def allow(
        self,
        kind: str,
        *options: str,
        layout: str | None = None,
        timed: bool = False,
        tensor: bool = False,
    ) -> None:
        """Refuse what means nothing to this kind of input, given what it may be or have."""
        if self.tensor and not tensor:
            raise InputError(
                f"ntf needs a dense tensor, and not {kind}: an array (as toarray() gives), a .npy, "
                ".mat or HDF5 file, or with --layout planc one of PLANC's"
            )
        if self.layout not in (None, layout):
            raise InputError(f"the layout {self.layout!r} does not apply to {kind}")
        for option in ("columns", "header", "dataset", "encoding", "missing", "shape"):
            if option not in options and getattr(self, option) is not None:
                raise InputError(f"{option} does not apply to {kind}")
        if self.time_column is not None and "columns" not in options and not timed:
            raise InputError(f"{kind} has no times to go by")
        if self.events and "columns" not in options:
            raise InputError(f"{kind} has no names of events to weigh")

    def batches(self) -> list[Batch]:
        """Where a reader puts the entries."""
        return Tally() if self.count_only else []

    def reserve(self, name: str, entries: float) -> None:
        """Refuse, before reading them, at least this many entries if they cannot fit."""
        if not self.count_only:
            memory.require(
                memory.BYTES_PER_ENTRY * entries / self.world.size, self.pool.memory, name
            )

    def runs(self, count: int) -> list[tuple[int, int]]:
        """This rank's runs of a file's entries, which the ranks take in turn."""
        return runs_of(count, self.world.rank, self.world.size)

    def takes_as_row_names(self, names: Sequence[str], column: Sequence[str]) -> bool:
        """Whether a table's first column, of which these are the first fields, names its rows."""
        is_fitted = self.known[1] is not None and self.known[1].find(names[:1])[0] >= 0
        if is_fitted and not any(map(is_word, column)):
            return False
        return names_the_rows(names, column)

    def choose(self, source: str, names: Names, sample: Sample) -> tuple[list[int], int | None]:
        """The positions of the ids and any value in a list of entries, and that of the time."""
        time = (
            None
            if self.time_column is None
            else time_column(source, names, sample, self.time_column)
        )
        choice = self.columns or self.usual_columns
        choice = choice[:2] if choice and self.ids_only else choice
        ids_only = self.ids_only or self.events is not None
        chosen = list(choose_columns(source, names, sample, choice, ids_only, time))
        if self.events and not self.ids_only and len(chosen) == 2:
            chosen.append(self.events.column(source, names, sample, [*chosen, time]))
        return chosen, time
