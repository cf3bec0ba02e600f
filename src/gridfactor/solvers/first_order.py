"""Update rules that are made of products with the Gram matrix: multiplicative, and AO-ADMM."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gridfactor.kernels.arrays import Array
from gridfactor.matrix.factor import Factor, Update


def _multiplier(small: Array, like: Factor) -> Callable[[Array], Array]:
    """x ↦ x·small, for padded rows."""
    kernel = like.device.multiplier(small, like.owned.dtype)

    def multiply(rows: Array) -> Array:
        out = np.empty_like(rows)
        kernel(rows, out)
        return out

    return multiply


def _by_rows(
    update: Callable[[Array, Array], Array], rhs: Factor, start: Factor, out: Factor
) -> Update:
    def run(lo: int, hi: int) -> None:
        out.owned[lo:hi] = update(rhs.owned[lo:hi], start.owned[lo:hi])

    return run


def _padded(values: Array, like: Factor) -> Array:
    padded = np.pad(values, (0, like.owned.shape[1] - len(values)))
    return like.device.put(padded.astype(like.owned.dtype))


@dataclass(frozen=True)
class Multiplicative:
    """`sweeps` multiplicative updates (Lee and Seung, 2001). A right-hand side may be negative."""

    sweeps: int

    def __call__(self, gram: Array, rhs: Factor, start: Factor, out: Factor) -> Update:
        times = _multiplier(gram, out)
        tiny = np.finfo(out.owned.dtype).tiny
        diagonal = gram.diagonal()
        nudge = _padded(
            np.divide(1e-7, diagonal, out=np.zeros(len(gram)), where=diagonal > tiny), out
        )

        def update(b: Array, last: Array) -> Array:
            up = np.maximum(b, 0)
            down = np.maximum(-b, tiny)
            x: Array = np.maximum(last, nudge * up)  # or else a zero would stay one
            for _ in range(self.sweeps):
                x = x / (times(x) + down) * up
            return x

        return _by_rows(update, rhs, start, out)


@dataclass(frozen=True)
class Admm:
    """`sweeps` inner iterations of AO-ADMM (Huang, Sidiropoulos and Liavas, 2016).

    Each component's penalty ρ is its diagonal entry. The dual variables start from the gradient,
    so nothing is kept between calls.
    """

    sweeps: int

    def __call__(self, gram: Array, rhs: Factor, start: Factor, out: Factor) -> Update:
        diagonal = np.where(gram.diagonal() > np.finfo(out.owned.dtype).tiny, gram.diagonal(), 1)
        times = _multiplier(gram, out)
        rho = _padded(diagonal, out)
        solve = _multiplier(np.linalg.inv(np.nan_to_num(gram) + np.diag(diagonal)), out)

        def update(b: Array, x: Array) -> Array:
            dual = np.maximum(times(x) - b, 0) * (x == 0) / np.where(rho > 0, rho, 1)
            for _ in range(self.sweeps):
                shifted = solve(b + rho * (x + dual)) - dual
                x = np.maximum(shifted, 0)
                dual = x - shifted
            return x

        return _by_rows(update, rhs, start, out)
