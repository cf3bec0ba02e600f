"""Nonnegative matrix factorisation."""

import numpy as np

from gridfactor.kernels.arrays import Array
from gridfactor.matrix.factor import Factor
from gridfactor.matrix.operator import Operator
from gridfactor.models.alternating import Alternating, Penalty, improve
from gridfactor.models.start import WarmStart, nonnegative_start
from gridfactor.solvers.bpp import block_pivoting


class Nmf(Alternating):
    """Minimises ‖A − WHᵀ‖² + penalty over W, H ≥ 0. `factors` is [W, H]."""

    def __init__(
        self,
        a: Operator,
        k: int,
        squared_norm: float,
        penalty: Penalty,
        solver: str,
        seed: int,
        method: str | None = None,
    ) -> None:
        """`method` is as `nonnegative_start` takes it."""
        factors = [Factor(axis, k, a.dtype) for axis in (a.rows, a.columns)]
        super().__init__(a, factors, squared_norm, penalty, solver, seed)
        self._method = method

    def start(self, seed: int, warm_start: WarmStart | None) -> None:
        k = self.ahead.k
        self.start_from(nonnegative_start(self.a, k, self._method, seed, warm_start, self.solver))

    def equations(self, mode: int, factors: list[Factor]) -> tuple[Array, Factor]:
        return (self.a, self.at)[mode].normal_equations(factors[1 - mode])


def project(a: Operator, h: Factor, penalty: Penalty) -> Factor:
    """The best W for a given H. Collective."""
    w = Factor(a.rows, h.k, a.dtype)
    improve(a.normal_equations(h), penalty, block_pivoting, w, w)
    return w


def unshrunk(w: Factor, h: Factor, penalty: Penalty) -> Factor:
    """U such that `project` takes UHᵀ back to W: W as if without the penalty. Collective."""
    pull = w.blank()
    pull.values[:] = penalty.reg * w.values + penalty.l1 / 2 * (w.values > 0)
    u = pull.times(np.linalg.pinv(h.gram(), rtol=1e-6, hermitian=True))
    u.owned += w.owned
    return u
