"""Symmetric NMF, for clustering graphs (Kuang, Ding and Park, 2012)."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, Self

from gridfactor.errors import InputError
from gridfactor.families.base import Data, Family, k_option, max_iter_option
from gridfactor.families.nmf import work_for_row
from gridfactor.options.declaring import Spelling, option
from gridfactor.options.kinds import integer, real
from gridfactor.options.shared import Inputs

if TYPE_CHECKING:
    from gridfactor.grid.cost import Demand
    from gridfactor.matrix.graph import Graph
    from gridfactor.matrix.operator import Operator
    from gridfactor.models.loop import Model


def normalize_option() -> Literal["degree", "none"]:
    """The field `normalize`."""
    text = "Degree: scale the graph on both sides by 1/sqrt(degree + mean degree)."
    return option("degree", text)


@dataclass(frozen=True, kw_only=True)
class SymNmf(Family):
    """Of a graph, or a matrix of similarities."""

    name = "SymNMF"
    command = "symnmf"
    help = """Cluster a graph by symmetric nonnegative matrix factorisation.

    INPUT lists edges (vertex, vertex[, weight]) as delimited text, or is a square matrix: Matrix
    Market, .npy, .npz or HDF5.

    \b
    Examples:
      gridfactor symnmf edges.tsv -k 16 -o model.h5
      mpiexec -n 4 gridfactor symnmf similarity.npy -k 10 -o model.h5 --sketch compress
    """
    inputs = Inputs(is_graph=True)
    has_column_factor = False
    has_restarts = True
    has_warm_start = True
    runs_on_gpu = True
    cpu_only = {"solver": "bpp", "sketch": "sample"}
    tuning = "stability"
    tuning_example = "edges.tsv"
    perturbed = True, True

    k: int = k_option(8)
    hypergraph: bool = option(
        False, "The input is (vertex, hyperedge[, weight]), or an incidence matrix."
    )
    reg: float | None = option(
        None,
        "Weight of the penalty that pulls W and H together (gamma).",
        real(0, above=True),
        automatic="the largest entry",
        needs=("solver", "hals", "bpp"),
    )
    normalize: Literal["degree", "none"] = normalize_option()
    solver: Literal["hals", "bpp", "gauss-newton"] = option("hals", "The update rule.")
    cg_steps: int | None = option(
        5,
        "Conjugate gradient steps in each iteration.",
        integer(1),
        needs=("solver", "gauss-newton"),
    )
    sketch: Literal["none", "compress", "sample", "auto"] = option(
        "none", "Iterate first on a compressed matrix (if dense) or on sampled rows (if sparse)."
    )
    max_iter: int = max_iter_option(500)

    def checked(self, spell: Spelling) -> Self:
        if self.sketch == "sample" and (self.hypergraph or self.solver == "gauss-newton"):
            other = "a hypergraph" if self.hypergraph else "the solver gauss-newton"
            raise InputError(f"the sketch 'sample' does not work with {other}")
        return super().checked(spell)

    def demand(self) -> Demand:
        from gridfactor.grid.cost import Demand

        is_newton = self.solver == "gauss-newton"  # which takes one product, and not two
        passes = (0.5 if is_newton else 1) * (2 if self.hypergraph else 1)
        return Demand(
            self.k,
            copies=7,
            for_row=work_for_row(self.solver, self.k),
            fixed=passes,
            updated=passes,
            grams=3 if is_newton else 1,
            passes=passes,
        )

    def _graph(self, data: Data) -> Graph:
        return data.matrix

    def _chosen_sketch(self, a: Operator) -> Literal["none", "compress", "sample"]:
        from gridfactor.models.sketched import suits_compression, suits_sampling

        if self.sketch != "auto":
            return self.sketch
        if suits_compression(a, self.k):
            return "compress"
        can_sample = self.solver != "gauss-newton" and self.device == "cpu"
        return "sample" if suits_sampling(a, self.k) and can_sample else "none"

    def build(self, data: Data) -> tuple[Self, Model]:
        from gridfactor.matrix.operator import StoredMatrix
        from gridfactor.matrix.sampled import Sampled
        from gridfactor.models import sketched, symnmf

        a, degrees = symnmf.with_degrees(self._graph(data), self.normalize == "degree")
        squared_norm = a.squared_norm()
        sketch = self._chosen_sketch(a)
        first: Operator = a
        if sketch == "compress":
            first = sketched.compressed(a, self.k, self.seed, symmetric=True)
        elif sketch == "sample" and isinstance(a, StoredMatrix):
            first = Sampled(a, self.seed)
        model: symnmf.Symmetric
        if self.cg_steps is None:
            gamma = self.reg or a.largest()
            model = symnmf.SymNmf(first, self.k, squared_norm, degrees, gamma, self.solver)
        else:
            gamma = None
            model = symnmf.GaussNewton(first, self.k, squared_norm, degrees, self.cg_steps)
        return (
            replace(self, reg=gamma, sketch=sketch),
            model if first is a else sketched.Sketched(model, first, a, self.max_iter, self.tol),
        )


@dataclass(frozen=True, kw_only=True)
class HypergraphSymNmf(SymNmf):
    """Of the graph that a hypergraph's hyperedges make among their vertices."""

    name = SymNmf.name
    selected_by = "hypergraph", True
    inputs = Inputs(is_sparse=True, repeats="largest")
    perturbed = False, True

    def _graph(self, data: Data) -> Graph:
        from gridfactor.matrix.hypergraph import Hypergraph

        return Hypergraph.from_incidence(data.sparse)
