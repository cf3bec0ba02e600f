"""Exact nonnegative least squares by block principal pivoting (Kim and Park, 2011)."""

import numpy as np

from gridfactor.kernels import arrays, bpp
from gridfactor.kernels.arrays import Array
from gridfactor.kernels.simd import lanes
from gridfactor.matrix.factor import Factor, Update
from gridfactor.solvers.hals import Hals

_ROWS = 16  # solved side by side


def block_pivoting(gram: Array, rhs: Factor, start: Factor, out: Factor) -> Update:
    """Minimise xᵀ·gram·x − 2·rhsᵀx over x ≥ 0 in each owned row, into `out`.

    A few HALS sweeps from `start` give the first passive set. A singular `gram` is given a ridge
    at the level of its rounding, which picks one of the solutions. The pivoting itself is the
    host's work on any device.
    """
    warm_start = Hals(6)(gram, rhs, start, out)
    k = out.k
    sizes = np.sqrt(gram.diagonal())
    scale = np.divide(1, sizes, out=np.zeros(k), where=sizes > 0)
    scaled = arrays.zeros(k, k, np.float64)
    scaled[:, :k] = np.nan_to_num(scale[:, None] * gram * scale) + np.diag(sizes == 0)
    floor = 1e-6 if out.owned.dtype == np.float32 else 1e-10
    scaled[:, :k] += max(0, floor - np.linalg.eigvalsh(scaled[:, :k])[0]) * np.eye(k)

    def pivot(b: Array, x: Array) -> None:
        shapes = (k * (k + 1) // 2, _ROWS), (k, _ROWS), (k, _ROWS), (_ROWS, k), (2, k)
        buffers = (
            *(arrays.zeros(rows, columns, np.float64) for rows, columns in shapes),
            np.empty((_ROWS, k), bool),
            np.empty((_ROWS, k + 1), np.int32),
            np.empty((_ROWS, bpp.STATE), np.int64),
        )
        bpp.solve(scaled, scale, b, x, buffers, lanes(_ROWS), lanes(scaled.shape[1]))

    def run(lo: int, hi: int) -> None:
        warm_start(lo, hi)
        out.device.on_host_threads(pivot, rhs.owned[lo:hi], out.owned[lo:hi])

    return run
