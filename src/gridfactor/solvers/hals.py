"""Hierarchical alternating least squares: each component in turn, given the others."""

from dataclasses import dataclass

import numpy as np

from gridfactor.kernels import arrays, hals
from gridfactor.kernels.arrays import Array
from gridfactor.kernels.simd import lanes
from gridfactor.matrix.factor import Factor, Update


@dataclass(frozen=True)
class Hals:
    """`sweeps` passes over the components."""

    sweeps: int

    def __call__(self, gram: Array, rhs: Factor, start: Factor, out: Factor) -> Update:
        dtype, diagonal = out.owned.dtype, gram.diagonal()
        live = diagonal > np.finfo(dtype).tiny
        inverse = np.divide(1, diagonal, out=np.zeros_like(diagonal), where=live)
        coupling = (gram - np.diag(diagonal)) * inverse[:, None]
        system = tuple(part.astype(dtype) for part in (coupling, inverse))
        tile = 4 * arrays.per_line(dtype)

        def run(lo: int, hi: int) -> None:
            buffers = tuple(arrays.zeros(out.owned.shape[1], tile, dtype) for _ in range(2))
            rows = rhs.owned[lo:hi], start.owned[lo:hi], out.owned[lo:hi]
            hals.sweep(system, *rows, self.sweeps, buffers, lanes(tile), lanes(tile // 4))

        return run
