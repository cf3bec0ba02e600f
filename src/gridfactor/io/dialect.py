"""Working out from its first lines how a delimited file is laid out."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from gridfactor.errors import InputError
from gridfactor.io.columns import THOUSANDS, as_number, is_column_name
from gridfactor.io.files import PathLike, open_bytes

LONGEST_LINE = 1 << 20
SEPARATORS = {"\t": "tab", ";": "semicolon", ",": "comma", "::": "::", "|": "bar", " ": "space"}
_SAMPLE = 1000  # lines
_COMMENT = re.compile(r"[#%]([#%\s]|$)")


@dataclass(frozen=True)
class Dialect:
    """The records start at byte `start`, and have `fields` fields each."""

    separator: str
    fields: int
    start: int
    quoted: bool = False
    newline: bytes = b"\n"
    decimal_comma: bool = False
    header: list[str] | None = None  # passed over where files that were joined repeat it

    @property
    def mark(self) -> str:
        """The one character between fields after `tidy`."""
        return "\x1f" if self.separator == "::" else self.separator

    def is_doubtful(self, line: str) -> bool:
        """Whether a line that starts as a comment does could also be a record with a value."""
        if self.separator == " " or not _COMMENT.match(line):
            return False
        first, *rest = line.lstrip("#%").split(self.separator)
        return (
            len(rest) + 1 == self.fields > 2
            and as_number(first) is None
            and as_number(rest[1]) is not None
        )

    def tidy(self, text: bytes) -> bytes:
        """The same lines with a single character between fields."""
        if self.separator == "::":
            return text.replace(b"::", b"\x1f")
        if self.separator == " " and not (self.quoted and b'"' in text):
            text = text.replace(b"\t", b" ").replace(b"\r", b"")
            while b"  " in text:
                text = text.replace(b"  ", b" ")
            return text.replace(b" \n", b"\n").replace(b"\n ", b"\n").strip(b" ")
        return text

    def records(self, lines: Sequence[str]) -> Iterator[tuple[int, list[str] | None]]:
        """Each record's first line and trimmed fields, or None for fields if its quotes are broken.

        Blank lines and comments are passed over. `#python,3,1` is a record, `# python` is not.
        """
        if self.separator == "::":
            lines = [line.replace("::", self.mark) for line in lines]
        elif self.separator == " ":
            lines = [line.replace("\t", " ").strip() + "\n" for line in lines]
        taken, at_start, first = 0, True, 0

        def feed() -> Iterator[str]:
            nonlocal taken, at_start, first
            for taken, line in enumerate(lines):
                if not (at_start and _COMMENT.match(line)):
                    first, at_start = taken if at_start else first, False
                    yield line

        quoting: Any = csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE
        reader = csv.reader(
            feed(), delimiter=self.mark, quoting=quoting, skipinitialspace=True, strict=True
        )
        try:
            for raw in reader:
                at_start, row = True, [field.strip() for field in raw]
                if (
                    any(row)
                    and row != self.header
                    and (len(row) == self.fields or lines[first][0] not in "#%")
                ):
                    yield first, row
        except csv.Error:
            yield first, None


def head(path: PathLike, count: int = _SAMPLE) -> list[str]:
    """The file's first lines, until `count` of them are not comments. Line ends are kept."""
    lines: list[str] = []
    with io.TextIOWrapper(open_bytes(path), "utf-8", "surrogateescape", newline="") as file:
        while count and (line := file.readline(LONGEST_LINE)):
            if "\0" in line:
                raise InputError(
                    f"{path} is not UTF-8 text, nor a binary format that can be told by its "
                    "contents. Give --encoding utf-16, or --layout planc, if it is that"
                )
            if len(line) == LONGEST_LINE:
                raise InputError(
                    f"{path}, line {len(lines) + 1}: longer than {LONGEST_LINE} characters"
                )
            lines.append(line)
            count -= bool(line.strip()) and not _COMMENT.match(line)
    return lines


def start_of(lines: Sequence[str], number: int) -> int:
    """The byte at which a line of `head` begins."""
    return len("".join(lines[:number]).encode("utf-8", "surrogateescape"))


def newline_of(lines: Sequence[str]) -> bytes:
    """The byte that ends lines."""
    ends = {line[-1:] for line in lines}
    return b"\r" if "\r" in ends and "\n" not in ends else b"\n"


def _best_split(path: PathLike, lines: list[str]) -> Dialect:
    """The separator that gives the most lines one number of fields."""
    lines = [line.lstrip("#%") for line in lines if not _COMMENT.match(line)][:200]
    best, most = None, 0
    for separator in SEPARATORS:
        dialect = Dialect(separator, 0, 0, quoted=separator != "::")
        rows = [row for _, row in dialect.records(lines)]
        if separator in "\t " and None in rows:
            # Programs that write tabs often do not quote, and a title may start with a quote.
            plain = replace(dialect, quoted=False)
            unquoted = [row for _, row in plain.records(lines)]
            if len({len(row or ()) for row in unquoted}) == 1:
                dialect, rows = plain, unquoted
        # A first field that is several numbers means that blanks separate, whatever else is there.
        sizes = Counter(
            len(row)
            for row in reversed(rows)
            if row and len(row) > 1 and not re.fullmatch(r"\d+(\s+\d+)+", row[0])
        )
        if sizes and sizes.most_common(1)[0][1] > most:
            fields, most = sizes.most_common(1)[0]
            best = replace(dialect, fields=fields)
    if best is None:
        raise InputError(
            f"{path}: no line has two fields. Entries are a row id, a column id and perhaps a "
            "value, separated by commas, tabs, semicolons or spaces"
        )
    return best


def _is_header(first: list[str], rest: list[list[str]]) -> bool | None:
    """Whether `first` names the columns of the rows under it, or None if that cannot be told."""
    columns = list(zip(*rest, strict=True))
    numeric = [
        first[j]
        for j, column in enumerate(columns)
        if 10 * sum(as_number(field) is not None for field in column) >= 9 * len(column)
    ]
    if first[0] == "" and first[1:] == [str(j) for j in range(len(first) - 1)]:
        return True  # a data frame whose columns have no names
    # A first entry may lack its value, or have an id such as an ISBN that ends in X.
    if (
        numeric
        and first[0]
        and all(as_number(f) is not None or re.fullmatch(r"|NA|\d{4}.*", f) for f in numeric)
    ):
        return False
    recurs = any(field and field in column for field, column in zip(first, columns, strict=False))
    if sum(map(is_column_name, first)) > recurs:
        return True

    def shape(field: str) -> str:
        return re.sub(r"\d+", "0", field)

    if any(f and shape(f) in map(shape, column) for f, column in zip(first, columns, strict=False)):
        return False
    if numeric or not rest:
        return bool(rest)
    has_digits = ["0" in shape(field) for field in first]
    for digits, column in zip(has_digits, columns, strict=True):
        if not digits and all("0" in shape(field) for field in column):
            return True
    return False if all(has_digits) else None


def _omits_row_names(above: list[list[str]], first: list[str], rest: list[list[str]]) -> bool:
    """Whether the line above `first` names every column but the first, as R writes a table."""
    if not above or not len(above[-1]) == len(first) - 1 > 1 or _is_header(first, rest):
        return False
    numbered = all(row[0].isdecimal() for row in rest) and len({row[0] for row in rest}) == len(
        rest
    )
    return numbered and any(map(is_column_name, above[-1]))


def _is_over_names(first: list[str], second: list[str]) -> bool:
    """Whether `first` is a row of words over the row that names the columns."""
    words = all(as_number(field) is None for field in first + second)
    return words and sum(map(is_column_name, second)) > max(1, sum(map(is_column_name, first)))


def sniff(path: PathLike, header: bool | None) -> tuple[Dialect, list[str] | None, list[list[str]]]:
    """The dialect, the columns' names if they have any, and the first records."""
    stored = head(path)
    lines = [line.lstrip("\ufeff") for line in stored]
    if not any(line.strip() and not _COMMENT.match(line) for line in lines):
        raise InputError(f"{path} is empty: it has no entries")
    dialect = _best_split(path, lines)
    records = [(number, row) for number, row in dialect.records(lines) if row]
    whole = [
        (n, row) for n, row in records if len(row) == dialect.fields and sum(map(bool, row)) > 1
    ]
    if not whole:
        raise InputError(f"{path}, line {records[0][0] + 1}: an id is missing")
    while header is not False and len(whole) > 2 and _is_over_names(whole[0][1], whole[1][1]):
        del whole[0]
    (top, first), rest = whole[0], [row for _, row in whole[1:]]
    above = [row for number, row in records if number < top]
    names = None
    if header is not False and _omits_row_names(above, first, rest):
        names, rest, begin = ["", *above[-1]], [first, *rest], top
    elif header is None and (header := _is_header(first, rest)) is None:
        raise InputError(
            f"{path}, line {top + 1}: cannot tell whether {dialect.separator.join(first)!r} names "
            "the columns or is an entry. Give --header or --no-header"
        )
    elif header:  # whatever stands above the names is a title
        below = [number for number, _ in dialect.records(lines) if number > top]
        if not below:
            raise InputError(f"{path} is empty: it has a header and no entries")
        names, begin = first, below[0]
        rest = [row for row in rest if row != names] or [["1"] * len(first)]
    else:
        titled = (
            len(above) == 1
            and not any(above[0][1:])
            and as_number(above[0][0]) is None
            and records[0][0] + 1 < top
        )
        rest, begin = [first, *rest], top if titled else records[0][0]
    start = start_of(stored, begin) + 3 * stored[begin].startswith("\ufeff")
    return replace(dialect, start=start, newline=newline_of(lines), header=names), names, rest


def sniff_table(path: PathLike) -> tuple[Dialect, list[tuple[int, list[str]]]]:
    """The dialect of a dense table, and its first records below any title, each with its byte."""
    stored = head(path, 50)
    lines = [line.lstrip("\ufeff") for line in stored]
    dialect = replace(_best_split(path, lines), newline=newline_of(lines))
    rows = [
        (start_of(stored, n) + 3 * (stored[n] != lines[n]), row)
        for n, row in dialect.records(lines)
        if row
    ]
    while len(rows) > 1 and not any(rows[0][1][1:]) and as_number(rows[0][1][0]) is None:
        del rows[0]
    return dialect, rows


def with_decimal_mark(dialect: Dialect, values: list[str]) -> Dialect:
    """The dialect, with a decimal comma if some value can only be read so."""
    comma = dialect.separator != "," and any(
        "," in v and not THOUSANDS.fullmatch(v) for v in values
    )
    return replace(dialect, decimal_comma=comma)
