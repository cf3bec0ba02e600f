"""The models as scikit-learn estimators."""

from typing import Any

from gridfactor.estimators.als import ExplicitALS, ImplicitALS
from gridfactor.estimators.base import ESTIMATORS, Estimator
from gridfactor.estimators.files import Files
from gridfactor.estimators.joint import JointNMF
from gridfactor.estimators.methods import ChoosingK, Clustering, Inspectable, Updatable
from gridfactor.estimators.nmf import NMF
from gridfactor.estimators.ntf import NTF
from gridfactor.estimators.recommending import Recommending
from gridfactor.estimators.splitting import split
from gridfactor.estimators.svd import SVD
from gridfactor.estimators.symnmf import SymNMF
from gridfactor.estimators.transformer import Transformer
from gridfactor.estimators.tree import HierNMF
from gridfactor.families import Family
from gridfactor.io.files import PathLike
from gridfactor.io.store import model_file

__all__ = [
    "NMF",
    "NTF",
    "SVD",
    "ExplicitALS",
    "HierNMF",
    "ImplicitALS",
    "JointNMF",
    "SymNMF",
    "estimator_for",
    "load",
    "split",
]


def _bases(family: type[Family]) -> tuple[type[Estimator], ...]:
    """The classes with the methods that a family's traits allow."""
    bases: list[type[Estimator]] = [] if family.fold_in is Family.fold_in else [Transformer]
    if family.is_nonnegative:
        bases.append(ChoosingK if family.tuning == "stability" else Clustering)
    if family.can_be_updated:
        bases.append(Recommending if family.inputs.is_feedback else Updatable)
    return *bases, Inspectable


def _blank(family: type[Family]) -> Estimator:
    return object.__new__(estimator_for(family))


def estimator_for(family: type[Family]) -> type[Estimator]:
    """A family's estimator. If no class has been written for it, one is made from its traits."""
    if family not in ESTIMATORS:

        def reduce(self: Estimator) -> tuple[object, ...]:
            return _blank, (family,), self.__getstate__()  # no module has the class by its name

        members = {"_families": (family,), "__doc__": family.__doc__, "__reduce__": reduce}
        type(family.__name__, _bases(family), members)
    return ESTIMATORS[family]


def load(path: PathLike) -> Any:
    """The fitted estimator in a model file, whole, in this process."""
    files = Files.of_model(path)
    fitted = model_file.load(path)
    estimator = estimator_for(type(fitted.family))._from_fitted(fitted)
    estimator._files = files
    return estimator
