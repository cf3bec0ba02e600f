"""The record of a fit, which a model's file holds and `--json` prints."""

from typing import TYPE_CHECKING, TypedDict

if TYPE_CHECKING:
    from gridfactor.matrix.source import ReadAs


class HeldOut(TypedDict):
    """How a fit did on the entries that were held out of it."""

    metric: str
    score: float
    users: int
    scores: list[float]  # after each iteration without those entries
    entries: int


class UpdateRecord(TypedDict):
    """What one update took in."""

    input: str
    entries: int
    new_rows: int
    new_columns: int
    solved_rows: int
    sweeps: int


class Summary(TypedDict, total=False):
    """docs/model-file.md describes the keys. It has the model's `Numbers` too."""

    model: str
    k: int
    options: dict[str, object]
    input: str
    read_as: ReadAs
    shape: list[int]
    entries: int
    changes: dict[str, int]
    graph: str
    graph_entries: int
    graph_read_as: ReadAs
    features: dict[str, str]  # in words, of "users" and of "items"
    ranks: int
    grid: str
    threads: int
    device: str
    block_entries: list[int]
    resumed_after: int
    not_in_init: list[int]
    bytes_per_iteration: list[int]
    holdout: HeldOut
    iterations: int
    sketched_iterations: int
    converged: bool
    objective: float
    relative_error: float
    singular_values: list[float]
    best_seed: int
    leaves: list[int]
    all_zero: bool
    holds_entries: bool
    seconds: dict[str, float]
    rank_seconds: list[float]
    updates: list[UpdateRecord]
    forgotten: list[int]  # how many users, and how many items
    version: str
    format_version: int
    output: str
