"""A module for each model that users can name. Every module here is found, and needs no listing.

These are imported for `--help`, so they import the mathematics only when it is used.
"""

import importlib
import pkgutil
from collections.abc import Mapping

from gridfactor.errors import InputError
from gridfactor.families.base import FAMILIES, Family
from gridfactor.options.declaring import Spelling

__all__ = ["FAMILIES", "Family", "commands", "configure", "select"]

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")


def commands() -> dict[str, list[type[Family]]]:
    """The families of each command, of which the first is its default."""
    grouped: dict[str, list[type[Family]]] = {}
    for family in sorted(FAMILIES, key=lambda family: family.selected_by is not None):
        grouped.setdefault(family.command, []).append(family)
    return grouped


def select(command: str, values: Mapping[str, object]) -> type[Family]:
    """The family that a command means with these options. Of several, it is the last."""
    if command not in commands():
        raise InputError(f"model must be {' or '.join(commands())}, not {command!r}")
    return [family for family in commands()[command] if family.is_selected(values)][-1]


def configure(
    command: str, given: Mapping[str, object], spell: Spelling = lambda option: option.name
) -> Family:
    """Check the options that a user has given to a command, and add the others' defaults."""
    return select(command, given).parse(given, spell, FAMILIES)
