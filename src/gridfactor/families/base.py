"""What a model must say of itself. docs/new-model.md is a guide."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal, Self

from gridfactor.errors import InputError
from gridfactor.options.declaring import Option, Spelling, option
from gridfactor.options.kinds import PATH, Kind, integer, real
from gridfactor.options.shared import Options

if TYPE_CHECKING:
    from gridfactor.grid.cost import Demand
    from gridfactor.kernels.arrays import Array
    from gridfactor.matrix.factor import Factor
    from gridfactor.matrix.features import Features
    from gridfactor.matrix.operator import StoredMatrix
    from gridfactor.matrix.sparse import SparseMatrix
    from gridfactor.matrix.tensor import Unfolding
    from gridfactor.models.loop import Callback, Model, Solution

FAMILIES: list[type[Family]] = []
"""Every class that sets `name`."""


def k_option(default: int) -> int:
    """The field `k`."""
    return option(default, "Width of the factors.", integer(1, 4096))


def max_iter_option(default: int) -> int:
    """The field `max_iter`."""
    return option(default, "Most iterations.", integer(1))


def tol_option(default: float | None) -> float | None:
    """The field `tol`."""
    return option(
        default,
        "Stop when the relative gain in the objective is under this; 0 runs every iteration.",
        real(0),
        automatic="by the model's own rule",
    )


def reg_option[T: float | None](default: T, automatic: str = "") -> T:
    """The field `reg`, of a ridge penalty."""
    text = "Weight of the penalty on the factors' squares."
    return option(default, text, real(0), automatic=automatic)


def l1_option() -> float:
    """The field `l1`."""
    return option(0.0, "Weight of the penalty on the factors' sums.", real(0))


def rounded(value: float) -> float:
    """A value taken from the data, to as few digits as leave out the grid's rounding."""
    return float(f"{value:.3g}")


@dataclass(frozen=True)
class Data:
    """What a model is fitted to, on its grid: a matrix, and whatever else `Inputs` asks for."""

    matrix: StoredMatrix
    graph: StoredMatrix | None = None
    unfolding: Unfolding | None = None
    features: tuple[Features | None, Features | None] = (None, None)  # of the owned rows, columns

    @property
    def sparse(self) -> SparseMatrix:
        """The matrix of a model whose inputs are sparse."""
        from gridfactor.matrix.sparse import SparseMatrix

        assert isinstance(self.matrix, SparseMatrix)
        return self.matrix


@dataclass(frozen=True)
class Addition:
    """Further entries for a model, and its factors with zeros for any new rows and columns.

    The two masks are of the owned rows and columns.
    """

    entries: SparseMatrix
    w: Factor
    h: Factor
    is_touched: Array
    is_new_column: Array
    has_old_rows: bool
    has_new_columns: bool


@dataclass(frozen=True, kw_only=True)
class Family(Options, ABC):
    """A model's traits, and as fields its options. Methods that take a matrix are collective."""

    command: ClassVar[str]
    help: ClassVar[str]  # of the command
    selected_by: ClassVar[tuple[str, object] | None] = None  # an option, in a shared command
    is_nonnegative: ClassVar[bool] = True  # so that it has clusters and topics
    has_parts: ClassVar[bool] = False  # so that its components can be shown as images
    has_column_factor: ClassVar[bool] = True
    has_restarts: ClassVar[bool] = False
    has_warm_start: ClassVar[bool] = False
    can_be_planned: ClassVar[bool] = True
    can_be_updated: ClassVar[bool] = False  # by `take_in`, or as a recommender
    runs_on_gpu: ClassVar[bool] = False
    cpu_only: ClassVar[Mapping[str, str]] = {}  # options, with a value that no GPU runs
    tuning: ClassVar[Literal["holdout", "stability"] | None] = None
    tuning_example: ClassVar[str] = "INPUT"
    searched: ClassVar[tuple[str, ...]] = ()  # beside k, on held-out entries
    tried: ClassVar[
        Mapping[str, Sequence[float]]
    ] = {}  # before those, if they are left to the data
    perturbed: ClassVar[tuple[bool, bool]] = True, False  # the sides that stability reweighs

    k: int = k_option(16)
    restarts: int = option(
        1,
        "Fit from this many seeds in a row, and keep the best objective.",
        integer(1),
        offered=lambda cls: cls.has_restarts,
    )
    max_iter: int = max_iter_option(200)
    tol: float | None = tol_option(None)
    init: str | None = option(
        None,
        "Start from an earlier model's factors, matching rows by id.",
        Kind("a model file", "MODEL", PATH.convert),
        automatic="none",
        offered=lambda cls: cls.has_warm_start,
    )
    device: Literal["cpu", "cuda"] = option(
        "cpu", "Where to iterate: on the cores, or on a GPU.", offered=lambda cls: cls.runs_on_gpu
    )

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            FAMILIES.append(cls)

    @classmethod
    def is_selected(cls, values: Mapping[str, object]) -> bool:
        """Whether these options of its command could mean this family."""
        return cls.selected_by is None or values.get(cls.selected_by[0]) in cls.selected_by[1:]

    @classmethod
    @functools.cache
    def declared(cls) -> dict[str, Option]:
        """k comes first, then the model's own options, and then those that it shares."""
        options = super().declared()
        order = ["k", *(name for name in options if name not in Family.__dataclass_fields__)]
        order += "restarts", "max_iter", "tol", *options
        return {name: options[name] for name in order if name in options}

    def checked(self, spell: Spelling) -> Self:
        for name, value in self.cpu_only.items():
            if self.device == "cuda" and getattr(self, name) == value:
                option, device = (spell(self.declared()[each]) for each in (name, "device"))
                raise InputError(f"{option} {value} works only with {device} cpu")
        return super().checked(spell)

    def stored(self) -> dict[str, object]:
        """The options as a model's file and summary have them."""
        return {
            name: value
            for name, value in self.values().items()
            if value is not None and name != "device"
        }

    @property
    def feature_inputs(self) -> tuple[str | None, str | None]:
        """The names of any features of the rows, and of the columns."""
        return None, None

    @property
    def most_iterations(self) -> int:
        """For a bar that shows progress."""
        return self.max_iter

    @abstractmethod
    def demand(self) -> Demand:
        """The cost of an iteration, for the default grid, `plan` and refusals.

        Its multiply-adds stand for all of a kernel's work, and are fitted to real fits' times.
        """

    @abstractmethod
    def build(self, data: Data) -> tuple[Self, Model]:
        """The options with those left to the data filled in, and a model yet to be started."""

    def complete(self, data: Data, solution: Solution) -> None:
        """Add to a solution what its later uses need to know of the data."""

    def fold_in(self, rows: Data, h: Factor) -> Factor:
        """The factor of new rows, given that of the columns."""
        raise InputError(f"{self.name} cannot give factors to new rows")

    def take_in(
        self, addition: Addition, sweeps: int, callbacks: Sequence[Callback]
    ) -> tuple[Factor, Factor]:
        """Both factors after an update, of a model that does not keep its entries."""
        raise InputError(f"{self.name} cannot be updated")
