"""Iterating on a sketch of the matrix first, and on the matrix itself to finish."""

from statistics import fmean

from gridfactor.matrix.dense import DenseMatrix
from gridfactor.matrix.lowrank import LowRank
from gridfactor.matrix.operator import Operator
from gridfactor.matrix.sparse import SparseMatrix
from gridfactor.models.loop import History, LeastSquares, Model, Solution
from gridfactor.models.start import WarmStart
from gridfactor.models.state import State
from gridfactor.solvers.subspace import Subspace

_MOST_PASSES = 6
_WINDOW = 4  # estimates of a noisy sketch that are averaged


def suits_compression(a: Operator, k: int) -> bool:
    """Whether the matrix is dense, and much larger than its compressed form."""
    return isinstance(a, DenseMatrix) and min(a.shape) >= 20 * k


def suits_sampling(a: Operator, k: int) -> bool:
    """Whether the graph is large, and its rows so long that a sample of each says enough.

    Collective.
    """
    return isinstance(a, SparseMatrix) and a.shape[0] >= 2000 * k and a.count() >= 150 * a.shape[0]


def compressed(a: Operator, k: int, seed: int, symmetric: bool) -> LowRank:
    """Q·QᵀA, or Q·QᵀAQ·Qᵀ if A is symmetric, for a basis Q of 3k to 4k vectors. Collective.

    Power iterations go on while they take a fifth or more off ‖A‖² − ‖QᵀA‖², unless that is
    already a twentieth of what k vectors leave.
    """
    with a.grid.clock("sketch"):
        lines = -(-3 * k // 16) * 16
        subspace = Subspace(a, lines if lines <= 4 * k else 4 * k, seed, symmetric)
        left = squared_norm = a.squared_norm()
        for _ in range(_MOST_PASSES):
            before = left
            left = squared_norm - subspace.advance()
            beyond_k = subspace.values[k:] @ subspace.values[k:]
            if left > 0.8 * before or left < 0.05 * (left + beyond_k):
                break
        q = subspace.q
        v = subspace.v
        core = q.gram(other=v) if symmetric else None
        return LowRank(q, v) if core is None else LowRank(q.times((core + core.T) / 2), q)


class Sketched(Model):
    """Runs a model on the sketch that it was given until that stops helping, and then on `a`.

    At least the last iteration is on `a`.
    """

    checkpoint_keys = {
        "model": "model",
        "sketch": "sketch",
        "on_sketch": "on_sketch",
        "objectives": "objectives",
    }

    def __init__(
        self, model: LeastSquares, sketch: Operator, a: Operator, max_iter: int, tol: float | None
    ) -> None:
        self.model = model
        self.sketch = sketch
        self.a = a
        self.noisy = sketch.is_noisy
        self.max_iter = max_iter
        self.tol = tol
        self.on_sketch = True
        self.objectives = list[float]()

    def start(self, seed: int, warm_start: WarmStart | None) -> None:
        self.on_sketch = True
        self.objectives = []
        self.model.work_on(self.sketch)
        self.model.start(seed, warm_start)

    def resume(self, state: State) -> None:
        if not state["on_sketch"]:
            self.model.work_on(self.a)
        super().resume(state)

    def _is_spent(self) -> bool:
        seen = self.objectives
        if self.noisy:
            if len(seen) < 3 * _WINDOW:
                return False
            before = fmean(seen[-2 * _WINDOW : -_WINDOW])
            now = fmean(seen[-_WINDOW:])
            return before - now <= 0.2 * (fmean(seen[:_WINDOW]) - now)
        return self.model.has_converged(History(seen), self.tol or None)

    def step(self) -> float:
        reserved = min(2, max(1, self.max_iter // 2))
        if self.on_sketch and (
            len(self.objectives) >= self.max_iter - reserved or self._is_spent()
        ):
            self.on_sketch = False
            self.model.work_on(self.a)
            self.objectives.append(self.model.remeasured())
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
