"""Results on stdout or in a file."""

import json
import sys
from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING

import click

from gridfactor.jobs.summary import facts

if TYPE_CHECKING:
    import polars as pl

    from gridfactor.grid.group import Group
    from gridfactor.io.store.summary import Summary

_ON_SCREEN = 2000  # rows that are laid out in columns on a terminal


def print_columns(lines: Collection[tuple[str, object]], err: bool = False) -> None:
    """Print pairs of a name and a value in two columns."""
    width = max(len(name) for name, _ in lines) + 2
    click.echo("\n".join(f"{name:<{width}}{text}" for name, text in lines), err=err)


def print_lines(lines: Mapping[str, object], err: bool = False) -> None:
    """Print a mapping in two columns."""
    print_columns(lines.items(), err)


def print_summary(summary: Summary, as_json: bool) -> None:
    """Print the summary of a fit."""
    if as_json:
        return click.echo(json.dumps(summary))
    holds = " (holds the training entries)" if summary["holds_entries"] else ""
    return print_lines(facts(summary) | {"file": summary["output"] + holds})


def _print_aligned(frame: pl.DataFrame) -> None:
    def cell(value: object) -> str:
        text = f"{value:.5g}" if isinstance(value, float) else "" if value is None else str(value)
        return text if text.isprintable() else repr(text)

    rows = [frame.columns, *([cell(value) for value in row] for row in frame.rows())]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows)
    click.echo("\n".join(lines))


def print_table(
    world: Group, table: Iterable[pl.DataFrame], output: str | None, as_json: bool, **more: object
) -> None:
    """Stream a table to a file, or to stdout as CSV or within one JSON object. Collective."""
    from gridfactor.io.tables import write_csv, write_table

    if output is not None:
        made = {"output": output, "rows": write_table(world, table, output), **more}
        return click.echo(json.dumps(made) if as_json else f"wrote {output}: {made['rows']:,} rows")
    comma = ""
    aligned = sys.stdout.isatty()
    for number, frame in enumerate(table):
        if as_json:
            opening = json.dumps(more | {"rows": []})[:-2] if number == 0 else ""
            click.echo(
                opening + (comma + frame.write_json()[1:-1] if frame.height else ""), nl=False
            )
            comma = "," if frame.height else comma
        elif aligned := aligned and (number > 0 or frame.height <= _ON_SCREEN):
            _print_aligned(frame)
        else:
            write_csv(sys.stdout.buffer, frame, header=number == 0)
    return click.echo("]}\n" if as_json else "", nl=False)
