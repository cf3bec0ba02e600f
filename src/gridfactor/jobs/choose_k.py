"""Choosing k by fitting perturbed copies of the matrix."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from gridfactor.analysis import figures, stability
from gridfactor.analysis.stability import Choice, Trial
from gridfactor.devices.device import Device
from gridfactor.errors import InputError
from gridfactor.families.base import Data, Family
from gridfactor.grid.group import Comm, Group
from gridfactor.grid.placement import open_device
from gridfactor.io.files import PathLike
from gridfactor.io.root import write_file
from gridfactor.jobs.problem import cost_for, laid_out, read_source, require_entries
from gridfactor.jobs.run import Run
from gridfactor.jobs.session import session
from gridfactor.kernels.arrays import Array
from gridfactor.matrix import scaling
from gridfactor.matrix.factor import Factor
from gridfactor.matrix.operator import StoredMatrix
from gridfactor.matrix.source import Entries
from gridfactor.matrix.table import Table

_SHAKE = 0.3  # the most by which a row's weight is changed
_SMALL = 2e9  # bytes within which each rank takes a whole matrix, and fits by itself

Fits = dict[tuple[int, int], tuple[Array, float, float]]
"""For (k, the fit's number): its components, its objective, and any relative error."""


def _perturbed(a: StoredMatrix, family: Family) -> StoredMatrix:
    """A with its rows, its columns or both weighed at random."""
    scales = []
    for axis, is_perturbed in zip((a.rows, a.columns), family.perturbed, strict=True):
        shake = _SHAKE if is_perturbed else 0
        weights = Factor(axis, 1, a.dtype).randomise((family.seed, 11), 1 - shake, 1 + shake)
        scales.append(axis.allgather(weights.to_host()[:, 0].copy()))
    return a.copy().scaled(*scales)


def _fit_each(
    world: Group,
    device: Device,
    source: Entries | Table,
    family: Family,
    tasks: Sequence[tuple[int, int]],
    on_fit: Callable[[], None],
) -> Fits:
    fits = {}
    with laid_out(world, device, source, family) as problem:
        require_entries(problem)
        if family.scale:
            scaling.scale(problem.data.sparse, family.scale)
        for k, number in tasks:
            given = replace(family, k=k, seed=family.seed + number * family.restarts)
            a = _perturbed(problem.data.matrix, given)
            used, model = given.build(Data(a))
            solution, history = Run(a, used).best_of(model)
            components = (solution.columns or solution.rows)["factors"].copy()
            fits[k, number] = (
                components,
                history.objective[-1],
                solution.numbers.get("relative_error", 0),
            )
            on_fit()
    return fits


def _trial(world: Group, fits: Fits, k: int, count: int, rows: int | None) -> Trial:
    """What the fits with one k came to. With `rows`, each is whole on one rank."""
    first = next(iter(fits.values()), None)
    components = np.zeros((len(first[0]) if first and rows is None else rows or 0, count, k))
    figures = np.zeros((2, count))
    for number in range(count):
        if (k, number) in fits:
            components[:, number], *figures[:, number] = fits[k, number]
    flat = components.reshape(-1, count * k)
    if rows is not None:
        flat = world.allreduce(flat, np.float64)
        figures = world.allreduce(figures, np.float64)
    gram = world.allreduce(flat.T @ flat, np.float64) if rows is None else flat.T @ flat
    scores = stability.silhouettes(gram, k, int(figures[0].argmin()))
    objective, error = figures.mean(axis=1).tolist()
    trial = Trial(
        k=k, stability=float(scores.min()), mean_stability=float(scores.mean()), objective=objective
    )
    return {**trial, "relative_error": error} if error else trial


def choose_k(
    family: Family,
    data: object,
    ks: Sequence[int],
    count: int,
    comm: Comm = None,
    on_fit: Callable[[int, int], None] = lambda *_: None,
) -> Choice:
    """The suggested k and all the trials, from `count` fits for each k. Collective.

    `on_fit` hears how many of its fits this rank has done, and how many it has.
    """
    family = replace(family, k=max(ks))
    tasks = [(k, number) for k in ks for number in range(count)]
    with (
        session(comm, family.threads) as (world, pool),
        open_device(world, pool, family.device) as device,
    ):
        source = read_source(world, pool, data, family)
        if max(ks) > min(source.shape):
            raise InputError(
                "k = {} is more than a side of {}, which is {} × {}".format(
                    max(ks), source.name, *source.shape
                )
            )
        needed = cost_for(world, source, family).memory((1, 1))
        room = min(_SMALL, world.min(pool.memory) / 3)
        apart = family.grid is None and needed < room and len(tasks) >= world.size > 1
        if apart:
            source = source.whole(world)
            tasks = tasks[world.rank :: world.size]
        done = iter(range(1, len(tasks) + 1))
        with world.agree() if apart else contextlib.nullcontext():
            fits = _fit_each(
                Group() if apart else world,
                device,
                source,
                family,
                tasks,
                lambda: on_fit(next(done), len(tasks)),
            )
        rows = source.shape[1 if family.has_column_factor else 0] if apart else None
        trials = [_trial(world, fits, k, count, rows) for k in ks]
    best, doubt = stability.suggested(trials)
    return {
        "k": best,
        "doubt": doubt,
        "fits": count,
        "ranks_in_a_fit": 1 if apart else world.size,
        "trials": trials,
    }


def check_plot(path: PathLike) -> None:
    """Refuse, before the fits, a plot that could not be drawn."""
    if Path(path).suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"name the plot {path} .png, .svg or .pdf")
    figures.figure_class()


def write_plot(world: Group, found: Choice, path: PathLike) -> None:
    """Draw what `choose_k` returned. Collective."""
    kind = Path(path).suffix[1:].lower()
    write_file(
        world, path, lambda file: file.write(figures.image(figures.choice_of_k(found), kind))
    )
