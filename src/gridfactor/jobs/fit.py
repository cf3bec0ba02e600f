"""A whole fit."""

import contextlib
import os
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from gridfactor.devices.device import Device
from gridfactor.errors import InputError
from gridfactor.families import Family
from gridfactor.families.recommender import Recommender
from gridfactor.grid.group import Comm, Group
from gridfactor.grid.placement import open_device
from gridfactor.io.files import PathLike
from gridfactor.io.outputs import remove_leftovers
from gridfactor.io.root import claimed
from gridfactor.io.store import checkpoint, model_file
from gridfactor.io.store.fitted import FeatureWeights, Fitted, Side
from gridfactor.io.store.summary import Summary
from gridfactor.jobs.checkpoints import Checkpoints
from gridfactor.jobs.matching import mismatch, places_in
from gridfactor.jobs.problem import (
    FeatureTables,
    Problem,
    laid_out,
    merge_of,
    read_graph,
    read_training,
    require_entries,
)
from gridfactor.jobs.run import Run
from gridfactor.jobs.session import session
from gridfactor.matrix import scaling
from gridfactor.matrix.graph import Linked
from gridfactor.matrix.operator import StoredMatrix
from gridfactor.matrix.source import Entries, Source
from gridfactor.matrix.table import Table
from gridfactor.models.loop import Callback, History, Solution, iterate
from gridfactor.models.start import WarmStart
from gridfactor.options.shared import CHECKPOINTING, FINAL_ITERATIONS
from gridfactor.version import VERSION


@dataclass(frozen=True)
class Watchers:
    """`on_ready` hears of the matrix and the grid before the first iteration."""

    callbacks: Sequence[Callback] = ()
    on_ready: Callable[[Summary], None] = lambda _: None
    warn: Callable[[str], None] = warnings.warn


def _layout(problem: Problem) -> Summary:
    """What the summary says of the matrix and its ranks. Collective."""
    a = problem.data.matrix
    source = problem.source
    blocks = a.grid.world.counts(len(a.stored))
    linked = Summary()
    if isinstance(source, Linked) and problem.data.graph:
        linked = Summary(
            graph=source.graph.name,
            graph_entries=problem.data.graph.count(),
            graph_read_as=source.graph.read_as,
        )
    if problem.features:
        linked["features"] = {
            ("users", "items")[side]: features.describe()
            for side, features in problem.features.items()
        }
    return linked | Summary(
        input=source.name,
        read_as=source.read_as,
        shape=list(source.unfolding.shape if source.unfolding else a.shape),
        entries=int(blocks.sum()),
        changes=problem.changes,
        ranks=len(blocks),
        grid="{}x{}".format(*a.grid.shape),
        threads=a.grid.world.share(a.grid.pool.size)[0],
        device=a.grid.world.share(a.grid.device.name)[0],
        block_entries=blocks.tolist(),
    )


def _phases(world: Group) -> Summary:
    """Seconds by phase as the mean over the ranks, and each rank's own work. Collective."""
    clocks = world.share(world.clock.seconds)
    names = dict.fromkeys(name for clock in clocks for name in clock)
    return Summary(
        seconds={name: sum(clock.get(name, 0) for clock in clocks) / world.size for name in names},
        rank_seconds=[sum(clock.values()) - clock.get("exchange", 0) for clock in clocks],
    )


def _sides(source: Source, a: StoredMatrix, solution: Solution) -> list[Side]:
    """Each side that has factors, in canonical order. Collective."""
    if solution.modes:
        return [
            Side.from_owned(
                f.axis.owned.astype(np.int64), {"factors": f.values}, f.axis.owned, f.axis.size
            )
            for f in solution.modes
        ]
    return [
        Side.from_owned(source.labels_of(side, axis.owned), arrays, axis.owned, axis.size)
        for side, axis, arrays in ((0, a.rows, solution.rows), (1, a.columns, solution.columns))
        if arrays
    ]


def _fitted(
    family: Family, problem: Problem, solution: Solution, history: History, layout: Summary
) -> Fitted:
    """Put a solution in canonical order, with its record. Collective."""
    a = problem.data.matrix
    source = problem.source
    world = a.grid.world
    family.complete(problem.data, solution)
    if isinstance(source, Entries) and source.latest_time:
        solution.numbers["latest_time"] = source.latest_time
    entries = problem.training_entries() if problem.seen and family.keep_entries else None
    rows, *others = _sides(source, a, solution)
    family = replace(family, grid=layout["grid"], threads=layout["threads"], device="cpu")
    family = family.with_values(dict.fromkeys(CHECKPOINTING))
    summary = Summary(model=family.command, k=family.k) | layout | Summary(options=family.stored())
    summary |= cast(Summary, solution.numbers) | Summary(
        iterations=len(history.objective),
        sketched_iterations=sum(history.sketched),
        converged=history.converged,
        objective=history.objective[-1],
        all_zero=not world.any(rows.factors.any()),
        holds_entries=entries is not None,
    )
    records = {
        "objective": np.array(history.objective),
        "seconds": world.allreduce(history.seconds, np.float64, "max"),
    }
    records |= {"sketched": np.array(history.sketched)} if any(history.sketched) else {}
    records |= {"holdout": np.array(history.holdout)} if history.holdout else {}
    return Fitted(
        family=family,
        rows=rows,
        columns=others[0] if others else None,
        numbers=solution.numbers,
        history=records,
        summary=summary | _phases(world) | Summary(version=VERSION),
        entries=entries,
        links=solution.links,
        world=world,
        further=others[1:],
        features={
            side: FeatureWeights(problem.features[side].names, weights)
            for side, weights in solution.feature_weights.items()
        },
    )


def _warm_start(init: Fitted, source: Source) -> WarmStart:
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


def _check_init(ours: Family, theirs: Family) -> None:
    if (ours.name, ours.k) != (theirs.name, theirs.k):
        raise InputError(
            f"the model to start from is {theirs.name} with k = {theirs.k}, "
            f"and this fit is {ours.name} with k = {ours.k}"
        )


def fit_source(
    world: Group,
    device: Device,
    family: Family,
    source: Entries | Table,
    features: FeatureTables,
    init: Fitted | None,
    watchers: Watchers,
    checkpoints: Checkpoints | None = None,
) -> Fitted:
    """Fit to an input that has been read, and use it up. Collective."""
    warm_start = _warm_start(init, source) if init else None
    fitted_to = source
    held_out = stopper = state = None
    if family.holdout and isinstance(source, Entries):
        from gridfactor.analysis import holdout

        fitted_to, held_out = holdout.split(world, source, family)
    with laid_out(world, device, fitted_to, family, features) as problem:
        require_entries(problem)
        data = problem.data
        a = data.matrix
        summary = _layout(problem)
        if checkpoints:
            family, state = checkpoints.begin(family, problem, held_out)
        if state:
            summary["resumed_after"] = len(state["history"]["objective"])
        if warm_start and warm_start.places:
            summary["not_in_init"] = [int((places < 0).sum()) for places in warm_start.places]
        watchers.on_ready(summary)
        with world.clock("start"):
            if held_out:
                validator = holdout.Validator(
                    data.sparse, problem.training_entries(), held_out, family, merge_of(family)
                )
                stopper = holdout.StopAtBest(validator)
            idf = scaling.scale(data.sparse, family.scale) if family.scale else None
            family, model = family.build(data)
            run = Run(a, family, watchers.callbacks, stopper, checkpoints)
            solution, history = run.best_of(model, warm_start, state)
            del model  # which has several times the memory of its solution
            summary["bytes_per_iteration"] = world.counts(run.bytes_per_iteration()).tolist()
            solution.columns |= {} if idf is None else {"idf": idf}
        if stopper is None:
            return _fitted(family, problem, solution, history, summary)
        owners = a.rows.pieces, a.columns.pieces
    assert isinstance(family, Recommender)
    with laid_out(world, device, source, family, features, owners) as problem:
        whole = _layout(problem)
        summary["holdout"] = stopper.rewind(history, whole["entries"] - summary["entries"])
        resumed = family.resumed(problem.data, solution.rows, solution.columns)
        history.extend(iterate(resumed, FINAL_ITERATIONS, 0))
        return _fitted(family, problem, resumed.solution(), history, summary | whole)


def fit(
    family: Family,
    data: object,
    comm: Comm = None,
    init: Fitted | None = None,
    watchers: Watchers | None = None,
    graph: object = None,
    given_features: tuple[object, object] = (None, None),
) -> Fitted:
    """Read `data`, and any second `graph`, and fit a model. Collective.

    `init` stands in for the file that the option of that name gives, and `given_features` for
    those of the rows' and the columns' features.
    """
    watchers = watchers or Watchers()
    path = family.checkpoint
    with (
        claimed(Group(comm), path, data, graph, *family.feature_inputs)
        if path
        else contextlib.nullcontext(),
        session(comm, family.threads) as (world, pool),
        open_device(world, pool, family.device) as device,
        Checkpoints.open(world, family, watchers.warn) as checkpoints,
    ):
        if family.init is not None:
            init = _load_init(world, family.init)
        if init:
            _check_init(family, init.family)
        source, features = read_training(
            world,
            pool,
            data,
            family,
            given_features,
            known=(init.rows.index, init.side(1).index) if init else (None, None),
            # Matching by id, with a model or with a graph, needs all the ids on every rank.
            leaves_ids_spread=init is None and not family.inputs.has_second_graph,
        )
        if isinstance(source, Entries) and family.inputs.has_second_graph:
            source = Linked.of(source, read_graph(world, pool, graph, family, family.encoding))
        return fit_source(world, device, family, source, features, init, watchers, checkpoints)


def fit_to_file(
    family: Family,
    data: PathLike,
    output: PathLike,
    comm: Comm,
    watchers: Watchers,
    graph: PathLike | None = None,
) -> Summary:
    """Fit and save, having checked first that saving can work. Returns the summary. Collective."""
    world = Group(comm)
    inputs = data, graph, *family.feature_inputs
    with claimed(world, output, *inputs), contextlib.ExitStack() as stack:
        if family.checkpoint:
            if os.path.realpath(family.checkpoint) == os.path.realpath(output):
                raise InputError(f"the checkpoint and the model cannot both be {output}")
            stack.enter_context(claimed(world, family.checkpoint))
            if world.rank == 0:
                remove_leftovers(output)
        fitted = fit(family, data, comm, watchers=watchers, graph=graph)
        with fitted.world.clock("write"):
            model_file.save(fitted, output)
        if family.checkpoint:
            checkpoint.remove(world, family.checkpoint)
    return fitted.summary | Summary(output=str(output)) | _phases(fitted.world)
