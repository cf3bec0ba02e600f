"""The iteration loop."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from gridfactor.errors import InputError
from gridfactor.kernels.arrays import Array


@dataclass
class Solution:
    """Arrays for the owned rows and for the owned columns, by name, and single numbers."""

    rows: dict[str, Array]
    columns: dict[str, Array]
    numbers: dict[str, float] = field(default_factory=dict)


class Model(ABC):
    """An objective and a way to lower it. Every method is collective."""

    patience = 1
    """For how many iterations in a row the gain must be small before the fit stops."""

    @abstractmethod
    def step(self) -> float:
        """Update each factor once, and return the objective."""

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
    converged: bool = False


Callback = Callable[[Model, History], bool | None]
"""Called on every rank after each iteration. True, which all ranks must agree on, ends the fit."""


def _has_converged(objective: list[float], tol: float, patience: int) -> bool:
    last = objective[-patience - 1 :]
    gains = [
        abs(before - after) <= tol * before for before, after in zip(last, last[1:], strict=False)
    ]
    return tol > 0 and len(gains) == patience and all(gains)


def _checked(objective: float, iteration: int) -> float:
    if not math.isfinite(objective):
        raise InputError(
            f"the numbers overflowed in iteration {iteration}: use float64, a larger reg, or "
            "smaller values"
        )
    return max(objective, 0.0)  # an exact fit can round to just under zero


def iterate(model: Model, max_iter: int, tol: float, callbacks: Sequence[Callback] = ()) -> History:
    """Step until the relative gain is within `tol`, or `max_iter` times. Collective."""
    history = History()
    for iteration in range(1, max_iter + 1):
        began = time.perf_counter()
        history.objective.append(_checked(model.step(), iteration))
        history.seconds.append(time.perf_counter() - began)
        history.converged = _has_converged(history.objective, tol, model.patience)
        if any([callback(model, history) for callback in callbacks]) or history.converged:
            break
    began = time.perf_counter()
    history.objective[-1] = _checked(model.finish(history.objective[-1]), iteration)
    history.seconds[-1] += time.perf_counter() - began
    return history
