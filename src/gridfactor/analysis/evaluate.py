"""How well a recommender predicts entries that it was not fitted to."""

import math
from dataclasses import dataclass

import numpy as np

from gridfactor.analysis.ranking import Ranker, run_length, scores_of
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

type Metrics = dict[str, float | dict[str, float]]
"""By name. Those of the most popular items are under "popularity"."""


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

    def errors(self, fitted: Fitted) -> dict[str, float]:
        """RMSE and MAE. Collective."""
        rows, columns = self.places(fitted)
        i, j, ratings = self.block.batch(rows)
        misses = np.abs(scores_of(fitted, self.device.host_pool, i, columns[j]) - ratings)
        count, squares, total = self.world.allreduce(
            np.array([len(i), misses @ misses, misses.sum()]), np.float64
        )
        return {"rmse": math.sqrt(squares / count), "mae": float(total / count)}

    def ranking(
        self, fitted: Fitted, n: int, include_seen: bool = False, popular: bool = False
    ) -> dict[str, float]:
        """The metrics of the model's top-n lists, or of the most popular items. Collective."""
        rows, columns = self.places(fitted)
        ranker = Ranker(fitted, self.device)
        items = fitted.shape[1]
        sums = np.zeros(len(_RANKING) + 1)
        listed = np.zeros(items + 1, np.int32)
        discounts = 1 / np.log2(np.arange(2, min(n, max(items, len(columns))) + 2))
        step = run_length(fitted, n)
        pool = self.device.host_pool
        with self.world.agree():
            for lo in range(0, len(rows), step):
                these = rows[lo : lo + step]
                who, wanted, values = self.block.take(
                    pool, np.arange(lo, lo + len(these)), columns
                ).batch(np.arange(len(these)))
                relevant = (values > 0) | fitted.has_ratings
                totals = np.bincount(who[relevant], minlength=len(these))
                seen = Block.empty(len(these)) if include_seen else seen_by(fitted, pool, these)
                best = (
                    ranker.by_popularity(seen, n) if popular else ranker.for_users(these, seen, n)
                )[0]
                keys = np.sort((who * items + wanted)[relevant & (wanted >= 0)])
                asked = np.arange(len(these))[:, None] * items + best
                hits = (best >= 0) & (np.append(keys, -1)[np.searchsorted(keys, asked)] == asked)
                listed[best[totals > 0]] = 1
                hits = hits[totals > 0]
                totals = totals[totals > 0]
                found = hits.sum(axis=1)
                most = np.minimum(totals, n)
                width = hits.shape[1]
                precisions = hits * hits.cumsum(axis=1) / np.arange(1, width + 1)
                ndcg = hits @ discounts[:width] / discounts.cumsum()[most - 1]
                each = found / totals, found / n, ndcg, precisions.sum(axis=1) / most
                sums += [*map(np.sum, each), len(totals)]
        *totals_, users = self.world.allreduce(sums, np.float64).tolist()
        if users == 0:
            raise InputError("no test entry is positive, so there is nothing to rank")
        coverage = float(self.world.allreduce(listed, np.int32, "max")[:-1].mean())
        return {name: total / users for name, total in zip(_RANKING, totals_, strict=True)} | {
            "coverage": coverage,
            "users": int(users),
        }


def evaluate(truth: Truth, fitted: Fitted, n: int | None, include_seen: bool) -> Metrics:
    """Errors for a model of ratings; and for any other, or given n, ranking metrics. Collective."""
    result: Metrics = {**truth.errors(fitted)} if fitted.has_ratings else {}
    if n is not None or not fitted.has_ratings:
        n = n or 10
        baseline = truth.ranking(fitted, n, include_seen, popular=True)
        del baseline["users"]
        result |= {"n": n, **truth.ranking(fitted, n, include_seen), "popularity": baseline}
    return {**result, **truth.unseen(fitted)}
