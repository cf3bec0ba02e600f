"""Ids that are spread over the ranks, and how ids travel between ranks."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gridfactor.grid.group import Group
from gridfactor.grid.ranges import Enquiry, Ranges
from gridfactor.kernels.arrays import Array, offsets
from gridfactor.matrix.ids import text_array
from gridfactor.matrix.words import Words


def packed(ids: Array) -> Array | Words:
    """Integers as they are, and text as words."""
    return Words.of_texts(ids.tolist()) if ids.dtype == object else ids


def unpacked(ids: Array | Words) -> Array:
    """The reverse of `packed`."""
    return text_array(ids.texts()) if isinstance(ids, Words) else ids


def exchanged(exchange: Callable[[Array], Array], ids: Array | Words) -> Array | Words:
    """The ids after an exchange that puts whole arrays end to end, such as a gather."""
    return Words.of_content(exchange(ids.content)) if isinstance(ids, Words) else exchange(ids)


def alltoall(world: Group, ids: Array | Words, counts: Array) -> Array | Words:
    """`Group.alltoall`, for integers on all ranks or words on all."""
    if isinstance(ids, Words):
        counts = np.diff(ids.offsets[offsets(counts)])
    return exchanged(lambda part: world.alltoall(part, counts), ids)


@dataclass(frozen=True)
class SpreadIds:
    """A side's ids in canonical order, of which `mine` is this rank's range. Use is collective."""

    ranges: Ranges
    mine: Array | Words

    def whole(self) -> Array:
        """All the ids, on every rank."""
        world = self.ranges.world
        return unpacked(self.mine if world.size == 1 else exchanged(world.allgather, self.mine))

    def take(self, numbers: Array) -> Array:
        """The ids of the rows that this rank numbers."""
        enquiry = Enquiry(self.ranges, numbers)
        answers = alltoall(self.ranges.world, self.mine.take(enquiry.asked), enquiry.counts)
        return enquiry.in_own_order(unpacked(answers))
