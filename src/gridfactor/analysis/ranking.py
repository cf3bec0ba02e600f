"""Top-n lists and scores."""

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from gridfactor.analysis.catalogue import Catalogue
from gridfactor.analysis.filters import NO_FILTERS, Filters
from gridfactor.devices.cpu import Cpu
from gridfactor.devices.cpu.ranking import CpuCandidates, Shelf
from gridfactor.devices.device import Candidates, Device
from gridfactor.devices.threads import ThreadPool
from gridfactor.grid.group import Group
from gridfactor.io.store.fitted import Fitted
from gridfactor.io.tables import to_root
from gridfactor.kernels import ranking
from gridfactor.kernels.arrays import Array
from gridfactor.matrix.block import Block

_RESULTS = 1 << 19  # that a rank finds at a time


class Search:
    """The best of a shelf that some filters leave, for `count` queries in all."""

    def __init__(self, shelf: Shelf, device: Device, filters: Filters, count: int) -> None:
        if count > 1 and count * filters.shared_length() > len(shelf.allowed):
            allowed, filters = filters.narrowing(shelf.allowed)  # laying that out is the quicker
            shelf = Shelf(shelf.vectors, allowed)
        self._shelf = shelf
        self._device = device
        self._filters = filters
        self._on_host = CpuCandidates(shelf, device.host_pool)

    @functools.cached_property
    def _on_gpu(self) -> Candidates:
        return self._device.candidates(self._shelf.vectors, self._shelf.allowed)

    def best(self, queries: Array, labels: Array, barred: Block, n: int) -> tuple[Array, Array]:
        """As `Candidates.best`. `labels` are those by which the filters know the queries."""
        allow = self._filters.allow
        deny = self._filters.deny
        items = len(self._shelf.vectors)
        if deny:
            barred = barred.beside(deny.of(labels, items))
        if allow:
            among = allow.of(labels, items) if allow.askers else allow.block
            return self._on_host.best_among(queries, among[:2], barred, n)
        candidates = self._on_host if type(self._device) is Cpu else self._on_gpu
        return candidates.best(queries, barred, n)


class Users(NamedTuple):
    """Users to rank for. A row of `vectors` is the factors and then any bias."""

    labels: Array
    vectors: Array
    is_cold: Array

    @classmethod
    def of(cls, fitted: Fitted, labels: Array, rows: Array) -> Users:
        """These rows of the model. Row −1 is an unknown user."""
        users = fitted.rows
        vectors = users.pick("factors", rows)
        if "biases" in users.arrays:
            vectors = np.column_stack([vectors, users.pick("biases", rows)])
        return cls(labels, vectors, is_cold(fitted, rows))


class Ranker:
    """A recommender's best items for `count` users in all."""

    def __init__(
        self, catalogue: Catalogue, device: Device, count: int, filters: Filters = NO_FILTERS
    ) -> None:
        self._catalogue = catalogue
        self._how = device, filters, count
        self._scored = Search(catalogue.scored, *self._how)

    @functools.cached_property
    def _counted(self) -> Search:
        return Search(self._catalogue.counted, *self._how)

    def by_popularity(self, labels: Array, seen: Block, n: int) -> tuple[Array, Array]:
        """For each row of `seen`, the other items with the most users, and those numbers."""
        return self._counted.best(np.ones((len(labels), 1)), labels, seen, n)

    def for_users(self, users: Users, seen: Block, n: int) -> tuple[Array, Array]:
        """The users' lists. Those of whom the model knows nothing get popular items."""
        fitted = self._catalogue.fitted
        labels, queries, cold = users
        has_cold = np.count_nonzero(cold)
        offsets: Array | float = fitted.numbers.get("mean", 0.0)
        if has_cold:
            queries = np.where(cold[:, None], 1, queries)  # zeros would tie, which is slow
        if "biases" in fitted.rows.arrays:
            offsets = offsets + queries[:, -1:].astype(np.float64)
            queries = queries.copy()
            queries[:, -1] = 1
        items, scores = self._scored.best(queries, labels, seen, n)
        if fitted.has_ratings:
            scores += offsets
        if has_cold:
            theirs = seen.take(ThreadPool(), np.flatnonzero(cold), fitted.side(1).held)
            popular, counts = self.by_popularity(labels[cold], theirs, n)
            items[cold] = -1
            items[cold, : popular.shape[1]] = popular
            scores[cold, : popular.shape[1]] = counts
        return items, scores


def is_cold(fitted: Fitted, rows: Array) -> Array:
    """Which of these users the model has learnt nothing of. Row −1 is an unknown user."""
    return fitted.rows.is_unlearnt(rows, fitted.has_ratings)


def scores_of(fitted: Fitted, pool: ThreadPool, rows: Array, columns: Array) -> Array:
    """The score of each pair. An unknown user or item (−1) has zeros for factors and bias."""
    users = fitted.rows
    items = fitted.side(1)
    scores = np.full(len(rows), float(fitted.numbers.get("mean", 0)))
    if "biases" in users.arrays:
        scores += users.pick("biases", rows) + items.pick("biases", columns)

    def run(lo: int, hi: int) -> None:
        ranking.pair_products(
            users.factors, items.factors, rows[lo:hi], columns[lo:hi], scores[lo:hi]
        )

    pool.map(run, pool.spans(len(rows), users.factors.shape[1]))
    if "fallback" in fitted.numbers:  # with no mean or biases, zeros would predict a rating of 0
        scores[is_cold(fitted, rows) | items.is_unlearnt(columns, True)] = fitted.numbers[
            "fallback"
        ]
    return scores


def run_length(fitted: Fitted, n: int) -> int:
    """How many rows to make lists of n for at a time, so that memory is bounded."""
    return max(1, _RESULTS // max(min(n, max(fitted.shape)), 32))


def turns(world: Group, count: int, step: int) -> list[slice]:
    """This rank's runs of `count` things, of which the ranks take up to `step` each in turn."""
    step = min(step, count // world.size + 1)
    firsts = range(world.rank * step, max(count, 1) + world.rank * step, step * world.size)
    return [slice(min(first, count), min(first + step, count)) for first in firsts]


def in_turns(
    world: Group, parts: list[slice], make: Callable[[slice], pl.DataFrame]
) -> Iterator[pl.DataFrame]:
    """The table of all ranks' `turns`. Collective."""
    for part in parts:
        with world.agree():
            frame = make(part)
        yield to_root(world, frame)
