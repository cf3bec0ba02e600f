"""The leading singular vectors of a matrix, from its products with random vectors."""

import numpy as np

from gridfactor.kernels.arrays import Array
from gridfactor.matrix.factor import Factor
from gridfactor.matrix.operator import Operator


def _directions(f: Factor) -> tuple[Array, Array, Array]:
    """F's right singular vectors, singular values and their inverses, largest first. Collective.

    A direction that is no more than rounding gets 0 for both.
    """
    squares, vectors = np.linalg.eigh(f.gram(np.float64))
    noise = max(1e-14, (8 * float(np.finfo(f.owned.dtype).eps)) ** 2) * squares[-1]
    values = np.sqrt(np.where(squares > noise, squares, 0))[::-1]
    inverses = np.divide(1, values, out=np.zeros_like(values), where=values > 0)
    return vectors[:, ::-1], values, inverses


def orthonormal(f: Factor) -> Factor:
    """An orthonormal basis of F's columns, with zeros for any that are dependent. Collective."""
    vectors, _, inverses = _directions(f)
    return f.times(vectors * inverses)


def truncated_svd(a: Operator, k: int, seed: int, passes: int) -> tuple[Factor, Array, Factor]:
    """U, s and V of width k with A ≈ U·diag(s)·Vᵀ. Collective; takes 2·`passes` products."""
    at = a.transposed()
    v = Factor(a.columns, k + 8, a.dtype).randomise((seed, 2), -1, 1)
    for remaining in reversed(range(passes)):
        q = orthonormal(a.product(v))
        v = orthonormal(at.product(q)) if remaining else at.product(q)
    vectors, values, inverses = _directions(v)
    return q.times(vectors[:, :k]), values[:k], v.times((vectors * inverses)[:, :k])
