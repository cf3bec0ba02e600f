"""Clustering things by their content and their links at once (Du, Drake and Park, 2019)."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, Self

from gridfactor.families.base import Data, Family, k_option, max_iter_option
from gridfactor.families.nmf import work_for_row
from gridfactor.families.symnmf import normalize_option
from gridfactor.options.declaring import option
from gridfactor.options.kinds import real
from gridfactor.options.shared import Inputs

if TYPE_CHECKING:
    from gridfactor.grid.cost import Demand
    from gridfactor.models.loop import Model


@dataclass(frozen=True, kw_only=True)
class JointNmf(Family):
    """NMF of the features and SymNMF of the graph, with one factor in common."""

    name = "JointNMF"
    command = "jointnmf"
    help = """Cluster things that have both content and links, such as papers.

    FEATURES has a row for each thing, as for nmf, and GRAPH links the things, as for symnmf. They
    are matched by id, and either may lack some. The flags for reading and scaling are FEATURES'.

    \b
    Example:
      gridfactor jointnmf words.tsv citations.tsv -k 7 -o model.h5 --scale tfidf
    """
    inputs = Inputs(is_sparse=True, has_second_graph=True, can_be_scaled=True)
    has_restarts = True
    can_be_planned = False

    k: int = k_option(8)
    alpha: float | None = option(
        None,
        "Weight of the graph's error against the features'.",
        real(0, above=True),
        automatic="the features' squared norm over the graph's",
    )
    normalize: Literal["degree", "none"] = normalize_option()
    solver: Literal["hals", "bpp"] = option("hals", "The update rule.")
    max_iter: int = max_iter_option(500)

    def demand(self) -> Demand:
        from gridfactor.grid.cost import Demand

        return Demand(self.k, copies=7, for_row=work_for_row(self.solver, self.k), is_product=True)

    def build(self, data: Data) -> tuple[Self, Model]:
        from gridfactor.models.joint import Joint
        from gridfactor.models.start import checked_norm
        from gridfactor.models.symnmf import with_degrees

        assert data.graph is not None
        of_features = checked_norm(data.matrix)
        s, degrees = with_degrees(data.graph, self.normalize == "degree")
        of_links = s.squared_norm()
        alpha = self.alpha or float(f"{of_features / of_links:.5g}")
        model = Joint(
            data.sparse,
            s,
            self.k,
            squared_norm=of_features + alpha * of_links,
            degrees=degrees,
            alpha=alpha,
            gamma=s.largest(),
            solver=self.solver,
        )
        return replace(self, alpha=alpha), model
