"""Finding where records end in delimited text."""

from gridfactor.kernels.arrays import Array
from gridfactor.kernels.jit import kernel

_QUOTE, _NEWLINE, _RETURN, _SPACE = b'"\n\r '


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
