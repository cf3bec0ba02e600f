"""The apostrophe that keeps a spreadsheet from running text in our CSV files, and its removal."""

import re

# A spreadsheet runs what starts like this, unless it is a plain number. Text that already has
# apostrophes before that gets one more, so that no two ids are written alike.
RISKY = r"^'*(?:\s*[=+\-@]|[\t\r])"
NEGATIVE = r"^-\d+$"

_RISKY = re.compile(RISKY)
_NEGATIVE = re.compile(NEGATIVE)


def is_bare(text: str) -> bool:
    """Whether this is risky text without an apostrophe, which we never write."""
    return not text.startswith("'") and bool(_RISKY.match(text)) and not _NEGATIVE.match(text)


def unguarded(text: str) -> str:
    """The id that we write as this text."""
    return text[1:] if text.startswith("'") and _RISKY.match(text) else text
