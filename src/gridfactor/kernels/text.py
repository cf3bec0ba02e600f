"""Scans of delimited text.

`syntax` is (separator, doubled, quoted, escaped, decimal mark). A doubled separator is `::`, and a
space stands for any run of blanks. With `escaped`, a backslash in quotes protects the next byte.
"""

from typing import Any

import numpy as np
from numba import types

from gridfactor.kernels.arrays import Array
from gridfactor.kernels.jit import inline, kernel
from gridfactor.kernels.octets import below, copy, digits, equal, first_flagged, leading, load
from gridfactor.kernels.simd import at

UNUSED, NUMBER, INTEGER, WORD = range(4)  # what a field is read as
IRREGULAR = -1

_TAB, _NEWLINE, _RETURN, _SPACE, _QUOTE, _HASH, _PERCENT = b'\t\n\r "#%'
_PLUS, _MINUS, _ZERO, _BACKSLASH, _EXPONENT = b"+-0\\e"
_LOWER_CASE = 32  # the bit that makes a letter so
_POWERS = np.array([float(10**power) for power in range(16)])  # which float64 holds exactly
_SHIFTS = 10 ** np.arange(9)
_strtod = types.ExternalFunction("strtod", types.float64(types.voidptr, types.voidptr))


@inline
def _ends_line(byte: int) -> bool:
    return (byte == _NEWLINE) | (byte == _RETURN)


@inline
def _ends_field(text: Array, i: int, syntax: Any) -> bool:
    separator, doubled = syntax[:2]
    byte = at(text, i)
    if byte == separator:
        return bool(not doubled or at(text, i + 1) == separator)
    return bool(_ends_line(byte) or (separator == _SPACE and byte == _TAB))


@inline
def _past_blanks(text: Array, i: int, separator: int) -> int:
    while at(text, i) == _SPACE or (at(text, i) == _TAB and separator != _TAB):
        i += 1
    return i


@inline
def _is_space(byte: int) -> bool:
    return byte == _SPACE or (byte >= _TAB and byte <= _RETURN)


@inline
def _digits(text: Array, i: int, number: int) -> tuple[int, int]:
    """The end of the digits from i, and `number` with them appended."""
    count = 8
    while count == 8:
        count, value = digits(load(text, i))
        number = number * at(_SHIFTS, count) + value
        i += count
    return i, number


@inline
def _is_plain_integer(text: Array, first: int, last: int) -> bool:
    """Whether these digits fit 64 bits, and have no zero in front."""
    count = last - first
    return bool((count == 1) | ((count > 1) & (count <= 18) & (at(text, first) != _ZERO)))


@inline
def _next_of(text: Array, i: int, one: int, other: int) -> int:
    """The place of the next of these two bytes, or of a control character such as a line's end."""
    count = 8
    while count == 8:
        octet = load(text, i)
        count = first_flagged(equal(octet, one) | equal(octet, other) | below(octet, _SPACE))
        i += count
    return i


@inline
def _field(text: Array, i: int, end: int, syntax: Any) -> tuple[int, int, int, bool, bool]:
    """Where a field's content begins and ends, and where the field does, or IRREGULAR.

    Also whether it is quoted, and whether it is plain: free of escapes and control characters.
    """
    separator, _, quoted, escaped, _ = syntax
    first = _past_blanks(text, i, separator)
    quoted = quoted and at(text, first) == _QUOTE
    is_plain = True
    if quoted:
        first += 1
        i = _next_of(text, first, _QUOTE, _BACKSLASH)
        while i < end and (at(text, i) != _QUOTE or at(text, i + 1) == _QUOTE):
            is_plain = False
            is_pair = at(text, i) == _QUOTE or (escaped and at(text, i) == _BACKSLASH)
            i = _next_of(text, min(i + 2 if is_pair else i + 1, end), _QUOTE, _BACKSLASH)
        last = i
        i = i + 1 if i < end and _ends_field(text, i + 1, syntax) else IRREGULAR
    else:
        i = _next_of(text, first, separator, separator)
        while not _ends_field(text, i, syntax):
            is_plain = False
            i = _next_of(text, i + 1, separator, separator)
        last = i
    while first < last and _is_space(at(text, first)):
        first += 1
    while first < last and _is_space(at(text, last - 1)):
        last -= 1
    return first, last, i, quoted, is_plain


@inline
def _decimal(text: Array, first: int, mark: int) -> tuple[int, float]:
    """The end of a sign and digits with any mark, and their value if it is simple, or else NaN."""
    sign = at(text, first)
    start = first + 1 if (sign == _MINUS) | (sign == _PLUS) else first
    i, mantissa = _digits(text, start, 0)
    count = i - start
    places = 0
    if at(text, i) == mark:
        point = i + 1
        i, mantissa = _digits(text, point, mantissa)
        places = i - point
    if count + places == 0:
        return first, np.nan
    if count + places > 15:
        return i, np.nan
    value = mantissa / at(_POWERS, places)  # one rounding, of exact operands (Clinger, 1990)
    return i, -value if sign == _MINUS else value


@inline
def _number(text: Array, first: int, last: int, mark: int, stop: Array) -> float:
    """The decimal number that fills a field, correctly rounded, or NaN. `stop` is room for C."""
    i, value = _decimal(text, first, mark)
    if i == last and value == value:
        return value
    if i == first or (i < last and at(text, i) | _LOWER_CASE != _EXPONENT):
        return np.nan
    value = _strtod(text[first:].ctypes, stop.ctypes)
    return value if stop[0] == text.ctypes.data + np.uint64(last) else np.nan


@inline
def _copy_unescaped(text: Array, first: int, last: int, quoted: bool, out: Array, size: int) -> int:
    """Append a field to out[:size], and return the new size or IRREGULAR."""
    while first < last:
        byte = at(text, first)
        if (byte <= _RETURN and byte != _TAB) or (quoted and byte == _BACKSLASH):
            return IRREGULAR
        out[np.uint64(size)] = byte
        size += 1
        first += 2 if quoted and byte == _QUOTE else 1
    return size


@inline
def _is_among(text: Array, first: int, last: int, words: Array) -> bool:
    """Whether a field is one of these words, each of which is packed in a number."""
    packed = leading(text, first, last - first) if last > first else np.uint64(0)
    found = False
    for word in words:
        found |= word == packed
    return found


@kernel
def parse(text: Array, end: int, syntax: Any, plan: Any, gaps: Array, out: Any) -> int:
    """Read the whole lines of text[:end], which is padded, and return how many records.

    `plan` gives each field's kind, and its place in `out`: (numbers, integers, words, stop). An
    INTEGER goes to integers[place, record], and a WORD to words[place], with its end in
    integers[place, record + 1]. A NUMBER that is among `gaps` is NaN.

    Returns IRREGULAR for anything unusual, or IRREGULAR − 1 − field for what is no plain integer.
    """
    separator, doubled, _, _, mark = syntax
    kinds, places = plan
    numbers, integers, words, stop = out
    count = i = 0
    while i < end:
        if separator == _SPACE:
            i = _past_blanks(text, i, separator)
        if _ends_line(at(text, i)):
            i += 1
            continue
        if at(text, i) == _HASH or at(text, i) == _PERCENT:
            return IRREGULAR
        is_empty = True
        for field in range(len(kinds)):
            if field > 0:
                if separator == _SPACE:
                    i = _past_blanks(text, i, separator)
                    if _ends_line(at(text, i)):
                        return IRREGULAR
                elif at(text, i) == separator:
                    i += 2 if doubled else 1
                else:
                    return IRREGULAR
            kind = at(kinds, field)
            place = at(places, field)
            # Most fields are bare numbers, and are read in one pass.
            if kind == NUMBER:
                last, value = _decimal(text, i, mark)
                if value == value and _ends_field(text, last, syntax):
                    numbers[np.uint64(count), place] = value
                    i = last
                    is_empty = False
                    continue
            elif kind == INTEGER:
                last, whole = _digits(text, i, 0)
                if _is_plain_integer(text, i, last) and _ends_field(text, last, syntax):
                    integers[place, np.uint64(count)] = whole
                    i = last
                    is_empty = False
                    continue
            first, last, i, quoted, is_plain = _field(text, i, end, syntax)
            if i == IRREGULAR:
                return IRREGULAR
            is_empty &= first == last
            if kind == NUMBER:
                value = _number(text, first, last, mark, stop)
                if value != value and not _is_among(text, first, last, gaps):
                    return IRREGULAR
                numbers[np.uint64(count), place] = value
            elif kind == INTEGER:
                digits_end, whole = _digits(text, first, 0)
                if digits_end != last or not _is_plain_integer(text, first, last):
                    return IRREGULAR - 1 - field
                integers[place, np.uint64(count)] = whole
            elif kind == WORD:
                size = integers[place, np.uint64(count)]
                if is_plain:
                    copy(text, first, last - first, words[place], size)
                    size += last - first
                else:
                    size = _copy_unescaped(text, first, last, quoted, words[place], size)
                if size == IRREGULAR or first == last:
                    return IRREGULAR
                words[place, np.uint64(size)] = 0
                integers[place, np.uint64(count + 1)] = size + 1
        if separator == _SPACE:
            i = _past_blanks(text, i, separator)
        if not _ends_line(at(text, i)):
            return IRREGULAR
        i += 1
        if not is_empty:
            count += 1
    return count


@kernel
def whole_records(text: Array, separator: int, escaped: bool) -> int:
    """How many bytes of quoted text are whole records.

    A quote opens a field only at its start, and not in a comment, so an inch mark is no quote.
    """
    end = 0
    may_open = True
    quoted = protected = comment = False
    for i in range(len(text)):
        byte = text[i]
        if i == end and (byte == _HASH or byte == _PERCENT) and i + 1 < len(text):  # noqa: SIM109
            comment = text[i + 1] == _SPACE or text[i + 1] == byte
        if protected:
            protected = False
        elif byte == _QUOTE and may_open and not comment:
            quoted = not quoted
        elif quoted:
            protected = escaped and byte == _BACKSLASH
        else:
            may_open = _ends_line(byte) or byte == separator or (may_open and byte == _SPACE)
            if _ends_line(byte):
                end = i + 1
                comment = False
    return end
