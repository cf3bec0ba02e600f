"""One user's factors, and each entry's part in them (Hu, Koren and Volinsky, 2008, section 5)."""

import numpy as np
from scipy.linalg.lapack import dposv

from gridfactor.kernels.arrays import Array
from gridfactor.models.objective import Objective


class Shares:
    """A user's row is A⁻¹·Σ target·y over their entries, so each entry has a share in it."""

    def __init__(self, objective: Objective, items: dict[str, Array]) -> None:
        self._objective = objective
        self._items = items
        self._discounts = objective.discount(items["counts"])
        factors = items["factors"]
        self._penalties = (objective.unit / objective.scales(factors.shape[1])) ** 2
        if "priors" in items:  # items that are known only by their features were not fitted
            factors = factors[items["counts"] > 0]
        self._gram = (factors.T @ factors).astype(np.float64) if objective.is_implicit else 0

    def _vectors(self, items: Array) -> Array:
        """What a user's row is multiplied by to score these items."""
        y: Array = self._items["factors"].take(items, axis=0).astype(np.float64)
        return np.column_stack([y, np.ones(len(y))]) if self._objective.has_biases else y

    def _equations(self, items: Array, values: Array) -> tuple[Array, Array, Array, Array]:
        """The user's matrix, each entry's y and target, and the penalty on each unknown."""
        objective = self._objective
        count = len(items)
        y = self._vectors(items)
        values = values.astype(np.float64)
        if objective.is_implicit:
            alpha = objective.alpha * max(count, 1) ** -objective.count_exponent
            weights = alpha * self._discounts.take(items) * objective.strength(values)
            targets = (1 + weights) * (values > 0)
            a = self._gram + (y.T * weights) @ y
        else:
            targets = values - objective.mean
            if objective.has_biases:
                targets -= self._items["biases"][items]
            a = y.T @ y
        ridge = objective.reg * count**objective.reg_exponent * self._penalties
        diagonal = a.reshape(-1)[:: len(a) + 1]
        diagonal += ridge + (1e-12 * diagonal @ (1 / self._penalties) + 1e-300) * self._penalties
        return a, y, targets, ridge

    def row(self, items: Array, values: Array, prior: Array | None = None) -> Array:
        """The user's factors, and then any bias."""
        if self._objective.is_nonnegative:
            return np.asarray(self.of(items, values).sum(axis=0))
        if prior is not None and len(items) == 0:
            return prior
        a, y, targets, ridge = self._equations(items, values)
        pull = targets @ y if prior is None else targets @ y + ridge * prior
        _, row, failure = dposv(a.T, pull)  # in half the time of NumPy's solve
        return np.asarray(np.linalg.lstsq(a, pull)[0] if failure else row)

    def of(self, items: Array, values: Array) -> Array:
        """Each entry's share of the user's factors and bias, as a row."""
        a, y, targets, _ = self._equations(items, values)
        pulls = targets[:, None] * y - self._objective.l1 / 2 / max(len(y), 1)
        free = np.ones(len(a), bool)
        if self._objective.is_nonnegative:  # the same holds among the components that are not zero
            from scipy.optimize import nnls

            lower = np.linalg.cholesky(a)
            free = nnls(lower.T, np.linalg.solve(lower, pulls.sum(axis=0)))[0] > 0
        shares: Array = np.zeros_like(pulls)
        shares[:, free] = np.linalg.solve(a[np.ix_(free, free)], pulls[:, free].T).T
        return shares

    def reasons(
        self, items: Array, values: Array, advised: Array, count: int
    ) -> tuple[Array, Array]:
        """For each advised item, the entries that add most to its score, and how much they add.

        The entry is −1 once none adds.
        """
        parts = self._vectors(advised) @ self.of(items, values).T
        order = np.argsort(-parts, axis=1, kind="stable")[:, :count]
        weights = np.zeros((len(advised), count))
        weights[:, : order.shape[1]] = np.take_along_axis(parts, order, 1)
        reasons = np.full(weights.shape, -1)
        reasons[:, : order.shape[1]] = items[order]
        return np.where(weights > 0, reasons, -1), weights
