"""From an input to a matrix on a grid."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gridfactor.errors import InputError
from gridfactor.grid.cost import cheapest_grid
from gridfactor.grid.grid import Grid, Shape, check_shape
from gridfactor.grid.group import Group
from gridfactor.grid.team import Team
from gridfactor.io.read import read
from gridfactor.io.request import Request
from gridfactor.jobs.options import Options
from gridfactor.jobs.recipes import Recipe
from gridfactor.matrix.dense import DenseMatrix
from gridfactor.matrix.graph import undirected
from gridfactor.matrix.operator import StoredMatrix
from gridfactor.matrix.source import Entries, ValueRule
from gridfactor.matrix.sparse import distribute
from gridfactor.matrix.table import Table


@dataclass
class Problem:
    """A matrix on its grid, its source (emptied of entries), and what was done to the input."""

    matrix: StoredMatrix
    source: Entries | Table
    changes: dict[str, Any]


def _given_grid(options: Options) -> Shape | None:
    if options["grid"] is None:
        return None
    rows, columns = map(int, options["grid"].split("x"))
    return rows, columns


def read_source(
    world: Group, team: Team, data: Any, recipe: Recipe, options: Options, **asked: Any
) -> Entries | Table:
    """Read the input as this model takes it. `asked` is more of a `Request`. Collective."""
    if shape := _given_grid(options):
        check_shape(shape, world.size)
    floor = options["min_value"]
    negatives_go = floor is not None and floor >= 0
    rule = ValueRule(np.dtype(options["dtype"]), not (recipe.signed or negatives_go))
    asked.setdefault("triples", "feedback" in options)
    asked |= {name: options[name] for name in ("columns", "header", "dataset")}
    if options.get("holdout_by") == "time":
        asked["time_column"] = options["time_column"] or ""
    with world.clock("read"):
        source = read(data, Request(world, team, rule, recipe.graph, **asked))
        if (
            recipe.ratings
            and len(source.understood.get("columns", "rcv")) < 3
            and "ids_only" not in asked
        ):
            raise InputError(f"{source.name} has only pairs of ids, and this model needs ratings")
        if isinstance(source, Table) and (recipe.entries or floor is not None):
            return source.entries(world, recipe.ratings, skip_nan=bool(options.get("masked")))
    return source


def read_entries(
    world: Group, team: Team, data: Any, recipe: Recipe, options: Options, **asked: Any
) -> Entries:
    """`read_source`, with a dense matrix as entries too. Collective."""
    source = read_source(world, team, data, recipe, options, **asked)
    return source.entries(world, recipe.ratings) if isinstance(source, Table) else source


@contextlib.contextmanager
def laid_out(
    world: Group, team: Team, source: Entries | Table, recipe: Recipe, options: Options
) -> Iterator[Problem]:
    """Put the source on the grid that was asked for, or on the cheapest. Collective."""
    batches = source.batches if isinstance(source, Entries) else []
    count = int(world.allreduce(sum(len(batch.rows) for batch in batches)))
    shape = _given_grid(options) or cheapest_grid(
        world.size, source.shape, count, recipe.traffic(options)
    )
    matrix: StoredMatrix
    with Grid.open(world, team, shape) as grid:
        with world.clock("read" if isinstance(source, Table) else "distribute"):
            if recipe.graph:
                matrix, changes = undirected(grid, source, options["min_value"])
            elif isinstance(source, Table):
                matrix, changes = DenseMatrix.from_table(grid, source), {}
            else:
                matrix, changes = distribute(grid, source, recipe.merge(options))
        yield Problem(matrix, source, {name: n for name, n in changes.items() if n})


def require_entries(problem: Problem) -> None:
    """Refuse a matrix with nothing in it. Collective."""
    if problem.matrix.count() == 0:
        gone = ", ".join(f"{name.replace('_', ' ')}: {n}" for name, n in problem.changes.items())
        raise InputError(
            f"{problem.source.name} has no entries to factorise" + f" ({gone})" * bool(gone)
        )
