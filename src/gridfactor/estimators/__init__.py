"""The models as scikit-learn estimators."""

from typing import Any

from gridfactor.estimators.als import ExplicitALS, ImplicitALS
from gridfactor.estimators.base import ESTIMATORS, Estimator
from gridfactor.estimators.files import Files
from gridfactor.estimators.joint import JointNMF
from gridfactor.estimators.methods import Inspectable
from gridfactor.estimators.nmf import NMF
from gridfactor.estimators.ntf import NTF
from gridfactor.estimators.svd import SVD
from gridfactor.estimators.symnmf import SymNMF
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
]


def estimator_for(family: type[Family]) -> type[Estimator]:
    """A family's estimator. If no class has been written for it, a plain one is made."""
    if family not in ESTIMATORS:
        type(family.__name__, (Inspectable,), {"_families": (family,), "__doc__": family.__doc__})
    return ESTIMATORS[family]


def load(path: PathLike) -> Any:
    """The fitted estimator in a model file, whole, in this process."""
    files = Files.of_model(path)
    fitted = model_file.load(path)
    estimator = estimator_for(type(fitted.family))._from_fitted(fitted)
    estimator._files = files
    return estimator
