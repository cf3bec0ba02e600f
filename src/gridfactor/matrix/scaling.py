"""Rescaling counts before a fit, in a way that can be repeated on new rows."""

import numpy as np

from gridfactor.kernels.arrays import Array
from gridfactor.matrix.operator import Operator
from gridfactor.matrix.sparse import SparseMatrix


def inverse_frequencies(a: SparseMatrix) -> Array:
    """The smoothed inverse document frequency (idf) of each owned column. Collective.

    That is log((1 + rows) / (1 + rows that have the column)) + 1.
    """
    idf: Array = np.log((1 + a.shape[0]) / (1 + a.transposed().row_counts())) + 1
    return idf


def rescale(a: SparseMatrix, how: str, weights: Array | None) -> None:
    """Take ±log(1 + |value|); or weigh the owned columns and give each row length 1. Collective."""
    if how == "log":
        for values in (a.stored, a.transposed().stored):
            np.copysign(np.log1p(np.abs(values)), values, out=values)
        a.values_changed()
    elif weights is not None:
        ones = np.ones(len(a.rows.panel), a.dtype), np.ones(len(a.columns.panel), a.dtype)
        a.scaled(ones[0], a.columns.allgather(weights.astype(a.dtype)))
        lengths = np.sqrt(a.row_squares())
        a.scaled(a.rows.allgather((1 / np.where(lengths > 0, lengths, 1)).astype(a.dtype)), ones[1])


def scale(a: Operator, how: str | None) -> Array | None:
    """Rescale a matrix that is to be fitted, if asked to. Returns any weights of its columns."""
    if not how:
        return None
    assert isinstance(a, SparseMatrix)
    weights = inverse_frequencies(a) if how == "tfidf" else None
    rescale(a, how, weights)
    return weights
