"""When a fit writes a checkpoint or stops, and which checkpoints it may resume."""

import contextlib
import hashlib
import os
import signal
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from gridfactor.errors import GridfactorError, InputError, OutputError, Stopped
from gridfactor.grid.alarm import Alarm, listening
from gridfactor.grid.group import Group
from gridfactor.grid.ranges import Ranges
from gridfactor.io.outputs import remove_leftovers
from gridfactor.io.root import in_order
from gridfactor.io.store import checkpoint
from gridfactor.jobs.options import READING, RUNNING, Options, variant_of
from gridfactor.matrix.source import Source

# What may differ between the runs of one fit. The data is compared as it is, not by how it is read.
_FREE = {*RUNNING, *READING, "grid", "threads", "device", "max_iter", "tol", "keep_entries"}
_SLOW_DISK = 5e7  # bytes a second, until a checkpoint has been timed


def of_ids(world: Group, source: Source, side: int) -> str:
    """A fingerprint of a side's ids. Collective."""
    digest, mine = hashlib.sha256(), Ranges.even(world, source.shape[side]).numbers()
    for first, ids in in_order(world, source.shape[side], mine, source.labels_of(side, mine)):
        if ids.dtype == object:
            digest.update("\0".join(["", *ids] if first else ids).encode(errors="replace"))
        else:
            digest.update(ids.tobytes())
    return str(world.share(digest.hexdigest())[0])


class Checkpoints:
    """One fit's checkpoint. `found` is what an earlier run left. Collective throughout."""

    def __init__(
        self, world: Group, model: str, options: Options, alarm: Alarm, say: Callable[[str], None]
    ) -> None:
        self.world, self.alarm, self.say = world, alarm, say
        self.path, self.every, self.limit = (options[name] for name in RUNNING)
        fixed = {name: value for name, value in options.items() if name not in _FREE}
        fixed |= {"init": os.path.realpath(fixed["init"])} if fixed.get("init") else {}
        self._about: dict[str, Any] = {"given": {"model": variant_of(model, options)} | fixed}
        self.found = checkpoint.load(world, self.path)
        for name, theirs in self.found["given"].items() if self.found is not None else ():
            ours = self._about["given"].get(name)
            # Release 0.2.0 stored its default like a choice. The fit goes on with that many steps.
            if ours != theirs and (name, theirs, ours) != ("cg_steps", 3, None):
                theirs, ours = ("left to its default" if v is None else v for v in (theirs, ours))
                raise self._refusal(f"another fit: its {name} is {theirs}, and here it is {ours}")
        if world.rank == 0:
            remove_leftovers(self.path)

    @classmethod
    @contextlib.contextmanager
    def open(
        cls, world: Group, model: str, options: Options, say: Callable[[str], None]
    ) -> Iterator[Checkpoints | None]:
        """Listen for signals, if the options ask for a checkpoint. It must have been claimed."""
        if options["checkpoint"] is None:
            yield None
            return
        with listening() as alarm:
            yield cls(world, model, options, alarm, say)

    def _refusal(self, what: str) -> InputError:
        return InputError(f"the checkpoint {self.path} is of {what}. Delete it, or name another")

    def begin(self, data: list[Any], options: Options, size: float) -> Any:
        """The state to resume, if any, given the data's fingerprints and the factors' bytes.

        The options that were taken from the data get the values that they had then.
        """
        self._about |= {"data": data, "used": options}
        self._written = self._checked = time.monotonic()
        self._iteration, self._writing = 0.0, 4 * size / _SLOW_DISK
        if self.found is None:
            return None
        if self.found["data"] != data:
            raise self._refusal("other data")
        options |= {name: value for name, value in self.found["used"].items() if name not in _FREE}
        return self.found["state"]

    def attend(self, state: Callable[[], Any], where: str, is_last: bool) -> None:
        """After an iteration: write the state if that is due, and raise `Stopped` if asked to.

        A fit that has only its model left to write goes on.
        """
        now = time.monotonic()
        self._iteration = max(self._iteration, now - self._checked)
        needed = now - self.alarm.began + 2 * (self._iteration + self._writing) + 1
        notes = [
            self.alarm.heard,
            needed > (self.limit or np.inf),
            now >= self._written + self.every,
        ]
        heard, late, due = self.world.allreduce(notes, np.int64, "max")
        stops = bool(heard or late) and not is_last
        if heard or late or due:
            try:
                with self.world.clock("checkpoint"):
                    checkpoint.save(self.world, self._about | {"state": state()}, self.path)
            except GridfactorError as error:
                if stops:
                    raise OutputError(str(error)) from None
                self.say(f"{error}; going on without this checkpoint")
            self._written = time.monotonic()
            self._writing = self._written - now
        if stops:
            cause = f"on {signal.Signals(heard).name}" if heard else "before the time limit"
            advice = f"Run it again to go on from {self.path}"
            raise Stopped(f"stopped {cause}, after {where}. {advice}")
        self._checked = time.monotonic()
