"""An estimator's constructor, which is made from its families' options.

Editors cannot see that, so each estimator also declares its signature for them, with the help of
the types here. A test holds the two together.
"""

import inspect
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Literal, TypedDict

from gridfactor.families import Family

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import DTypeLike

    from gridfactor.estimators.base import Estimator
    from gridfactor.grid.group import Comm
    from gridfactor.io.files import PathLike

type Init = Estimator | PathLike | None
type Device = Literal["cpu", "cuda"]
type Scale = Literal["log", "tfidf"] | None


class Common(TypedDict, total=False):
    """The parameters of every estimator."""

    max_iter: int
    tol: float | None
    dtype: DTypeLike
    random_state: int | np.random.RandomState | None
    dataset: str | None
    layout: Literal["table", "planc", "libsvm", "metis"] | None
    checkpoint: PathLike | None
    checkpoint_every: float
    time_limit: float | str | None
    grid: tuple[int, int] | str | None
    n_threads: int | None
    comm: Comm


class OfMatrix(Common, total=False):
    """Those of every estimator whose input is a matrix."""

    columns: Iterable[str | int] | None
    header: bool | None
    shape: tuple[int, int] | str | None
    encoding: str | None
    transpose: bool
    min_value: float | None


class OfRecommender(OfMatrix, total=False):
    """Those of every recommender."""

    reg: float | None
    reg_exponent: float | None
    init: Init
    device: Device
    missing: float | None
    holdout: float | None
    holdout_by: Literal["random", "time"]
    time_column: str | int | None
    keep_entries: bool


class OfAls(OfRecommender, total=False):
    """Those of both kinds of ALS."""

    solver: Literal["cg", "cholesky"]
    cg_steps: int | None
    user_features: object
    item_features: object
    feature_reg: float | None


def defaults_of(families: Sequence[type[Family]], fixed: Collection[str]) -> dict[str, object]:
    """Each parameter's default. Where the families differ it is None, which takes each one's own.

    An option that selects among the families has the default of the first.
    """
    selecting = {family.selected_by[0] for family in families if family.selected_by}
    defaults: dict[str, object] = {}
    for family in families:
        for name, option in family.declared().items():
            first = defaults.setdefault(option.parameter, option.default)
            if first != option.default and name not in selecting:
                defaults[option.parameter] = None
    return {name: value for name, value in defaults.items() if name not in fixed} | {"comm": None}


def constructor(defaults: Mapping[str, object]) -> Callable[..., None]:
    """An `__init__` that stores its arguments as they are. Only the first may be positional."""
    kinds = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY
    signature = inspect.Signature(
        [
            inspect.Parameter("self", kinds[0]),
            *(
                inspect.Parameter(name, kinds[min(place, 1)], default=default)
                for place, (name, default) in enumerate(defaults.items())
            ),
        ]
    )

    def __init__(self: object, *arguments: object, **named: object) -> None:
        try:
            given = signature.bind(self, *arguments, **named).arguments
        except TypeError as error:
            raise TypeError(f"{type(self).__name__}() {error}") from None
        vars(self).update({name: given.get(name, value) for name, value in defaults.items()})

    vars(__init__)["__signature__"] = signature
    return __init__
