"""Top-n lists and scores."""

from collections.abc import Callable, Iterator

import numpy as np
import polars as pl

from gridfactor.devices.device import Device
from gridfactor.devices.threads import ThreadPool
from gridfactor.grid.group import Group
from gridfactor.io.store.fitted import Fitted
from gridfactor.io.tables import to_root
from gridfactor.kernels import ranking
from gridfactor.kernels.arrays import Array
from gridfactor.matrix.block import Block

_RESULTS = 1 << 19  # that a rank finds at a time


class Ranker:
    """A recommender's best items for users, among those that `allowed` numbers."""

    def __init__(self, fitted: Fitted, device: Device, allowed: Array | None = None) -> None:
        self.fitted = fitted
        self.pool = device.host_pool
        items = fitted.side(1)
        allowed = items.held if allowed is None else allowed
        vectors = items.factors
        if "biases" in items.arrays:
            vectors = np.column_stack([vectors, items.arrays["biases"]])
        self._scored = device.candidates(vectors, allowed)
        counts = items.arrays["counts"][:, None].astype(vectors.dtype)
        self._counted = device.candidates(counts, allowed)

    def by_popularity(self, seen: Block, n: int) -> tuple[Array, Array]:
        """For each row of `seen`, the other items with the most users, and those numbers."""
        return self._counted.best(np.ones((len(seen.indptr) - 1, 1)), seen, n)

    def for_users(self, rows: Array, seen: Block, n: int) -> tuple[Array, Array]:
        """The lists of the model's users. Those of whom it knows nothing get popular items."""
        users = self.fitted.rows
        cold = is_cold(self.fitted, rows)
        queries = users.pick("factors", rows)
        offsets = np.full(len(rows), self.fitted.numbers.get("mean", 0.0))
        queries[cold] = 1  # zeros would tie everywhere, which is slow
        if "biases" in users.arrays:
            queries = np.column_stack([queries, np.ones(len(rows), queries.dtype)])
            offsets += users.pick("biases", rows)
        items, scores = self._scored.best(queries, seen, n)
        scores += offsets[:, None]
        theirs = seen.take(self.pool, np.flatnonzero(cold), self.fitted.side(1).held)
        items[cold], scores[cold] = self.by_popularity(theirs, n)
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
