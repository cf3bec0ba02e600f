"""How a delimited file is written, and splitting its lines into records."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gridfactor.errors import InputError
from gridfactor.io.files import PathLike, open_bytes
from gridfactor.io.text.columns import as_number, is_column_name

LONGEST_LINE = 1 << 24
SEPARATORS = {"\t": "tab", ";": "semicolon", ",": "comma", "::": "::", "|": "bar", " ": "space"}
COMMENT = re.compile(r"[#%]([#%\s]|$)")
DOUBTFUL = "this could be a comment or an entry: remove it, or quote its first field"
NOT_UTF8 = "the text is not UTF-8; give its --encoding, such as cp1252 for Windows"

_SAMPLE = 1000  # lines
_SAMPLE_SIZE = 1 << 18  # characters, past which three lines are enough
_BOM = "\ufeff"


def is_comment(line: str, row: list[str], fields: int) -> bool:
    """`# python` is a comment. `#python,3,1` is one only if it has the wrong number of fields."""
    return bool(COMMENT.match(line)) or (line[0] in "#%" and len(row) != fields)


@dataclass(frozen=True)
class Dialect:
    """The records start at byte `start`, and have `fields` fields each.

    A quote within quotes is doubled, or with `escaped` may follow a backslash.
    """

    separator: str
    fields: int = 0
    start: int = 0
    quoted: bool = False
    escaped: bool = False
    decimal_comma: bool = False
    header: list[str] | None = None  # passed over where files that were joined repeat it

    @classmethod
    def fitting(
        cls, separator: str, lines: Sequence[str]
    ) -> tuple[Dialect, list[list[str] | None]]:
        """The first way of quoting under which the lines are whole records, and those records."""
        usual = cls(separator, quoted=separator != "::")
        rows = [row for _, row in usual.records(lines)]
        if None not in rows:
            return usual, rows
        escaped = cls(separator, quoted=True, escaped=True)
        if None not in (others := [row for _, row in escaped.records(lines)]):
            return escaped, others
        # Programs that write tabs often do not quote, and a title may start with a quote.
        others = [row for _, row in cls(separator).records(lines)]
        if separator in "\t |" and len({len(row or ()) for row in others}) == 1:
            return cls(separator), others
        return usual, rows

    @property
    def syntax(self) -> tuple[int, bool, bool, bool, int]:
        """The dialect as `kernels.text` takes it."""
        mark = ord("," if self.decimal_comma else ".")
        return ord(self.separator[0]), self.separator == "::", self.quoted, self.escaped, mark

    def is_doubtful(self, line: str) -> bool:
        """Whether a line that starts as a comment does could also be a record.

        It could not if it names columns, or is an entry that someone has switched off.
        """
        first, *rest = (field.strip() for field in line.lstrip("#%").split(self.separator))
        if self.separator == " " or len(rest) + 1 != self.fields or as_number(first) is not None:
            return False
        if self.fields == 2:
            return bool(rest[0]) and not (is_column_name(first) and is_column_name(rest[0]))
        return any(as_number(field) is not None for field in rest[1:])

    def _with_doubled_quotes(self, lines: Sequence[str]) -> list[str]:
        def unescaped(field: re.Match[str]) -> str:
            return re.sub(r'\\([\\"])', lambda pair: pair[1].replace('"', '""'), field[0])

        in_quotes = rf'(?<![^{self.separator}\r\n]) *"(?:[^"\\]|\\.|"")*+"'
        text = re.sub(in_quotes, unescaped, "".join(lines), flags=re.DOTALL)
        return io.StringIO(text, newline="").readlines()

    def records(
        self, lines: Sequence[str], comments: bool = False
    ) -> Iterator[tuple[int, list[str] | None]]:
        """Each record's first line and trimmed fields, or None for fields if its quotes are broken.

        Blank lines and the header are passed over, and so are comments unless they are asked for.
        """
        delimiter = self.separator
        if self.escaped:
            lines = self._with_doubled_quotes(lines)
        if delimiter == "::":
            delimiter = "\x1f"
            lines = [line.replace("::", delimiter) for line in lines]
        elif delimiter == " ":
            lines = [line.replace("\t", " ").strip() + "\n" for line in lines]
        at_start = True
        first = 0

        def feed() -> Iterator[str]:
            nonlocal at_start, first
            for number, line in enumerate(lines):
                if at_start:
                    first = number
                    at_start = False
                    line = "#" if COMMENT.match(line) else line  # its quotes mean nothing
                yield line

        reader = csv.reader(
            feed(),
            delimiter=delimiter,
            quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE,
            skipinitialspace=True,
            strict=True,
        )
        try:
            for raw in reader:
                at_start = True
                row = [field.strip() for field in raw]
                if not any(row) or row == self.header:
                    continue
                if comments or not is_comment(lines[first], row, self.fields):
                    yield first, row
        except csv.Error:
            yield first, None


@dataclass(frozen=True)
class Head:
    """A file's first lines, with their ends and without a byte order mark."""

    lines: list[str]
    has_bom: bool

    @classmethod
    def of(cls, path: PathLike, count: int = _SAMPLE) -> Head:
        """Read until `count` lines are not comments, or fewer if they are very long."""
        lines: list[str] = []
        records = 0
        size = 0
        with (
            open_bytes(path) as raw,
            io.TextIOWrapper(raw, "utf-8", "surrogateescape", newline="") as file,
        ):
            while records < (count if size < _SAMPLE_SIZE else min(count, 3)):
                if not (line := file.readline(LONGEST_LINE)):
                    break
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
                if line.strip() and not COMMENT.match(line):
                    records += 1
                    size += len(line)
        has_bom = bool(lines) and lines[0].startswith(_BOM)
        lines[:1] = [line.removeprefix(_BOM) for line in lines[:1]]
        return cls(lines, has_bom)

    def start_of(self, number: int) -> int:
        """The byte at which a line begins."""
        before = "".join([_BOM if self.has_bom else "", *self.lines[:number]])
        return len(before.encode("utf-8", "surrogateescape"))


def all_lines(path: PathLike) -> list[str]:
    """The lines of a small file or a pipe, up to the last that is not blank."""
    with open_bytes(path) as file:
        raw = file.read()
    try:
        text = raw.decode("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise InputError(f"{path}: {NOT_UTF8}")
    return io.StringIO(text.rstrip(), newline="").readlines()
