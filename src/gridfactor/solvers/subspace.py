"""The randomised range finder, with subspace iteration (Halko, Martinsson and Tropp, 2011)."""

import numpy as np

from gridfactor.kernels.arrays import Array
from gridfactor.matrix.factor import Factor
from gridfactor.matrix.operator import Operator


def directions(gram: Array, dtype: np.dtype) -> tuple[Array, Array, Array]:
    """From FᵀF: F's right singular vectors, singular values and their inverses, largest first.

    A direction that is no more than rounding gets 0 for both.
    """
    squares, vectors = np.linalg.eigh(np.nan_to_num(gram))
    noise = max(1e-14, (8 * float(np.finfo(dtype).eps)) ** 2) * squares[-1]
    values = np.sqrt(np.where(squares > noise, squares, 0))[::-1]
    inverses = np.divide(1, values, out=np.zeros_like(values), where=values > 0)
    return vectors[:, ::-1], values, inverses


class Subspace:
    """An orthonormal Q and V = AᵀQ, so that A ≈ QVᵀ. Until the first `advance`, V is random.

    Directions that depend on the others are zeros in Q. Every method is collective.
    """

    checkpoint_keys = {
        "q": "q",
        "v": "v",
        "values": "values",
        "vectors": "vectors",
        "inverses": "inverses",
    }

    def __init__(self, a: Operator, width: int, seed: int, symmetric: bool = False) -> None:
        self.a = a
        self.at = a if symmetric else a.transposed()
        self.symmetric = symmetric
        self.v = Factor(a.columns, width, a.dtype).randomise((seed, 2), -1, 1)
        self.q = Factor(a.rows, width, a.dtype)
        self.values = self.vectors = self.inverses = np.zeros(0)

    def advance(self) -> float:
        """One subspace iteration: two products, or one if A is symmetric. Returns ‖QᵀA‖²."""
        q = self.q
        v = self.v
        dtype = self.a.dtype
        is_first = not len(self.values)
        # After the first, each factor's columns are near singular vectors. Being so nearly
        # orthogonal, they lose nothing in a Gram matrix of float32, if that can hold their squares.
        is_safe = not (is_first or self.symmetric) and 1e-6 < self.values[0] < 1e15
        precision = dtype if is_safe else np.float64
        if not is_first:
            v.times(self.vectors * self.inverses, out=q if self.symmetric else v)
        if is_first or not self.symmetric:
            vectors, _, inverses = directions(self.a.multiply(v, q).gram(precision), dtype)
            q.times(vectors * inverses, out=q)
        self.at.multiply(q, v)
        self.vectors, self.values, self.inverses = directions(v.gram(precision), dtype)
        return float(self.values @ self.values)

    def triples(self, k: int) -> tuple[Factor, Array, Factor]:
        """U, s and V of width k with A ≈ U·diag(s)·Vᵀ."""
        vectors = self.vectors[:, :k]
        return self.q.times(vectors), self.values[:k], self.v.times(vectors * self.inverses[:k])
