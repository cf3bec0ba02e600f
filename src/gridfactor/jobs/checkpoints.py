"""When a fit writes a checkpoint or stops, and which checkpoints it may resume."""

import contextlib
import hashlib
import os
import signal
import time
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from gridfactor.errors import GridfactorError, InputError, OutputError, Stopped
from gridfactor.families import Family
from gridfactor.grid.alarm import Alarm, listening
from gridfactor.grid.group import Group
from gridfactor.grid.ranges import Ranges
from gridfactor.io.outputs import remove_leftovers
from gridfactor.io.root import in_order
from gridfactor.io.store import checkpoint
from gridfactor.jobs.problem import Problem
from gridfactor.matrix import fingerprint
from gridfactor.matrix.source import Entries, Source
from gridfactor.models.state import State
from gridfactor.options.shared import CHECKPOINTING, READING

# What may differ between the runs of one fit. The data is compared as it is, not by how it is read.
_FREE = {*CHECKPOINTING, *READING, "grid", "threads", "device", "max_iter", "tol", "keep_entries"}
# Release 0.2.0 stored its defaults like choices. Such a fit goes on with them.
_EARLIER_DEFAULTS = ("cg_steps", 3), ("confidence", "linear"), ("reg_exponent", 0)
_SLOW_DISK = 5e7  # bytes a second, until a checkpoint has been timed


def _fixed(options: Mapping[str, object]) -> dict[str, object]:
    return {name: value for name, value in options.items() if name not in _FREE}


def _of_ids(world: Group, source: Source, side: int) -> str:
    """A fingerprint of a side's ids. Collective."""
    digest = hashlib.sha256()
    mine = Ranges.even(world, source.shape[side]).numbers()
    for first, ids in in_order(world, source.shape[side], mine, source.labels_of(side, mine)):
        if ids.dtype == object:
            digest.update("\0".join(["", *ids] if first else ids).encode(errors="replace"))
        else:
            digest.update(ids.tobytes())
    return str(world.share(digest.hexdigest())[0])


def _fingerprints(problem: Problem, held_out: Entries | None) -> list[object]:
    """Collective."""
    data = problem.data
    grid = data.matrix.grid
    with grid.clock("checkpoint"):
        return [
            fingerprint.of_matrix(data.matrix),
            *(_of_ids(grid.world, problem.source, side) for side in (0, 1)),
            *([fingerprint.of_batches(grid, held_out.batches)] if held_out else []),
            *([fingerprint.of_matrix(data.graph)] if data.graph else []),
            *(features.fingerprint() for features in problem.features.values()),
            *(data.unfolding.shape if data.unfolding else []),
        ]


class Checkpoints:
    """One fit's checkpoint. `found` is what an earlier run left. Collective throughout."""

    def __init__(
        self, world: Group, path: str, family: Family, alarm: Alarm, say: Callable[[str], None]
    ) -> None:
        self.world = world
        self.path = path
        self.alarm = alarm
        self.say = say
        self._given = {"model": family.name, **_fixed(family.values())}
        self._given |= {"init": os.path.realpath(family.init)} if family.init else {}
        self.found = checkpoint.load(world, self.path)
        for name, theirs in self.found["given"].items() if self.found is not None else ():
            ours = self._given.get(name)
            if ours != theirs and not (ours is None and (name, theirs) in _EARLIER_DEFAULTS):
                theirs, ours = ("left to its default" if v is None else v for v in (theirs, ours))
                raise self._refusal(f"another fit: its {name} is {theirs}, and here it is {ours}")
        if world.rank == 0:
            remove_leftovers(self.path)

    @classmethod
    @contextlib.contextmanager
    def open(
        cls, world: Group, family: Family, say: Callable[[str], None]
    ) -> Iterator[Checkpoints | None]:
        """Listen for signals, if the options ask for a checkpoint. It must have been claimed."""
        if family.checkpoint is None:
            yield None
            return
        with listening() as alarm:
            yield cls(world, family.checkpoint, family, alarm, say)

    def _refusal(self, what: str) -> InputError:
        return InputError(f"the checkpoint {self.path} is of {what}. Delete it, or name another")

    def begin(
        self, family: Family, problem: Problem, held_out: Entries | None
    ) -> tuple[Family, State | None]:
        """The options and any state to go on with.

        The options that were taken from the data get the values that they had then.
        """
        a = problem.data.matrix
        self._data = _fingerprints(problem, held_out)
        self._written = self._checked = time.monotonic()
        self._iteration = 0.0
        self._writing = 4 * sum(a.shape) * family.k * a.dtype.itemsize / _SLOW_DISK
        if self.found is None:
            return family, None
        if self.found["data"] != self._data:
            raise self._refusal("other data")
        return family.with_values(_fixed(self.found["used"])), self.found["state"]

    def attend(self, family: Family, state: Callable[[], State], where: str, is_last: bool) -> None:
        """After an iteration: write the state if that is due, and raise `Stopped` if asked to.

        A fit that has only its model left to write goes on.
        """
        now = time.monotonic()
        self._iteration = max(self._iteration, now - self._checked)
        needed = now - self.alarm.began + 2 * (self._iteration + self._writing) + 1
        notes = [
            self.alarm.heard,
            needed > (family.time_limit or np.inf),
            now >= self._written + (family.checkpoint_every or 0),
        ]
        heard, late, due = self.world.allreduce(notes, np.int64, "max")
        stops = bool(heard or late) and not is_last
        if heard or late or due:
            try:
                with self.world.clock("checkpoint"):
                    about = {"given": self._given, "data": self._data, "used": family.values()}
                    checkpoint.save(self.world, {**about, "state": state()}, self.path)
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
