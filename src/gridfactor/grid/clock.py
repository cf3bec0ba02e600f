"""Time by phase, and bytes exchanged."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Iterator


class Clock:
    """Adds up this rank's seconds in named phases. An inner phase's time is not the outer's."""

    def __init__(self) -> None:
        self.seconds: defaultdict[str, float] = defaultdict(float)
        self.bytes = 0.0  # sent or received in each exchange, whichever is more
        self._phase = "other"
        self._since = time.perf_counter()

    def _switch(self, phase: str) -> None:
        now = time.perf_counter()
        self.seconds[self._phase] += now - self._since
        self._phase = phase
        self._since = now

    @contextlib.contextmanager
    def __call__(self, phase: str) -> Iterator[None]:
        outer = self._phase
        self._switch(phase)
        try:
            yield
        finally:
            self._switch(outer)
