"""What the models of users and items share."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Literal, Self

from gridfactor.errors import InputError
from gridfactor.families.base import Data, Family, max_iter_option, reg_option, tol_option
from gridfactor.options.declaring import Spelling, option
from gridfactor.options.kinds import FEATURES, integer, real

if TYPE_CHECKING:
    from gridfactor.grid.cost import Demand
    from gridfactor.kernels.arrays import Array
    from gridfactor.matrix.sparse import SparseMatrix
    from gridfactor.models.als import Als
    from gridfactor.models.loop import Solution
    from gridfactor.models.objective import Objective
    from gridfactor.models.shares import Shares
    from gridfactor.solvers.rows import RowSolver

_FEATURE_REG = 20.0

type Arrays = dict[str, Array]


def reg_exponent_option[T: float | None](default: T, automatic: str = "") -> T:
    """The field `reg_exponent`."""
    text = "A row's penalty is scaled by its number of entries to this power."
    return option(default, text, real(0, 2), automatic=automatic)


def _features_option(what: str) -> str | None:
    text = f"Features of the {what}s by id, from which those without entries get their factors."
    return option(None, text, FEATURES, automatic="none")


def feedback_option(default: Literal["implicit", "explicit"]) -> Literal["implicit", "explicit"]:
    """The field `feedback`."""
    return option(
        default,
        "Implicit: values are strengths, such as plays, and absent cells count as no interest. "
        "Explicit: values are ratings, and absent cells are unknown.",
    )


@dataclass(frozen=True, kw_only=True)
class Recommender(Family):
    """A model in which each row has a least-squares problem of its own."""

    has_warm_start = True
    can_be_updated = True

    reg: float | None = reg_option(None)
    reg_exponent: float | None = reg_exponent_option(None)
    tol: float | None = tol_option(1e-3)

    @abstractmethod
    def objective(self, mean: float) -> Objective:
        """What is minimised, given the mean rating. Nothing may be left to the data."""

    @abstractmethod
    def model(self, a: SparseMatrix, mean: float, column_counts: Array | None = None) -> Als:
        """A model yet to be started. Given `column_counts`, a half-step solves each row exactly."""

    def _with_fixed_priors(self, model: Als, rows: Arrays, columns: Arrays) -> Als:
        for side, arrays in enumerate((rows, columns)):
            if "priors" in arrays:
                from gridfactor.models.priors import FixedPrior

                means = arrays["priors"] / model.objective.scales(self.k)
                model.set_prior(side, partial(FixedPrior, means))
        return model

    def solve_rows(self, a: SparseMatrix, mean: float, rows: Arrays, columns: Arrays) -> Arrays:
        """The best arrays for the owned rows of `a`, given a model's for its owned columns."""
        from gridfactor.models.start import ExactStart

        model = self._with_fixed_priors(self.model(a, mean, columns["counts"]), rows, columns)
        model.start(self.seed, ExactStart(None, (rows, columns)))
        model.half_step(model.rows, model.columns)
        return model.solution().rows

    def resumed(self, data: Data, rows: Arrays, columns: Arrays) -> Als:
        """A model that starts from these arrays of the owned rows and columns."""
        from gridfactor.models.als import Als
        from gridfactor.models.start import WarmStart

        _, model = self.build(data)
        assert isinstance(model, Als)
        if not any(data.features):
            self._with_fixed_priors(model, rows, columns)
        model.start(self.seed, WarmStart(None, (rows, columns)))
        return model

    def complete(self, data: Data, solution: Solution) -> None:
        from gridfactor.models.objective import counts_of

        solution.rows["counts"], solution.columns["counts"] = counts_of(data.sparse)
        solution.numbers["liked_value"] = self._liked_value(data.sparse)

    def _liked_value(self, a: SparseMatrix) -> float:
        return a.largest()

    def shares(self, items: Arrays, mean: float) -> Shares:
        """What splits a user's factors among their entries, given the items' arrays."""
        from gridfactor.models.shares import Shares

        return Shares(self.objective(mean), items)

    def _direct_demand(self, width: int, value_copies: int = 0) -> Demand:
        from gridfactor.grid.cost import Demand
        from gridfactor.kernels.arrays import per_line

        return Demand(
            width,
            copies=3,
            for_row=width**3 / 4 + 400 * width,
            updated=2 + width + -width % per_line(self.dtype),
            grams=1,
            passes=2,
            for_entry=width * width / 2 + 350,
            split_copies=1,
            is_direct=True,
            value_copies=value_copies,
        )


@dataclass(frozen=True, kw_only=True)
class AlternatingLeastSquares(Recommender):
    """The two kinds of ALS."""

    command = "als"
    help = """Fit a recommender by alternating least squares.

    INPUT lists (user, item[, value]) as delimited text, or is a matrix: Matrix Market, .npy, .npz
    or HDF5.

    \b
    Examples:
      gridfactor als plays.csv -k 64 -o model.h5
      mpiexec -n 4 gridfactor als stars.csv -k 32 -o model.h5 --feedback explicit
    """
    is_nonnegative = False
    runs_on_gpu = True
    cpu_only = {"solver": "cholesky"}
    tuning = "holdout"
    tuning_example = "plays.csv"

    solver: Literal["cg", "cholesky"] = option(
        "cg", "A few conjugate gradient steps for each row, or its exact solution."
    )
    cg_steps: int | None = option(
        None,
        "Steps for each row in a half-step.",
        integer(1),
        automatic="3, and later 1 on the side with longer rows",
        needs=("solver", "cg"),
    )
    user_features: str | None = _features_option("user")
    item_features: str | None = _features_option("item")
    feature_reg: float | None = option(
        None,
        "Weight of the penalty on what the features predict, in rows with entries.",
        real(0, above=True),
        automatic=f"{_FEATURE_REG:g}, with features",
    )
    max_iter: int = max_iter_option(15)

    @property
    def feature_inputs(self) -> tuple[str | None, str | None]:
        return self.user_features, self.item_features

    def checked(self, spell: Spelling) -> Self:
        device, reg, features = (
            spell(self.declared()[name]) for name in ("device", "reg", "item_features")
        )
        if not any(self.feature_inputs):
            if self.feature_reg is not None:
                option = spell(self.declared()["feature_reg"])
                raise InputError(f"{option} applies only with features, such as {features}")
        elif self.device == "cuda":
            raise InputError(f"features work only with {device} cpu")
        elif self.reg == 0:
            raise InputError(f"features act through the penalty, so {reg} must be above 0")
        return super().checked(spell)

    def _fitting(self, data: Data, mean: float) -> Als:
        """The model of a whole fit. Nothing may be left to the data."""
        model = self.model(data.sparse, mean)
        for side, features in enumerate(data.features):
            if features:
                from gridfactor.models.priors import FeaturePrior

                reg = self.feature_reg or _FEATURE_REG
                model.set_prior(
                    side, partial(FeaturePrior, data.matrix.grid.world, features, reg=reg)
                )
        return model

    def model(self, a: SparseMatrix, mean: float, column_counts: Array | None = None) -> Als:
        from gridfactor.models.als import Als
        from gridfactor.solvers.direct import Cholesky
        from gridfactor.solvers.rows import ConjugateGradients

        is_direct = column_counts is not None or self.solver == "cholesky"
        solver: RowSolver = Cholesky() if is_direct else ConjugateGradients(self.cg_steps)
        return Als(a, self.k, self.objective(mean), solver, column_counts)

    def _demand(self, width: int, value_copies: int = 0) -> Demand:
        from gridfactor.grid.cost import Demand
        from gridfactor.solvers.rows import USUAL_STEPS

        def of_steps(steps: int, of_long_rows: Demand | None) -> Demand:
            """Ghosts follow their rows, so neither a fixed panel nor the last products travel."""
            passes = steps + 1
            return Demand(
                width,
                copies=3,
                for_row=(3 + passes / 8) * width**2,
                fixed=0,
                updated=2 * steps,
                grams=1,
                passes=passes,
                for_entry=3 * passes * width,
                split_copies=3,
                value_copies=value_copies,
                of_long_rows=of_long_rows,
            )

        if self.solver == "cholesky":
            return self._direct_demand(width, value_copies)
        return of_steps(self.cg_steps or USUAL_STEPS, of_steps(self.cg_steps or 1, None))
