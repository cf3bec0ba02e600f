"""Which items may be chosen, for everyone or for each user."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gridfactor.devices.threads import ThreadPool
from gridfactor.errors import InputError
from gridfactor.io.selections import Askers, read_ids, read_pairs
from gridfactor.kernels.arrays import Array
from gridfactor.matrix.block import Block
from gridfactor.matrix.ids import Index, is_no_match, like, no_match, text_array
from gridfactor.matrix.source import Batch

NEWCOMER = "new"  # the label of a user who is given only by their items

type Warn = Callable[[str], None]


def known_places(
    index: Index, labels: Array | list[object], what: str, warn: Warn, must_match: bool = False
) -> Array:
    """The place of each label, or −1 for one that is passed over and counted."""
    places = index.find(labels)
    if unknown := int(np.count_nonzero(places < 0)):
        matched = len(places) - unknown
        if must_match and is_no_match(matched, len(places), len(index.ids)):
            raise no_match(what, "ids", text_array(map(str, labels)), index.ids, matched)
        warn(f"passed over {unknown:,} of the ids in {what}, which the model does not have")
    return places


class ItemLists(NamedTuple):
    """`block` has a row for each of `askers`, or without those one row for everyone."""

    block: Block
    askers: Index | None = None

    @classmethod
    def read(
        cls, given: object, items: Index, noun: str, users: Askers | None, what: str, warn: Warn
    ) -> ItemLists | None:
        """From a list of ids, which are of `noun`s; or given `users`, from pairs too."""
        if given is None:
            return None
        must_match = what == "allow"  # a list of what is banned may be of other things
        if users is None or (pairs := read_pairs(given, users, items)) is None:
            places = known_places(items, read_ids(given, items, noun), what, warn, must_match)
            places = places[places >= 0]
            return cls(Block(np.array([0, len(places)]), places, places))
        labels, rows, listed, columns = pairs
        named = labels[labels != NEWCOMER] if labels.dtype == object else labels
        if like(users.known.ids, named).dtype != users.known.ids.dtype:
            raise InputError(f"{what} has users whose ids are text, and the model's are integers")
        places = known_places(items, listed, what, warn, must_match)[columns]
        batch = Batch(rows, places, places).where(places >= 0)
        return cls(Block.from_batches(ThreadPool(), [batch], len(labels)), Index(labels))

    def within(self, is_allowed: Array) -> ItemLists:
        """A list for everyone, less the items that are false here."""
        places = self.block.indices[is_allowed[self.block.indices]]
        return ItemLists(Block(np.array([0, len(places)]), places, places))

    def of(self, labels: Array, items: int) -> Block:
        """A row for each of these askers, if there are so many items."""
        if self.askers is None and len(labels) == 1:
            return self.block
        if self.askers is None:
            rows = np.zeros(len(labels), np.int32)
        else:
            rows = self.askers.find(labels) if len(self.askers.ids) else np.full(len(labels), -1)
        return self.block.take(ThreadPool(), rows, np.arange(items, dtype=np.int32))


class Filters(NamedTuple):
    """Only what is in `allow`, and nothing that is in `deny`."""

    allow: ItemLists | None = None
    deny: ItemLists | None = None

    @classmethod
    def read(
        cls, allow: object, deny: object, items: Index, noun: str, users: Askers | None, warn: Warn
    ) -> Filters:
        """From what a user has given."""
        return cls(
            ItemLists.read(allow, items, noun, users, "allow", warn),
            ItemLists.read(deny, items, noun, users, "deny", warn),
        )

    def shared_length(self) -> int:
        """How many items the lists for everyone have."""
        return sum(len(lists.block.indices) for lists in self if lists and lists.askers is None)

    def narrowing(self, allowed: Array) -> tuple[Array, Filters]:
        """What the lists for everyone leave of the allowed items, and the lists that remain."""
        allow = self.allow
        deny = self.deny
        if allow and allow.askers is None:
            allowed = allowed[np.isin(allowed, allow.block.indices)]
            allow = None
        if deny and deny.askers is None and allow is None:
            allowed = allowed[~np.isin(allowed, deny.block.indices)]
            deny = None
        return allowed, Filters(allow, deny)


NO_FILTERS = Filters()
