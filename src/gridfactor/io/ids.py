"""Numbering the ids of a list of entries across ranks. Only distinct ids travel, never entries."""

import re

import numpy as np

from gridfactor.grid.group import Group
from gridfactor.kernels.arrays import Array, offsets
from gridfactor.matrix.ids import PLAIN, SCIENTIFIC, as_integer, text_array, unique
from gridfactor.matrix.words import Words, split_texts

_FORMS = re.compile(f"{PLAIN}|{SCIENTIFIC}"), re.compile(rf"(?:{PLAIN})\.0")
_SAMPLE = 64  # ids that each rank offers for choosing where the ranks' ranges end


def as_integers(world: Group, labels: Array, may: bool = True, among_plain: bool = False) -> Array:
    """Text as int64, if all ranks allow that and write all of it in one form. Collective.

    `among_plain` says that there are further labels, written as plain integers.
    """
    for form in _FORMS[:1] if world.any(among_plain) else _FORMS:
        is_in_form = may and all(map(form.fullmatch, labels))
        integers = [as_integer(label) for label in labels] if is_in_form else [None]
        if not world.any(None in integers):
            return np.array(integers, np.int64)
    return labels


def _encoded(texts: Array) -> bytes:
    return Words.of_texts(texts.tolist()).content.tobytes()


def allgather_ids(world: Group, ids: Array) -> Array:
    """Every rank's ids, in rank order: as text if any rank's are. Collective."""
    if world.size == 1:
        return ids
    if not world.any(ids.dtype == object and len(ids)):
        return world.allgather(ids.astype(np.int64))
    texts = ids if ids.dtype == object else text_array(map(str, ids))
    return text_array(split_texts(b"".join(world.allgather_bytes(_encoded(texts)))))


def _alltoall_ids(world: Group, ids: Array, counts: Array) -> Array:
    if ids.dtype != object:
        return world.alltoall(ids, counts)
    parts = [_encoded(part) for part in np.split(ids, offsets(counts)[1:-1])]
    return text_array(split_texts(b"".join(world.alltoall_bytes(parts))))


def number_ids(world: Group, labels: Array) -> tuple[Array, Array]:
    """All ranks' labels, once each and sorted, and the place there of each of this rank's.

    This is a sample sort: each rank sorts one range of the ids. Collective.
    """
    mine, places = unique(labels)
    if world.size == 1:
        return mine, places
    sample = np.sort(allgather_ids(world, mine[:: len(mine) // _SAMPLE + 1]))
    if len(sample) == 0:
        return mine, places
    splitters = sample[len(sample) * np.arange(1, world.size) // world.size]
    sent = np.diff([0, *np.searchsorted(mine, splitters), len(mine)])
    received = world.alltoall(sent, np.ones(world.size, np.int64))
    ours, numbers = unique(_alltoall_ids(world, mine, sent))
    numbers += np.int32(world.counts(len(ours))[: world.rank].sum())
    return allgather_ids(world, ours), world.alltoall(numbers, received)[places]
