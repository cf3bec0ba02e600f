"""Rows of a Khatri-Rao product: elementwise products of factor rows, one from each mode.

`stack` holds the modes' factors end to end, and places[t] are the rows of it that make product t.
"""

from typing import Any

from gridfactor.kernels.arrays import Array
from gridfactor.kernels.jit import inline, kernel
from gridfactor.kernels.simd import Lanes, cell, full, load, store


@inline
def _product(stack: Array, places: Array, t: int, without: int, width: Lanes) -> Any:
    row = full(stack, 1, width)
    for j in range(places.shape[1]):
        if j != without:
            row *= load(stack, cell(places, t, j), 0, width)
    return row


@kernel
def khatri_rao(stack: Array, places: Array, out: Array, width: Lanes) -> None:
    """out[t] = product t."""
    for t in range(len(out)):
        store(out, t, 0, _product(stack, places, t, -1, width))


@kernel
def contract(stack: Array, places: Array, j: int, rows: Array, out: Array, width: Lanes) -> None:
    """Add rows[t] times product t without its j-th row to out[places[t, j]]."""
    for t in range(len(rows)):
        term = load(rows, t, 0, width) * _product(stack, places, t, j, width)
        store(out, cell(places, t, j), 0, load(out, cell(places, t, j), 0, width) + term)
