"""Finding ids among others. Ids are sorted, and are int64 or text."""

import re
from typing import Any

import numpy as np

from gridfactor.errors import InputError
from gridfactor.kernels.arrays import Array

_INTEGER = re.compile(r"(0|-?[1-9][0-9]{0,18})(?:\.0)?")


def _as_integer(label: Any) -> int | None:
    """The integer that `label` is written as."""
    match = _INTEGER.fullmatch(str(label))
    return int(match[1]) if match and -(2**63) <= int(match[1]) < 2**63 else None


def _as_text(labels: Any) -> Array:
    return np.array([str(label) for label in labels], object)


def like(known: Array, labels: Any) -> Array:
    """`labels` as int64, if they and the known ids all are integers, and otherwise as text."""
    if known.dtype == object:
        return _as_text(labels)
    if isinstance(labels, np.ndarray) and labels.dtype.kind == "i":
        return labels.astype(np.int64, copy=False)
    numbers = [_as_integer(label) for label in labels]
    return _as_text(labels) if None in numbers else np.array(numbers, np.int64)


def positions(known: Array, wanted: Any) -> Array:
    """The place of each wanted id among the known, or −1. The number 7 and the text `7` match."""
    wanted, valid = like(known, wanted), np.True_
    if wanted.dtype != known.dtype:
        numbers = [_as_integer(label) for label in wanted]
        valid = np.not_equal(np.array(numbers, object), np.array(None))
        wanted = np.array([number or 0 for number in numbers], np.int64)
    places = np.searchsorted(known, wanted).clip(max=len(known) - 1)
    places = np.where(valid & (known[places] == wanted), places, -1).astype(np.int32)
    if known.dtype == object:  # our own CSV files put an apostrophe before these
        marked = [i for i in np.flatnonzero(places < 0) if re.match(r"'[=+\-@]", wanted[i])]
        places[marked] = positions(known, [wanted[i][1:] for i in marked]) if marked else []
    return places


def union(known: Array, others: Array) -> tuple[Array, Array, Array]:
    """All the ids, sorted, and the places among them of the known and of the others."""
    places = positions(known, others)
    fresh = like(known, others[places < 0])
    ids = np.concatenate([known if fresh.dtype == known.dtype else _as_text(known), fresh])
    order = np.argsort(ids, kind="stable")
    moved = np.empty(len(ids), np.int32)
    moved[order] = np.arange(len(ids))
    places[places < 0] = np.arange(len(known), len(ids))
    return ids[order], moved[: len(known)], moved[places]


def sorted_names(names: Any, size: int, clash: str) -> tuple[Array, Array]:
    """The names of a matrix's rows as ids, and each row's place among them. None names positions.

    `clash` begins the message for a name that is there twice.
    """
    labels = np.arange(size) if names is None else like(np.arange(1), names)
    ids, places, counts = np.unique(labels, return_inverse=True, return_counts=True)
    if len(ids) < size:
        raise InputError(f"{clash} {str(ids[counts.argmax()])!r}")
    return ids, places.astype(np.int32)
