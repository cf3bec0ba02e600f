"""Values that halve as they age."""

import time

import numpy as np

from gridfactor.errors import InputError
from gridfactor.grid.group import Group
from gridfactor.kernels.arrays import Array
from gridfactor.matrix.source import Entries

_DAY = 86_400  # seconds
_EARLIEST = 1e8  # in 1973. Days, and dates written as one number, are less
_LEAST = 1e-20  # so that an old entry still counts as seen


def decayed(values: Array, ages: Array | float, half_life: float) -> Array:
    """The values after so many seconds, with a half-life in days."""
    sizes = np.abs(values) * np.exp2(-np.asarray(ages) / (_DAY * half_life))
    return np.asarray(np.sign(values) * np.maximum(sizes, _LEAST), values.dtype)


def decay(world: Group, entries: Entries, half_life: float, at_least: float = -np.inf) -> None:
    """Age the entries to their latest time, or to `at_least` if that is later. Collective."""
    latest = world.max(
        max((times.max(initial=-np.inf) for times in entries.times), default=-np.inf)
    )
    # One time in the future would make all others old, and for good.
    if not _EARLIEST <= latest <= world.max(time.time()) + 2 * _DAY:
        raise InputError(
            f"{entries.name}: a half-life needs dates, or seconds since 1970, that are not in the "
            f"future, and its latest time is {latest:.0f}"
        )
    latest = max(latest, at_least)
    for number, times in enumerate(entries.times):
        batch = entries.batches[number]
        values = decayed(batch.values, latest - times, half_life)
        entries.batches[number] = batch._replace(values=values)
    entries.latest_time = latest
