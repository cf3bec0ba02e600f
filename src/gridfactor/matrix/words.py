"""Many short texts in two arrays: numbering them as they come, and sorting them."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gridfactor.kernels import words as kernels
from gridfactor.kernels.arrays import Array, offsets
from gridfactor.kernels.octets import PADDING
from gridfactor.kernels.simd import lanes


class Words(NamedTuple):
    """Word e is data[offsets[e]:offsets[e + 1]]. As text it is UTF-8, and ends with a NUL."""

    data: Array
    offsets: Array

    @classmethod
    def of_texts(cls, texts: Iterable[str]) -> Words:
        """Texts that have no NUL."""
        return cls.of_content(np.frombuffer("\0".join([*texts, ""]).encode(), np.uint8))

    @classmethod
    def of_integers(cls, numbers: Array) -> Words:
        """The eight bytes of each."""
        data = np.append(numbers.astype(np.int64, copy=False), 0).view(np.uint8)
        return cls(data, np.arange(0, len(data), 8))

    @classmethod
    def of_content(cls, *contents: Array) -> Words:
        """The texts in the `content` of some words, one after another."""
        data = np.concatenate([*contents, np.zeros(PADDING, np.uint8)])
        ends = np.flatnonzero(data[:-PADDING] == 0) + 1
        return cls(data, np.concatenate([[0], ends]))

    @property
    def size(self) -> int:
        """How many words there are."""
        return len(self.offsets) - 1

    @property
    def initials(self) -> Array:
        """The first byte of each."""
        return self.data[self.offsets[:-1]]

    @property
    def content(self) -> Array:
        """The bytes, without their padding."""
        return self.data[: self.offsets[-1]]

    def texts(self) -> list[str]:
        """The words as text."""
        texts = str(self.content.data, "utf-8").split("\0")
        texts.pop()
        return texts

    def text(self, number: int) -> str:
        """One word as text."""
        return str(self.data[self.offsets[number] : self.offsets[number + 1] - 1].data, "utf-8")

    def take(self, chosen: Array) -> Words:
        """The words with these numbers."""
        ends = offsets(np.diff(self.offsets)[chosen])
        out = Words(np.empty(ends[-1] + PADDING, np.uint8), ends)
        kernels.take(tuple(self), chosen, tuple(out))
        return out

    def integers(self) -> Array:
        """The words as integers."""
        return self.content.view(np.int64)

    def unique(self) -> tuple[Words, Array]:
        """The distinct texts in sorted order, and each word's number among those.

        This is a radix sort from the first byte: each round sorts the runs that are still tied.
        """
        order = np.arange(self.size)
        starts_run = order == 0
        tied = np.arange(self.size)
        depth = 0
        while len(tied):
            keys = np.cumsum(starts_run[tied], dtype=np.uint64)
            width = (64 - int(keys[-1]).bit_length()) // 8
            members = order[tied]
            kernels.append_to_keys(tuple(self), members, depth, width, keys)
            by_key = np.argsort(keys)
            order[tied] = members[by_key]
            keys = keys[by_key]
            differs = np.concatenate([[True], keys[1:] != keys[:-1], [True]])
            starts_run[tied] = differs[:-1]
            has_ended = keys.astype(np.uint8) == 0
            tied = tied[~(differs[:-1] & differs[1:]) & ~has_ended]
            depth += width
        numbers = np.empty(self.size, np.int32)
        numbers[order] = np.cumsum(starts_run, dtype=np.int32) - 1
        return self.take(order[starts_run]), numbers


def _with_room(array: Array, used: int, needed: int) -> Array:
    if needed <= len(array):
        return array
    larger = np.empty(2 * needed, array.dtype)
    larger[:used] = array[:used]
    return larger


class Vocabulary:
    """Numbers distinct words in the order in which they first come."""

    def __init__(self) -> None:
        self.size = 0
        self._data = np.zeros(PADDING, np.uint8)
        self._offsets = np.zeros(1, np.int64)
        self._slots = np.zeros(0, np.uint64)

    @property
    def words(self) -> Words:
        """The distinct words."""
        return Words(self._data, self._offsets[: self.size + 1])

    def encode(self, words: Words) -> Array:
        """The number of each word."""
        most = self.size + words.size
        used = int(self._offsets[self.size])
        self._data = _with_room(self._data, used, used + len(words.content) + PADDING)
        self._offsets = _with_room(self._offsets, self.size + 1, most + 1)
        if 3 * most > 2 * len(self._slots):
            old = self._slots
            self._slots = np.zeros(min(3 * most, 2**32), np.uint64)
            kernels.rehash(old, self._slots)
        hashes = np.empty(words.size, np.uint64)
        codes = np.empty(words.size, np.int32)
        kernels.hash_words(tuple(words), hashes)
        known = self._data, self._offsets
        self.size = kernels.intern(
            tuple(words), hashes, self._slots, known, self.size, codes, lanes(1)
        )
        return codes
