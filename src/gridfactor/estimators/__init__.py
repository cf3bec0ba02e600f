"""The models as scikit-learn estimators."""

from typing import Any

from gridfactor.estimators.als import ExplicitALS, ImplicitALS
from gridfactor.estimators.base import Estimator
from gridfactor.estimators.files import Files
from gridfactor.estimators.joint import JointNMF
from gridfactor.estimators.nmf import NMF
from gridfactor.estimators.ntf import NTF
from gridfactor.estimators.svd import SVD
from gridfactor.estimators.symnmf import SymNMF
from gridfactor.estimators.tree import HierNMF
from gridfactor.io.files import PathLike
from gridfactor.io.store import model_file
from gridfactor.jobs.options import variant_of

__all__ = [
    "NMF",
    "NTF",
    "SVD",
    "ExplicitALS",
    "HierNMF",
    "ImplicitALS",
    "JointNMF",
    "SymNMF",
    "load",
]


def load(path: PathLike) -> Any:
    """The fitted estimator in a model file, whole, in this process."""
    files = Files.of_model(path)
    fitted = model_file.load(path)
    classes: list[type[Estimator]] = [
        ImplicitALS,
        ExplicitALS,
        NMF,
        SymNMF,
        SVD,
        JointNMF,
        HierNMF,
        NTF,
    ]
    variant = variant_of(fitted.model, fitted.options)
    estimator = next(cls for cls in classes if variant in cls._variants)._from_fitted(fitted)
    estimator._files = files
    return estimator
