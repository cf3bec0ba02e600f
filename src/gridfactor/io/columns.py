"""Telling which columns of a table are the row id, the column id and the value."""

import re
from collections.abc import Sequence

from gridfactor.errors import InputError

Choice = Sequence[str | int] | None


def _names(*words: str) -> re.Pattern[str]:
    return re.compile(rf"(?:{'|'.join(words)})s?[ _.-]?(?:id|idx|index|name|key)?", re.IGNORECASE)


_ROW = _names("user", "u", "customer", "reviewer", "visitor", "member", "session", "row")
_COLUMN = _names(
    "item",
    "movie",
    "film",
    "artist",
    "product",
    "song",
    "track",
    "book",
    "isbn",
    "asin",
    "game",
    "business",
    "col",
    "column",
)
_VALUE = _names(
    r"(?:\w+[ _-])?rating",
    "value",
    "weight",
    r"(?:\w+[ _-]?)?count",
    "play",
    "score",
    "star",
    "quantity",
    "click",
    "overall",
    "confidence",
)
_VERTEX = _names(
    "source", "target", "src", "dst", "from", "to", r"node[ _]?\d?", "fromnode", "tonode"
)
_TIME = re.compile(r".*(time|date|stamp).*|ts|.*_at", re.IGNORECASE)
_INDEX = re.compile(r"|index|Unnamed: 0(\.\d+)?")
THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_WIDEST = 8  # columns in a file of triples, unless they are named or chosen


def is_column_name(text: str) -> bool:
    """Whether people give columns this name."""
    return any(
        kind.fullmatch(text.lstrip("#% ")) for kind in (_ROW, _COLUMN, _VALUE, _VERTEX, _TIME)
    )


def as_number(text: str) -> float | None:
    """The number in a field, whose decimal mark may be a comma."""
    try:
        return None if "_" in text else float(text.replace(",", "."))
    except ValueError:
        return None


def _position(source: str, wanted: str | int, names: Sequence[str] | None, count: int) -> int:
    if names is not None and wanted in names:
        return list(names).index(str(wanted))
    if str(wanted).isdecimal() and int(wanted) < count:
        return int(wanted)
    have = f"0 to {count - 1}" + (f", named {', '.join(names)}" if names else ", without names")
    raise InputError(f"{source} has no column {wanted!r}: its columns are {have}")


def choose_columns(
    source: str, names: Sequence[str] | None, sample: Sequence[Sequence[str]], choice: Choice
) -> tuple[int, ...]:
    """The positions of the two ids and of the value, if there is one.

    `sample` is the first few rows as text, and is not empty.
    """
    count = len(sample[0])
    if choice is not None:
        chosen = tuple(_position(source, wanted, names, count) for wanted in choice)
        if len(set(chosen)) < len(chosen):
            raise InputError("columns names the same column twice")
        return chosen

    def refuse(why: str) -> InputError:
        return InputError(
            f"{source}: {why}. Choose with --columns ROW,COLUMN[,VALUE], by name or from 0"
        )

    def label(j: int) -> str:
        return f"column {names[j]!r}" if names else f"column {j}"

    def numbers(j: int) -> list[float]:
        return [x for row in sample if (x := as_number(row[j])) is not None]

    def named(kind: re.Pattern[str]) -> list[int]:
        return [j for j, name in enumerate(names or ()) if kind.fullmatch(name.lstrip("#% "))]

    def is_time(j: int) -> bool:
        dates = all(re.match(r"\d{4}-\d\d-\d\d", row[j]) for row in sample)
        return dates or (j in named(_TIME) and min(numbers(j), default=1e9) > 1e7)

    free = [j for j in range(count) if not is_time(j) and (count == 2 or j not in named(_INDEX))]
    ids, value = named(_ROW) + named(_COLUMN), named(_VALUE)
    if len(named(_ROW)) != 1 or len(named(_COLUMN)) != 1:
        if count > _WIDEST and not value:
            raise refuse(f"with {count} columns it looks like a table, not a list of entries")
        ids = [j for j in free if j not in value or len(free) == 2][:2]
    if len(ids) < 2:
        raise refuse("it needs two columns of ids")
    for j in ids:
        if 2 * sum(x % 1 > 0 for x in numbers(j)) > len(sample):
            raise refuse(f"{label(j)} holds fractions, which do not look like ids")
    value = [j for j in value if j not in ids]
    if len(value) > 1:
        raise refuse(f"{' and '.join(map(label, value))} could each be the value")
    rest = [j for j in free if j not in ids]
    if not value and rest:
        if names and len(others := [j for j in rest if numbers(j)]) > 1:
            raise refuse(f"{' and '.join(map(label, others))} could each be the value")
        value = rest[:1]
        if names and (re.search(r"(\b|_)id$|[a-z](Id|ID)$", names[rest[0]]) or rest[0] < max(ids)):
            raise refuse(f"{label(rest[0])} may be another id rather than the value")
        if len(sample) > 1 and not numbers(rest[0]):
            raise refuse(f"{label(rest[0])} does not hold numbers, so it cannot be the value")
        if numbers(rest[0]) and all(x > 3e8 and x % 1 == 0 for x in numbers(rest[0])):
            raise refuse(f"{label(rest[0])} looks like a timestamp rather than a value")
    return (*ids, *value)
