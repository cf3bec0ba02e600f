"""From an input to a matrix on a grid."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gridfactor.devices.cpu import Cpu
from gridfactor.devices.device import Device
from gridfactor.devices.threads import ThreadPool
from gridfactor.errors import InputError
from gridfactor.grid import memory
from gridfactor.grid.cost import Cost
from gridfactor.grid.grid import Grid, Shape, check_shape
from gridfactor.grid.group import Group
from gridfactor.io.read import read
from gridfactor.io.request import Request
from gridfactor.jobs.demands import cost_of
from gridfactor.jobs.options import NTF, READING, Options, pair, resolve
from gridfactor.jobs.recipes import Recipe, recipe_for
from gridfactor.matrix.dense import DenseMatrix
from gridfactor.matrix.distribute import distribute
from gridfactor.matrix.graph import Linked, as_graph, undirected
from gridfactor.matrix.locality import local_owners
from gridfactor.matrix.operator import StoredMatrix
from gridfactor.matrix.source import Entries, ValueRule
from gridfactor.matrix.table import Table


@dataclass
class Problem:
    """A matrix on its grid, its source (emptied of entries), and what was done to the input."""

    matrix: StoredMatrix
    source: Entries | Table
    changes: dict[str, Any]
    more: dict[str, Any]  # what the model needs beside the matrix: a graph, or an unfolding


def _given_grid(options: Options) -> Shape | None:
    return pair(options["grid"]) if options["grid"] else None


def read_any(
    world: Group,
    pool: ThreadPool,
    data: Any,
    options: Options,
    nonnegative: bool = False,
    **asked: Any,
) -> Entries | Table:
    """Read an input as the options say. `asked` is more of a `Request`. Collective."""
    asked |= {name: options.get(name) for name in READING}
    asked["shape"] = options.get("shape") and pair(options["shape"])
    if options.get("holdout_by") == "time":
        asked["time_column"] = options["time_column"] or ""
    if options.get("transpose") and "known" in asked:
        asked["known"] = asked["known"][::-1]
    source = read(
        data, Request(world, pool, ValueRule(np.dtype(options["dtype"]), nonnegative), **asked)
    )
    if not options.get("transpose"):
        return source
    if chosen := source.read_as.get("columns"):
        chosen[:2] = chosen[1::-1]
    return source.transposed()


def read_source(
    world: Group, pool: ThreadPool, data: Any, recipe: Recipe, options: Options, **asked: Any
) -> Entries | Table:
    """Read the input as this model takes it. Collective."""
    if shape := _given_grid(options):
        check_shape(shape, world.size)
    floor = options.get("min_value")
    nonnegative = not (recipe.signed or (floor is not None and floor >= 0))
    asked.setdefault("triples", "feedback" in options)
    with world.clock("read"):
        source = read_any(
            world,
            pool,
            data,
            options,
            nonnegative,
            graph=recipe.graph,
            ratings=recipe.ratings,
            tensor=recipe.variant == NTF,
            **asked,
        )
        if (
            recipe.ratings
            and len(source.read_as.get("columns", "rcv")) < 3
            and "ids_only" not in asked
        ):
            raise InputError(f"{source.name} has only pairs of ids, and this model needs ratings")
        gaps = source.has_gaps(world) if isinstance(source, Table) else "gaps" in source.read_as
        if gaps and not recipe.recommender:
            raise InputError(
                f"{source.name} has empty cells (NaN): only als and nmf --masked can leave them out"
            )
        if isinstance(source, Table) and (
            recipe.entries or floor is not None or options.get("scale")
        ):
            source = source.entries(world, recipe.ratings, skip_nan=recipe.recommender)
        return as_graph(world, source) if recipe.graph else source


def read_entries(
    world: Group, pool: ThreadPool, data: Any, recipe: Recipe, options: Options, **asked: Any
) -> Entries:
    """`read_source`, with a dense matrix as entries too. Collective."""
    source = read_source(world, pool, data, recipe, options, **asked)
    return source.entries(world, recipe.ratings) if isinstance(source, Table) else source


def read_graph(
    world: Group, pool: ThreadPool, data: Any, dtype: str, encoding: str | None
) -> Entries:
    """A second input that is a graph, read as `symnmf` reads one by default. Collective."""
    options = resolve("symnmf", {"dtype": dtype})
    try:
        return read_entries(
            world,
            pool,
            data,
            recipe_for("symnmf", options),
            options,
            triples=True,
            usual_encoding=encoding,
        )
    except InputError as error:
        if "--" in str(error):
            raise InputError(
                f"{error}. Flags cannot be given for a graph here: convert it with them first"
            ) from None
        raise


def stored_entries(source: Entries, count: int, recipe: Recipe) -> int:
    """At most how many entries are stored, of `count` that were read. An edge is stored twice."""
    return count * (1 + (recipe.graph and source.listed))


def cost_for(world: Group, source: Entries | Table, recipe: Recipe, options: Options) -> Cost:
    """The cost of fitting an input that has been read. Collective."""
    count = None
    if isinstance(source, Entries):
        count = source.count(world)
        count = stored_entries(source, count, recipe)
    return cost_of(recipe.variant, options, source.shape, count)


@contextlib.contextmanager
def laid_out(
    world: Group, device: Device, source: Entries | Table, recipe: Recipe, options: Options
) -> Iterator[Problem]:
    """Put the source on the grid that was asked for, or on the cheapest. Collective."""
    cost, (m, n), k = cost_for(world, source, recipe, options), source.shape, options["k"]
    pool = device.host_pool
    threads = int(world.min(pool.size))
    shape = _given_grid(options) or cost.cheapest_grid(world.size, threads)
    with world.agree():
        what = f"a fit of {source.name}, {m:,} x {n:,}, with k = {k},"
        if not isinstance(device, Cpu):
            memory.require(cost.least_device_memory(shape), device.memory, what, device.name)
        memory.require(cost.least_memory(shape), pool.memory, what)
    matrix: StoredMatrix
    more: dict[str, Any] = {"unfolding": source.unfolding} if source.unfolding else {}
    with Grid.open(world, pool, shape, device) as grid:
        with world.clock("read" if isinstance(source, Table) else "distribute"):
            if isinstance(source, Linked):
                matrix, more["links"], changes = source.distribute(grid, recipe.merge(options))
            elif recipe.graph:
                matrix, changes = undirected(grid, source, options["min_value"], k)
            elif isinstance(source, Table):
                matrix, changes = DenseMatrix.from_table(grid, source), {}
            elif cost.demand.is_direct:
                matrix, changes = distribute(grid, source, recipe.merge(options))
                if cost.regroups(shape):
                    matrix.regroup()
            else:
                owners = local_owners(grid, source, False, k)
                matrix, changes = distribute(
                    grid, source, recipe.merge(options), owners=owners, halos=True
                )
        yield Problem(matrix, source, {name: n for name, n in changes.items() if n}, more)


def require_entries(problem: Problem) -> None:
    """Refuse a matrix with nothing in it. Collective."""
    if problem.matrix.count() == 0:
        gone = ", ".join(f"{name.replace('_', ' ')}: {n}" for name, n in problem.changes.items())
        raise InputError(
            f"{problem.source.name} has no entries to factorise" + f" ({gone})" * bool(gone)
        )
