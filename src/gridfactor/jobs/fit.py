"""A whole fit."""

import contextlib
import os
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gridfactor.devices.device import Device
from gridfactor.errors import InputError
from gridfactor.grid.group import Group
from gridfactor.grid.placement import open_device
from gridfactor.io.files import PathLike
from gridfactor.io.outputs import remove_leftovers
from gridfactor.io.root import claimed
from gridfactor.io.store import checkpoint, model_file
from gridfactor.io.store.fitted import Fitted, Side, TrainingEntries
from gridfactor.jobs.checkpoints import Checkpoints, of_ids
from gridfactor.jobs.matching import mismatch, places_in
from gridfactor.jobs.options import RUNNING, Options, variant_of
from gridfactor.jobs.problem import Problem, laid_out, read_graph, read_source, require_entries
from gridfactor.jobs.recipes import Recipe, recipe_for
from gridfactor.jobs.run import Run
from gridfactor.jobs.session import session
from gridfactor.matrix import fingerprint, scaling
from gridfactor.matrix.distribute import distribute
from gridfactor.matrix.graph import Linked
from gridfactor.matrix.source import Entries, Source
from gridfactor.matrix.sparse import SparseMatrix
from gridfactor.matrix.table import Table
from gridfactor.models import als
from gridfactor.models.loop import Callback, History, Solution
from gridfactor.models.start import Overwritten, WarmStart
from gridfactor.version import VERSION


@dataclass(frozen=True)
class Watchers:
    """`on_ready` hears of the matrix and the grid before the first iteration."""

    callbacks: Sequence[Callback] = ()
    on_ready: Callable[[dict[str, Any]], None] = lambda _: None
    warn: Callable[[str], None] = warnings.warn


def _layout(problem: Problem) -> dict[str, Any]:
    """What the summary says of the matrix and its ranks. Collective."""
    a, source = problem.matrix, problem.source
    blocks, linked = a.grid.world.counts(len(a.stored)), {}
    if isinstance(source, Linked):
        linked = {"graph": source.graph.name, "graph_entries": problem.more["links"].count()}
        linked["graph_read_as"] = source.graph.read_as
    return linked | {
        "input": source.name,
        "read_as": source.read_as,
        "shape": list(source.unfolding.shape if source.unfolding else a.shape),
        "entries": int(blocks.sum()),
        "changes": problem.changes,
        "ranks": len(blocks),
        "grid": "{}x{}".format(*a.grid.shape),
        "threads": a.grid.world.share(a.grid.pool.size)[0],
        "device": a.grid.world.share(a.grid.device.name)[0],
        "block_entries": blocks.tolist(),
    }


def _phases(world: Group) -> dict[str, Any]:
    """Seconds by phase as the mean over the ranks, and each rank's own work. Collective."""
    clocks = world.share(world.clock.seconds)
    names = dict.fromkeys(name for clock in clocks for name in clock)
    return {
        "seconds": {
            name: sum(clock.get(name, 0) for clock in clocks) / world.size for name in names
        },
        "rank_seconds": [sum(clock.values()) - clock.get("exchange", 0) for clock in clocks],
    }


def _add_counts(a: SparseMatrix, solution: Solution, recipe: Recipe) -> None:
    """Add to a recommender's solution what it needs to know of its entries. Collective."""
    solution.rows["counts"], solution.columns["counts"] = (
        a.row_counts(),
        a.by_side(1).row_counts(),
    )
    solution.numbers["liked_value"] = a.largest() if recipe.ratings else als.mean_strength(a, None)


def _fitted(
    model: str,
    options: Options,
    source: Source,
    a: Any,
    solution: Solution,
    history: History,
    summary: dict[str, Any],
) -> Fitted:
    """Put a solution in canonical order, with its record. Collective."""
    world = a.grid.world
    known = (
        TrainingEntries(a.block, a.rows.panel, a.columns.panel)
        if options.get("keep_entries")
        else None
    )
    sides = [
        Side.from_owned(
            f.axis.owned.astype(np.int64), {"factors": f.values}, f.axis.owned, f.axis.size
        )
        for f in solution.modes
    ] or [
        Side.from_owned(source.labels_of(side, axis.owned), arrays, axis.owned, axis.size)
        for side, (axis, arrays) in enumerate(
            ((a.rows, solution.rows), (a.columns, solution.columns))
        )
        if arrays
    ]
    rows, columns = sides[0], sides[1] if len(sides) > 1 else None
    options = options | {"grid": summary["grid"], "threads": summary["threads"]}
    options = {
        name: value
        for name, value in options.items()
        if value is not None and name not in (*RUNNING, "device")
    }
    summary = {"model": model, "k": options["k"], **summary, "options": options, **solution.numbers}
    summary |= {
        "iterations": len(history.objective),
        "sketched_iterations": sum(history.sketched),
        "converged": history.converged,
        "objective": history.objective[-1],
        "all_zero": not world.any(rows.factors.any()),
        "holds_entries": known is not None,
        **_phases(world),
        "version": VERSION,
    }
    records = {
        "objective": np.array(history.objective),
        "seconds": world.allreduce(history.seconds, np.float64, "max"),
    }
    records |= {"sketched": np.array(history.sketched)} if any(history.sketched) else {}
    records |= {"holdout": np.array(history.holdout)} if history.holdout else {}
    return Fitted(
        model,
        options,
        rows,
        columns,
        solution.numbers,
        records,
        summary,
        known,
        solution.links,
        world,
        sides[2:],
    )


def warm_start_for(init: Fitted, source: Source) -> WarmStart:
    """The rows of `init` that have the source's ids."""
    places = places_in(init, source, 0), places_in(init, source, 1)
    if max(side.max() for side in places) < 0:
        raise InputError(f"the model to start from has no id in common with {source.name}")
    if mismatch(init, source, 0, places[0]) and (error := mismatch(init, source, 1, places[1])):
        raise error
    return WarmStart(places, (init.rows.arrays, init.side(1).arrays))


def _load_init(world: Group, path: str) -> Fitted:
    if re.fullmatch("nndsvd(a|ar)?|random", path) and not world.any(os.path.exists(path)):
        raise InputError(
            f"init takes a model to start from, and there is no file {path!r}. NMF's own start is "
            "chosen with start: nndsvd or random"
        )
    with model_file.mapped(path, world) as init:
        return init


def _check_init(model: str, options: Options, init: Fitted) -> None:
    ours, theirs = variant_of(model, options), variant_of(init.model, init.options)
    if (ours, options["k"]) != (theirs, init.options["k"]):
        raise InputError(
            f"the model to start from is {theirs} with k = {init.options['k']}, "
            f"and this fit is {ours} with k = {options['k']}"
        )


def _resumed(
    checkpoints: Checkpoints, problem: Problem, held_out: Entries | None, options: Options
) -> Any:
    """The state to go on from, if there is one. Collective."""
    a: Any = problem.matrix
    with a.grid.clock("checkpoint"):
        data = [
            fingerprint.of_matrix(a),
            *(of_ids(a.grid.world, problem.source, side) for side in (0, 1)),
        ]
        data += [fingerprint.of_batches(a.grid, held_out.batches)] if held_out else []
        data += [fingerprint.of_matrix(problem.more["links"])] if "links" in problem.more else []
        data += problem.source.unfolding.shape if problem.source.unfolding else []
    return checkpoints.begin(data, options, sum(a.shape) * options["k"] * a.dtype.itemsize)


def fit_source(
    world: Group,
    device: Device,
    model: str,
    source: Entries | Table,
    options: Options,
    init: Fitted | None,
    watchers: Watchers,
    checkpoints: Checkpoints | None = None,
) -> Fitted:
    """Fit to an input that has been read, and use it up. Collective."""
    recipe, options = recipe_for(model, options), dict(options)
    warm_start = warm_start_for(init, source) if init else None
    fitted_to, held_out, stopper = source, None, None
    if options.get("holdout") and isinstance(source, Entries):
        from gridfactor.analysis import holdout

        fitted_to, held_out = holdout.split(
            world, source, options["holdout"], options["holdout_by"], options["seed"]
        )
    with laid_out(world, device, fitted_to, recipe, options) as problem:
        require_entries(problem)
        summary = _layout(problem)
        state = checkpoints and _resumed(checkpoints, problem, held_out, options)
        summary |= {"resumed_after": len(state["history"]["objective"])} if state else {}
        if warm_start:
            summary["not_in_init"] = [int((places < 0).sum()) for places in warm_start.places]
        watchers.on_ready(summary)
        a: Any = problem.matrix
        with world.clock("start"):
            if held_out:
                stopper = holdout.StopAtBest(
                    holdout.Validator(a, held_out, recipe.merge(options), recipe.ratings)
                )
            idf = scaling.scale(a, options.get("scale"))
            run = Run(a, options, watchers.callbacks, stopper, checkpoints)
            solution, history = run.best_of(
                recipe.build(a, options, Overwritten() if state else warm_start, **problem.more),
                state,
            )
            summary["bytes_per_iteration"] = world.counts(run.bytes_per_iteration()).tolist()
            solution.columns |= {} if idf is None else {"idf": idf}
        if recipe.recommender:
            _add_counts(a, solution, recipe)
        if stopper and isinstance(source, Entries):
            # The users have still seen what was held out, so the model remembers all of it.
            owners = a.rows.pieces, a.columns.pieces
            a, _ = distribute(a.grid, source, recipe.merge(options), owners=owners, halos=True)
            summary["holdout"] = stopper.rewind(history) | {
                "entries": a.count() - summary["entries"]
            }
        return _fitted(model, options, source, a, solution, history, summary)


def fit(
    model: str,
    data: Any,
    options: Options,
    comm: Any = None,
    init: Fitted | None = None,
    watchers: Watchers | None = None,
    graph: Any = None,
) -> Fitted:
    """Read `data` and fit a model to it, with options from `resolve`. Collective.

    `init` stands in for the file that the option of that name gives. `graph` is JointNMF's second
    input.
    """
    watchers = watchers or Watchers()
    kept = options["checkpoint"]
    with (
        claimed(Group(comm), kept, data, graph) if kept else contextlib.nullcontext(),
        session(comm, options["threads"]) as (world, pool),
        open_device(world, pool, options.get("device")) as device,
        Checkpoints.open(world, model, options, watchers.warn) as checkpoints,
    ):
        if options.get("init") is not None:
            init = _load_init(world, options["init"])
        if init:
            _check_init(model, options, init)
        known = (init.rows.index, init.side(1).index) if init else (None, None)
        # Matching by id, with a model or with a graph, needs all the ids on every rank.
        asked = {"known": known, "leaves_ids_spread": init is None and model != "jointnmf"}
        source = read_source(world, pool, data, recipe_for(model, options), options, **asked)
        if isinstance(source, Entries) and model == "jointnmf":
            source = Linked.of(
                source, read_graph(world, pool, graph, options["dtype"], options["encoding"])
            )
        return fit_source(world, device, model, source, options, init, watchers, checkpoints)


def fit_to_file(
    model: str,
    data: PathLike,
    output: PathLike,
    options: Options,
    comm: Any,
    watchers: Watchers,
    graph: PathLike | None = None,
) -> dict[str, Any]:
    """Fit and save, having checked first that saving can work. Returns the summary. Collective."""
    world, kept = Group(comm), options["checkpoint"]
    with claimed(world, output, data, graph), contextlib.ExitStack() as stack:
        if kept is not None:
            if os.path.realpath(kept) == os.path.realpath(output):
                raise InputError(f"the checkpoint and the model cannot both be {output}")
            stack.enter_context(claimed(world, kept))
            if world.rank == 0:
                remove_leftovers(output)
        fitted = fit(model, data, options, comm, watchers=watchers, graph=graph)
        with fitted.world.clock("write"):
            model_file.save(fitted, output)
        if kept is not None:
            checkpoint.remove(world, kept)
    return fitted.summary | {"output": str(output)} | _phases(fitted.world)
