"""Nonnegative matrix factorisation by least squares (Lee and Seung, 1999)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, Self

from gridfactor.errors import InputError
from gridfactor.families.base import Addition, Data, Family, l1_option, reg_option
from gridfactor.options.declaring import Spelling, option
from gridfactor.options.shared import Inputs

if TYPE_CHECKING:
    from gridfactor.grid.cost import Demand
    from gridfactor.matrix.factor import Factor
    from gridfactor.models.alternating import Penalty
    from gridfactor.models.loop import Callback, Model

HELP = """Find parts or topics by nonnegative matrix factorisation.

INPUT is a matrix (.npy, Matrix Market, .npz or HDF5), or lists (row, column[, value]) as
delimited text.

\b
Examples:
  gridfactor nmf images.npy -k 32 -o model.h5
  mpiexec -n 4 gridfactor nmf counts.mtx -k 20 -o model.h5 --loss kl
  gridfactor nmf stars.csv -k 16 -o model.h5 --masked
"""


def loss_option(default: Literal["frobenius", "kl"]) -> Literal["frobenius", "kl"]:
    """The field `loss`."""
    return option(default, "Squared error, or for counts the Kullback-Leibler divergence.")


def masked_option(default: bool) -> bool:
    """The field `masked`."""
    text = "Fit only the known cells: those stored, or in a dense matrix those that are not NaN."
    return option(default, text)


def solver_option() -> Literal["hals", "bpp", "mu", "admm"]:
    """The field `solver`, where every update rule will do."""
    text = "The update rule: coordinate descent, exact pivoting, multiplicative, or ADMM."
    return option("hals", text)


def work_for_row(solver: str, k: int) -> float:
    """The multiply-adds that an update rule takes over a row."""
    return {"bpp": 20, "gauss-newton": 16}.get(solver, 4) * k * k + 100 * k


@dataclass(frozen=True, kw_only=True)
class WholeNmf(Family):
    """NMF in which every cell counts, by either loss."""

    command = "nmf"
    help = HELP
    has_parts = True
    has_warm_start = True
    can_be_updated = True
    runs_on_gpu = True
    tuning = "stability"
    tuning_example = "images.npy"

    loss: Literal["frobenius", "kl"] = loss_option("frobenius")
    masked: bool = masked_option(False)
    reg: float = reg_option(0.0)
    l1: float = l1_option()
    start: Literal["nndsvd", "random"] | None = option("nndsvd", "How the factors start.")

    def checked(self, spell: Spelling) -> Self:
        if self.init is not None and self.start != "nndsvd":
            start, init = (spell(self.declared()[name]) for name in ("start", "init"))
            raise InputError(f"{start} does not apply with {init}")
        checked = super().checked(spell)
        return checked if self.init is None else replace(checked, start=None)

    @property
    def penalty(self) -> Penalty:
        """On each factor."""
        from gridfactor.models.alternating import Penalty

        return Penalty(self.reg, self.l1)


@dataclass(frozen=True, kw_only=True)
class Nmf(WholeNmf):
    """Minimises the squared error."""

    name = "NMF"
    inputs = Inputs(can_be_scaled=True)
    cpu_only = {"solver": "bpp"}

    solver: Literal["hals", "bpp", "mu", "admm"] = solver_option()
    sketch: Literal["none", "compress", "auto"] = option(
        "none", "Iterate first on a compressed matrix (if dense)."
    )

    def demand(self) -> Demand:
        from gridfactor.grid.cost import Demand

        return Demand(self.k, copies=7, for_row=work_for_row(self.solver, self.k), is_product=True)

    def build(self, data: Data) -> tuple[Self, Model]:
        from gridfactor.models import nmf, sketched
        from gridfactor.models.start import checked_norm

        a = data.matrix
        squared_norm = checked_norm(a)
        is_compressed = self.sketch == "compress" or (
            self.sketch == "auto" and sketched.suits_compression(a, self.k)
        )
        first = sketched.compressed(a, self.k, self.seed, symmetric=False) if is_compressed else a
        model = nmf.Nmf(
            first, self.k, squared_norm, self.penalty, self.solver, self.seed, self.start
        )
        return (
            replace(self, sketch="compress" if is_compressed else "none"),
            model if first is a else sketched.Sketched(model, first, a, self.max_iter, self.tol),
        )

    def fold_in(self, rows: Data, h: Factor) -> Factor:
        from gridfactor.models.nmf import project

        return project(rows.matrix, h, self.penalty)

    def take_in(
        self, addition: Addition, sweeps: int, callbacks: Sequence[Callback]
    ) -> tuple[Factor, Factor]:
        """Solve the touched rows and the new columns, with the model standing in for its data."""
        from gridfactor.matrix.lowrank import LowRank
        from gridfactor.models import nmf
        from gridfactor.models.loop import iterate

        w = addition.w
        h = addition.h
        a = LowRank(nmf.unshrunk(w, h, self.penalty), h.copy(), addition.entries)
        rows = a, h, w, addition.is_touched
        columns = a.transposed(), w, h, addition.is_new_column
        # New columns and the rows depend on each other.
        steps = [rows, columns, rows, columns, rows] if addition.has_new_columns else [rows]
        for matrix, fixed, updated, wanted in steps:
            updated.owned[wanted] = nmf.project(matrix, fixed, self.penalty).owned[wanted]
        if not sweeps:
            return w, h
        model = nmf.Nmf(a, self.k, a.squared_norm(), self.penalty, self.solver, self.seed)
        model.start_from([w, h])
        iterate(model, sweeps, 0, callbacks)
        return model.factors[0], model.factors[1]
