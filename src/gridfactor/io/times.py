"""Times, as numbers in the same order."""

import numpy as np

from gridfactor.io.forks import require_polars
from gridfactor.kernels.arrays import Array
from gridfactor.matrix.words import Words

_FORMS = "%Y-%m-%d", "%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%d %H:%M", "%Y-%m-%d %H:%M:%S%.f%#z"


def as_times(column: Array | Words) -> Array:
    """Numbers or ISO dates, as float64, with NaN for anything else."""
    if not isinstance(column, Words):
        return column.astype(np.float64)
    require_polars("reading dates")
    import polars as pl

    text = pl.Series(column.texts(), dtype=pl.String)
    times = text.cast(pl.Float64, strict=False)
    for form in _FORMS:
        if times.has_nulls():
            dates = text.str.replace("T", " ").str.to_datetime(form, strict=False)
            times = times.fill_null(dates.dt.epoch("us") / 1e6)
    return times.to_numpy()


def time_fault(column: Array | Words) -> tuple[int, str] | None:
    """The first element that is not a time."""
    for e in np.flatnonzero(~np.isfinite(as_times(column)))[:1].tolist():
        shown = column.texts()[e] if isinstance(column, Words) else float(column[e])
        return e, f"{shown!r} is not a time"
    return None
