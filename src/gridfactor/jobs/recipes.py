"""How each model is put together from its options.

A builder is collective. It fills in the options that were left to the data, and yields a model
for each start.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gridfactor.errors import InputError
from gridfactor.jobs.options import (
    EXPLICIT,
    IMPLICIT,
    JOINT,
    KL,
    MASKED,
    NMF,
    NTF,
    SVD,
    SYMNMF,
    TREE,
    Options,
    variant_of,
)
from gridfactor.kernels.arrays import Array
from gridfactor.kernels.sparse import LARGEST, LAST, SUM
from gridfactor.matrix import graph
from gridfactor.matrix.dense import DenseMatrix
from gridfactor.matrix.distribute import Merge
from gridfactor.matrix.factor import Factor
from gridfactor.matrix.hypergraph import Hypergraph
from gridfactor.matrix.operator import Operator, StoredMatrix, row_sums
from gridfactor.matrix.sampled import Sampled
from gridfactor.matrix.sparse import SparseMatrix
from gridfactor.matrix.tensor import Unfolding
from gridfactor.models import als, kl, nmf, start
from gridfactor.models.alternating import Penalty
from gridfactor.models.joint import Joint
from gridfactor.models.loop import LeastSquares, Model, iterate
from gridfactor.models.masked import MaskedNmf
from gridfactor.models.ntf import Ntf
from gridfactor.models.sketched import Sketched, compressed
from gridfactor.models.start import WarmStart
from gridfactor.models.svd import Svd
from gridfactor.models.symnmf import GaussNewton, SymNmf
from gridfactor.models.tree import Tree
from gridfactor.solvers.direct import Cholesky, Direct, NonnegativeSweeps
from gridfactor.solvers.rows import ConjugateGradients

Models = Iterator[Model]


def rounded(value: float) -> float:
    """A value taken from the data, to as few digits as leave out the grid's rounding."""
    return float(f"{value:.3g}")


def _row_solver(options: Options, exact: bool = False) -> ConjugateGradients | Direct:
    if options.get("masked"):
        return NonnegativeSweeps(options["l1"], 2000 if exact else 10)
    return (
        Cholesky()
        if exact or options["solver"] == "cholesky"
        else ConjugateGradients(options["cg_steps"])
    )


def recommender(
    a: SparseMatrix,
    options: Options,
    warm_start: WarmStart | None,
    mean: float = 0,
    exact: bool = False,
) -> als.Als:
    """ALS or masked NMF, with options that leave nothing to the data."""
    solver, penalty = _row_solver(options, exact), (options["reg"], options["reg_exponent"])
    if isinstance(solver, NonnegativeSweeps):
        return MaskedNmf(a, options["k"], *penalty, solver, options["seed"], warm_start)
    if options["feedback"] == "implicit":
        feedback = als.Feedback(True, options["alpha"], options["epsilon"])
    else:
        feedback = als.Feedback(False, mean, biases=options["biases"])
    return als.Als(a, options["k"], feedback, *penalty, solver, options["seed"], warm_start)


def _implicit(a: SparseMatrix, options: Options, warm_start: WarmStart | None) -> Models:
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
    yield recommender(a, options, warm_start)


def _ratings(a: SparseMatrix, options: Options, warm_start: WarmStart | None) -> Models:
    mean, deviation = als.moments(a)
    if options["reg"] is None:
        options["reg"] = rounded((0.15 if options.get("masked") else 1.25) * deviation)
    yield recommender(a, options, warm_start, mean)


def _require_size(size: float, dtype: np.dtype, what: str = "matrix") -> None:
    if size < (1e-15 if dtype == np.float32 else 1e-100):
        raise InputError(f"the {what} is all zeros, or its values are too small for {dtype}")


def _checked_norm(a: Operator) -> float:
    squared_norm = a.squared_norm()
    _require_size(math.sqrt(squared_norm), a.dtype)
    return squared_norm


def _suits_sampling(a: SparseMatrix, k: int) -> bool:
    """Whether the graph is large, and its rows so long that a sample of each still says enough."""
    return a.shape[0] >= 2000 * k and a.count() >= 150 * a.shape[0]


def _sketch(a: Operator, options: Options, symmetric: bool) -> Operator:
    """What to iterate on first: a sketch, or the matrix itself."""
    if options["sketch"] == "auto":
        options["sketch"] = "none"
        if isinstance(a, DenseMatrix) and min(a.shape) >= 20 * options["k"]:
            options["sketch"] = "compress"
        elif symmetric and isinstance(a, SparseMatrix) and _suits_sampling(a, options["k"]):
            can_sample = options["solver"] != "gauss-newton" and options["device"] == "cpu"
            options["sketch"] = "sample" if can_sample else "none"
    if options["sketch"] == "compress":
        with a.grid.clock("sketch"):
            return compressed(a, options["k"], options["seed"], symmetric)
    if options["sketch"] == "sample" and isinstance(a, StoredMatrix):
        return Sampled(a, options["seed"])
    return a


def _finishing(model: LeastSquares, sketch: Operator, a: Operator, options: Options) -> Model:
    return model if sketch is a else Sketched(model, sketch, a, options["max_iter"], options["tol"])


def _nonnegative_start(
    a: Operator, options: Options, warm_start: WarmStart | None
) -> tuple[Factor, Factor]:
    begin = start.random_start if warm_start or options["start"] == "random" else start.nndsvd_start
    factors = begin(a, options["k"], options["seed"])
    for side, f in enumerate(factors):
        if warm_start:
            warm_start.fill(side, f.axis, {"factors": f.values})
        elif options["solver"] == "mu":
            start.fill_zeros(f, options["seed"] + side)
    return factors


def _penalty(options: Options) -> Penalty:
    return Penalty(options["reg"], options["l1"])


def _nmf(a: StoredMatrix, options: Options, warm_start: WarmStart | None) -> Models:
    squared_norm, sketch = _checked_norm(a), _sketch(a, options, symmetric=False)
    w, h = _nonnegative_start(sketch, options, warm_start)
    model = nmf.Nmf(
        sketch, [w, h], squared_norm, _penalty(options), options["solver"], options["seed"]
    )
    yield _finishing(model, sketch, a, options)


def _kl(a: SparseMatrix, options: Options, warm_start: WarmStart | None) -> Models:
    _checked_norm(a)
    yield kl.Kl(a, *_nonnegative_start(a, options, warm_start), _penalty(options))


def _svd(a: StoredMatrix, options: Options, warm_start: WarmStart | None) -> Models:
    model = Svd(a, options["k"], _checked_norm(a), options["seed"])
    if warm_start:
        warm_start.fill(1, a.columns, {"factors": model.subspace.v.values[:, : options["k"]]})
    yield model


def _normalised(a: graph.Graph, options: Options) -> tuple[graph.Graph, graph.Degrees]:
    degree = row_sums(a)
    _require_size(a.grid.world.max(degree.max(initial=0)), a.dtype, "graph")
    if options["normalize"] == "degree":
        return graph.normalised(a, degree)
    return a, graph.Degrees(degree, np.ones_like(degree))


def _symmetric_start(a: Operator, empty: Array, k: int, seed: int) -> Factor:
    h = Factor(a.rows, k, a.dtype).randomise((seed, 0), 0, 1)
    h.owned[np.flatnonzero(empty)] = 0
    start.rescale(a, h, h)
    return h


def _symnmf(matrix: Any, options: Options, warm_start: WarmStart | None) -> Models:
    a, degrees = _normalised(
        Hypergraph.from_incidence(matrix) if options["hypergraph"] else matrix, options
    )
    if options["solver"] != "gauss-newton" and options["reg"] is None:
        options["reg"] = a.largest()
    squared_norm, sketch = a.squared_norm(), _sketch(a, options, symmetric=True)
    for restart in range(options["restarts"]):
        sized_by = sketch if options["sketch"] == "compress" else a
        h = _symmetric_start(sized_by, degrees.total == 0, options["k"], options["seed"] + restart)
        if warm_start and restart == 0:
            warm_start.fill(0, a.rows, {"factors": h.values})
        if options["solver"] == "gauss-newton":
            model: LeastSquares = GaussNewton(sketch, h, squared_norm, degrees, options["cg_steps"])
        else:
            model = SymNmf(sketch, h, squared_norm, degrees, options["reg"], options["solver"])
        yield _finishing(model, sketch, a, options)


def _joint(x: SparseMatrix, options: Options, _: WarmStart | None, links: StoredMatrix) -> Models:
    squared_norm, (s, degrees) = _checked_norm(x), _normalised(links, options)
    of_links = s.squared_norm()
    if options["alpha"] is None:
        options["alpha"] = float(f"{squared_norm / of_links:.5g}")
    both = squared_norm + options["alpha"] * of_links
    empty = (degrees.total == 0) & (x.row_counts() == 0)
    for restart in range(options["restarts"]):
        h = _symmetric_start(s, empty, options["k"], options["seed"] + restart)
        yield Joint(x, s, h, both, degrees, options["alpha"], s.largest(), options["solver"])


def _tree(a: StoredMatrix, options: Options, _: WarmStart | None) -> Models:
    def halves(rows: StoredMatrix, squared_norm: float) -> list[Factor]:
        factors = list(start.nndsvd_start(rows, 2, options["seed"]))
        model = nmf.Nmf(rows, factors, squared_norm, Penalty(), options["solver"], options["seed"])
        iterate(model, options["max_iter"], options["tol"])
        return model.factors

    yield Tree(a, options["k"], _checked_norm(a), halves)


def _ntf(a: StoredMatrix, options: Options, _: WarmStart | None, unfolding: Unfolding) -> Models:
    how = _penalty(options), options["solver"], options["seed"]
    yield Ntf(a, unfolding, options["k"], _checked_norm(a), *how)


def _project_masked(a: SparseMatrix, h: Factor, options: Options) -> Factor:
    model = recommender(a, options, None, exact=True)
    model.columns.factor = h
    model.half_step(model.rows, model.columns)
    return model.rows.factor


@dataclass(frozen=True)
class Recipe:
    """`build` takes the matrix, the options, any earlier model, and the problem's `more`.

    `project` finds the row factors for given column factors. `entries` takes any input as entries;
    `signed` allows negative values; `graph` gives rows and columns the same ids. With `ratings`, a
    zero is an entry like any other.
    """

    variant: str
    build: Callable[..., Models]
    project: Callable[[Any, Factor, Options], Factor] | None = None
    recommender: bool = False
    ratings: bool = False
    entries: bool = False
    signed: bool = False
    graph: bool = False
    repeats: int = SUM

    def merge(self, options: Options) -> Merge:
        """What becomes of repeated pairs, low values and zeros."""
        return Merge(self.repeats, options["min_value"], self.ratings)


_OF_RATINGS: dict[str, Any] = {
    "recommender": True,
    "ratings": True,
    "entries": True,
    "repeats": LAST,
}
_RECIPES = (
    Recipe(IMPLICIT, _implicit, recommender=True, entries=True, signed=True),
    Recipe(EXPLICIT, _ratings, signed=True, **_OF_RATINGS),
    Recipe(MASKED, _ratings, _project_masked, **_OF_RATINGS),
    Recipe(NMF, _nmf, lambda a, h, options: nmf.project(a, h, _penalty(options))),
    Recipe(KL, _kl, lambda a, h, options: kl.project(a, h, _penalty(options)), entries=True),
    Recipe(SVD, _svd, lambda a, h, _: a.product(h), signed=True),
    Recipe(SYMNMF, _symnmf, graph=True),
    Recipe(JOINT, _joint, entries=True),
    Recipe(TREE, _tree),
    Recipe(NTF, _ntf),
)


def recipe_for(model: str, options: Options) -> Recipe:
    """The recipe that these options choose."""
    if options.get("hypergraph"):
        return Recipe(SYMNMF, _symnmf, entries=True, repeats=LARGEST)
    return next(recipe for recipe in _RECIPES if recipe.variant == variant_of(model, options))
