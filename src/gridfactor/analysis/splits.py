"""Choosing the entries to test on.

Each function gives a mask for each batch. It is collective, and does not depend on the ranks.
"""

import numpy as np

from gridfactor.errors import InputError
from gridfactor.grid.group import Group
from gridfactor.grid.ranges import Enquiry, Ranges
from gridfactor.kernels import random
from gridfactor.kernels.arrays import Array, offsets
from gridfactor.matrix.source import Entries

type Seed = tuple[int, int]
"""The user's, and one for the purpose, so that a fit can hold out some of a split's entries."""


def draws(seed: Seed, rows: Array, columns: Array) -> Array:
    """A uniform number for each pair."""
    out = np.empty(len(rows))
    random.pair_uniform(random.key(*seed), rows, columns, out)
    return out


def _checked(world: Group, entries: Entries, masks: list[Array], why: str) -> list[Array]:
    if not world.any(any(mask.any() for mask in masks)):
        raise InputError(f"no entries of {entries.name} could be held out: {why}")
    return masks


def at_random(world: Group, entries: Entries, share: float, seed: Seed) -> list[Array]:
    """About a share of the pairs, each with all its repeats."""
    masks = [draws(seed, batch.rows, batch.columns) < share for batch in entries.batches]
    return _checked(world, entries, masks, "there are too few")


def _cutoff(world: Group, times: list[Array], share: float) -> float:
    """The earliest time after which lie at most `share` of the entries."""
    mine = np.sort(np.concatenate([np.empty(0), *times]))
    most = share * world.count(len(mine))
    low = world.min(mine.min(initial=np.inf))
    high = world.max(mine.max(initial=-np.inf))
    while low < (middle := low / 2 + high / 2) < high:
        later = world.count(len(mine) - np.searchsorted(mine, middle, side="right"))
        low, high = (low, middle) if later <= most else (middle, high)
    return high


def latest(world: Group, entries: Entries, share: float) -> list[Array]:
    """At most a share of the entries: all those after one time."""
    cutoff = _cutoff(world, entries.times, share)
    masks = [times > cutoff for times in entries.times]
    return _checked(world, entries, masks, "too many share the latest time")


def last_of_each(world: Group, entries: Entries, count: int, seed: Seed) -> list[Array]:
    """The last `count` entries of each row that has more. Equal times are in a random order."""
    rows, columns = (
        np.concatenate([np.empty(0, np.int32), *(batch[side] for batch in entries.batches)])
        for side in (0, 1)
    )
    homes = Enquiry(Ranges.even(world, entries.shape[0]), rows)
    times = homes.send(np.concatenate([np.empty(0), *entries.times]))
    order = np.lexsort((homes.send(draws(seed, rows, columns)), -times, homes.asked))
    lengths = np.bincount(homes.asked)
    row_of = homes.asked[order]
    is_tested = np.empty(len(order), np.uint8)
    from_last = np.arange(len(order)) - offsets(lengths)[row_of]
    is_tested[order] = (from_last < count) & (lengths[row_of] > count)
    mine = homes.in_own_order(world.alltoall(is_tested, homes.counts)).astype(bool)
    masks = np.split(mine, offsets([len(batch.rows) for batch in entries.batches])[1:])[:-1]
    return _checked(world, entries, masks, f"no user has more than {count}")
