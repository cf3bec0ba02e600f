"""Hearing that the job is about to be ended."""

import contextlib
import signal
import threading
import time
from collections.abc import Iterator

_SIGNALS = signal.SIGTERM, signal.SIGUSR1


class Alarm:
    """A signal handler that only takes note. The ranks compare notes between iterations."""

    def __init__(self) -> None:
        self.began, self.heard = time.monotonic(), 0

    def __call__(self, number: int, _frame: object) -> None:
        self.heard = number


def listen() -> Alarm:
    """From now on, note SIGTERM and SIGUSR1 instead of ending on them."""
    installed = signal.getsignal(_SIGNALS[0])
    alarm = installed if isinstance(installed, Alarm) else Alarm()
    for number in _SIGNALS:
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
