"""What one user's entries make of that user: their factors, and each entry's part in a score."""

import numpy as np

from gridfactor.io.store.fitted import Fitted
from gridfactor.kernels.arrays import Array
from gridfactor.models.als import strength


class UserProblem:
    """A user's row is A⁻¹·Σ target·y over their entries, so each entry has a share in it."""

    def __init__(self, fitted: Fitted) -> None:
        self.fitted, self.items, self.options = fitted, fitted.side(1), fitted.options
        self.biased = "biases" in self.items.arrays
        factors = self.items.factors
        self._gram = 0 if fitted.has_ratings else (factors.T @ factors).astype(np.float64)

    def vectors(self, items: Array) -> Array:
        """What a user's row is multiplied by to score these items."""
        factors = self.items.factors[items].astype(np.float64)
        return np.column_stack([factors, np.ones(len(items))]) if self.biased else factors

    def shares(self, items: Array, values: Array) -> Array:
        """Each entry's share of the user's factors and bias, as a row."""
        y, values = self.vectors(items), values.astype(np.float64)
        if self.fitted.has_ratings:
            weights, targets = np.ones(len(y)), values - self.fitted.numbers.get("mean", 0)
            targets -= self.items.arrays["biases"][items] if self.biased else 0
        else:
            weights = self.options["alpha"] * strength(values, self.options.get("epsilon"))
            targets = (1 + weights) * (values > 0)
        a = self._gram + y.T @ (weights[:, None] * y)
        ridge = self.options["reg"] * len(y) ** self.options["reg_exponent"]
        a += (ridge + 1e-12 * np.trace(a) + 1e-300) * np.eye(len(a))
        pulls, free = targets[:, None] * y, np.ones(len(a), bool)
        if self.options.get("masked"):  # the same holds among the components that are not zero
            from scipy.optimize import nnls

            pulls -= self.options["l1"] / 2 / max(len(y), 1)
            lower = np.linalg.cholesky(a)
            free = nnls(lower.T, np.linalg.solve(lower, pulls.sum(axis=0)))[0] > 0
        shares = np.zeros_like(pulls)
        shares[:, free] = np.linalg.solve(a[np.ix_(free, free)], pulls[:, free].T).T
        return shares

    def reasons(self, items: Array, values: Array, advised: Array, count: int) -> Array:
        """For each advised item, the entries that add most to its score; −1 once none adds."""
        parts = self.vectors(advised) @ self.shares(items, values).T
        order = np.argsort(-parts, axis=1, kind="stable")[:, :count]
        out = np.full((len(advised), count), -1)
        out[:, : order.shape[1]] = np.where(
            np.take_along_axis(parts, order, 1) > 0, items[order], -1
        )
        return out
