"""Ids, which are int64 or text: making them of labels, and finding them among others."""

import contextlib
import functools
import numbers
import re
import uuid
from collections import Counter
from collections.abc import Iterable

import numpy as np

from gridfactor.errors import InputError
from gridfactor.kernels.arrays import Array
from gridfactor.matrix.words import Words

# As integers are written plainly, by pandas once a column has had a gap, and by R if round.
PLAIN = r"0|-?[1-9][0-9]{0,18}"
SCIENTIFIC = r"-?[1-9](?:\.[0-9]{1,5})?e\+(?:0[5-9]|1[0-4])"
_INTEGER = re.compile(rf"({PLAIN})(?:\.0)?|{SCIENTIFIC}")
_TAILS = (
    (re.compile(rf"({PLAIN})(?:\.0)?"), ".0"),
    (re.compile(r"(\d{4}-\d\d-\d\d)(?: 00:00:00)?"), " 00:00:00"),
)

LEAST_SHARE = 0.05  # of the labels, under which a match is taken for an accident
_MANY = 20  # labels, from which that share says something


def as_integer(label: object) -> int | None:
    """The 64-bit integer that `label` is written as."""
    match = _INTEGER.fullmatch(str(label))
    if match is None:
        return None
    number = int(match[1]) if match[1] else int(float(match[0]))
    return number if -(2**63) <= number < 2**63 else None


def as_text(label: object) -> str:
    """A label as an id that is text."""
    match label:
        case str():
            return label.strip()
        case bytes():
            text = label.decode(errors="surrogateescape")
            if text.isprintable():
                return text.strip()
            return str(uuid.UUID(bytes=label)) if len(label) == 16 else label.hex()
        case tuple():
            return " ".join(map(as_text, label))
        case float() | np.floating() if float(label).is_integer():
            return str(int(label))
    return str(label)


def text_array(texts: Iterable[str]) -> Array:
    """An array of Python's strings."""
    return np.fromiter(texts, object)


def as_ids(labels: Iterable[object]) -> Array:
    """Labels as int64 if they are all whole numbers, and otherwise as text."""
    if isinstance(labels, np.ndarray) and labels.dtype.kind == "i":
        return labels.astype(np.int64, copy=False)
    labels = list(labels)
    if all(isinstance(label, numbers.Real) for label in labels):
        return like(np.arange(0), labels)
    return text_array(map(as_text, labels))


def like(known: Array, labels: Iterable[object]) -> Array:
    """`labels` as int64, if they and the known ids all are integers, and otherwise as text."""
    if known.dtype.kind != "O":
        if isinstance(labels, np.ndarray) and labels.dtype.kind == "i":
            return labels.astype(np.int64, copy=False)
        labels = list(labels)
        if set(map(type, labels)) <= {int, np.int64, np.int32}:
            with contextlib.suppress(OverflowError):
                return np.array(labels, np.int64)
        integers = [as_integer(as_text(label)) for label in labels]
        if None not in integers:
            return np.array(integers, np.int64)
    return text_array(map(as_text, labels))


def made_distinct(ids: Array) -> tuple[Array, int]:
    """The ids with -1, -2, … after each repeat, as in AnnData; and how many repeats there were."""
    labels = ids.tolist()
    if len(set(labels)) == len(labels):
        return ids, 0
    labels = list(map(str, labels))
    taken = set(labels)
    suffixes = Counter[str]()
    repeats = len(labels) - len(taken)
    for place, label in enumerate(labels):
        if label in suffixes:
            while f"{label}-{suffixes[label]}" in taken:
                suffixes[label] += 1
            labels[place] = f"{label}-{suffixes[label]}"
            taken.add(labels[place])
        else:
            suffixes[label] = 1
    return text_array(labels), repeats


def unique(labels: Array) -> tuple[Array, Array]:
    """The distinct ids in sorted order, and the place of each of `labels` among them."""
    if labels.dtype == object:
        distinct, places = Words.of_texts(labels.tolist()).unique()
        ids = np.empty(distinct.size, object)
        ids[places] = labels
        return ids, places
    if _rises(labels):
        return labels, np.arange(len(labels), dtype=np.int32)
    ids, places = np.unique(labels, return_inverse=True)
    return ids, places.astype(np.int32)


def _rises(ids: Array) -> bool:
    return bool((ids[1:] > ids[:-1]).all())


def _other_spelling(label: str) -> str:
    """A whole number or a date with its tail of zeros if it has none, and else without it."""
    for pattern, tail in _TAILS:
        if match := pattern.fullmatch(label):
            return label + tail if match[1] == label else match[1]
    return label


def are_positions(ids: Array) -> bool:
    """Whether the ids are 0, 1, 2, …"""
    return ids.dtype != object and np.array_equal(ids[:], np.arange(len(ids)))


class Index:
    """Finds labels among distinct ids, which may be in any order."""

    def __init__(self, ids: Array) -> None:
        self.ids = ids

    @functools.cached_property
    def _sorted(self) -> tuple[Array, Array | None]:
        """The ids in sorted order, and unless that is their own, the place of each."""
        if _rises(self.ids):
            return self.ids, None
        ordered, numbers = unique(self.ids)
        return ordered, np.argsort(numbers)

    def search(self, wanted: Array) -> Array:
        """The place of each of some ids of the same type, or −1."""
        ordered, places = self._sorted
        found = ordered.searchsorted(wanted)
        if len(found) == 1 and (i := found.item()) < len(ordered) and ordered[i] == wanted[0]:
            return np.array([i if places is None else places[i]], np.int32)  # as a service asks
        is_missing = ordered.take(found, mode="clip") != wanted
        at = (found if places is None else places.take(found, mode="clip")).astype(np.int32)
        at[is_missing] = -1
        return at

    def find(self, labels: Iterable[object]) -> Array:
        """The place of each label, or −1. Failing the text `7`, `7.0` will do, and so on."""
        labels = labels if isinstance(labels, np.ndarray) else list(labels)
        wanted = like(self.ids, labels)
        if wanted.dtype != self.ids.dtype:
            integers = [as_integer(label) for label in wanted]
            places = self.search(np.array([number or 0 for number in integers], np.int64))
            places[[number is None for number in integers]] = -1
            return places
        places = self.search(wanted)
        if wanted.dtype.kind == "O":
            (lost,) = (places < 0).nonzero()
            if len(lost):
                places[lost] = self.search(text_array(map(_other_spelling, wanted[lost])))
        return places

    def extended(self, others: Array) -> tuple[Array, Array]:
        """The others that are new, once each; and the place of each when those follow the ids."""
        places = self.find(others)
        fresh = like(self.ids, others[places < 0])
        _, numbers = unique(fresh)  # 7 and 7.0 may both be new
        _, firsts = np.unique(numbers, return_index=True)
        places[places < 0] = len(self.ids) + np.argsort(np.argsort(firsts))[numbers]
        return fresh[np.sort(firsts)], places

    def with_others(self, others: Array, sort: bool) -> tuple[Array, Array, Array]:
        """These ids and then the others, or all sorted; and the places there of each lot."""
        fresh, places = self.extended(others)
        known = like(fresh, self.ids) if fresh.dtype != self.ids.dtype else self.ids
        ids = np.concatenate([known, fresh])
        ids, moved = unique(ids) if sort else (ids, np.arange(len(ids), dtype=np.int32))
        return ids, moved[: len(known)], moved[places]


def is_no_match(matched: int, *sizes: int) -> bool:
    """Whether so few of many labels match that they must be of another kind than the ids."""
    return min(sizes) >= _MANY and matched < LEAST_SHARE * min(sizes)


def no_match(name: str, what: str, labels: Array, ids: Array, matched: int) -> InputError:
    """The refusal of labels that are not the model's."""
    return InputError(
        f"the model knows {matched or 'none'} of the {len(labels):,} {what} of {name}. Those are "
        f"such as {str(labels[-1])!r}, and the model's {len(ids):,} such as {str(ids[-1])!r}"
    )
