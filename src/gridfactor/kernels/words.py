"""Hashing and ordering byte strings.

`words` is (data, offsets): word e is data[offsets[e]:offsets[e + 1]]. They are read eight bytes at
a time, so `data` goes on for `octets.PADDING` bytes past the last.
"""

from typing import Any

import numpy as np

from gridfactor.kernels.arrays import Array
from gridfactor.kernels.jit import inline, kernel
from gridfactor.kernels.octets import copy, leading
from gridfactor.kernels.simd import Lanes, at, prefetch

_HALF = np.uint64(32)
_LOW_HALF = np.uint64(2**32 - 1)
_AHEAD = 16  # words whose slots are fetched in advance


@inline
def _home(slots: Array, entry: Any) -> int:
    """The first slot to try for an entry, which has its hash in its upper half."""
    return int(np.int64((entry >> _HALF) * np.uint64(len(slots)) >> _HALF))


@inline
def _are_equal(data: Array, first: int, other: Array, start: int, length: int) -> bool:
    for i in range(0, length, 8):
        if leading(data, first + i, length - i) != leading(other, start + i, length - i):
            return False
    return True


@inline
def _slot_of(data: Array, first: int, length: int, hashed: Any, slots: Array, known: Any) -> int:
    """The slot that has this word, or else the empty one where it belongs."""
    known_data, known_offsets = known
    slot = _home(slots, hashed)
    while at(slots, slot):
        if at(slots, slot) & ~_LOW_HALF == hashed:
            code = np.int64(at(slots, slot) & _LOW_HALF) - 1
            start = at(known_offsets, code)
            is_as_long = at(known_offsets, code + 1) - start == length
            if is_as_long and _are_equal(data, first, known_data, start, length):
                break
        slot = slot + 1 if slot + 1 < len(slots) else 0
    return slot


@kernel
def hash_words(words: Any, out: Array) -> None:
    """A hash of each word, in the upper half of a 64-bit number."""
    data, offsets = words
    for e in range(len(out)):
        end = at(offsets, e + 1)
        state = np.uint64(0)
        for i in range(at(offsets, e), end, 8):
            state = (state ^ leading(data, i, end - i)) * np.uint64(0x9E3779B97F4A7C15)
            state ^= state >> _HALF
        out[e] = state * np.uint64(0xBF58476D1CE4E5B9) & ~_LOW_HALF


@kernel
def intern(
    words: Any, hashes: Array, slots: Array, known: Any, count: int, codes: Array, one: Lanes
) -> int:
    """Give each word its place among the first `count` known ones, appending those that are new.

    `slots` is a hash table of hash + place + 1. It and `known` have room. Returns the new count.
    """
    data, offsets = words
    known_data, known_offsets = known
    for e in range(len(hashes)):
        prefetch(slots, _home(slots, at(hashes, min(e + _AHEAD, len(hashes) - 1))), 0, one)
        first = at(offsets, e)
        length = at(offsets, e + 1) - first
        slot = _slot_of(data, first, length, hashes[e], slots, known)
        if at(slots, slot):
            codes[e] = np.int64(at(slots, slot) & _LOW_HALF) - 1
        else:
            start = at(known_offsets, count)
            copy(data, first, length, known_data, start)
            codes[e] = count
            count += 1
            known_offsets[count] = start + length
            slots[slot] = hashes[e] | np.uint64(count)
    return count


@kernel
def rehash(old: Array, slots: Array) -> None:
    """Move the entries of one hash table to an empty one."""
    for entry in old:
        if entry:
            slot = _home(slots, entry)
            while at(slots, slot):
                slot = slot + 1 if slot + 1 < len(slots) else 0
            slots[slot] = entry


@kernel
def take(words: Any, chosen: Array, out: Any) -> None:
    """Copy the chosen words to `out`, whose offsets are set."""
    data, offsets = words
    out_data, out_offsets = out
    for t in range(len(chosen)):
        start = at(out_offsets, t)
        copy(data, at(offsets, chosen[t]), at(out_offsets, t + 1) - start, out_data, start)


@kernel
def append_to_keys(words: Any, chosen: Array, depth: int, width: int, keys: Array) -> None:
    """Shift `width` bytes of each chosen word into its key, from byte `depth`, padded by zeros."""
    data, offsets = words
    for t in range(len(chosen)):
        first = at(offsets, chosen[t]) + depth
        end = at(offsets, chosen[t] + 1)
        key = keys[t]
        for i in range(first, first + width):
            key = key << np.uint64(8) | np.uint64(at(data, i) if i < end else 0)
        keys[t] = key
