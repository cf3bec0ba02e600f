"""What is known of each row, with a range of the rows at home on each rank.

This is the assumed partition of Baker, Falgout and Yang (2006): any rank can tell whom to ask about
a row, and none needs a table of them all.
"""

from dataclasses import dataclass

import numpy as np

from gridfactor.grid.group import Group
from gridfactor.kernels.arrays import Array


@dataclass(frozen=True)
class Ranges:
    """Rank r is the home of the numbers from bounds[r] up to bounds[r + 1]."""

    world: Group
    bounds: Array

    @classmethod
    def even(cls, world: Group, size: int) -> Ranges:
        """Ranges of about one length, which cover the numbers below `size`."""
        return cls(world, size * np.arange(world.size + 1) // world.size)

    @property
    def size(self) -> int:
        """How many numbers there are in all."""
        return int(self.bounds[-1])

    @property
    def mine(self) -> slice:
        """This rank's range."""
        return slice(*self.bounds[self.world.rank : self.world.rank + 2].tolist())

    def numbers(self) -> Array:
        """This rank's range, as an array."""
        return np.arange(self.mine.start, self.mine.stop, dtype=np.int32)


class Enquiry:
    """Each rank's line to the homes of some numbers. Making and using it are collective.

    `asked` is the places in this rank's range that the ranks have asked about, in rank order, and
    `counts` how many each has asked about.
    """

    def __init__(self, ranges: Ranges, numbers: Array) -> None:
        self._world = world = ranges.world
        self._order: Array | slice = slice(None)
        if world.size > 1 and (numbers[1:] < numbers[:-1]).any():
            self._order = np.argsort(numbers)
        numbers = numbers[self._order].astype(np.int32, copy=False)
        self._sent = np.array([len(numbers)])
        if world.size > 1:
            self._sent = np.diff(np.searchsorted(numbers, ranges.bounds.astype(np.int32)))
        self.counts = world.alltoall(self._sent, np.ones(world.size, np.int64))
        self.asked = world.alltoall(numbers, self._sent) - np.int32(ranges.mine.start)

    def send(self, values: Array) -> Array:
        """From a value for each of this rank's numbers, one for each of `asked`."""
        return self._world.alltoall(values[self._order], self._sent)

    def in_own_order(self, answers: Array) -> Array:
        """What has come back from the homes, in the order of this rank's numbers."""
        if isinstance(self._order, slice):
            return answers
        ordered = np.empty_like(answers)
        ordered[self._order] = answers
        return ordered

    def fetch(self, at_home: Array) -> Array:
        """From a row for each number of the range, one for each of this rank's numbers."""
        return self.in_own_order(self._world.alltoall(at_home[self.asked], self.counts))
