"""Quality, computed from the factors alone by one function for every contender."""

from typing import Any

import numba
import numpy as np
import scipy.sparse


@numba.njit(parallel=True, fastmath=True)
def _fits(indptr: Any, indices: Any, x: Any, y: Any) -> np.ndarray:
    out = np.empty(len(indices))
    for i in numba.prange(len(x)):
        for e in range(indptr[i], indptr[i + 1]):
            total = 0.0
            for c in range(x.shape[1]):
                total += x[i, c] * y[indices[e], c]
            out[e] = total
    return out


def fits(matrix: Any, x: Any, y: Any) -> np.ndarray:
    """xᵀy at each stored entry, in float64."""
    return _fits(
        matrix.indptr, matrix.indices, *(np.ascontiguousarray(f, np.float64) for f in (x, y))
    )


def squared_error(a: Any, factors: Any) -> float:
    """‖A − WHᵀ‖²."""
    w, h = (factor.astype(np.float64) for factor in factors[:2])
    if scipy.sparse.issparse(a):
        values = a.data.astype(np.float64)
        return float(values @ (values - 2 * fits(a, w, h)) + np.vdot(w.T @ w, h.T @ h))
    return sum(
        np.sum((a[lo : lo + 999] - w[lo : lo + 999] @ h.T) ** 2) for lo in range(0, len(a), 999)
    )


def implicit_loss(a: Any, factors: Any, alpha: float, reg: float) -> float:
    """Implicit ALS's objective."""
    x, y = (factor.astype(np.float64) for factor in factors[:2])
    fit = fits(a, x, y)
    total = np.vdot(x.T @ x, y.T @ y) + reg * (np.vdot(x, x) + np.vdot(y, y)) - fit @ fit
    fit -= 1
    return float(total + np.einsum("e,e,e->", 1 + alpha * a.data, fit, fit))


def rmse(test: Any, factors: Any) -> float:
    """The error of xᵀy on test ratings. Any biases are further columns of the factors."""
    return float(np.sqrt(np.mean((fits(test, *factors[:2]) - test.data) ** 2)))
