"""Entries that name an event, such as a view or a purchase, in place of a value."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gridfactor.errors import InputError
from gridfactor.io.text.columns import Names, Sample
from gridfactor.kernels.arrays import Array
from gridfactor.matrix.words import Words

_NAME = re.compile(r"(event|action)([ _-]?(type|name))?", re.IGNORECASE)


def coded(column: Array | Words) -> tuple[list[str], Array]:
    """The distinct texts of a column, and each element's place among them."""
    if isinstance(column, Words):
        distinct, codes = column.unique()
        return distinct.texts(), codes
    numbers, codes = np.unique(column, return_inverse=True)
    return list(map(str, numbers)), codes


@dataclass(frozen=True)
class Events:
    """The weight of each kind of event. A column of them is names[codes]."""

    weights: Mapping[str, float]

    def column(self, source: str, names: Names, sample: Sample, taken: Sequence[int | None]) -> int:
        """The only other column that has such events, or failing that is named as if it had."""
        found = [
            j
            for j in range(len(sample[0]))
            if j not in taken and any(row[j] in self.weights for row in sample)
        ]
        found = found or [j for j, name in enumerate(names or ()) if _NAME.fullmatch(name)]
        if len(found) != 1:
            raise InputError(
                f"{source}: cannot tell which column has the events {', '.join(self.weights)}. "
                "Choose with --columns ROW,COLUMN,EVENT"
            )
        return found[0]

    def first_unknown(self, names: list[str], codes: Array) -> tuple[int, str] | None:
        """The first element that has no weight, and what is wrong with it."""
        is_unknown = np.array([name not in self.weights for name in names], bool)
        for e in np.flatnonzero(is_unknown[codes])[:1].tolist():
            return e, f"the event {names[codes[e]]!r} has no weight; 0 would leave it out"
        return None

    def values(self, names: list[str], codes: Array) -> Array:
        """Each element's weight."""
        values: Array = np.array([self.weights.get(name, 0.0) for name in names])[codes]
        return values
