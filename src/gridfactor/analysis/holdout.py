"""Holding entries out of a fit, and scoring the fit on them."""

import copy
from dataclasses import replace

import numpy as np

from gridfactor.analysis import splits
from gridfactor.analysis.catalogue import Catalogue
from gridfactor.analysis.evaluate import Truth
from gridfactor.families import Family
from gridfactor.grid.group import Group
from gridfactor.io.store.fitted import Fitted, Side, TrainingEntries
from gridfactor.io.store.summary import HeldOut
from gridfactor.kernels.arrays import Array, Finder
from gridfactor.matrix.block import Block
from gridfactor.matrix.distribute import Merge
from gridfactor.matrix.source import Batch, Entries
from gridfactor.matrix.sparse import SparseMatrix
from gridfactor.models.loop import History, Model, Solution

_MOST_USERS = 10_000  # on whom a fit is scored
_N = 20
_PATIENCE = 3


def _sample(users: Array) -> Array:
    """Those whose draws are least."""
    return users[np.argsort(splits.draws((0, 4), users, users))[:_MOST_USERS]]


def split(world: Group, entries: Entries, family: Family) -> tuple[Entries, Entries]:
    """The entries to fit and those held out. Collective."""
    share = family.holdout or 0
    if family.holdout_by == "time":
        masks = splits.latest(world, entries, share)
    else:
        masks = splits.at_random(world, entries, share, (family.seed, 4))
    pairs = list(zip(entries.batches, masks, strict=True))
    kept = replace(entries, batches=[batch.where(~mask) for batch, mask in pairs])
    return kept, replace(entries, batches=[batch.where(mask) for batch, mask in pairs])


class Validator:
    """Scores factors on the held-out entries of a sample of the users. Collective throughout."""

    def __init__(
        self,
        a: SparseMatrix,
        seen: TrainingEntries,
        held_out: Entries,
        family: Family,
        merge: Merge,
    ) -> None:
        self.a = a
        self.family = family
        self.ratings = family.inputs.has_ratings
        world = a.grid.world
        pool = a.grid.pool
        self.metric = "rmse" if self.ratings else f"ndcg@{_N}"
        mine = np.unique(
            np.concatenate([np.empty(0, np.int32), *(b.rows for b in held_out.batches)])
        )
        self.users = np.sort(_sample(np.unique(world.allgather(_sample(mine)))))
        finder = Finder(self.users)
        sample = [batch.where(finder.places(batch.rows) >= 0) for batch in held_out.batches]
        entries = replace(held_out, ids=(None, None), spread_ids=None, batches=sample)
        self.truth = Truth.spread(world, a.grid.device, entries, merge)
        places = finder.places(a.rows.panel)
        here = np.flatnonzero(places >= 0)
        past = seen.block.take(pool, here, a.columns.panel).batch(places[here])
        block = Block.from_batches(pool, [Batch(*map(world.allgather, past))], len(self.users))
        self.known = TrainingEntries(block, None, np.arange(a.shape[1], dtype=np.int32))
        self._places = finder.places(a.rows.owned)
        self._counts = {"counts": a.row_counts()}, {"counts": a.by_side(1).row_counts()}

    def score(self, solution: Solution) -> float:
        """RMSE, or NDCG at 20, of the model that these factors make for the sample."""
        a = self.a
        world = self.a.grid.world
        places = self._places
        items = a.columns.owned
        arrays = {
            name: array[places >= 0] for name, array in (solution.rows | self._counts[0]).items()
        }
        mine = places[places >= 0]
        rows = Side.from_owned(
            self.users[mine].astype(np.int64), arrays, mine, len(self.users)
        ).gathered(world)
        columns = Side.from_owned(
            items.astype(np.int64), solution.columns | self._counts[1], items, a.shape[1]
        )
        fitted = Fitted(
            family=self.family,
            rows=rows,
            columns=columns.gathered(world),
            numbers=solution.numbers,
            entries=self.known,
        )
        if self.ratings:
            return self.truth.errors(fitted).of_all["rmse"]
        return self.truth.ranking(Catalogue(fitted), [_N]).of_all["ndcg"]

    def best_of(self, scores: list[float]) -> int:
        """The place of the best score; of equals, the first."""
        return int(np.argmin(scores) if self.ratings else np.argmax(scores))


class StopAtBest:
    """A callback that scores each iteration, keeps the best, and stops a few after it."""

    def __init__(self, validator: Validator) -> None:
        self.validator = validator
        self.solution = Solution({}, {})

    def __call__(self, model: Model, history: History) -> None:
        with self.validator.a.grid.clock("holdout"):
            solution = model.solution()
            history.holdout.append(self.validator.score(solution))
            since = len(history.holdout) - 1 - self.validator.best_of(history.holdout)
            if since == 0:
                self.solution = copy.deepcopy(solution)
        history.halted = since >= _PATIENCE

    def rewind(self, history: History, entries: int) -> HeldOut:
        """Cut the history after the best iteration, and say what happened."""
        scores = list(history.holdout)
        best = self.validator.best_of(history.holdout)
        del history.objective[best + 1 :], history.seconds[best + 1 :], history.holdout[best + 1 :]
        return HeldOut(
            metric=self.validator.metric,
            score=scores[best],
            users=len(self.validator.users),
            scores=scores,
            entries=entries,
        )
