"""Least squares with a different system for each row, by conjugate gradients.

Where rows are split over ranks, each sum over a row's entries is followed by a reduce-scatter to
the row's owner.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gridfactor.devices.sparse import Part, RowKernels, SparseRows, Systems
from gridfactor.kernels.arrays import Array
from gridfactor.matrix.factor import Factor

USUAL_STEPS = 3


@dataclass(frozen=True)
class RowProblems:
    """The problems of one half-step.

    `x` holds the starting points and receives the solutions; its first `unknowns` columns change.
    Conjugate gradients over-relax: each row moves `relaxation` times as far as it otherwise would.
    `is_settled` says that the rows are long and near their solutions. `pull` is added to the right
    of the owned rows' equations; the loss that is returned then counts −2·pull·(the move in x).
    """

    entries: SparseRows
    systems: Systems
    x: Factor
    unknowns: int
    relaxation: float = 1.0
    is_settled: bool = False
    pull: Array | None = None


RowSolver = Callable[[RowProblems], float]
"""Improves `x`, and returns this rank's part of the loss after that. Collective."""


@dataclass(frozen=True)
class ConjugateGradients:
    """Warm-started conjugate gradients for ALS (Takács, Pilászy and Tikk, 2011).

    Each row takes `steps` steps, or by default three or one. The preconditioner is what its matrix
    would be if its entries fell at random. For a long row that is so near the truth that one step
    does almost what three do.
    """

    steps: int | None = None

    def __call__(self, rows: RowProblems) -> float:
        x = rows.x
        steps = self.steps or USUAL_STEPS
        relaxation = rows.relaxation
        if self.steps is None and rows.is_settled:
            steps = 1
            relaxation = 1.2  # a single step falls short
        kernels = rows.entries.row_kernels(rows.systems)
        is_whole = x.axis.group.size == 1
        loss = kernels.solve(x.owned, rows.pull, steps, relaxation) if is_whole else None
        return _step_by_step(kernels, x, steps, relaxation, rows.pull) if loss is None else loss


def _step_by_step(
    kernels: RowKernels, x: Factor, steps: int, relaxation: float, pull: Array | None
) -> float:
    """Each step exchanges a panel twice, and work on the owned rows goes on meanwhile.

    Any ghosts of `x` follow their rows from the directions and the steps' lengths.
    """
    axis = x.axis
    count = len(x.owned)
    r = x.room("residuals")
    p = x.room("directions")
    loss = kernels.residuals(x.panel, r, Part.GHOSTS)
    with axis.summing(r, r):
        loss += kernels.residuals(x.panel, r, Part.OWNED)
    if pull is not None:
        r[:count] += pull
    state = x.owned, r, p, np.empty_like(x.owned, np.float64, shape=(count,))
    loss += kernels.begin(state)
    moves = np.empty_like(x.panel, shape=x.panel.shape[:1])
    for step in range(1, steps + 1):
        is_last = step == steps
        measure = kernels.curvatures if is_last else kernels.products
        sums = np.empty_like(moves) if is_last else x.room("products")
        with axis.fetching(p, p):
            measure(p, sums, Part.OWNED)
        measure(p, sums, Part.GHOSTS)
        axis.reduce_scatter(sums, sums[:count])
        move = kernels.conclude if is_last else kernels.advance
        loss -= move(state, sums, moves, relaxation)
        with axis.fetching(moves, moves):
            pass
        kernels.follow(x.panel[count:], p[count:], moves[count:])
    return loss
