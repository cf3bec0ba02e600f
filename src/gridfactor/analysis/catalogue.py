"""What requests to a model share, which is prepared on first use."""

import functools
from typing import TYPE_CHECKING

import numpy as np

from gridfactor.devices.cpu.ranking import Shelf
from gridfactor.families.recommender import Recommender
from gridfactor.io.store.fitted import Fitted
from gridfactor.kernels.arrays import lengths

if TYPE_CHECKING:
    from gridfactor.models.shares import Shares


class Catalogue:
    """Of a whole model that does not change. It `is_lasting` if many requests are to come.

    Threads may share one: at worst two of them prepare the same part.
    """

    def __init__(self, fitted: Fitted, is_lasting: bool = False) -> None:
        self.fitted = fitted
        self._is_lasting = is_lasting
        self._directions: dict[int, Shelf] = {}

    @functools.cached_property
    def scored(self) -> Shelf:
        """The items' factors, each followed by any bias."""
        items = self.fitted.side(1)
        vectors = items.factors
        if "biases" in items.arrays:
            vectors = np.column_stack([vectors, items.arrays["biases"]])
        return Shelf(vectors, items.held, self._is_lasting)

    @functools.cached_property
    def counted(self) -> Shelf:
        """Each item's number of users, as a vector of length one."""
        items = self.fitted.side(1)
        counts = items.arrays["counts"][:, None].astype(items.factors.dtype)
        return Shelf(counts, items.held, self._is_lasting)

    def directions(self, side: int) -> Shelf:
        """A side's factors with length one. Rows of zeros are not allowed."""
        if side not in self._directions:
            factors = self.fitted.side(side).factors
            sizes = lengths(factors)
            unit = factors / np.where(sizes > 0, sizes, 1)[:, None]
            self._directions[side] = Shelf(unit, np.flatnonzero(sizes), self._is_lasting)
        return self._directions[side]

    @functools.cached_property
    def shares(self) -> Shares:
        """Solves for one user."""
        fitted = self.fitted
        assert isinstance(fitted.family, Recommender)
        return fitted.family.shares(fitted.side(1).arrays, fitted.numbers.get("mean", 0))
