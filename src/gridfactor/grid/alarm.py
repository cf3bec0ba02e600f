"""Hearing that the job is about to be ended."""

import contextlib
import os
import signal
import threading
import time
from collections.abc import Iterator

_SIGNALS = signal.SIGTERM, signal.SIGUSR1, signal.SIGINT
# One Ctrl-C can arrive twice within these seconds: from the terminal, and passed on by a wrapper.
_ECHO = 0.5


class Alarm:
    """A signal handler that only takes note. The ranks compare notes between iterations.

    A second Ctrl-C does not wait for that, and raises KeyboardInterrupt.
    """

    def __init__(self) -> None:
        self.began = time.monotonic()
        self.heard = 0
        self._interrupted: float | None = None

    def __call__(self, number: int, _frame: object) -> None:
        self.heard = number
        if number != signal.SIGINT:
            return
        if self._interrupted is None:
            self._interrupted = time.monotonic()
            if os.isatty(2):  # not through sys.stderr, whose own write this may have interrupted
                os.write(2, b"\nstopping at a checkpoint; Ctrl-C again stops without one\n")
        elif time.monotonic() > self._interrupted + _ECHO:
            raise KeyboardInterrupt


def listen() -> Alarm:
    """From now on, note SIGTERM, SIGUSR1 and Ctrl-C instead of ending on them."""
    installed = signal.getsignal(signal.SIGTERM)
    alarm = installed if isinstance(installed, Alarm) else Alarm()
    for number in _SIGNALS:
        # A script's background jobs ignore Ctrl-C, which is meant for its foreground.
        if number != signal.SIGINT or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, alarm)
    return alarm


@contextlib.contextmanager
def listening() -> Iterator[Alarm]:
    """`listen` within this block. Python lets only the main thread do so."""
    if threading.current_thread() is not threading.main_thread():
        yield Alarm()
        return
    before = {number: signal.getsignal(number) for number in _SIGNALS}
    try:
        yield listen()
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
