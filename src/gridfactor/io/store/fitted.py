"""A fitted model in memory, whole or spread over ranks."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np

from gridfactor.devices.team import Team
from gridfactor.errors import InputError
from gridfactor.grid.group import Group
from gridfactor.kernels.arrays import Array, offsets
from gridfactor.matrix.block import Block
from gridfactor.matrix.ids import Index
from gridfactor.matrix.source import BATCH, Batch


@dataclass
class Side:
    """The rows or the columns of a model.

    `ids` lists all of them in canonical order. `arrays` (factors; biases, counts or labels) hold
    the rows that `held` numbers, in rising order: this rank's, or all.
    """

    ids: Array
    held: Array
    arrays: dict[str, Array]

    @classmethod
    def from_owned(cls, ids: Array, owned: Array, arrays: dict[str, Array]) -> Side:
        """Copy rows that are in any order."""
        order = np.argsort(owned)
        return cls(ids, owned[order], {name: array[order] for name, array in arrays.items()})

    @property
    def factors(self) -> Array:
        """The held rows of the factor."""
        return self.arrays["factors"]

    @functools.cached_property
    def index(self) -> Index:
        """Finds labels among the ids."""
        return Index(self.ids)

    def pick(self, name: str, rows: Array) -> Array:
        """These rows of one of a whole model's arrays, with zeros for row −1."""
        picked = self.arrays[name][rows]
        picked[rows < 0] = 0
        return picked

    def is_unlearnt(self, rows: Array, ratings: bool) -> Array:
        """Of which of these rows a whole model knows nothing. Row −1 is an unknown one."""
        if ratings:  # a fit to ratings may rightly be zeros
            return self.pick("counts", rows) == 0
        blank = self.factors[rows, 0] == 0  # this spares most rows a look at the rest
        blank[blank] = ~self.factors[rows[blank]].any(axis=1)
        return blank | (rows < 0)

    def gathered(self, world: Group) -> Side:
        """All rows, on every rank. Collective."""
        arrays = {name: world.allgather(array) for name, array in self.arrays.items()}
        return Side.from_owned(self.ids, world.allgather(self.held), arrays)


@dataclass
class Known:
    """A recommender's training entries, or this rank's block of them.

    `rows` and `columns` give the canonical numbers of the block's rows and columns.
    """

    block: Block
    rows: Array
    columns: Array

    @functools.cached_property
    def _places(self) -> Array:
        """The block's row for each canonical one, and −1 at the end for row −1."""
        places = np.full(len(self.rows) + 1, -1, np.int32)
        places[self.rows] = np.arange(len(self.rows))
        return places

    def of(self, team: Team, rows: Array) -> Block:
        """These rows of a whole model's entries, by canonical column. Row −1 is empty."""
        return self.block.take(team, self._places[rows], self.columns)

    def in_order(self, world: Group, m: int) -> tuple[Array, Iterator[tuple[int, Block]]]:
        """The index pointers of the whole matrix, and bounded runs of its sorted rows on rank 0.

        Each run comes with the place of its first entry. Collective, as is each step.
        """
        counts = np.zeros(m, np.int64)
        counts[self.rows] = np.diff(self.block.indptr)
        indptr = offsets(world.allreduce(counts, np.int64))
        n = int(world.max(self.columns.max(initial=0))) + 1
        starts = np.searchsorted(indptr, np.arange(0, indptr[-1], max(BATCH, n)), side="right") - 1
        order, team = np.argsort(self.rows), Team()
        held = self.rows[order]

        def runs() -> Iterator[tuple[int, Block]]:
            for lo, hi in pairwise(np.unique([*starts, m]).tolist()):
                part = slice(*np.searchsorted(held, [lo, hi]))
                mine = self.block.take(team, order[part], self.columns).batch(
                    held[part] - np.int32(lo)
                )
                batch = Batch(*map(world.gather, mine)).mirrored()
                yield (
                    int(indptr[lo]),
                    Block.from_batches(team, [batch], n).transposed(team, hi - lo),
                )

        return indptr, runs()

    def gathered(self, world: Group, shape: tuple[int, int]) -> Known:
        """All entries in canonical order, on every rank. Collective."""
        mine = self.block.take(Team(), np.arange(len(self.rows)), self.columns).batch(self.rows)
        block = Block.from_batches(Team(), [Batch(*map(world.allgather, mine))], shape[0])
        return Known(block, *(np.arange(size, dtype=np.int32) for size in shape))


@dataclass
class Fitted:
    """`options` are those used, `numbers` the model's scalars, and `summary` a record of the fit.

    A graph's model has no `columns`, and has `links`, the weight between each two clusters. `world`
    is the ranks over which the arrays are spread.
    """

    model: str
    options: dict[str, Any]
    rows: Side
    columns: Side | None
    numbers: dict[str, Any]
    history: dict[str, Array]
    summary: dict[str, Any]
    known: Known | None = None
    links: Array | None = None
    world: Group = field(default_factory=Group)
    further: list[Side] = field(default_factory=list)  # a tensor's modes past the first two

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of the matrix that was factorised."""
        return len(self.rows.ids), len((self.columns or self.rows).ids)

    @property
    def is_recommender(self) -> bool:
        """Whether its rows are users and its columns items."""
        return "counts" in self.side(1).arrays

    @property
    def is_listed(self) -> bool:
        """Whether it was fitted to a list of entries, so that it is in the order of its ids."""
        return "columns" in self.summary["read_as"]

    @property
    def has_ratings(self) -> bool:
        """Whether its scores are predicted ratings."""
        return self.is_recommender and self.options.get("feedback") != "implicit"

    def side(self, number: int) -> Side:
        """The rows (0), the columns (1; for a graph, the rows again), or a further mode."""
        if number > 1 + len(self.further):
            raise InputError(f"the model has no mode {number}: its last is {1 + len(self.further)}")
        return (self.rows, self.columns or self.rows, *self.further)[number]

    def require(self, suits: bool, task: str, needs: str) -> None:
        """Refuse a task for which this is the wrong kind of model."""
        if not suits:
            raise InputError(f"{task} needs {needs}, and this model is {self.model}")

    def gathered(self) -> Fitted:
        """The whole model, on every rank. Collective."""
        world = self.world
        if world.size == 1:
            return replace(self, world=Group())
        return replace(
            self,
            rows=self.rows.gathered(world),
            columns=self.columns and self.columns.gathered(world),
            known=self.known and self.known.gathered(world, self.shape),
            world=Group(),
            further=[side.gathered(world) for side in self.further],
        )
