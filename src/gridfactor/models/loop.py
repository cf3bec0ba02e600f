"""The iteration loop."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from gridfactor.errors import InputError
from gridfactor.kernels.arrays import Array


@dataclass
class Solution:
    """Arrays for the owned rows and for the owned columns, by name, and single numbers."""

    rows: dict[str, Array]
    columns: dict[str, Array]
    numbers: dict[str, float] = field(default_factory=dict)
    links: Array | None = None  # the weight between each two clusters of a graph


class Model(ABC):
    """An objective and a way to lower it. Every method is collective."""

    patience = 1
    """For how many iterations in a row the gain must be small before the fit stops."""

    @abstractmethod
    def step(self) -> float:
        """Update each factor once, and return the objective."""

    def slack(self, objective: float) -> float:
        """The gain that counts as none, where no `tol` is given."""
        return 0.0

    def finish(self, objective: float) -> float:
        """Make the factors final, and return the objective."""
        return objective

    @abstractmethod
    def solution(self) -> Solution:
        """The factors as they are now."""


@dataclass
class History:
    """The objective after each iteration, and the seconds that each took on this rank."""

    objective: list[float] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    holdout: list[float] = field(default_factory=list)  # the score on held-out entries, if any
    converged: bool = False


Callback = Callable[[Model, History], bool | None]
"""Called on every rank after each iteration. True, which all ranks must agree on, ends the fit."""


def _has_converged(model: Model, objective: list[float], tol: float | None) -> bool:
    small = [
        abs(before - after) <= (model.slack(before) if tol is None else tol * before)
        for before, after in pairwise(objective[-model.patience - 1 :])
    ]
    return tol != 0 and len(small) == model.patience and all(small)


def _checked(objective: float, iteration: int) -> float:
    if not math.isfinite(objective):
        raise InputError(
            f"the numbers overflowed in iteration {iteration}: use float64, a larger reg, or "
            "smaller values"
        )
    return max(objective, 0.0)  # an exact fit can round to just under zero


def iterate(
    model: Model, max_iter: int, tol: float | None, callbacks: Sequence[Callback] = ()
) -> History:
    """Step until the relative gain is within `tol`, or `max_iter` times. Collective."""
    history = History()
    for iteration in range(1, max_iter + 1):
        began = time.perf_counter()
        history.objective.append(_checked(model.step(), iteration))
        history.seconds.append(time.perf_counter() - began)
        history.converged = _has_converged(model, history.objective, tol)
        verdicts = [callback(model, history) for callback in callbacks]
        if any(verdicts) or history.converged:
            break
    began = time.perf_counter()
    history.objective[-1] = _checked(model.finish(history.objective[-1]), iteration)
    history.seconds[-1] += time.perf_counter() - began
    return history
