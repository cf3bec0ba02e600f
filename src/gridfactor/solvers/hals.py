"""HALS, hierarchical alternating least squares (Cichocki and Phan, 2009)."""

from dataclasses import dataclass

import numpy as np

from gridfactor.kernels.arrays import Array
from gridfactor.matrix.factor import Factor, Update


@dataclass(frozen=True)
class Hals:
    """`sweeps` passes of exact coordinate descent over the components.

    Several passes share one Gram matrix, as in accelerated HALS (Gillis and Glineur, 2012).
    """

    sweeps: int

    def __call__(self, gram: Array, rhs: Factor, start: Factor, out: Factor) -> Update:
        dtype = out.owned.dtype
        diagonal = gram.diagonal()
        live = diagonal > np.finfo(dtype).tiny
        inverse = np.divide(1, diagonal, out=np.zeros_like(diagonal), where=live)
        coupling = (gram - np.diag(diagonal)) * inverse[:, None]
        sweep = out.device.sweeper(coupling.astype(dtype), inverse.astype(dtype), self.sweeps)
        return lambda lo, hi: sweep(rhs.owned[lo:hi], start.owned[lo:hi], out.owned[lo:hi])
