"""Telling which columns of a table are the row id, the column id and the value."""

import re
from collections.abc import Sequence

from gridfactor.errors import InputError

Choice = Sequence[str | int] | None
Names = Sequence[str] | None
Sample = Sequence[Sequence[str]]


def _names(*words: str) -> re.Pattern[str]:
    return re.compile(rf"(?:{'|'.join(words)})s?[ _.-]?(?:id|idx|index|name|key)?", re.IGNORECASE)


_ROW = _names(
    "user", "u", "customer", "reviewer", "visitor", "member", "row", "source", "src", "from",
    "fromnode", "node_?1",
)  # fmt: skip
_COLUMN = _names(
    "item", "movie", "film", "artist", "product", "sku", "song", "track", "book", "isbn", "asin",
    "game", "business", "col", "column", "target", "dst", "to", "tonode", "node_?2",
)  # fmt: skip
_VALUE = _names(
    r"(?:\w+[ _-])?rating", "value", "weight", r"(?:\w+[ _-]|play|view)?count", "play", "score",
    "star", "quantity", "qty", "click", "overall", "confidence",
)  # fmt: skip
_TIME = re.compile(
    r"(?i:(.*[ _-])?(timestamp|datetime|time|date|ts)([ _-].*)?|.*_at)|.*[a-z](Time|Date)"
)
INDEX = re.compile(r"|index|Unnamed: 0(\.\d+)?")
_WIDEST = 8  # columns in a list of entries that has no header
THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


def is_entry_name(text: str) -> bool:
    """Whether people give this name to a column of ids or of values."""
    return any(kind.fullmatch(text.lstrip("#% ")) for kind in (_ROW, _COLUMN, _VALUE))


def is_column_name(text: str) -> bool:
    """Whether people give columns this name."""
    return is_entry_name(text) or _TIME.fullmatch(text) is not None


def as_number(text: str) -> float | None:
    """The number in a field, whose decimal mark may be a comma."""
    try:
        return None if "_" in text else float(text.replace(",", "."))
    except ValueError:
        return None


def _position(source: str, wanted: str | int, names: Names, count: int) -> int:
    if names is not None and wanted in names:
        return list(names).index(str(wanted))
    if str(wanted).isdecimal() and int(wanted) < count:
        return int(wanted)
    have = f"0 to {count - 1}" + (f", named {', '.join(names)}" if names else ", without names")
    raise InputError(f"{source} has no column {wanted!r}: its columns are {have}")


def _times(names: Names, sample: Sample) -> list[int]:
    """The columns that hold dates, or that are named as times and hold large numbers."""

    def holds_times(j: int) -> bool:
        numbers = [x for row in sample if (x := as_number(row[j])) is not None]
        named = names is not None and _TIME.fullmatch(names[j]) is not None
        dates = all(re.match(r"\d{4}-\d\d-\d\d", row[j]) for row in sample)
        return dates or (named and min(numbers, default=1e9) > 1e7)

    return list(filter(holds_times, range(len(sample[0]))))


def time_column(source: str, names: Names, sample: Sample, wanted: str) -> int:
    """The position of the column that is wanted, or with "" of the only one that holds times."""
    if wanted:
        return _position(source, wanted, names, len(sample[0]))
    found = _times(names, sample) or [
        j for j, name in enumerate(names or ()) if _TIME.fullmatch(name)
    ]
    if len(found) != 1:
        raise InputError(f"{source}: cannot tell which column holds the time. Give --time-column")
    return found[0]


def choose_columns(
    source: str, names: Names, sample: Sample, choice: Choice, ids_only: bool, time: int | None
) -> tuple[int, ...]:
    """The positions of the two ids and of the value, if there is one.

    `sample` is the first few rows as text, and is not empty.
    """
    count = len(sample[0])
    if choice is not None:
        chosen = tuple(_position(source, wanted, names, count) for wanted in choice)
        if len({*chosen, time}) <= len(chosen):
            raise InputError("the same column is chosen twice")
        return chosen

    return _guess(source, names, sample, ids_only, time)


def _guess(
    source: str, names: Names, sample: Sample, ids_only: bool, time: int | None
) -> tuple[int, ...]:
    """Follow the names, or else the order. Wherever two readings are likely, refuse."""
    count = len(sample[0])

    def refuse(why: str) -> InputError:
        return InputError(
            f"{source}: {why}. Choose with --columns ROW,COLUMN[,VALUE], by name or from 0; "
            "or if it is a dense table, give --layout table"
        )

    def label(*these: int) -> str:
        return " and ".join(f"column {names[j]!r}" if names else f"column {j}" for j in these)

    def numbers(j: int) -> list[float]:
        return [x for row in sample if (x := as_number(row[j])) is not None]

    def named(kind: re.Pattern[str]) -> list[int]:
        return [j for j, name in enumerate(names or ()) if kind.fullmatch(name.lstrip("#% "))]

    def like_a_timestamp(j: int) -> bool:
        days = all(re.fullmatch(r"(19|20)\d\d[01]\d[0-3]\d", row[j]) for row in sample)
        return days or min(numbers(j), default=0) > 3e8

    empty = [
        j for j in range(count) if not (names and names[j]) and not any(row[j] for row in sample)
    ]
    unused = {time, *empty, *(named(INDEX) if count > 2 else ())}
    value = [j for j in named(_VALUE) if count > 2]
    others = [j for j in range(count) if j not in unused and j not in value]
    free = [j for j in others if j not in _times(names, sample)]
    rows, columns = named(_ROW), named(_COLUMN)
    counted = len(sample) > 2 and numbers(0) == list(range(len(sample)))
    if counted and not names and count > 3 and numbers(3) and not like_a_timestamp(3):
        raise refuse("column 0 counts from 0, so it may be a data frame's index")
    if count == 2 and named(_VALUE):
        raise refuse(
            f"{label(named(_VALUE)[0])} is named as a value, which leaves one column of ids"
        )
    if len(rows) == len(columns) == 1:
        ids = rows + columns
    elif len(others) == 2:
        ids = others[::-1] if others[1] in rows and others[0] not in rows else others
    elif len(free) < 2:
        raise refuse("it needs two columns of ids")
    else:
        ids = free[:2]
        misplaced = {*rows, *columns} - {*ids} or ids[1] in rows
        counter = names and names[ids[0]].lower() == "id" and len(free) > 2
        if misplaced or counter or (ids != others[:2] and not value):
            raise refuse("cannot tell which two columns hold the ids")
    for j in ids:
        if 2 * sum(x % 1 > 0 for x in numbers(j)) > len(sample):
            raise refuse(f"{label(j)} holds fractions, which do not look like ids")
    if ids_only:
        return tuple(ids)
    rest = [j for j in free if j not in ids and not (names and names[j].lower() == "id")]
    rivals = value or [j for j in rest if numbers(j) and not like_a_timestamp(j)]
    if len(rivals) > 1 and not names and count <= _WIDEST:
        peaks = [max(map(abs, numbers(j)), default=0) for j in (*ids, *rivals)]
        rivals = rivals if max(peaks) <= 4 * min(peaks) else rivals[:1]  # a table's are alike
    if len(rivals) > 1:
        raise refuse(f"{label(*rivals[:2])} could each be the value")
    if not value and rest:
        value = [j := (rivals or rest)[0]]
        if (
            j != rest[0]
            or j < max(ids)
            or (names and re.search(r"(\b|_)id$|[a-z]I[dD]$", names[j]))
        ):
            raise refuse(f"cannot tell whether {label(j)} is the value")
        if len(sample) > 1 and not numbers(j):
            raise refuse(f"{label(j)} does not hold numbers, so it cannot be the value")
        if like_a_timestamp(j):
            raise refuse(f"{label(j)} looks like a timestamp rather than a value")
    return (*ids, *value)
