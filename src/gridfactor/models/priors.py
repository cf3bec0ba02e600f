"""Factors that are drawn towards what a row's features predict, and not towards zero.

The penalty on a row x with the features f becomes ridge·‖x − Bᵀf‖², and B is fitted too, as in the
regression-based latent factor model (Agarwal and Chen, 2009). A row without entries gets Bᵀf.
"""

from abc import ABC, abstractmethod

import numpy as np
import scipy.linalg
import scipy.sparse

from gridfactor.grid.group import Group
from gridfactor.kernels.arrays import Array
from gridfactor.matrix.features import Features


class Prior(ABC):
    """The owned rows' means are `features`·`weights`, and `ridge` weighs each row's penalty.

    The factor is held in another basis, and `turn` takes a row of its unknowns there.
    """

    weights: Array

    def __init__(self, features: Features, ridge: Array) -> None:
        self.features = features
        self._weighted = scipy.sparse.diags_array(ridge) @ features.values

    def _sums(self, held: Array, turn: Array) -> Array:
        """This rank's part of FᵀWX."""
        sums: Array = (self._weighted.T @ held) @ turn.T
        return sums

    @abstractmethod
    def adapt(self, held: Array, turn: Array) -> float:
        """Suit the weights to a factor. Collective.

        Returns this rank's part of what the prior adds to the plain penalty.
        """

    def pull(self, turn: Array) -> Array:
        """What the prior adds to the right of each row's normal equations."""
        pull: Array = self._weighted @ (self.weights @ turn)
        return pull

    def means(self) -> Array:
        """Of the owned rows."""
        means: Array = self.features.values @ self.weights
        return means


class FixedPrior(Prior):
    """Means that an earlier fit has found."""

    def __init__(self, means: Array, ridge: Array) -> None:
        super().__init__(Features(means), ridge)
        self.weights = np.eye(means.shape[1])
        self._squares = float(np.vdot(self._weighted, means))

    def adapt(self, held: Array, turn: Array) -> float:
        return self._squares - 2 * float(np.trace(self._sums(held, turn)))


class FeaturePrior(Prior):
    """The weights are a ridge regression of the rows on their features. Making one is collective.

    Their penalty is as if `reg` typical rows had each feature at its largest, and were zero.
    """

    def __init__(self, world: Group, features: Features, ridge: Array, reg: float) -> None:
        super().__init__(features, ridge)
        self._world = world
        typical = world.sum(ridge.sum()) / max(world.count(np.count_nonzero(ridge)), 1)
        sizes = world.allreduce(features.largest(), np.float64, "max")
        gram = features.values.T @ self._weighted
        gram = world.allreduce(gram if isinstance(gram, np.ndarray) else gram.toarray(), np.float64)
        damping = reg * typical * np.where(sizes > 1e-100, sizes, 1) ** 2
        gram[np.diag_indices_from(gram)] += np.maximum(damping, 1e-11 * gram.diagonal())
        self._factorised = scipy.linalg.cho_factor(gram, overwrite_a=True)

    def adapt(self, held: Array, turn: Array) -> float:
        sums = self._world.allreduce(self._sums(held, turn), np.float64)
        self.weights = scipy.linalg.cho_solve(self._factorised, sums, check_finite=False)
        return -float(np.vdot(self.weights, sums)) / self._world.size
