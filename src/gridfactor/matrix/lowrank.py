"""A matrix that is kept as a product."""

from gridfactor.matrix.factor import Factor
from gridfactor.matrix.operator import Operator


class LowRank(Operator):
    """UVᵀ, or UVᵀ + `rest`. The product is never formed."""

    def __init__(self, u: Factor, v: Factor, rest: Operator | None = None) -> None:
        super().__init__(u.axis, v.axis, u.owned.dtype)
        self.u = u
        self.v = v
        self.rest = rest

    def transposed(self) -> LowRank:
        return LowRank(self.v, self.u, self.rest.transposed() if self.rest else None)

    def squared_norm(self) -> float:
        total = float((self.u.gram() * self.v.gram()).sum())
        if self.rest:
            total += self.rest.squared_norm() + 2 * self.rest.product(self.v).inner(self.u)
        return total

    def work(self) -> float:
        return sum(self.shape) * self.u.k + (self.rest.work() if self.rest else 0)

    def multiply(self, f: Factor, out: Factor) -> Factor:
        small = self.v.gram(other=f)
        with self.grid.clock("product"):
            self.u.times(small, out)
        if self.rest:
            out.add(1, self.rest.product(f))
        return out
