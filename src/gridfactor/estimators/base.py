"""What the estimators share."""

import inspect
import numbers
import re
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from gridfactor.errors import InputError
from gridfactor.estimators.files import Files
from gridfactor.grid.group import Group
from gridfactor.io.files import PathLike
from gridfactor.io.root import claimed
from gridfactor.io.store import model_file
from gridfactor.io.store.fitted import Fitted
from gridfactor.jobs.fit import fit
from gridfactor.jobs.open_model import OpenModel
from gridfactor.jobs.options import (
    DEVICE,
    MODELS,
    READING,
    Options,
    converted,
    declared,
    resolve,
    variant_of,
)
from gridfactor.kernels.arrays import Array


class Estimator(BaseEstimator):
    """A model whose parameters are the options in `jobs.options`.

    With `comm`, `fit`, `gather` and `save` are collective. Until `gather`, the fitted arrays hold
    this rank's rows only, and `row_ids_` and `col_ids_` say which those are.
    """

    _variants: ClassVar[tuple[str, ...]]
    _adopted: tuple[str, ...] = ()
    _files = Files()
    comm: Any
    device: str = "cpu"
    init: Any = None
    n_threads: Any
    random_state: Any
    row_factors_: Array
    row_ids_: Array

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Store the constructor's arguments as they are, as scikit-learn expects."""
        self.__dict__.update({name: arguments[name] for name in self._get_param_names()})

    def _given(self) -> Options:
        """The parameters by their options' names. Collective, since a seed may be drawn."""
        values: Options = {
            o.name: getattr(self, o.parameter, o.defaults.get(self._variants[0]))
            for o in declared(*self._variants).values()
        }
        applying = declared(variant_of(self._model(), values))
        # A parameter that may not apply counts as given only if it is not at its default.
        defaults: Any = {
            name: p.default for name, p in inspect.signature(type(self)).parameters.items()
        }
        given = {
            name: values[name]
            for name, option in declared(*self._variants).items()
            if (name in applying and option.needs is None)
            or not np.array_equal(values[name], defaults.get(option.parameter))
        }
        if self.random_state is None or isinstance(self.random_state, np.random.RandomState):
            drawn = int(check_random_state(self.random_state).randint(2**31 - 1))
            given["seed"] = Group(self.comm).share(drawn)[0]
        elif not isinstance(self.random_state, numbers.Integral):
            raise InputError(f"random_state must be an integer ≥ 0, not {self.random_state!r}")
        return given | ({"init": None} if isinstance(self.init, Estimator) else {})

    @classmethod
    def _model(cls) -> str:
        return next(model for model, variants in MODELS.items() if cls._variants[0] in variants)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit to a path, a SciPy sparse matrix, a NumPy array or a data frame. `X` is not changed.

        With `comm`, give every rank the same path or its own share: a sparse matrix of the whole
        shape, some rows of a frame, or the next rows of a dense matrix.
        """
        return self._fit(X)

    def _fit(self, X: Any, graph: Any = None) -> Self:
        options = resolve(self._model(), self._given(), lambda option: option.parameter)
        init = self.init._whole() if isinstance(self.init, Estimator) else None
        fitted = fit(self._model(), self._checked(X), options, self.comm, init, graph=graph)
        self._files = Files.of_fit((X, graph), options["checkpoint"])
        return self._adopt(fitted)

    def _checked(self, X: Any, is_later: bool = False) -> Any:
        """The input, after any checks that scikit-learn expects."""
        return X

    def _use(self, comm: Any = None) -> AbstractContextManager[OpenModel]:
        """Start work on the whole model."""
        return OpenModel.open(self._whole(), comm, self.n_threads)

    def _ranking(self) -> AbstractContextManager[OpenModel]:
        """Start to rank with the whole model, on the estimator's device."""
        return OpenModel.open(
            self._whole(), None, self.n_threads, converted("device", DEVICE, self.device)
        )

    def _attributes(self, fitted: Fitted) -> dict[str, Any]:
        """The fitted attributes, by name."""
        found = {f"{name}_": number for name, number in fitted.numbers.items()}
        for prefix, side in (("row", fitted.rows), ("col", fitted.columns)):
            if side is not None:
                found[f"{prefix}_ids_"] = ids = side.ids.copy()
                ids.flags.writeable = False  # the model would not see a change to this copy
                for name, array in side.arrays.items():
                    found["labels_" if name == "labels" else f"{prefix}_{name}_"] = array
        return found | {
            "history_": fitted.history,
            "summary_": fitted.summary,
            "n_iter_": len(fitted.history["objective"]),
        }

    def _adopt(self, fitted: Fitted) -> Self:
        """Take a model in place of any earlier one, with all its attributes."""
        for name in self._adopted:
            del self.__dict__[name]
        attributes = self._attributes(fitted)
        self.__dict__.update(attributes)
        self._adopted = tuple(attributes)
        self._fitted = fitted
        self.n_features_in_ = fitted.shape[1]
        return self

    def __setattr__(self, name: str, value: Any) -> None:
        """Factors and biases that are assigned become the model's. The rest cannot be changed."""
        if name not in self._adopted:
            return super().__setattr__(name, value)
        if isinstance(value, np.ndarray) and value is getattr(self, name):  # as after `*=`
            self._files = self._files.after_changing()
            return None
        if name == "components_":
            name, value = "col_factors_", np.transpose(value)
        match = re.fullmatch(r"(row|col)_(factors|biases)_", name)
        if match is None or "labels_" in self._adopted or "singular_values_" in self._adopted:
            raise AttributeError(f"{name} of a fitted {type(self).__name__} cannot be assigned")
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
        passing = {"grid", "threads", "feedback", "init", *READING} - {"columns"}
        parameters = {
            option.parameter: fitted.options[name]
            for name, option in declared(*cls._variants).items()
            if name in fitted.options and name not in passing
        }
        return cls(**parameters)._adopt(fitted)

    def _whole(self) -> Fitted:
        """The model, which must be fitted and all in this process."""
        check_is_fitted(self)
        if self._fitted.world.size > 1:
            raise InputError("the factors are spread over the ranks: call gather() on all first")
        return self._fitted

    def gather(self) -> Self:
        """Give every rank the whole model. Collective."""
        check_is_fitted(self)
        return self._adopt(self._fitted.gathered())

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
                model_file.save_once(world, self._fitted, path)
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

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the whole model and no communicator."""
        state = dict(super().__getstate__())
        state.pop("_files", None)  # where a copy is used, those paths may mean other files
        if self.comm is not None:
            state |= {"comm": None, "grid": None}
        if "_fitted" in state:
            state["_fitted"] = self._whole().gathered()
        return state

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
