"""Starting points."""

import math
from dataclasses import dataclass

import numpy as np

from gridfactor.errors import InputError
from gridfactor.grid.axis import Axis
from gridfactor.kernels.arrays import Array
from gridfactor.matrix.factor import Factor
from gridfactor.matrix.operator import Operator
from gridfactor.matrix.sparse import SparseMatrix
from gridfactor.solvers.subspace import Subspace

_MOST_PASSES = 10
_SETTLED = 0.002  # the growth of the k leading squared singular values at which they end


def require_size(size: float, dtype: np.dtype, what: str) -> None:
    """Refuse a matrix or a graph that has nothing to fit."""
    if size < (1e-15 if dtype == np.float32 else 1e-100):
        raise InputError(f"the {what} is all zeros, or its values are too small for {dtype}")


def checked_norm(a: Operator) -> float:
    """‖A‖², of a matrix that has something to fit. Collective."""
    squared_norm = a.squared_norm()
    require_size(math.sqrt(squared_norm), a.dtype, "matrix")
    return squared_norm


def rescale(a: Operator, w: Factor, h: Factor) -> None:
    """Scale W and H alike, so that WHᵀ is as near to A as a multiple of it can be. Collective."""
    # These are exact even where the normal equations are sampled.
    scale = math.sqrt(max(a.product(h).inner(w), 0) / np.vdot(w.gram(), h.gram()))
    w.owned *= scale
    if h is not w:
        h.owned *= scale


def random_start(a: Operator, k: int, seed: int) -> tuple[Factor, Factor]:
    """Uniform numbers of the right size. Collective."""
    w = Factor(a.rows, k, a.dtype).randomise((seed, 0), 0, 1)
    h = Factor(a.columns, k, a.dtype).randomise((seed, 1), 0, 1)
    rescale(a, w, h)
    return w, h


def nndsvd_start(a: Operator, k: int, seed: int) -> tuple[Factor, Factor]:
    """Each leading singular pair's larger one-signed part (Boutsidis and Gallopoulos, 2008).

    Components past the rank of A are zero. Collective.
    """
    subspace = Subspace(a, k + 8 + -(k + 8) % 8, seed)
    last = 0.0
    for _ in range(_MOST_PASSES):
        # Where the spectrum is flat, rough singular vectors lead to worse minima.
        subspace.advance()
        before = last
        last = float(np.sum(subspace.values[:k] ** 2))
        if last <= (1 + _SETTLED) * before:
            break
    u, values, v = subspace.triples(k)

    def part_norms(f: Factor) -> Array:
        def squares(lo: int, hi: int) -> Array:
            parts = np.maximum(f.values[lo:hi], 0), np.minimum(f.values[lo:hi], 0)
            return f.device.get(np.stack([np.einsum("ij,ij->j", part, part) for part in parts]))

        total = sum(f.pool.map(squares, f.spans), np.zeros((2, k)))
        return np.sqrt(f.world.allreduce(total, np.float64))

    norms = part_norms(u), part_norms(v)
    sizes = norms[0] * norms[1]
    # Mirrored data makes the parts tie. A seeded draw decides, since rounding varies with the grid.
    draw = Factor(v.axis, 1, a.dtype).randomise((seed, 12), -1, 1).values[:, 0]
    favoured = 1e-4 * np.sign(v.world.allreduce(v.device.get(draw @ v.values), np.float64))
    chosen = (sizes * [1 + favoured, 1 - favoured]).argmax(axis=0), np.arange(k)
    for f, norm in zip((u, v), norms, strict=True):
        scale = np.sqrt(values * sizes[chosen]) / np.maximum(norm[chosen], 1e-30)
        f.values[:] *= f.device.put(((1 - 2 * chosen[0]) * scale).astype(a.dtype))
        np.maximum(f.owned, 0, out=f.owned)
    return u, v


def spectral_start(a: SparseMatrix, x: Factor, y: Factor, counts: tuple[Array, Array]) -> None:
    """Turn a random Y towards V·√s, of the SVD of the pattern [A > 0]. Collective.

    A power iteration saves about one iteration of implicit ALS, at a quarter of the cost. Long rows
    and columns are weighed down, or the fit would end leaning to popular items. ALS never leaves
    zero, so a little of the random Y stays, and all of it past the pattern's rank. X is used as
    room, and left as zeros. `counts` are the entries in the owned rows and columns.
    """
    patterns = [a.by_side(side).pattern() for side in (0, 1)]
    count = a.count()
    weights = [2 / (1 + counts[side] * (a.shape[side] / count)).astype(a.dtype) for side in (0, 1)]
    weights = [x.device.put(weight) for weight in weights]

    def multiply(side: int, f: Factor, out: Factor, power: float) -> None:
        def weigh(lo: int, hi: int) -> None:
            out.owned[lo:hi] *= weights[side][lo:hi, None] ** power

        patterns[side].multiply(f, out)
        out.pool.map(weigh, out.spans)

    noise = y.copy()
    for is_last in (False, False, True):
        multiply(0, y, x, 1)
        multiply(1, x, y, 0.5 if is_last else 1)
        squares, vectors = np.linalg.eigh(y.gram(np.float64))  # the fourth powers of s
        floor = 1e-8 * squares[-1] + 1e-30
        scales = (squares + floor) ** (-3 / 8 if is_last else -1 / 2)
        y.times(vectors * scales @ vectors.T, out=y)
    y.add(1, noise.times(vectors * (0.01 + floor / (squares + floor)) @ vectors.T, out=noise))
    x.owned[:] = 0


def _fill_zeros(f: Factor, seed: int) -> None:
    """Put numbers below the mean in place of zeros, for rules that only multiply. Collective."""
    mean = f.world.sum(f.owned.sum(dtype=np.float64)) / (f.axis.size * f.k)
    np.maximum(f.owned, f.blank().randomise((seed, 8), 0.1 * mean, mean).owned, out=f.owned)


@dataclass
class WarmStart:
    """An earlier model to start from: for each side, its arrays and where each row is in them.

    A row that it does not have (−1), or has as zeros, starts as a hundredth of its usual start.
    Without `places`, the arrays are those of the owned rows.
    """

    places: tuple[Array, Array] | None
    arrays: tuple[dict[str, Array], dict[str, Array]]

    def fill(self, side: int, axis: Axis, out: dict[str, Array]) -> None:
        """Overwrite the owned rows of the arrays in `out`, which are on the device."""
        places = self.places[side][axis.owned] if self.places else np.arange(len(axis.owned))
        warm_start = self.arrays[side]
        device = axis.grid.device
        factors = warm_start["factors"][places]
        missing = (places < 0) | ~factors.any(axis=1)
        factors[missing] = 0.01 * device.get(out["factors"])[missing]
        out["factors"][:] = device.put(factors)
        if "biases" in out and "biases" in warm_start:
            out["biases"][:] = device.put(np.where(places < 0, 0, warm_start["biases"][places]))


class ExactStart(WarmStart):
    """A start from the owned rows' arrays as they are, zeros included."""

    def fill(self, side: int, axis: Axis, out: dict[str, Array]) -> None:
        for name, array in out.items():
            array[:] = axis.grid.device.put(self.arrays[side][name])


def nonnegative_start(
    a: Operator, k: int, method: str | None, seed: int, warm_start: WarmStart | None, solver: str
) -> list[Factor]:
    """W and H by the method "nndsvd" or "random", or from an earlier model. Collective."""
    begin = random_start if warm_start or method == "random" else nndsvd_start
    factors = list(begin(a, k, seed))
    for side, f in enumerate(factors):
        if warm_start:
            warm_start.fill(side, f.axis, {"factors": f.values})
        elif solver == "mu":
            _fill_zeros(f, seed + side)
    return factors
