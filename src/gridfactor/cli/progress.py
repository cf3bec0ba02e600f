"""Progress on stderr: a bar on a terminal, plain lines in a log."""

import contextlib
import sys
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from gridfactor.jobs.summary import matrix_line, ranks_line

if TYPE_CHECKING:
    from click._termui_impl import ProgressBar

    from gridfactor.io.store.summary import Summary
    from gridfactor.jobs.fit import Watchers
    from gridfactor.models.loop import History, Model


class Progress:
    """Watches a fit. Only a `speaker` prints."""

    def __init__(self, max_iter: int, speaker: bool) -> None:
        self._max_iter = max_iter
        self._speaker = speaker
        self._stack = contextlib.ExitStack()
        self._bar: ProgressBar[str] | None = None
        self._last_line = time.monotonic()
        self._told_of_compiling = False

    def say(self, text: str) -> None:
        """Print a line, over the bar if there is one."""
        if self._speaker:
            click.echo(text if self._bar is None else f"\r\033[K{text}", err=True)

    @contextlib.contextmanager
    def watching(self) -> Iterator[Watchers]:
        """The watchers to give to a fit."""
        from gridfactor.jobs.fit import Watchers
        from gridfactor.kernels.jit import on_compile

        with self._stack, on_compile(self._compiling):
            yield Watchers([self._iteration], self._ready, self.say)

    def _compiling(self) -> None:
        if not self._told_of_compiling:
            self._told_of_compiling = True
            self.say(
                "compiling kernels for this processor and k; later runs will find them on disk"
            )

    def _ready(self, summary: Summary) -> None:
        self.say(f"{matrix_line(summary)}; {ranks_line(summary)}")
        if done := summary.get("resumed_after", 0):
            self.say(f"going on from the checkpoint, after iteration {done}")
        if self._speaker and sys.stderr.isatty():
            bar: ProgressBar[str] = click.progressbar(
                length=self._max_iter,
                file=sys.stderr,
                show_pos=True,
                item_show_func=lambda text: text,
            )
            self._bar = self._stack.enter_context(bar)
            self._bar.update(done)

    def _iteration(self, _model: Model, history: History) -> None:
        done = len(history.objective)
        text = f"objective {history.objective[-1]:.7g}"
        text += " (sketch)" if history.sketched[-1] else ""
        text += "".join(f"  held out {score:.4f}" for score in history.holdout[-1:])
        if self._bar is not None:
            self._bar.update(1, text)
        elif (
            done <= 20
            or done == self._max_iter
            or history.converged
            or time.monotonic() > self._last_line + 2
        ):
            self._last_line = time.monotonic()
            self.say(f"iteration {done}/{self._max_iter}  {text}  {history.seconds[-1]:.3f} s")
