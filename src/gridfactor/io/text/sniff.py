"""Working out from its first lines how a delimited file is laid out."""

import re
from collections import Counter
from dataclasses import replace

from gridfactor.errors import EmptyInput, InputError
from gridfactor.io.files import PathLike
from gridfactor.io.text.columns import THOUSANDS, as_number, is_column_name
from gridfactor.io.text.dialect import COMMENT, DOUBTFUL, SEPARATORS, Dialect, Head


def _best_split(path: PathLike, lines: list[str]) -> Dialect:
    """The separator that gives the most lines one number of fields."""
    lines = [line.lstrip("#%") for line in lines if not COMMENT.match(line)]
    best = None
    most = 0
    for separator in SEPARATORS:
        if not any(separator in line for line in lines) and separator != " ":
            continue
        dialect, rows = Dialect.fitting(separator, lines[:200])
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
    if sum(map(is_column_name, first)) > (1 if recurs else 0):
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


def check_leading_comments(
    path: PathLike, dialect: Dialect, lines: list[str], sample: list[list[str]]
) -> None:
    """Refuse a comment above the first entry whose second field is like those of the entries."""
    seconds = {row[1] for row in sample}
    are_numbers = all(as_number(field) is not None for field in seconds)
    for number, line in enumerate(lines):
        if COMMENT.match(line) and dialect.is_doubtful(line):
            second = line.split(dialect.separator)[1].strip()
            if second in seconds or (are_numbers and as_number(second) is not None):
                raise InputError(f"{path}, line {number + 1}: {DOUBTFUL}")


def sniff(path: PathLike, header: bool | None) -> tuple[Dialect, list[list[str]]]:
    """The dialect of a list of entries, with the columns' names if any, and the first records."""
    head = Head.of(path)
    lines = head.lines
    if not any(line.strip() and not COMMENT.match(line) for line in lines):
        raise EmptyInput(f"{path} is empty: it has no entries")
    dialect = _best_split(path, lines)
    records = [(number, row) for number, row in dialect.records(lines) if row]
    whole = [
        (n, row) for n, row in records if len(row) == dialect.fields and sum(map(bool, row)) > 1
    ]
    if not whole:
        raise InputError(f"{path}, line {records[0][0] + 1}: an id is missing")
    while header is not False and len(whole) > 2 and _is_over_names(whole[0][1], whole[1][1]):
        del whole[0]
    top, first = whole[0]
    rest = [row for _, row in whole[1:]]
    above = [row for number, row in records if number < top]
    names = None
    if header is not False and _omits_row_names(above, first, rest):
        names = ["", *above[-1]]
        rest = [first, *rest]
        begin = top
    elif header is None and (header := _is_header(first, rest)) is None:
        raise InputError(
            f"{path}, line {top + 1}: cannot tell whether {dialect.separator.join(first)[:200]!r} "
            "names the columns or is an entry. Give --header or --no-header"
        )
    elif header:  # whatever stands above the names is a title
        below = [number for number, _ in dialect.records(lines, comments=True) if number > top]
        if not any(number > top for number, _ in dialect.records(lines)):
            raise EmptyInput(f"{path} is empty: it has a header and no entries")
        names = first
        begin = below[0]
        rest = [row for row in rest if row != names] or [["1"] * len(first)]
    else:
        titled = (
            len(above) == 1
            and not any(above[0][1:])
            and as_number(above[0][0]) is None
            and records[0][0] + 1 < top
        )
        rest = [first, *rest]
        begin = top if titled else records[0][0]
        check_leading_comments(path, dialect, lines[:begin], rest)
    return replace(dialect, start=head.start_of(begin), header=names), rest


def sniff_table(path: PathLike) -> tuple[Dialect, list[tuple[int, list[str]]]]:
    """The dialect of a dense table, and its first records below any title, each with its byte."""
    head = Head.of(path, 50)
    dialect = _best_split(path, head.lines)
    rows = [(head.start_of(n), row) for n, row in dialect.records(head.lines) if row]
    for number, line in enumerate(head.lines):
        is_leading = len(rows) < 2 or head.start_of(number) < rows[1][0]
        if is_leading and COMMENT.match(line) and dialect.is_doubtful(line):
            raise InputError(f"{path}, line {number + 1}: {DOUBTFUL}")
    while len(rows) > 1 and not any(rows[0][1][1:]) and as_number(rows[0][1][0]) is None:
        del rows[0]
    return dialect, rows


def with_decimal_mark(dialect: Dialect, values: list[str]) -> Dialect:
    """The dialect, with a decimal comma if some value can only be read so."""
    comma = dialect.separator != "," and any(
        "," in v and not THOUSANDS.fullmatch(v) for v in values
    )
    return replace(dialect, decimal_comma=comma)
