"""Click's flags, from the declared options."""

import functools
from collections.abc import Callable, Sequence

import click

from gridfactor.families import FAMILIES, Family
from gridfactor.options.declaring import Option
from gridfactor.options.kinds import DEVICE, FLAG, SIDE, Kind, converted, integer

type Given = str | bool | None
"""A flag's value, before it is checked."""

type Decorator = Callable[[Callable[..., None]], Callable[..., None]]

as_json = click.option(
    "--json", "as_json", is_flag=True, help="Print the result as one JSON object."
)


def as_flag(option: Option) -> str:
    """How messages spell an option that was given on the command line."""
    return option.flag


def _default(option: Option) -> str:
    if isinstance(option.default, bool):
        return "on" if option.default else "off"
    if option.default is None:
        return option.automatic
    return f"{option.default:g}" if isinstance(option.default, float) else str(option.default)


def default_text(name: str, families: Sequence[type[Family]]) -> str:
    """The default of one option, for each of the families where they differ."""
    families = sorted(families, key=lambda family: (family.command, family.selected_by is not None))
    shown = {f.name: _default(f.declared()[name]) for f in families if name in f.declared()}
    selects = any(family.selected_by and family.selected_by[0] == name for family in families)
    if selects and len(families) < len(FAMILIES):
        return next(iter(shown.values()))

    def with_takers(value: str) -> str:
        group = [taker for taker in shown if shown[taker] == value]
        others = list(dict.fromkeys(f.name for f in families if f.name not in group))
        if len(group) > 2 * len(others) + 1:
            return f"all but {', '.join(others)}: {value}" if others else value
        return f"{', '.join(group)}: {value}" if others else value

    return "; ".join(map(with_takers, dict.fromkeys(shown.values())))


def fit_flags(families: Sequence[type[Family]], hidden: bool = False) -> list[click.Option]:
    """A flag for every option. Those of other models are hidden, and refused by name if given."""
    flags: dict[str, click.Option] = {}
    for family in (*families, *FAMILIES):
        for name, option in family.declared().items():
            if name not in flags:
                is_shown = family in families and not hidden
                is_switch = option.kind is FLAG
                flags[name] = click.Option(
                    [f"{option.flag}/--no-{option.flag[2:]}" if is_switch else option.flag, name],
                    default=None,
                    metavar=option.kind.metavar or None,
                    type=None if is_switch else str,
                    help=f"{option.help}  [default: {default_text(name, families)}]"
                    if is_shown
                    else "",
                    hidden=not is_shown,
                )
            elif flags[name].is_flag != (option.kind is FLAG):
                raise TypeError(
                    f"{option.flag} is a switch of one model and takes a value in another"
                )
    return list(flags.values())


def checked(flag: str, kind: Kind[object], default: object, text: str) -> Decorator:
    """A flag whose value is checked as a fit's options are."""

    def convert(_context: click.Context, _parameter: click.Parameter, value: object) -> object:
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


def reading_flags(*names: str) -> Decorator:
    """A fit's flags for reading, on a command that reads further data."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        flags = [flag for flag in _every_flag() if flag.name in names]
        vars(command).setdefault("__click_params__", []).extend(flags[::-1])
        return command

    return decorate


@functools.cache
def _every_flag() -> list[click.Option]:
    return fit_flags(FAMILIES)


def side_flag(default: str | None, text: str) -> Decorator:
    """The flag that chooses rows or columns."""
    return checked("--side", SIDE, default, text)


threads_flag = checked(
    "--threads", integer(1, 1024), None, "Threads in each rank.  [default: its share of the cores]"
)
device_flag = checked("--device", DEVICE, "cpu", "Where to rank: on the cores, or on a GPU.")
