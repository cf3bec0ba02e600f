"""Matching later input to a model: by label where it has labels, and otherwise by position."""

from gridfactor.errors import InputError
from gridfactor.io.store.fitted import Fitted
from gridfactor.kernels.arrays import Array
from gridfactor.matrix.ids import are_positions, is_no_match, no_match
from gridfactor.matrix.source import Source

NOUNS = "rows", "columns"


def goes_by_position(fitted: Fitted, source: Source, side: int) -> bool:
    """Whether a side of `source` has the size of the model's, and one of the two has no labels."""
    labels, known = source.ids[side], fitted.side(side)
    if source.listed or source.shape[side] != len(known.ids):
        return False
    if labels is None:
        return True
    model_has_none = not fitted.is_listed and are_positions(known.ids)
    return model_has_none and labels.dtype == object and bool((known.index.find(labels) < 0).any())


def adopt_ids(fitted: Fitted, source: Source, side: int) -> None:
    """Give a side of `source` that goes by position the model's ids."""
    ids = fitted.side(side).ids
    if goes_by_position(fitted, source, side):
        source.ids = (ids, source.ids[1]) if side == 0 else (source.ids[0], ids)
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
    ids, matched = fitted.side(side).ids, int((places >= 0).sum())
    if is_no_match(matched, len(places), len(ids)):
        return no_match(source.name, NOUNS[side], source.labels(side), ids, matched)
    return None
