"""Each entry's part in a user's factors and scores (Hu, Koren and Volinsky, 2008, section 5)."""

import numpy as np

from gridfactor.kernels.arrays import Array
from gridfactor.models.als import Objective


class Shares:
    """A user's row is A⁻¹·Σ target·y over their entries, so each entry has a share in it."""

    def __init__(self, objective: Objective, items: dict[str, Array]) -> None:
        self._objective = objective
        self._items = items
        factors = items["factors"]
        self._gram = (factors.T @ factors).astype(np.float64) if objective.is_implicit else 0

    def _vectors(self, items: Array) -> Array:
        """What a user's row is multiplied by to score these items."""
        y: Array = self._items["factors"][items].astype(np.float64)
        return np.column_stack([y, np.ones(len(y))]) if self._objective.has_biases else y

    def of(self, items: Array, values: Array) -> Array:
        """Each entry's share of the user's factors and bias, as a row."""
        objective = self._objective
        y = self._vectors(items)
        weights, targets = objective.terms(values.astype(np.float64))
        if objective.has_biases:
            targets -= self._items["biases"][items]
        a = self._gram + y.T @ (weights[:, None] * y)
        a += (objective.ridge(np.array(len(y))) + 1e-12 * np.trace(a) + 1e-300) * np.eye(len(a))
        pulls = targets[:, None] * y - objective.l1 / 2 / max(len(y), 1)
        free = np.ones(len(a), bool)
        if objective.is_nonnegative:  # the same holds among the components that are not zero
            from scipy.optimize import nnls

            lower = np.linalg.cholesky(a)
            free = nnls(lower.T, np.linalg.solve(lower, pulls.sum(axis=0)))[0] > 0
        shares: Array = np.zeros_like(pulls)
        shares[:, free] = np.linalg.solve(a[np.ix_(free, free)], pulls[:, free].T).T
        return shares

    def reasons(self, items: Array, values: Array, advised: Array, count: int) -> Array:
        """For each advised item, the entries that add most to its score; −1 once none adds."""
        parts = self._vectors(advised) @ self.of(items, values).T
        order = np.argsort(-parts, axis=1, kind="stable")[:, :count]
        out = np.full((len(advised), count), -1)
        out[:, : order.shape[1]] = np.where(
            np.take_along_axis(parts, order, 1) > 0, items[order], -1
        )
        return out
