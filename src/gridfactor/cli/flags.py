"""Click's flags, from the declared options."""

from collections.abc import Callable, Sequence
from typing import Any

import click

from gridfactor.jobs.options import (
    DEVICE,
    EVERY,
    FLAG,
    OPTIONS,
    SIDE,
    Kind,
    Option,
    converted,
    integer,
)

as_json = click.option(
    "--json", "as_json", is_flag=True, help="Print the result as one JSON object."
)


def default_text(options: Sequence[Option], variants: Sequence[str]) -> str:
    """The default of one option, for each of the variants where they differ."""

    def text(option: Option, value: Any) -> str:
        if isinstance(value, bool):
            return "on" if value else "off"
        return (
            option.automatic
            if value is None
            else f"{value:g}"
            if isinstance(value, float)
            else str(value)
        )

    shown = {v: text(o, o.defaults[v]) for o in options for v in variants if v in o.defaults}
    if options[0].name in ("feedback", "loss", "masked") and len(variants) < len(EVERY):
        return next(iter(shown.values()))
    groups = {value: [v for v in shown if shown[v] == value] for value in shown.values()}

    def named(group: list[str]) -> str:
        others = [variant for variant in variants if variant not in group]
        short = (
            f"all but {', '.join(others)}" if len(group) > 2 * len(others) + 1 else ", ".join(group)
        )
        return f"{short}: " * bool(others)

    return "; ".join(named(group) + value for value, group in groups.items())


def fit_flags(variants: Sequence[str], hidden: bool = False) -> list[click.Option]:
    """A flag for every option. Those of other models are hidden, and refused by name if given."""
    flags = []
    for name in dict.fromkeys(option.name for option in OPTIONS):
        named = [option for option in OPTIONS if option.name == name]
        mine = [option for option in named if set(variants) & set(option.defaults)]
        option = (mine or named)[0]
        text = f"{option.help}  [default: {default_text(mine, variants)}]" if mine else ""
        shape: dict[str, Any] = {"metavar": option.kind.metavar, "type": str}
        flag = option.flag
        if option.kind is FLAG:
            flag, shape = f"{flag}/--no-{flag[2:]}", {}
        flags.append(
            click.Option([flag, name], default=None, help=text, hidden=hidden or not mine, **shape)
        )
    return flags


def checked(flag: str, kind: Kind, default: Any, text: str) -> Callable[..., Any]:
    """A flag whose value is checked as a fit's options are."""

    def convert(_context: Any, _parameter: Any, value: Any) -> Any:
        return None if value is None else converted(flag, kind, value)

    return click.option(
        flag,
        default=default,
        type=str,
        metavar=kind.metavar,
        callback=convert,
        help=text,
        show_default=default is not None,
    )


def reading_flags(*names: str) -> Callable[..., Any]:
    """A fit's flags for reading, on a command that reads further data."""

    def decorate(command: Any) -> Any:
        flags = [flag for flag in fit_flags(EVERY) if flag.name in names]
        command.__click_params__ = getattr(command, "__click_params__", []) + flags[::-1]
        return command

    return decorate


def side_flag(default: str | None, text: str) -> Callable[..., Any]:
    """The flag that chooses rows or columns."""
    return checked("--side", SIDE, default, text)


threads_flag = checked(
    "--threads", integer(1, 1024), None, "Threads in each rank.  [default: its share of the cores]"
)
device_flag = checked(
    "--device", DEVICE, "cpu", "Where to rank: on the cores, or with a GPU for each rank."
)
