"""Sets of numbers as bits, 64 to a word."""

from typing import Any

import numpy as np

from gridfactor.kernels.arrays import Array
from gridfactor.kernels.jit import inline, kernel


@inline
def _bit(key: int) -> Any:
    return np.uint64(1) << np.uint64(key & 63)


@inline
def _count(word: Any) -> Any:
    """The bits that are set. LLVM knows this sum of ever wider fields as one instruction."""
    pairs = np.uint64(0x5555555555555555)
    nibbles = np.uint64(0x3333333333333333)
    word -= (word >> np.uint64(1)) & pairs
    word = (word & nibbles) + ((word >> np.uint64(2)) & nibbles)
    word = (word + (word >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return np.int64((word * np.uint64(0x0101010101010101)) >> np.uint64(56))


@kernel
def add(keys: Array, words: Array) -> None:
    """Set the bit of each key."""
    for key in keys:
        words[np.uint64(key >> 6)] |= _bit(key)


@kernel
def members(words: Array, out: Array) -> None:
    """Write the numbers whose bits are set, in order."""
    count = 0
    for place in range(len(words)):
        word = words[place]
        while word:
            rest = word & (word - np.uint64(1))
            out[count] = 64 * place + _count((word ^ rest) - np.uint64(1))
            count += 1
            word = rest


@kernel
def places(words: Array, before: Array, keys: Array, out: Array) -> None:
    """For each key, how many lower bits are set. `before` counts those of the earlier words."""
    for e in range(len(keys)):
        place = np.uint64(keys[e] >> 6)
        out[e] = before[place] + _count(words[place] & (_bit(keys[e]) - np.uint64(1)))
