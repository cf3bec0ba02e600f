"""Matching later input to a model: by label where it has labels, and otherwise by position."""

import numpy as np

from gridfactor.errors import InputError
from gridfactor.io.store.fitted import Fitted
from gridfactor.kernels.arrays import Array
from gridfactor.matrix.ids import LEAST_SHARE, are_positions, is_no_match, like, no_match
from gridfactor.matrix.source import Source

NOUNS = "rows", "columns"


def goes_by_position(fitted: Fitted, source: Source, side: int) -> bool:
    """Whether a side of `source` has the size of the model's, and one of the two has no labels."""
    labels = source.ids[side]
    known = fitted.side(side)
    if source.listed or source.shape[side] != len(known.ids):
        return False
    if labels is None:
        return True
    if fitted.is_recommender and labels.dtype != object:
        return False  # users and items may well be known by their positions
    is_unknown = known.index.find(labels) < 0
    model_has_none = not fitted.is_listed and are_positions(known.ids)
    if model_has_none:
        return bool(is_unknown.any())
    return bool(is_unknown.all()) and are_positions(like(np.arange(0), labels))


def adopt_ids(fitted: Fitted, source: Source, side: int) -> None:
    """Give a side of `source` that goes by position the model's ids."""
    ids = fitted.side(side).ids
    if goes_by_position(fitted, source, side):
        source.ids = (ids[:], source.ids[1]) if side == 0 else (source.ids[0], ids)
    elif source.ids[side] is None and not are_positions(ids):
        raise InputError(
            f"{source.name} has {source.shape[side]:,} {NOUNS[side]} without labels, and the model "
            f"{len(ids):,}: give as many in the model's order, or give their labels"
        )


def places_in(fitted: Fitted, source: Source, side: int) -> Array:
    """Where each row or column of `source` is in the model, or −1."""
    if goes_by_position(fitted, source, side):
        return fitted.side(side).held
    return fitted.side(side).index.find(source.labels(side))


def mismatch(fitted: Fitted, source: Source, side: int, places: Array) -> InputError | None:
    """The refusal of a side of which next to nothing is in the model, if that is so."""
    ids = fitted.side(side).ids
    matched = int((places >= 0).sum())
    needs_its_columns = side == 1 and not source.listed and not fitted.is_recommender
    lacks_columns = needs_its_columns and matched < LEAST_SHARE * len(ids)
    if lacks_columns or is_no_match(matched, len(places), len(ids)):
        return no_match(source.name, NOUNS[side], source.labels(side), ids, matched)
    return None
