"""The options that are not about a model's mathematics, and what a model takes as input."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Literal, Self

from gridfactor.errors import InputError
from gridfactor.options.declaring import Declared, Spelling, option
from gridfactor.options.kinds import (
    COLUMNS,
    DURATION,
    ENCODING,
    GRID,
    PATH,
    TEXT,
    WEIGHTS,
    Kind,
    integer,
    real,
)

READING = "columns", "header", "dataset", "layout", "missing", "shape", "encoding"
HOLDING_OUT = "holdout", "holdout_by", "time_column"
CHECKPOINTING = "checkpoint", "checkpoint_every", "time_limit"
FINAL_ITERATIONS = 2  # on all the entries, after a fit that has held some out


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """What a model is fitted to. By default that is a nonnegative matrix, dense or sparse."""

    is_signed: bool = False
    is_sparse: bool = False  # whether a dense matrix is taken as entries too
    is_graph: bool = False  # whether rows and columns have the same ids
    is_tensor: bool = False
    is_feedback: bool = False  # whether rows are users, and cells may be unknown
    has_ratings: bool = False  # whether a zero is an entry like any other
    has_second_graph: bool = False  # whether a graph of the rows is given beside the matrix
    frames_list_entries: bool = False  # or else a data frame is a table
    can_be_scaled: bool = False
    repeats: Literal["sum", "last", "largest"] = "sum"  # what is kept of a repeated pair


def _of_matrices(cls: type[Options]) -> bool:
    return not cls.inputs.is_tensor


def _of_feedback(cls: type[Options]) -> bool:
    return cls.inputs.is_feedback


def _of_events(cls: type[Options]) -> bool:
    return cls.inputs.is_feedback and not cls.inputs.has_ratings


@dataclass(frozen=True, kw_only=True)
class Options(Declared):
    """How to read an input, and how to run. Which are offered depends on the `inputs`."""

    inputs: ClassVar[Inputs] = Inputs()

    dtype: Literal["float32", "float64"] = option(
        "float32", "Precision of the matrix and the factors."
    )
    seed: int = option(0, "Seed of the starting factors.", integer(0))
    columns: list[str] | None = option(
        None,
        "Which columns hold the ids and the value, by name or counted from 0.",
        COLUMNS,
        automatic="by their names, or the first",
        offered=_of_matrices,
    )
    header: bool | None = option(
        None,
        "Whether the first line of delimited text names the columns.",
        automatic="by its contents",
        offered=_of_matrices,
    )
    dataset: str | None = option(
        None,
        "The matrix to read, where the input holds several.",
        TEXT,
        automatic="the only one, or X",
    )
    layout: Literal["table", "planc", "libsvm", "metis"] | None = option(
        None, "The input is a dense table, or in this format.", automatic="by its contents"
    )
    missing: float | None = option(
        None,
        "The value that marks an unknown cell of a dense matrix.",
        real(),
        automatic="none",
        offered=_of_feedback,
    )
    shape: str | None = option(
        None,
        "The size of a matrix in PLANC's files.",
        GRID,
        automatic="from its entries",
        needs=("layout", "planc"),
        offered=_of_matrices,
    )
    encoding: str | None = option(
        None,
        "The encoding of text, such as cp1252 or utf-16.",
        ENCODING,
        automatic="utf-8",
        offered=_of_matrices,
    )
    transpose: bool = option(
        False,
        "Swap the input's rows and columns, and those of any further data.",
        offered=_of_matrices,
    )
    scale: Literal["log", "tfidf"] | None = option(
        None,
        "Take log(1 + value), or tf-idf with rows as documents. New rows get the same.",
        automatic="none",
        offered=lambda cls: cls.inputs.can_be_scaled,
    )
    min_value: float | None = option(
        None,
        "Keep only entries that are at least this, after merging repeats.",
        real(),
        automatic="all",
        offered=_of_matrices,
    )
    holdout: float | None = option(
        None,
        "Share of the entries on which the fit is scored. From its best it takes them in too.",
        real(0, 0.9, above=True),
        automatic="none",
        offered=_of_feedback,
    )
    holdout_by: Literal["random", "time"] | None = option(
        "random",
        "Hold out entries at random, or the latest.",
        needs=("holdout",),
        offered=_of_feedback,
    )
    time_column: str | None = option(
        None,
        "The column of times: numbers or ISO dates.",
        Kind("a name or position", "NAME", str),
        automatic="by its name",
        offered=_of_feedback,
    )
    half_life: float | None = option(
        None,
        "Days in which an event's value halves, counted back from the latest.",
        real(0, above=True),
        automatic="none",
        offered=_of_events,
    )
    event_weights: str | None = option(
        None,
        "In place of values the input has the names of events, which weigh this much.",
        WEIGHTS,
        automatic="none",
        offered=_of_events,
    )
    keep_entries: bool = option(
        True, "Store the training entries in the model.", offered=_of_feedback
    )
    checkpoint: str | None = option(
        None,
        "Keep the fit's state in this file, and go on from it if it is there.",
        PATH,
        automatic="none",
    )
    checkpoint_every: float | None = option(
        600.0,
        "Seconds between checkpoints; 0 is every iteration.",
        Kind("a number ≥ 0", "SECONDS", real(0).convert),
        needs=("checkpoint",),
    )
    time_limit: float | None = option(
        None,
        "Write a checkpoint and stop before this much time has passed.",
        DURATION,
        automatic="none",
        needs=("checkpoint",),
    )
    grid: str | None = option(None, "Shape of the grid of ranks.", GRID, automatic="the cheapest")
    threads: int | None = option(
        None, "Threads in each rank.", integer(1, 1024), automatic="its share of the cores"
    )

    @property
    def is_timed(self) -> bool:
        """Whether the entries' times are read."""
        return self.holdout_by == "time" or self.half_life is not None

    def checked(self, spell: Spelling) -> Self:
        def spelled(name: str) -> str:
            return spell(self.declared()[name])

        if self.time_column is not None and not self.is_timed:
            uses = f"{spelled('holdout_by')} time"
            uses += f" or {spelled('half_life')}" if _of_events(type(self)) else ""
            raise InputError(f"{spelled('time_column')} applies only with {uses}")
        if self.half_life is not None and self.min_value is not None:
            raise InputError(
                f"values that decay cannot be compared with {spelled('min_value')}: filter the "
                f"input, or leave out {spelled('half_life')}"
            )
        return self


def check_further(reading: Mapping[str, object]) -> None:
    """Refuse options that are not for reading further data."""
    if unknown := set(reading) - {*READING, "min_value", "transpose"}:
        raise InputError(f"unknown option {min(unknown)!r}")
