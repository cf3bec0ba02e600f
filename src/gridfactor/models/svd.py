"""Truncated singular value decomposition."""

import numpy as np

from gridfactor.kernels import arrays
from gridfactor.matrix.factor import Factor
from gridfactor.matrix.operator import Operator
from gridfactor.models.alternating import errors
from gridfactor.models.loop import Model, Solution
from gridfactor.models.start import WarmStart
from gridfactor.solvers.subspace import Subspace


def basis_width(k: int) -> int:
    """How many vectors are iterated on."""
    line = arrays.per_line(np.float32)
    return -(-(k + int(np.clip(k, 8, 32))) // line) * line


class Svd(Model):
    """Minimises ‖A − XYᵀ‖² with no constraint: X = U·diag(s) and Y = V.

    An iteration is one power iteration on a basis that is wider than k.
    """

    checkpoint_keys = {"subspace": "subspace", "values": "values", "before": "before"}

    def __init__(self, a: Operator, k: int, squared_norm: float, seed: int) -> None:
        self.k = k
        self.squared_norm = squared_norm
        self.subspace = Subspace(a, basis_width(k), seed)
        self.values = self.before = np.zeros(k)

    def start(self, seed: int, warm_start: WarmStart | None) -> None:
        """The basis is random already."""
        if warm_start:
            v = self.subspace.v
            warm_start.fill(1, v.axis, {"factors": v.values[:, : self.k]})

    def step(self) -> float:
        self.subspace.advance()
        self.before = np.maximum(self.before, self.values)
        self.values = self.subspace.values[: self.k]
        return self.squared_norm - float(self.values @ self.values)

    def is_idle(self, before: float, after: float) -> bool:
        """The objective hardly feels the small singular values, so ask if any still grows."""
        return bool((self.values - self.before <= 1e-6 * self.values).all())

    def solution(self) -> Solution:
        # The pair (u, v) is as good as (−u, −v): take the one that leans towards positive.
        u, values, v = self.subspace.triples(self.k)
        lean = Factor(v.axis, 1, v.owned.dtype).randomise((0, 6), 0, 1).gram(other=v)[0]
        signs = np.diag(np.where(lean < 0, -1, 1))
        numbers = errors(self.squared_norm - float(values @ values), self.squared_norm)
        rows = u.times(signs * values).to_host()
        columns = v.times(signs).to_host()
        return Solution(
            {"factors": rows}, {"factors": columns}, numbers | {"singular_values": values.tolist()}
        )
