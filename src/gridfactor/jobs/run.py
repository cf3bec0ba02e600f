"""Iterating each start of a fit, from the beginning or from a checkpoint."""

import copy
import statistics
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from gridfactor.families import Family
from gridfactor.grid.axis import Axis
from gridfactor.jobs.checkpoints import Checkpoints
from gridfactor.kernels.arrays import Array
from gridfactor.matrix.operator import Operator
from gridfactor.models.loop import Callback, History, Model, Numbers, Solution, iterate
from gridfactor.models.start import WarmStart
from gridfactor.models.state import Owned, State, restored, state_of

if TYPE_CHECKING:
    from gridfactor.analysis.holdout import StopAtBest

_ROUNDING = 1e-12  # of the objective, within which the first of two starts is kept


class Run:
    """`stopper` is a callback that keeps a solution of its own. Collective throughout."""

    def __init__(
        self,
        a: Operator,
        family: Family,
        callbacks: Sequence[Callback] = (),
        stopper: StopAtBest | None = None,
        checkpoints: Checkpoints | None = None,
    ) -> None:
        self.axes = a.rows, a.columns
        self.clock = a.grid.clock
        self.family = family
        self.callbacks: Sequence[Callback] = [stopper, *callbacks] if stopper else callbacks
        self.stopper = stopper
        self.checkpoints = checkpoints
        self.restart = 0
        self.best: tuple[Solution, History] | None = None
        self._exchanged: list[float] = []

    def _solution_state(self, solution: Solution) -> list[object]:
        sides = [
            {name: Owned(axis, array) for name, array in side.items()}
            for axis, side in zip(self.axes, (solution.rows, solution.columns), strict=True)
        ]
        return [sides, solution.numbers, state_of(solution.links)]

    def _solution(
        self,
        sides: list[dict[str, Callable[[Axis], Array]]],
        numbers: Numbers,
        links: list[list[float]] | None,
    ) -> Solution:
        rows, columns = (
            {name: read(axis) for name, read in side.items()}
            for axis, side in zip(self.axes, sides, strict=True)
        )
        return Solution(rows, columns, numbers, None if links is None else np.array(links))

    def _state(self, model: Model, history: History) -> State:
        state = {"restart": self.restart, "model": state_of(model), "history": state_of(history)}
        if self.best:
            solution, past = self.best
            state["best"] = self._solution_state(solution), state_of(past), past.converged
        if self.stopper:
            state["best_held_out"] = self._solution_state(self.stopper.solution)
        return state

    def _resume(self, model: Model, state: State) -> History:
        with self.clock("checkpoint"):
            model.resume(state["model"])
            if "best" in state:
                solution, past, converged = state["best"]
                self.best = self._solution(*solution), restored(History(converged=converged), past)
            if self.stopper:
                self.stopper.solution = self._solution(*state["best_held_out"])
        return restored(History(), state["history"])

    def _after_iteration(self, model: Model, history: History) -> None:
        family = self.family
        self._exchanged.append(self.clock.bytes - self._bytes_before)
        for callback in self.callbacks:
            callback(model, history)
        if self.checkpoints:
            is_last = self.restart + 1 == family.restarts
            is_last &= model.is_over(history, family.max_iter)
            done = f"iteration {len(history.objective)}"
            done += f" of start {self.restart + 1}" if family.restarts > 1 else ""
            self.checkpoints.attend(family, lambda: self._state(model, history), done, is_last)
        self._bytes_before: float = self.clock.bytes

    def best_of(
        self, model: Model, warm_start: WarmStart | None = None, state: State | None = None
    ) -> tuple[Solution, History]:
        """Fit each start, and keep the best."""
        family = self.family
        first = state["restart"] if state else 0
        for self.restart in range(first, family.restarts):
            seed = family.seed + self.restart
            if state and self.restart == first:
                history = self._resume(model, state)
            else:
                model.start(seed, warm_start if self.restart == 0 else None)
                history = History()
            self._bytes_before = self.clock.bytes
            with self.clock("other"):
                iterate(model, family.max_iter, family.tol, [self._after_iteration], history)
                to_beat = (1 - _ROUNDING) * self.best[1].objective[-1] if self.best else np.inf
                if history.objective[-1] < to_beat:
                    solution = self.stopper.solution if self.stopper else model.solution()
                    if family.restarts > 1:
                        solution = copy.deepcopy(solution)  # or the next start would overwrite it
                        solution.numbers["best_seed"] = seed
                    self.best = solution, history
        assert self.best is not None
        return self.best

    def bytes_per_iteration(self) -> int:
        """What this rank exchanged in a typical iteration."""
        return round(statistics.median(self._exchanged or [0]))
