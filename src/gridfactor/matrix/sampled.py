"""Normal equations by leverage-score sampling (Drineas, Mahoney and Muthukrishnan, 2006)."""

import numpy as np

from gridfactor.kernels import arrays, dense, random
from gridfactor.kernels.arrays import Array
from gridfactor.kernels.simd import lanes
from gridfactor.matrix.factor import Factor
from gridfactor.matrix.operator import Operator, StoredMatrix

SHARE = 0.05  # of the rows
_LEAST = 50  # rows for each component, however small the matrix


class Sampled(Operator):
    """A, except that each call of `normal_equations` is an unbiased estimate from new draws.

    A row of F is sampled with a probability in proportion to its leverage score, up to 1, so heavy
    rows are always in. The draws depend on the seed, the call's number and the row, and not on
    the grid.
    """

    is_noisy = True
    checkpoint_keys = {"calls": "calls"}

    def __init__(self, a: StoredMatrix, seed: int) -> None:
        super().__init__(a.rows, a.columns, a.dtype)
        self.a = a
        self.seed = seed
        self.calls = 0

    def transposed(self) -> Sampled:
        return Sampled(self.a.transposed(), self.seed)

    def squared_norm(self) -> float:
        return self.a.squared_norm()

    def work(self) -> float:
        return SHARE * self.a.work()

    def multiply(self, f: Factor, out: Factor) -> Factor:
        return self.a.multiply(f, out)

    def _draw(self, f: Factor) -> tuple[Array, Array]:
        """The owned rows that are sampled, and their probabilities."""
        self.calls += 1
        size = max(SHARE * self.shape[1], _LEAST * f.k)
        width = f.owned.shape[1]
        stream = random.key(self.seed, 7, self.calls)
        inverse = arrays.zeros(width, width, self.dtype)
        inverse[: f.k, : f.k] = size / f.k * np.linalg.pinv(f.gram(), rtol=1e-6, hermitian=True)

        def run(lo: int, hi: int) -> tuple[Array, Array]:
            kept = np.empty(hi - lo, np.int32)
            probabilities = np.empty(hi - lo)
            solved = np.empty_like(f.owned[lo:hi])
            dense.multiply(f.owned[lo:hi], inverse, solved, f.k)
            count = random.keep_by_leverage(
                stream,
                f.axis.owned[lo:hi],
                f.owned[lo:hi],
                solved,
                kept,
                probabilities,
                lanes(width),
            )
            return kept[:count] + np.int32(lo), probabilities[:count]

        with self.grid.clock("sample"):
            parts = [(np.empty(0, np.int32), np.empty(0)), *f.pool.map(run, f.spans)]
            return np.concatenate([p[0] for p in parts]), np.concatenate([p[1] for p in parts])

    def normal_equations(self, f: Factor) -> tuple[Array, Factor]:
        """Collective; allgathers only the sampled rows, and reads only their entries."""
        kept, probabilities = self._draw(f)
        rows = f.owned[kept]
        group = self.columns.group
        out = self.room_for(f)
        weighted = rows * (1 / probabilities).astype(self.dtype)[:, None]
        gram = self.grid.world.allreduce(dense.cross(weighted, rows, f.k, f.k), np.float64)
        places = group.allgather(kept + np.int32(self.columns.counts[: group.rank].sum()))
        partial = self.rows.panel_for(out.owned)
        panel = group.allgather(weighted)
        places = self.columns.places_of(places)  # a halo lacks the rows that it does not touch
        panel = panel[places >= 0]
        with self.grid.clock("product"):
            self.a.multiply_columns(places[places >= 0], panel, partial)
        self.rows.reduce_scatter(partial, out.owned)
        return gram, out
