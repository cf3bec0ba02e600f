"""How well a recommender predicts entries that it was not fitted to."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gridfactor.analysis.catalogue import Catalogue
from gridfactor.analysis.ranking import Ranker, Users, is_cold, run_length, scores_of
from gridfactor.analysis.recommend import seen_by
from gridfactor.devices.device import Device
from gridfactor.errors import InputError
from gridfactor.grid.grid import Grid
from gridfactor.grid.group import Group
from gridfactor.io.store.fitted import Fitted
from gridfactor.kernels.arrays import Array
from gridfactor.matrix.block import Block
from gridfactor.matrix.distribute import Merge, distribute
from gridfactor.matrix.source import Entries

_RANKING = "recall", "precision", "ndcg", "map"

type Metrics = dict[str, float | list[int] | dict[str, float]]
"""By name. Under "popularity" are those of the most popular items; and see `Grouped`."""


class Grouped(NamedTuple):
    """Metrics of all test users, of those whom the model has learnt, and of the others.

    The last two are empty unless there are both.
    """

    of_all: dict[str, float]
    warm: dict[str, float]
    cold: dict[str, float]

    @classmethod
    def of(cls, sums: Array, means: Callable[[Array], dict[str, float]]) -> Grouped:
        """From a row of sums for the warm and one for the cold, which each begin with a count."""
        warm, cold = map(means, sums) if sums[:, 0].all() else ({}, {})
        return cls(means(sums.sum(axis=0)), warm, cold)


def _at(name: str, n: int, cutoffs: Sequence[int]) -> str:
    return f"{name}@{n}" if len(cutoffs) > 1 else name


def _gains(hits: Array, totals: Array, n: int) -> list[Array]:
    """Each user's metrics of `_RANKING` at n, given their hits and their numbers of test items."""
    hits = hits[:, :n]
    places = np.arange(1, hits.shape[1] + 1)
    found = hits.sum(axis=1)
    most = np.minimum(totals, n)
    ideal = np.cumsum(1 / np.log2(np.arange(most.max(initial=0)) + 2))
    ndcg = hits @ (1 / np.log2(places + 1)) / ideal[most - 1]
    precisions = hits * hits.cumsum(axis=1) / places
    return [found / totals, found / n, ndcg, precisions.sum(axis=1) / most]


def _among(keys: Array, asked: Array) -> Array:
    """Which of the asked numbers are keys."""
    keys = np.sort(keys)
    found: Array = np.append(keys, -1)[np.searchsorted(keys, asked)] == asked
    return found


@dataclass
class Truth:
    """This rank's test users, each with all their entries, and the ids of the block's axes."""

    world: Group
    device: Device
    block: Block
    users: Array
    items: Array

    @classmethod
    def spread(cls, world: Group, device: Device, entries: Entries, merge: Merge) -> Truth:
        """Merge the entries as training entries are, and deal out the users. Collective."""
        with Grid.open(world, device.host_pool, (world.size, 1)) as grid:
            a, _ = distribute(grid, entries, merge)
            if a.count() == 0:
                raise InputError(f"{entries.name} has no entries to test on")
        return cls(
            world,
            device,
            a.block,
            entries.labels_of(0, a.rows.panel),
            entries.labels_of(1, a.columns.panel),
        )

    def places(self, fitted: Fitted) -> tuple[Array, Array]:
        """Where the block's rows and columns are in the model, or −1."""
        return fitted.rows.index.find(self.users), fitted.side(1).index.find(self.items)

    def unseen(self, fitted: Fitted) -> dict[str, int]:
        """How many entries there are, and how much of them the model does not know. Collective."""
        rows, columns = self.places(fitted)
        i, j, _ = self.block.batch(rows)
        used = self.world.allreduce(np.bincount(j, minlength=len(columns)), np.int64) > 0
        active = np.diff(self.block.indptr) > 0
        counts = [len(i), ((i < 0) | (columns[j] < 0)).sum(), (active & (rows < 0)).sum()]
        names = "entries", "unseen_entries", "unseen_users"
        totals = dict(
            zip(names, self.world.allreduce(np.array(counts), np.int64).tolist(), strict=True)
        )
        return totals | {"unseen_items": int((used & (columns < 0)).sum())}

    def already_seen(self, fitted: Fitted) -> int:
        """How many of the entries are training entries too. Collective."""
        rows, columns = self.places(fitted)
        items = fitted.shape[1]
        with self.world.agree():
            who, seen, _ = seen_by(fitted, self.device.host_pool, rows).batch(np.arange(len(rows)))
        i, j, _ = self.block.batch(np.arange(len(rows)))
        is_seen = _among(who * items + seen, i * items + columns[j]) & (columns[j] >= 0)
        return self.world.count(is_seen.sum())

    def errors(self, fitted: Fitted) -> Grouped:
        """RMSE and MAE. Collective."""
        rows, columns = self.places(fitted)
        i, j, ratings = self.block.batch(rows)
        misses = np.abs(scores_of(fitted, self.device.host_pool, i, columns[j]) - ratings)
        cold = np.repeat(is_cold(fitted, rows), np.diff(self.block.indptr))
        sums = np.transpose([np.bincount(cold, each, 2) for each in (None, misses**2, misses)])

        def means(sums: Array) -> dict[str, float]:
            count, squares, total = sums.tolist()
            return {"rmse": math.sqrt(squares / count), "mae": total / count}

        return Grouped.of(self.world.allreduce(sums, np.float64), means)

    def ranking(
        self,
        catalogue: Catalogue,
        cutoffs: Sequence[int],
        include_seen: bool = False,
        popular: bool = False,
    ) -> Grouped:
        """The metrics of the model's lists, or of the most popular items. Collective."""
        fitted = catalogue.fitted
        rows, columns = self.places(fitted)
        ranker = Ranker(catalogue, self.device, len(rows))
        items = fitted.shape[1]
        n = max(cutoffs)
        sums = np.zeros((2, 1 + len(cutoffs) * len(_RANKING)))
        listed = np.zeros((len(cutoffs), items + 1), np.int32)
        step = run_length(fitted, n)
        pool = self.device.host_pool
        with self.world.agree():
            for lo in range(0, len(rows), step):
                these = rows[lo : lo + step]
                numbers = np.arange(len(these))
                who, wanted, values = self.block.take(pool, lo + numbers, columns).batch(numbers)
                relevant = (values > 0) | fitted.has_ratings
                totals = np.bincount(who[relevant], minlength=len(these))
                seen = Block.empty(len(these)) if include_seen else seen_by(fitted, pool, these)
                users = Users.of(fitted, these, these)
                best, _ = (
                    ranker.by_popularity(these, seen, n)
                    if popular
                    else ranker.for_users(users, seen, n)
                )
                keys = (who * items + wanted)[relevant & (wanted >= 0)]
                hits = (best >= 0) & _among(keys, numbers[:, None] * items + best)
                tested = totals > 0
                gains = [np.ones(tested.sum())]
                for marks, cutoff in zip(listed, cutoffs, strict=True):
                    marks[best[tested, :cutoff]] = 1
                    gains += _gains(hits[tested], totals[tested], cutoff)
                sums += np.transpose([np.bincount(users.is_cold[tested], g, 2) for g in gains])
        sums = self.world.allreduce(sums, np.float64)
        if not sums[:, 0].any():
            raise InputError("no test entry is positive, so there is nothing to rank")
        names = [_at(name, cutoff, cutoffs) for cutoff in cutoffs for name in _RANKING]

        def means(sums: Array) -> dict[str, float]:
            return dict(zip(names, (sums[1:] / sums[0]).tolist(), strict=True)) | {
                "users": int(sums[0])
            }

        found = Grouped.of(sums, means)
        shares = self.world.allreduce(listed, np.int32, "max")[:, :-1].mean(axis=1).tolist()
        coverage = {_at("coverage", n, cutoffs): s for n, s in zip(cutoffs, shares, strict=True)}
        users_tested = {"users": found.of_all.pop("users")}
        return found._replace(of_all=found.of_all | coverage | users_tested)


def evaluate(
    truth: Truth, catalogue: Catalogue, cutoffs: Sequence[int] | None, include_seen: bool
) -> Metrics:
    """Errors for a model of ratings; and for any other, or given cut-offs, ranking metrics.

    Collective.
    """
    fitted = catalogue.fitted
    found = [truth.errors(fitted)] if fitted.has_ratings else []
    result: Metrics = {**found[0].of_all} if found else {}
    if cutoffs is not None or not fitted.has_ratings:
        cutoffs = cutoffs or [10]
        baseline = truth.ranking(catalogue, cutoffs, include_seen, popular=True).of_all
        del baseline["users"]
        found.append(truth.ranking(catalogue, cutoffs, include_seen))
        result["n"] = list(cutoffs) if len(cutoffs) > 1 else cutoffs[0]
        result |= {**found[-1].of_all, "popularity": baseline}
    if any(each.cold for each in found):
        result["warm"] = {name: v for each in found for name, v in each.warm.items()}
        result["cold"] = {name: v for each in found for name, v in each.cold.items()}
    result |= truth.unseen(fitted)
    if fitted.entries:
        result["seen_entries"] = truth.already_seen(fitted)
    return result
