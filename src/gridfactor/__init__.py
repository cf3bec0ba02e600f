"""ALS, NMF and SymNMF on a 2D grid of MPI ranks."""

from typing import TYPE_CHECKING, Any

from gridfactor.errors import GridfactorError, InputError, OutputError, Stopped
from gridfactor.version import VERSION

if TYPE_CHECKING:
    from gridfactor.estimators import (
        NMF,
        NTF,
        SVD,
        ExplicitALS,
        HierNMF,
        ImplicitALS,
        JointNMF,
        SymNMF,
        load,
        split,
    )

__version__ = VERSION
__all__ = [
    "NMF",
    "NTF",
    "SVD",
    "ExplicitALS",
    "GridfactorError",
    "HierNMF",
    "ImplicitALS",
    "InputError",
    "JointNMF",
    "OutputError",
    "Stopped",
    "SymNMF",
    "load",
    "split",
]


def __getattr__(name: str) -> Any:
    """Import the estimators on first use, so that the commands do not load scikit-learn."""
    if name not in __all__:
        raise AttributeError(f"module 'gridfactor' has no attribute {name!r}")
    from gridfactor import estimators

    return getattr(estimators, name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
