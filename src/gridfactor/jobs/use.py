"""Work on a fitted model that needs further data to be read."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gridfactor.errors import InputError
from gridfactor.grid.group import Group
from gridfactor.grid.team import Team
from gridfactor.io import model_file
from gridfactor.io.files import PathLike
from gridfactor.io.fitted import Fitted, Side
from gridfactor.jobs.options import (
    Options,
    check_further,
    converted,
    declared,
    of_model,
    variant_of,
)
from gridfactor.jobs.problem import laid_out, read_entries, read_source
from gridfactor.jobs.recipes import recipe_for
from gridfactor.jobs.session import session
from gridfactor.kernels.arrays import Array
from gridfactor.matrix import scaling
from gridfactor.matrix.factor import Factor
from gridfactor.matrix.source import Entries


@dataclass
class Use:
    """A whole model on every rank, and the ranks and threads that work on it. Collective."""

    world: Group
    team: Team
    fitted: Fitted

    def __post_init__(self) -> None:
        self.variant = variant_of(self.fitted.model, self.fitted.options)
        self.recipe = recipe_for(self.fitted.model, self.fitted.options)
        # What further data is read with, unless it is given anew.
        self.usual = {
            f"usual_{name}": self.fitted.options.get(name) for name in ("columns", "missing")
        }

    @classmethod
    @contextlib.contextmanager
    def open(cls, model: Fitted | PathLike, comm: Any, threads: int | None) -> Iterator[Use]:
        """Start work on a model. Of a file, each rank holds only the parts that it uses."""
        with session(comm, threads) as (world, team):
            fitted = model if isinstance(model, Fitted) else model_file.load(model, world)
            yield cls(world, team, fitted)

    def alone(self) -> Use:
        """The same model, for this rank to work on by itself."""
        return Use(Group(), self.team, self.fitted)

    def options(self, reading: Options) -> Options:
        """The model's options, with those that say how to read further data."""
        known, options = declared(self.variant), of_model(self.fitted.model, self.fitted.options)
        check_further(reading)
        given = {name: value for name, value in reading.items() if value is not None}
        if unknown := set(given) - set(known):
            raise InputError(f"{min(unknown)} does not apply to {self.variant}")
        return options | {
            name: converted(name, known[name].kind, value) for name, value in given.items()
        }

    def entries(self, data: Any, options: Options, **asked: Any) -> Entries:
        """Read further entries. Their columns are chosen as the model's were, unless given."""
        fitted = self.fitted
        asked |= self.usual | {"triples": fitted.is_recommender}
        entries = read_entries(self.world, self.team, data, self.recipe, options, **asked)
        sides = (fitted.rows.ids, fitted.side(1).ids)[not fitted.is_recommender :]
        if entries.ids is None and not all(
            np.array_equal(ids, np.arange(len(ids))) for ids in sides
        ):
            raise InputError(
                f"the model has ids, and {entries.name} has only positions: give entries with ids"
            )
        return entries

    def predict(self, pairs: Any, reading: Options) -> Any:
        """The table of each pair's score."""
        from gridfactor.analysis.recommend import predict, require_recommender

        require_recommender(self.fitted, "predict")
        entries = self.entries(pairs, self.options(reading), ids_only=True)
        return predict(self.world, self.team, self.fitted, entries)

    def evaluate(
        self, test: Any, reading: Options, n: int | None, include_seen: bool, side: int | None
    ) -> dict[str, Any]:
        """A recommender's metrics on test entries, or any other model's against labels."""
        from gridfactor.analysis import clusters, evaluate

        fitted, options = self.fitted, self.options(reading)
        if not fitted.is_recommender:
            clusters.require_nonnegative(fitted, "evaluate")
            given = n is not None or include_seen or any(v is not None for v in reading.values())
            fitted.require(not given, "ranking, or reading test entries,", "a recommender")
            with self.world.agree():
                return clusters.compare(fitted, side or 0, test)
        fitted.require(side is None, "choosing a side", "clusters")
        entries = self.entries(test, options)
        truth = evaluate.Truth.spread(self.world, self.team, entries, self.recipe.merge(options))
        return evaluate.evaluate(truth, fitted, n, include_seen)

    def rescale(self, a: Any, columns: Side) -> None:
        """Scale new rows as the model's were. A new column weighs as much as the rarest."""
        if how := self.fitted.options.get("scale"):
            idf = columns.arrays.get("idf")
            scaling.rescale(
                a, how, None if idf is None else np.where(idf > 0, idf, idf.max())[a.columns.owned]
            )

    def transform(self, data: Any, reading: Options) -> Array:
        """The row factors that the model gives to the rows of `data`. For one process."""
        columns, options = self.fitted.side(1), self.options(reading)
        source = read_source(self.world, self.team, data, self.recipe, options, **self.usual)
        if source.ids is not None:
            source = source if isinstance(source, Entries) else source.entries(self.world, False)
            source.keep_columns(columns.ids)
        if source.shape[1] != len(columns.ids):
            raise InputError(
                f"{source.name} has {source.shape[1]} columns, and the model {len(columns.ids)}"
            )
        with laid_out(self.world, self.team, source, self.recipe, options) as problem:
            a = problem.matrix
            self.rescale(a, columns)
            h = Factor(a.columns, options["k"], a.dtype)
            h.values[:] = columns.factors[a.columns.owned]
            assert self.recipe.project is not None
            w = self.recipe.project(a, h, options)
            return w.values[np.argsort(a.rows.owned)]
