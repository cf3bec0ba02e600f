"""Numbering the ids of a list of entries across ranks. Only distinct ids travel, never entries."""

import re
from bisect import bisect_left

import numpy as np

from gridfactor.grid.group import Group
from gridfactor.grid.ranges import Ranges
from gridfactor.kernels.arrays import Array, offsets
from gridfactor.matrix.ids import PLAIN, SCIENTIFIC, as_integer, unique
from gridfactor.matrix.spread_ids import SpreadIds, alltoall, exchanged, unpacked
from gridfactor.matrix.words import Words

_FORMS = re.compile(f"{PLAIN}|{SCIENTIFIC}"), re.compile(rf"(?:{PLAIN})\.0")
_SAMPLE = 64  # ids for each rank, from which the ends of the ranks' ranges are chosen


def as_integers(world: Group, labels: Array, among_plain: bool = False) -> Array:
    """Text as int64, if all ranks write all of it in one form. Collective.

    `among_plain` says that there are further labels, written as plain integers.
    """
    for form in _FORMS[:1] if world.any(among_plain) else _FORMS:
        is_in_form = all(map(form.fullmatch, labels))
        integers = [as_integer(label) for label in labels] if is_in_form else [None]
        if not world.any(None in integers):
            return np.array(integers, np.int64)
    return labels


def allgather_ids(world: Group, ids: Array) -> Array:
    """Every rank's ids, in rank order: as text if any rank's are. Collective."""
    if world.size == 1:
        return ids
    if not world.any(ids.dtype == object and len(ids)):
        return world.allgather(ids.astype(np.int64))
    return unpacked(exchanged(world.allgather, Words.of_texts(map(str, ids.tolist()))))


def _sorted_once(labels: Array | Words) -> tuple[Array | Words, Array]:
    return labels.unique() if isinstance(labels, Words) else unique(labels)


def number_ids(world: Group, labels: Array | Words) -> tuple[SpreadIds, Array]:
    """All ranks' labels, once each and sorted, and the place there of each of this rank's.

    Collective. They are integers on all ranks, or text on all. This is a sample sort: each rank
    sorts one range of the ids.
    """
    mine, places = _sorted_once(labels)
    if world.size == 1:
        return SpreadIds(Ranges.even(world, mine.size), mine), places
    stride = world.count(mine.size) // (_SAMPLE * world.size) + 1
    offered = mine.take(np.arange(world.rank * stride // world.size, mine.size, stride))
    sample = sorted(unpacked(exchanged(world.allgather, offered)))
    splitters = [
        sample[len(sample) * rank // world.size] for rank in range(1, world.size) if sample
    ]
    key = mine.text if isinstance(mine, Words) else mine.item
    cuts = np.full(world.size + 1, mine.size)
    cuts[: len(splitters) + 1] = [
        0,
        *(bisect_left(range(mine.size), s, key=key) for s in splitters),
    ]
    received = world.alltoall(np.diff(cuts), np.ones(world.size, np.int64))
    came = alltoall(world, mine, np.diff(cuts))
    del mine, key
    ours, numbers = _sorted_once(came)
    ranges = Ranges(world, offsets(world.counts(ours.size)))
    numbers += np.int32(ranges.mine.start)
    return SpreadIds(ranges, ours), world.alltoall(numbers, received)[places]
