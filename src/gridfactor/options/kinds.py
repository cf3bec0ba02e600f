"""The kinds of value that options take, whether from a flag, a TOML file or Python."""

import math
import numbers
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import SupportsFloat

from gridfactor.errors import InputError

IN_MEMORY = "(in memory)"


@dataclass(frozen=True)
class Kind[T]:
    """The values that an option takes. `convert` raises ValueError or TypeError on others."""

    describe: str
    metavar: str
    convert: Callable[[object], T]


def converted[T](label: str, kind: Kind[T], value: object) -> T:
    """`value` as an option of this kind holds it."""
    try:
        return kind.convert(value)
    except ValueError, TypeError, OverflowError:
        raise InputError(f"{label} must be {kind.describe}, not {value!r}") from None


def require[T](condition: bool, value: T) -> T:
    """`value`, for a `Kind` that takes it only on this condition."""
    if not condition:
        raise ValueError
    return value


def items(value: object, separator: str) -> list[object]:
    """The parts of some text, or the items of a collection."""
    if not isinstance(value, Iterable):
        raise TypeError
    return list(value.split(separator) if isinstance(value, str) else value)


def integer(least: int, most: int | None = None) -> Kind[int]:
    """Whole numbers in a range."""

    def convert(value: object) -> int:
        if isinstance(value, bool) or not isinstance(value, (int, str, numbers.Integral)):
            raise TypeError
        return require(least <= int(value) <= (2**63 - 1 if most is None else most), int(value))

    text = f"an integer from {least} to {most}" if most else f"an integer ≥ {least}"
    return Kind(text, "N", convert)


def real(least: float = -math.inf, most: float = math.inf, above: bool = False) -> Kind[float]:
    """Finite numbers in a range, which with `above` leaves out its lower end."""

    def convert(value: object) -> float:
        if isinstance(value, bool) or not isinstance(value, str | SupportsFloat):
            raise TypeError
        number = float(value)
        is_inside = math.isfinite(number) and least <= number <= most
        return require(is_inside and not (above and number == least), number)

    low = f" {'>' if above else '≥'} {least:g}" if math.isfinite(least) else ""
    high = f" and ≤ {most:g}" if math.isfinite(most) else ""
    return Kind(f"a number{low}{high}", "X", convert)


def choice(*words: str) -> Kind[str]:
    """One of some words. A NumPy type stands for its name."""

    def convert(value: object) -> str:
        word = getattr(value, "__name__", str(value))
        return require(word in words, word)

    return Kind(" or ".join(words), "|".join(words), convert)


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError
    return value


def _grid(value: object) -> str:
    text = "x".join(map(str, items(value, "x"))).lower()
    return require(bool(re.fullmatch(r"[1-9]\d*x[1-9]\d*", text)), text)


def _columns(value: object) -> list[str]:
    names = [str(name).strip() for name in items(value, ",")]
    return require(len(names) in (2, 3), names)


def _encoding(value: object) -> str:
    try:
        "".encode(_text(value))
    except LookupError:
        raise ValueError from None
    return str(value)


def _path(value: object) -> str:
    path = _text(os.fspath(value) if isinstance(value, os.PathLike) else value)
    return require(path != "", path)


def _features(value: object) -> str:
    """A path, or the name of what a program has given in its place."""
    if isinstance(value, str | os.PathLike):
        return _path(value)
    return require(hasattr(value, "shape"), IN_MEMORY)


def _event_weights(value: object) -> str:
    """In the form of the command line, which any file can hold."""
    if isinstance(value, Mapping):
        value = ",".join(f"{name}={weight}" for name, weight in value.items())
    return ",".join(f"{name}={weight!r}" for name, weight in weights(_text(value)).items())


def weights(text: str) -> dict[str, float]:
    """The weight of each event, from NAME=X,NAME=X."""
    pairs = [part.rsplit("=", 1) for part in text.split(",")]
    found = {name.strip(): real(-1e15, 1e15).convert(weight) for name, weight in pairs}
    return require(len(found) == len(pairs), found)


def _duration(value: object) -> float:
    if clock := re.fullmatch(r"(?:(?:(\d+)-)?(\d+):)?(\d+):([0-5]\d)", str(value)):
        days, hours, minutes, seconds = map(int, clock.groups("0"))
        value = ((24 * days + hours) * 60 + minutes) * 60 + seconds
    return real(0, above=True).convert(value)


def _cutoffs(value: object) -> list[int]:
    parts = items(value, ",") if isinstance(value, Iterable) else [value]
    return sorted(require(len(parts) > 0, set(map(integer(1).convert, parts))))


def _side(value: object) -> int:
    names = "rows", "columns"
    return names.index(value) if value in names else integer(0).convert(value)


FLAG = Kind("true or false", "", lambda value: bool(require(value in (True, False), value)))
TEXT = Kind("text", "NAME", _text)
GRID = Kind("rows x columns, such as 2x3", "RxC", _grid)
COLUMNS = Kind("two or three names or positions", "ROW,COL[,VALUE]", _columns)
ENCODING = Kind("the name of an encoding", "NAME", _encoding)
PATH = Kind("a path", "FILE", _path)
FEATURES = Kind("a path, a frame or a matrix", "FILE", _features)
WEIGHTS = Kind("events with weights, such as view=1,buy=5", "NAME=X,...", _event_weights)
DURATION = Kind("seconds, or [[days-]hours:]minutes:seconds", "TIME", _duration)
SIDE = Kind("rows, columns, or the number of a tensor's mode", "rows|columns|MODE", _side)
CUTOFFS = Kind("an integer ≥ 1, or several such as 10,20", "N[,N...]", _cutoffs)
DEVICE = choice("cpu", "cuda")


def pair(text: str) -> tuple[int, int]:
    """The two numbers of a grid or a shape."""
    rows, columns = map(int, text.split("x"))
    return rows, columns


def side_number(side: str | int) -> int:
    """0 for "rows", 1 for "columns", and for a tensor also a mode's own number."""
    return converted("side", SIDE, side)
