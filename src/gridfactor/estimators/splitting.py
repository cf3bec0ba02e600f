"""`split`, for programs."""

import polars as pl

from gridfactor.grid.group import Comm
from gridfactor.io.tables import stacked
from gridfactor.jobs import split as job
from gridfactor.options.splitting import Splitting


def split(
    data: object,
    by: str = "random",
    *,
    share: float | None = None,
    last: int | None = None,
    seed: int = 0,
    comm: Comm = None,
    **reading: object,
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The entries of a file or a frame as two frames, to train on and to test on.

    By "random" a `share` of the pairs is tested on, by "time" the latest `share` of the entries,
    and by "user" the `last` entries of each. With `comm` it is collective, and rank 0 gets them.
    """
    given = {"by": by, "share": share, "last": last, "seed": seed, **reading}
    with job.split(data, Splitting.of(given, lambda option: option.name), comm) as (train, test):
        return stacked(train), stacked(test)
