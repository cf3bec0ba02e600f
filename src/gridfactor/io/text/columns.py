"""Telling which columns of a table are the row id, the column id and the value."""

import itertools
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
_WIDEST = 1000  # columns among which those of a list of entries are sought
FEW_COLUMNS = 8  # as a list of entries has; past that, such names may be words that a table counts
_TELLING = 10  # rows, among which an id of a list of entries is likely to repeat
GAPS = ("", "NA", "N/A", "n/a", "?", "nan", "NaN")  # ways to leave a cell of a table empty
THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


def is_entry_name(text: str) -> bool:
    """Whether people give this name to a column of ids or of values."""
    return any(kind.fullmatch(text.lstrip("#% ")) for kind in (_ROW, _COLUMN, _VALUE))


def side_named(text: str) -> int | None:
    """0 if people give this name to the rows' ids, such as users, and 1 if to the columns'."""
    return 0 if _ROW.fullmatch(text) else 1 if _COLUMN.fullmatch(text) else None


def is_column_name(text: str) -> bool:
    """Whether people give columns this name."""
    return is_entry_name(text) or _TIME.fullmatch(text) is not None


def are_named_as_entries(names: Sequence[str]) -> bool:
    """Whether a few columns are named as those of a list of entries are, one of ids among them."""
    if len(names) > FEW_COLUMNS:
        return False
    has_ids = any(kind.fullmatch(name) for name in names for kind in (_ROW, _COLUMN))
    return has_ids and sum(map(is_column_name, names)) > 1


def as_number(text: str) -> float | None:
    """The number in a field, whose decimal mark may be a comma."""
    try:
        return None if "_" in text else float(text.replace(",", "."))
    except ValueError:
        return None


def is_word(field: str) -> bool:
    """Whether a field is neither a number nor a gap."""
    return field not in GAPS and as_number(field) is None


def _position(source: str, wanted: str | int, names: Names, count: int) -> int:
    if names is not None and wanted in names:
        return list(names).index(str(wanted))
    if str(wanted).isdecimal() and int(wanted) < count:
        return int(wanted)
    have = f"0 to {count - 1}" + (
        f", named {', '.join(names[:50])}" if names else ", without names"
    )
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
    if count > _WIDEST:
        raise InputError(
            f"{source} has {count:,} columns. If it is a dense table, give --layout table; or else "
            "choose with --columns ROW,COLUMN[,VALUE], by name or from 0"
        )
    guess = _Guess(source, names, sample, time)
    ids = guess.ids()
    return (*ids,) if ids_only else (*ids, *guess.value(ids))


def _is_named_as_id(name: str) -> bool:
    return bool(re.search(r"(\b|_)(?i:id)$|[a-z]I[dD]$", name))


def names_the_rows(names: Sequence[str], column: Sequence[str]) -> bool:
    """Whether a table's first column holds ids, given the columns' names and its first fields."""
    corner = names[0]
    numbers = [as_number(field) for field in column]
    if 2 * sum(map(is_word, column)) > len(column):
        return True
    if INDEX.fullmatch(corner) or _is_named_as_id(corner):
        return True
    if is_word(corner) and len(names) > 1 and not any(map(is_word, names[1:])):
        return True
    if len(set(column)) < len(column):
        return False
    if _TIME.fullmatch(corner):
        known = [number for number in numbers if number is not None]
        return known == sorted(known)
    is_named = corner.lower().endswith(("id", "name"))
    is_named |= any(kind.fullmatch(corner) for kind in (_ROW, _COLUMN))
    return is_named and all(number is None or number.is_integer() for number in numbers)


class _Guess:
    """Follows the columns' names, or else their order. Where two readings are likely, refuses."""

    def __init__(self, source: str, names: Names, sample: Sample, time: int | None) -> None:
        self.source = source
        self.names = names
        self.sample = sample
        self.count = len(sample[0])
        self.empty = [
            j
            for j in range(self.count)
            if not (names and names[j]) and not any(row[j] for row in sample)
        ]
        self.index = [j for j in self._named(INDEX) if self.count > 2 and j not in self.empty]
        self.values = self._named(_VALUE) if self.count > 2 else []
        taken = {time, *self.empty, *self.index, *self.values}
        self.times = set(_times(names, sample))
        self.others = [j for j in range(self.count) if j not in taken]
        self.free = [j for j in self.others if j not in self.times]

    def _refusal(self, why: str) -> InputError:
        return InputError(
            f"{self.source}: {why}. Choose with --columns ROW,COLUMN[,VALUE], by name or from 0; "
            "or if it is a dense table, give --layout table"
        )

    def _label(self, *these: int) -> str:
        return " and ".join(
            f"column {self.names[j]!r}" if self.names else f"column {j}" for j in these
        )

    def _numbers(self, j: int) -> list[float]:
        return [x for row in self.sample if (x := as_number(row[j])) is not None]

    def _named(self, kind: re.Pattern[str]) -> list[int]:
        return [j for j, name in enumerate(self.names or ()) if kind.fullmatch(name.lstrip("#% "))]

    def _is_like_a_timestamp(self, j: int) -> bool:
        days = all(re.fullmatch(r"(19|20)\d\d[01]\d[0-3]\d", row[j]) for row in self.sample)
        return days or min(self._numbers(j), default=0) > 3e8

    def _check_not_a_table(self) -> None:
        """A table's rows have distinct names, and its columns' names say nothing of entries."""
        names = self.names
        sample = self.sample
        if not names:
            is_counted = len(sample) > 2 and self._numbers(0) == list(range(len(sample)))
            if (
                is_counted
                and self.count > 3
                and self._numbers(3)
                and not self._is_like_a_timestamp(3)
            ):
                raise self._refusal("column 0 counts from 0, so it may be a data frame's index")
        elif not any(is_entry_name(name) or _is_named_as_id(name) for name in names[1:]):
            if self.index:
                raise self._refusal("its first column may name the rows of a table")
            is_distinct = len({row[0] for row in sample}) == len(sample) >= _TELLING
            if is_distinct and self.count == 3 and self._numbers(1) and self._numbers(2):
                raise self._refusal(f"{self._label(0)} never repeats, as in a table")

    def ids(self) -> list[int]:
        """The columns of the row's id and of the column's."""
        others = self.others
        free = self.free
        self._check_not_a_table()
        if self.count == 2 and (values := self._named(_VALUE)):
            why = f"{self._label(values[0])} is named as a value, which leaves one column of ids"
            raise self._refusal(why)
        rows = self._named(_ROW)
        columns = self._named(_COLUMN)
        if len(rows) == len(columns) == 1:
            ids = rows + columns
        elif len(free) < 2:
            times = [j for j in others if j in self.times]
            why = f", and {self._label(*times)} holds times" if times else ""
            raise self._refusal(f"it needs two columns of ids{why}")
        elif len(others) == 2:
            ids = others[::-1] if others[1] in rows and others[0] not in rows else others
        else:
            ids = free[:2]
            misplaced = {*rows, *columns} - {*ids} or ids[1] in rows
            counter = self.names and self.names[ids[0]].lower() == "id" and len(free) > 2
            if misplaced or counter or (ids != others[:2] and not self.values):
                raise self._refusal("cannot tell which two columns hold the ids")
        for j in ids:
            numbers = self._numbers(j)
            fractions = sum(x % 1 > 0 for x in numbers)
            if 2 * fractions > len(self.sample) or (fractions and len(numbers) == len(self.sample)):
                raise self._refusal(f"{self._label(j)} holds fractions, which do not look like ids")
        return ids

    def value(self, ids: list[int]) -> list[int]:
        """The column of the value, if there is one."""
        names = self.names
        rest = [j for j in self.free if j not in ids and not (names and names[j].lower() == "id")]
        numeric = (j for j in rest if self._numbers(j) and not self._is_like_a_timestamp(j))
        rivals = self.values or list(itertools.islice(numeric, 2))
        if len(rivals) > 1:
            raise self._refusal(f"{self._label(*rivals[:2])} could each be the value")
        if self.values:
            return self.values
        if not rest:
            if not names and any(j > max(ids) for j in self.empty):
                raise self._refusal(f"{self._label(self.empty[-1])} is empty, where values may be")
            return []
        j = (rivals or rest)[0]
        if j != rest[0] or j < max(ids) or (names and _is_named_as_id(names[j])):
            raise self._refusal(f"cannot tell whether {self._label(j)} is the value")
        if len(self.sample) > 1 and not self._numbers(j):
            raise self._refusal(
                f"{self._label(j)} does not hold numbers, so it cannot be the value"
            )
        if self._is_like_a_timestamp(j):
            raise self._refusal(f"{self._label(j)} looks like a timestamp rather than a value")
        return [j]
