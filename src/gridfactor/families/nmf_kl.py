"""NMF of counts, by the Kullback-Leibler divergence (Lee and Seung, 2001)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Self

from gridfactor.errors import InputError
from gridfactor.families.base import Addition, Data
from gridfactor.families.nmf import WholeNmf, loss_option
from gridfactor.options.declaring import option
from gridfactor.options.shared import Inputs

if TYPE_CHECKING:
    from gridfactor.grid.cost import Demand
    from gridfactor.matrix.factor import Factor
    from gridfactor.models.loop import Callback, Model


@dataclass(frozen=True, kw_only=True)
class KlNmf(WholeNmf):
    """Minimises the divergence, by multiplicative updates."""

    name = "KL NMF"
    selected_by = "loss", "kl"
    inputs = Inputs(is_sparse=True, can_be_scaled=True)

    loss: Literal["frobenius", "kl"] = loss_option("kl")
    solver: Literal["mu"] = option("mu", "The update rule.")
    device: Literal["cpu"] = option("cpu", "Where to iterate.")

    def demand(self) -> Demand:
        from gridfactor.grid.cost import Demand

        k = self.k
        return Demand(k, copies=5, for_row=250 * k, updated=2, grams=0, for_entry=100 + 3 * k)

    def build(self, data: Data) -> tuple[Self, Model]:
        from gridfactor.models.kl import Kl
        from gridfactor.models.start import checked_norm

        checked_norm(data.matrix)
        return self, Kl(data.sparse, self.k, self.penalty, self.start)

    def fold_in(self, rows: Data, h: Factor) -> Factor:
        from gridfactor.models.kl import project

        return project(rows.sparse, h, self.penalty)

    def take_in(
        self, addition: Addition, sweeps: int, callbacks: Sequence[Callback]
    ) -> tuple[Factor, Factor]:
        if sweeps or addition.has_new_columns or addition.has_old_rows:
            raise InputError("KL NMF can take in only new rows, in known columns, without sweeps")
        new = self.fold_in(Data(addition.entries), addition.h)
        addition.w.owned[addition.is_touched] = new.owned[addition.is_touched]
        return addition.w, addition.h
