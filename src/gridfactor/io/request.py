"""What a reader is asked for."""

from dataclasses import dataclass

from gridfactor.errors import InputError
from gridfactor.grid.group import Group
from gridfactor.grid.team import Team
from gridfactor.io.columns import Choice
from gridfactor.matrix.source import ValueRule


@dataclass(frozen=True)
class Request:
    """With `graph`, rows and columns share their ids. With `triples`, a frame lists entries."""

    world: Group
    team: Team
    rule: ValueRule
    graph: bool = False
    triples: bool = False
    columns: Choice = None
    header: bool | None = None
    dataset: str | None = None

    def allow(self, kind: str, *options: str) -> None:
        """Refuse the options that mean nothing to this kind of input."""
        for option in ("columns", "header", "dataset"):
            if option not in options and getattr(self, option) is not None:
                raise InputError(f"{option} does not apply to {kind}")
