"""The options of the searches that `tune` makes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from gridfactor.errors import InputError
from gridfactor.families import FAMILIES, Family, commands, configure, select
from gridfactor.options.declaring import Spelling
from gridfactor.options.kinds import Kind, integer, items, require
from gridfactor.options.shared import CHECKPOINTING


def _widths(value: object) -> list[int]:
    ks: set[int] = set()
    for part in items(value, ","):
        ends = [integer(2, 4096).convert(end) for end in str(part).split("-", 1)]
        ks.update(require(ends[0] <= ends[-1], range(ends[0], ends[-1] + 1)))
    return sorted(require(len(ks) > 1, ks))


WIDTHS = Kind("two or more integers from 2, such as 2,3,4 or 2-10", "LIST", _widths)
FITS = 8


@dataclass(frozen=True)
class Search:
    """The options of a search on held-out entries, and the values that were listed for some."""

    family: Family
    lists: dict[str, list[float]]

    @property
    def names(self) -> tuple[str, ...]:
        """The options that a trial sets."""
        return tuple(dict.fromkeys(("k", *self.family.searched, *self.family.tried, *self.lists)))


def _check(command: str, given: Mapping[str, object], spell: Spelling) -> None:
    family = select(command, given)
    refused = ["init", *CHECKPOINTING]
    if family.tuning is None and family.selected_by:
        refused.append(family.selected_by[0])
    for name in refused:
        if given.get(name) is not None:
            option = next(each.declared()[name] for each in FAMILIES if name in each.declared())
            raise InputError(f"{spell(option)} does not apply to a search")


def configure_choice(command: str, given: Mapping[str, object], spell: Spelling) -> Family:
    """The options of the fits that choose k. Each starts at random, so that they can disagree."""
    _check(command, given, spell)
    at_random = {"start": "random"} if "start" in select(command, given).declared() else {}
    return configure(command, {**given, "k": None, **at_random}, spell)


def configure_search(command: str, given: Mapping[str, object], spell: Spelling) -> Search:
    """Any option that may be searched may be given as a list."""
    _check(command, given, spell)
    names = dict.fromkeys(
        name for each in commands()[command] for name in ("k", *each.searched, *each.tried)
    )
    fixed = {name: v for name, v in given.items() if name not in names and v is not None}
    fixed.setdefault("holdout", 0.2)
    family = configure(command, fixed, spell)
    lists: dict[str, list[float]] = {"k": [family.k]}
    for name in names:
        if (value := given.get(name)) is not None:
            values = items(value, ",") if isinstance(value, Iterable) else [value]
            lists[name] = [
                getattr(configure(command, fixed | {name: each}, spell), name)
                for each in values or [""]
            ]
    return Search(family, lists)
