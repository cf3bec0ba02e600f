"""Scans of delimited text."""

import numpy as np

from gridfactor.kernels.arrays import Array
from gridfactor.kernels.jit import kernel

_QUOTE, _NEWLINE, _RETURN, _SPACE, _ZERO, _NINE, _PLUS, _MINUS = np.frombuffer(
    b'"\n\r 09+-', np.uint8
)


@kernel
def whole_records(text: Array, separator: int) -> tuple[int, bool]:
    """How many bytes of `text` are whole records, and whether all its quotes enclose whole fields.

    A quote opens a field only at its start, so an inch mark inside one is an ordinary character.
    """
    end, regular = 0, True
    may_open, quoted, previous = True, False, _NEWLINE
    for i in range(len(text)):
        byte = text[i]
        if byte == _QUOTE and may_open:
            regular &= quoted or previous in (_NEWLINE, _QUOTE) or previous == separator
            quoted = not quoted
        elif not quoted:
            ends_field = byte in (_NEWLINE, _RETURN) or byte == separator
            regular &= byte != _QUOTE and (ends_field or previous != _QUOTE)
            may_open = ends_field or (may_open and byte == _SPACE)
            if byte == _NEWLINE:
                end = i + 1
        previous = byte
    return end, regular


@kernel
def has_odd_integer(text: Array, separator: int) -> bool:
    """Whether a field may be an integer in any form but its plainest, such as 007 or +7."""
    odd = np.uint8(0)
    for i in range(len(text) - 2):
        before, first, second = text[i], text[i + 1], text[i + 2]
        starts = (before == np.uint8(separator)) | (before <= _SPACE) | (before == _QUOTE)
        padded = (first == _ZERO) & (second >= _ZERO) & (second <= _NINE)
        odd |= np.uint8(starts & (padded | (first == _PLUS) | (first == _MINUS)))
    return bool(odd)
