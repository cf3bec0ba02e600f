"""Nonnegative CP decomposition of a dense tensor."""

import numpy as np

from gridfactor.grid.axis import Axis
from gridfactor.grid.grid import Grid
from gridfactor.grid.group import Group
from gridfactor.grid.pieces import cut
from gridfactor.kernels import arrays, tensor
from gridfactor.kernels.arrays import Array
from gridfactor.kernels.simd import lanes
from gridfactor.matrix.factor import Factor
from gridfactor.matrix.operator import Operator
from gridfactor.matrix.tensor import Unfolding
from gridfactor.models.alternating import Alternating, Penalty
from gridfactor.models.loop import Solution
from gridfactor.models.start import WarmStart


class _Modes:
    """The modes that make up the rows of a matrix, and the rows' products of their factors."""

    def __init__(
        self, axis: Axis, indices: dict[int, Array], shape: tuple[int, ...], like: Factor
    ) -> None:
        self.modes = list(indices)
        self.pool = axis.grid.pool
        self._starts = arrays.offsets([shape[mode] for mode in self.modes])
        self._places = (np.stack(list(indices.values()), axis=1) + self._starts[:-1]).astype(
            np.int64
        )
        self._product = Factor(axis, like.k, like.owned.dtype)
        self._width = lanes(like.owned.shape[1])

    def _stack(self, factors: list[Factor]) -> Array:
        return np.concatenate([factors[m].axis.allgather(factors[m].owned) for m in self.modes])

    def khatri_rao(self, factors: list[Factor]) -> Factor:
        """The factor of the matrix that the modes' factors amount to. Collective."""
        stack = self._stack(factors)
        out = self._product
        runs = [(stack, self._places[lo:hi], out.owned[lo:hi], self._width) for lo, hi in out.spans]
        self.pool.map(tensor.khatri_rao, runs)
        return out

    def contract(self, mode: int, factors: list[Factor], product: Factor) -> Factor:
        """One mode's right-hand side, from that of the matrix's factor. Collective."""
        stack = self._stack(factors)
        j = self.modes.index(mode)
        out = factors[mode].blank()

        def run(*spans: tuple[int, int]) -> Array:
            sums = np.zeros_like(stack)
            for lo, hi in spans:
                tensor.contract(
                    stack, self._places[lo:hi], j, product.owned[lo:hi], sums, self._width
                )
            return sums[self._starts[j] : self._starts[j + 1]]

        partial = out.axis.panel_for(out.owned)
        np.sum(self.pool.map(run, self.pool.shares(product.spans)), axis=0, out=partial)
        out.axis.reduce_scatter(partial, out.owned)
        return out


class Ntf(Alternating):
    """Minimises ‖T − Σ over components of the outer product of each mode's column‖² + penalty.

    T is unfolded into A. One product with A serves all the modes of its rows, and one with Aᵀ all
    those of its columns. A mode's factor has owners, and is whole on a rank while it is used.
    """

    def __init__(
        self,
        a: Operator,
        unfolding: Unfolding,
        k: int,
        squared_norm: float,
        penalty: Penalty,
        solver: str,
        seed: int,
    ) -> None:
        world = a.grid.world
        shape = unfolding.shape
        row = Grid((1, world.size), world, world, Group(), a.grid.pool, a.grid.device)
        factors = [Factor(Axis(row, 0, cut(size, row)), k, a.dtype) for size in shape]
        self._sides = [
            _Modes(axis, unfolding.indices(side, axis.owned), shape, factors[0])
            for side, axis in enumerate((a.rows, a.columns))
        ]
        super().__init__(a, factors, squared_norm, penalty, solver, seed)

    def start(self, seed: int, warm_start: WarmStart | None) -> None:
        factors = [f.randomise((seed, 9, mode), 0, 1) for mode, f in enumerate(self.factors)]
        sizes = np.prod([f.gram() for f in factors], axis=0).sum()
        for f in factors:
            f.owned *= (self.squared_norm / sizes) ** (0.5 / len(factors))
        self.start_from(factors)

    def equations(self, mode: int, factors: list[Factor]) -> tuple[Array, Factor]:
        side = 1 if mode in self._sides[1].modes else 0
        mine = self._sides[side]
        theirs = self._sides[1 - side]
        with self.a.grid.clock("product"):
            if mode == min(mine.modes):
                self._product = (self.a, self.at)[side].product(theirs.khatri_rao(factors))
            rhs = mine.contract(mode, factors, self._product)
        return np.prod([f.gram() for f in factors if f is not factors[mode]], axis=0), rhs

    def solution(self) -> Solution:
        solution = super().solution()
        solution.modes = self.factors
        return solution
