"""Iterating on a sketch of the matrix first, and on the matrix itself to finish."""

from statistics import fmean
from typing import Any

from gridfactor.matrix.lowrank import LowRank
from gridfactor.matrix.operator import Operator
from gridfactor.models.loop import History, LeastSquares, Model, Solution
from gridfactor.solvers.subspace import Subspace

_MOST_PASSES = 6
_WINDOW = 4  # estimates of a noisy sketch that are averaged


def compressed(a: Operator, k: int, seed: int, symmetric: bool) -> LowRank:
    """Q·QᵀA, or Q·QᵀAQ·Qᵀ if A is symmetric, for a basis Q of 3k to 4k vectors. Collective.

    Power iterations go on while they take a fifth or more off ‖A‖² − ‖QᵀA‖², unless that is
    already a twentieth of what k vectors leave.
    """
    lines = -(-3 * k // 16) * 16
    subspace = Subspace(a, lines if lines <= 4 * k else 4 * k, seed, symmetric)
    left = squared_norm = a.squared_norm()
    for _ in range(_MOST_PASSES):
        before, left = left, squared_norm - subspace.advance()
        beyond_k = subspace.values[k:] @ subspace.values[k:]
        if left > 0.8 * before or left < 0.05 * (left + beyond_k):
            break
    q, v = subspace.q, subspace.v
    core = q.gram(other=v) if symmetric else None
    return LowRank(q, v) if core is None else LowRank(q.times((core + core.T) / 2), q)


class Sketched(Model):
    """Runs a model on the sketch that it was given until that stops helping, and then on `a`.

    At least the last iteration is on `a`.
    """

    kept = "model", "sketch", "on_sketch", "objectives"

    def __init__(
        self, model: LeastSquares, sketch: Operator, a: Operator, max_iter: int, tol: float | None
    ) -> None:
        self.model, self.sketch, self.a, self.noisy = model, sketch, a, sketch.is_noisy
        self.max_iter, self.tol = max_iter, tol
        self.on_sketch, self.objectives = True, list[float]()

    def resume(self, state: Any) -> None:
        if not state["on_sketch"]:
            self.model.switch_to(self.a)
        super().resume(state)

    def _is_spent(self) -> bool:
        seen = self.objectives
        if self.noisy:
            if len(seen) < 3 * _WINDOW:
                return False
            before, now = fmean(seen[-2 * _WINDOW : -_WINDOW]), fmean(seen[-_WINDOW:])
            return before - now <= 0.2 * (fmean(seen[:_WINDOW]) - now)
        return self.model.has_converged(History(seen), self.tol or None)

    def step(self) -> float:
        reserved = min(2, max(1, self.max_iter // 2))
        if self.on_sketch and (
            len(self.objectives) >= self.max_iter - reserved or self._is_spent()
        ):
            self.on_sketch = False
            self.objectives.append(self.model.switch_to(self.a))
        self.objectives.append(self.model.step())
        return self.objectives[-1]

    def has_converged(self, history: History, tol: float | None) -> bool:
        """Without `tol`, one exact step is enough if it finds little that compression missed."""
        exact = self.objectives[sum(history.sketched) :]
        if tol is None and not self.noisy and len(exact) == 2:
            before, after = exact
            if 0 < before - after <= 1e-3 * min(before, self.model.squared_norm - before):
                return True
        return self.model.has_converged(History(exact), tol)

    def finish(self, objective: float) -> float:
        return self.model.finish(objective)

    def solution(self) -> Solution:
        return self.model.solution()
