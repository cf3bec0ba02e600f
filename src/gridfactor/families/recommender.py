"""What the models of users and items share."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from gridfactor.families.base import Data, Family, max_iter_option, reg_option, tol_option
from gridfactor.options.declaring import option
from gridfactor.options.kinds import integer, real

if TYPE_CHECKING:
    from gridfactor.grid.cost import Demand
    from gridfactor.kernels.arrays import Array
    from gridfactor.matrix.sparse import SparseMatrix
    from gridfactor.models.als import Als, Objective
    from gridfactor.models.loop import Solution
    from gridfactor.models.shares import Shares
    from gridfactor.solvers.rows import RowSolver


def reg_exponent_option(default: float) -> float:
    """The field `reg_exponent`."""
    text = "A row's penalty is scaled by its number of entries to this power."
    return option(default, text, real(0, 2))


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
    reg_exponent: float = reg_exponent_option(0.0)
    tol: float | None = tol_option(1e-3)

    @abstractmethod
    def objective(self, mean: float) -> Objective:
        """What is minimised, given the mean rating. Nothing may be left to the data."""

    @abstractmethod
    def model(self, a: SparseMatrix, mean: float, is_exact: bool = False) -> Als:
        """A model yet to be started. If it `is_exact`, a half-step solves each row."""

    def complete(self, data: Data, solution: Solution) -> None:
        from gridfactor.models.als import mean_strength

        a = data.sparse
        solution.rows["counts"] = a.row_counts()
        solution.columns["counts"] = a.by_side(1).row_counts()
        liked = a.largest() if self.inputs.has_ratings else mean_strength(a, None)
        solution.numbers["liked_value"] = liked

    def shares(self, items: dict[str, Array], mean: float) -> Shares:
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
    max_iter: int = max_iter_option(15)

    def model(self, a: SparseMatrix, mean: float, is_exact: bool = False) -> Als:
        from gridfactor.models.als import Als
        from gridfactor.solvers.direct import Cholesky
        from gridfactor.solvers.rows import ConjugateGradients

        is_direct = is_exact or self.solver == "cholesky"
        solver: RowSolver = Cholesky() if is_direct else ConjugateGradients(self.cg_steps)
        return Als(a, self.k, self.objective(mean), solver)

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
