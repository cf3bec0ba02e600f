"""Numbering the ids of a list of entries across ranks. Only distinct ids travel, never entries."""

import re
from bisect import bisect_left

import numpy as np

from gridfactor.grid.group import Group
from gridfactor.kernels.arrays import Array
from gridfactor.matrix.ids import PLAIN, SCIENTIFIC, as_integer, text_array, unique
from gridfactor.matrix.words import Words

_FORMS = re.compile(f"{PLAIN}|{SCIENTIFIC}"), re.compile(rf"(?:{PLAIN})\.0")
_SAMPLE = 64  # ids that each rank offers for choosing where the ranks' ranges end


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


def _allgather_words(world: Group, words: Words) -> Words:
    return words if world.size == 1 else Words.of_content(world.allgather(words.content))


def allgather_ids(world: Group, ids: Array) -> Array:
    """Every rank's ids, in rank order: as text if any rank's are. Collective."""
    if world.size == 1:
        return ids
    if not world.any(ids.dtype == object and len(ids)):
        return world.allgather(ids.astype(np.int64))
    return text_array(_allgather_words(world, Words.of_texts(map(str, ids.tolist()))).texts())


def _number_integers(world: Group, labels: Array) -> tuple[Array, Array]:
    """Each is weeded on one rank before all get it."""
    ids, places = unique(labels)
    if world.size == 1:
        return ids, places
    homes = ids % world.size
    ours = world.alltoall(ids[np.argsort(homes)], np.bincount(homes, minlength=world.size))
    ids = np.sort(world.allgather(unique(ours)[0]))
    return ids, np.searchsorted(ids, labels).astype(np.int32)


def _number_words(world: Group, labels: Words) -> tuple[Words, Array]:
    """This is a sample sort: each rank sorts one range of the ids."""
    mine, places = labels.unique()
    if world.size == 1:
        return mine, places
    offered = mine.take(np.arange(0, mine.size, mine.size // _SAMPLE + 1))
    sample = sorted(_allgather_words(world, offered).texts())
    splitters = [sample[len(sample) * rank // world.size] for rank in range(1, world.size)]
    cuts = [0, *(bisect_left(range(mine.size), s, key=mine.text) for s in splitters), mine.size]
    received = world.alltoall(np.diff(cuts), np.ones(world.size, np.int64))
    came = Words.of_content(world.alltoall(mine.content, np.diff(mine.offsets[cuts])))
    ours, numbers = came.unique()
    numbers += np.int32(world.counts(ours.size)[: world.rank].sum())
    return _allgather_words(world, ours), world.alltoall(numbers, received)[places]


def number_ids(world: Group, labels: Array | Words) -> tuple[Array, Array]:
    """All ranks' labels, once each and sorted, and the place there of each of this rank's.

    Collective. They are integers on all ranks, or text on all.
    """
    if not isinstance(labels, Words):
        return _number_integers(world, labels)
    ids, places = _number_words(world, labels)
    return text_array(ids.texts()), places
