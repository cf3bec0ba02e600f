"""A tree of clusters by rank-2 NMF, best split first (Kuang and Park, 2013)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gridfactor.kernels.arrays import Array
from gridfactor.matrix.factor import Factor
from gridfactor.matrix.operator import Operator, StoredMatrix
from gridfactor.models.alternating import errors
from gridfactor.models.loop import History, Model, Solution
from gridfactor.models.start import WarmStart
from gridfactor.models.symnmf import cluster_labels

_POWER_STEPS = 4, 30  # the least and the most; they go on while rows change their part


class _Parts(NamedTuple):
    """Parts of a node: each owned row's part and weight, and each part's topic and Σ weight²."""

    sides: Array
    weights: Array
    topics: Array
    explained: Array


def _settled(a: Operator, w: Factor) -> _Parts:
    """Fit a unit topic to each part and move each row to its best, in turn. Collective.

    A row starts in the part where `w` is largest.
    """
    at = a.transposed()
    sides = w.values.argmax(axis=1)
    for step in range(1, _POWER_STEPS[1] + 1):
        w.values[:] *= sides[:, None] == np.arange(w.k)
        w.values[:] /= np.sqrt(w.gram(np.float64).diagonal()).clip(1e-300)
        h = at.product(w)
        h.values[:] /= np.sqrt(h.gram(np.float64).diagonal()).clip(1e-300)
        before = sides
        sides = a.multiply(h, w).values.argmax(axis=1)
        if step >= _POWER_STEPS[0] and not w.world.any((sides != before).any()):
            break
    w.values[:] *= sides[:, None] == np.arange(w.k)
    return _Parts(sides, w.values.max(axis=1), h.values.copy(), w.gram(np.float64).diagonal())


class Tree(Model):
    """Lowers ‖A − WHᵀ‖², where a row of W has weight only for the topic of its leaf.

    An iteration splits the leaf whose two parts, each with its own topic, explain the most beyond
    it. `halves` gives the two factors of a rank-2 NMF of some rows. Node 0 is the root.
    """

    checkpoint_keys = {
        "rows": "rows",
        "topics": "topics",
        "parents": "parents",
        "explained": "explained",
    }

    def __init__(
        self,
        a: StoredMatrix,
        k: int,
        squared_norm: float,
        halves: Callable[[StoredMatrix, float], list[Factor]],
    ) -> None:
        self.a = a
        self.k = k
        self.squared_norm = squared_norm
        self.halves = halves
        self.rows = Factor(a.rows, 2, np.float64)  # each row's leaf, and its weight there
        self.topics = Factor(a.columns, 2 * k - 1, a.dtype)
        self.parents = [-1]
        self.explained = [0.0]
        self._splits: dict[int, _Parts | None] = {}

    def start(self, seed: int, warm_start: WarmStart | None) -> None:
        ones = Factor(self.a.rows, 1, self.a.dtype)
        ones.values[:] = 1
        root = _settled(self.a, ones)
        self.rows.values[:, 1] = root.weights
        self.topics.values[:, :1] = root.topics
        self.explained = root.explained.tolist()

    def _leaves(self) -> list[int]:
        """The leaves, from left to right."""
        leaves = [0]
        for first in range(1, len(self.parents), 2):
            place = leaves.index(self.parents[first])
            leaves[place : place + 1] = first, first + 1
        return leaves

    def _split(self, leaf: int) -> _Parts | None:
        """The two parts that a leaf would be split in, or None if it has no two."""
        a = self.a
        chosen = self.rows.values[:, 0] == leaf
        if a.grid.world.count(np.count_nonzero(chosen)) < 2:
            return None
        a = a.take_rows(chosen) if leaf else a
        if (squared_norm := a.squared_norm()) - self.explained[leaf] <= 1e-6 * squared_norm:
            return None
        w, h = self.halves(a, squared_norm)
        w.values[:] *= h.column_norms()
        sides, weights, topics, explained = parts = _settled(a, w)
        if explained[1] > explained[0] * (1 + 1e-6):  # the heavier goes first
            parts = _Parts(1 - sides, weights, topics[:, ::-1], explained[::-1])
        return parts if explained.all() else None

    def _candidates(self) -> dict[int, _Parts]:
        leaves = self._leaves()
        self._splits |= {leaf: self._split(leaf) for leaf in leaves if leaf not in self._splits}
        return {leaf: split for leaf in leaves if (split := self._splits[leaf])}

    def _objective(self) -> float:
        return float(self.squared_norm - sum(self.explained[leaf] for leaf in self._leaves()))

    def step(self) -> float:
        splits = self._candidates()
        gains = {
            leaf: parts.explained.sum() - self.explained[leaf] for leaf, parts in splits.items()
        }
        if gains:
            least = max(gains.values()) - 1e-9 * self.squared_norm  # of equals, take the first
            leaf = next(leaf for leaf in gains if gains[leaf] >= least)
            first = len(self.parents)
            parts = splits[leaf]
            here = self.rows.values[:, 0] == leaf
            self.rows.values[here] = np.c_[first + parts.sides, parts.weights]
            self.topics.values[:, first : first + 2] = parts.topics
            self.parents += [leaf, leaf]
            self.explained += parts.explained.tolist()
            del self._splits[leaf]
        return self._objective()

    def has_converged(self, history: History, tol: float | None) -> bool:
        """Whether there are k leaves, or the last iteration found none to split."""
        splits = len(self.parents) // 2
        return splits == self.k - 1 or splits < len(history.objective)

    def is_over(self, history: History, max_iter: int) -> bool:
        """`max_iter` is for the fit of each split."""
        return history.converged

    def _row_factor(self) -> Factor:
        nodes, weights = self.rows.values.T
        w = Factor(self.a.rows, len(self._leaves()), self.a.dtype)
        w.values[:] = weights[:, None] * (nodes[:, None] == self._leaves())
        return w

    def finish(self, objective: float) -> float:
        """Let rows move between any leaves, since an early split may have cut through a group."""
        leaves = self._leaves()
        parts = _settled(self.a, self._row_factor())
        self.rows.values[:] = np.c_[np.array(leaves)[parts.sides], parts.weights]
        self.topics.values[:, leaves] = parts.topics
        return float(self.squared_norm - parts.explained.sum())

    def solution(self) -> Solution:
        leaves = self._leaves()
        w = self._row_factor()
        numbers = errors(self.squared_norm - w.inner(w), self.squared_norm)
        unused = (0, 0), (0, self.k - len(leaves))
        rows = {"factors": np.pad(w.values, unused), "labels": cluster_labels(w.values)}
        nodes = self.topics.values[:, : len(self.parents)]
        columns = {"factors": np.pad(nodes[:, leaves], unused), "nodes": nodes}
        return Solution(rows, columns, numbers | {"parents": self.parents, "leaves": leaves})
