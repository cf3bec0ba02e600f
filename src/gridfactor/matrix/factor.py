"""A tall, narrow matrix whose rows are spread over their owners."""

from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

from gridfactor.grid.axis import Axis
from gridfactor.kernels import random
from gridfactor.kernels.arrays import Array

Update = Callable[[int, int], None]
"""Changes the owned rows from lo to hi of some factor."""


class Factor:
    """`owned` is this rank's rows, in the order of `axis.owned`, padded with zeros past `k`.

    With `ghosts`, they are the start of `panel`, which goes on with copies of other ranks' rows.
    Only `refresh`, and `times` in place, keep those up to date. These arrays are on `device`.
    """

    def __init__(self, axis: Axis, k: int, dtype: DTypeLike, ghosts: bool = False) -> None:
        self.axis = axis
        self.k = k
        self.device = axis.grid.device
        self.world = axis.grid.world
        self.panel = self.device.zeros(len(axis.panel if ghosts else axis.owned), k, dtype)
        self.owned = self.panel[: len(axis.owned)]
        self._rooms: dict[str, Array] = {}
        self.pool = self.device.pool
        self.spans = self.pool.spans(len(self.owned), self.owned.shape[1], multiple=64)

    @property
    def values(self) -> Array:
        """The owned rows without their padding."""
        return self.owned[:, : self.k]

    def to_host(self) -> Array:
        """`values` as the host's array, which may be a view."""
        return self.device.get(self.owned)[:, : self.k]

    def assign(self, values: Array) -> None:
        """Set `values` from the host's array."""
        self.values[:] = self.device.put(values)

    def blank(self) -> Factor:
        """Zeros of the same shape."""
        return Factor(self.axis, self.k, self.owned.dtype)

    def copy(self) -> Factor:
        """An independent copy."""
        twin = self.blank()
        twin.owned[:] = self.owned
        return twin

    def room(self, purpose: str) -> Array:
        """An array like `panel`, which is the same one each time that this purpose asks."""
        if purpose not in self._rooms:
            self._rooms[purpose] = self.device.zeros(len(self.panel), self.k, self.panel.dtype)
        return self._rooms[purpose]

    def refresh(self) -> None:
        """Fetch the ghosts from their owners. Collective."""
        with self.axis.fetching(self.owned, self.panel):
            pass

    def randomise(self, seed: tuple[int, ...], low: float, high: float, k: int = 0) -> Factor:
        """Fill all columns, or the first `k`, with uniform numbers, the same on any grid."""
        stream = random.key(*seed)
        rows = self.axis.owned
        k = k or self.k
        pool = self.device.host_pool
        with self.device.on_host(self.owned) as owned:
            runs = [
                (stream, rows[lo:hi], k, float(low), float(high), owned[lo:hi])
                for lo, hi in pool.spans(len(owned), owned.shape[1], multiple=64)
            ]
            pool.map(random.fill_uniform, runs)
        return self

    def update(self, *updates: Update) -> None:
        """Make the updates in turn to each run of the owned rows, while it is in the cache."""

        def run(lo: int, hi: int) -> None:
            for update in updates:
                update(lo, hi)

        with self.world.clock("solve"):
            self.pool.map(run, self.pool.spans(len(self.owned), 4 * self.owned.shape[1], 64))

    def gram(self, dtype: DTypeLike | None = None, other: Factor | None = None) -> Array:
        """FᵀF, or Fᵀ·other, from runs of rows multiplied in `dtype` and summed in float64.

        Collective; allreduces k² numbers.
        """
        right = other or self

        def partial(*spans: tuple[int, int]) -> Array:
            total = np.zeros((self.k, right.k))
            for lo, hi in spans:
                rows = self.owned[lo:hi].astype(dtype or self.owned.dtype, copy=False)
                total += self.device.cross(
                    rows, right.owned[lo:hi] if other else rows, *total.shape
                )
            return total

        with self.world.clock("gram"):
            shares = self.pool.shares(self.spans)
            return self.world.allreduce(np.sum(self.pool.map(partial, shares), axis=0), np.float64)

    def inner(self, other: Factor) -> float:
        """The sum of the two factors' elementwise product. Collective."""
        runs = [(self.owned[lo:hi], other.owned[lo:hi]) for lo, hi in self.spans]
        return self.world.sum(sum(self.pool.map(self.device.inner, runs)))

    def column_sums(self) -> Array:
        """The sum of each column, in float64. Collective."""
        sums = self.device.get(self.device.put(np.ones(len(self.owned))) @ self.owned)
        return self.world.allreduce(sums[: self.k], np.float64)

    def column_norms(self) -> Array:
        """The Euclidean norm of each column. Collective."""
        return np.sqrt(self.gram().diagonal())

    def scale_columns(self, scales: Array) -> None:
        """F = F·diag(scales)."""
        padded = np.zeros(self.owned.shape[1], self.owned.dtype)
        padded[: self.k] = scales
        padded = self.device.put(padded)

        def run(lo: int, hi: int) -> None:
            self.owned[lo:hi] *= padded

        self.pool.map(run, self.spans)

    def add(self, factor: float, other: Factor, keep: float = 1) -> None:
        """F = keep·F + factor·other."""
        runs = [(factor, other.owned[lo:hi], keep, self.owned[lo:hi]) for lo, hi in self.spans]
        self.pool.map(self.device.add_multiple, runs)

    def times(self, small: Array, out: Factor | None = None) -> Factor:
        """F · small, into `out`, which may be F, or into a new factor."""
        dtype = self.owned.dtype
        result = out or Factor(self.axis, small.shape[1], dtype)
        multiply = self.device.multiplier(small, dtype)

        def run(lo: int, hi: int) -> None:
            rows = self.panel[lo:hi]
            multiply(rows, rows if result is self else result.owned[lo:hi])

        count = len(self.panel if result is self else self.owned)
        self.pool.map(run, self.pool.spans(count, self.owned.shape[1], multiple=64))
        return result
