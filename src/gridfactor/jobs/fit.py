"""A whole fit."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gridfactor.errors import InputError
from gridfactor.grid.group import Group
from gridfactor.io import model_file
from gridfactor.io.files import PathLike, check_writable
from gridfactor.io.fitted import Fitted, Known, Side
from gridfactor.jobs.options import NMF, Options, variant_of
from gridfactor.jobs.problem import Problem, laid_out, read_source, require_entries
from gridfactor.jobs.recipes import RECIPES
from gridfactor.jobs.session import session
from gridfactor.kernels.arrays import Array
from gridfactor.matrix.factor import Factor
from gridfactor.matrix.source import Entries
from gridfactor.matrix.sparse import SparseMatrix
from gridfactor.models.loop import Callback, History, Solution, iterate
from gridfactor.models.nmf import Penalty, project
from gridfactor.version import VERSION


def _layout(problem: Problem) -> dict[str, Any]:
    """What the summary says of the matrix and its ranks. Collective."""
    a, source = problem.matrix, problem.source
    blocks = a.grid.world.counts(len(a.stored))
    return {
        "input": source.name,
        "read_as": source.understood,
        "shape": list(a.shape),
        "entries": int(blocks.sum()),
        "changes": problem.changes,
        "ranks": len(blocks),
        "grid": "{}x{}".format(*a.grid.shape),
        "threads": a.grid.world.share(a.grid.team.size)[0],
        "block_entries": blocks.tolist(),
    }


def _phases(world: Group) -> dict[str, float]:
    """Seconds by phase, as the mean over the ranks. Collective."""
    clocks = world.share(world.clock.seconds)
    names = dict.fromkeys(name for clock in clocks for name in clock)
    return {name: sum(clock.get(name, 0) for clock in clocks) / world.size for name in names}


def _fitted(
    model: str,
    options: Options,
    problem: Problem,
    solution: Solution,
    history: History,
    summary: Any,
) -> Fitted:
    a, source, world = problem.matrix, problem.source, problem.matrix.grid.world
    rows = Side.from_owned(source.labels(0), a.rows.owned, solution.rows)
    columns = (
        Side.from_owned(source.labels(1), a.columns.owned, solution.columns)
        if solution.columns
        else None
    )
    known = None
    if options.get("keep_entries") and isinstance(a, SparseMatrix):
        known = Known(a.block, a.rows.panel, a.columns.panel)
    options = options | {"grid": summary["grid"], "threads": summary["threads"]}
    options = {name: value for name, value in options.items() if value is not None}
    summary = {
        "model": model,
        "k": options["k"],
        **summary,
        "options": options,
        **solution.numbers,
        "iterations": len(history.objective),
        "converged": history.converged,
        "objective": history.objective[-1],
        "holds_entries": known is not None,
        "seconds": _phases(world),
        "version": VERSION,
    }
    seconds = world.allreduce(np.array(history.seconds), "max")
    records = {"objective": np.array(history.objective), "seconds": seconds}
    return Fitted(model, options, rows, columns, solution.numbers, records, summary, known, world)


def fit(
    model: str,
    data: Any,
    options: Options,
    comm: Any = None,
    callbacks: Sequence[Callback] = (),
    on_ready: Callable[[dict[str, Any]], None] = lambda _: None,
) -> Fitted:
    """Read `data` and fit a model to it, with options from `resolve`. Collective.

    `on_ready` hears of the matrix and the grid before the first iteration.
    """
    recipe, options = RECIPES[variant_of(model, options)], dict(options)
    with session(comm, options["threads"]) as (world, team):
        source = read_source(world, team, data, recipe, options)
        with laid_out(world, team, source, recipe, options) as problem:
            require_entries(problem)
            on_ready(summary := _layout(problem))
            with world.clock("start"):
                solver = recipe.build(problem.matrix, options)
            with world.clock("other"):
                history = iterate(solver, options["max_iter"], options["tol"], callbacks)
                solution = solver.solution()
            del solver
            return _fitted(model, options, problem, solution, history, summary)


def fit_to_file(
    model: str,
    data: PathLike,
    output: PathLike,
    options: Options,
    comm: Any = None,
    **watchers: Any,
) -> dict[str, Any]:
    """Fit and save, having checked first that saving can work. Returns the summary. Collective."""
    world = Group(comm)
    with world.agree():
        if world.rank == 0:
            check_writable(output, data)
    fitted = fit(model, data, options, comm, **watchers)
    with fitted.world.clock("write"):
        model_file.save(fitted, output)
    return fitted.summary | {"output": str(output), "seconds": _phases(fitted.world)}


def transform(fitted: Fitted, data: Any, options: Options) -> Array:
    """The row factors that an NMF model gives to the rows of `data`, in this process."""
    assert fitted.columns is not None
    recipe, ids = RECIPES[NMF], fitted.columns.ids
    options = options | {"grid": None, "dtype": fitted.options["dtype"]}
    with session(None, options["threads"]) as (world, team):
        source = read_source(world, team, data, recipe, options)
        if isinstance(source, Entries) and source.ids is not None:
            source.keep_columns(ids)
        if source.shape[1] != len(ids):
            raise InputError(
                f"{source.name} has {source.shape[1]} columns, and the model {len(ids)}"
            )
        with laid_out(world, team, source, recipe, options) as problem:
            a = problem.matrix
            h = Factor(a.columns, fitted.options["k"], a.dtype)
            h.values[:] = fitted.columns.factors[a.columns.owned]
            w = project(a, h, Penalty(fitted.options["reg"], fitted.options["l1"]))
            return w.values[np.argsort(a.rows.owned)]
