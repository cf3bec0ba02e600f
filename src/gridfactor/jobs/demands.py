"""What each model and solver asks of the ranks, in the terms of `grid.cost`.

The multiply-adds stand for all of a kernel's work, and are fitted to the times of real fits.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from gridfactor.grid.cost import Cost, Demand
from gridfactor.grid.grid import Shape
from gridfactor.jobs.options import KL, NTF, RECOMMENDERS, SVD, SYMNMF, TREE, Options
from gridfactor.kernels.arrays import per_line
from gridfactor.models.svd import basis_width
from gridfactor.solvers.rows import USUAL_STEPS


def _conjugate_gradients(steps: int, shared: dict[str, Any]) -> Demand:
    """The ghosts follow their rows, so no fixed panel travels; nor do the last step's products."""
    passes = steps + 1
    return Demand(
        **shared,
        for_row=(3 + passes / 8) * shared["width"] ** 2,
        fixed=0,
        updated=2 * steps,
        passes=passes,
        for_entry=3 * passes * shared["width"],
        split_copies=3,
    )


def _demand(variant: str, options: Options) -> Demand:
    k, solver = options["k"], options["solver"]
    if variant in RECOMMENDERS:
        k += 2 * bool(options.get("biases"))
        shared = {
            "width": k,
            "copies": 3,
            "grams": 1,
            "value_copies": 2 * bool(options.get("epsilon")),
        }
        if solver == "cg":
            steps = options["cg_steps"]
            demand = _conjugate_gradients(steps or USUAL_STEPS, shared)
            return replace(demand, of_long_rows=_conjugate_gradients(steps or 1, shared))
        updated = 2 + k + -k % per_line(options["dtype"])
        return Demand(
            **shared,
            for_row=k**3 / 4 + 400 * k,
            updated=updated,
            for_entry=k * k / 2 + 350,
            passes=2,
            split_copies=1,
            is_direct=True,
        )
    if variant == KL:
        return Demand(k, copies=5, for_row=250 * k, updated=2, grams=0, for_entry=100 + 3 * k)
    if variant == SVD:
        width = basis_width(k)
        return Demand(width, copies=4, for_row=1.5 * width**2, is_product=True)
    for_row = {"bpp": 20, "gauss-newton": 16}.get(solver, 4) * k * k + 100 * k
    if variant == NTF:
        return Demand(k, copies=2, for_row=20 * k)
    if variant == TREE:
        return Demand(2, copies=12, for_row=200)
    if variant != SYMNMF:
        return Demand(k, copies=7, for_row=for_row, is_product=True)
    passes, grams = (0.5, 3) if solver == "gauss-newton" else (1, 1)
    passes *= 1 + options["hypergraph"]
    return Demand(k, 7, for_row, fixed=passes, updated=passes, grams=grams, passes=passes)


def cost_of(variant: str, options: Options, shape: Shape, entries: int | None) -> Cost:
    """The cost of a fit to a matrix with this many stored entries, or with None a dense one."""
    itemsize = np.dtype(options["dtype"]).itemsize
    return Cost(shape, entries, itemsize, _demand(variant, options), variant == SYMNMF)
