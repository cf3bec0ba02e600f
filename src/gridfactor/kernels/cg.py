"""Preconditioned conjugate gradients on the least-squares problem of each row.

This is the inexact half-step of ALS of Takács, Pilászy and Tikk (2011). Row i minimises Σ over its
entries of c·(p − xᵀy)² − b·(xᵀy)², plus xᵀDx with D diagonal. Its matrix is D + Σ (c − b)·yyᵀ.
With implicit feedback (Hu, Koren and Volinsky, 2008) b = 1, the confidence c = 1 + alpha·|value|,
and the preference p = 1 where the value is positive. With explicit feedback b = 0, c = 1 and
p = value − mean.

`entries` is (indptr, indices, values, implicit, alpha_or_mean). `diagonal` is (spectrum, ridge,
weight), where `spectrum` has three rows: D = spectrum[0] + ridge[i]·spectrum[2]; the preconditioner
is D + weight[i]·spectrum[1]; and spectrum[2] is 1 for the unknowns, 0 for coordinates held fixed.

`solve` does a whole row while its entries are in the cache. The other kernels do the same
arithmetic a step at a time, for rows whose sums must be exchanged in between.
"""

from typing import Any

from gridfactor.kernels.arrays import Array
from gridfactor.kernels.formulas import gain, implicit_terms, step_length
from gridfactor.kernels.jit import inline, kernel
from gridfactor.kernels.simd import Lanes, at, dot, full, in_registers, load, scratch, store
from gridfactor.kernels.sparse import gathered

_BATCH = 16

_implicit_terms = inline(implicit_terms)
_step_length = inline(step_length)
_gain = inline(gain)


@inline
def entry_weight(entries: Any, e: int) -> Any:
    """c − b."""
    _, _, values, implicit, alpha_or_mean = entries
    return alpha_or_mean * abs(at(values, e)) if implicit else values.dtype.type(1)


@inline
def _sum_over_entries(term: Any, entries: Any, i: int, panel: Array, x: Any, width: Lanes) -> Any:
    """Σ a·y and Σ b over row i's entries e, where (a, b) = term(entries, e, xᵀy).

    If x, y and the sum do not all fit the registers, a batch's inner products are taken first.
    """
    indptr, indices = entries[:2]
    weights = scratch(panel, _BATCH)
    batch = 1 if in_registers(3, x) else _BATCH
    total = full(panel, 0, width)
    loss = 0.0
    first = indptr[i]
    end = indptr[i + 1]
    while first < end:
        count = 1 if batch == 1 else min(batch, end - first)
        for t in range(count):
            y = gathered(panel, indices, first + t, width)
            weights[t], part = term(entries, first + t, dot(x, y))
            loss += part
        for t in range(count):
            total += weights[t] * load(panel, at(indices, first + t), 0, width)
        first += count
    return total, loss


@inline
def _residual_term(entries: Any, e: int, fit: Any) -> Any:
    _, _, values, implicit, alpha_or_mean = entries
    value = at(values, e)
    if implicit:
        return _implicit_terms(values.dtype.type(value > 0), alpha_or_mean * abs(value), fit)
    miss = value - alpha_or_mean - fit
    return miss, miss * miss


@inline
def _product_term(entries: Any, e: int, fit: Any) -> Any:
    return entry_weight(entries, e) * fit, 0.0


@inline
def entry_residual(entries: Any, i: int, panel: Array, x: Any, width: Lanes) -> Any:
    """The entries' part of row i's residual, and of its loss."""
    return _sum_over_entries(_residual_term, entries, i, panel, x, width)


@inline
def _entry_product(entries: Any, i: int, panel: Array, p: Any, width: Lanes) -> Any:
    """The entries' part of row i's matrix, times p."""
    return _sum_over_entries(_product_term, entries, i, panel, p, width)[0]


@inline
def row_diagonal(diagonal: Any, i: int, width: Lanes) -> Any:
    """Row i's D, and the inverse of its preconditioner."""
    spectrum, ridge, weight = diagonal
    free = load(spectrum, 2, 0, width)
    d = load(spectrum, 0, 0, width) + ridge[i] * free
    return d, free / (d + weight[i] * load(spectrum, 1, 0, width) + 1e-30)


@inline
def _entry_curvature(entries: Any, i: int, panel: Array, p: Any, width: Lanes) -> Any:
    """pᵀ · the entries' part of row i's matrix · p."""
    indptr, indices = entries[:2]
    total = 0.0
    for e in range(indptr[i], indptr[i + 1]):
        fit = dot(p, gathered(panel, indices, e, width))
        total += entry_weight(entries, e) * fit * fit
    return panel.dtype.type(total)


@inline
def _advance(r: Any, p: Any, q: Any, inverse: Any, stop: float, eps: float) -> Any:
    """Given q, the row's matrix times p: the step along p, its rᵀz, and the next r and p.

    x may move any multiple of the step under 2. The directions being conjugate, the moves then add
    up to that multiple of the whole, and lower the loss.
    """
    rz = dot(r, inverse * r)
    step = _step_length(rz, dot(p, q), stop, eps)
    if step == 0:
        return step, rz, r, p * 0
    r -= step * q
    z = inverse * r
    return step, rz, r, z + (dot(r, z) / rz) * p


@inline
def _begin(x: Any, r: Any, d: Any, inverse: Any, eps: float) -> Any:
    """From the entries' residual: the whole residual, first direction, stopping level and xᵀDx."""
    r -= d * x
    p = inverse * r
    return r, p, max(eps * eps * dot(r, p), 1e-30), dot(x, d * x)


@kernel
def solve(
    entries: Any,
    panel: Array,
    diagonal: Any,
    xs: Array,
    pulls: Array | None,
    steps: int,
    relaxation: float,
    eps: float,
    lo: int,
    hi: int,
    width: Lanes,
) -> float:
    """Improve rows lo to hi of `xs`, and return their loss. Any `pulls` add to the residuals."""
    total = 0.0
    for i in range(lo, hi):
        x = load(xs, i, 0, width)
        d, inverse = row_diagonal(diagonal, i, width)
        r, loss = entry_residual(entries, i, panel, x, width)
        if pulls is not None:
            r += load(pulls, i, 0, width)
        r, p, stop, quadratic = _begin(x, r, d, inverse, eps)
        total += loss + quadratic
        for _ in range(steps - 1):
            q = _entry_product(entries, i, panel, p, width) + d * p
            step, rz, r, following = _advance(r, p, q, inverse, stop, eps)
            x += (relaxation * step) * p
            p = following
            total -= _gain(step, rz, relaxation)
            if step == 0:
                break
        else:  # the last step needs only its length
            rz = dot(r, inverse * r)
            curvature = _entry_curvature(entries, i, panel, p, width) + dot(p, d * p)
            step = _step_length(rz, curvature, stop, eps)
            x += (relaxation * step) * p
            total -= _gain(step, rz, relaxation)
        store(xs, i, 0, x)
    return total


@kernel
def residuals(
    entries: Any, panel: Array, xs: Array, out: Array, lo: int, hi: int, width: Lanes
) -> float:
    """Write the entries' part of each residual, and return their part of the loss."""
    total = 0.0
    for i in range(lo, hi):
        r, loss = entry_residual(entries, i, panel, load(xs, i, 0, width), width)
        store(out, i, 0, r)
        total += loss
    return total


@kernel
def products(
    entries: Any, panel: Array, ps: Array, out: Array, lo: int, hi: int, width: Lanes
) -> float:
    """Write the entries' part of each row's matrix times its direction."""
    for i in range(lo, hi):
        store(out, i, 0, _entry_product(entries, i, panel, load(ps, i, 0, width), width))
    return 0.0


@kernel
def curvatures(
    entries: Any, panel: Array, ps: Array, out: Array, lo: int, hi: int, width: Lanes
) -> float:
    """Write the entries' part of the curvature along each row's direction."""
    for i in range(lo, hi):
        out[i] = _entry_curvature(entries, i, panel, load(ps, i, 0, width), width)
    return 0.0


@kernel
def begin(diagonal: Any, state: Any, eps: float, lo: int, hi: int, width: Lanes) -> float:
    """Complete the residuals in `state` and set the first directions. Returns Σ xᵀDx."""
    xs, rs, ps, stops = state
    total = 0.0
    for i in range(lo, hi):
        d, inverse = row_diagonal(diagonal, i, width)
        x = load(xs, i, 0, width)
        r = load(rs, i, 0, width)
        r, p, stops[i], quadratic = _begin(x, r, d, inverse, eps)
        store(rs, i, 0, r)
        store(ps, i, 0, p)
        total += quadratic
    return total


@kernel
def advance(
    diagonal: Any,
    state: Any,
    qs: Array,
    moves: Array,
    relaxation: float,
    eps: float,
    lo: int,
    hi: int,
    width: Lanes,
) -> float:
    """Take one step on each row, and write how far it moved. Returns the fall in the loss."""
    xs, rs, ps, stops = state
    total = 0.0
    for i in range(lo, hi):
        d, inverse = row_diagonal(diagonal, i, width)
        p = load(ps, i, 0, width)
        q = load(qs, i, 0, width) + d * p
        step, rz, r, following = _advance(load(rs, i, 0, width), p, q, inverse, stops[i], eps)
        moves[i] = relaxation * step
        store(xs, i, 0, load(xs, i, 0, width) + moves[i] * p)
        store(rs, i, 0, r)
        store(ps, i, 0, following)
        total += _gain(step, rz, relaxation)
    return total


@kernel
def conclude(
    diagonal: Any,
    state: Any,
    curvatures: Array,
    moves: Array,
    relaxation: float,
    eps: float,
    lo: int,
    hi: int,
    width: Lanes,
) -> float:
    """`advance` for the last step, given the entries' part of each curvature."""
    xs, rs, ps, stops = state
    total = 0.0
    for i in range(lo, hi):
        d, inverse = row_diagonal(diagonal, i, width)
        r = load(rs, i, 0, width)
        p = load(ps, i, 0, width)
        rz = dot(r, inverse * r)
        step = _step_length(rz, curvatures[i] + dot(p, d * p), stops[i], eps)
        moves[i] = relaxation * step
        store(xs, i, 0, load(xs, i, 0, width) + moves[i] * p)
        total += _gain(step, rz, relaxation)
    return total


@kernel
def follow(xs: Array, ps: Array, moves: Array, lo: int, hi: int, width: Lanes) -> None:
    """Move copies of rows as their owners have moved them."""
    for i in range(lo, hi):
        store(xs, i, 0, load(xs, i, 0, width) + moves[i] * load(ps, i, 0, width))
