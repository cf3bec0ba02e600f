"""Turning columns of ids, values and times into entries, whatever file they came from."""

from typing import NamedTuple, Unpack

import numpy as np

from gridfactor.errors import InputError
from gridfactor.grid.group import Group
from gridfactor.io import guard
from gridfactor.io.ids import as_integers, number_ids
from gridfactor.io.request import Request
from gridfactor.kernels.arrays import Array
from gridfactor.kernels.sparse import mark
from gridfactor.matrix.block import look_up
from gridfactor.matrix.ids import Index, text_array
from gridfactor.matrix.source import Batch, Entries, ReadAs, Tally
from gridfactor.matrix.words import Vocabulary, Words

_DIRECT = 1 << 25  # integer ids under this are their own codes
_SMALL, _LARGE, _TEXT = range(3)  # the kinds of code


class Coded(NamedTuple):
    """A column whose element e is words[codes[e]]."""

    words: Words
    codes: Array


type Labels = Array | Words | Coded
"""A column of ids: int64, or text."""


class _Dictionary:
    """The codes of one side's ids, batch by batch. Each batch has one kind of code."""

    def __init__(self) -> None:
        self._is_used = np.zeros(0, np.bool_)
        self._large = Vocabulary()
        self._text = Vocabulary()
        self._kinds: list[int] = []

    def encode(self, column: Labels) -> Array:
        """The next batch's codes."""
        if isinstance(column, Words):
            self._kinds.append(_TEXT)
            return self._text.encode(column)
        if isinstance(column, Coded):
            return self.encode(column.words)[column.codes]
        largest = int(column.view(np.uint64).max(initial=0))  # a negative one counts as huge
        if largest >= _DIRECT:
            self._kinds.append(_LARGE)
            return self._large.encode(Words.of_integers(column))
        if largest >= len(self._is_used):
            self._is_used = np.pad(self._is_used, (0, 2 * largest + 1 - len(self._is_used)))
        self._kinds.append(_SMALL)
        codes = column.astype(np.int32)
        mark(codes, self._is_used)
        return codes

    def take_labels(self) -> tuple[Array, Words]:
        """The distinct integers and texts, once all batches are in."""
        self._counts = np.array([np.count_nonzero(self._is_used), self._large.size])
        integers = np.concatenate([np.flatnonzero(self._is_used), self._large.words.integers()])
        words = self._text.words
        del self._large, self._text
        return integers, words

    def tables(self, numbers: Array) -> list[Array]:
        """For each batch, what its codes become, given the number of each label."""
        tables = np.split(numbers, np.cumsum(self._counts))
        small = np.zeros(len(self._is_used), np.int32)
        small[self._is_used] = tables[_SMALL]
        tables[_SMALL] = small
        return [tables[kind] for kind in self._kinds]


def without_guards(world: Group, texts: Array, known: Index | None = None) -> Array:
    """Text from a file without the apostrophes that we put there, if we did. Collective.

    We did not if risky text stands there bare, or if a model knows more of it as it is.
    """
    places = [place for place, text in enumerate(texts) if text.startswith("'")]
    plain = text_array(map(guard.unguarded, texts[places]))
    if not world.any(places) or world.any(any(map(guard.is_bare, texts))):
        return texts
    if known is not None:
        as_it_is, without = (np.sum(known.find(one) >= 0) for one in (texts[places], plain))
        if world.count(as_it_is - without) > 0:
            return texts
    texts = texts.copy()
    texts[places] = plain
    return texts


def _joined(first: Array | Words, second: Array | Words) -> Array | Words:
    """Two lots of labels as one, which is text if either is."""
    if not isinstance(first, Words) and not isinstance(second, Words):
        return np.concatenate([first, second])
    return Words.of_content(
        *(
            (lot if isinstance(lot, Words) else Words.of_texts(map(str, lot.tolist()))).content
            for lot in (first, second)
        )
    )


class Collector:
    """Takes a list of entries in batches. Ranks take turns, as `Entries` describes.

    With `from_text`, ids are as people and programs write them: they may be guarded.
    """

    def __init__(self, request: Request, from_text: bool = False) -> None:
        self._request = request
        self._from_text = from_text
        self._sides = _Dictionary(), _Dictionary()
        self._batches = request.batches()
        self._times: list[Array] = []

    def add(
        self, rows: Labels, columns: Labels, values: Array | None, times: Array | None = None
    ) -> None:
        """Append a batch, whose values have been checked. Without any, each is 1."""
        dtype = self._request.rule.dtype
        jobs = list(zip(self._sides, (rows, columns), strict=True))
        i, j = self._request.pool.map(_Dictionary.encode, jobs)
        self._batches.append(
            Batch.of(i, j, np.ones(len(i), dtype) if values is None else values, dtype)
        )
        if times is not None:
            self._times.append(times)

    def _labels(self, name: str, side: int, may_be_integers: bool) -> Array | Words:
        """This rank's labels of one side, in the type that all ranks' have. Collective."""
        world = self._request.world
        known = self._request.known[side]
        integers, words = self._sides[side].take_labels()
        if not world.any(words.size):
            return integers
        if self._from_text and words.content.max(initial=0) > 127:  # blanks beyond ASCII's
            words = Words.of_texts(map(str.strip, words.texts()))
        initials = set(np.flatnonzero(np.bincount(words.initials)).tolist())
        if world.any(0 in initials):
            raise InputError(f"{name} has an id that is only blanks")
        if self._from_text and world.any(ord("'") in initials):
            words = Words.of_texts(without_guards(world, text_array(words.texts()), known))
        model_has_text = known is not None and known.ids.dtype == object
        if not world.any(not may_be_integers or model_has_text or initials - set(b"-0123456789")):
            numbers = as_integers(world, text_array(words.texts()), len(integers) > 0)
            if numbers.dtype != object:
                return np.concatenate([integers, numbers])
        return _joined(integers, words) if len(integers) else words

    def entries(
        self, name: str, integers: tuple[bool, bool] = (True, True), **read_as: Unpack[ReadAs]
    ) -> Entries:
        """All that was added. Text becomes integers on the sides where it may. Collective.

        `read_as` has at least the `format`, and the names of the `columns` that were read.
        """
        request = self._request
        batches = self._batches
        labels = [self._labels(name, side, integers[side]) for side in (0, 1)]
        if request.graph:
            row_ids, both = number_ids(request.world, _joined(*labels))
            column_ids = row_ids
            row_numbers, column_numbers = np.split(both, [labels[0].size])
        else:
            row_ids, row_numbers = number_ids(request.world, labels[0])
            column_ids, column_numbers = number_ids(request.world, labels[1])
        tables = self._sides[0].tables(row_numbers), self._sides[1].tables(column_numbers)

        def renumber(number: int) -> None:
            for side in (0, 1):
                look_up(tables[side][number], batches[number][side], out=batches[number][side])

        if isinstance(batches, Tally) and batches.entries:
            for side in (0, 1):
                batches.renumber(side, tables[side][-1])
        request.pool.map(renumber, [(number,) for number in range(len(batches))])
        entries = Entries(
            name=name,
            shape=(row_ids.ranges.size, column_ids.ranges.size),
            rule=request.rule,
            spread_ids=(row_ids, column_ids),
            listed=True,
            read_as=read_as,
            batches=batches,
            times=self._times,
        )
        if not request.leaves_ids_spread:
            entries.gather_ids()
        return entries
