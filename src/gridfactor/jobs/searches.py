"""The options of the searches that `tune` makes."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from gridfactor.errors import InputError
from gridfactor.jobs.options import (
    EVERY,
    RUNNING,
    Kind,
    Option,
    Options,
    declared,
    integer,
    require,
    resolve,
)

SEARCHED = "k", "reg", "alpha"


def _refuse(given: Mapping[str, Any], spell: Callable[[Option], str], *names: str) -> None:
    for name in names:
        if given.get(name) is not None and given[name] is not False:
            raise InputError(f"{spell(declared(*EVERY)[name])} does not apply to a search")


def _widths(value: Any) -> list[int]:
    ks: set[int] = set()
    for part in value.split(",") if isinstance(value, str) else value:
        first, *last = (integer(2, 4096).convert(end) for end in str(part).split("-", 1))
        ks.update(require(first <= max(last, default=first), range(first, max([first, *last]) + 1)))
    return sorted(require(len(ks) > 1, ks))


WIDTHS = Kind("two or more integers from 2, such as 2,3,4 or 2-10", "LIST", _widths)
FITS = 8


def resolve_choice(model: str, given: Mapping[str, Any], spell: Callable[[Option], str]) -> Options:
    """The options of the fits that choose k. Each starts at random, so that they can disagree."""
    _refuse(given, spell, "init", "masked", *RUNNING)
    return resolve(
        model, {**given, "k": None} | ({"start": "random"} if model == "nmf" else {}), spell
    )


def resolve_search(
    given: Mapping[str, Any], spell: Callable[[Option], str]
) -> tuple[Options, dict[str, list[Any]]]:
    """The options of a search for ALS, and the values that were listed for those searched."""
    fixed = {
        name: value for name, value in given.items() if name not in SEARCHED and value is not None
    }
    _refuse(fixed, spell, "init", *RUNNING)
    options = resolve("als", {"holdout": 0.2} | fixed, spell)
    lists = {"k": [options["k"]]}
    for name in SEARCHED:
        if (value := given.get(name)) is not None:
            values = value.split(",") if isinstance(value, str) else value
            values = list(values) if isinstance(values, Iterable) else [values]
            lists[name] = [
                resolve("als", {"holdout": 0.2} | fixed | {name: v}, spell)[name]
                for v in values or [""]
            ]
    return options, lists
