"""Hierarchical alternating least squares: each component in turn, given the others."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gridfactor.kernels import arrays, hals
from gridfactor.kernels.arrays import Array
from gridfactor.kernels.simd import lanes
from gridfactor.matrix.factor import Factor
from gridfactor.matrix.operator import Operator

Rule = Callable[[Array, Factor, Factor, Factor], None]
"""rule(gram, rhs, start, out) lowers xᵀ·gram·x − 2·rhsᵀx over x ≥ 0 in each owned row."""


@dataclass(frozen=True)
class Hals:
    """`sweeps` passes over the components."""

    sweeps: int

    @classmethod
    def balanced(cls, a: Operator, k: int) -> "Hals":
        """As many sweeps over the rows of `a` as are cheap beside its product. Collective."""
        return cls(int(np.clip(1 + 0.15 * a.work() / (a.shape[0] * k), 2, 10)))

    def __call__(self, gram: Array, rhs: Factor, start: Factor, out: Factor) -> None:
        dtype, diagonal = out.owned.dtype, gram.diagonal()
        live = diagonal > np.finfo(dtype).tiny
        inverse = np.divide(1, diagonal, out=np.zeros_like(diagonal), where=live)
        coupling = (gram - np.diag(diagonal)) * inverse[:, None]
        system = tuple(part.astype(dtype) for part in (coupling, inverse))
        tile = 4 * arrays.per_line(dtype)

        def run(lo: int, hi: int) -> None:
            buffers = arrays.zeros(out.k, tile, dtype), arrays.zeros(out.k, tile, dtype)
            rows = rhs.owned[lo:hi], start.owned[lo:hi], out.owned[lo:hi]
            hals.sweep(system, *rows, self.sweeps, buffers, lanes(tile))

        with out.world.clock("solve"):
            out.team.map(run, out.spans)
