"""The iteration loop."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import ClassVar, TypedDict

from gridfactor.errors import InputError
from gridfactor.kernels.arrays import Array
from gridfactor.matrix.factor import Factor
from gridfactor.matrix.operator import Operator
from gridfactor.models.start import WarmStart
from gridfactor.models.state import State, restored


class Numbers(TypedDict, total=False):
    """What a model has found beside its arrays. A new model may add others."""

    mean: float  # of the ratings
    liked_value: float  # what an entry that has no value counts as
    fallback: float  # the prediction for an unknown user or item
    latest_time: float  # at which entries that decay have their full values
    best_seed: int
    singular_values: list[float]
    error: float
    relative_error: float
    parents: list[int]  # of each node of a tree
    leaves: list[int]


@dataclass
class Solution:
    """Arrays for the owned rows and for the owned columns, by name, and single numbers."""

    rows: dict[str, Array]
    columns: dict[str, Array]
    numbers: Numbers = field(default_factory=Numbers)
    links: Array | None = None  # the weight between each two clusters of a graph
    modes: list[Factor] = field(default_factory=list)  # a tensor's factors, of which those are two
    feature_weights: dict[int, Array] = field(default_factory=dict)  # by side, whole on each rank


@dataclass
class History:
    """For each iteration: the objective, this rank's seconds, and whether it was on a sketch."""

    objective: list[float] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    sketched: list[bool] = field(default_factory=list)
    holdout: list[float] = field(default_factory=list)  # the score on held-out entries, if any
    converged: bool = False
    halted: bool = False  # set by a callback, on all ranks alike, to end the fit

    checkpoint_keys = {
        "objective": "objective",
        "seconds": "seconds",
        "sketched": "sketched",
        "holdout": "holdout",
        "halted": "halted",
    }

    def extend(self, later: History) -> None:
        """Append further iterations, in which nothing was held out."""
        self.objective += later.objective
        self.seconds += later.seconds
        self.sketched = [False] * len(self.objective)
        self.holdout += [math.nan] * len(later.objective)


class Model(ABC):
    """An objective and a way to lower it. Every method is collective.

    Making one only allocates. It is then either started or resumed.
    """

    checkpoint_keys: ClassVar[Mapping[str, str]]
    """For each key of a checkpoint, the attribute that the next iteration needs; see `state`."""

    patience = 1
    """For how many iterations in a row the gain must be small before the fit stops."""

    on_sketch = False
    """Whether the last objective is only an estimate."""

    @abstractmethod
    def start(self, seed: int, warm_start: WarmStart | None) -> None:
        """Set the first factors. A model that has restarts is started again after each fit."""

    @abstractmethod
    def step(self) -> float:
        """Update each factor once, and return the objective."""

    def is_idle(self, before: float, after: float) -> bool:
        """Whether a change in the objective counts as none, where no `tol` is given."""
        return abs(before - after) <= 1e-5 * before

    def has_converged(self, history: History, tol: float | None) -> bool:
        """Whether to stop."""
        small = [
            self.is_idle(before, after) if tol is None else abs(before - after) <= tol * before
            for before, after in pairwise(history.objective[-self.patience - 1 :])
        ]
        return tol != 0 and len(small) == self.patience and all(small)

    def is_over(self, history: History, max_iter: int) -> bool:
        """Whether no iteration follows. The last is never on a sketch."""
        spent = len(history.objective) >= max_iter and not self.on_sketch
        return spent or history.converged or history.halted

    def resume(self, state: State) -> None:
        """Take up a state, as `state.restored` does, in place of the start."""
        restored(self, state)

    def finish(self, objective: float) -> float:
        """Make the factors final, and return the objective."""
        return objective

    @abstractmethod
    def solution(self) -> Solution:
        """The factors as they are now, perhaps as views that the next step overwrites.

        Asking must not change the fit.
        """


class LeastSquares(Model):
    """A model that knows its matrix only as an `Operator`, so that a sketch can stand in."""

    patience = 3
    squared_norm: float  # of the true matrix

    @abstractmethod
    def work_on(self, a: Operator) -> None:
        """Take another matrix, before being started, resumed or `remeasured`."""

    @abstractmethod
    def remeasured(self) -> float:
        """Go on from the same factors with that matrix, and return the objective there."""


Callback = Callable[[Model, History], None]
"""Called on every rank after each iteration."""


def _checked(objective: float, iteration: int) -> float:
    if not math.isfinite(objective):
        raise InputError(
            f"the numbers overflowed in iteration {iteration}: use float64, a larger reg, or "
            "smaller values"
        )
    return max(objective, 0.0)  # an exact fit can round to just under zero


def iterate(
    model: Model,
    max_iter: int,
    tol: float | None,
    callbacks: Sequence[Callback] = (),
    history: History | None = None,
) -> History:
    """Step until the relative gain is within `tol`, or `max_iter` times in all. Collective.

    `history` is that of a model that has been resumed.
    """
    history = history or History()
    history.converged = bool(history.objective) and model.has_converged(history, tol)
    while not model.is_over(history, max_iter):
        began = time.perf_counter()
        history.objective.append(_checked(model.step(), len(history.objective) + 1))
        history.seconds.append(time.perf_counter() - began)
        history.sketched.append(model.on_sketch)
        history.converged = model.has_converged(history, tol)
        for callback in callbacks:
            callback(model, history)
    began = time.perf_counter()
    history.objective[-1] = _checked(model.finish(history.objective[-1]), len(history.objective))
    history.seconds[-1] += time.perf_counter() - began
    return history
