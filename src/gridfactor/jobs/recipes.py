"""How each model is put together from its options."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gridfactor.errors import InputError
from gridfactor.grid.cost import Traffic
from gridfactor.jobs.options import EXPLICIT, IMPLICIT, NMF, SYMNMF, Options
from gridfactor.kernels.sparse import LAST, SUM
from gridfactor.matrix import graph
from gridfactor.matrix.factor import Factor
from gridfactor.matrix.operator import StoredMatrix
from gridfactor.matrix.sparse import Merge, SparseMatrix
from gridfactor.models import als, start
from gridfactor.models.loop import Model
from gridfactor.models.nmf import Nmf, Penalty
from gridfactor.models.start import Earlier
from gridfactor.models.symnmf import SymNmf
from gridfactor.solvers.rows import Cholesky, ConjugateGradients


def _row_solver(options: Options) -> ConjugateGradients | Cholesky:
    return (
        Cholesky() if options["solver"] == "cholesky" else ConjugateGradients(options["cg_steps"])
    )


def als_model(
    a: SparseMatrix, options: Options, earlier: Earlier | None, mean: float = 0
) -> als.Als:
    """ALS with options that leave nothing to the data."""
    if options["feedback"] == "implicit":
        feedback = als.implicit_feedback(options["alpha"], options["epsilon"])
    else:
        feedback = als.explicit_feedback(mean, options["biases"])
    penalty = options["reg"], options["reg_exponent"]
    return als.Als(
        a, options["k"], feedback, *penalty, _row_solver(options), options["seed"], earlier
    )


def _implicit(a: SparseMatrix, options: Options, earlier: Earlier | None) -> Model:
    if options["alpha"] is None or options["reg"] is None:
        count, cells = a.count(), a.shape[0] * a.shape[1]
        strength = als.mean_strength(a, options["epsilon"])
        if not strength > 1e-30:
            raise InputError("the values, over epsilon if there is one, are too small: scale them")
        if options["alpha"] is None:  # the sparser the matrix, the more an entry must weigh
            options["alpha"] = rounded(0.6 * math.sqrt(cells / count) / strength)
        if options["reg"] is None:
            # About the least that the confidences' largest singular value can be. A plain ridge of
            # that size would shrink the factors to zero.
            pull = (1 + options["alpha"] * strength) * count / math.sqrt(cells)
            typical = (count / math.sqrt(cells)) ** options["reg_exponent"]
            options["reg"] = rounded(min(0.2 * pull, 2.5 * math.sqrt(pull)) / typical)
    return als_model(a, options, earlier)


def _explicit(a: SparseMatrix, options: Options, earlier: Earlier | None) -> Model:
    mean, deviation = als.moments(a)
    if options["reg"] is None:
        options["reg"] = rounded(1.25 * deviation)
    return als_model(a, options, earlier, mean)


def rounded(value: float) -> float:
    """A value taken from the data, to as few digits as leave out the grid's rounding."""
    return float(f"{value:.3g}")


def _require_size(a: StoredMatrix) -> None:
    largest = a.largest()
    if largest == 0:
        raise InputError("the matrix is all zeros")
    if largest < (1e-15 if a.dtype == np.float32 else 1e-100):
        raise InputError(
            f"the largest value, {largest:g}, is too small for {a.dtype}: scale the data"
        )


def _nmf(a: StoredMatrix, options: Options, earlier: Earlier | None) -> Model:
    _require_size(a)
    begin = start.random_start if earlier or options["start"] == "random" else start.nndsvd_start
    w, h = begin(a, options["k"], options["seed"])
    if earlier:
        earlier.fill(0, a.rows, {"factors": w.values})
        earlier.fill(1, a.columns, {"factors": h.values})
    return Nmf(a, w, h, Penalty(options["reg"], options["l1"]), options["seed"])


def _symnmf(a: StoredMatrix, options: Options, earlier: Earlier | None) -> Model:
    _require_size(a)
    degree = graph.degrees(a)
    a, scale = (
        graph.normalised(a, degree)
        if options["normalize"] == "degree"
        else (a, np.ones_like(degree))
    )
    if options["reg"] is None:
        options["reg"] = a.largest()
    h = Factor(a.rows, options["k"], a.dtype).randomise((options["seed"], 0), 0, 1)
    h.owned[degree == 0] = 0
    start.rescale(a, h, h)
    if earlier:
        earlier.fill(0, a.rows, {"factors": h.values})
    return SymNmf(a, h, options["reg"], scale)


@dataclass(frozen=True)
class Recipe:
    """`build` is collective, and fills in the options that were left to the data.

    A `recommender` takes any input as entries. With `ratings`, a zero is an entry like any other.
    """

    build: Callable[[Any, Options, Earlier | None], Model]
    recommender: bool = False
    ratings: bool = False
    graph: bool = False

    def merge(self, options: Options) -> Merge:
        """What becomes of repeated pairs, low values and zeros."""
        return Merge(LAST if self.ratings else SUM, options["min_value"], self.ratings)

    def traffic(self, options: Options) -> Traffic:
        """What a half-step moves."""
        k = options["k"]
        return _row_solver(options).traffic(k) if self.recommender else Traffic(k, k)


RECIPES = {
    IMPLICIT: Recipe(_implicit, recommender=True),
    EXPLICIT: Recipe(_explicit, recommender=True, ratings=True),
    NMF: Recipe(_nmf),
    SYMNMF: Recipe(_symnmf, graph=True),
}
