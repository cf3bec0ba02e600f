"""Iterating each start of a fit, from the beginning or from a checkpoint."""

import itertools
import statistics
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gridfactor.jobs.checkpoints import Checkpoints
from gridfactor.jobs.options import Options
from gridfactor.matrix.operator import Operator
from gridfactor.models.loop import Callback, History, Model, Solution, iterate
from gridfactor.models.state import Owned, restored, state_of


class Run:
    """`stopper` is a callback that keeps a `solution` of its own. Collective throughout."""

    def __init__(
        self,
        a: Operator,
        options: Options,
        callbacks: Sequence[Callback],
        stopper: Any,
        checkpoints: Checkpoints | None,
    ) -> None:
        self.axes, self.clock, self.options = (a.rows, a.columns), a.grid.clock, options
        self.callbacks = [stopper, *callbacks] if stopper else callbacks
        self.stopper, self.checkpoints = stopper, checkpoints
        self.restart, self.restarts = 0, options.get("restarts", 1)
        self.best: tuple[Solution, History] | None = None
        self._exchanged: list[float] = []

    def _solution_state(self, solution: Solution) -> list[Any]:
        sides = [
            {name: Owned(axis, array) for name, array in side.items()}
            for axis, side in zip(self.axes, (solution.rows, solution.columns), strict=True)
        ]
        return [sides, solution.numbers, state_of(solution.links)]

    def _solution(self, sides: Any, numbers: Any, links: Any) -> Solution:
        rows, columns = (
            {name: read(axis) for name, read in side.items()}
            for axis, side in zip(self.axes, sides, strict=True)
        )
        return Solution(rows, columns, numbers, links and np.array(links))

    def _state(self, model: Model, history: History) -> dict[str, Any]:
        state = {"restart": self.restart, "model": state_of(model), "history": state_of(history)}
        if self.best:
            solution, past = self.best
            state["best"] = self._solution_state(solution), state_of(past), past.converged
        if self.stopper:
            state["best_held_out"] = self._solution_state(self.stopper.solution)
        return state

    def _resume(self, model: Model, state: dict[str, Any]) -> History:
        with self.clock("checkpoint"):
            model.resume(state["model"])
            if "best" in state:
                solution, past, converged = state["best"]
                self.best = self._solution(*solution), restored(History(converged=converged), past)
            if self.stopper:
                self.stopper.solution = self._solution(*state["best_held_out"])
        return restored(History(), state["history"])

    def _after_iteration(self, model: Model, history: History) -> None:
        self._exchanged.append(self.clock.bytes - self._bytes_before)
        for callback in self.callbacks:
            callback(model, history)
        if self.checkpoints:
            is_last = self.restart + 1 == self.restarts
            is_last &= model.is_over(history, self.options["max_iter"])
            done = f"iteration {len(history.objective)}"
            done += f" of start {self.restart + 1}" * (self.restarts > 1)
            self.checkpoints.attend(lambda: self._state(model, history), done, is_last)
        self._bytes_before: float = self.clock.bytes

    def best_of(self, models: Iterator[Model], state: Any) -> tuple[Solution, History]:
        """Fit each start, and keep the best; of those equal but for rounding, the first."""
        options, first = self.options, state["restart"] if state else 0
        for self.restart, model in itertools.islice(enumerate(models), first, None):
            history = self._resume(model, state) if state and self.restart == first else History()
            self._bytes_before = self.clock.bytes
            with self.clock("other"):
                iterate(
                    model, options["max_iter"], options["tol"], [self._after_iteration], history
                )
                if not self.best or history.objective[-1] < self.best[1].objective[-1] * (
                    1 - 1e-12
                ):
                    self.best = self.stopper.solution if self.stopper else model.solution(), history
                    if self.restarts > 1:
                        self.best[0].numbers["best_seed"] = options["seed"] + self.restart
        assert self.best is not None
        return self.best

    def bytes_per_iteration(self) -> int:
        """What this rank exchanged in a typical iteration."""
        return round(statistics.median(self._exchanged or [0]))
