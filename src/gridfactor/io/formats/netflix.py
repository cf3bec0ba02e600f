"""The Netflix Prize's files: a line `MOVIE:`, and under it a line for each of its users."""

import re
from typing import TYPE_CHECKING

from gridfactor.errors import InputError
from gridfactor.io.collect import Collector
from gridfactor.io.forks import require_polars
from gridfactor.io.formats.blocks import Block, own_blocks
from gridfactor.io.formats.found import Found
from gridfactor.io.request import Request
from gridfactor.matrix.source import Entries

if TYPE_CHECKING:
    import polars as pl

_DATE = r"\d{4}-\d\d-\d\d"
# The lines of the training set, of qualifying.txt and of probe.txt.
_FORMS = {
    rf"\d+,[\d.]+,{_DATE}": ["user", "rating", "date"],
    rf"\d+,{_DATE}": ["user", "date"],
    r"\d+": ["user"],
}
_DAY = 86_400  # seconds


def _form(found: Found) -> str | None:
    if len(found.lines) < 2 or not re.fullmatch(r"\d+:", found.lines[0]):
        return None
    return next((form for form in _FORMS if re.fullmatch(form, found.lines[1])), None)


def _before_last_movie(text: bytes) -> int:
    return text.rfind(b"\n", 0, max(text.rfind(b":"), 0)) + 1


def _parse(block: Block, form: str, is_timed: bool) -> pl.DataFrame:
    """The movie, the user, and any rating and date (in seconds) of each entry."""
    import polars as pl

    fields = _FORMS[form]
    line = pl.col("line")
    is_movie = line.str.ends_with(":")
    columns = {
        "user": pl.col("user").cast(pl.Int64, strict=False),
        "rating": pl.col("rating").cast(pl.Float64, strict=False),
        "date": pl.col("date").str.to_date("%Y-%m-%d", strict=False).cast(pl.Float64) * _DAY,
    }
    wanted = [columns[field] for field in fields if is_timed or field != "date"]
    frame = (
        block.lines()
        .with_columns(
            movie=pl.when(is_movie).then(line.str.head(-1).cast(pl.Int64, strict=False)),
            is_whole=line.str.contains(f"^{form}$"),
        )
        .with_columns(is_entry=pl.col("movie").is_null(), movie=pl.col("movie").forward_fill())
        .filter("is_entry", line != "")
        .with_columns(line.str.splitn(",", len(fields)).struct.rename_fields(fields))
        .unnest("line")
        .select("number", "is_whole", "movie", *wanted)
        .collect()
    )
    faults = frame.filter(~pl.col("is_whole") | pl.any_horizontal(pl.all().is_null()))
    if faults.height:
        expected = ",".join(fields).upper()
        raise block.fault(
            faults["number"][0], f"expected Netflix's MOVIE: or, under it, {expected}"
        )
    return frame


def recognises(found: Found) -> bool:
    return _form(found) is not None


def read(found: Found, request: Request) -> Entries:
    """Users as rows. Each rank parses its own blocks, which begin with a movie."""
    require_polars("reading Netflix's files")
    import polars as pl

    from gridfactor.io import frames

    form = _form(found) or ""
    has_values = "rating" in _FORMS[form] and not request.ids_only
    is_timed = request.time_column is not None
    collector = Collector(request)
    with frames.scanning(found.name, request):
        request.allow("a Netflix Prize file", "encoding", timed="date" in _FORMS[form])
        if request.time_column not in (None, "", "date"):
            raise InputError(f"{found.name} has no column {request.time_column!r}, only 'date'")
        paths = found.text_files()
        # A line has under 24 bytes.
        request.reserve(found.name, sum(part.stat().st_size for part in found.parts) / 24)
        for blocks in own_blocks(paths, request.world, _before_last_movie):
            parsed = [_parse(block, form, is_timed) for block in blocks]
            for block, frame in zip(blocks, parsed, strict=True):
                if has_values and (fault := request.rule.first_fault(frame["rating"].to_numpy())):
                    raise block.fault(frame["number"][fault[0]], fault[1])
            frame = pl.concat(parsed)
            collector.add(
                frame["user"].to_numpy(),
                frame["movie"].to_numpy(),
                frame["rating"].to_numpy() if has_values else None,
                frame["date"].to_numpy() if is_timed else None,
            )
    columns: list[str | int] = ["user", "movie", "rating"] if has_values else ["user", "movie"]
    return collector.entries(found.name, format="netflix", columns=columns, parts=len(paths))
