"""Nonnegative matrix factorisation of counts, by Kullback-Leibler divergence."""

import math

import numpy as np

from gridfactor.kernels import dense, sparse
from gridfactor.kernels.simd import lanes
from gridfactor.matrix.factor import Factor
from gridfactor.matrix.sparse import SparseMatrix
from gridfactor.models.alternating import Penalty
from gridfactor.models.loop import Model, Solution, iterate
from gridfactor.models.momentum import Momentum
from gridfactor.models.start import WarmStart, nonnegative_start
from gridfactor.models.state import State


def _pull(a: SparseMatrix, w: Factor, h: Factor, out: Factor, measure: bool) -> float:
    """out = (A / WHᵀ)·H, and if asked Σ A·log(A / WHᵀ), over the stored entries. Collective."""
    panel = a.columns.allgather(h.owned)
    rows = a.rows.allgather(w.owned)
    partial = a.rows.panel_for(out.owned)
    block = tuple(a.block)
    width = panel.shape[1]
    pool = a.grid.pool

    def run(lo: int, hi: int) -> float:
        values = a.block.values[a.block.indptr[lo] : a.block.indptr[hi]]
        ratios = np.empty_like(values)
        sparse.ratio_product(block, rows, panel, partial, ratios, lo, hi, lanes(width))
        return float(dense.inner(values, np.log(ratios, out=ratios))) if measure else 0.0

    with a.grid.clock("product"):
        total = float(sum(pool.map(run, pool.spans_by_entries(a.block.indptr, 2 * width))))
    a.rows.reduce_scatter(partial, out.owned)
    return a.grid.world.sum(total)


class Kl(Model):
    """Minimises Σ (A·log(A / WHᵀ) − A + WHᵀ) + penalty over W, H ≥ 0, by multiplicative updates.

    The pass that W's update needs also gives the objective, and is kept for the next iteration.
    Momentum is as in `Nmf`. With `frozen`, H stays as it is.
    """

    checkpoint_keys = {
        "factors": "factors",
        "solved": "solved",
        "momentum": "momentum",
        "objective": "objective",
    }
    patience = 3

    def __init__(
        self, a: SparseMatrix, k: int, penalty: Penalty, method: str | None, frozen: bool = False
    ) -> None:
        """`method` is as `nonnegative_start` takes it."""
        self.a = a
        self.at = a.transposed()
        self.penalty = penalty
        self.frozen = frozen
        self._method = method
        self.total = a.grid.world.sum(a.stored.sum(dtype=np.float64))
        self.factors = [Factor(axis, k, a.dtype) for axis in (a.rows, a.columns)]
        self.solved = [f.blank() for f in self.factors]
        self.pulls = [f.blank() for f in self.factors]
        self.momentum = Momentum(0.5, keep=0.3)
        self.objective = math.inf

    def start(self, seed: int, warm_start: WarmStart | None) -> None:
        k = self.factors[0].k
        self.start_from(nonnegative_start(self.a, k, self._method, seed, warm_start, "mu"))

    def start_from(self, factors: list[Factor]) -> None:
        """Take these factors as the first."""
        self.factors = factors
        self.solved = [f.copy() for f in factors]
        self.objective = self._measure(*factors)

    def _measure(self, w: Factor, h: Factor) -> float:
        fit = (
            _pull(self.a, w, h, self.pulls[0], True)
            - self.total
            + w.column_sums() @ h.column_sums()
        )
        return float(fit + self.penalty.of(w, h))

    def resume(self, state: State) -> None:
        super().resume(state)
        self._measure(*self.factors)

    def _update(self, side: int, other: Factor) -> Factor:
        """The minimiser of the usual majorant, extrapolated."""
        x = self.factors[side]
        pull = self.pulls[side]
        new = self.factors[side].blank()
        tiny = np.finfo(x.owned.dtype).tiny
        reg = self.penalty.reg
        cost = np.full(x.owned.shape[1], tiny, x.owned.dtype)
        cost[: x.k] = np.maximum(other.column_sums() + self.penalty.l1, tiny)

        def run(lo: int, hi: int) -> None:
            gain = x.owned[lo:hi] * pull.owned[lo:hi]
            rows = gain / (
                cost / 2 + np.sqrt(cost * cost / 4 + 2 * reg * gain + tiny) if reg else cost
            )
            # An entry that is far below its row's sum could never come back in time.
            floor = 1e-9 * (rows @ np.ones(rows.shape[1], rows.dtype))[:, None]
            new.values[lo:hi] = np.maximum(rows, floor)[:, : x.k]

        carried = self.solved[side]
        self.solved[side] = new
        new.update(run, self.momentum.extrapolate(new, carried, carried))
        return carried

    def step(self) -> float:
        h = self.factors[1]
        w = self._update(0, h)
        if not self.frozen:
            _pull(self.at, h, w, self.pulls[1], False)
            h = self._update(1, w)
        objective = self._measure(w, h)
        if not objective <= self.objective and not self.momentum.afresh:
            self._measure(*self.factors)
            self.momentum.overshot()
        else:
            self.factors = [w, h]
            self.objective = objective
            self.momentum.succeeded()
        return self.objective

    def finish(self, objective: float) -> float:
        """Balance the factors, and settle W so that it is near what projecting A on H gives."""
        if self.frozen:
            return objective
        scales = self.penalty.balancing_scales(self.factors)
        for f, solved, scale in zip(self.factors, self.solved, scales, strict=True):
            f.scale_columns(scale)
            solved.scale_columns(scale)
        self.objective = self._measure(*self.factors)
        self.frozen = True
        return iterate(self, 50, 1e-7).objective[-1]

    def solution(self) -> Solution:
        w, h = self.factors
        return Solution({"factors": w.values}, {"factors": h.values})


def project(a: SparseMatrix, h: Factor, penalty: Penalty) -> Factor:
    """The best W for a given H. Collective."""
    w = Factor(a.rows, h.k, a.dtype)
    w.values[:] = 1 / math.sqrt(h.k)
    model = Kl(a, h.k, penalty, method=None, frozen=True)
    model.start_from([w, h])
    iterate(model, 500, 1e-8)
    return model.factors[0]
