"""What the estimators share."""

import numbers
import re
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from gridfactor.analysis.catalogue import Catalogue
from gridfactor.errors import InputError
from gridfactor.estimators.files import Files
from gridfactor.estimators.locks import locks_of
from gridfactor.estimators.parameters import Init, constructor, defaults_of
from gridfactor.families import Family, configure, select
from gridfactor.grid.group import Comm, Group
from gridfactor.io.files import PathLike
from gridfactor.io.root import claimed
from gridfactor.io.store import model_file
from gridfactor.io.store.fitted import Fitted
from gridfactor.jobs.fit import fit
from gridfactor.jobs.open_model import OpenModel
from gridfactor.kernels.arrays import Array
from gridfactor.options.declaring import Option
from gridfactor.options.kinds import DEVICE, converted
from gridfactor.options.shared import READING

ESTIMATORS: dict[type[Family], type[Estimator]] = {}
"""The class that has named each family."""


def as_parameter(option: Option) -> str:
    """How messages spell an option that was given to an estimator."""
    return option.parameter


class Estimator(BaseEstimator):  # type: ignore[misc]
    """A model whose parameters are the options of its `_families`, less the `_fixed`.

    With `comm`, `fit`, `gather` and `save` are collective. Until `gather`, the fitted arrays hold
    this rank's rows only, and `row_ids_` and `col_ids_` say which those are.
    """

    _families: ClassVar[tuple[type[Family], ...]]
    _fixed: ClassVar[Mapping[str, object]] = {}
    _defaults: ClassVar[Mapping[str, object]]
    _adopted: tuple[str, ...] = ()
    _files = Files()
    _fitted: Fitted
    _catalogue: Catalogue | None = None
    comm: Comm
    device: str = "cpu"
    init: Init = None
    n_threads: int | None
    random_state: object
    row_factors_: Array
    row_ids_: Array

    def __init_subclass__(cls, **named: object) -> None:
        if "_families" in vars(cls):
            cls._defaults = defaults_of(cls._families, cls._fixed)
            cls.__init__ = constructor(cls._defaults)  # type: ignore[method-assign]
            ESTIMATORS.update(dict.fromkeys(cls._families, cls))
        super().__init_subclass__(**named)

    @classmethod
    def _options(cls) -> dict[str, Option]:
        """Those that are parameters."""
        return {
            name: option
            for family in cls._families
            for name, option in family.declared().items()
            if name not in cls._fixed
        }

    def _given(self) -> dict[str, object]:
        """The parameters by their options' names. Collective, since a seed may be drawn."""
        values = {name: getattr(self, option.parameter) for name, option in self._options().items()}
        applying = select(self._command(), {**values, **self._fixed}).declared()
        # A parameter that may not apply counts as given only if it is not at its default.
        given = dict(self._fixed) | {
            name: values[name]
            for name, option in self._options().items()
            if (name in applying and not option.needs)
            or not np.array_equal(values[name], np.asarray(self._defaults[option.parameter]))
        }
        if self.random_state is None or isinstance(self.random_state, np.random.RandomState):
            drawn = int(check_random_state(self.random_state).randint(2**31 - 1))
            given["seed"] = Group(self.comm).share(drawn)[0]
        elif not isinstance(self.random_state, numbers.Integral):
            raise InputError(f"random_state must be an integer ≥ 0, not {self.random_state!r}")
        return given | ({"init": None} if isinstance(self.init, Estimator) else {})

    @classmethod
    def _command(cls) -> str:
        return cls._families[0].command

    def fit(self, X: object, y: object = None) -> Self:
        """Fit to a path, a SciPy sparse matrix, a NumPy array or a data frame. `X` is not changed.

        With `comm`, give every rank the same path or its own share: a sparse matrix of the whole
        shape, some rows of a frame, or the next rows of a dense matrix.
        """
        return self._fit(X)

    def _fit(self, X: object, graph: object = None) -> Self:
        family = configure(self._command(), self._given(), as_parameter)
        init = self.init._whole() if isinstance(self.init, Estimator) else None
        features = self._features()
        fitted = fit(
            family, self._checked(X), self.comm, init, graph=graph, given_features=features
        )
        self._files = Files.of_fit((X, graph, *features), family.checkpoint)
        return self._adopt(fitted)

    def _features(self) -> tuple[object, object]:
        """Any features of the rows, and of the columns, as they were given."""
        return None, None

    def _checked(self, X: object, is_later: bool = False) -> object:
        """The input, after any checks that scikit-learn expects."""
        return X

    def _use(self, comm: Comm = None) -> AbstractContextManager[OpenModel]:
        """Start work on the whole model."""
        return OpenModel.open(self._whole(), comm, self.n_threads)

    def _ranking(self) -> AbstractContextManager[OpenModel]:
        """Start to rank with the whole model, on the estimator's device."""
        return OpenModel.open(
            self._whole(), None, self.n_threads, converted("device", DEVICE, self.device)
        )

    def _attributes(self, fitted: Fitted) -> dict[str, object]:
        """The fitted attributes, by name."""
        found: dict[str, object] = {f"{name}_": number for name, number in fitted.numbers.items()}
        for prefix, side in (("row", fitted.rows), ("col", fitted.columns)):
            if side is not None:
                found[f"{prefix}_ids_"] = ids = side.ids.copy()
                ids.flags.writeable = False  # the model would not see a change to this copy
                for name, array in side.arrays.items():
                    found["labels_" if name == "labels" else f"{prefix}_{name}_"] = array.view()
        return found | {
            "history_": fitted.history,
            "summary_": fitted.summary,
            "n_iter_": len(fitted.history["objective"]),
        }

    def _adopt(self, fitted: Fitted) -> Self:
        """Take a model in place of any earlier one, with all its attributes."""
        attributes = self._attributes(fitted)
        gone = set(self._adopted) - set(attributes)
        self.__dict__.update(
            attributes, _adopted=tuple(attributes), _fitted=fitted, _catalogue=None
        )
        for name in gone:
            del self.__dict__[name]
        self.n_features_in_ = fitted.shape[1]
        return self

    def _prepared(self) -> Catalogue:
        """What requests share. The fitted arrays become read-only, or it could go stale."""
        catalogue = self._catalogue
        if catalogue is None or catalogue.fitted is not self._fitted:
            catalogue = self._catalogue = Catalogue(self._settled(), is_lasting=True)
            for name in self._adopted:
                if isinstance(array := getattr(self, name), np.ndarray):
                    array.flags.writeable = False
        return catalogue

    def __setattr__(self, name: str, value: object) -> None:
        """Factors and biases that are assigned become the model's. The rest cannot be changed."""
        if name not in self._adopted:
            return object.__setattr__(self, name, value)
        if isinstance(value, np.ndarray) and value is getattr(self, name):  # as after `*=`
            self._files = self._files.after_changing()
            return None
        if name == "components_":
            name = "col_factors_"
            value = np.asarray(value).T
        match = re.fullmatch(r"(row|col)_(factors|biases)_", name)
        if match is None or "labels_" in self._adopted or "singular_values_" in self._adopted:
            raise AttributeError(f"{name} of a fitted {type(self).__name__} cannot be assigned")
        with locks_of(self).changing:
            old = getattr(self, name)
            new = np.array(value, old.dtype, order="C")
            if new.shape != old.shape or not np.isfinite(new).all():
                raise InputError(f"{name} must be finite numbers in the shape {old.shape}")
            which = "rows" if match[1] == "row" else "columns"
            side = getattr(self._fitted, which)
            side = replace(side, arrays=side.arrays | {match[2]: new})
            self._adopt(replace(self._fitted, **{which: side}))
        self._files = self._files.after_changing()

    @classmethod
    def _from_fitted(cls, fitted: Fitted) -> Self:
        """An estimator with the model's options, less those of its ranks and of its files."""
        passing = {"grid", "threads", "init", *READING} - {"columns"}
        parameters = {
            cls._options()[name].parameter: value
            for name, value in fitted.family.stored().items()
            if name in cls._options() and name not in passing
        }
        return cls(**parameters)._adopt(fitted)

    def _whole(self) -> Fitted:
        """`_settled`, once it has taken in all that it has been told."""
        return self._settled()

    def _settled(self) -> Fitted:
        """The model as it stands, which must be fitted and all in this process."""
        check_is_fitted(self)
        if self._fitted.world.size > 1:
            raise InputError("the factors are spread over the ranks: call gather() on all first")
        return self._fitted

    def gather(self) -> Self:
        """Give every rank the whole model. Collective."""
        check_is_fitted(self)
        return self._adopt(self._fitted.gathered()) if self._fitted.world.size > 1 else self

    def save(self, path: PathLike) -> None:
        """Write the model file, replacing any old one in one step. Collective.

        The fit's checkpoint is then removed.
        """
        check_is_fitted(self)
        world = Group(self.comm)
        with claimed(world, path, *self._files.inputs):
            with world.agree():
                if world.rank == 0:
                    self._files.check_nothing_is_lost(path)
            if self._fitted.world.size > 1:
                model_file.save(self._fitted, path)
            else:
                model_file.save_once(world, self._whole(), path)
            self._files = self._files.after_saving(world, path)

    def __sklearn_clone__(self) -> Self:
        """A clone shares the communicator, which cannot be copied, and the model to start from."""
        parameters = self.get_params(deep=False)
        twin = type(self)(
            **{
                n: v if n in ("comm", "init") else clone(v, safe=False)
                for n, v in parameters.items()
            }
        )
        if hasattr(self, "_sklearn_output_config"):
            twin._sklearn_output_config = dict(self._sklearn_output_config)
        return twin

    def __getstate__(self) -> dict[str, object]:
        """A pickle holds the whole model and no communicator."""
        whole = self._whole().gathered() if hasattr(self, "_fitted") else None
        state = {name: v for name, v in super().__getstate__().items() if name not in self._adopted}
        state.pop("_catalogue", None)
        state.pop("_files", None)  # where a copy is used, those paths may mean other files
        if self.comm is not None:
            state |= {"comm": None, "grid": None}
        return state | {"_fitted": whole, "_adopted": ()} if whole else state

    def __setstate__(self, state: dict[str, object]) -> None:
        super().__setstate__(state)
        if "_fitted" in state:
            self._adopt(self._fitted)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
