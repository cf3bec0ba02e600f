"""A fitted model in memory, whole or spread over ranks."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gridfactor.devices.threads import ThreadPool
from gridfactor.errors import InputError
from gridfactor.families import Family
from gridfactor.grid.group import Group
from gridfactor.grid.ranges import Ranges
from gridfactor.io.store.stored_ids import StoredIds, StoredIndex
from gridfactor.io.store.summary import Summary
from gridfactor.kernels.arrays import Array, offsets
from gridfactor.matrix.block import Block
from gridfactor.matrix.ids import Index
from gridfactor.matrix.source import BATCH, Batch
from gridfactor.matrix.spread_ids import exchanged, packed, unpacked
from gridfactor.models.loop import Numbers


class Share(NamedTuple):
    """The rising canonical numbers of a rank's rows, and how many rows there are in all."""

    held: Array
    size: int


@dataclass
class Side:
    """The rows or the columns of a model.

    `ids` and `arrays` (factors; biases, counts, priors or labels) hold all of them in canonical
    order, or with `share` only this rank's.
    """

    ids: Array
    arrays: dict[str, Array]
    share: Share | None = None

    @classmethod
    def from_owned(cls, ids: Array, arrays: dict[str, Array], owned: Array, size: int) -> Side:
        """Copy rows that are in any order, of `size` in all."""
        order = np.argsort(owned)
        ordered = {name: array[order] for name, array in arrays.items()}
        return cls(ids[order], ordered, Share(owned[order], size))

    @functools.cached_property
    def held(self) -> Array:
        """The rising canonical numbers of the rows that are here."""
        return self.share.held if self.share else np.arange(len(self.ids), dtype=np.int32)

    @property
    def size(self) -> int:
        """How many rows there are on all ranks."""
        return self.share.size if self.share else len(self.ids)

    @property
    def factors(self) -> Array:
        """The held rows of the factor."""
        return self.arrays["factors"]

    @functools.cached_property
    def index(self) -> Index:
        """Finds labels among the ids."""
        return (StoredIndex if isinstance(self.ids, StoredIds) else Index)(self.ids)

    def pick(self, name: str, rows: Array) -> Array:
        """These rows of one of a whole model's arrays, with zeros for row −1."""
        picked: Array = self.arrays[name][rows]
        picked[rows < 0] = 0
        return picked

    def rows(self, rows: Array) -> dict[str, Array]:
        """`pick`, of every array."""
        return {name: self.pick(name, rows) for name in self.arrays}

    def is_unlearnt(self, rows: Array, ratings: bool) -> Array:
        """Of which of these rows a whole model knows nothing. Row −1 is an unknown one."""
        blank: Array = self.factors[rows, 0] == 0  # this spares most rows a look at the rest
        blank[blank] = ~self.factors[rows[blank]].any(axis=1)
        if ratings:  # a fit to ratings may rightly be zeros
            blank &= self.arrays["counts"][rows] == 0
        return blank | (rows < 0)

    def gathered(self, world: Group) -> Side:
        """All rows, on every rank. Collective."""
        arrays = {name: world.allgather(array) for name, array in self.arrays.items()}
        ids = unpacked(exchanged(world.allgather, packed(self.ids)))
        return Side.from_owned(ids, arrays, world.allgather(self.held), self.size)

    def share_of(self, world: Group) -> Side:
        """This rank's range of a whole side."""
        ranges = Ranges.even(world, self.size)
        arrays = {name: array[ranges.mine] for name, array in self.arrays.items()}
        return Side(self.ids[ranges.mine], arrays, Share(ranges.numbers(), self.size))


class FeatureWeights(NamedTuple):
    """What each named feature adds to a row's factors and any bias. A last row is added to all."""

    names: Array
    weights: Array


@dataclass
class TrainingEntries:
    """A recommender's training entries, those under `min_value` too; or this rank's block of them.

    `rows` and `columns` give the canonical numbers of the block's rows and columns. Without `rows`,
    it has all of them in canonical order.
    """

    block: Block
    rows: Array | None
    columns: Array

    @functools.cached_property
    def _numbers(self) -> Array:
        return (
            np.arange(len(self.block.indptr) - 1, dtype=np.int32)
            if self.rows is None
            else self.rows
        )

    @functools.cached_property
    def _places(self) -> Array:
        """The block's row for each canonical one, and −1 at the end for row −1."""
        places = np.full(len(self._numbers) + 1, -1, np.int32)
        places[self._numbers] = np.arange(len(self._numbers))
        return places

    def of(self, pool: ThreadPool, rows: Array) -> Block:
        """These rows of a whole model's entries, by canonical column. See `Block.take`."""
        places = rows if self.rows is None else self._places[rows]
        return self.block.take(pool, places, self.columns)

    def of_one(self, row: int) -> tuple[Array, Array]:
        """The canonical columns and the values of one row of a whole model."""
        indices, values = self.block.row(row if self.rows is None else self._places[row])
        try:
            return self.columns.take(indices.view(np.uint32)), values
        except IndexError:
            raise InputError("the model's training entries are damaged") from None

    def in_order(self, world: Group, shape: tuple[int, int]) -> Iterator[tuple[int, Block]]:
        """Bounded runs of the whole matrix's sorted rows on rank 0, each with its first row.

        Collective, as is each step.
        """
        order = np.argsort(self._numbers)
        pool = ThreadPool()
        held = self._numbers[order]
        lengths = np.diff(self.block.indptr)

        def within(lo: int, hi: int) -> slice:
            return slice(*np.searchsorted(held, np.array([lo, hi], held.dtype)))

        for top in range(0, shape[0], BATCH):
            counts = np.zeros(min(BATCH, shape[0] - top), np.int64)
            part = within(top, top + len(counts))
            counts[held[part] - top] = lengths[order[part]]
            indptr = offsets(world.allreduce(counts, np.int64))
            starts = np.searchsorted(indptr, np.arange(0, indptr[-1], BATCH), side="right") - 1
            for lo, hi in pairwise((top + np.unique([0, *starts, len(counts)])).tolist()):
                part = within(lo, hi)
                mine = self.block.take(pool, order[part], self.columns).batch(
                    held[part] - np.int32(lo)
                )
                yield lo, _sorted(pool, Batch(*map(world.gather, mine)), hi - lo, shape[1])

    def gathered(self, world: Group, shape: tuple[int, int]) -> TrainingEntries:
        """All entries in canonical order, on every rank. Collective."""
        rows = self._numbers
        mine = self.block.take(ThreadPool(), np.arange(len(rows)), self.columns).batch(rows)
        block = Block.from_batches(ThreadPool(), [Batch(*map(world.allgather, mine))], shape[0])
        return TrainingEntries(block, None, np.arange(shape[1], dtype=np.int32))


def _sorted(pool: ThreadPool, batch: Batch, rows: int, columns: int) -> Block:
    """Entries as sorted rows. Counting is the quicker, but needs a counter for every column."""
    if columns <= BATCH:
        return Block.from_batches(pool, [batch.mirrored()], columns).transposed(pool, rows)
    return Block.from_batches(pool, [batch.where(np.argsort(batch.columns))], rows)


@dataclass(kw_only=True)
class Fitted:
    """`family` has the options that were used, and `summary` is a record of the fit.

    A graph's model has no `columns`, and has `links`, the weight between each two clusters. `world`
    is the ranks over which the arrays are spread.
    """

    family: Family
    rows: Side
    columns: Side | None
    numbers: Numbers
    history: dict[str, Array] = field(default_factory=dict)
    summary: Summary = field(default_factory=Summary)
    entries: TrainingEntries | None = None
    links: Array | None = None
    world: Group = field(default_factory=Group)
    further: list[Side] = field(default_factory=list)  # a tensor's modes past the first two
    features: dict[int, FeatureWeights] = field(default_factory=dict)  # by side

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of the matrix that was factorised."""
        return self.rows.size, (self.columns or self.rows).size

    @property
    def is_recommender(self) -> bool:
        """Whether its rows are users and its columns items."""
        return self.family.inputs.is_feedback

    @property
    def is_listed(self) -> bool:
        """Whether it was fitted to a list of entries, so that it is in the order of its ids."""
        return "columns" in self.summary["read_as"]

    @property
    def has_ratings(self) -> bool:
        """Whether its scores are predicted ratings."""
        return self.family.inputs.has_ratings

    def side(self, number: int) -> Side:
        """The rows (0), the columns (1; for a graph, the rows again), or a further mode."""
        if number > 1 + len(self.further):
            raise InputError(f"the model has no mode {number}: its last is {1 + len(self.further)}")
        return (self.rows, self.columns or self.rows, *self.further)[number]

    def blank_prior(self, side: int) -> Array | None:
        """The prior mean of a row without features, on a side that has features."""
        return self.features[side].weights[-1] if side in self.features else None

    def priors_of(self, side: int, rows: Array) -> Array:
        """The prior means of these rows of a whole side that has features. Row −1 is a new one."""
        priors = self.side(side).pick("priors", rows)
        priors[rows < 0] = self.blank_prior(side)
        return priors

    def require(self, suits: bool, task: str, needs: str) -> None:
        """Refuse a task for which this is the wrong kind of model."""
        if not suits:
            raise InputError(f"{task} needs {needs}, and this model is {self.family.command}")

    def gathered(self) -> Fitted:
        """The whole model, on every rank. Collective."""
        world = self.world
        if world.size == 1:
            return replace(self, world=Group())
        return replace(
            self,
            rows=self.rows.gathered(world),
            columns=self.columns.gathered(world) if self.columns else None,
            entries=self.entries.gathered(world, self.shape) if self.entries else None,
            world=Group(),
            further=[side.gathered(world) for side in self.further],
        )
