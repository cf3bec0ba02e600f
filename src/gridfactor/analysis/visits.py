"""One user: what the model has of them, and events that it has not taken in."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from gridfactor.analysis.catalogue import Catalogue
from gridfactor.analysis.filters import Warn, known_places
from gridfactor.analysis.ranking import Users
from gridfactor.errors import InputError
from gridfactor.io.indexes import axis_ids, has_row_names, is_series
from gridfactor.io.selections import read_ids
from gridfactor.io.store.fitted import Fitted
from gridfactor.io.text.columns import as_number, is_entry_name, side_named
from gridfactor.kernels.arrays import Array
from gridfactor.matrix.block import Block
from gridfactor.matrix.source import ValueRule
from gridfactor.options.kinds import weights

NO_ENTRIES = (
    "the model was saved without its training entries, so it does not know what its users have seen"
)


def _pairs(given: Any) -> list[tuple[object, object]] | None:
    """Each item with its value, unless only items are given."""
    if isinstance(given, np.ndarray):
        return None
    if isinstance(given, list):
        return (
            given if given and all(type(one) is tuple and len(one) == 2 for one in given) else None
        )
    if hasattr(given, "columns"):
        if len(given.columns) > 1:
            raise InputError("give the items as a list, or as a mapping to their values")
        return None
    if is_series(given) and not has_row_names(given):
        name = given.name if isinstance(given.name, str) else ""
        if axis_ids(given.index, None) is None and not is_entry_name(name):
            return None
        if side_named(name) == 1 or name.lower() == "id":
            return None
        if name and not is_entry_name(name):
            raise InputError(
                f"the Series {name!r} may list items or their values: give a list or a dict"
            )
    return list(given.items()) if hasattr(given, "items") else None


class Visit(NamedTuple):
    """Items by their ids, and a value for each."""

    items: Array | list[object]
    values: Array

    @classmethod
    def read(cls, fitted: Fitted, given: Any) -> Visit:
        """From a list of items, or from pairs or a mapping with values or the names of events."""
        liked = fitted.numbers["liked_value"]
        if (pairs := _pairs(given)) is None:
            items = read_ids(given, fitted.side(1).index, "item")
            return cls(items, np.full(len(items), liked))
        named = fitted.family.event_weights
        events: Mapping[str, float] = weights(named) if named else {}
        numbers = [liked if v is None else events.get(str(v), as_number(str(v))) for _, v in pairs]
        values = np.array(numbers, float)
        rule = ValueRule(fitted.rows.factors.dtype, not fitted.family.inputs.is_signed)
        if fault := rule.first_fault(values):
            item, value = pairs[fault[0]]
            why = f"{value!r} is not a value" if numbers[fault[0]] is None else fault[1]
            raise InputError(f"item {item!r}: {why}")
        return cls([item for item, _ in pairs], values)


def fitted_part(fitted: Fitted, items: Array, values: Array) -> tuple[Array, Array]:
    """Those of a user's entries that a fit would learn from."""
    floor = fitted.family.min_value
    if floor is None and (fitted.has_ratings or np.count_nonzero(values) == len(values)):
        return items, values
    kept = (values != 0) | fitted.has_ratings
    if floor is not None:
        kept &= values >= fitted.rows.factors.dtype.type(floor)
    return items[kept], values[kept]


def _merged(fitted: Fitted, items: Array, values: Array) -> tuple[Array, Array]:
    """Repeats as a fit merges them."""
    if len(set(items.tolist())) == len(items):
        return items, values
    distinct, last, places = np.unique(items[::-1], return_index=True, return_inverse=True)
    return distinct, values[::-1][last] if fitted.has_ratings else np.bincount(places, values[::-1])


def one_user(
    catalogue: Catalogue, label: Array, row: int, visits: Sequence[Visit], warn: Warn
) -> tuple[Users, Block]:
    """The user in a row of the model (−1 is a new one) after some visits, and their entries."""
    fitted = catalogue.fitted
    users = fitted.rows
    dtype = users.factors.dtype
    parts = []
    if row >= 0 and fitted.entries:
        parts.append(fitted.entries.of_one(row))
    elif row >= 0 and visits:
        raise InputError(f"{NO_ENTRIES}, and cannot add to that")
    for visit in visits:
        places = known_places(fitted.side(1).index, visit.items, "items", warn)
        is_known = places >= 0
        parts.append((places[is_known], visit.values.astype(dtype)[is_known]))
    items, values = parts[0] if parts else (np.empty(0, np.int32), np.empty(0, dtype))
    if len(parts) > 1:
        items, values = map(np.concatenate, zip(*parts, strict=True))
    if visits:
        items, values = _merged(fitted, items, values)
        learnt = fitted_part(fitted, items, values)
        prior = users.arrays["priors"][row] if row >= 0 and "priors" in users.arrays else None
        vector = catalogue.shares.row(*learnt, fitted.blank_prior(0) if prior is None else prior)
        has_entries = len(learnt[0]) > 0
    elif row >= 0:
        vector = users.factors[row]
        if "biases" in users.arrays:
            vector = np.append(vector, users.arrays["biases"][row])
        has_entries = users.arrays["counts"][row] > 0
    else:
        return Users.of(fitted, label, np.array([-1])), Block.empty(1)
    is_cold = not (vector[0] or vector.any() or (has_entries and fitted.has_ratings))
    entries = Block(np.array([0, len(items)]), items, values)
    return Users(label, vector[None], np.array([is_cold])), entries
