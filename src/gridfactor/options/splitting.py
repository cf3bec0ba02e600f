"""The options of `split`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, Self

from gridfactor.errors import InputError
from gridfactor.options.declaring import Spelling, option
from gridfactor.options.kinds import integer, real
from gridfactor.options.shared import READING, Inputs, Options

SPLITTING = "by", "share", "last", "seed", *READING, "time_column", "event_weights", "threads"


@dataclass(frozen=True, kw_only=True)
class Splitting(Options):
    """Those of `SPLITTING` apply."""

    name = "split"
    inputs = Inputs(is_signed=True, is_feedback=True, frames_list_entries=True)

    by: Literal["random", "time", "user"] = option(
        "random", "Test on pairs at random, on all entries after one time, or on each user's last."
    )
    share: float | None = option(
        0.2,
        "The share of the entries to test on.",
        real(0, 0.9, above=True),
        needs=("by", "random", "time"),
    )
    last: int | None = option(
        1, "How many entries of each user to test on.", integer(1), needs=("by", "user")
    )
    seed: int = option(0, "Seed of the draws.", integer(0))

    @property
    def is_timed(self) -> bool:
        return self.by != "random" or self.time_column is not None

    @classmethod
    def of(cls, given: Mapping[str, object], spell: Spelling) -> Self:
        """Check what a user has given."""
        if unknown := set(given) - set(SPLITTING):
            raise InputError(f"unknown option {min(unknown)!r}")
        return cls.parse(given, spell)
