"""Update rules that are made of products with the Gram matrix: multiplicative, and ADMM."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gridfactor.kernels import arrays, dense
from gridfactor.kernels.arrays import Array
from gridfactor.matrix.factor import Factor, Update


def _multiplier(small: Array, like: Array) -> Callable[[Array], Array]:
    """x ↦ x·small, for padded rows."""
    padded = arrays.zeros(like.shape[1], like.shape[1], like.dtype)
    padded[: len(small), : len(small)] = small

    def multiply(rows: Array) -> Array:
        out = np.empty_like(rows)
        dense.multiply(rows, padded, out, len(small))
        return out

    return multiply


def _by_rows(
    update: Callable[[Array, Array], Array], rhs: Factor, start: Factor, out: Factor
) -> Update:
    def run(lo: int, hi: int) -> None:
        out.owned[lo:hi] = update(rhs.owned[lo:hi], start.owned[lo:hi])

    return run


def _padded(values: Array, like: Array) -> Array:
    return np.pad(values, (0, like.shape[1] - len(values))).astype(like.dtype)


@dataclass(frozen=True)
class Multiplicative:
    """Lee and Seung's update, `sweeps` times. A right-hand side may be negative."""

    sweeps: int

    def __call__(self, gram: Array, rhs: Factor, start: Factor, out: Factor) -> Update:
        times, tiny, diagonal = (
            _multiplier(gram, out.owned),
            np.finfo(out.owned.dtype).tiny,
            gram.diagonal(),
        )
        nudge = _padded(
            np.divide(1e-7, diagonal, out=np.zeros(len(gram)), where=diagonal > tiny), out.owned
        )

        def update(b: Array, x: Array) -> Array:
            up, down = np.maximum(b, 0), np.maximum(-b, tiny)
            x = np.maximum(x, nudge * up)  # or else a zero would stay one
            for _ in range(self.sweeps):
                x = x / (times(x) + down) * up
            return x

        return _by_rows(update, rhs, start, out)


@dataclass(frozen=True)
class Admm:
    """`sweeps` steps of the alternating direction method (Huang, Sidiropoulos and Liavas, 2016).

    Each component's step size is its diagonal entry. The multipliers start from the gradient, so
    nothing is kept between calls.
    """

    sweeps: int

    def __call__(self, gram: Array, rhs: Factor, start: Factor, out: Factor) -> Update:
        diagonal = np.where(gram.diagonal() > np.finfo(out.owned.dtype).tiny, gram.diagonal(), 1)
        times, rho = _multiplier(gram, out.owned), _padded(diagonal, out.owned)
        solve = _multiplier(np.linalg.inv(np.nan_to_num(gram) + np.diag(diagonal)), out.owned)

        def update(b: Array, x: Array) -> Array:
            dual = np.maximum(times(x) - b, 0) * (x == 0) / np.where(rho > 0, rho, 1)
            for _ in range(self.sweeps):
                shifted = solve(b + rho * (x + dual)) - dual
                x = np.maximum(shifted, 0)
                dual = x - shifted
            return x

        return _by_rows(update, rhs, start, out)
