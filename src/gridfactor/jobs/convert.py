"""Writing an input in the form that loads fastest."""

from collections.abc import Mapping
from dataclasses import dataclass

from gridfactor.grid.grid import Grid
from gridfactor.grid.group import Comm
from gridfactor.io.root import check_output
from gridfactor.io.store import converted
from gridfactor.io.store.summary import Summary
from gridfactor.jobs.problem import read_any
from gridfactor.jobs.session import session
from gridfactor.matrix.table import Table
from gridfactor.options.shared import Inputs, Options


@dataclass(frozen=True, kw_only=True)
class _Conversion(Options):
    """Every option for reading is offered."""

    name = "convert"
    inputs = Inputs(is_feedback=True)


def convert(
    data: str, output: str, reading: Mapping[str, object], comm: Comm, threads: int | None
) -> Summary:
    """Read `data` in float64 and write it out. Returns what it held. Collective."""
    timed = {"holdout": 0.5, "holdout_by": "time"} if reading["time_column"] else {}
    options = _Conversion.parse(
        {**reading, **timed, "dtype": "float64"}, lambda option: option.flag
    )
    with session(comm, threads) as (world, pool), Grid.open(world, pool, (world.size, 1)) as grid:
        check_output(world, output, data)
        source = read_any(world, pool, data, options)
        if isinstance(source, Table) and source.has_gaps(world):
            source = source.entries(world, keep_zeros=True, skip_nan=True)
            source.read_as["gaps"] = True
        count = converted.write(grid, source, output)
    return {
        "output": output,
        "read_as": source.read_as,
        "shape": list(source.shape),
        "entries": count,
    }
